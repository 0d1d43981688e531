"""Detect an Action by its structure, in any language: a label, a tool's name, then an input.

Such a line is never run, since its label could also mean "Example". It causes a retry.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from react_agent.protocols.tool_calls.markup import FENCE_LINE, truncate_at_template_token
from react_agent.protocols.tool_calls.syntaxes import ARGUMENTS_WORD, Tools

# Not \w, which excludes the combining marks of scripts such as Devanagari and Thai.
_WORD = r"""[^\s:：.,!?。，！？`"*<>{}】]{1,24}+"""
_MARKDOWN = r"[ \t>*_#-]{0,12}+(?:\d{1,2}[.)][ *]{1,3})?"
_SEPARATOR = r"\*{0,3}(?:\s?[:：】]|[ ][-–—][ ])[\s*_]{0,8}+"
_LABEL = rf"{_MARKDOWN}(?P<label>{_WORD}(?:[ ]{_WORD}){{0,3}}){_SEPARATOR}"
# A label may also be in square brackets, or be a Markdown heading above the last line.
_OTHER_LABEL = re.compile(
    rf"(?m)^(?:#{{1,6}} ({_WORD})\s*\n(?=.*+\s*+\Z)|\[([^\W\d]{{2,24}})\] )(?=[\w-]++[:：])"
)
_SENTENCE_END = "[.!?…。！？।؟]"
_LABELLED_LINE = re.compile(rf"{_LABEL}(?P<value>.*)")
_THOUGHT = re.compile(rf"{_LABEL}.*{_SENTENCE_END}$")
_ANY_ACTION = re.compile(rf"{_LABEL}(?:\w++ )?[^\W\d]++[:：].")  # the name may be translated too
_ENGLISH_LABEL = re.compile(rf"(?i)`?{_MARKDOWN}action(?: ?\d\d?)?[*_]{{0,3}} ?[:：]")
_INPUT_START = re.compile(r"\s?[:：{]|[(\[]")


def has_action_line(text: str, tools: Tools, is_answer: bool = False) -> bool:
    """Return whether `text` attempts a call. With `is_answer`, it starts with an Answer label."""
    # An action line has a tool's name, or else PAUSE on a later line.
    pattern, name_pattern = _compile_patterns(tuple(tools))
    if len(text.splitlines()) < 2 and not name_pattern.search(text):
        return False
    lines = list(_iter_lines(_OTHER_LABEL.sub(r"\1\2: ", text), is_answer))
    prose = [index for index, line in enumerate(lines) if _is_prose(line)]
    first_prose, last_prose = (prose[0], prose[-1]) if prose else (len(lines), -1)
    last_pause = max((index for index, line in enumerate(lines) if _is_pause(line)), default=-1)
    for index, (previous, line, following) in enumerate(
        zip(["", *lines], lines, [*lines[1:], ""], strict=False)
    ):
        is_last = index >= last_prose
        if is_last and following.isupper() and _is_pause(following) and _ANY_ACTION.match(line):
            return True
        if not (match := pattern.search(line)):
            continue
        # A capitalized name with no colon is a citation, as in "Source: Wikipedia".
        is_name = match["name"] in tools or _INPUT_START.match(match["rest"])
        if is_name and last_pause > max(index, last_prose):
            return True
        if is_last and _ENGLISH_LABEL.match(line) and not match["remark"]:
            return True
        is_introduced = index > first_prose and not re.search(f"{_SENTENCE_END}$", previous)
        if is_answer or (is_introduced and not is_last and not _is_pause(following)):
            continue
        if match.start("name") == 0:
            if len(lines) == 1 or (is_last and not prose and _THOUGHT.match(lines[0])):
                return match["name"] in tools
        elif _has_inline_input(match, tools, bool(prose)) or (
            match["name"] in tools and _has_input_line(match, previous, following, tools)
        ):
            return True
    return False


@lru_cache(maxsize=32)
def _compile_patterns(tools: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of an action line and of a tool's name.

    In an action line, the name is first, or follows the line's label or a one-word label.
    """
    names = "|".join(re.escape(name).replace("_", r"\\?_") for name in tools)
    action_line = re.compile(
        rf"""(?: ^{_LABEL} | (?<={_SENTENCE_END}|[:：])[ ]?{_WORD}{_SEPARATOR}
          | ^(?=[\w-]++[:：\[]) )
        [`"'\[]? (?:functions\.)? (?P<name>(?i:{names})) (?![a-zA-Z0-9_-]) [`"'\]*]{{0,3}}+
        (?P<rest> (?P<remark>[ ][^\W\dA-Z]++(?![:=]))? .* )""",
        re.VERBOSE,
    )
    return action_line, re.compile(names, re.IGNORECASE)


def _has_inline_input(match: re.Match[str], tools: Tools, has_prose: bool) -> bool:
    """Return whether input follows the name. Beside prose, only an exact name and delimiter do."""
    is_exact = match["name"].replace("\\", "") in tools
    if _INPUT_START.match(match["rest"]):
        return is_exact or not has_prose
    return is_exact and not has_prose and match["rest"][:1] == " " and not match["remark"]


def _has_input_line(match: re.Match[str], previous: str, following: str, tools: Tools) -> bool:
    """Return whether `following` is an Action Input, and not one more field of a record."""
    field = _LABELLED_LINE.match(following)
    if match["rest"] or not match["label"] or not field:
        return False
    return bool(
        match["label"].casefold()[:4] in field["label"].casefold()  # the labels share a stem
        or field["label"] in tools[match["name"]].parameters
        or re.fullmatch(ARGUMENTS_WORD, field["label"])
        or field["value"].startswith("{")
        or _THOUGHT.match(previous)
    )


def _iter_lines(text: str, is_answer: bool) -> Iterator[str]:
    """Yield the non-blank lines, except those of a fenced block that prose or an Answer quotes."""
    fence, is_quoting = "", is_answer
    for line in text.splitlines():
        if delimiter := FENCE_LINE.match(line):
            is_closing = fence and delimiter["fence"].startswith(fence)
            fence = "" if is_closing else fence or delimiter["fence"]
        elif not (fence and is_quoting) and (line := truncate_at_template_token(line).rstrip()):
            is_quoting = is_quoting or (not fence and (_is_prose(line) or line.endswith(":")))
            yield line


def _is_prose(line: str) -> bool:
    is_keyword = _is_pause(line) or re.fullmatch(r"[^\W\d]{1,8}", line)
    return line.lstrip("*-> ")[:1].isalpha() and not (is_keyword or _LABELLED_LINE.match(line))


def _is_pause(line: str) -> bool:
    """Match PAUSE in any language: one or two words, with no lower case or punctuation."""
    word = line.strip(" *_[]")
    is_keyword = re.fullmatch(rf"{_WORD}(?: {_WORD})?", word) and word == word.upper()
    return bool(is_keyword) and word[0].isalpha() and len(word) > 1 and not re.search(r"\d", word)
