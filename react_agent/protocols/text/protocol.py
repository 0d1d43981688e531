"""Thought / Action / PAUSE / Observation, in plain completions."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

from react_agent.events import Action, Message, Reply
from react_agent.history import History, ModelTurn, ToolResult
from react_agent.models import Request
from react_agent.models.profiles import ThoughtTemplate
from react_agent.protocols.base import FREE_CHOICE, Protocol, ToolChoice, ToolOutput
from react_agent.protocols.content import build_content, join_contents
from react_agent.protocols.escaping import escape_tokens, restore_tokens
from react_agent.protocols.preamble import render_primer
from react_agent.protocols.step import CUT_OFF, Step
from react_agent.protocols.text.grammar import build_reply_grammar
from react_agent.protocols.text.labels import LABEL
from react_agent.protocols.text.parser import Parsed, parse
from react_agent.protocols.tool_calls.binding import bind_call, bind_native_call
from react_agent.protocols.tool_calls.detection import MALFORMED, check_answer, find_attempt
from react_agent.protocols.tool_calls.markup import is_in_fence
from react_agent.protocols.tool_calls.syntaxes import Call, find_parameter_keys
from react_agent.tools.spec import ToolSpec
from react_agent.utils.text import build_fence

# PAUSE alone would silently truncate an answer or a file that contains the word.
STOP_SEQUENCES = ("\nPAUSE\nObservation:", "\nPAUSE\n\nObservation:")
_MAY_QUOTE_A_CALL = re.compile(r"action|```|~~~", re.IGNORECASE)
_MAY_END_AN_ACTION = re.compile(r"pause|observation|answer|<\|", re.IGNORECASE)
_PAUSE = re.compile(r"\s*+\**PAUSE\b\**")


class TextProtocol(Protocol):
    mode = "text"
    has_labels = True
    format_hint = 'Write "Action: <tool>: <input>" and then PAUSE, or "Answer: <your answer>".'

    @property
    def _thought_template(self) -> ThoughtTemplate | None:
        return self.profile.thought_template if self._has_tools_without_examples else None

    def _render_primer(self) -> list[Message]:
        template = self._thought_template
        return render_primer(template, self.tools, self._instructions) if template else []

    def _format_question(self, text: str) -> str:
        return f"Question: {text}"

    def _parse_reply(self, reply: Reply) -> Step:
        return parse_text_reply(reply, self.tools)

    def _escape_text(self, text: str) -> str:
        return _fence_labels(escape_tokens(text))

    def _render_model_turn(self, turn: ModelTurn, turn_index: int) -> Message:
        text = (restore_tokens(turn.written) or _format_turn(turn)).rstrip()
        if turn.calls and not text.rstrip("*").endswith("PAUSE"):
            text += "\nPAUSE"
        return {"role": "assistant", "content": escape_tokens(text) or "(empty)"}

    def _render_results(
        self, model_turn: ModelTurn, turn_index: int, outputs: Sequence[ToolOutput]
    ) -> list[Message]:
        contents = [build_content(f"Observation: {text}", images) for text, images in outputs]
        return [{"role": "user", "content": join_contents("\n", contents)}]

    def _format_tool_choice(self, choice: ToolChoice) -> str:
        if not choice.may_call:
            return (
                'No more actions. Write "Answer:" and the best answer you can from what you have.'
            )
        if not choice.may_answer:
            return f"Do not answer yet. Write an Action for {choice.tool or 'one of the tools'}."
        return ""

    def _finalize_request(self, request: Request, history: History, choice: ToolChoice) -> Request:
        # A stop sequence inside a file or hidden reasoning causes a parse error: retry without.
        last = history[-1] if history else None
        was_unreadable = isinstance(last, ToolResult) and last.error == "format"
        return replace(
            request,
            stop=() if was_unreadable else STOP_SEQUENCES,
            grammar=self._get_grammar(choice, isinstance(last, ToolResult)),
            create_stop_condition=lambda: _PauseStopCondition(self.tools),
            stopped_early=self._is_stopped_answer,
        )

    @cached_property
    def _get_grammar(self) -> Callable[[ToolChoice, bool], str]:
        return cache(self._build_grammar)

    def _build_grammar(self, choice: ToolChoice, follows_results: bool) -> str:
        if not self.profile.grammar:
            return ""
        if self._template and choice == FREE_CHOICE:  # it may specify another format
            return ""
        tools = [t for t in self.tools.values() if choice.may_call and choice.tool in ("", t.name)]
        output = self.output.coercion_schema if self.output else None
        return build_reply_grammar(
            tools,
            choice.may_answer,
            output,
            self._thought_template,
            follows_results,
            self._example_tools,
            has_instructions=bool(self._instructions),
        )

    def _is_stopped_answer(self, text: str) -> bool:
        """Return whether `text` is an answer that a stop sequence may have cut inside a quote."""
        if text.endswith("\nPAUSE"):  # the stop sequence would have removed it
            return False
        if not _MAY_QUOTE_A_CALL.search(text):  # spares most answers a second parse
            return False
        if "\n" not in (answer := parse(text, self.tools).answer or ""):
            return False
        quoted = parse(answer.rpartition("\n")[2], self.tools).calls
        return is_in_fence(answer) or any(call.tool in self.tools for call in quoted)


class _PauseStopCondition:
    """Detects the end of a reply's actions, so that generation can be stopped."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._chunks: list[str] = []
        self._tail, self._has_action = "", False
        self._length = self._next_check = 0

    def __call__(self, chunk: str) -> bool:
        self._chunks.append(chunk)
        self._length += len(chunk)
        self._tail = self._tail[-16:] + chunk
        self._has_action = self._has_action or "action" in self._tail.lower()
        if not self._has_action or self._length < self._next_check:
            return False
        if not _MAY_END_AN_ACTION.search(self._tail):
            return False
        # In a long reply the checks back off, so that their cost stays linear.
        self._next_check = self._length * 11 // 10 if self._length > 2000 else 0
        return parse("".join(self._chunks), self._tools).paused


