"""API errors and their HTTP statuses, independent of the wire format."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from react_agent.errors import (
    ContextOverflowError,
    ImageInputError,
    ModelError,
    OutageError,
    ReactAgentError,
)
from react_agent.models.endpoint.errors import APIRequestError
from react_agent.utils.text import shorten_text

# OpenAI's SDKs retry every 5xx response that lacks this header.
DO_NOT_RETRY = {"x-should-retry": "false"}
# Options that the exchange works without, and the errors in which a server rejects each.
_HINT_REJECTIONS = {
    "response_format": re.compile(r"format|schema|json|grammar|structured|guided", re.IGNORECASE),
    "reasoning_effort": re.compile(r"reasoning|thinking|effort", re.IGNORECASE),
    "verbosity": re.compile(r"verbosity"),
    # Only if the value is too large, so that the server's own limit is the stricter one.
    "max_tokens": re.compile(
        r"max_\w*tokens\b.{0,60}(?:too large|at most|less than|<=|exceed|> \d)"
        r"|in the completion|requested \d+ output tokens"
    ),
}


@dataclass(eq=False)
class ApiError(Exception):
    """`param` is the path of the invalid request field, if any."""

    message: str
    param: str | None = None
    code: str | None = None
    status: int = 400
    headers: Mapping[str, str] = field(default_factory=dict)


def find_rejected_hint(error: ModelError, options: Mapping[str, Any]) -> str:
    """Return the key of `options` that the model's server rejected, if it can be omitted."""
    failure = error.failure
    if not isinstance(failure, APIRequestError) or failure.status not in (400, 422, 500):
        return ""
    text = f"{failure.param} {failure.message}"
    names = (name for name, pattern in _HINT_REJECTIONS.items() if pattern.search(text))
    return next((name for name in names if name in options), "")


def convert_error(error: ReactAgentError) -> ApiError:
    """Map `error` to a status that tells the client to fix the request, retry or abort."""
    message = str(error)
    if isinstance(error, ContextOverflowError):
        return ApiError(f"{message} Send fewer messages.", "messages", "context_length_exceeded")
    if isinstance(error, ImageInputError):
        return ApiError(message, None, "unsupported_content")
    if not isinstance(error, ModelError):
        return ApiError(message)
    failure = (
        error.failure if isinstance(error.failure, APIRequestError) else APIRequestError(0, "")
    )
    if failure.status in (401, 403):
        # The upstream message often contains part of the key.
        message = (
            "The upstream server rejected the API key that react-agent serve was started with."
        )
        return ApiError(message, None, "upstream_key_refused", 502, DO_NOT_RETRY)
    # llama.cpp rejects unsupported input, such as an image, with status 500.
    is_unsupported = failure.status == 500 and "not supported" in failure.message
    if is_unsupported or (failure.status in (400, 422) and not isinstance(error, OutageError)):
        message = f"The upstream server rejected the request: {shorten_text(failure.message)}"
        return ApiError(message, failure.param or None, "upstream_refused")
    retry_headers = (
        {"retry-after": str(math.ceil(failure.retry_after))} if failure.retry_after else {}
    )
    if failure.status == 429 and failure.is_transient:
        return ApiError(message, None, "rate_limit_exceeded", 429, retry_headers)
    if isinstance(error, OutageError):
        return ApiError(message, None, "upstream_unavailable", 503, retry_headers)
    return ApiError(message, None, "upstream_error", 502, DO_NOT_RETRY)
