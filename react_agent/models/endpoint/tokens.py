"""Estimate a prompt's token count without the model's tokenizer."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from react_agent.models.base import Request

# Tokenizers seldom merge across these boundaries, so the count of matches errs low.
_WORD = re.compile(r"\w+|[^\w\s]{2,}")
# The finest common splitting, such as one token per digit, so the count errs high for English,
# code and numbers. For other languages, the true count was up to this factor higher.
MAX_UNDERESTIMATE = 1.9
_PIECE = re.compile(
    r"[A-Z]?[a-z]{3,7}(?<![^aeiouy]{4})|[A-Z]?[a-z]{1,2}|[A-Z]{1,2}|[\u0400-\u04ff]{1,2}"
    r"|[!-/:-@\[-`{-~]{1,2}|\n+|[^\S\n]{2,16}| (?=\d)|[^ ]"
)
_EMOJI = re.compile(r"[\U00010000-\U0010ffff]")  # each takes about three tokens
_TOKENS_PER_MESSAGE = 5  # the chat template's role markers
_TOKENS_PER_ATTACHMENT = 1600
BYTES_PER_TOKEN = 4
_SLICE_LENGTH = 16_000  # a regular expression holds the GIL until it returns


def estimate_tokens(request: Request) -> int:
    """Return a fast estimate of the token count, for reporting usage."""
    contents = (message.get("content") for message in request.messages)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    attachment_count = sum(isinstance(part, dict) and "text" not in part for part in parts)
    sizes = (len(text.encode(errors="replace")) for text in iter_texts(request))
    text_tokens = sum(sizes) // BYTES_PER_TOKEN + len(request.messages)
    return text_tokens + attachment_count * _TOKENS_PER_ATTACHMENT


def estimate_min_tokens(request: Request) -> int:
    return sum(_count_matches(_WORD, text) for text in iter_texts(request))


def estimate_max_tokens(request: Request) -> int:
    return sum(
        _count_matches(_PIECE, text) + 2 * _count_matches(_EMOJI, text) + _TOKENS_PER_MESSAGE
        for text in iter_texts(request)
    )


def count_bytes(request: Request) -> int:
    """Return a fast upper bound of the token count."""
    return sum(
        len(text.encode(errors="replace")) + _TOKENS_PER_MESSAGE for text in iter_texts(request)
    )


def iter_texts(request: Request) -> Iterator[str]:
    if request.tools:
        yield json.dumps(list(request.tools), ensure_ascii=False)
    for message in request.messages:
        if isinstance(content := message.get("content"), list):
            yield from (str(part.get("text", "")) for part in content if isinstance(part, dict))
        elif content:
            yield str(content)
        if calls := message.get("tool_calls"):
            yield json.dumps(calls, ensure_ascii=False)


def _count_matches(pattern: re.Pattern[str], text: str) -> int:
    slices = (text[start : start + _SLICE_LENGTH] for start in range(0, len(text), _SLICE_LENGTH))
    return sum(_count_slice_matches(pattern, text_slice) for text_slice in slices)


@lru_cache(1024)  # each request of a conversation repeats the earlier messages
def _count_slice_matches(pattern: re.Pattern[str], text: str) -> int:
    return len(pattern.findall(text))
