"""Call markers, chat-template tokens and Markdown fences."""

import re

TAG = r"(?:<[^<>\n]{1,120}+>|\[/?[A-Z_]{3,30}+\])"
TOKEN = r"<[|｜][\w▁]{1,40}[|｜]>"  # a chat-template token, such as <|im_end|>
# Each model family has its own marker, but the names share a few stems.
CALL_MARKER = re.compile(
    r"""(?: <[|｜]?(?:\w{1,20}[:｜_])? | \[ | ^[ \t]{0,8}``` )
        (?: tools?[_▁-]?(?:call|use|code|request|prefix) | function[_▁-]?call
          | function(?==|[ ]name) | invoke\b )
      | <[|｜][\w▁]{0,20}(?:action|python|recipient)
      | <\|call(?=\|>)
      | (?P<recipient> (?:(?:assistant|commentary|analysis|final){1,2}[ ] | \A\s*+) to=
          | \bto=(?=functions\.) (?![\w.-]++(?:[ ][a-z]++[ .]|[,;)]|(?<=\.))) )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_CLOSING_MARKER = re.compile(
    r"</(?:\S{1,20}[:｜_])?(?:tool_?calls?|function|invoke|arg_\w{1,9}|parameter)>", re.IGNORECASE
)
_MARKUP = re.compile(rf"<{TAG}>|{TAG}|<[^<>\n]{{0,120}}+\Z|```\w*+")
_INLINE_CODE = re.compile(r"(?<!`)(`{1,2})[^`\n]++\1(?!`)")
FENCE_LINE = re.compile(r"^[ \t]*+(?P<fence>`{3,}+|~{3,}+)(?P<tag>[^`\n]*+)$", re.MULTILINE)
# A token that is quoted, or is followed by more of a sentence, is only a mention.
_TEMPLATE_TOKEN = re.compile(
    rf"""(?P<code>`[^`\n]{{1,200}}+`)
      | (?:(?<=```)|(?<![`"'])) (?:{TOKEN}|<end_of_turn>) (?![`"',.;:)]|[ ]\w)
      | </s>\s*+\Z""",
    re.VERBOSE,
)


def strip_markup(text: str) -> str:
    return _MARKUP.sub("\n", text)


def mask_code(text: str) -> str:
    """Replace inline and fenced code with spaces, preserving offsets."""
    if "`" not in text and "~" not in text:
        return text
    chunks, position = [], 0
    for start, end in find_fenced_spans(text):
        chunks += [text[position:start], re.sub(r"[^\n]++", _mask_match, text[start:end])]
        position = end
    return _INLINE_CODE.sub(_mask_match, "".join(chunks) + text[position:])


def has_call_markup(text: str) -> bool:
    """Return whether `text` contains a tag of another call syntax."""
    markers = (marker[0] for marker in CALL_MARKER.finditer(text))
    return any(marker.startswith("<") for marker in markers) or bool(_CLOSING_MARKER.search(text))


def _mask_match(match: re.Match[str]) -> str:
    return " " * len(match[0])


def find_fenced_spans(text: str) -> list[tuple[int, int]]:
    """Return the content span of each fenced block. An unterminated one ends past `text`."""
    spans, opening = [], None
    for line in FENCE_LINE.finditer(text):
        if opening is None:
            opening = line
        elif line["fence"].startswith(opening["fence"]):
            spans.append((opening.end(), line.start()))
            opening = None
    return [*spans, (opening.end(), len(text) + 1)] if opening else spans


def is_in_fence(text: str) -> bool:
    """Return whether `text` ends inside a fenced block."""
    return any(end > len(text) for _, end in find_fenced_spans(text))


def truncate_at_template_token(text: str) -> str:
    """Return `text` up to a leaked token such as <|im_end|>, which ends the model's turn."""
    if "<" not in text:
        return text
    token = next((match for match in _TEMPLATE_TOKEN.finditer(text) if not match["code"]), None)
    is_strikethrough = token and token[0].startswith("</s>") and "<s>" in text
    return text[: token.start()] if token and not is_strikethrough else text
