"""Bind a parsed call to a tool's parameters, or build the error for the model.

No input is dropped: input that matches no parameter causes a retry.
"""

import re
from collections.abc import Mapping
from typing import Any

from react_agent.errors import ToolError
from react_agent.events import Action
from react_agent.protocols.signature import format_signature
from react_agent.protocols.tool_calls.coercion import coerce_value
from react_agent.protocols.tool_calls.literals import Unquoted, read_value
from react_agent.protocols.tool_calls.markup import has_call_markup
from react_agent.protocols.tool_calls.syntaxes import Call, find_parameter_keys, parse_pairs
from react_agent.tools.spec import ToolSpec
from react_agent.utils.text import shorten_text

# A later line that starts with a capital or caseless letter, and has no assignment or call.
# A clause of SQL, such as `FROM orders`, is no sentence.
_SENTENCE = re.compile(r"\n\(?(?![A-Z]{2,} )[^\W\d_a-z](?:(?!\w\()[^=\n])*+$", re.MULTILINE)
_SEVERAL_VALUES = re.compile(r"""[(\[]?(["'])[^"'\n]*+\1,""")
_UNINTENDED_ESCAPE = re.compile(r"[\t\n\r]\w")
_LANGUAGES = {"bash": "sh", "shell": "sh", "py": "python", "python3": "python", "text": ""}
NULL_INPUT = re.compile(r"[\s*`(\[]*+(?:none|n/a|null|no action)\b(?! of)", re.IGNORECASE)


def bind_call(call: Call, tools: Mapping[str, ToolSpec], call_id: str = "") -> Action:
    if (tool := tools.get(call.tool)) is None:
        tool_names = ", ".join(tools) or "none"
        problem = (
            f"There is no tool called {shorten_text(call.tool, 64)!r}. The tools are: {tool_names}."
        )
        raw_arguments = {"input": call.text} if call.text else coerce_value(call.named, {}, {})
        return Action(call.tool, raw_arguments, call_id, problem)
    arguments = None
    try:
        schema = tool.validator.coercion_schema
        arguments = coerce_value(_collect_arguments(call, tool), schema, schema)
        _check_single_lines(arguments, tool)
        tool.validate(arguments)
    except (ToolError, ValueError) as error:
        problem = f"Bad input for {tool.name} ({error}). It takes {format_signature(tool)}."
        raw_arguments = coerce_value(call.named, {}, {}) if arguments is None else arguments
        return Action(tool.name, raw_arguments, call_id, problem)
    return Action(tool.name, arguments, call_id)


def bind_native_call(call: Mapping[str, Any], tools: Mapping[str, ToolSpec]) -> Action:
    """Bind one item of a reply's `tool_calls`."""
    name = call["function"]["name"]
    if name not in tools:  # a server may leave a namespace before the name, or a token after it
        name = name.partition("<|")[0].rpartition(".")[2]
    try:
        named = read_value(call["function"]["arguments"].strip() or "{}")
        named = read_value(named) if isinstance(named, str) else named  # encoded twice
        if not isinstance(named, dict):
            raise ValueError("it is another kind of value")
    except ValueError as error:
        return Action(name, {}, call["id"], f"The arguments were not a valid JSON object: {error}.")
    return bind_call(Call(name, named), tools, call["id"])


def _collect_arguments(call: Call, tool: ToolSpec) -> dict[str, Any]:
    named = _unwrap_arguments(call.named, tool)
    has_text = bool(call.text and (tool.parameters or not NULL_INPUT.match(call.text)))
    if call.block is not None:
        if find_parameter_keys(call.text, tool):  # named values are bound before the block
            named, has_text = _bind_text(call, tool, {}), False
        named |= _bind_block(call, tool, named, has_text)
    if has_text:
        named |= _bind_text(call, tool, named)
    targets = _list_unbound_parameters(tool, {})[: len(call.positional)]
    if len(targets) < len(call.positional) or named.keys() & targets:
        raise ValueError("too many values")
    return dict(zip(targets, call.positional, strict=True)) | named


def _unwrap_arguments(named: dict[str, Any], tool: ToolSpec) -> dict[str, Any]:
    """Return the inner arguments if `named` is a complete call object."""
    inner = [value for value in named.values() if value != tool.name]
    is_whole_call = len(named) == 2 and len(inner) == 1 and isinstance(inner[0], dict)
    return dict(inner[0] if is_whole_call and not named.keys() & tool.parameters else named)


