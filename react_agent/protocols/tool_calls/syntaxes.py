"""Find and parse call candidates, whichever tokens surround them.

There are two forms. One is a JSON object that holds a tool's name and its arguments. The other
is a tool's name followed by its arguments: in JSON, in tags, as pairs or as in Python.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

from react_agent.protocols.tool_calls.literals import (
    Unquoted,
    add_argument,
    parse_arguments_at,
    parse_value_at,
    read_value,
)
from react_agent.protocols.tool_calls.markup import CALL_MARKER, TAG
from react_agent.tools.spec import ToolSpec

type Tools = Mapping[str, ToolSpec]

ARGUMENTS_WORD = r"(?i:(?:\w{1,20}[_ ])?(?:arg(?:ument)?s|param(?:eter)?s|input))"
# Each failed parse may scan the whole reply, so failures are limited.
_MAX_FAILURES = 20
_MAX_SEPARATORS = 16
_NAME_KEY = re.compile(r"(?i)(?:\w+_)?name|tool|function|action|command|(?:tool|function)Name")
_ID_KEY = re.compile(r"(?:\w+_)?(?:id|type|index)")
_PARENTHESIS = re.compile(r"(?:\.\w++|\s*+```\w*+\s*+\w++)?(?=\()")
_PAIRS = re.compile(r"(?:(?!\n\s*\n|```|\nPAUSE|/>)[^<])*+")
_CLOSING = re.compile(rf"\s*+(?=</|<[^<>]*?(?:end|[|｜]>))(?:{TAG})")
_NO_ARGUMENTS = re.compile(r"""["'>\s]*+(?:</|/>|<[|｜][\w▁]*end)""")
# Separators between a name and its arguments: tokens, a call's id, a label, punctuation.
_SEPARATOR = re.compile(
    rf"""(?:<[|｜]\w++[|｜]>|\[[A-Z_]++\])\w{{0,40}}+(?!\s?[:=]) | {TAG} | :\d++
    | (?:json|code|commentary)\b | {ARGUMENTS_WORD}\W?[:=]
    | [ ](?:id|index)="[^"\n]*+" | \s++ | [^\w{{(<.,]""",
    re.VERBOSE,
)
_MAX_UNKNOWN_ELEMENT_LENGTH = 1000  # most other tags are tokens, which never close
_ELEMENT = re.compile(
    r"""\s*+<(?P<tag>[^\s<>=/|][^\s<>=/]{0,60}+)
    (?: (?:=|[ ](?:name|key)=) ["']?(?P<key>[\w.-]{1,80}+) )? [^<>\n]{0,80}+ >""",
    re.VERBOSE,
)
_PADDED = re.compile(r"\s*+<!\[CDATA\[(.*)\]\]>\s*+|(?:\r?\n)?(.*?)(?:\r?\n)?", re.DOTALL)
_ANY_KEY = re.compile(r"(?<![^\s,;])[A-Za-z_]\w*+(?::\s|=)")


@dataclass
class CallMatch:
    """A candidate's span, with its parsed `calls` or its parse error in `problem`."""

    start: int
    end: int
    calls: list[Call] = field(default_factory=list)
    problem: str = ""


@dataclass
class Call:
    """A parsed call, before it is bound to the tool's parameters."""

    tool: str
    named: dict[str, Any] = field(default_factory=dict)
    positional: list[Any] = field(default_factory=list)
    text: str = ""
    may_continue: bool = False  # the label that ended `text` could be one more line of it
    may_be_remark: bool = False  # no colon separates `text` from the tool's name
    block: str | None = None
    language: str = ""


