"""The provider's function calling, and the baseline with no tools or instructions."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from react_agent.events import Message, Reply
from react_agent.history import History, ModelTurn, ToolCall
from react_agent.models import Request
from react_agent.protocols.base import Protocol, ToolChoice, ToolOutput
from react_agent.protocols.content import build_content, join_contents
from react_agent.protocols.escaping import escape_tokens
from react_agent.protocols.preamble import split_parallel_calls
from react_agent.protocols.reasoning import remove_reasoning, trim_answer
from react_agent.protocols.step import CUT_OFF, ParseError, Step
from react_agent.protocols.text.protocol import parse_text_reply
from react_agent.protocols.tool_calls.binding import bind_call, bind_native_call
from react_agent.protocols.tool_calls.detection import MALFORMED, find_attempt


class NativeProtocol(Protocol):
    mode = "native"
    format_hint = "Call a tool, or reply with your answer."

    @cached_property
    def schemas(self) -> list[dict[str, Any]]:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in self.tools.values()
        )
        return [{"type": "function", "function": function} for function in functions]

    def _parse_example(self, reply: Reply) -> Step:
        return parse_text_reply(reply, self.tools)

    def _render_examples(self, examples: History) -> list[Message]:
        return self._render_history(
            examples if self.profile.parallel_calls else split_parallel_calls(examples)
        )

    def _finalize_request(self, request: Request, history: History, choice: ToolChoice) -> Request:
        return replace(request, tools=self.schemas)

    def _parse_reply(self, reply: Reply) -> Step:
        problem = "The reply was empty."
        try:
            text = trim_answer(remove_reasoning(reply.text))
        except ParseError as error:
            text, problem = "", str(error)
        # The server leaves a call in the text if it could not parse it.
        attempt = None if reply.tool_calls else find_attempt(text, self.tools)
        if reply.finish_reason == "length":
            cut_answer = "" if reply.tool_calls or attempt else text
            return Step(reply, problem=CUT_OFF, cut_answer=cut_answer)
        if reply.tool_calls:
            return Step(
                reply, text, tuple(bind_native_call(c, self.tools) for c in reply.tool_calls)
            )
        if attempt and attempt.calls:
            return Step(
                reply, attempt.thought, tuple(bind_call(c, self.tools) for c in attempt.calls)
            )
        if attempt or reply.finish_reason == "malformed_call":
            return Step(reply, problem=attempt.problem if attempt else MALFORMED)
        return Step(reply, answer=text) if text else Step(reply, problem=problem)

    def _render_model_turn(self, turn: ModelTurn, turn_index: int) -> Message:
        if not turn.calls:
            return {"role": "assistant", "content": escape_tokens(turn.text) or "(empty)"}
        calls = [
            {"id": call_id, "type": "function", "function": _serialize_call(call), **call.send_back}
            for call, call_id in zip(turn.calls, _get_call_ids(turn, turn_index), strict=True)
        ]
        message = {
            "role": "assistant",
            "content": escape_tokens(turn.text) or None,
            "tool_calls": calls,
        }
        return message | turn.send_back

    def _render_results(
        self, model_turn: ModelTurn, turn_index: int, outputs: Sequence[ToolOutput]
    ) -> list[Message]:
        if not model_turn.calls:
            contents = [build_content(text, images) for text, images in outputs]
            return [{"role": "user", "content": join_contents("\n", contents)}]
        messages: list[Message] = []
        attachments = []
        call_ids = _get_call_ids(model_turn, turn_index)
        for call_id, (text, images) in zip(call_ids, outputs, strict=True):
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
            if images:
                attachments.append(build_content(f"Images from tool call {call_id}:", images))
        if attachments:  # Chat Completions allows only text in a tool message
            messages.append({"role": "user", "content": join_contents("\n", attachments)})
        return messages

    def _format_tool_choice(self, choice: ToolChoice) -> str:
        if not choice.may_call:
            return "No more tool calls. Give the best answer you can from what you have."
        return "" if choice.may_answer else f"Do not answer yet. Call {choice.tool or 'a tool'}."


def _get_call_ids(turn: ModelTurn, turn_index: int) -> list[str]:
    """Calls made in the text protocol have no ids. Mistral requires nine alphanumerics."""
    return [call.id or f"c{turn_index:05}{index:03}" for index, call in enumerate(turn.calls)]


def _serialize_call(call: ToolCall) -> dict[str, str]:
    return {
        "name": call.tool,
        "arguments": escape_tokens(json.dumps(call.arguments, ensure_ascii=False)),
    }


class BareProtocol(NativeProtocol):
    mode = "bare"
    checks_answers = False
    format_hint = "Reply with your answer."

    @cached_property
    def preamble(self) -> list[Message]:
        return []

    @cached_property
    def _short_preamble(self) -> list[Message]:
        return []

    def _format_date(self, date: str) -> str:
        return ""

    def _format_tool_choice(self, choice: ToolChoice) -> str:
        return ""

    def _finalize_request(self, request: Request, history: History, choice: ToolChoice) -> Request:
        return request

    def _parse_reply(self, reply: Reply) -> Step:
        # Bare mode has no retry, so a truncated reply is still scored as the answer.
        step = super()._parse_reply(replace(reply, tool_calls=()))
        return Step(reply, answer=step.answer or step.cut_answer)