def _format_turn(turn: ModelTurn) -> str:
    """Format a turn from another protocol as a text-protocol reply."""
    if not turn.calls:
        return f"Answer: {turn.text}"
    thought = [f"Thought: {turn.text}"] if turn.text else []
    inputs = ((call.tool, json.dumps(call.arguments, ensure_ascii=False)) for call in turn.calls)
    return "\n".join([*thought, *(f"Action: {tool}: {arguments}" for tool, arguments in inputs)])


def _fence_labels(text: str) -> str:
    """Enclose `text` in a fence that it cannot close, if any line matches LABEL."""
    if not LABEL.search(text):
        return text
    fence = build_fence(text)
    if text.endswith("\n"):  # as in a block that the model writes, which keeps its last line end
        return f"\n{fence}\n{text}{fence}"
    return f"\n{fence}\n{text}\n{fence}\n(no line end after the last line)"


def parse_text_reply(reply: Reply, tools: Mapping[str, ToolSpec]) -> Step:
    """Parse `reply`, and move the text after its last action to `discarded`."""
    labelled = parse(reply.text, tools)
    is_cut_off = reply.finish_reason == "length"
    if reply.tool_calls and not labelled.calls and not is_cut_off:
        # Some models call natively even when no tools were offered that way.
        actions = tuple(bind_native_call(call, tools) for call in reply.tool_calls)
        return Step(reply, "\n".join(filter(None, (labelled.thought, labelled.answer))), actions)
    parsed = _parse_other_syntax(reply.text, labelled, tools) or labelled
    kept, rest = reply.text[: parsed.end], reply.text[parsed.end :]
    if parsed.calls and (pause := _PAUSE.match(rest)):
        kept, rest = kept + pause[0], rest[pause.end() :]
    trimmed_reply = replace(reply, text=kept, discarded=rest, matched=tuple(parsed.matched))
    # A call in another syntax is stored as an Action, so that the model does not repeat the syntax.
    written = kept if parsed is labelled or parsed.problem else ""
    if is_cut_off and not parsed.paused and not (parsed.answer and rest):
        return Step(
            trimmed_reply,
            parsed.thought,
            problem=CUT_OFF,
            cut_answer=parsed.answer or "",
            written=written,
        )
    if reply.finish_reason == "malformed_call" and not parsed.calls:
        return Step(trimmed_reply, parsed.thought, problem=MALFORMED, written=written)
    actions = tuple(_bind_action(call, tools) for call in parsed.calls)
    return Step(
        trimmed_reply,
        parsed.thought,
        actions,
        parsed.answer,
        parsed.problem,
        parsed.ambiguous_answer,
        written,
    )


def _bind_action(call: Call, tools: Mapping[str, ToolSpec]) -> Action:
    """Bind `call`. Text that may be a remark is input only if it starts with a parameter's name."""
    action = bind_call(call, tools)
    if action.problem or not call.may_be_remark:
        return action
    if any(key.start() == 0 for key in find_parameter_keys(call.text, tools[call.tool])):
        return action
    return replace(action, problem="Put a colon between the tool's name and its input.")


def _parse_other_syntax(
    reply: str, labelled: Parsed, tools: Mapping[str, ToolSpec]
) -> Parsed | None:
    """Parse a call in another syntax that precedes the first Action or Answer in `labelled`."""
    text, offset = reply[labelled.start :], labelled.start
    before = None if labelled.label_offset is None else max(labelled.label_offset - offset, 0)
    attempt = find_attempt(text, tools, before)
    if attempt and (attempt.is_marked or not labelled.calls):
        span = (offset + attempt.start, offset + attempt.end)
        matched = [span] if attempt.calls else []
        return Parsed(
            attempt.thought, attempt.calls, problem=attempt.problem, end=span[1], matched=matched
        )
    # A call inside a labelled Answer is neither run nor returned as the answer.
    is_labelled_answer = labelled.answer is not None and before is not None
    if is_labelled_answer and (problem := check_answer(text[before:], tools)):
        return Parsed(labelled.thought, problem=problem, end=len(reply))
    return None
