"""Reversibly escape chat-template tokens in untrusted text.

A server parses <|im_end|> anywhere in a message as the end of that message, so a zero-width space
is inserted into it. A token that already has such spaces gets one more, so `restore_tokens` is
an exact inverse.
"""

import re
from typing import Any

_SPACE = "\u200b"
_ANGLED = (
    r"(?:[|｜][^\s<>]{1,40}|/?(?:s|think|tool_call|tool_response|(?:start|end)_of_turn)|<SYS)>"
)
_SQUARE = r"/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS)\]"
_TOKEN_START = re.compile(rf"<(?={_SPACE}*+{_ANGLED})|\[(?={_SPACE}*+{_SQUARE})")
_ESCAPED_START = re.compile(rf"({_TOKEN_START.pattern}){_SPACE}")


def escape_tokens(text: str) -> str:
    return _TOKEN_START.sub(lambda start: start[0] + _SPACE, text)


def restore_tokens(value: Any) -> Any:
    """Reverse `escape_tokens` in a string, or in the strings of a JSON value."""
    if isinstance(value, dict):
        return {restore_tokens(key): restore_tokens(item) for key, item in value.items()}
    if isinstance(value, list):
        return [restore_tokens(item) for item in value]
    is_escaped = isinstance(value, str) and _SPACE in value
    return _ESCAPED_START.sub(r"\1", value) if is_escaped else value
