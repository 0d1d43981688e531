"""The loop's interface to a tool-calling protocol: `render` a request, and `read` a reply."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from string import Template
from typing import Self

from react_agent.events import Message, Reply
from react_agent.history import History, ModelTurn, ToolResult, Turn, UserTurn
from react_agent.models import Request
from react_agent.models.profiles import DEFAULT_PROFILE, Profile
from react_agent.protocols.content import build_content, join_contents
from react_agent.protocols.escaping import escape_tokens, restore_tokens
from react_agent.protocols.preamble import (
    EXAMPLES_FOLLOW,
    build_system_prompt,
    get_called_tools,
    load_examples,
)
from react_agent.protocols.step import Step
from react_agent.protocols.structured_output import format_output_instructions, validate_answer
from react_agent.schema import Validator
from react_agent.tools.spec import ToolSpec

_MAX_REMINDER_QUESTION_LENGTH = 1000


@dataclass(frozen=True)
class ToolChoice:
    """Constraints on the next reply."""

    may_answer: bool = True
    may_call: bool = True
    tool: str = ""  # if set, the only tool that may be called


FREE_CHOICE = ToolChoice()
type ToolOutput = tuple[str, Sequence[str]]  # a result's formatted text, and its images


class RenderCache:
    """The messages of the last history rendered, so that only appended turns are rendered next."""

    def __init__(self) -> None:
        self._clear(None)

    def _clear(self, protocol: Protocol | None) -> None:
        self._protocol = protocol
        self.turns: list[Turn] = []
        self.messages: list[Message] = []
        # The latest of each in `turns`, and the number of ModelTurns.
        self.question, self.model_turn, self.turn_index = UserTurn(""), ModelTurn(""), 0

    def select_new_turns(self, protocol: Protocol, history: History) -> History:
        """Return the turns of `history` that follow `turns`. Clear the cache if it is stale."""
        cached, new = list(history[: len(self.turns)]), history[len(self.turns) :]
        # The results of one turn are rendered together, so another one changes their messages.
        extends_results = bool(new) and isinstance(new[0], ToolResult)
        if protocol is self._protocol and cached == self.turns and not extends_results:
            return new
        self._clear(protocol)
        return history


class Protocol:
    mode = ""
    has_labels = False  # whether replies have labels, such as "Answer:"
    checks_answers = True  # whether the grounding guard applies
    format_hint = ""  # appended to the error for an unusable reply

    def __init__(
        self,
        tools: Mapping[str, ToolSpec],
        template: str = "",
        instructions: str = "",
        profile: Profile = DEFAULT_PROFILE,
        output: Validator | None = None,
    ) -> None:
        """If `output` is set, an answer must be JSON that passes its validation."""
        self.tools, self.profile, self.output = tools, profile, output
        self._template, self._instructions = template, instructions.strip()
        self._profile_copies: list[Self] = []  # see with_profile

    def with_profile(self, profile: Profile) -> Self:
        """Return this protocol for a model with `profile`. Each copy caches its own preamble."""
        for protocol in (self, *self._profile_copies):
            if protocol.profile == profile:
                return protocol
        protocol = type(self)(self.tools, self._template, self._instructions, profile, self.output)
        self._profile_copies.append(protocol)
        return protocol

    def render(
        self,
        history: History,
        choice: ToolChoice = FREE_CHOICE,
        examples: bool = True,
        cache: RenderCache | None = None,
    ) -> Request:
        """Build the request for the next reply. Previous turns always render identically."""
        preamble = self.preamble if examples else self._short_preamble
        request = _build_request(preamble, self._render_history(history, cache))
        if instruction := self._format_tool_choice(choice):
            # Append to the last message: some chat templates reject consecutive user messages.
            *previous_messages, last = request.messages
            last = {**last, "content": join_contents("\n\n", [last["content"], instruction])}
            request = replace(request, messages=[*previous_messages, last])
        return self._finalize_request(request, history, choice)

    def read(self, reply: Reply) -> Step:
        step = self._parse_reply(reply)
        values = [step.thought, step.answer, *(action.arguments for action in step.actions)]
        if (restored := restore_tokens(values)) != values:
            thought, answer, *arguments = restored
            pairs = zip(step.actions, arguments, strict=True)
            actions = tuple(replace(action, arguments=value) for action, value in pairs)
            step = replace(step, thought=thought, actions=actions, answer=answer)
        return validate_answer(step, self.output) if self.output else step

    def ask(self, question: str, date: str = "", images: Sequence[str] = ()) -> Message:
        """Build a user message. `date` goes here, so that the preamble stays cacheable."""
        lines = (date and self._format_date(date), self._format_question(question))
        text = escape_tokens("\n".join(filter(None, lines)))
        return {"role": "user", "content": build_content(text, images)}

    @cached_property
    def preamble(self) -> list[Message]:
        """The instructions and few-shot examples that come before every question."""
        primer = self._render_primer()
        if not (examples_and_primer := [*self._render_examples(self._examples), *primer]):
            return self._short_preamble
        system = build_system_prompt(self.mode, self.tools, self._template, lists_tools=not primer)
        instructions = "" if primer else self._instructions  # a primer ends with them
        system_message = self._build_system_message(system, EXAMPLES_FOLLOW, instructions)
        return [system_message, *examples_and_primer]

    @cached_property
    def prompt_text(self) -> str:
        """What the application has told the model. An answer may quote it."""
        tools = (tool for tool in self.tools.values() if not tool.is_calculator)
        descriptions = (f"{tool.name} {tool.description} {tool.schema}" for tool in tools)
        return "\n".join((self._template, self._instructions, *descriptions))

    @cached_property
    def _examples(self) -> History:
        # A custom template may specify a different format from the examples.
        file = "" if self._template else self.profile.examples
        return load_examples(file, self.tools, self._parse_example)

    @cached_property
    def _example_tools(self) -> set[str]:
        return get_called_tools(self._examples)

    @cached_property
    def _has_tools_without_examples(self) -> bool:
        return not self._template and bool(self.tools.keys() - self._example_tools)

    @cached_property
    def _short_preamble(self) -> list[Message]:
        system = build_system_prompt(self.mode, self.tools, self._template)
        return [self._build_system_message(system, self._instructions)]

    def _build_system_message(self, *paragraphs: str) -> Message:
        output_instructions = format_output_instructions(self.output) if self.output else ""
        parts = filter(None, (*paragraphs, output_instructions))
        return {"role": "system", "content": "\n\n".join(parts)}

    @property
    def opening(self) -> Request:
        """The request for an empty history."""
        return self.render(())

    def _render_history(self, history: History, cache: RenderCache | None = None) -> list[Message]:
        cache = cache or RenderCache()
        new_turns = cache.select_new_turns(self, history)
        for are_results, group in groupby(new_turns, lambda turn: isinstance(turn, ToolResult)):
            turns = list(group)
            for turn in () if are_results else turns:
                if isinstance(turn, UserTurn):
                    date = turn.date if turn.date != cache.question.date else ""
                    cache.messages.append(self.ask(turn.text, date, turn.images))
                    cache.question = turn
                elif isinstance(turn, ModelTurn):
                    cache.model_turn, cache.turn_index = turn, cache.turn_index + 1
                    cache.messages.append(self._render_model_turn(turn, cache.turn_index))
            if results := [turn for turn in turns if isinstance(turn, ToolResult)]:
                texts = [self._format_result(result) for result in results]
                texts[-1] += self._format_reminder(cache.model_turn, results, cache.question.text)
                outputs = [(text, r.images) for text, r in zip(texts, results, strict=True)]
                cache.messages += self._render_results(cache.model_turn, cache.turn_index, outputs)
            cache.turns += turns
        return cache.messages

    def _format_result(self, result: ToolResult) -> str:
        text = "Error: " * bool(result.error) + self._escape_text(result.text)
        return f"{text}\n{result.note}" if result.note else text

    def _format_reminder(
        self, model_turn: ModelTurn, results: Sequence[ToolResult], question: str
    ) -> str:
        if not model_turn.calls and results[-1].error != "unsupported":
            return f" {self.format_hint}" if results[-1].error else ""
        # After a denied or unavailable call, a reminder would make the model repeat the call.
        may_continue = all(r.error in (None, "tool", "format", "unsupported") for r in results)
        has_lookup_or_error = any(result.is_lookup or result.error for result in results)
        needs_reminder = self._has_tools_without_examples or has_lookup_or_error
        reminder = self.profile.reminder if may_continue and needs_reminder else ""
        # A long question is omitted, never truncated.
        if not reminder or len(question) > _MAX_REMINDER_QUESTION_LENGTH:
            return ""
        return "\n\n" + Template(reminder).safe_substitute(question=self._escape_text(question))

    # Hooks for subclasses.

    def _render_primer(self) -> list[Message]:
        return []

    def _parse_example(self, reply: Reply) -> Step:
        """Parse a few-shot example's reply, which is stored in the text protocol."""
        return self._parse_reply(reply)

    def _render_examples(self, examples: History) -> list[Message]:
        return self._render_history(examples)

    def _format_date(self, date: str) -> str:
        return f"(Today is {datetime.date.fromisoformat(date):%A}, {date}.)"

    def _format_question(self, text: str) -> str:
        return text

    def _escape_text(self, text: str) -> str:
        """Escape untrusted `text` so that it cannot be read as a token or label."""
        return escape_tokens(text)

    def _render_model_turn(self, turn: ModelTurn, turn_index: int) -> Message:
        raise NotImplementedError

    def _render_results(
        self, model_turn: ModelTurn, turn_index: int, outputs: Sequence[ToolOutput]
    ) -> list[Message]:
        raise NotImplementedError

    def _format_tool_choice(self, choice: ToolChoice) -> str:
        raise NotImplementedError

    def _finalize_request(self, request: Request, history: History, choice: ToolChoice) -> Request:
        return request

    def _parse_reply(self, reply: Reply) -> Step:
        raise NotImplementedError


def _build_request(preamble: list[Message], messages: list[Message]) -> Request:
    """Merge a primer's final message, which is the tool list, into the first question."""
    if not preamble or preamble[-1]["role"] != "user":
        return Request([*preamble, *messages], len(preamble))
    *static_messages, tool_list = preamble
    lead_in = f"{tool_list['content']}\n\n"
    if messages and messages[0]["role"] == "user":
        content = join_contents("", [lead_in, messages[0]["content"]])
        tool_list, messages = {**tool_list, "content": content}, messages[1:]
    return Request([*static_messages, tool_list, *messages], len(static_messages), lead_in=lead_in)
