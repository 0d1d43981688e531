"""Match an argument against a pattern: a JSON value, any part of which may be a rule.

{"$one_of": [a, b]} lists the accepted values, {"$any": true} accepts every value, and
{"$optional": pattern} may also be omitted.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

from react_agent.utils.text import shorten_text

ONE_OF, ANY, OPTIONAL = RULES = "$one_of", "$any", "$optional"
_PYTHON_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}


def is_optional(pattern: Any) -> bool:
    return isinstance(pattern, dict) and OPTIONAL in pattern


def list_alternatives(pattern: Any) -> list[Any]:
    if is_optional(pattern):
        return list_alternatives(pattern[OPTIONAL])
    if isinstance(pattern, dict) and ONE_OF in pattern:
        return [option for part in pattern[ONE_OF] for option in list_alternatives(part)]
    return [pattern]


def is_equal(actual: Any, expected: Any) -> bool:
    """Compare strings exactly. A number may be quoted, since tools accept that."""
    if isinstance(expected, str):
        is_text = type(actual) in (str, int, float)
        return is_text and normalize("NFC", str(actual)) == normalize("NFC", expected)
    if type(expected) in (int, float) and type(actual) in (int, float, str):
        try:
            return Decimal(str(actual)) == Decimal(str(expected))
        except InvalidOperation:
            return False
    return actual is expected


def match_pattern(value: Any, pattern: Any, equals: Callable[[Any, Any], bool] = is_equal) -> bool:
    def match_alternative(expected: Any) -> bool:
        if isinstance(expected, list):
            return (
                isinstance(value, list)
                and len(value) == len(expected)
                and all(match_pattern(*pair, equals) for pair in zip(value, expected, strict=True))
            )
        if not isinstance(expected, dict):
            return equals(value, expected)
        return ANY in expected or (
            isinstance(value, dict)
            and value.keys() <= expected.keys()
            and all(
                match_pattern(value[key], part, equals) if key in value else is_optional(part)
                for key, part in expected.items()
            )
        )

    return any(map(match_alternative, list_alternatives(pattern)))


def format_pattern(pattern: Any) -> str:
    texts = (
        "any value" if option == {ANY: True} else json.dumps(option, ensure_ascii=False)
        for option in list_alternatives(pattern)
    )
    return shorten_text(" or ".join(texts), 120) or "nothing"


def validate_pattern(pattern: Any) -> None:
    """Raise ValueError for a rule that is misspelt or misused, which no call could match."""
    if isinstance(pattern, dict):
        for key, part in pattern.items():
            if key in RULES and len(pattern) > 1:
                raise ValueError(f"{key} must be alone in its braces. Put one rule in another.")
            if key == ONE_OF and not (isinstance(part, list) and part):
                raise ValueError(f"{ONE_OF} takes a list of accepted values, got {part!r}.")
            if key == ANY and part is not True:
                raise ValueError(f"{ANY} takes true, got {part!r}.")
            if key not in RULES and key.startswith("$") and get_close_matches(key, RULES, 1, 0.7):
                raise ValueError(f"{key} is not a rule. Use one of: {', '.join(RULES)}.")
            validate_pattern(part)
    elif isinstance(pattern, list):
        for part in pattern:
            validate_pattern(part)


def match_bfcl_argument(value: Any, pattern: Any, schema: dict[str, Any]) -> bool:
    """Whether BFCL takes `value` for an argument. It is strict on types and lenient on text."""
    if not schema:
        return False
    if schema.get("type") == "number" and type(value) is int:
        value = value + 0.0 if abs(value) < 1e300 else value
    options, may_omit = list_alternatives(pattern), is_optional(pattern)
    if not _has_type(value, schema, options):
        return False
    if isinstance(value, list) and "items" in schema and not may_omit:
        lists = (option for option in options if isinstance(option, list))
        if not any(all(_has_type(v, schema["items"], option) for v in value) for option in lists):
            return False
    return (may_omit and value in ("", [])) or match_pattern(value, pattern, _is_bfcl_equal)


def _has_type(value: Any, schema: dict[str, Any], options: list[Any]) -> bool:
    """Whether `value` has the schema's type or, where the two differ, the ground truth's."""
    return type(value) in (_PYTHON_TYPES.get(schema.get("type", "")), *map(type, options[:1]))


def _is_bfcl_equal(actual: Any, expected: Any) -> bool:
    if isinstance(actual, str) and isinstance(expected, str):
        actual, expected = (re.sub(r"[ ,./_*^-]", "", text).lower() for text in (actual, expected))
        actual, expected = actual.replace("'", '"'), expected.replace("'", '"')
    return bool(actual == expected)
