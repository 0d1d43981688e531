"""Wire formats. Each module translates one API to an `Exchange`, and its events back."""

import json
import secrets
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticSerializationError, from_json, to_json

from react_agent.events import Action, Message
from react_agent.serve.errors import ApiError
from react_agent.serve.exchange import CompletionResult, Exchange, ExchangeEvent
from react_agent.serve.prompt import Json, Prompt, build_text_part
from react_agent.serve.routes.fields import CONSTRAINT_FIELD, check_fields, select_forwarded_fields
from react_agent.utils.redaction import redact_secrets
from react_agent.utils.text import shorten_text

MAX_STOP_SEQUENCES = 64
_OPENAI_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}

# Validators for the fields in which a string abbreviates a list or an object.
TEXT_AS_PARTS = BeforeValidator(lambda v: [build_text_part(v)] if isinstance(v, str) else v)
TEXT_AS_TYPE = BeforeValidator(lambda v: {"type": v} if isinstance(v, str) else v)
type StopSequences = Annotated[
    list[str],
    Field(max_length=MAX_STOP_SEQUENCES),
    BeforeValidator(lambda v: [v] if isinstance(v, str) else v),
]


class WireFormat:
    """One request to an API. The constructor parses `data`, or raises `ApiError`."""

    exchange: Exchange
    streamed_error_codes: Sequence[str] = ()  # errors that clients recognize only as an event

    def __init__(self, data: bytes, model_name: str) -> None:
        raise NotImplementedError

    def encode_response(self, result: CompletionResult) -> bytes:
        raise NotImplementedError

    def encode_stream_start(self) -> bytes:
        raise NotImplementedError

    def encode_keep_alive(self) -> bytes:
        """Return an event without content. Several clients' idle timers ignore SSE comments."""
        raise NotImplementedError

    def encode_event(self, event: ExchangeEvent | ApiError) -> bytes:
        raise NotImplementedError

    @staticmethod
    def format_error(error: ApiError) -> Json:
        """Return the body of an error response, by default in OpenAI's shape."""
        default_type = "server_error" if error.status >= 500 else "invalid_request_error"
        details = {
            "message": redact_secrets(error.message),
            "type": _OPENAI_ERROR_TYPES.get(error.status, default_type),
            "param": error.param,
            "code": error.code,
        }
        return {"error": details}


class WireModel(BaseModel):
    """Ignores unknown fields, because clients send a response's own fields back."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, value: Any) -> Any:
        if not isinstance(value, dict) or None not in value.values():
            return value
        return {name: item for name, item in value.items() if item is not None}


class SamplingParams(WireModel):
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    max_tokens: int | None = Field(None, ge=1)
    seed: int | None = None


class RequestBody(SamplingParams):
    """The fields that all APIs share. `fields.py` decides on the undeclared ones."""

    model_config = ConfigDict(extra="allow")

    stream: bool = False
    n: Literal[1] = 1
    modalities: list[Literal["text"]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _inline_extra_body(cls, value: Any) -> Any:
        """Some clients send their SDK's `extra_body` argument as a field."""
        match value:
            case {"extra_body": dict(extra_fields), **fields}:
                return extra_fields | fields
        return value

    def build_options(self, prompt: Prompt | list[Message], **translated: Any) -> Json:
        """Return the fields for the model's server. `translated` have Chat Completions names."""
        options = select_forwarded_fields(self.model_extra or {})
        for name in filter(CONSTRAINT_FIELD.fullmatch, options):
            if isinstance(prompt, Prompt):
                message = f"{name} cannot be combined with tools or an output format. Omit it."
                raise ApiError(message, name, "unsupported_parameter")
        sampling = [(name, getattr(self, name)) for name in SamplingParams.model_fields]
        return options | {k: v for k, v in (*sampling, *translated.items()) if v is not None}


def parse_body[T: RequestBody](body_type: type[T], data: bytes) -> T:
    try:
        value = from_json(data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise ApiError(f"The body is not valid JSON in UTF-8 ({error}).") from None
    body = validate_value(body_type, value, "")
    # Before the messages are read: with server-side state, they have results without calls.
    check_fields(body.model_extra or {})
    return body


def validate_value[T: WireModel](model_type: type[T], value: Any, param: str) -> T:
    """Validate `value`, whose path in the request is `param`."""
    try:
        return model_type.model_validate(value)
    except ValidationError as error:
        details = error.errors()[0]
    segments = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in details["loc"])
    param = shorten_text((param + "".join(segments)).removeprefix("."))
    if details["type"] == "missing":
        raise build_missing_error(param)
    expected = "Input should be an object" if details["type"] == "model_type" else details["msg"]
    actual = shorten_text(repr(details["input"]), 64)
    message = f"{param or 'The body'} has the unsupported value {actual}. {expected}."
    raise ApiError(message, param or None, "invalid_value")


def build_missing_error(param: str) -> ApiError:
    return ApiError(f"{param} is required.", param, "missing_required_parameter")


def build_content_error(part: Json, param: str) -> ApiError:
    message = (
        f"{param}, of type {shorten_text(repr(part.get('type')), 64)}, is unsupported or "
        "incomplete. Send text, or the data of an image or file: this server stores no files."
    )
    return ApiError(message, param, "unsupported_content")


def generate_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def format_arguments(action: Action) -> str:
    return json.dumps(action.arguments, ensure_ascii=False)


def encode_json(value: Any) -> bytes:
    """Encode as ASCII, since some clients split a stream's lines at U+2028."""
    try:
        return to_json(value, ensure_ascii=True)
    except PydanticSerializationError:  # a delta may end in half of a surrogate pair
        return json.dumps(value, separators=(",", ":")).encode()


def encode_named_event(event: Json) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), encode_json(event))