@lru_cache(maxsize=32)
def _compile_call_patterns(tools: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a call's beginning and of a tool's name in quotes."""
    names = "|".join(map(re.escape, tools))
    name = rf"(?<![\w/-])(?P<name>{names})(?![\w-]| \w++ \w)"  # words after it make a sentence
    beginning = re.compile(rf"""(?:\[\s*+)?\{{\s*+["']|{name}""")
    return beginning, re.compile(rf"""["'](?:{names})["']""")


def find_calls(text: str, start: int, tools: Tools) -> Iterator[CallMatch]:
    beginning, quoted_name = _compile_call_patterns(tuple(tools))
    failure_count = 0
    while failure_count < _MAX_FAILURES and (head := beginning.search(text, start)):
        start = head.end()
        try:
            if head["name"]:
                calls, start = _parse_after_name(text, head.end(), tools[head["name"]])
            else:
                value, start = parse_value_at(text, head.start())
                calls = _extract_json_calls(value, tools)
        except ValueError as error:
            failure_count += 1
            if head["name"] or quoted_name.search(text, head.start(), head.end() + 200):
                yield CallMatch(head.start(), _find_malformed_end(text, head), problem=str(error))
            continue
        if calls:
            yield CallMatch(head.start(), start, calls)


def _find_malformed_end(text: str, head: re.Match[str]) -> int:
    closed = re.compile(r"\(.*\)").match(text, head.end())
    return closed.end() if closed else len(text)


def _parse_after_name(text: str, start: int, tool: ToolSpec) -> tuple[list[Call], int]:
    if parenthesis := _PARENTHESIS.match(text, start):
        positional, named, end = parse_arguments_at(text, parenthesis.end())
        return [Call(tool.name, named, positional)], end
    position = start
    for _ in range(_MAX_SEPARATORS):
        if text.startswith("{", position):
            named, end = parse_value_at(text, position)
            return [Call(tool.name, named)], end
        if text.startswith("<", position):
            named, end = _parse_tagged_pairs(text, position, tool)
            if named and not _CLOSING.match(text, end):
                raise ValueError("it was never closed")
            if named:
                return [Call(tool.name, named)], end
        keys = find_parameter_keys(text[position : position + 100], tool)
        if keys and keys[0].start() == 0 and (pairs := _PAIRS.match(text, position)):
            if re.match(r"<(?![/|｜])", text[pairs.end() : pairs.end() + 2]):
                raise ValueError("it is not clear where its last value ends")
            return [Call(tool.name, text=pairs[0].strip().removesuffix(">"))], pairs.end()
        if not (separator := _SEPARATOR.match(text, position)):
            break
        position = separator.end()
    is_marked = CALL_MARKER.search(text, max(start - 120, 0), start)
    return [Call(tool.name)] if is_marked and _NO_ARGUMENTS.match(text, start) else [], start


def _extract_json_calls(value: Any, tools: Tools) -> list[Call]:
    """Return the calls in the JSON `value`, at any depth."""
    if isinstance(value, list):
        item_calls = [_extract_json_calls(item, tools) for item in value]
        if any(item_calls) and not all(item_calls):
            raise ValueError("an item of its list is not a call")
        return [call for calls in item_calls for call in calls]
    if not isinstance(value, dict):
        return []
    if "description" in value.keys() - _get_parameter_names(value, tools):
        return []  # a tool's definition, not a call
    if call := _parse_call_object(value, tools):
        return [call]
    return [call for item in value.values() for call in _extract_json_calls(item, tools)]


def _get_parameter_names(item: dict[str, Any], tools: Tools) -> set[str]:
    named = (tools[value] for value in item.values() if isinstance(value, str) and value in tools)
    return {parameter for tool in named for parameter in tool.parameters}


def _parse_call_object(item: dict[str, Any], tools: Tools) -> Call | None:
    names = {
        key: value.removeprefix("functions.")
        for key, value in item.items()
        if isinstance(value, str) and _NAME_KEY.fullmatch(key)
    }
    if not names:  # {"weather": {"location": "Oslo"}}
        name, arguments = next(iter(item.items()), ("", None))
        if len(item) == 1 and name in tools and isinstance(arguments, dict):
            return Call(name, arguments) if _are_arguments(arguments, tools[name]) else None
        return None
    key = next((key for key in names if names[key] in tools), next(iter(names)))
    name, tool = names[key], tools.get(names[key])
    parameters = tool.parameters if tool else {}
    rest = {
        k: v for k, v in item.items() if k != key and (k in parameters or not _ID_KEY.fullmatch(k))
    }
    wrapper = next((k for k in rest if re.fullmatch(ARGUMENTS_WORD, k)), None)
    if wrapper is None or (wrapper in parameters and not isinstance(rest[wrapper], dict)):
        return Call(name, rest) if tool and _are_arguments(rest, tool) else None
    arguments = rest.pop(wrapper)
    if rest.keys() & parameters.keys():
        raise ValueError(f"some of its arguments are outside {wrapper!r}")
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        arguments = read_value(arguments)
    if isinstance(arguments, dict):
        return Call(name, arguments) if tool or not rest else None
    return (
        Call(name, positional=[] if arguments in (None, "", []) else [arguments]) if tool else None
    )


def _are_arguments(arguments: dict[str, Any], tool: ToolSpec) -> bool:
    return set(tool.required) <= arguments.keys() <= tool.parameters.keys()


def _parse_tagged_pairs(text: str, start: int, tool: ToolSpec) -> tuple[dict[str, Any], int]:
    """Return the arguments in the tags at `start`, and their end offset.

    A pair is <days>3</days>, <any name="days">3</any>, <any=days>3</any>, or <key>days</key>
    and then <value>3</value>.
    """
    named: dict[str, Any] = {}
    while element := _parse_element(text, start, tool):
        key, value, start = element
        is_key_tag = key not in tool.parameters and re.search(r"(?:\b|_)key\b", key)
        if is_key_tag and (second := _parse_element(text, start, tool)):
            key, value, start = value.strip(), second[1], second[2]
        add_argument(named, key, Unquoted(value if value.strip() else ""))
    return named, start


def _parse_element(text: str, start: int, tool: ToolSpec) -> tuple[str, str, int] | None:
    if not (opening := _ELEMENT.match(text, start)):
        return None
    key, closing = opening["key"] or opening["tag"], f"</{opening['tag']}>"
    if key not in tool.parameters and re.fullmatch(ARGUMENTS_WORD, key):
        return None  # it only wraps the arguments
    is_argument = opening["key"] or key in tool.parameters or "val" in key
    limit = len(text) if is_argument else opening.end() + _MAX_UNKNOWN_ELEMENT_LENGTH
    if (end := text.find(closing, opening.end(), limit)) < 0:
        if is_argument:
            raise ValueError(f"the value of {key} was never closed")
        return None
    value = _PADDED.fullmatch(text, opening.end(), end)
    assert value
    return key, value[value.lastindex or 0], end + len(closing)


def find_parameter_keys(text: str, tool: ToolSpec) -> list[re.Match[str]]:
    """Find each parameter name of `tool` that is followed by a colon or an equals sign."""
    names = "|".join(map(re.escape, tool.parameters)) or "(?!)"
    return list(
        re.finditer(rf"""(?<![^\s,;({{])(?:- )?(["']?)(?P<key>{names})\1 ?[:=](?!=)""", text)
    )


def parse_pairs(text: str, tool: ToolSpec) -> dict[str, Any]:
    """Parse key-value pairs. Return {} if `text` has none; raise ValueError if ambiguous."""
    if text.startswith("<"):
        named, end = _parse_tagged_pairs(text, 0, tool)
        is_whole = not re.sub(r"</[^<>]*+>", "", text[end:]).strip()
        return named if is_whole and named.keys() & tool.parameters.keys() else {}
    keys = find_parameter_keys(text, tool)
    if not keys or keys[0].start():
        return {}
    with suppress(ValueError):
        positional, named, end = parse_arguments_at(f"({text})", 0)
        if not positional and end == len(text) + 2:
            return named
    named = {}
    for key, following in pairwise(chain(keys, [None])):
        assert key
        value = text[key.end() : following.start() if following else len(text)].strip()
        if following and key["key"] in tool.multiline:
            raise ValueError(f"it is not clear where {key['key']} ends")
        value = value.rstrip(",;") if following else value
        add_argument(named, key["key"], _parse_pair_value(value, key["key"] in tool.multiline))
    return named


def _parse_pair_value(text: str, is_multiline: bool) -> Any:
    if text.startswith(('"', "'", "{")):
        return read_value(text)
    if text.startswith(("|", ">", "```")) or (
        not is_multiline and ("\n" in text or _ANY_KEY.search(text))
    ):
        raise ValueError("it is not clear where each value starts and ends")
    return Unquoted(text)
