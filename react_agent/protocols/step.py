"""The parsed form of a reply."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from react_agent.events import Action, Observation, Reply, Thought
from react_agent.history import ErrorType, ModelTurn, ToolCall, get_provider_fields

CUT_OFF = "The reply was cut off for being too long, so nothing ran. Write a shorter one."


class ParseError(Exception):
    """A malformed reply. The message is sent to the model."""


@dataclass(frozen=True)
class Step:
    """Exactly one of `actions`, `answer` and `problem` is set."""

    reply: Reply
    thought: str = ""
    actions: tuple[Action, ...] = ()
    answer: str | None = None
    problem: str = ""
    cut_answer: str = ""  # a fallback: an answer that is truncated or ambiguous
    written: str = ""  # the raw reply, if it is in the text protocol
    error: ErrorType = "format"  # the type of `problem`
    output: Any = None  # the answer as a value, if there is an output schema

    def events(self) -> Iterator[Reply | Thought | Action]:
        yield self.reply
        if self.thought:
            yield Thought(self.thought)
        yield from self.actions

    @property
    def correction(self) -> Observation:
        return Observation(self.problem, error=self.error)

    @property
    def turn(self) -> ModelTurn:
        """This step as a history entry."""
        provider_fields = {call["id"]: get_provider_fields(call) for call in self.reply.tool_calls}
        calls = tuple(
            ToolCall(a.tool, a.arguments, a.id, provider_fields.get(a.id, {})) for a in self.actions
        )
        text = self.reply.text if self.problem else self.answer or self.thought
        return ModelTurn(text, calls, self.written, self.reply.send_back if calls else {})
