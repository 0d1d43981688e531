"""OpenAI's Responses API, without server-side state."""

import re
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from react_agent.events import Action, Usage
from react_agent.history import ToolCall
from react_agent.serve.errors import ApiError
from react_agent.serve.exchange import CompletionResult, Exchange, ExchangeEvent, Reasoning
from react_agent.serve.prompt import (
    MAX_TOOL_NAME_LENGTH,
    InputMessage,
    Json,
    OutputFormat,
    ToolDefinition,
    ToolOptions,
    build_image_part,
    build_output_format,
    build_prompt,
    build_text_part,
    merge_messages,
    parse_call,
)
from react_agent.serve.routes import (
    TEXT_AS_PARTS,
    TEXT_AS_TYPE,
    RequestBody,
    WireFormat,
    WireModel,
    build_content_error,
    build_missing_error,
    encode_json,
    encode_named_event,
    format_arguments,
    generate_id,
    parse_body,
    validate_value,
)
from react_agent.utils.text import shorten_text

_FREEFORM_SCHEMA = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}
_THINK_TAGS = re.compile(r"<think>(.*)</think>", re.DOTALL)  # how pydantic-ai returns a summary
_STREAM_ERROR_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}


class MessageItem(WireModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[Json], TEXT_AS_PARTS]


class CallItem(WireModel):
    call_id: str
    name: str
    namespace: str = ""
    arguments: str = ""
    input: str = ""


class OutputItem(WireModel):
    call_id: str
    output: Annotated[list[Json], TEXT_AS_PARTS]


class ReasoningText(WireModel):
    text: str


class ReasoningItem(WireModel):
    summary: list[ReasoningText] = Field(default_factory=list)
    content: list[ReasoningText] = Field(default_factory=list)


class ToolName(WireModel):
    name: str
    namespace: str = ""


class GrammarFormat(WireModel):
    syntax: str = ""
    definition: str = ""


class ToolParam(WireModel):
    type: str
    name: str
    description: str = ""
    parameters: Json | None = None
    format: GrammarFormat | None = None
    tools: list[Json] = Field(default_factory=list)


class ToolChoiceParam(WireModel):
    type: Literal["none", "auto", "required", "function", "custom", "allowed_tools"]
    name: str = ""
    namespace: str = ""
    mode: Literal["auto", "required"] = "auto"
    tools: list[Json] = Field(default_factory=list)


class TextFormat(WireModel):
    type: Literal["text", "json_object", "json_schema"]
    name: str = ""
    description: str = ""
    strict: bool = False
    definition: Json | None = Field(None, alias="schema")


class TextConfig(WireModel):
    format: TextFormat | None = None
    verbosity: str | None = None


class ReasoningConfig(WireModel):
    effort: str | None = None


class ResponsesRequest(RequestBody):
    input: Annotated[
        list[Json],
        BeforeValidator(lambda v: [{"role": "user", "content": v}] if isinstance(v, str) else v),
    ] = Field(default_factory=list)
    instructions: str = ""
    tools: list[Json] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoiceParam | None, TEXT_AS_TYPE] = None
    parallel_tool_calls: bool = True
    text: TextConfig | None = None
    reasoning: ReasoningConfig | None = None
    max_output_tokens: int | None = Field(None, ge=1)


