"""The state that a running tool shares with the run that called it."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from react_agent.events import Approval, Source, Usage
from react_agent.history import History


@dataclass
class TokenBudget:
    """A run's token count. A nested run's tokens count in its `parent` too, as they are used."""

    limit: int = 0  # 0 means unlimited
    parent: TokenBudget | None = None
    token_count: int = 0

    def add_tokens(self, token_count: int) -> None:
        self.token_count += token_count
        if self.parent:
            self.parent.add_tokens(token_count)

    def find_exhausted(self) -> TokenBudget | None:
        if 0 < self.limit <= self.token_count:
            return self
        return self.parent.find_exhausted() if self.parent else None


@dataclass
class CallProgress:
    """What a nested agent has reported so far. It is kept even if the call times out or raises."""

    usage: Usage = field(default_factory=Usage)
    sources: tuple[Source, ...] = ()
    caveats: tuple[str, ...] = ()
    has_written: bool = False  # whether a call to a tool that is not read-only succeeded


@dataclass(frozen=True)
class CallContext:
    question: str = ""  # for a tool that ranks its results by relevance
    lookup_budget: int = 2000  # the approximate size of a lookup's result, in characters
    token_budget: TokenBudget | None = None
    history: History = ()  # a live view; its last ModelTurn is the one that made this call
    granted: Approval | None = None  # for `confirm`: what was approved for this call in a pause


call_context: ContextVar[CallContext] = ContextVar("call_context", default=CallContext())  # noqa: B039
call_progress: ContextVar[CallProgress] = ContextVar("call_progress")
