"""The interface that every model implements."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from react_agent.events import Message, Notice, Partial, Reply
from react_agent.models.profiles import DEFAULT_PROFILE, Profile

Completion = AsyncGenerator[Partial | Notice | Reply]
StopCondition = Callable[[str], bool]
"""Receives each text delta of a reply, and returns True to stop reading."""


def _return_false(text: str) -> bool:
    return False


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    preamble: int = 0  # count of leading messages that are the same for every question
    tools: Sequence[dict[str, Any]] = ()
    stop: Sequence[str] = ()
    grammar: str = ""  # a GBNF grammar for the reply, for engines that support one
    options: Mapping[str, Any] = field(default_factory=dict)  # fields that override the settings
    sampling: Mapping[str, Any] = field(default_factory=dict)  # used only at temperature 0
    create_stop_condition: Callable[[], StopCondition] = lambda: _return_false
    stopped_early: Callable[[str], bool] = _return_false  # whether `stop` may have truncated it
    lead_in: str = ""  # the constant prefix of the first message after the preamble


class Model:
    name = ""
    endpoint = ""  # safe to show: no key or password
    # `resolve` updates these three.
    profile: Profile = DEFAULT_PROFILE
    profile_reason = "the default"
    context_tokens = 0  # 0 is unknown

    async def resolve(self, load: bool = True) -> None:
        """Detect the profile and the context size, once. A failure leaves the defaults.

        With `load`, a server that reports the size only of a loaded model loads it.
        """

    async def dispatch[T](
        self, attempt: Callable[[Model], AsyncGenerator[T]]
    ) -> AsyncGenerator[T | Notice]:
        """Run `attempt` on the resolved model, or on each in turn if there are fallbacks."""
        await self.resolve()
        async with aclosing(attempt(self)) as items:
            async for item in items:
                yield item

    def validate_size(self, request: Request) -> None:
        """Raise ContextOverflowError if `request` is known to exceed the context."""

    def stream(self, request: Request) -> Completion:
        """Yield progress and, last, the Reply; or raise ModelError."""
        raise NotImplementedError

    async def prepare(self, request: Request) -> AsyncGenerator[Notice]:
        """Do the setup that `request` requires, such as loading the model or probing it."""
        return
        yield
