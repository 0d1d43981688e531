"""Convert a value to the type in its JSON schema, where the conversion is unambiguous.

An unconvertible value is returned unchanged, for validation to reject. One that validation would
misinterpret raises ValueError.
"""

import re
from contextlib import suppress
from typing import Any

from react_agent.protocols.tool_calls.literals import FloatLiteral, Unquoted, read_value
from react_agent.schema import Schema, get_item_schemas, list_choices, list_types, list_variants

_JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_TEMPORAL_FORMATS = {
    "date": "a date; write it as YYYY-MM-DD",
    "date-time": "a date; write it as YYYY-MM-DD",
    "time": "a time; write it as HH:MM:SS",
    "duration": "a duration; write it like P2DT1H30M",
}
_NUMERAL = re.compile(r"[+-]?[\d.]+(?:[eE][+-]?\d+)?")
_FLOAT_DIGITS = 15
_PLAIN_KEYWORDS = {"type", "title", "description", "default", "enum"}
# In "1,000, 2,000" a comma does not always end an item.
_GROUPED_DIGITS = re.compile(r"\d,0\d\d\b|\A(?=.*, ).*\d,\d{3}\b")


def coerce_value(value: Any, schema: Any, root: Schema, lenient: bool = True) -> Any:
    """Convert `value` to match `schema`. References are resolved in the normalized `root`.

    Unless `lenient`, the only conversion is of a Decimal's digits to a string.
    """
    if isinstance(value, str) and _is_plain_string(schema):
        return str(value)
    variants = list_variants(schema, root)
    types = {type_name for variant in variants for type_name in _get_allowed_types(variant)}
    is_decimal = any(variant.get("format") == "decimal" for variant in variants)
    may_lose_digits = types - {"null"} == {"number", "string"} and _is_rounded(value)
    if (lenient and may_lose_digits) or (
        (lenient or is_decimal) and not _matches_types(value, types)
    ):
        value = _cast_value(value, types)
    if not isinstance(value, dict | list):
        _reject_lossy_coercion(value, variants, types, lenient)
    matching = [
        variant for variant in variants if _matches_types(value, _get_allowed_types(variant))
    ]
    if isinstance(value, dict):
        variant = max(matching, key=lambda variant: _rank_variant(variant, value), default={})
        return _coerce_object(value, variant, root, lenient)
    if isinstance(value, list):
        return _coerce_array(value, matching[0] if len(matching) == 1 else {}, root, lenient)
    if isinstance(value, str):
        return str(value)
    return float(value) if isinstance(value, float) else value


def _is_plain_string(schema: Any) -> bool:
    """Return whether `schema` is a string with no format or subschemas (the fast path)."""
    return (
        isinstance(schema, dict)
        and schema.get("type") == "string"
        and _PLAIN_KEYWORDS.issuperset(schema)
    )


def _rank_variant(variant: Schema, value: dict[str, Any]) -> tuple[bool, int]:
    """Prefer the variant whose discriminators match, and then the one with most of the keys."""
    shared = {
        key: subschema for key, subschema in variant.get("properties", {}).items() if key in value
    }
    matches_discriminators = all(
        value[key] in (list_choices(subschema) or [value[key]])
        for key, subschema in shared.items()
        if isinstance(subschema, dict)
    )
    return matches_discriminators, len(shared)


def _reject_lossy_coercion(
    value: Any, variants: list[Schema], types: set[str], lenient: bool
) -> None:
    """Reject what validation would misinterpret: true as 1, or 2027 as a Unix timestamp."""
    takes_numbers = types & {"integer", "number"}
    if isinstance(value, bool) and "boolean" not in types and takes_numbers:
        raise ValueError("true or false is not a number")
    formats = [variant.get("format") for variant in variants if variant.get("type") != "null"]
    temporal = [_TEMPORAL_FORMATS[name] for name in formats if name in _TEMPORAL_FORMATS]
    # As an argument of `datetime | str`, "1969" stays text. As an answer, it would be a timestamp.
    is_plain_text = lenient and isinstance(value, str) and len(temporal) < len(formats)
    if temporal and not (takes_numbers or is_plain_text) and _NUMERAL.fullmatch(str(value)):
        raise ValueError(f"{value} is not {temporal[0]}")


def _is_rounded(value: Any) -> bool:
    """Return whether `value` is a float whose literal may exceed its precision."""
    return isinstance(value, FloatLiteral) and len(value.source) > _FLOAT_DIGITS


def _coerce_object(
    value: dict[str, Any], schema: Schema, root: Schema, lenient: bool
) -> dict[str, Any]:
    properties, required = schema.get("properties", {}), schema.get("required", ())
    optional = properties.keys() - required if lenient else ()
    for key in value if "propertyNames" in schema else ():
        _reject_lossy_coercion(
            key, list_variants(schema["propertyNames"], root), {"string"}, lenient
        )
    return {
        key: coerce_value(
            item, properties.get(key, schema.get("additionalProperties")), root, lenient
        )
        for key, item in value.items()
        if key not in optional or not _is_blank(item, properties[key], root)
    }


def _coerce_array(value: list[Any], schema: Schema, root: Schema, lenient: bool) -> list[Any]:
    leading, remaining = get_item_schemas(schema)
    return [
        coerce_value(item, leading[index] if index < len(leading) else remaining, root, lenient)
        for index, item in enumerate(value)
    ]


def _is_blank(value: Any, schema: Any, root: Schema) -> bool:
    """Return whether `value` means "omitted". A "" or null that `schema` allows does not."""
    if value not in ("", None):
        return False
    return isinstance(value, Unquoted) or not any(
        _matches_types(value, _get_allowed_types(variant))
        and value in variant.get("enum", [value])
        and not (value == "" and variant.keys() & {"format", "minLength"})
        for variant in list_variants(schema, root)
    )


def _cast_value(value: Any, types: set[str]) -> Any:
    if "string" in types and _get_json_type(value) in ("integer", "number"):
        return value.source if isinstance(value, FloatLiteral) else str(value)
    if "integer" in types and isinstance(value, float) and value.is_integer():
        return int(value) if abs(value) < 2**53 else value
    if isinstance(value, str):
        with suppress(ValueError):
            if _matches_types(decoded := read_value(value), types):
                return decoded
    if "array" in types and isinstance(value, Unquoted):
        return _split_list(value)
    return value


def _split_list(text: str) -> Any:
    """Return the items of `a, b` or `[a, b]`, or `text` itself if they are ambiguous."""
    inside = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    if re.search(r"""[][{}()"\n]|(?<!\w)'""", inside):
        with suppress(ValueError):
            return read_value(f"[{inside}]")
    elif not _GROUPED_DIGITS.search(inside):
        return [Unquoted(item.strip()) for item in inside.split(",") if item.strip()]
    return text


def _get_allowed_types(schema: Schema) -> set[str]:
    types = list_types(schema) or [*map(_get_json_type, list_choices(schema))]
    return set(types) or {*_JSON_TYPES.values(), "null"}


def _matches_types(value: Any, types: set[str]) -> bool:
    return (type_name := _get_json_type(value)) in types or (
        type_name == "integer" and "number" in types
    )


def _get_json_type(value: Any) -> str:
    for base in type(value).__mro__:
        if base in _JSON_TYPES:
            return _JSON_TYPES[base]
    return "null"
