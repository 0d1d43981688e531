"""A model whose replies the user types."""

import json

from react_agent.display import console, stepping, trace
from react_agent.errors import ModelError
from react_agent.events import Notice, Reply, Sent
from react_agent.models import Completion, Model, Request
from react_agent.protocols.text.labels import LABEL
from react_agent.utils.threads import run_on_caller_thread

_EXAMPLE_CALL = '{"name": "calculate", "arguments": {"expression": "6 * 7"}}'
_TEXT_INSTRUCTIONS = (
    "Type a line such as\n  Action: calculate: 6 * 7\nand then PAUSE on a line of its own. "
    "To finish, type\n  Answer: your answer\nAn empty line also sends your reply."
)
_NATIVE_INSTRUCTIONS = (
    f"To call a tool, type one line of JSON such as\n  {_EXAMPLE_CALL}\n"
    "For several calls, type a JSON list of them. Any other line is your answer."
)


class Human(Model):
    """Pass `show_prompt=False` if the trace already prints each request."""

    name = "human"

    def __init__(self, show_prompt: bool = True) -> None:
        self._show_prompt = show_prompt
        self._turn_count = 0

    async def stream(self, request: Request) -> Completion:
        if self._show_prompt:
            self._show_request(request)
        stepping.print_heading("You are the model")
        if not self._turn_count:
            console.print_message(_NATIVE_INSTRUCTIONS if request.tools else _TEXT_INSTRUCTIONS)
        self._turn_count += 1
        if request.tools:
            yield await run_on_caller_thread(self._read_native_reply)
            return
        if (text := await run_on_caller_thread(_read_text_reply)) and not LABEL.search(text):
            yield Notice('No line starts with "Action:", so the parser takes that as your answer.')
        yield Reply(text, model=self.name)

    def _show_request(self, request: Request) -> None:
        messages = tuple(request.messages)
        if not self._turn_count:
            return stepping.show_sent(Sent(messages, 0, request.preamble, tuple(request.tools)))
        replies = (i for i, message in enumerate(messages) if message["role"] == "assistant")
        stepping.print_heading("Sent to the model")
        return stepping.show_messages(messages[max(replies, default=0) + 1 :])

    def _read_native_reply(self) -> Reply:
        """Read a reply and parse its tool calls, as a server would."""
        while (line := console.read_line("model> ")) is not None:
            try:
                functions = _parse_calls(line.strip())
            except ValueError, RecursionError:
                console.print_message(
                    f"That is not valid JSON. Mind the double quotes, as in\n  {_EXAMPLE_CALL}"
                )
                continue
            calls = tuple(
                {"id": f"call_{self._turn_count}_{index}", "type": "function", "function": function}
                for index, function in enumerate(functions, start=1)
            )
            if calls:
                return Reply("", "tool_calls", model=self.name, tool_calls=calls)
            if LABEL.match(line):
                console.print_message(
                    f"Native mode has no labels. Type a bare answer, or JSON:\n  {_EXAMPLE_CALL}"
                )
            elif line.strip():
                return Reply(line.strip(), model=self.name)
        raise ModelError("The input ended before an answer. Finish with a line of plain text.")


def _parse_calls(line: str) -> list[dict[str, str]]:
    if not line.removeprefix("[").lstrip().startswith("{"):
        return []
    items = value if isinstance(value := json.loads(line), list) else [value]
    if not all(isinstance(item, dict) and {"name", "arguments"} <= item.keys() for item in items):
        return []
    return [
        {"name": str(item["name"]), "arguments": trace.format_json(item["arguments"])}
        for item in items
    ]


def _read_text_reply() -> str:
    lines: list[str] = []
    while (line := console.read_line("model> ")) is not None:
        lines.append(line)
        normalized = line.strip().lower()
        in_fence = sum(part.startswith("```") for part in lines) % 2
        if not in_fence and (normalized in ("", "pause") or normalized.startswith("answer:")):
            break
    if not lines:
        raise ModelError("The input ended before an Answer. Finish with: Answer: your answer")
    return "\n".join(lines).strip()
