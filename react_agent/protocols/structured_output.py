"""Validate an answer against the `output` schema."""

import json
import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from react_agent.protocols.escaping import escape_tokens
from react_agent.protocols.step import Step
from react_agent.protocols.tool_calls.coercion import coerce_value
from react_agent.protocols.tool_calls.literals import read_value
from react_agent.schema import SchemaError, Validator, list_types, list_variants

_FENCED = re.compile(r"```\w*\s*\n(.*)```", re.DOTALL)


def format_output_instructions(validator: Validator) -> str:
    schema = escape_tokens(json.dumps(validator.schema, ensure_ascii=False))
    return f"Your final answer must be only a JSON value that fits this JSON schema: {schema}"


def validate_answer(step: Step, validator: Validator) -> Step:
    """Return `step` with `output` set, or with the validation error as its `problem`."""
    if step.answer is None:
        return replace(step, cut_answer="")  # truncated JSON is no usable fallback
    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(step.answer)) else step.answer
    try:
        json.loads(text, parse_constant=_reject_constant, parse_float=_require_finite)
        # read_value keeps each number's digits, and rejects duplicate keys and ambiguous escapes.
        return replace(step, answer=text, output=_validate_output(read_value(text), validator))
    except (ValueError, RecursionError) as error:
        problem = f"The answer is not valid JSON ({error}). Give only the JSON."
    except SchemaError as error:
        problem = f"The answer does not fit the schema ({error}). Give the corrected JSON."
    with suppress(SchemaError):  # where a string is expected, it needs no quotes
        if _expects_string(validator.coercion_schema) and not text[:1] == text[-1:] == '"':
            quoted = json.dumps(text, ensure_ascii=False)
            return replace(step, answer=quoted, output=_validate_output(text, validator))
    return replace(step, answer=None, problem=problem)


def _validate_output(value: Any, validator: Validator) -> Any:
    schema = validator.coercion_schema
    try:
        value = coerce_value(value, schema, schema, lenient=False)
    except ValueError as error:
        raise SchemaError([((), str(error))]) from None
    return validator.check(value)


def _expects_string(schema: dict[str, Any]) -> bool:
    variants = list_variants(schema, schema)
    return all(list_types(variant) == ["string"] or "enum" in variant for variant in variants)


def _require_finite(literal: str) -> None:
    if not math.isfinite(float(literal)):
        raise ValueError(f"{literal} is out of range")


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