def _list_unbound_parameters(tool: ToolSpec, named: Mapping[str, Any]) -> list[str]:
    return [name for name in dict.fromkeys([*tool.required, *tool.parameters]) if name not in named]


def _bind_text(call: Call, tool: ToolSpec, named: Mapping[str, Any]) -> dict[str, Any]:
    """Bind `call.text` as key-value pairs, or else to the first unbound parameter."""
    if not (unbound := _list_unbound_parameters(tool, named)):
        raise ValueError("too many values")
    text, first = call.text, unbound[0]
    is_multiline = first in tool.multiline
    # A multiline value may start with `code = 1`, so it is a pair only if its value is quoted.
    may_be_pairs = not is_multiline or re.match(r"""\w+(?:=|: )["']|<""", text)
    pairs = parse_pairs(text, tool) if may_be_pairs else {}
    if call.may_continue and ("\n" in text or set(pairs or [first]) & set(tool.multiline)):
        raise ValueError("it is not clear where it ends; write it as JSON, and then PAUSE")
    if pairs:
        return pairs
    if has_call_markup(text) or text.startswith("```"):
        raise ValueError("it has stray markup in it; write it as JSON")
    if not is_multiline and (ambiguity := _describe_ambiguity(text, first, tool)):
        raise ValueError(f"{ambiguity}; write it as JSON")
    return {first: Unquoted(text)}


def _describe_ambiguity(text: str, parameter: str, tool: ToolSpec) -> str:
    """Return why `text` may be more than one value, or an empty string."""
    another_call = rf"\sAction: [\w-]+:|\n{re.escape(tool.name)}[:(]"
    if _SENTENCE.search(text) or re.search(another_call, text):
        return "it is not clear whether all of the text is input"
    for key in find_parameter_keys(text, tool):
        if key["key"] != parameter or text[key.start() - 1] in "({":
            return "only some of its values are named"
    takes_text = tool.parameters.get(parameter, {}).get("type") == "string"
    is_several = takes_text and len(tool.parameters) > 1 and _SEVERAL_VALUES.match(text)
    return "it looks like several values" if is_several else ""


def _bind_block(
    call: Call, tool: ToolSpec, named: Mapping[str, Any], has_text: bool
) -> dict[str, Any]:
    """Bind `call.block` as a JSON object of all arguments, or else to one parameter."""
    block, unbound = call.block or "", _list_unbound_parameters(tool, named)
    is_whole_input = not (named or has_text)
    targets = [name for name in unbound if name in tool.multiline] or unbound[has_text:]
    if is_whole_input and block.lstrip().startswith("{"):
        names_a_parameter = any(f'"{name}"' in block for name in tool.parameters)
        if names_a_parameter or not tool.multiline:
            return dict(read_value(block))
    if not targets or not (is_whole_input or targets[0] in (*tool.required, *tool.multiline)):
        raise ValueError("the fenced block has no place in it; write it all as JSON")
    # After a name, a block is that file's or message's content, and its last line end is kept.
    value = re.sub(r"\r?\n\Z", "", block) if is_whole_input else block
    language = {} if has_text else _bind_language(call, tool, unbound)
    return language | {targets[0]: Unquoted(value) if value else ""}


def _bind_language(call: Call, tool: ToolSpec, unbound: list[str]) -> dict[str, str]:
    """Bind `call.language` to the parameter, if any, whose default is a programming language."""
    language = _LANGUAGES.get(call.language, call.language)
    for name in unbound if language else ():
        schema = tool.parameters.get(name, {})
        default = str(schema.get("default"))
        if _LANGUAGES.get(default, default) in {"python", "sh"} - {language}:
            return {name: call.language if call.language in schema.get("enum", ()) else language}
    return {}


def _check_single_lines(arguments: dict[str, Any], tool: ToolSpec) -> None:
    r"""Reject a control character outside `tool.multiline`, as in the path "a\notes"."""
    for name, value in arguments.items() if tool.multiline else ():
        is_single_line = isinstance(value, str) and name not in tool.multiline
        if is_single_line and _UNINTENDED_ESCAPE.search(value):
            raise ValueError(rf"{name} takes one line; write a backslash as \\")
