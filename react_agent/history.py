"""The turns of a conversation, independent of any protocol. Field names are a stored format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from react_agent.retrieval.excerpts import Excerpt

# An invalid reply, a tool error, a service outage, a call not run, an unknown outcome, and an
# answer that the evidence does not support.
ErrorType = Literal["format", "tool", "unavailable", "refused", "unfinished", "unsupported"]
# Why a valid call was not run: it repeats another, or the approver denied it.
SkipReason = Literal["duplicate", "denied"]


class QuestionText(str):
    """A question, with the names of the documents that its text includes."""

    documents: tuple[str, ...]
    excerpts: tuple[Excerpt, ...]
    user_text: str  # the question without the documents

    def __new__(
        cls,
        text: str,
        documents: Iterable[str] = (),
        excerpts: Iterable[Excerpt] = (),
        user_text: str = "",
    ) -> QuestionText:
        question = super().__new__(cls, text)
        question.documents, question.excerpts = tuple(documents), tuple(excerpts)
        question.user_text = user_text
        return question


@dataclass(frozen=True)
class UserTurn:
    text: str
    date: str = ""  # the day it was asked, as YYYY-MM-DD
    documents: tuple[str, ...] = ()  # the names of those that `text` includes
    excerpts: tuple[Excerpt, ...] = ()  # the parts of documents that `text` includes
    images: tuple[str, ...] = ()  # URLs or data URLs
    type: Literal["user"] = "user"


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: dict[str, Any]
    id: str = ""
    send_back: dict[str, Any] = field(default_factory=dict)  # provider fields to echo back


def get_provider_fields(call: dict[str, Any]) -> dict[str, Any]:
    """Return the nonstandard fields of a wire-format `call`, for `ToolCall.send_back`."""
    return {key: call[key] for key in call.keys() - {"id", "type", "function"}}


@dataclass(frozen=True)
class ModelTurn:
    """`text` is the answer or, if there are `calls`, the text that precedes them."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    written: str = ""  # the raw reply, if it replied in the text protocol
    send_back: dict[str, Any] = field(default_factory=dict)
    type: Literal["model"] = "model"


@dataclass(frozen=True)
class ToolResult:
    """Results follow their ModelTurn in the order of its calls.

    After a turn with no calls, a result says why that reply could not be used.
    """

    text: str
    error: ErrorType | None = None
    note: str = ""  # what the program adds to the tool's own text
    is_lookup: bool = False
    skip_reason: SkipReason | None = None
    excerpts: tuple[Excerpt, ...] = ()  # the parts of documents that `text` includes
    images: tuple[str, ...] = ()  # URLs or data URLs
    type: Literal["result"] = "result"


Turn = UserTurn | ModelTurn | ToolResult
History = Sequence[Turn]

_INTERRUPTED = ModelTurn("I was stopped before I could answer.")
_OUTCOME_UNKNOWN = ToolResult(
    "The run was stopped before this call gave a result. It may have taken effect.", "unfinished"
)
_NOT_STARTED = ToolResult("Not run, because the run was stopped.", "refused")


def close_history(history: History, last_turn: ModelTurn = _INTERRUPTED) -> tuple[Turn, ...]:
    """Add a result for each unanswered call, then `last_turn`, so that a question can follow.

    Servers reject a call with no result, and some chat templates require alternating roles.
    """
    index = len(history) - 1
    while isinstance(turn := history[index], ToolResult):
        index -= 1
    calls = turn.calls if isinstance(turn, ModelTurn) else ()
    unanswered = calls[len(history) - 1 - index :]
    # Writes run in order, so only the first unanswered one can have started.
    results = (_NOT_STARTED if offset else _OUTCOME_UNKNOWN for offset in range(len(unanswered)))
    return (*history, *results, last_turn)
