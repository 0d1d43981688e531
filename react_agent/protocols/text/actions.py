"""Parse the text after an Action label: a tool's name, and then its input."""

import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, pairwise

from react_agent.protocols.step import ParseError
from react_agent.protocols.text.labels import LABEL, get_label_name
from react_agent.protocols.tool_calls.literals import parse_arguments_at, parse_value_at
from react_agent.protocols.tool_calls.markup import (
    FENCE_LINE,
    is_in_fence,
    truncate_at_template_token,
)
from react_agent.protocols.tool_calls.syntaxes import Call

_OPENING = re.compile(r"\s*+(?P<fence>`{3,}+|~{3,}+)[ ]?(?P<language>[\w+#.-]*+)[ \t]*+\r?\n")
_NAME = re.compile(
    r"""\s*+ (?!```\w*+\s*+[\[{]) [*`"'\[]{0,3} (?:functions\.|tools\.)?
    (?P<name>[\w\\-]{1,80}+) [*`"'\]]{0,3}+
    (?: (?:[ ](?=\(\w++=))? (?P<bracket>[(\[])
      | [ \t]*+ (?P<colon>[:：]) (?:\*\*(?=\s))?
      | (?=[\s{]|\Z) )""",
    re.VERBOSE,
)
_INPUT_LABEL = re.compile(
    r"\s*+[*_-]{0,4} ?(?P<action>action[ _])?(?:input|arguments|parameters)(?: ?\d+)?"
    r"\**[:：](?:\*\*(?=\s))?",
    re.IGNORECASE,
)
_OPENING_BRACE = re.compile(r"\s*+`?(?=\{)")
# Without a quote, a brace or a name, the 1,200 in name(1,200) would be two values.
_VALUES = re.compile(r"""\((?:[^()"'\n]*?[,=])?\s*+r?["'{]|\(\s*+\w++=""")
_LINE_THEN_FENCE = re.compile(r"[^\n]*+(?=\n\s*+(?:```|~~~))")
# With no colon after the name, a dash, an uncapitalized word or a new line may start a remark.
_POSSIBLE_REMARK = re.compile(r"[ \t\r]*+\n\s*+[^\W\d]|\s++(?:[-–—]|[^\W\dA-Z]++)\s")
_INLINE_PAUSE = re.compile(r"[ \t]\*{0,2}PAUSE\*{0,2}(?:\s*+\Z| Observation:)")
_PARTIAL_STOP_SEQUENCE = re.compile(r"\n(?:PAUS?|Obs(?:e|er|erv|erva|ervat|ervati|ervation?)?)\Z")
_QUOTED = re.compile(r"`{1,3}([^`\n]*)`{1,3}|\"([^\"]*)\"|'([^']*)'|“([^“”]*)”")


@dataclass(frozen=True)
class Block:
    content: str  # every line between the fences, each with its line end
    language: str
    end: int


class NoActionError(ParseError):
    """The reply has no text-protocol Action. It may have a call in another syntax."""


def parse_block_at(text: str, start: int) -> Block | None:
    """Return the fenced block at `start`, or None. Raise ValueError if it is unterminated.

    Models nest fences without making the outer one longer. So a fence closes the block only
    if it closes no inner one, and is the last before the next label.
    """
    if not (opening := _OPENING.match(text, start)):
        return None
    first_line = text[text.rfind("\n", 0, opening.start("fence")) + 1 : opening.end()]
    margin = len(first_line) - len(first_line.lstrip(" \t"))
    fence_pattern = re.compile(
        rf"^[ \t]{{0,{margin}}}{opening['fence']}(?![`~])([^`\n]*+)$", re.MULTILINE
    )
    in_inner_block = False
    for fence, following in pairwise(chain(fence_pattern.finditer(text, opening.end()), [None])):
        assert fence
        if fence[1].strip() or in_inner_block:
            in_inner_block = bool(fence[1].strip())
        elif following and not LABEL.search(text, fence.end(), following.start()):
            in_inner_block = True
        else:
            content = re.sub(rf"(?m)^[ \t]{{0,{margin}}}", "", text[opening.end() : fence.start()])
            return Block(content, opening["language"].lower(), fence.end())
    raise ValueError(
        "its fence was never closed. Make it longer than any fence inside it, as in ````"
    )