class Responses(WireFormat):
    """POST /v1/responses."""

    streamed_error_codes = ("context_length_exceeded",)  # Codex compacts only on response.failed

    def __init__(self, data: bytes, model_name: str) -> None:
        body = parse_body(ResponsesRequest, data)
        self._call_fields: dict[str, Json] = {}  # by the name that the model sees
        tools = _parse_tool_choice(body, list(self._iter_tools(body.tools, "tools")))
        text = body.text or TextConfig()
        prompt = build_prompt(_parse_input(body), tools, _parse_format(text.format))
        options = body.build_options(
            prompt,
            max_tokens=body.max_output_tokens,
            reasoning_effort=body.reasoning and body.reasoning.effort,
            verbosity=text.verbosity,
        )
        self.exchange = Exchange(prompt, options, [], body.stream)
        choice = body.tool_choice or ToolChoiceParam(type="auto")
        is_mode = choice.type in ("none", "auto", "required")
        self._envelope = {
            "id": generate_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": model_name,
            "error": None,
            "incomplete_details": None,
            "instructions": body.instructions or None,
            "parallel_tool_calls": body.parallel_tool_calls,
            "tool_choice": choice.type if is_mode else choice.model_dump(exclude_unset=True),
            "tools": body.tools,
            "store": False,
            "usage": None,
        }
        self._output: list[Json] = []  # the completed items
        self._message_id, self._deltas = "", list[str]()  # of the message that is being streamed
        self._sequence_number = -1

    def _iter_tools(
        self, tools: Sequence[Json], param: str, namespace: ToolParam | None = None
    ) -> Iterator[ToolDefinition]:
        for index, value in enumerate(tools):
            if value.get("type", "function") not in ("function", "custom", "namespace"):
                continue  # a hosted tool, which Codex adds by default
            tool = validate_value(ToolParam, value, path := f"{param}[{index}]")
            if tool.type == "namespace":
                yield from self._iter_tools(tool.tools, f"{path}.tools", tool)
                continue
            name = _qualify_name(tool.name, namespace.name if namespace else "")
            self._call_fields[name] = {
                "type": "custom_tool_call" if tool.type == "custom" else "function_call",
                "name": tool.name,
            } | ({"namespace": namespace.name} if namespace else {})
            description = tool.description
            if tool.format and (grammar := tool.format.definition):
                description += (
                    f"\nThe input must match this {tool.format.syntax} grammar:\n{grammar}"
                )
            schema = _FREEFORM_SCHEMA if tool.type == "custom" else tool.parameters
            yield ToolDefinition(name, description, schema, path)

    def encode_response(self, result: CompletionResult) -> bytes:
        if result.reasoning:
            self._output.append(_format_reasoning(result.reasoning))
        if result.text or not result.calls:
            self._output.append(_format_message(generate_id("msg_"), result.text, result))
        self._output += map(self._format_call, result.calls)
        return encode_json(self._format_final_response(result))

    def encode_stream_start(self) -> bytes:
        return self._encode_status("created") + self.encode_keep_alive()

    def encode_keep_alive(self) -> bytes:
        return self._encode_status("in_progress")

    def encode_event(self, event: ExchangeEvent | ApiError) -> bytes:
        match event:
            case str():
                return self._encode_text(event)
            case Reasoning():
                return self._encode_message_end() + self._encode_reasoning(event.text)
            case ApiError():
                return self._encode_failure(event)
        # The text continues an open message. Otherwise the reasoning comes first.
        reasoning_first = not self._message_id
        chunks = [self._encode_reasoning(event.reasoning)] if reasoning_first else []
        if event.text or not event.calls:
            chunks.append(self._encode_text(event.text))
        chunks.append(self._encode_message_end(event))
        if not reasoning_first:
            chunks.append(self._encode_reasoning(event.reasoning))
        chunks += map(self._encode_call, event.calls)
        response = self._format_final_response(event)
        return b"".join([*chunks, self._encode(response["status"], response=response)])

    def _format_final_response(self, result: CompletionResult) -> Json:
        fields = {
            "status": "completed",
            "output": self._output,
            "usage": _format_usage(result.usage),
        }
        if result.finish_reason == "length":
            fields |= {
                "status": "incomplete",
                "incomplete_details": {"reason": "max_output_tokens"},
            }
        return self._envelope | fields

    def _format_call(self, action: Action) -> Json:
        fields = self._call_fields[action.tool]
        if fields["type"] == "function_call":
            fields = fields | {"id": generate_id("fc_"), "arguments": format_arguments(action)}
        else:
            fields = fields | {"id": generate_id("ctc_"), "input": action.arguments["input"]}
        return fields | {"call_id": generate_id("call_"), "status": "completed"}

    def _encode_text(self, delta: str) -> bytes:
        start = b""
        if not self._message_id:
            self._message_id = generate_id("msg_")
            start = self._encode_item_start(_format_message(self._message_id, ""), content=[])
            start += self._encode_text_event("content_part.added", part=_format_text(""))
        self._deltas.append(delta)
        if not delta:
            return start
        return start + self._encode_text_event("output_text.delta", delta=delta, logprobs=[])

    def _encode_message_end(self, result: CompletionResult | None = None) -> bytes:
        if not self._message_id:
            return b""
        text = "".join(self._deltas)
        data = (
            self._encode_text_event("output_text.done", text=text, logprobs=[])
            + self._encode_text_event("content_part.done", part=_format_text(text))
            + self._encode_item_end(_format_message(self._message_id, text, result))
        )
        self._message_id, self._deltas = "", []
        return data

    def _encode_reasoning(self, text: str) -> bytes:
        if not text:
            return b""
        item = _format_reasoning(text)
        (part,) = item["summary"]
        events: dict[str, Json] = {
            "reasoning_summary_part.added": {"part": part | {"text": ""}},
            "reasoning_summary_text.delta": {"delta": text},
            "reasoning_summary_text.done": {"text": text},
            "reasoning_summary_part.done": {"part": part},
        }
        chunks = [self._encode_item_start(item, summary=[])]
        for name, fields in events.items():
            chunks.append(self._encode_inner(name, item["id"], summary_index=0, **fields))
        return b"".join([*chunks, self._encode_item_end(item)])

    def _encode_call(self, action: Action) -> bytes:
        item = self._format_call(action)
        key = "arguments" if "arguments" in item else "input"
        prefix = f"{item['type']}_{key}"
        return (
            self._encode_item_start(item, **{key: ""})
            + self._encode_inner(f"{prefix}.delta", item["id"], delta=item[key])
            + self._encode_inner(f"{prefix}.done", item["id"], **{key: item[key]})
            + self._encode_item_end(item)
        )

    def _encode_failure(self, error: ApiError) -> bytes:
        """The Python SDK raises only on a nested `error`, and Codex reads only response.failed."""
        body = self.format_error(error)
        self._sequence_number += 1
        event = body["error"] | body | {"type": "error", "sequence_number": self._sequence_number}
        code = _STREAM_ERROR_CODES.get(error.status, "server_error")
        details = {
            "code": error.code if error.code in self.streamed_error_codes else code,
            "message": event["message"],
        }
        return encode_named_event(event) + self._encode_status("failed", error=details)

    def _encode_status(self, name: str, **fields: Any) -> bytes:
        status = "in_progress" if name == "created" else name
        response = self._envelope | {"status": status, "output": self._output, **fields}
        return self._encode(name, response=response)

    def _encode_item_start(self, item: Json, **empty_fields: Any) -> bytes:
        item = item | empty_fields | {"status": "in_progress"}
        return self._encode("output_item.added", output_index=len(self._output), item=item)

    def _encode_item_end(self, item: Json) -> bytes:
        self._output.append(item)
        return self._encode("output_item.done", output_index=len(self._output) - 1, item=item)

    def _encode_text_event(self, name: str, **fields: Any) -> bytes:
        return self._encode_inner(name, self._message_id, content_index=0, **fields)

    def _encode_inner(self, name: str, item_id: str, **fields: Any) -> bytes:
        return self._encode(name, item_id=item_id, output_index=len(self._output), **fields)

    def _encode(self, name: str, **fields: Any) -> bytes:
        self._sequence_number += 1
        header = {"type": f"response.{name}", "sequence_number": self._sequence_number}
        return encode_named_event(header | fields)


