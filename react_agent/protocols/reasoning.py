"""Find the end of the hidden reasoning that some servers leave at the start of a reply."""

import re

from react_agent.protocols.step import ParseError
from react_agent.protocols.tool_calls.markup import is_in_fence

_TAG = re.compile(r"\s*+[<\[]((?:\w+:)?(?:think|thinking|reasoning))[>\]]", re.IGNORECASE)
_LONE_CLOSING_TAG = re.compile(r"^</think>|</think>\r?$", re.MULTILINE)
_DELIMITERS = [
    (re.compile(r"\s*+<\|channel>thought"), r"<channel\|>"),
    (re.compile(r"\s*+<\|START_THINKING\|>"), r"<\|END_THINKING\|>"),
]
_RESPONSE_START = re.compile(r"\s*+<\|START_RESPONSE\|>")
_RESPONSE_END = re.compile(r"(?:<\|(?:return|end|END_RESPONSE|END_OF_TURN_TOKEN)\|>\s*+){1,2}\Z")
# Harmony (gpt-oss) is a sequence of messages. A header holds a channel and, in a call, a recipient,
# in either order. A server may remove the tokens and keep the names, as in "assistantfinal".
_HEADER = re.compile(
    r"""(?:<\|end\|>\s*+)? (?:<\|start\|>)? (?:assistant)? (?:[ ]?to=[\w.-]{1,99}+)? \s?
        <\|channel\|> (?:[^<]|<\|(?:constrain|channel)\|>){1,200}+ (?:<\|message\|>|\Z)
      | (?:<\|end\|>\s*+)? <\|start\|>assistant (?:<\|message\|>|[ ]to=)
      | <\|end\|> (?=\s*+[^\s<])
      | (?<![`"']) assistant (?:(?:analysis|commentary|final)(?:[ ]to=)?|[ ]to=)""",
    re.VERBOSE,
)
_FIRST_CHANNEL_NAME = re.compile(r"\s*+(?:assistant)?(?:analysis|commentary)(?P<recipient> to=)?")
_LEADING_SPACE = re.compile(r"\A(?:\s*\n| (?!\s))")


def skip_reasoning(reply: str) -> int:
    """Return the offset in `reply` at which its reasoning ends."""
    end = _find_reasoning_end(reply)
    response = _RESPONSE_START.match(reply, end)
    return response.end() if response else end


def remove_reasoning(reply: str) -> str:
    """Return `reply` without its reasoning, and without the tokens that enclose its response."""
    start = skip_reasoning(reply)
    return _RESPONSE_END.sub("", reply[start:]) if start else reply


def _find_reasoning_end(reply: str) -> int:
    if tag := _TAG.match(reply):
        return _find_delimiter_end(rf"[<\[]/{tag[1]}[>\]]", reply)
    for opening, closing in _DELIMITERS:
        if opening.match(reply):
            return _find_delimiter_end(closing, reply)
    if headers := _find_harmony_headers(reply):
        return _skip_analysis_messages(headers)
    # Some templates write the opening tag themselves, so the reply has only the closing one.
    closing_match = _LONE_CLOSING_TAG.search(reply)
    prefix = reply[: closing_match.start()] if closing_match else ""
    return (
        closing_match.end()
        if closing_match and "<think>" not in prefix and not is_in_fence(prefix)
        else 0
    )


def _find_harmony_headers(reply: str) -> list[re.Match[str]]:
    """Return the message headers of `reply`, or [] if it has none or only quotes them."""
    name = _FIRST_CHANNEL_NAME.match(reply)
    if not (name or "<|" in reply or "assistant" in reply):  # _HEADER is slow to search for
        return []
    headers = list(_HEADER.finditer(reply, name.end() if name else 0))
    if name and (headers or name["recipient"] or reply[name.end() :][:1].isupper()):
        return [name, *headers]
    if not headers or not (prefix := reply[: headers[0].start()].strip()):
        return headers
    # If the template wrote the first header, the reply starts inside an analysis message.
    ends_message = re.match(r"<\|end\|>\s*+<|assistantfinal[^\s.,;:)]", reply[headers[0].start() :])
    return headers if ends_message and "<|" not in prefix and not is_in_fence(prefix) else []


def _skip_analysis_messages(headers: list[re.Match[str]]) -> int:
    """Return the offset of the first call's header, or of the first text for the user."""
    visible = [header for header in headers if "to=" in header[0] or "analysis" not in header[0]]
    if not visible:
        raise ParseError("The reply ended inside its reasoning.")
    if "to=" in visible[0][0]:
        return visible[0].start()
    if visible[0] is not headers[-1] and not any("to=" in header[0] for header in visible):
        raise ParseError("The reply had several messages. Put the whole answer in one.")
    return visible[0].end()


def _find_delimiter_end(closing: str, reply: str) -> int:
    if closing_match := re.search(closing, reply):
        return closing_match.end()
    raise ParseError("The reply ended inside its reasoning.")


def trim_answer(text: str) -> str:
    """Strip `text`, but keep its first line's indentation. One space is a tokenizer's prefix."""
    return _LEADING_SPACE.sub("", text.rstrip())
