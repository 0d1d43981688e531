"""Adapt a request to a server: omit unsupported fields, and rewrite messages and schemas."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from react_agent.events import Message
from react_agent.models.endpoint.chunks import GRAMMAR_FIELDS
from react_agent.models.endpoint.errors import APIRequestError
from react_agent.schema import follow_reference, map_subschemas, merge_schemas, normalize_schema
from react_agent.utils.cache import DAY, Cache

# The agent sets these itself and works without them, so the user cannot correct their values.
_HINTS = ("stop", "stream_options", *GRAMMAR_FIELDS)
_OPTIONAL = (*_HINTS, "temperature", "max_tokens", "reasoning_effort", "seed")
_ALIASES = {
    "stop": "stop(?:[_ ]?sequences?)?",
    "reasoning_effort": "reasoning_?effort|thinking",
    **{name: f"{name}|[xX]?grammar|initialize samplers" for name in GRAMMAR_FIELDS},
}
# The only words that may separate a field's name from the statement that it is unsupported.
_GAP = (
    r"(?:\W+(?:param(?:eter)?s?|fields?|arguments?|options?|keys?|keyword|property|name|request"
    rf"|supplied|setting|the|this|model|on|for|is|are|currently|msg|{'|'.join(_OPTIONAL)}))"
    r"{0,9}\W+"
)
_UNSUPPORTED = (
    r"\b(?:unsupported|unknown|unrecogni[sz]ed|unexpected|deprecated|extra(?: inputs)?"
    r"|not (?:support(?:ed)?|permitted|allowed)|doesn't support)\b"
)
_UNSUPPORTED_PARAMETER = re.compile(r"(?:unsupported|unknown)[_ ]param|only the default", re.I)
_VALUE_CONSTRAINT = re.compile(
    r"\b(?:range|between|above|below|at (?:most|least)|(?:greater|less) than|too (?:large|high)"
    r"|must be|supported values)\b",
    re.IGNORECASE,
)
_MAX_INLINED_REFERENCES = 500  # per tool; inlining can grow a schema exponentially
_cache = Cache("unsupported", 7 * DAY)


class Quirks:
    """The fields and message formats that one model on one server rejects, cached on disk."""

    def __init__(self, key: str) -> None:
        self._key = key
        self.unsupported = frozenset(_cache.get(key) or ())

    def apply(self, body: dict[str, Any], omitted_fields: set[str]) -> dict[str, Any]:
        if not (unsupported := self.unsupported | omitted_fields):
            return body
        adapted = {
            name: value
            for name, value in body.items()
            if name not in unsupported or name in _REWRITES
        }
        if "max_tokens" in unsupported and "max_tokens" in body:  # Ollama reads only the old name
            adapted["max_completion_tokens"] = body["max_tokens"]
        for name, (_, rewrite) in _REWRITES.items():
            if name in unsupported:
                adapted["messages"] = rewrite(adapted["messages"])
        return adapted

    def learn_from_error(self, error: APIRequestError, sent: dict[str, Any]) -> bool:
        """Cache what `error` reports as unsupported in `sent`. Return whether there is any."""
        if error.status not in (400, 422, 500):
            return False
        names = [name for name in _OPTIONAL if name in sent and _is_unsupported(name, error, sent)]
        names = names or [
            name
            for name, (pattern, rewrite) in _REWRITES.items()
            if _matches_error(error, pattern, sent)
            and rewrite(sent["messages"]) != sent["messages"]
        ]
        if names:
            self.unsupported |= frozenset(names)
            _cache.put(self._key, sorted(self.unsupported))
        return bool(names)


def find_rejected_defaults(error: APIRequestError, sent: dict[str, Any]) -> list[str]:
    """Return the rejected fields whose values the agent chose. They are omitted for one request."""
    if error.status not in (400, 422):
        return []
    is_unsupported_value = re.search(r"(?i)unsupported[_ ]value", error.codes + error.message)
    is_default_temperature = is_unsupported_value and sent.get("temperature") == 0
    return [
        name
        for name in (*_HINTS, *(["temperature"] if is_default_temperature else []))
        if name in sent
        and (error.param == name or _matches_error(error, _build_field_pattern(name), sent))
    ]


def _is_unsupported(name: str, error: APIRequestError, sent: dict[str, Any]) -> bool:
    """Whether the server rejects the field `name` itself, and not the value that was sent."""
    if _VALUE_CONSTRAINT.search(error.message):
        return False
    if error.param == name and _UNSUPPORTED_PARAMETER.search(f"{error.codes} {error.message}"):
        return True
    field = _build_field_pattern(name)
    patterns = [
        rf"{_UNSUPPORTED}{_GAP}{field}(?!\W*(?:\d|values?\b|of\b)|\W*{re.escape(str(sent[name]))})",
        rf"{field}{_GAP}{_UNSUPPORTED}(?! value)",
        rf"{field}.{{0,80}}only the default",
    ]
    if name == "max_tokens":
        patterns.append(r"\buse\W+max_completion_tokens")
    return _matches_error(error, "|".join(patterns), sent)


def _build_field_pattern(name: str) -> str:
    return rf"\b(?:{_ALIASES.get(name, name)})\b"


def _matches_error(error: APIRequestError, pattern: str, sent: dict[str, Any]) -> bool:
    """Whether the error matches `pattern` in text that it does not echo from the conversation."""
    messages = [message for message in sent["messages"] if message["role"] != "system"]
    return any(
        all(match[0] not in str(message.get("content")) for message in messages)
        for match in re.finditer(pattern, error.message, re.IGNORECASE)
    )


def _merge_system_message(messages: list[Message]) -> list[Message]:
    match messages:
        case [{"role": "system", "content": str(system)}, {"content": str(first)}, *rest]:
            return [{"role": "user", "content": f"{system}\n\n{first}"}, *rest]
    return messages


def _split_parallel_calls(messages: list[Message]) -> list[Message]:
    """Put each call in its own message, directly before its result."""
    rewritten: list[Message] = []
    pending: dict[str, Message] = {}
    for message in messages:
        if len(calls := message.get("tool_calls") or []) > 1:
            pending = {c["id"]: message | {"content": None, "tool_calls": [c]} for c in calls}
            pending[calls[0]["id"]]["content"] = message.get("content")
        elif message.get("tool_call_id") in pending:
            rewritten += [pending.pop(message["tool_call_id"]), message]
        else:
            rewritten.append(message)
    return rewritten


def _remove_call_text(messages: list[Message]) -> list[Message]:
    return [m | {"content": None} if m.get("tool_calls") else m for m in messages]


def _add_blank_reasoning(messages: list[Message]) -> list[Message]:
    """Few-shot examples, and turns from another model, have no `reasoning_content`."""
    return [{"reasoning_content": " "} | m if m["role"] == "assistant" else m for m in messages]


def _remove_field(name: str, items: list[Message]) -> list[Message]:
    """Remove another provider's field `name` from messages and from their tool calls."""
    return [
        {
            key: _remove_field(name, value) if key == "tool_calls" and value else value
            for key, value in item.items()
            if key != name
        }
        for item in items
    ]


