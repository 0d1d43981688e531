"""Helpers for untrusted text."""

import ast
import re
import threading
import warnings
from contextlib import suppress
from pathlib import Path

from react_agent.errors import ReactAgentError

_parser_lock = threading.Lock()


def shorten_text(text: str, limit: int = 200) -> str:
    """Return `text` on one line of at most `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def build_fence(text: str) -> str:
    """Return a Markdown fence that nothing in `text` can close."""
    return "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which no encoder accepts."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_expression(source: str) -> ast.expr:
    """Parse one Python expression, or raise SyntaxError. Nothing is evaluated."""
    # The parser prints warnings about invalid escapes, and silencing them is not thread-safe.
    with _parser_lock, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source.strip(), mode="eval").body
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError("the expression is malformed or nested too deeply") from error


def is_binary(data: bytes) -> bool:
    """Only UTF-16 and UTF-32 put zero bytes in text, and they start with a byte-order mark."""
    return b"\0" in data and not data.startswith((b"\xff\xfe", b"\xfe\xff"))


def decode_text(data: bytes, charset: str = "") -> str:
    """Decode user input, without its byte-order mark. chardet replaces an unknown `charset`."""
    with suppress(LookupError):
        return data.decode(charset, "replace").removeprefix("\ufeff")
    import chardet

    result = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # the default era misreads short cp1252
        max_bytes=len(data) + 1,  # the first non-ASCII byte may be anywhere
        prefer_superset=True,
    )
    return data.decode(result["encoding"] or "utf-8", "replace")


def read_text_file(path: str | Path, limit: int = 1_000_000) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise ReactAgentError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > limit:
        raise ReactAgentError(f"{path} is over {limit // 10**6} MB. Use a smaller file.")
    return decode_text(data)
