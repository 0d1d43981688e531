"""Assertions and test doubles for the checks of a student's function."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from react_agent.events import Message
from react_agent.tools import calculate
from react_agent.utils.text import shorten_text


class CheckFailed(BaseException):
    """Not an Exception, so that a student's `except Exception` cannot catch it."""


def assert_true(condition: object, message: str) -> None:
    if not condition:
        raise CheckFailed(message)


def assert_equal(label: str, actual: object, expected: object) -> None:
    message = f"{label} was {shorten_text(repr(actual), 400)}, but should be {expected!r}."
    assert_true(actual == expected, message)


def assert_contains(label: str, actual: object, expected: str) -> None:
    assert_true(
        isinstance(actual, str) and expected in actual,
        f"{label} was {shorten_text(repr(actual), 400)}, "
        f"but should be text with {expected!r} in it.",
    )


@dataclass
class FakeModel:
    """Returns `replies` in order, and records each call's messages, without system prompts."""

    replies: list[Any]
    requests: list[list[Message]] = field(default_factory=list)

    def __call__(self, messages: Any) -> Any:
        assert_true(
            isinstance(messages, list)
            and messages
            and all(isinstance(m, dict) and {"role", "content"} <= m.keys() for m in messages),
            f"The model was given {shorten_text(repr(messages), 400)}, "
            'but takes a list of dicts, each with a "role" and a "content".',
        )
        self.requests.append([copy.deepcopy(m) for m in messages if m["role"] != "system"])
        assert_true(
            len(self.requests) <= len(self.replies),
            f"The model was called {len(self.requests)} times, when the run should have been over.",
        )
        return copy.deepcopy(self.replies[len(self.requests) - 1])

    def get_last_request(self) -> list[Message]:
        """Return the messages of the call for the last reply. Fail if it was never made."""
        assert_equal("The number of calls to the model", len(self.requests), len(self.replies))
        return self.requests[-1]


class FakeTools(dict[str, Callable[..., str]]):
    """Tools without side effects, which record their `calls`."""

    def __init__(self) -> None:
        self.calls: list[tuple[str, str]] = []
        super().__init__(
            calculate=lambda expression: self._call_tool("calculate", expression),
            wikipedia=lambda query: self._call_tool("wikipedia", query),
            write_file=lambda text: self._call_tool("write_file", text),
            send_mail=lambda text: self._call_tool("send_mail", text),
            roll=lambda dice: self._call_tool("roll", dice),
        )

    def _call_tool(self, name: str, argument: str) -> str:
        self.calls.append((name, argument))
        if name == "calculate":
            return str(calculate(argument))
        results = {"roll": str(len(self.calls)), "wikipedia": "Tungsten has atomic number 74."}
        return results.get(name, "Done.")