def _qualify_name(name: str, namespace: str) -> str:
    """Return the name that the model sees for a tool in `namespace`."""
    if not namespace:
        return name
    qualified = f"{namespace.rstrip('_')}__{name}"
    if len(qualified) <= MAX_TOOL_NAME_LENGTH:
        return qualified
    return f"{name[: MAX_TOOL_NAME_LENGTH - 9]}_{zlib.crc32(qualified.encode()):08x}"


def _parse_tool_choice(body: ResponsesRequest, definitions: list[ToolDefinition]) -> ToolOptions:
    mode, required_name, allowed_names = "auto", None, None
    match choice := body.tool_choice:
        case ToolChoiceParam(type="function" | "custom"):
            required_name = _qualify_name(choice.name, choice.namespace)
        case ToolChoiceParam(type="allowed_tools"):
            allowed = (
                validate_value(ToolName, tool, f"tool_choice.tools[{index}]")
                for index, tool in enumerate(choice.tools)
                if tool.get("type") in ("function", "custom")
            )
            mode, allowed_names = choice.mode, [_qualify_name(t.name, t.namespace) for t in allowed]
        case ToolChoiceParam():
            mode = choice.type
    return ToolOptions(definitions, mode, required_name, allowed_names, body.parallel_tool_calls)


def _parse_format(text_format: TextFormat | None) -> OutputFormat | None:
    if text_format is None or text_format.type == "text":
        return None
    param = "text.format.schema"
    if text_format.type == "json_object":
        return build_output_format(None, param)
    if text_format.definition is None:
        raise build_missing_error(param)
    labels = text_format.model_dump(exclude={"type", "definition"})
    return build_output_format(text_format.definition, param, **labels)


