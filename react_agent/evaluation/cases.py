"""A question with its expected outcome, and the score of one run on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from react_agent.events import Message
from react_agent.tools import Tool

Schemas = Mapping[str, dict[str, Any]]  # the JSON schema of each tool's arguments, by its name


@dataclass(frozen=True)
class Case:
    id: str
    question: str
    answer: str = ""  # empty if only the calls are judged
    aliases: tuple[str, ...] = ()
    set: str = ""
    expected_calls: Sequence[dict[str, Any]] | None = None  # empty if no tool may be called
    tools: Sequence[dict[str, Any]] | None = None  # function schemas that replace the agent's
    earlier: Sequence[Message] = ()  # the messages that come before the question
    rules: Literal["", "bfcl"] = ""  # the rule set that scores the calls
    extra: dict[str, Any] = field(default_factory=dict, hash=False)  # for the user's own scorer

    @property
    def accepted(self) -> list[str]:
        """The answer and its aliases."""
        return [self.answer, *self.aliases] if self.answer else []

    @property
    def has_target(self) -> bool:
        """Whether the built-in rules have an expected answer or expected calls to score."""
        return bool(self.answer) or self.expected_calls is not None

    def build_tools(self) -> list[Tool]:
        """Return stub tools for the schemas in `tools`."""
        return [Tool(_do_nothing, schema=schema, read_only=True) for schema in self.tools or ()]

    def get_schemas(self, agent_schemas: Schemas) -> Schemas:
        """Return the schemas of the case's `tools`, or else `agent_schemas`."""
        case_schemas = {tool.name: tool.schema for tool in self.build_tools()}
        return agent_schemas if self.tools is None else case_schemas

    def get_read_only_tools(self, agent_tools: Collection[str]) -> Collection[str]:
        """Return the names of the case's `tools` marked `read_only`, or else `agent_tools`."""
        if self.tools is None:
            return agent_tools
        functions = (schema | schema.get("function", {}) for schema in self.tools)
        return {function["name"] for function in functions if function.get("read_only") is True}


@dataclass(frozen=True)
class Score:
    correct: bool = False
    exact_match: bool | None = None  # None, like f1, if no particular answer is expected
    f1: float | None = None
    failure: str = ""  # the failure type; a summary counts each type
    detail: str = ""  # one sentence that explains the failure
    needless_calls: int | None = None  # unexpected but harmless; None if calls are not scored


async def _do_nothing(**arguments: Any) -> str:
    return ""
