"""Format a tool's JSON schema as a compact signature for the prompt."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from react_agent.schema import (
    EXTRA_FIELD_KEYWORDS,
    follow_reference,
    get_item_schemas,
    list_types,
    map_subschemas,
)
from react_agent.tools.spec import ToolSpec

# Keywords that the notation expresses, or that do not constrain the arguments.
_STRUCTURAL_KEYWORDS = {
    "enum",
    "const",
    "items",
    "prefixItems",
    "additionalItems",
    "properties",
    "required",
}
_NOTATION_KEYWORDS = {"type", "anyOf", "oneOf", "$ref", *_STRUCTURAL_KEYWORDS}
_IGNORED_KEYWORDS = {"title", "description", "$defs", "$schema", "$comment"}


def get_sole_text_parameter(tool: ToolSpec) -> str | None:
    """Return the name of `tool`'s only parameter, if that is a required string."""
    strings = [name for name, part in tool.parameters.items() if part.get("type") == "string"]
    return (
        strings[0] if len(tool.parameters) == 1 and strings and strings == tool.required else None
    )


def takes_plain_text(tool: ToolSpec) -> bool:
    """Return whether `tool` takes one unconstrained string, and so needs no JSON."""
    name = get_sole_text_parameter(tool)
    if name is None or len(tool.variants) > 1 or tool.variants[0].keys() & EXTRA_FIELD_KEYWORDS:
        return False
    return not tool.parameters[name].keys() & {"enum", "const", "$ref"}


def format_signature(tool: ToolSpec) -> str:
    """Format the parameters like JSON: {"city": string, "days"?: integer (minimum 1)}."""
    return _SignatureFormatter(tool.normalized_schema).format_schema(tool.normalized_schema)


def format_usage(tool: ToolSpec) -> str:
    """Format the input of `tool` for the system prompt."""
    if takes_plain_text(tool):
        ((name, schema),) = tool.parameters.items()
        return f"<{name}>{_SignatureFormatter(tool.normalized_schema).format_notes(schema)}"
    return format_signature(tool)


class _SignatureFormatter:
    """`|` joins alternatives, and `&` joins schemas that all apply."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._expanded_references: set[str] = set()

    def format_schema(self, schema: Any) -> str:
        if not isinstance(schema, dict):
            return "never" if schema is False else "any"
        return self._format_structure(schema) + self.format_notes(schema)

    def _format_structure(self, schema: dict[str, Any]) -> str:
        conjuncts = schema["allOf"] if _has_structured_all_of(schema) else []
        unions = [
            schema[keyword]
            for keyword in ("anyOf", "oneOf")
            if schema.get(keyword) and not _is_requirement_union(schema, keyword)
        ]
        terms = []
        if schema.keys() & _STRUCTURAL_KEYWORDS or not (conjuncts or unions or "$ref" in schema):
            terms.append(self._format_types(schema))
        if "$ref" in schema:
            terms.append(self._format_definition(schema["$ref"]))
        terms += map(self.format_schema, conjuncts)
        inherited = {"type": schema["type"]} if "type" in schema else {}
        for branches in unions:
            union = "|".join(
                self.format_schema(inherited | b if isinstance(b, dict) else b) for b in branches
            )
            terms.append(f"({union})" if terms or len(unions) > 1 else union)
        return " & ".join(terms)

    def _format_types(self, schema: dict[str, Any]) -> str:
        if "enum" in schema or "const" in schema:
            return "|".join(map(_dump_json, schema.get("enum") or [schema.get("const")]))
        return (
            "|".join(self._format_type(type_name, schema) for type_name in list_types(schema))
            or "any"
        )

    def _format_type(self, type_name: str, schema: dict[str, Any]) -> str:
        if type_name == "array":
            leading, remaining = get_item_schemas(schema)
            items = [*map(self.format_schema, leading)]
            is_closed = remaining is False or (leading and schema.get("maxItems") == len(leading))
            if not is_closed:
                items += [self.format_schema(remaining), "..."]
            return f"[{', '.join(items)}]"
        has_fields = "properties" in schema or schema.get("required")
        if type_name == "object" and (has_fields or schema is self._root):
            return "{" + ", ".join(self._format_fields(schema)) + "}"
        return str(type_name)

    def _format_fields(self, schema: dict[str, Any]) -> Iterator[str]:
        properties, required = schema.get("properties", {}), schema.get("required", [])
        for name in dict.fromkeys([*properties, *required]):
            key = _dump_json(name) + ("" if name in required else "?")
            yield f"{key}: {self.format_schema(properties.get(name))}"

    def _format_definition(self, reference: str) -> str:
        """Expand `reference` on first use only, since its definition may be recursive."""
        name = reference.rpartition("/")[2].strip("#")
        if reference in self._expanded_references:
            return name
        self._expanded_references.add(reference)
        return f"{name}={self.format_schema(follow_reference(reference, self._root))}"

    def format_notes(self, schema: dict[str, Any]) -> str:
        description = " ".join(str(schema.get("description", "")).split()).removesuffix(".")
        constraints = (self._format_constraint(schema, keyword) for keyword in schema)
        notes = "; ".join(filter(None, (description, *constraints)))
        return f" ({notes})" if notes else ""

    def _format_constraint(self, schema: dict[str, Any], keyword: str) -> str:
        value = schema[keyword]
        if keyword in ("anyOf", "oneOf") and _is_requirement_union(schema, keyword):
            groups = (" and ".join(map(_dump_json, branch["required"])) for branch in value)
            quantifier = "at least" if keyword == "anyOf" else "exactly"
            return f"{quantifier} one is required: {', or '.join(groups)}"
        if (
            keyword in _NOTATION_KEYWORDS | _IGNORED_KEYWORDS
            or (keyword == "additionalProperties" and isinstance(value, bool))
            or (keyword == "allOf" and _has_structured_all_of(schema))
        ):
            return ""
        if '"$ref"' not in _dump_json(value):
            return f"{keyword} {_dump_json(value)}"
        # As JSON, a reference would name a definition that the model never sees.
        formatted = map_subschemas({keyword: value}, self.format_schema)[keyword]
        if isinstance(formatted, dict):
            formatted = "{" + ", ".join(f"{_dump_json(k)}: {v}" for k, v in formatted.items()) + "}"
        return f"{keyword} {formatted}"


def _has_structured_all_of(schema: Mapping[str, Any]) -> bool:
    """Return whether allOf has fields or references. Mere bounds are formatted as notes."""
    text = _dump_json(schema.get("allOf"))
    return '"$ref"' in text or '"properties"' in text


def _is_requirement_union(schema: Mapping[str, Any], keyword: str) -> bool:
    """Return whether every branch of `schema[keyword]` has only `required`."""
    return all(
        isinstance(branch, dict) and branch.keys() == {"required"} and branch["required"]
        for branch in schema[keyword]
    )


def _dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