def parse_call(text: str, label: re.Match[str], tools: Collection[str]) -> tuple[Call, int]:
    """Return the call after the Action `label`, and its end offset."""
    head = _NAME.match(text, label.end())
    if not head or head["name"] == "PAUSE":
        raise NoActionError("The Action named no tool.")
    call = Call(_resolve_tool_name(head, tools))
    try:
        if head["bracket"]:
            return call, _parse_bracketed(call, text, head.start("bracket"))
        start = head.end()
        if (input_label := _INPUT_LABEL.match(text, start)) and (
            input_label["action"] or not head["colon"]
        ):
            start = input_label.end()
        if end := _parse_object(call, text, start) or _parse_block(call, text, start):
            return call, end
        if (line := _LINE_THEN_FENCE.match(text, start)) and (
            end := _parse_block(call, text, line.end(), optional=True)
        ):
            call.text = _strip_quotes(line[0])  # such as a file's name, before its content
            return call, end
    except ValueError as error:
        raise ParseError(f"The Action's input could not be read: {error}.") from None
    bare = _extract_bare_text(text, start)
    has_separator = start > head.end() or head["colon"]
    call.may_be_remark = not has_separator and bool(_POSSIBLE_REMARK.match(bare))
    unclosed_bold = text[label.start() : start].count("**") % 2
    call.text = _strip_quotes(bare.removesuffix("**") if unclosed_bold else bare)
    call.may_continue = not _is_input_terminator(text, LABEL.search(text, start), tools)
    return call, start + len(bare)


def _resolve_tool_name(head: re.Match[str], tools: Collection[str]) -> str:
    name = head["name"].replace("\\", "")  # Markdown's escape, as in write\_file
    return next((tool for tool in (name, name.lower()) if tool in tools), name)


def _parse_object(call: Call, text: str, start: int) -> int:
    """Store the JSON object at `start` in `call`, and return its end; 0 if there is none."""
    if not (brace := _OPENING_BRACE.match(text, start)):
        return 0
    call.named, end = parse_value_at(text, brace.end())
    if end_of_block := _parse_block(call, text, end, optional=True):
        return end_of_block
    # A remark may follow, but more input would be lost.
    if re.search(r"""[{}]|\A[ \t]*+[,"']|```""", _extract_bare_text(text, end).lstrip("}")):
        raise ValueError("it goes on after its JSON object. Give each object an Action of its own")
    return end


def _parse_block(call: Call, text: str, start: int, optional: bool = False) -> int:
    """Store the fenced block at `start` in `call`, and return its end; 0 if there is none."""
    if optional and is_in_fence(text[:start]) and re.match(r"\s*+`{3,}+(?!\w)", text[start:]):
        return 0  # this fence closes a block that encloses the whole action
    if not (block := parse_block_at(text, start)):
        return 0
    call.block, call.language = block.content, block.language
    return block.end


def _parse_bracketed(call: Call, text: str, start: int) -> int:
    """Store the input of name("text", days=2), name(text) or name[text]. Return its end."""
    if _VALUES.match(text, start):
        call.positional, call.named, end = parse_arguments_at(text, start)
    else:
        end = _find_closing_bracket(text, start) + 1
        call.text = _strip_quotes(text[start + 1 : end - 1])
    rest = _extract_bare_text(text, end)
    if re.search(r"[^\s\]*`.;]", rest.partition("\n")[0]) or re.search(r"\w[(\[]", rest):
        raise NoActionError("The Action went on after its closing bracket.")
    return end


def _find_closing_bracket(text: str, start: int) -> int:
    depth, pair = 0, r"[()]" if text[start] == "(" else r"[\[\]]"
    for bracket in re.finditer(pair, _extract_bare_text(text, start)):
        if not (depth := depth + (1 if bracket[0] in "([" else -1)):
            return start + bracket.start()
    raise ValueError("it was never closed")


def _extract_bare_text(text: str, start: int) -> str:
    """Return the text up to the next label, without a partial stop sequence or an outer fence."""
    following = LABEL.search(text, start)
    bare = truncate_at_template_token(text[start : following.start() if following else len(text)])
    if get_label_name(following) != "pause":
        bare = _INLINE_PAUSE.split(bare, 1)[0]
    bare = bare.rstrip() if following else _PARTIAL_STOP_SEQUENCE.sub("", bare.rstrip())
    if (fence := FENCE_LINE.search(bare, 1)) and is_in_fence(text[:start]):
        bare = bare[: fence.start()]
    return bare.rstrip()


def _is_input_terminator(text: str, label: re.Match[str] | None, tools: Collection[str]) -> bool:
    if get_label_name(label) == "action" and label and (head := _NAME.match(text, label.end())):
        return _resolve_tool_name(head, tools) in tools
    return label is None or label["pause"] == "PAUSE"


def _strip_quotes(text: str) -> str:
    starts_on_own_line = not text.partition("\n")[0].strip()
    text = (textwrap.dedent(text) if starts_on_own_line else text).strip()
    quoted = _QUOTED.fullmatch(text)
    return quoted[quoted.lastindex or 0] if quoted else text
