"""OpenAI's Chat Completions API."""

import time
from typing import Annotated, Any, Literal

from pydantic import Field

from react_agent.events import Action, Usage
from react_agent.serve.errors import ApiError
from react_agent.serve.exchange import CompletionResult, Exchange, ExchangeEvent, Reasoning
from react_agent.serve.prompt import (
    InputMessage,
    Json,
    OutputFormat,
    ToolDefinition,
    ToolOptions,
    build_output_format,
    build_prompt,
    build_text_part,
    parse_call,
)
from react_agent.serve.routes import (
    TEXT_AS_PARTS,
    TEXT_AS_TYPE,
    RequestBody,
    StopSequences,
    WireFormat,
    WireModel,
    build_missing_error,
    encode_json,
    format_arguments,
    generate_id,
    parse_body,
)


class FunctionName(WireModel):
    name: str


class FunctionCall(FunctionName):
    arguments: str = ""


class ToolCallParam(WireModel):
    id: str = ""
    type: Literal["function"] = "function"
    function: FunctionCall


class ChatMessage(WireModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[Json], TEXT_AS_PARTS] = Field(default_factory=list)
    name: str = ""
    refusal: str = ""
    reasoning_content: str = ""
    tool_calls: list[ToolCallParam] = Field(default_factory=list)
    tool_call_id: str = ""


class FunctionDefinition(FunctionName):
    description: str = ""
    parameters: Json | None = None


class ToolParam(WireModel):
    type: Literal["function"] = "function"
    function: FunctionDefinition


class AllowedTools(WireModel):
    mode: Literal["auto", "required"]
    tools: list[ToolParam]


class ToolChoiceParam(WireModel):
    type: Literal["none", "auto", "required", "function", "allowed_tools"]
    function: FunctionName | None = None
    allowed_tools: AllowedTools | None = None


class JsonSchema(WireModel):
    name: str = ""
    description: str = ""
    strict: bool = False
    definition: Json = Field(default_factory=dict, alias="schema")


class ResponseFormat(WireModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class StreamOptions(WireModel):
    include_usage: bool = False


class ChatCompletionRequest(RequestBody):
    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[ToolParam] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoiceParam | None, TEXT_AS_TYPE] = None
    parallel_tool_calls: bool = True
    response_format: ResponseFormat | None = None
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: StopSequences = Field(default_factory=list)
    stream_options: StreamOptions | None = None


class ChatCompletions(WireFormat):
    """POST /v1/chat/completions."""

    def __init__(self, data: bytes, model_name: str) -> None:
        body = parse_body(ChatCompletionRequest, data)
        messages = [_parse_message(m, f"messages[{i}]") for i, m in enumerate(body.messages)]
        prompt = build_prompt(messages, _parse_tools(body), _parse_format(body.response_format))
        # The model's client renames max_tokens for the servers that require the new name.
        options = body.build_options(prompt, max_tokens=body.max_completion_tokens)
        self.exchange = Exchange(prompt, options, body.stop, body.stream)
        self._include_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._envelope = {
            "id": generate_id("chatcmpl-"),
            "object": "chat.completion.chunk" if body.stream else "chat.completion",
            "created": int(time.time()),
            "model": model_name,
        } | ({"usage": None} if self._include_usage else {})

    def encode_response(self, result: CompletionResult) -> bytes:
        content = result.text or (None if result.calls else "")
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if result.reasoning:  # clients display `content` as the answer
            message["reasoning_content"] = result.reasoning
        if result.calls:
            message["tool_calls"] = [_format_call(action) for action in result.calls]
        choices = [_format_choice(result.finish_reason, message=message)]
        usage = _format_usage(result.usage)
        return encode_json(self._envelope | {"choices": choices, "usage": usage})

    def encode_stream_start(self) -> bytes:
        return self._encode_delta({"role": "assistant", "content": ""})

    def encode_keep_alive(self) -> bytes:
        return self._encode_delta({"content": ""})

    def encode_event(self, event: ExchangeEvent | ApiError) -> bytes:
        match event:
            case str():
                return self._encode_delta({"content": event})
            case Reasoning():
                return self._encode_delta({"reasoning_content": event.text})
            case ApiError():
                return b"data: %s\n\n" % encode_json(self.format_error(event))
        fields = {"reasoning_content": event.reasoning, "content": event.text}
        chunks = [self._encode_delta({name: text}) for name, text in fields.items() if text]
        for index, action in enumerate(event.calls):
            call = {"index": index} | _format_call(action)
            chunks.append(self._encode_delta({"tool_calls": [call]}))
        chunks.append(self._encode_delta({}, event.finish_reason))
        if self._include_usage:
            chunks.append(self._encode_chunk(choices=[], usage=_format_usage(event.usage)))
        return b"".join(chunks) + b"data: [DONE]\n\n"

    def _encode_delta(self, delta: Json, finish_reason: str | None = None) -> bytes:
        return self._encode_chunk(choices=[_format_choice(finish_reason, delta=delta)])

    def _encode_chunk(self, **fields: Any) -> bytes:
        return b"data: %s\n\n" % encode_json(self._envelope | fields)


def _parse_message(message: ChatMessage, param: str) -> InputMessage:
    return InputMessage(
        "system" if message.role == "developer" else message.role,
        param,
        message.content or ([build_text_part(message.refusal)] if message.refusal else []),
        [parse_call(c.function.name, c.function.arguments, c.id) for c in message.tool_calls],
        message.reasoning_content,
        message.tool_call_id,
        name=message.name,
    )


def _parse_tools(body: ChatCompletionRequest) -> ToolOptions:
    definitions = [
        ToolDefinition(f.name, f.description, f.parameters, f"tools[{index}].function")
        for index, f in enumerate(tool.function for tool in body.tools)
    ]
    mode, required_name, allowed_names = "auto", None, None
    match body.tool_choice:
        case ToolChoiceParam(type="function", function=FunctionName() as function):
            required_name = function.name
        case ToolChoiceParam(type="allowed_tools", allowed_tools=AllowedTools() as allowed):
            mode, allowed_names = allowed.mode, [tool.function.name for tool in allowed.tools]
        case ToolChoiceParam(type="function" | "allowed_tools") as choice:
            raise build_missing_error(f"tool_choice.{choice.type}")
        case ToolChoiceParam() as choice:
            mode = choice.type
    return ToolOptions(definitions, mode, required_name, allowed_names, body.parallel_tool_calls)


def _parse_format(response_format: ResponseFormat | None) -> OutputFormat | None:
    if response_format is None or response_format.type == "text":
        return None
    param = "response_format.json_schema"
    if response_format.type == "json_object":
        return build_output_format(None, param)
    if (schema := response_format.json_schema) is None:
        raise build_missing_error(param)
    labels = schema.model_dump(exclude={"definition"})
    return build_output_format(schema.definition, f"{param}.schema", **labels)


def _format_choice(finish_reason: str | None, **fields: Any) -> Json:
    return {"index": 0, **fields, "logprobs": None, "finish_reason": finish_reason}


def _format_call(action: Action) -> Json:
    function = {"name": action.tool, "arguments": format_arguments(action)}
    return {"id": generate_id("call_"), "type": "function", "function": function}


def _format_usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