def _parse_input(body: ResponsesRequest) -> list[InputMessage]:
    items = (_parse_item(item, f"input[{index}]") for index, item in enumerate(body.input))
    system = InputMessage("system", "instructions", [build_text_part(body.instructions)])
    if not (messages := [system] * bool(body.instructions) + list(filter(None, items))):
        raise build_missing_error("input")
    return merge_messages(messages)


def _parse_item(item: Json, param: str) -> InputMessage | None:
    default_type = "item_reference" if item.keys() <= {"id", "type"} else "message"
    match item_type := item.get("type") or default_type:
        case "message":
            message = validate_value(MessageItem, item, param)
            parts = _parse_parts(message.content, f"{param}.content")
            match message.role, parts:
                case "assistant", [{"text": text}] if summary := _THINK_TAGS.fullmatch(text):
                    return InputMessage("assistant", param, reasoning=summary[1].strip())
            role = "system" if message.role == "developer" else message.role
            return InputMessage(role, param, parts)
        case "reasoning":
            reasoning = validate_value(ReasoningItem, item, param)
            text = "\n".join(part.text for part in reasoning.content or reasoning.summary)
            return InputMessage("assistant", param, reasoning=text) if text else None
        case "function_call" | "custom_tool_call":
            call = validate_value(CallItem, item, param)
            name = _qualify_name(call.name, call.namespace)
            if item_type == "function_call":
                tool_call = parse_call(name, call.arguments, call.call_id)
            else:
                tool_call = ToolCall(name, {"input": call.input}, call.call_id)
            return InputMessage("assistant", param, calls=[tool_call])
        case "function_call_output" | "custom_tool_call_output":
            result = validate_value(OutputItem, item, param)
            parts = _parse_parts(result.output, f"{param}.output")
            return InputMessage("tool", param, parts, call_id=result.call_id)
        case "web_search_call" | "file_search_call":  # the message after it has the findings
            return None
        case "item_reference" if str(item.get("id")).startswith("rs_"):  # reasoning is optional
            return None
        case "item_reference":
            raise ApiError(
                f"{param} is an item_reference, but this server stores nothing. Send the item "
                "itself. In Vercel's AI SDK, set providerOptions.openai.store to false.",
                param,
                "unsupported_parameter",
            )
    error = f"{param}.type has the unsupported value {shorten_text(repr(item_type), 64)}."
    raise ApiError(f"{error} Send messages, calls and results.", f"{param}.type", "invalid_value")


def _parse_parts(parts: Sequence[Json], param: str) -> list[Json]:
    return [_parse_part(part, f"{param}[{index}]") for index, part in enumerate(parts)]


def _parse_part(part: Json, param: str) -> Json:
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return build_text_part(text)
        case {"type": "refusal", "refusal": str(text)}:
            return build_text_part(text)
        case {"type": "input_image", "image_url": str(url)}:
            return build_image_part(url)
        case {"type": "input_file", "file_data": str(data)}:
            return {"type": "file", "file": {"file_data": data, "filename": part.get("filename")}}
    raise build_content_error(part, param)


def _format_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _format_message(item_id: str, text: str, result: CompletionResult | None = None) -> Json:
    status = "incomplete" if result and result.finish_reason == "length" else "completed"
    fields = {"id": item_id, "type": "message", "role": "assistant", "status": status}
    return fields | {"content": [_format_text(text)]}


def _format_reasoning(text: str) -> Json:
    summary = [{"type": "summary_text", "text": text}]
    return {"id": generate_id("rs_"), "type": "reasoning", "summary": summary}


def _format_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},  # required, but not counted apart
        "total_tokens": usage.total_tokens,
    }
