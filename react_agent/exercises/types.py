"""The types that the exercises' signatures name."""

from collections.abc import Callable, Mapping

from react_agent.events import Message

Tools = Mapping[str, Callable[..., str]]
TextModel = Callable[[list[Message]], str]
NativeModel = Callable[[list[Message]], Message]
