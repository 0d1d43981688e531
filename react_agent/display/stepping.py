"""A trace that stops at each PAUSE to show what was sent, written, matched and discarded."""

import json
from collections.abc import Sequence
from typing import Any

from react_agent.display import console, trace
from react_agent.display.terminal import TerminalTrace
from react_agent.events import Event, Message, Observation, Reply, Sent

_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "matched": {"fg": "black", "bg": "yellow"},
    "discarded": {"fg": "red", "strikethrough": True},
}
_BRACKETS = {"plain": "{}", "matched": "[[{}]]", "discarded": "{{{{{}}}}}"}


def print_heading(text: str) -> None:
    console.write_stderr()
    console.print_message(
        f"--- {text} ".ljust(min(console.get_terminal_width() or 79, 79) - 1, "-"), bold=True
    )


def show_messages(messages: Sequence[Message]) -> None:
    for message in messages:
        console.print_labelled(message["role"], trace.format_message(message), "blue")


def show_sent(sent: Sent) -> None:
    print_heading(
        f"Sent: the same {sent.reused} messages, then" if sent.reused else "Sent to the model"
    )
    for tool in sent.tools:
        console.print_labelled("tools", json.dumps(tool["function"]), "blue")
    example_count = 0 if sent.reused else max(sent.preamble - 1, 0)
    show_messages(sent.messages[:1])
    if example_count:
        console.print_message(
            f"({example_count} messages of few-shot examples: see react-agent prompt)", dim=True
        )
    show_messages(sent.messages[1 + example_count :])


def show_completion(reply: Reply) -> None:
    print_heading("The model wrote")
    spans = [
        _highlight_span(span_type, text) for span_type, text in trace.split_reply(reply) if text
    ]
    console.write_stderr("\n".join(console.wrap_text("".join(spans).strip("\n"))))
    legend = [_highlight_span("matched", "read by the program")]
    legend += (
        [_highlight_span("discarded", "discarded")]
        if reply.discarded.strip()
        else ["nothing discarded"]
    )
    console.write_stderr(f"\n(Key: {', '.join(legend)})")


def _highlight_span(span_type: str, text: str) -> str:
    text = console.sanitize_text(text)
    if not console.has_colour():
        return _BRACKETS[span_type].format(text) if text.strip() else text
    return "\n".join(console.apply_style(line, **_STYLES[span_type]) for line in text.split("\n"))


def wait_for_enter() -> None:
    console.read_line("Press Enter to go on. ")


class SteppingTrace(TerminalTrace):
    """Without `pause` it shows only each raw completion, and does not wait."""

    def __init__(self, pause: bool = True, transcript: bool = False) -> None:
        super().__init__(transcript=transcript)
        self._pause = pause

    def show(self, event: Event) -> None:
        if isinstance(event, Sent) and self._pause:
            show_sent(event)
        elif isinstance(event, Reply):
            show_completion(event)
            if self._pause:
                wait_for_enter()
            print_heading("The program's turn")
        super().show(event)


def edit_observation(observation: Observation) -> str:
    console.print_labelled("Result", observation.text, "green")
    line = console.read_line("Enter sends this to the model. Or type what it should see: ")
    return (line or "").strip() or observation.text
