"""The events of a run. Their field names are a stored format: never rename one."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from react_agent.history import (
    ErrorType,
    History,
    ModelTurn,
    SkipReason,
    ToolCall,
    ToolResult,
    Turn,
    UserTurn,
    close_history,
    get_provider_fields,
)
from react_agent.retrieval.excerpts import Excerpt

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT_VERSION = 3  # of saved runs, and of a conversation as JSON

Message = dict[str, Any]
Status = Literal["answered", "pending", "max_turns", "budget", "unreadable", "interrupted", "error"]


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    estimated: bool = False  # the server sent no counts, so they come from the text's length

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True)
class Source:
    title: str
    url: str
    credit: str = ""


@dataclass(frozen=True)
class Question:
    text: str
    mode: str = "text"
    date: str = ""
    documents: tuple[str, ...] = ()
    history: tuple[Turn, ...] = field(default=(), repr=False)  # the turns before this question
    excerpts: tuple[Excerpt, ...] = ()
    user_text: str = ""  # the question alone, if `text` includes documents too
    type: Literal["question"] = "question"

    def to_turn(self) -> UserTurn:
        return UserTurn(self.text, self.date, self.documents, excerpts=self.excerpts)


@dataclass(frozen=True)
class Sent:
    """One request: the first `reused` messages of the previous one, then `messages`."""

    messages: tuple[Message, ...]
    reused: int = 0
    preamble: int = 0  # how many leading messages are instructions and examples
    tools: tuple[dict[str, Any], ...] = ()  # in native mode, on a run's first request
    type: Literal["sent"] = "sent"


@dataclass(frozen=True)
class Partial:
    """A delta of a streaming reply. It is unparsed, and no Run records it."""

    text: str
    is_first: bool = False  # of a reply: any deltas before it were from an attempt that failed
    reasoning: str = ""  # on the first delta: the model's hidden reasoning that preceded it
    type: Literal["partial"] = "partial"


@dataclass(frozen=True)
class AnswerPiece:
    """A delta of the answer, without labels. No Run records it."""

    text: str
    restart: bool = False  # discard the previous deltas
    type: Literal["answer_piece"] = "answer_piece"


@dataclass(frozen=True)
class Reply:
    """One completion. `text + discarded` is what the model wrote; only `text` is kept.

    `finish_reason` is "stop", "tool_calls", "length", or "malformed_call" if the server refused
    a call that the model wrote.
    """

    text: str
    finish_reason: str = "stop"
    usage: Usage = Usage()
    seconds: float = 0.0
    model: str = ""
    endpoint: str = ""
    reasoning: str = ""
    tool_calls: tuple[dict[str, Any], ...] = ()
    rate_limits: dict[str, str] = field(default_factory=dict)
    discarded: str = ""
    matched: tuple[tuple[int, int], ...] = ()  # the spans of `text` that the parser acted on
    options: dict[str, Any] = field(default_factory=dict)  # the sampling parameters as sent
    send_back: dict[str, Any] = field(default_factory=dict)  # provider fields to echo back
    type: Literal["reply"] = "reply"


@dataclass(frozen=True)
class Thought:
    text: str
    type: Literal["thought"] = "thought"


@dataclass(frozen=True)
class Action:
    tool: str
    arguments: dict[str, Any]
    id: str = ""
    problem: str = ""  # why it cannot run, if it cannot
    type: Literal["action"] = "action"


@dataclass(frozen=True)
class Observation:
    text: str
    tool: str = ""
    error: ErrorType | None = None
    sources: tuple[Source, ...] = ()
    seconds: float = 0.0
    edited: bool = False  # a person changed the text
    note: str = ""  # what the program tells the model about the text, such as that it was cut
    usage: Usage = Usage()  # of a tool that is itself an agent
    caveats: tuple[str, ...] = ()  # for the run's own `caveats`
    skip_reason: SkipReason | None = None
    excerpts: tuple[Excerpt, ...] = ()
    passages: dict[str, str] = field(default_factory=dict, hash=False)  # see Sourced
    type: Literal["observation"] = "observation"

    def to_result(self) -> ToolResult:
        is_lookup = bool(self.sources or self.excerpts)
        return ToolResult(
            self.text, self.error, self.note, is_lookup, self.skip_reason, excerpts=self.excerpts
        )


@dataclass(frozen=True)
class Notice:
    """For the user, not the model: a wait, a download, a trimmed conversation."""

    text: str
    type: Literal["notice"] = "notice"


@dataclass(frozen=True)
class Approval:
    """A request for permission to run a call. A tool's `confirm` sets the first three fields."""

    question: str
    details: str = ""
    needs_person: bool = False  # --yes does not grant it
    call_id: str = ""  # unique in the conversation
    tool: str = ""
    arguments: dict[str, Any] = field(default_factory=dict, hash=False)  # validated, and bound


@dataclass(frozen=True)
class Denial:
    """A decision not to run a call. The model gets `reason`."""

    reason: str = ""

    def __bool__(self) -> bool:
        return False


type Decision = bool | Denial


@dataclass(frozen=True)
class PendingCall:
    """A call of a run's last reply that waits for a Decision."""

    approval: Approval
    index: int  # among the calls of that reply
    digest: str  # of the tool and arguments that `approval` was built for
    value_digest: str = ""  # of the validated arguments
    pinned_arguments: dict[str, Any] = field(default_factory=dict)  # with the generated defaults


