"""Anthropic's Messages API. Both of its versions have the same wire format here."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from react_agent.events import Usage
from react_agent.history import ToolCall
from react_agent.serve.errors import ApiError
from react_agent.serve.exchange import CompletionResult, Exchange, ExchangeEvent, Reasoning
from react_agent.serve.prompt import (
    InputMessage,
    Json,
    ToolDefinition,
    ToolOptions,
    build_image_part,
    build_output_format,
    build_prompt,
    build_text_part,
    merge_messages,
)
from react_agent.serve.routes import (
    TEXT_AS_PARTS,
    RequestBody,
    StopSequences,
    WireFormat,
    WireModel,
    build_content_error,
    encode_json,
    encode_named_event,
    generate_id,
    parse_body,
    validate_value,
)
from react_agent.utils.redaction import redact_secrets

# Claude Code's first system block changes between requests, which would defeat prompt caching.
_BILLING_HEADER = re.compile(r"\Ax-anthropic-billing-header:.*\n?")
_SIGNATURE = "unsigned"  # some clients discard a thinking block whose signature is empty
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_NUMBER = r"\b(\d[\d,]{0,14})\b"
_TOKEN_COUNT = re.compile(rf"{_NUMBER} (?:input )?(?:tokens|maximum)|\b(?:about|of) {_NUMBER}")


class MessageParam(WireModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[Json], TEXT_AS_PARTS]


class ToolUseBlock(WireModel):
    id: str
    name: str
    input: Json


class ToolResultBlock(WireModel):
    tool_use_id: str
    content: Annotated[list[Json], TEXT_AS_PARTS] = Field(default_factory=list)
    is_error: bool = False


class ToolParam(WireModel):
    name: str
    description: str = ""
    input_schema: Json


class ToolChoiceParam(WireModel):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool = False


class JsonFormat(WireModel):
    type: Literal["json_schema"]
    definition: Json = Field(alias="schema")


class OutputConfig(WireModel):
    effort: str | None = None
    format: JsonFormat | None = None


class ThinkingConfig(WireModel):
    type: str


class MessagesRequest(RequestBody):
    messages: list[MessageParam] = Field(min_length=1)
    system: Annotated[list[Json], TEXT_AS_PARTS] = Field(default_factory=list)
    tools: list[Json] = Field(default_factory=list)
    tool_choice: ToolChoiceParam | None = None
    stop_sequences: StopSequences = Field(default_factory=list)
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig | None = None
    output_format: JsonFormat | None = None  # the beta's name for output_config.format


class Messages(WireFormat):
    """POST /v1/messages."""

    def __init__(self, data: bytes, model_name: str) -> None:
        body = parse_body(MessagesRequest, data)
        config, tools, output = body.output_config or OutputConfig(), _parse_tools(body), None
        if json_format := config.format or body.output_format:
            output = build_output_format(json_format.definition, "output_config.format.schema")
        prompt = build_prompt(merge_messages(list(_iter_messages(body))), tools, output)
        options = body.build_options(prompt, reasoning_effort=config.effort)
        self.exchange = Exchange(
            prompt, options, body.stop_sequences, body.stream, reports_stop_sequence=True
        )
        # Programs read content[0] as the text, or as the forced call, unless they enable thinking.
        self._shows_thinking = body.thinking is not None and body.thinking.type != "disabled"
        self._shows_thought = tools.mode == "auto" and not output
        self._envelope = {
            "id": generate_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": model_name,
        }
        self._block_index, self._is_text_open = -1, False

    def encode_response(self, result: CompletionResult) -> bytes:
        fields = {"content": self._format_blocks(result), "usage": _format_usage(result.usage)}
        return encode_json(self._envelope | fields | _format_stop(result))

    def encode_stream_start(self) -> bytes:
        fields: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
        message = self._envelope | fields | {"usage": _format_usage(Usage())}
        return _encode("message_start", message=message)

    def encode_keep_alive(self) -> bytes:
        return _encode("ping")

    def encode_event(self, event: ExchangeEvent | ApiError) -> bytes:
        match event:
            case str():
                return self._encode_block(build_text_part(event))
            case Reasoning():
                return (
                    self._encode_block(_format_thinking(event.text))
                    if self._shows_thinking
                    else b""
                )
            case ApiError():
                return encode_named_event(self.format_error(event))
        blocks = self._format_blocks(event)
        if self._is_text_open:  # the text continues that block, before any thinking
            blocks.sort(key=lambda block: block["type"] != "text")
        return (
            b"".join(map(self._encode_block, blocks))
            + self._encode_text_end()
            + _encode("message_delta", delta=_format_stop(event), usage=_format_usage(event.usage))
            + _encode("message_stop")
        )

    @staticmethod
    def format_error(error: ApiError) -> Json:
        message = redact_secrets(error.message)
        if error.code == "context_length_exceeded":  # Claude Code compacts after this wording
            matches = _TOKEN_COUNT.findall(message)[:2]
            counts = sorted(int("".join(match).replace(",", "")) for match in matches)
            summary = f"{counts[1]} tokens > {counts[0]} maximum. " if len(counts) == 2 else ""
            message = f"prompt is too long: {summary}{message}"
        default_type = "api_error" if error.status >= 500 else "invalid_request_error"
        details: Json = {"type": _ERROR_TYPES.get(error.status, default_type), "message": message}
        if error.param == "thread":  # the SDK's tool runner then continues without a thread
            details["details"] = {"error_code": "thread_unsupported_request"}
        return {"type": "error", "error": details}

    def _format_blocks(self, result: CompletionResult) -> list[Json]:
        blocks, text = [], result.text
        if self._shows_thinking and result.reasoning:
            blocks.append(_format_thinking(result.reasoning))
        elif self._shows_thought and not self._is_text_open:
            text = text or result.thought  # the client returns it, so the model sees it again
        if text or not (result.calls or self._is_text_open):
            blocks.append(build_text_part(text))
        for action in result.calls:
            call = {"id": generate_id("toolu_"), "name": action.tool, "input": action.arguments}
            blocks.append({"type": "tool_use"} | call)
        return blocks

    def _encode_block(self, block: Json) -> bytes:
        """Encode `block` as events. A text block stays open for more deltas."""
        if block["type"] == "text":
            start = b"" if self._is_text_open else self._encode_block_start(build_text_part(""))
            self._is_text_open = True
            return start + self._encode_delta("text_delta", text=block["text"])
        data = self._encode_text_end()
        if block["type"] == "thinking":
            data += self._encode_block_start(block | {"thinking": "", "signature": ""})
            data += self._encode_delta("thinking_delta", thinking=block["thinking"])
            data += self._encode_delta("signature_delta", signature=block["signature"])
        else:
            data += self._encode_block_start(block | {"input": {}})
            arguments = encode_json(block["input"]).decode()
            data += self._encode_delta("input_json_delta", partial_json=arguments)
        return data + _encode("content_block_stop", index=self._block_index)

    def _encode_block_start(self, block: Json) -> bytes:
        self._block_index += 1
        return _encode("content_block_start", index=self._block_index, content_block=block)

    def _encode_delta(self, delta_type: str, **fields: str) -> bytes:
        delta = {"type": delta_type, **fields}
        return _encode("content_block_delta", index=self._block_index, delta=delta)

    def _encode_text_end(self) -> bytes:
        was_open, self._is_text_open = self._is_text_open, False
        return _encode("content_block_stop", index=self._block_index) if was_open else b""


def _encode(event_type: str, **fields: Any) -> bytes:
    return encode_named_event({"type": event_type, **fields})


def _parse_tools(body: MessagesRequest) -> ToolOptions:
    definitions = []
    for index, value in enumerate(body.tools):
        if value.get("type") in (None, "custom"):  # the others are hosted, or have no schema
            tool = validate_value(ToolParam, value, param := f"tools[{index}]")
            definitions.append(
                ToolDefinition(
                    tool.name, tool.description, tool.input_schema, param, "input_schema"
                )
            )
    choice = body.tool_choice or ToolChoiceParam(type="auto")
    mode = "required" if choice.type in ("any", "tool") else choice.type
    required_name = choice.name if choice.type == "tool" else None
    return ToolOptions(definitions, mode, required_name, None, not choice.disable_parallel_tool_use)


def _iter_messages(body: MessagesRequest) -> Iterator[InputMessage]:
    system = _parse_blocks(body.system, "system")
    if system and "text" in system[0]:
        text = _BILLING_HEADER.sub("", system[0]["text"])
        system[:1] = [build_text_part(text)] if text else []
    if system:
        yield InputMessage("system", "system", system)
    for message_index, message in enumerate(body.messages):
        param, parts, calls, reasoning = f"messages[{message_index}]", [], [], []
        has_results = False
        for index, block in enumerate(message.content):
            path = f"{param}.content[{index}]"
            match message.role, block:
                case "user", {"type": "tool_result"}:
                    has_results = True
                    yield _parse_result(validate_value(ToolResultBlock, block, path), path)
                case "assistant", {"type": "tool_use"}:
                    call = validate_value(ToolUseBlock, block, path)
                    calls.append(ToolCall(call.name, call.input, call.id))
                case "assistant", {"type": "thinking", "thinking": str(text)}:
                    reasoning.append(text)
                case _, {
                    "type": "redacted_thinking" | "server_tool_use" | "web_search_tool_result"
                }:
                    pass  # from a turn of Claude's, and unreadable for another model
                case _:
                    parts += _parse_block(block, path)
        if parts or not has_results:
            yield InputMessage(message.role, param, parts, calls, "\n".join(reasoning))


def _parse_result(result: ToolResultBlock, param: str) -> InputMessage:
    parts = _parse_blocks(result.content, f"{param}.content")
    return InputMessage("tool", param, parts, call_id=result.tool_use_id, is_error=result.is_error)


def _parse_blocks(blocks: Sequence[Any], param: str) -> list[Json]:
    return [part for i, block in enumerate(blocks) for part in _parse_block(block, f"{param}[{i}]")]


def _parse_block(block: Any, param: str) -> list[Json]:
    """Return the content parts for `block`."""
    if not isinstance(block, dict):
        raise build_content_error({}, param)
    labels = (block.get(key) for key in ("title", "source", "context"))
    heading = [build_text_part(label) for label in labels if isinstance(label, str)]
    match block.get("type"), block.get("source"), block:
        case (
            ("text", _, {"text": str(text)})
            | ("tool_reference", _, {"tool_name": str(text)})
            | ("document", {"type": "text", "data": str(text)}, _)
        ):
            return [*heading, build_text_part(text)]
        case ("document", {"content": list(content)}, _) | (
            "search_result",
            _,
            {"content": list(content)},
        ):
            return heading + _parse_blocks(content, f"{param}.content")
        case "image", {"url": str(url)}, _:
            return [build_image_part(url)]
        case "image" | "document", {"media_type": str(media_type), "data": str(data)}, _:
            url = f"data:{media_type};base64,{data}"
            file = {"file_data": url, "filename": block.get("title") or "document.pdf"}
            is_image = block["type"] == "image"
            return [build_image_part(url) if is_image else {"type": "file", "file": file}]
    raise build_content_error(block, param)


def _format_thinking(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": _SIGNATURE}


def _format_stop(result: CompletionResult) -> Json:
    reason = "stop_sequence" if result.stop_sequence else _STOP_REASONS[result.finish_reason]
    return {"stop_reason": reason, "stop_sequence": result.stop_sequence or None}


def _format_usage(usage: Usage) -> Json:
    """Unlike OpenAI's, these `input_tokens` exclude the cached ones."""
    return {
        "input_tokens": max(0, usage.prompt_tokens - usage.cached_tokens),
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    }
