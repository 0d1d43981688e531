"""Ensure that a deferred call runs with the argument values that its approval showed."""

import datetime
import hashlib
import json
from collections.abc import Iterator
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

# Other values, such as a bound connection or cache, may change while a call is pending.
SCALAR_TYPES = (str, bytes, Number, UUID, Enum, PurePath, datetime.date, datetime.time)


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def hash_values(validated: dict[str, Any]) -> str:
    """Return a digest of the scalars in `validated`, at any depth."""
    return hash_json(_extract_scalars(validated))


def pin_defaults(written: Any, validated: Any) -> Any:
    """Return `written`, plus each scalar that a `default_factory` generated in `validated`."""
    from pydantic_core import to_jsonable_python

    if isinstance(written, list) and isinstance(validated, list | tuple):
        return [*map(pin_defaults, written, validated, strict=False), *written[len(validated) :]]
    if not isinstance(written, dict):
        return written
    pinned = dict(written)
    for name, value, has_factory in _iter_fields(validated):
        if name in written:
            pinned[name] = pin_defaults(written[name], value)
        elif has_factory and isinstance(value, SCALAR_TYPES) and not isinstance(value, bytes):
            pinned[name] = to_jsonable_python(value, fallback=str)
        elif has_factory and (nested := pin_defaults({}, value)):
            pinned[name] = nested
    return pinned


def _extract_scalars(value: Any) -> Any:
    if isinstance(value, SCALAR_TYPES):
        return str(value)
    if isinstance(value, list | tuple):
        return list(map(_extract_scalars, value))
    return {name: _extract_scalars(item) for name, item, _ in _iter_fields(value)}


def _iter_fields(value: Any) -> Iterator[tuple[str, Any, bool]]:
    """Yield each field's input name and value, and whether a factory may have generated it."""
    if isinstance(value, dict):
        yield from ((name, item, True) for name, item in value.items() if isinstance(name, str))
    dataclass_fields = getattr(type(value), "__dataclass_fields__", {})
    for name, field in getattr(type(value), "__pydantic_fields__", dataclass_fields).items():
        input_name = getattr(field, "alias", None) or name
        yield input_name, getattr(value, name, None), callable(field.default_factory)