@dataclass(frozen=True)
class Finish:
    status: Status
    answer: str = ""
    reason: str = ""  # why the status is not "answered"
    salvaged: bool = False  # `answer` is a fallback: a truncated answer or the last result
    seconds: float = 0.0
    caveats: tuple[str, ...] = ()  # what the user should know before trusting the answer
    history: tuple[Turn, ...] = field(default=(), repr=False)  # see Run.history
    output: Any = None  # the answer as a value, if the agent has an output_type
    pending: tuple[PendingCall, ...] = ()  # if any, `history` ends in unanswered calls
    sources: tuple[Source, ...] | None = None  # those that `answer` draws on; None is all
    type: Literal["finish"] = "finish"


Piece = Partial | AnswerPiece
Event = Question | Sent | Piece | Reply | Thought | Action | Observation | Notice | Finish


@dataclass(frozen=True, repr=False)
class Run:
    """The events of one question, with properties derived from them."""

    events: tuple[Event, ...]

    def only[E: Event](self, event_type: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, event_type)]

    @property
    def question(self) -> str:
        return self.only(Question)[0].text

    @property
    def mode(self) -> str:
        return self.only(Question)[0].mode

    @property
    def finish(self) -> Finish:
        if self.events and isinstance(last := self.events[-1], Finish):
            return last
        return Finish("interrupted", reason="The run did not finish.")

    @property
    def history(self) -> tuple[Turn, ...]:
        """The conversation after this run. If it was interrupted, this is rebuilt from `events`."""
        return self.finish.history or _rebuild_history(self.events)

    @property
    def answer(self) -> str:
        return self.finish.answer

    @property
    def output(self) -> Any:
        """The answer as the agent's `output_type`, or None. A saved run has it as plain JSON."""
        return self.finish.output

    @property
    def status(self) -> Status:
        return self.finish.status

    @property
    def pending(self) -> tuple[Approval, ...]:
        """The calls that wait for a decision. A saved run has the arguments as the model's JSON."""
        return tuple(call.approval for call in self.finish.pending)

    @property
    def caveats(self) -> list[str]:
        return list(self.finish.caveats)

    @property
    def seconds(self) -> float:
        return self.finish.seconds

    @property
    def sources(self) -> list[Source]:
        """The sources that the answer draws on. With no answer, all that the run read."""
        if self.finish.sources is not None:
            return list(self.finish.sources)
        sources = (source for item in self.only(Observation) for source in item.sources)
        return list(dict.fromkeys(sources))

    @property
    def usage(self) -> Usage:
        return sum((e.usage for e in self.events if isinstance(e, Reply | Observation)), Usage())

    def requests(self) -> Iterator[list[Message]]:
        """Yield the exact messages of each model call."""
        messages: list[Message] = []
        for sent in self.only(Sent):
            messages = [*messages[: sent.reused], *sent.messages]
            yield messages

    def to_dict(self) -> dict[str, Any]:
        names = ("question", "mode", "answer", "status", "caveats", "sources", "usage", "seconds")
        summary = {name: serialize_event(getattr(self, name)) for name in names}
        outcome = {"output": _serialize_output(self.finish), "reason": self.finish.reason}
        return {**summary, **outcome, "events": serialize_event(self.events)}

    @classmethod
    def from_events(cls, events: Iterable[dict[str, Any]]) -> Run:
        """Rebuild a run from the `events` of `to_dict`."""
        return cls(tuple(map(_get_event_adapter().validate_python, events)))

    def __repr__(self) -> str:
        return f"Run(status={self.status!r}, answer={self.answer!r}, events={len(self.events)})"


def _rebuild_history(events: Iterable[Event]) -> tuple[Turn, ...]:
    """Return the previous turns, the question, and each reply with calls, plus their results."""
    turns: list[Turn] = []
    reply, turn = Reply(""), ModelTurn("")
    for event in events:
        match event:
            case Question():
                turns = [*event.history, event.to_turn()]
            case Reply():
                reply, turn = event, ModelTurn("", send_back=event.send_back)
            case Thought():
                turn = replace(turn, text=event.text)
            case Action():
                if turn.calls:
                    turns.pop()
                native_call = next((c for c in reply.tool_calls if c.get("id") == event.id), {})
                call = ToolCall(
                    event.tool, event.arguments, event.id, get_provider_fields(native_call)
                )
                turns.append(turn := replace(turn, calls=(*turn.calls, call)))
            case Observation() if turn.calls:
                turns.append(event.to_result())
    return close_history(turns) if turns else ()


def serialize_event(value: Any) -> Any:
    """Convert events to JSON-compatible dicts and lists."""
    if isinstance(value, Finish):
        value = replace(value, output=_serialize_output(value), pending=_serialize_pending(value))
    if is_dataclass(value):
        return {item.name: serialize_event(getattr(value, item.name)) for item in fields(value)}
    return [serialize_event(item) for item in value] if isinstance(value, list | tuple) else value


def _serialize_output(finish: Finish) -> Any:
    return None if finish.output is None else json.loads(finish.answer)


def _serialize_pending(finish: Finish) -> tuple[PendingCall, ...]:
    """Keep the model's arguments. Validated and bound ones may be any object, or a credential."""
    calls, _ = find_last_calls(finish.history)
    return tuple(
        replace(call, approval=replace(call.approval, arguments=calls[call.index].arguments))
        for call in finish.pending
    )


def find_last_calls(history: History) -> tuple[tuple[ToolCall, ...], int]:
    """Return the calls of the last turn that is not a result, and how many results follow it."""
    for result_count, turn in enumerate(reversed(history)):
        if not isinstance(turn, ToolResult):
            return turn.calls if isinstance(turn, ModelTurn) else (), result_count
    return (), 0


@cache
def _get_event_adapter() -> TypeAdapter[Event]:
    from pydantic import Field, TypeAdapter

    return TypeAdapter(Annotated[Event, Field(discriminator="type")])