_REJECTED = r"(?=.*(?:unsupported|unknown|unrecognized|unexpected|not (?:permitted|allowed)))"
# Each quirk's cached name, with a pattern for the server's error and the rewrite that avoids it.
_REWRITES: dict[str, tuple[str, Callable[[list[Message]], list[Message]]]] = {
    "system": (
        r"system\W+(?:role|message|prompt|instruction)|role\b.{0,60}\bsystem"
        r"|developer instruction|roles must alternate",
        _merge_system_message,
    ),
    "several calls": (r"(?:single|only one|one) tool.?call", _split_parallel_calls),
    "text beside calls": (r"content.{0,20}tool.?calls.{0,20}both", _remove_call_text),
    "missing reasoning": (
        r"missing\W+reasoning_content|reasoning_content.{0,60}(?:passed back|missing)",
        _add_blank_reasoning,
    ),
    **{
        name: (rf"(?s)\A{_REJECTED}.*\b{name}\b", partial(_remove_field, name))
        for name in ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
    },
}


def inline_tool_references(tool: dict[str, Any]) -> dict[str, Any]:
    """Return `tool` with each $ref in its schema inlined, because Ollama drops references."""
    parameters = tool.get("function", {}).get("parameters")
    if not isinstance(parameters, dict) or '"$ref"' not in json.dumps(parameters):
        return tool
    root, budget = normalize_schema(parameters), _MAX_INLINED_REFERENCES

    def inline_references(node: Any, ancestors: tuple[str, ...]) -> Any:
        nonlocal budget
        if not isinstance(node, dict):
            return node
        node = map_subschemas(node, lambda child: inline_references(child, ancestors))
        match node:
            case {"$ref": str(reference), **siblings} if budget and reference not in ancestors:
                if (target := follow_reference(reference, root)) is not None:
                    budget -= 1
                    return _merge_target(
                        inline_references(target, (*ancestors, reference)), siblings
                    )
            case {"allOf": [target], **siblings}:  # how older generators annotate a reference
                return _merge_target(target, siblings)
        return node

    schema = inline_references({key: root[key] for key in root if key != "$defs"}, ())
    # A recursive type still needs its definition.
    if "$defs" in root and '"$ref"' in json.dumps(schema):
        schema["$defs"] = root["$defs"]
    return tool | {"function": tool["function"] | {"parameters": schema}}


def _merge_target(target: Any, siblings: dict[Any, Any]) -> dict[str, Any]:
    if isinstance(target, dict):
        return merge_schemas(target, siblings)
    return siblings if target else siblings | {"not": {}}
