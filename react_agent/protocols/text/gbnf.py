"""Building blocks for GBNF, in the subset that llama.cpp, xgrammar and llguidance read alike.

An empty string is an expression that matches nothing.

llguidance turns each rule that reaches no recursion into one lexeme, and its lexer is greedy and
never backtracks. So no lexeme may be a proper prefix of another that is allowed at the same offset.
The `end-` rules are recursive only so that every rule that uses them is split into lexemes. Their
recursion follows a NUL, which llama.cpp never samples and no model has reason to write.
"""

import json
from collections.abc import Mapping
from typing import Any

from react_agent.schema import (
    EXTRA_FIELD_KEYWORDS,
    get_item_schemas,
    list_choices,
    list_types,
    list_variants,
    normalize_schema,
)

_ANY_JSON = r"""
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= "-"? ("0" | [1-9] [0-9]*)
number ::= integer ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
decimal ::= number | "\"" number "\""
boolean ::= "true" | "false"
null ::= "null"
comma ::= "," " "?
end-array ::= "]" ("\x00" end-array)?
end-object ::= "}" ("\x00" end-object)?
array ::= "[" (value (comma value)*)? end-array
object ::= "{" (string ": " value (comma string ": " value)*)? end-object
value ::= string | number | boolean | null | array | object
"""
_MAX_SUBSCHEMAS = 2000  # in one schema; merged recursive definitions can multiply without bound
_JSON_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
# xgrammar reads every hex digit that follows \x, so the literal is closed after the escape.
_ESCAPES = {code: rf'\x{code:02x}" "' for code in (*range(0x20), 0x7F)}
_ESCAPES |= str.maketrans({'"': r"\"", "\\": r"\\", "\n": r"\n"})


def format_literal(text: str) -> str:
    """Return an expression that matches exactly `text`."""
    return f'"{text.translate(_ESCAPES)}"'


def join_alternatives(*options: str) -> str:
    return f"({' | '.join(filter(None, options))})" if any(options) else ""


def join_sequence(*parts: str) -> str:
    return " ".join(parts) if all(parts) else ""


class Rules:
    """Collects numbered rules. `str()` returns their GBNF source."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._bodies: list[str] = []

    def __str__(self) -> str:
        return "".join(f"{self._prefix}{n} ::= {body}\n" for n, body in enumerate(self._bodies))

    def add_rule(self, body: str) -> str:
        """Add a rule with `body`, and return its name."""
        self._bodies.append(body)
        return f"{self._prefix}{len(self._bodies) - 1}"


class JsonRules(Rules):
    """Collects the rules for any number of schemas."""

    def __init__(self) -> None:
        super().__init__("json")
        self._rule_names: dict[str, str] = {}  # by the subschema's JSON
        self._pending: list[tuple[int, Any]] = []

    def __str__(self) -> str:
        return super().__str__() + _ANY_JSON

    def add_schema(self, schema: Mapping[str, Any]) -> str:
        """Add the rules for `schema`, and return the name of its root rule."""
        root = normalize_schema(schema)
        self._rule_names = {}
        name = self._declare_rule(root)
        while self._pending:
            index, subschema = self._pending.pop()
            self._bodies[index] = " | ".join(
                map(self._format_variant, list_variants(subschema, root))
            )
        return name

    def _declare_rule(self, schema: Any) -> str:
        """Return a rule's name. Its body is deferred, since `schema` may be recursive."""
        key = json.dumps(schema, default=str)
        if key not in self._rule_names and len(self._rule_names) < _MAX_SUBSCHEMAS:
            self._pending.append((len(self._bodies), schema))
            self._rule_names[key] = self.add_rule("")
        return self._rule_names.get(key, "value")

    def _format_variant(self, variant: dict[str, Any]) -> str:
        if choices := list_choices(variant):
            return " | ".join(map(_format_json_literal, choices))
        return (
            " | ".join(self._format_type(type_name, variant) for type_name in list_types(variant))
            or "value"
        )

    def _format_type(self, type_name: str, schema: dict[str, Any]) -> str:
        leading, remaining = get_item_schemas(schema)
        if type_name == "array" and not leading:
            item = self._declare_rule(remaining)
            return f'"[" ({item} (comma {item})*)? end-array'
        if type_name == "string" and schema.get("format") == "decimal":
            return "decimal"
        if type_name == "object" and _is_closed_object(schema):
            return self._format_object(schema.get("properties", {}), schema.get("required", []))
        return type_name if type_name in _JSON_TYPES else "value"

    def _format_object(self, properties: Mapping[str, Any], required: list[str]) -> str:
        """Fields come in the schema's order, so that none can be written twice."""
        # Both match the remaining fields, and are built from the last field backwards.
        without_comma = with_comma = "end-object"
        for name, subschema in reversed(list(properties.items())):
            field = (
                f'{_format_json_literal(name)} ": " {self._declare_rule(subschema)} {with_comma}'
            )
            if name in required:
                without_comma, with_comma = self.add_rule(field), self.add_rule(f"comma {field}")
            else:
                without_comma = self.add_rule(f"{field} | {without_comma}")
                with_comma = self.add_rule(f"comma {field} | {with_comma}")
        return f'"{{" {without_comma}'


def _is_closed_object(schema: Mapping[str, Any]) -> bool:
    properties = schema.get("properties", {})
    is_open = any(map(schema.get, ("additionalProperties", *EXTRA_FIELD_KEYWORDS)))
    names_required = set(schema.get("required", [])) <= set(properties)
    return "properties" in schema and names_required and not is_open


def _format_json_literal(value: Any) -> str:
    return format_literal(json.dumps(value, ensure_ascii=False))
