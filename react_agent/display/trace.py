"""A run as labelled lines. The terminal and the HTML pages render the same ones."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from react_agent.events import (
    Action,
    Event,
    Finish,
    Notice,
    Observation,
    Question,
    Reply,
    Run,
    Sent,
    Thought,
)

Author = Literal["user", "model", "program"]


@dataclass(frozen=True)
class Line:
    type: str
    label: str
    text: str
    author: Author = "program"


def build_trace_lines(event: Event) -> Iterator[Line]:
    match event:
        case Question(text=text):
            yield Line("question", "Question", text, "user")
        case Reply(discarded=discarded) if discarded.strip("`*\n\r "):
            size = len(discarded.strip())
            yield Line("notice", "Discarded", f"{size} characters that the model wrote out of turn")
        case Thought(text=text):
            yield Line("thought", "Thought", text, "model")
        case Action():
            yield Line("action", "Action", describe_action(event), "model")
        case Observation():
            if event.error:
                yield Line("error", "Observation", f"Error: {event.text}")
            elif event.edited:
                yield Line("observation", "Edited", event.text, "user")
            else:
                yield Line("observation", "Observation", event.text)
            if event.note:
                yield Line("notice", "Added", event.note)
        case Notice(text=text):
            yield Line("notice", "Note", text)
        case Finish():
            if event.pending:
                for call in event.pending:
                    yield Line("notice", "Pending", call.approval.question)
            elif event.reason:
                yield Line("error", "Error" if event.status == "error" else "Stopped", event.reason)
            yield from (Line("notice", "Caveat", caveat) for caveat in event.caveats)
            if event.answer and event.salvaged:
                yield Line("answer", "Best so far", event.answer)
            elif event.answer:
                yield Line("answer", "Answer", event.answer, "model")


def build_wire_lines(run: Run) -> list[Line]:
    """Return the last request of a one-question run: its tools, then one line per message."""
    first, (*_, messages) = run.only(Sent)[0], run.requests()
    tools = "\n".join(format_json(tool["function"]) for tool in first.tools)
    lines = [
        Line("tools", "tools", tools or "(This field is not sent.)"),
        Line("system", "role: system", format_message(messages[0])),
        Line("examples", "examples", f"({first.preamble - 1} messages of few-shot examples)"),
    ]
    question, *turns = messages[first.preamble :]
    lines.append(Line("question", "role: user", format_message(question), "user"))
    for message in (*turns, {"role": "assistant", "content": run.only(Reply)[-1].text}):
        label, text = f"role: {message['role']}", format_message(message)
        is_reply = message["role"] == "assistant"
        lines.append(
            Line("reply", label, text, "model") if is_reply else Line("result", label, text)
        )
    return lines


def describe_action(action: Action) -> str:
    values = list(action.arguments.values())
    if len(values) == 1 and isinstance(values[0], str):
        return f"{action.tool}: {values[0]}"
    return f"{action.tool}: {format_json(action.arguments)}".removesuffix(": {}")


def format_totals(run: Run) -> str:
    replies, usage = run.only(Reply), run.usage
    qualifier = "about " if usage.estimated else ""
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    return (
        f"{len(replies)} model call{'s' * (len(replies) != 1)}, {qualifier}{usage.prompt_tokens:,} "
        f"tokens in{cached}, {usage.completion_tokens:,} out, {run.seconds:.1f} s"
    )


def split_reply(reply: Reply) -> Iterator[tuple[str, str]]:
    """Split the raw completion into "plain", "matched" and "discarded" spans."""
    offset = 0
    yield "plain", f"reasoning: {reply.reasoning}\n" if reply.reasoning else ""
    for start, end in reply.matched:
        yield "plain", reply.text[offset:start]
        yield "matched", reply.text[start:end]
        offset = end
    yield "plain", reply.text[offset:]
    for call in reply.tool_calls:
        yield "matched", f"\ntool_calls: {format_json(call['function'])}"
    yield "discarded", reply.discarded


def format_message(message: dict[str, object]) -> str:
    """Format a message's content, then its other fields as JSON."""
    fields = (
        f"{name}: {format_json(value)}"
        for name, value in message.items()
        if name not in ("role", "content")
    )
    return "\n".join(filter(None, [str(message["content"] or "").rstrip(), *fields]))


def format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
