"""Convert a client's messages and tools, from any API, to the input of the model."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Any, Literal

from pydantic_core import from_json, to_json

from react_agent.errors import ReactAgentError
from react_agent.events import Message
from react_agent.history import History, ModelTurn, ToolCall, ToolResult, Turn, UserTurn
from react_agent.protocols import ToolChoice
from react_agent.protocols.tool_calls.literals import read_value
from react_agent.schema import SchemaValidator
from react_agent.serve.errors import ApiError
from react_agent.tools.spec import ToolSpec
from react_agent.utils.text import shorten_text

MAX_TOOLS = 128
MAX_TOOL_NAME_LENGTH = 80  # the longest that the text protocol parses
MAX_SCHEMA_BYTES = 100_000
_TOOL_NAME = re.compile(rf"[a-zA-Z0-9_-]{{1,{MAX_TOOL_NAME_LENGTH}}}")
_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}

type Json = dict[str, Any]


@dataclass(frozen=True)
class InputMessage:
    """`param` is its path in the request, and `parts` are Chat Completions content parts."""

    role: Literal["system", "user", "assistant", "tool"]
    param: str
    parts: Sequence[Json] = ()
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    call_id: str = ""
    is_error: bool = False
    name: str = ""


@dataclass(frozen=True)
class ToolDefinition:
    """`param` is the tool's path in the request, and `schema_field` the key of its schema."""

    name: str
    description: str
    schema: Json | None
    param: str
    schema_field: str = "parameters"


@dataclass(frozen=True)
class ToolOptions:
    definitions: Sequence[ToolDefinition]
    mode: str = "auto"  # or "none", or "required"
    required_name: str | None = None
    allowed_names: Sequence[str] | None = None
    parallel_calls: bool = True


@dataclass(frozen=True)
class OutputFormat:
    """`response_format` is in the Chat Completions form, for the model's server."""

    validator: SchemaValidator
    response_format: Json


@dataclass(frozen=True)
class Prompt:
    """The input of a request that needs the text protocol."""

    instructions: str
    history: History
    tools: tuple[ToolSpec, ...]
    tool_choice: ToolChoice
    output: OutputFormat | None = None
    parallel_calls: bool = True


def build_prompt(
    messages: Sequence[InputMessage], options: ToolOptions, output: OutputFormat | None
) -> Prompt | list[Message]:
    """Return messages for the model as they are, unless the request needs the text protocol."""
    tools, choice = _select_tools(options)
    if not (tools or output or any(m.calls or m.role == "tool" for m in messages)):
        return [_format_message(message) for message in messages]
    messages = merge_messages([_inline_name(message) for message in messages])
    instructions = ""
    if messages[0].role == "system":
        instructions, messages = _split_content(messages[0])[0], messages[1:]
    history = list(_iter_turns(messages))
    return Prompt(instructions, history, tools, choice, output, options.parallel_calls)


def build_text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def build_image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def parse_call(name: str, raw_arguments: str, call_id: str) -> ToolCall:
    with suppress(ValueError):
        if isinstance(arguments := read_value(raw_arguments.strip() or "{}"), dict):
            return ToolCall(name, arguments, call_id)
    # A history may contain another model's malformed call, followed by the client's error.
    return ToolCall(name, {"input": raw_arguments}, call_id)


def merge_messages(messages: Sequence[InputMessage]) -> list[InputMessage]:
    """Return one message for each turn, since many chat templates require alternating roles.

    A later system message becomes a user message, which also keeps the prefix cacheable.
    """
    leading_count = len(list(takewhile(lambda message: message.role == "system", messages)))
    relabelled = (
        replace(message, role="user")
        if message.role == "system" and i >= leading_count
        else message
        for i, message in enumerate(messages)
    )
    merged: list[InputMessage] = []
    for role, grouped in groupby(relabelled, lambda message: message.role):
        if len(group := list(grouped)) == 1 or role == "tool":
            merged += group
            continue
        # Text parts are joined by newlines, so an empty part makes a paragraph break.
        parts = [part for m in group if m.parts for part in (build_text_part(""), *m.parts)][1:]
        calls = [call for message in group for call in message.calls]
        reasoning = "\n".join(message.reasoning for message in group if message.reasoning)
        merged.append(InputMessage(role, group[0].param, parts, calls, reasoning))
    return merged


def build_output_format(schema: Json | None, param: str, **labels: Any) -> OutputFormat:
    """Without `schema`, allow any object. `labels` are its name, description and strict flag."""
    if schema is None:
        return OutputFormat(_compile_schema(b'{"type":"object"}', param), {"type": "json_object"})
    labels = {"name": "output"} | {key: value for key, value in labels.items() if value}
    annotations = {"description": labels["description"]} if "description" in labels else {}
    validator = _compile_schema(to_json(annotations | schema), param)
    response_format = {"type": "json_schema", "json_schema": labels | {"schema": schema}}
    return OutputFormat(validator, response_format)


