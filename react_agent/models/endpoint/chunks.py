"""Accumulate streamed chunks into a Reply, normalizing the differences between servers."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from react_agent.errors import ModelError
from react_agent.events import Reply, Usage
from react_agent.models.base import Request
from react_agent.models.endpoint.errors import APIRequestError
from react_agent.models.endpoint.repetition import LoopDetector
from react_agent.models.endpoint.tokens import BYTES_PER_TOKEN, estimate_tokens
from react_agent.utils.progress import report_progress
from react_agent.utils.text import replace_surrogates

MAX_REPLY_CHARACTERS = 2_000_000
_OLLAMA_REPEAT_LIMIT = 30
GRAMMAR_FIELDS = ("grammar", "structured_outputs", "ebnf")
_NON_OPTION_FIELDS = {"model", "messages", "tools", "stop", "stream", "stream_options"}
_NON_OPTION_FIELDS.update(GRAMMAR_FIELDS, ["return_progress"])

# Each finish reason that a Reply may have, with its aliases.
FINISH_REASONS = {
    "stop": ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"),
    "tool_calls": ("tool_calls", "tool_call", "tool_use", "function_call"),
    "length": ("length", "max_tokens", "model_length", "model_context_window_exceeded"),
    "content_filter": ("content_filter", "safety", "recitation", "prohibited_content", "refusal"),
    "malformed_call": ("malformed_call", "malformed_function_call"),
}
_STANDARD_REASON = {alias: name for name, aliases in FINISH_REASONS.items() for alias in aliases}


@dataclass
class _PartialCall:
    is_streamed: bool
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_fields: dict[str, Any] = field(default_factory=dict)  # Gemini's thought signature


class ChunkAccumulator:
    def __init__(self, loop_detector: LoopDetector | None = None) -> None:
        self.finish_reason = ""
        self.is_loop = False
        self._loop_detector = loop_detector
        self.is_llama_cpp = False
        self.length = 0  # characters of text, reasoning and arguments
        self.headers: Mapping[str, str] = {}
        self._usage: Usage | None = None
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field = ""
        self._reasoning_details: list[dict[str, Any]] = []
        self._calls: list[_PartialCall] = []
        self._call_by_index: dict[Any, _PartialCall] = {}
        self._call_by_id: dict[str, _PartialCall] = {}

    @property
    def reasoning(self) -> str:
        return _join_text(self._reasoning)

    @property
    def ends_in_repeated_token(self) -> bool:
        """Whether Ollama would have ended the stream here, which it does with no finish reason."""
        deltas = (self._text or self._reasoning)[-_OLLAMA_REPEAT_LIMIT:]
        return len(deltas) == _OLLAMA_REPEAT_LIMIT and len(set(map(str.strip, deltas))) == 1

    def add_chunk(self, chunk: dict[str, Any]) -> str:
        """Add a chunk, or a non-streamed completion, and return its text. Raise on an error."""
        choice = (chunk.get("choices") or [{}])[0]
        is_flat_error = "choices" not in chunk and (
            "error" in (chunk.get("object"), chunk.get("type"))
            or chunk.keys() & {"message", "detail"}
        )
        if chunk.get("error") or is_flat_error or choice.get("error"):
            raise APIRequestError(200, choice if choice.get("error") else chunk)
        self.is_llama_cpp |= "timings" in chunk
        if usage := chunk.get("usage"):  # Gemini repeats running totals: keep the last
            self._usage = _parse_usage(usage)
        if reason := str(choice.get("finish_reason") or "").lower():
            # Gemini prefixes the reason.
            self.finish_reason = _STANDARD_REASON.get(reason.rpartition(" ")[2], reason)
        delta = choice.get("delta") or choice.get("message") or {}
        if "message" in choice or self.finish_reason:
            self._loop_detector = None  # the reply has ended by itself
        text = _get_text(delta.get("content")) or _get_text(delta.get("refusal"))
        self._append_text(self._text, text)
        if name := next(filter(delta.get, ("reasoning_content", "reasoning")), ""):
            self._reasoning_field = name
            self._append_text(self._reasoning, _get_text(delta[name]))
        for detail in delta.get("reasoning_details") or ():
            self.length += len(str(detail.get("text") or detail.get("data") or " "))
            self._reasoning_details.append(dict(detail))
        for fragment in delta.get("tool_calls") or ():
            self._add_call_fragment(fragment, is_streamed="message" not in choice)
        if self.length > MAX_REPLY_CHARACTERS:
            raise ModelError(
                f"The reply exceeded {MAX_REPLY_CHARACTERS:,} characters without ending. "
                "Set --max-tokens, or try another model."
            )
        if self.length:
            report_progress("Writing", self.length, unit="characters")
        elif progress := chunk.get("prompt_progress"):  # llama.cpp sends one for each batch
            report_progress(
                "Reading the prompt", progress["processed"], progress["total"], "tokens"
            )
        return text

    def build_reply(self, body: dict[str, Any], seconds: float, model: str, endpoint: str) -> Reply:
        """Return the reply to the request `body`."""
        reasoning = self.reasoning
        # DeepSeek and OpenRouter require the reasoning of a tool call in later requests.
        send_back: dict[str, Any] = {self._reasoning_field: reasoning} if reasoning else {}
        if self._reasoning_details:
            send_back = {"reasoning_details": _merge_reasoning_details(self._reasoning_details)}
        return Reply(
            _join_text(self._text),
            self.finish_reason,
            self._usage or self._estimate_usage(body),
            round(seconds, 4),
            model,
            endpoint,
            reasoning,
            self._build_tool_calls(),
            {k: v for k, v in self.headers.items() if "ratelimit" in k or k == "retry-after"},
            options={name: value for name, value in body.items() if name not in _NON_OPTION_FIELDS},
            send_back=send_back if self._calls else {},
        )

    def _estimate_usage(self, body: dict[str, Any]) -> Usage:
        request = Request(body["messages"], tools=body.get("tools") or ())
        return Usage(estimate_tokens(request), self.length // BYTES_PER_TOKEN, 0, True)

    def _build_tool_calls(self) -> tuple[dict[str, Any], ...]:
        """Return the calls in wire format, each with a unique id."""
        merged: list[_PartialCall] = []
        for call in self._calls:
            if merged and call.is_streamed and not call.name:  # arguments under a new index
                merged[-1].arguments += call.arguments
            else:
                merged.append(replace(call, arguments=list(call.arguments)))
        calls: dict[str, dict[str, Any]] = {}
        for call in merged:
            is_unique = call.id and call.id not in calls
            call_id = call.id if is_unique else f"call_{secrets.token_hex(6)}"
            function = {"name": call.name, "arguments": _join_text(call.arguments)}
            calls[call_id] = {
                "id": call_id,
                "type": "function",
                "function": function,
                **call.extra_fields,
            }
        return tuple(calls.values())

    def _add_call_fragment(self, fragment: dict[str, Any], is_streamed: bool) -> None:
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        name, arguments = str(function.get("name") or ""), function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = self._call_by_index.get(index)
        if not name and (call is None or call.id != call_id):
            call = self._call_by_id.get(call_id, call)
        if call is None or not is_streamed or _starts_new_call(call, call_id, name, arguments):
            call = self._call_by_index[index] = _PartialCall(is_streamed)
            self._calls.append(call)
        if call_id and not call.id:
            call.id, self._call_by_id[call_id] = call_id, call
        call.name = name or call.name
        self._append_text(call.arguments, arguments)
        if "extra_content" in fragment:
            call.extra_fields = {"extra_content": fragment["extra_content"]}

    def _append_text(self, buffer: list[str], text: str) -> None:
        if text:
            buffer.append(text)
            self.length += len(text)
            if self._loop_detector and self._loop_detector.add_text(text):
                self.is_loop = True


def _join_text(buffer: list[str]) -> str:
    return replace_surrogates("".join(buffer))


def _starts_new_call(call: _PartialCall, call_id: str, name: str, arguments: str) -> bool:
    """Return whether a fragment with the same index as `call` belongs to another call.

    Gemini gives all calls one index. Other servers change the id or repeat the name in a call.
    """
    if not name or not call.name:
        return False
    if name != call.name:
        return True
    if call_id and call_id == call.id:
        return False
    if not call.arguments:
        return bool(call_id)
    return not arguments or arguments.lstrip().startswith("{")


def _merge_reasoning_details(fragments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Readable reasoning is streamed in deltas, and encrypted reasoning in complete blocks."""
    blocks = []
    for (block_type, _), group in groupby(
        fragments, lambda part: (part.get("type"), part.get("index"))
    ):
        parts, key = list(group), str(block_type).removeprefix("reasoning.")
        if key in ("text", "summary"):
            fields = {name: value for part in parts for name, value in part.items() if value}
            parts = [parts[0] | fields | {key: "".join(_get_text(part.get(key)) for part in parts)}]
        blocks += parts
    return blocks


def _get_text(content: Any) -> str:
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else ""


def _parse_usage(usage: dict[str, Any]) -> Usage:
    prompt = int(usage.get("prompt_tokens") or 0)
    # Gemini counts reasoning only in the total.
    completion = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return Usage(prompt, int(completion), int(cached))
