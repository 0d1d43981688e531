"""Convert a tool's return value or exception to an Observation, keeping digits and field names.

Third-party types are recognized by their interfaces, so that their libraries are not imported.
"""

import dataclasses
import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace
from typing import Any

from react_agent.errors import ReactAgentError, ToolError, ToolUnavailableError
from react_agent.events import Observation
from react_agent.tools.definition import Sourced
from react_agent.utils.redaction import mask_secrets
from react_agent.utils.text import replace_surrogates

MAX_RESULT_CHARACTERS = 8000

_logger = logging.getLogger("react_agent.tools")
_logger.addHandler(logging.NullHandler())  # the traceback is for programs that set up logging


def observe_result(tool: str, result: Any) -> Observation:
    text = "Done." if result is None else _serialize_result(result, MAX_RESULT_CHARACTERS)
    if isinstance(result, Sourced):
        passages = {url: mask_secrets(passage) for url, passage in result.passages.items()}
        return _build_observation(
            tool, text, sources=result.sources, excerpts=result.excerpts, passages=passages
        )
    return _build_observation(tool, text)


def observe_error(tool: str, error: BaseException) -> Observation:
    message = get_error_message(error)
    if isinstance(error, ToolError | ReactAgentError):
        is_outage = isinstance(error, ToolUnavailableError)
        return _build_observation(tool, message, error="unavailable" if is_outage else "tool")
    _logger.error("The tool %s raised an exception.", tool, exc_info=error)
    message = f"{type(error).__name__}: {message}"
    is_timeout = _is_timeout(error) or _is_timeout(error.__cause__)
    return _build_observation(tool, message, error="unfinished" if is_timeout else "tool")


def get_error_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(no message, because its __str__ raised an exception)"


def _is_timeout(error: BaseException | None) -> bool:
    """Match by class name: HTTP and database clients' timeouts have no common base class."""
    return any("Timeout" in base.__name__ for base in type(error).__mro__)


def _build_observation(tool: str, text: str, **fields: Any) -> Observation:
    # Secrets are masked before truncation, which could otherwise leave half of one.
    masked = mask_secrets(text[: 2 * MAX_RESULT_CHARACTERS])
    note = "" if text.strip() else "[The result is empty.]"
    if len(masked) > MAX_RESULT_CHARACTERS:
        note = f"[cut after {MAX_RESULT_CHARACTERS} characters]"
    return Observation(
        replace_surrogates(masked[:MAX_RESULT_CHARACTERS]), tool, note=note, **fields
    )


_STRING_TYPES = (str, bytes, bytearray)
_COLLECTION_TYPES = (Sequence, Set, ValuesView, Iterator)


@dataclasses.dataclass
class _Record:
    fields: Iterable[tuple[Any, Any]]  # not a dict, because a join can repeat a column name


def _serialize_result(result: Any, limit: int) -> str:
    """Return records and collections as JSON, and other values as `str` does.

    Conversion is lazy, and may stop anywhere after `limit` characters.
    """
    if type(result) in (str, int, float):
        return str(result)
    if isinstance(result, bytes | bytearray):
        return result[: 4 * limit + 4].decode(errors="replace")
    value = _normalize_value(result, limit)
    if isinstance(value, _Record) or _is_collection(value):
        with suppress(RecursionError):  # a value that contains itself
            return "".join(islice(_iter_json(value, limit), limit + 1))
    return str(result)


def _iter_json(value: Any, limit: int) -> Iterator[str]:
    value = _normalize_value(value, limit)
    if isinstance(value, _Record):
        yield "{"
        for index, (name, item) in enumerate(value.fields):
            yield f"{', ' if index else ''}{json.dumps(str(name), ensure_ascii=False)}: "
            yield from _iter_json(item, limit)
        yield "}"
    elif _is_collection(value):
        if isinstance(value, set | frozenset):
            with suppress(TypeError):  # hash order differs between processes
                value = sorted(value)
        yield "["
        for index, item in enumerate(value):
            if index:
                yield ", "
            yield from _iter_json(item, limit)
        yield "]"
    else:
        yield json.dumps(value, ensure_ascii=False, default=str)


def _is_collection(value: Any) -> bool:
    return isinstance(value, _COLLECTION_TYPES) and not isinstance(value, _STRING_TYPES)


def _normalize_value(value: Any, limit: int) -> Any:
    """Convert one level of `value` to a _Record, a collection or a scalar."""
    value_type = type(value)
    if hasattr(value_type, "itertuples"):  # a pandas DataFrame
        return _iter_rows(value.head(limit))
    if hasattr(value_type, "to_dicts"):  # a Polars DataFrame
        return value.head(limit).to_dicts()
    is_series = hasattr(value_type, "to_frame") and hasattr(value_type, "items")
    if isinstance(value, Mapping) or is_series:
        return _Record(value.items())
    if hasattr(value_type, "tolist"):
        return _convert_array(value, limit)
    if isinstance(value, SimpleNamespace):
        return _Record(vars(value).items())
    if isinstance(value, sqlite3.Row):
        return _Record(zip(value.keys(), value, strict=True))
    if isinstance(value, Sequence) and hasattr(value, "_fields"):
        return _Record(zip(value._fields, value, strict=True))
    if "__str__" in vars(value_type) or value_type is _Record:
        return value
    # Fields that are declared with repr=False often hold secrets, and stay hidden.
    if hasattr(value_type, "__repr_args__"):  # a pydantic model
        return _Record(value.__repr_args__())
    if dataclasses.is_dataclass(value_type):
        names = [field.name for field in dataclasses.fields(value_type) if field.repr]
        return _Record((name, getattr(value, name)) for name in names)
    return value


def _iter_rows(frame: Any) -> Iterator[_Record]:
    if any(frame.index.names) or list(frame.index) != list(range(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    for row in frame.itertuples(index=False, name=None):
        yield _Record(zip(frame.columns, row, strict=True))


def _convert_array(array: Any, limit: int) -> Any:
    """Convert an array or a NumPy scalar, whose own text is rounded and abbreviated."""
    dtype, is_scalar = getattr(array, "dtype", None), getattr(array, "ndim", 1) == 0
    if names := getattr(dtype, "names", None):
        return _Record((name, array[name]) for name in names) if is_scalar else iter(array)
    array = array if is_scalar else array[:limit]
    # tolist() would turn a datetime64 or timedelta64 into a count of nanoseconds.
    return (array.astype(str) if getattr(dtype, "kind", "") in ("M", "m") else array).tolist()