def _select_tools(options: ToolOptions) -> tuple[tuple[ToolSpec, ...], ToolChoice]:
    if (count := len(options.definitions)) > MAX_TOOLS:
        raise ApiError(f"tools must have at most {MAX_TOOLS} entries, got {count}.", "tools")
    tools: dict[str, ToolSpec] = {}
    for definition in options.definitions:
        name, param = definition.name, definition.param
        if name in tools or not _TOOL_NAME.fullmatch(name):
            rule = "be unique" if name in tools else f"match {_TOOL_NAME.pattern}"
            message = f"{param}.name must {rule}, got {shorten_text(name, 100)!r}."
            raise ApiError(message, f"{param}.name")
        schema = to_json(_NO_PARAMETERS if definition.schema is None else definition.schema)
        is_cacheable = len(definition.description) <= MAX_SCHEMA_BYTES
        build = _build_tool if is_cacheable else _build_tool.__wrapped__
        tools[name] = build(
            name, definition.description, schema, f"{param}.{definition.schema_field}"
        )
    for selected in (options.required_name, *(options.allowed_names or ())):
        if selected is not None and selected not in tools:
            message = f"tool_choice must name a function in tools, got {shorten_text(selected)!r}."
            raise ApiError(message, "tool_choice")
    if options.allowed_names is not None:
        tools = {name: tools[name] for name in options.allowed_names}
    if options.mode == "required" and not tools:
        raise ApiError("tool_choice requires a call, but tools has no function.", "tool_choice")
    may_answer = options.mode != "required" and not options.required_name
    may_call = options.mode != "none" or not tools
    return tuple(tools.values()), ToolChoice(may_answer, may_call, options.required_name or "")


# A client repeats its tools in every request, and compiling them costs more than all the rest.
@lru_cache(512)
def _build_tool(name: str, description: str, schema: bytes, param: str) -> ToolSpec:
    validator = _compile_schema(schema, param)
    if (schema_type := validator.schema.get("type", "object")) != "object":
        message = f"{param}.type must be 'object', got {shorten_text(repr(schema_type), 64)}."
        raise ApiError(message, param, "invalid_schema")
    tool = ToolSpec(name, description, validator.schema)
    tool.validator = validator
    return tool


@lru_cache(64)
def _compile_schema(schema: bytes, param: str) -> SchemaValidator:
    if len(schema) > MAX_SCHEMA_BYTES:
        message = f"{param} must be at most {MAX_SCHEMA_BYTES:,} bytes, got {len(schema):,}."
        raise ApiError(message, param)
    try:
        return SchemaValidator(from_json(schema))
    except ReactAgentError as error:
        raise ApiError(f"{param}: {error}", param, "invalid_schema") from None


def _format_message(message: InputMessage) -> Message:
    """Convert to the form that most servers accept, in which text is a string."""
    texts = [_get_part_text(part) for part in message.parts]
    parts = [part for part, text in zip(message.parts, texts, strict=True) if text != ""]
    content = parts if None in texts else "\n".join(text or "" for text in texts)
    return {"role": message.role, "content": content} | (
        {"name": message.name} if message.name else {}
    )


def _inline_name(message: InputMessage) -> InputMessage:
    if not message.name or message.role != "user":
        return message
    text, images = _split_content(message)
    parts = [build_text_part(f"{message.name}: {text}"), *map(build_image_part, images)]
    return replace(message, parts=parts)


def _iter_turns(messages: Sequence[InputMessage]) -> Iterator[Turn]:
    caller = InputMessage("assistant", "")
    for is_assistant, group in groupby(messages, lambda message: message.role == "assistant"):
        if is_assistant:
            (caller,) = group
            text = _split_content(caller)[0]
            thought = "\n".join(filter(None, (caller.reasoning, text)))
            yield ModelTurn(thought if caller.calls else text, tuple(caller.calls))
            continue
        # Clients may insert a message between a call and its result.
        replies = list(group)
        yield from _iter_results(caller, (reply for reply in replies if reply.role == "tool"))
        for text, images in (_split_content(reply) for reply in replies if reply.role == "user"):
            yield UserTurn(text, images=images)
    if messages and messages[-1] is caller:
        yield from _iter_results(caller, ())


def _iter_results(caller: InputMessage, results: Iterable[InputMessage]) -> Iterator[ToolResult]:
    """Yield `results` in the order of `caller.calls`."""
    results_by_id: dict[str, list[InputMessage]] = {}  # some clients give every call the same id
    for result in reversed(list(results)):
        results_by_id.setdefault(result.call_id, []).append(result)
    for call in caller.calls:
        if not results_by_id.get(call.id):
            raise ApiError(
                f"The call {shorten_text(call.id, 64)!r} in {caller.param} has no result. "
                "Follow it with one result for each call.",
                caller.param,
            )
        result = results_by_id[call.id].pop()
        text, images = _split_content(result)
        yield ToolResult(text, "tool" if result.is_error else None, images=images)
    for result, *_ in filter(None, results_by_id.values()):
        raise ApiError(
            f"{result.param} is a result for {shorten_text(result.call_id, 64)!r}, which matches "
            "no call in the preceding assistant message. Send the whole conversation.",
            result.param,
        )


def _get_part_text(part: Json) -> str | None:
    text = part.get(part["type"]) if part.get("type") in ("text", "refusal") else None
    return text if isinstance(text, str) else None


def _split_content(message: InputMessage) -> tuple[str, tuple[str, ...]]:
    """Return the text and the image URLs of `message`."""
    texts, images = [], []
    for part in message.parts:
        match _get_part_text(part), part.get("image_url"):
            case str(text), _:
                texts.append(text)
            case _, {"url": str(url)} | str(url) if message.role in ("user", "tool"):
                images.append(url)
            case _:
                raise ApiError(
                    f"{message.param} has a part of type {shorten_text(repr(part.get('type')))}. "
                    "With tools or an output format, only text is supported, and images from the "
                    "user or a tool.",
                    f"{message.param}.content",
                    "unsupported_content",
                )
    return "\n".join(texts), tuple(images)
