"""Classify a server's error response, and convert it to an error for the user."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from react_agent.errors import ContextOverflowError, ImageInputError, ModelError, OutageError
from react_agent.utils.text import shorten_text

NO_TOOLS_FIX = "Use --mode text, which needs no tool support."
NO_IMAGES_FIX = "Remove the image, or use a vision model."
_QUOTA_EXHAUSTED = re.compile(
    r"insufficient_quota|credit_balance|credit balance is too low|(?:usage|spend)_limit_exceeded"
)
_OVERFLOW = re.compile(
    r"context[_ ](?:length|size|window)|prompt is too long|input (?:is )?too long|too many tokens"
    r"|exceeds the maximum number of tokens|maximum model length",
    re.IGNORECASE,
)
_TOOLS = r"(?:tools|tool[ _-](?:use|calls?|calling|choice)|function[ _]call\w*)\b(?![\[.]\w)"
_NO_TOOLS = re.compile(
    rf"""(?:not|n't|that)[ ]support[ ]\W?{_TOOLS} | tools[ ]param[ ]requires | enable-auto-tool
    | (?<!parallel[ ]){_TOOLS}\W*(?:(?:is|are|currently)[ ])*(?:not[ ]|un)(?:supported|enabled)
    | (?:unknown|unrecognized|unsupported)\b.{{0,40}}\btools\b(?![\[.]\w)
    | \btools\W.{{0,30}}not[ ]permitted""",
    re.IGNORECASE | re.VERBOSE,
)
_NO_IMAGES = re.compile(
    r"image(?:s|[ _](?:inputs?|url))? (?:is|are) (?:not|only) supported|not a multimodal model"
    r"|(?:not|n't|that) support (?:images|image input|vision|multimodal)|required for image input",
    re.IGNORECASE,
)
_TEMPLATE_ERROR = re.compile(r"jinja|chat.template|raise_exception", re.IGNORECASE)
_SAMPLING_FIELD = re.compile(r"(?:[Ii]nvalid)?\W*(temperature|max_tokens|seed|reasoning_effort)\b")
# Groq's code, then the messages of Ollama and llama.cpp.
_MALFORMED_CALL = re.compile(r"tool_use_failed|error parsing tool call|Failed to parse input")


class APIRequestError(Exception):
    """One failed request. `status` is 0 if no complete HTTP response arrived."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        outer = _parse_error_body(body)
        # OpenRouter reports "Provider returned error", and nests the provider's error.
        metadata = outer.get("metadata")
        inner = _parse_error_body(metadata.get("raw")) if isinstance(metadata, dict) else {}
        self.message = ": ".join(filter(None, map(_get_message, (outer, inner))))[:2000]
        self.param = str(outer.get("param") or inner.get("param") or "")
        self.codes = " ".join(str(d.get(key)) for d in (outer, inner) for key in ("type", "code"))
        code = str(outer.get("code"))
        is_error_in_body = status == 200 and re.fullmatch(r"[45]\d\d", code)
        self.status = int(code) if is_error_in_body else status
        self.retry_after = _parse_retry_after(headers or {}, [outer, inner])
        self.generation = str((inner | outer).get("failed_generation") or "")
        # Whether the server rejected the model's output, not the request.
        self.is_malformed_call = bool(_MALFORMED_CALL.search(f"{self.codes} {self.message}"))
        self.category = self._classify_error()
        self.is_transient = self.category == "transient"

    def _classify_error(
        self,
    ) -> Literal["quota", "overflow", "tools", "images", "template", "transient", "other"]:
        text = f"{self.codes} {self.message}"
        if self.status == 402 or _QUOTA_EXHAUSTED.search(text):
            return "quota"
        if self.status == 413 or (self.status != 429 and _OVERFLOW.search(text)):
            return "overflow"
        if (self.param == "tools" and "support" in self.message) or _NO_TOOLS.search(self.message):
            return "tools"
        if _NO_IMAGES.search(self.message):
            return "images"
        if _TEMPLATE_ERROR.search(self.message):
            return "template"
        is_busy = self.status >= 500 or re.search(r"server_error|overloaded|rate_limit", self.codes)
        return "transient" if is_busy or self.status in (0, 408, 409, 429) else "other"

    def to_model_error(self, endpoint: str, model: str, is_openai: bool) -> ModelError:
        """Return the error to raise after the last retry: one line with the cause and the fix."""
        is_html = re.match(r"\s*<(?:!doctype|html|head|body)", self.message, re.IGNORECASE)
        detail = "a web page" if is_html else shorten_text(self.message).rstrip(".") or "no details"
        match self.category:
            case "quota":
                return OutageError(
                    f"The quota at {endpoint} is spent: {detail}. Add credit to the account."
                )
            case "overflow":
                return ContextOverflowError(f"The model's context is full: {detail}.")
            case "tools":
                return ModelError(
                    f"{endpoint} cannot do function calling: {detail}. {NO_TOOLS_FIX}"
                )
            case "images":
                return ImageInputError(f"{model} cannot read images: {detail}. {NO_IMAGES_FIX}")
            case "template":
                return ModelError(
                    f"The chat template of {model} refused the conversation: {detail}. "
                    "Try the other --mode, or another template on the server."
                )
        if self.status == 0:
            return OutageError(f"{endpoint} {detail}. Check that it is running, and --base-url.")
        if self.status == 429:
            delay = f"{self.retry_after:.0f} s" if self.retry_after else "a while"
            fix = f"Wait {delay}, or send fewer requests at once."
        elif self.is_transient:
            fix = "Try again later."
        elif self.status in (401, 403):
            name = "OPENAI_API_KEY" if is_openai else "REACT_AGENT_API_KEY (beside its base URL)"
            fix = f"Set {name} to a valid key."
        elif match := _SAMPLING_FIELD.match(self.param or self.message):
            fix = f"Change --{match[1].replace('_', '-')}."
        elif re.search(r"\bmodel|deployment", f"{self.message} {self.codes}", re.IGNORECASE):
            fix = f"Check the model's name ({model}), given with -m."
        elif self.status in (404, 405) or 300 <= self.status < 400 or is_html:
            fix = "Check --base-url, which usually ends in /v1."
        else:
            fix = "Check the server's log and your settings."
        error_type = OutageError if self.is_transient else ModelError
        return error_type(f"{endpoint} answered HTTP {self.status}: {detail}. {fix}")


def _parse_error_body(body: Any) -> dict[str, Any]:
    """Return the error object in `body`, which may be JSON, JSON as text, or plain text."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    body = body[0] if isinstance(body, list) and body else body  # Gemini sends a list
    body = body.get("error", body) if isinstance(body, dict) else body
    return body if isinstance(body, dict) else {"message": body} if body else {}


def _get_message(details: dict[str, Any]) -> str:
    return str(details.get("message") or details.get("detail") or details or "")


def _parse_retry_after(headers: Mapping[str, str], errors: list[dict[str, Any]]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    # Gemini states the delay only in the body.
    match = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', json.dumps(errors))
    return float(match[1]) if match else None
