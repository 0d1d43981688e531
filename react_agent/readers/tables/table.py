"""A typed table, its SQL names and its text form."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from react_agent.readers.tables.columns import Column
from react_agent.utils.redaction import mask_secrets
from react_agent.utils.text import shorten_text

# DuckDB's keywords that cannot name a column without quotes.
_KEYWORDS = """all analyse analyze and anti any array as asc asof asymmetric at authorization
binary both by case cast check collate collation column columns concurrently constraint create
cross default deferrable desc describe distinct do else end except false fetch for foreign freeze
from full generated glob group having ilike in initially inner intersect into is isnull join lambda
lateral leading left like limit map natural not notnull null offset on only or order outer overlaps
pivot pivot_longer pivot_wider placing positional primary qualify references returning right select
semi show similar some struct summarize symmetric table tablesample then to trailing true try_cast
tuple union unique unpack unpivot using variadic verbose when where window with"""
_SYMBOL_NAMES = str.maketrans({"%": " percent ", "€": " eur ", "£": " gbp ", "$": " dollars "})
_RESERVED = frozenset(_KEYWORDS.split())


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()  # the text above and below the table
    warnings: tuple[str, ...] = ()  # what was excluded or is ambiguous

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Invert `dataclasses.asdict`, also after a round trip through JSON."""
        columns = tuple(Column(**c | {"values": tuple(c["values"])}) for c in fields["columns"])
        return cls(fields["name"], columns, tuple(fields["notes"]), tuple(fields["warnings"]))

    @property
    def row_count(self) -> int:
        return len(self.columns[0].values)


def build_identifier(text: str, default: str) -> str:
    """Return a name that SQL takes without quotes."""
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text.casefold()))
    text = unicodedata.normalize("NFC", text.translate(_SYMBOL_NAMES))
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text[:60]).split()
    name = "_".join(words) or default
    return f"{default[0]}_{name}" if name[0].isdigit() else name + "_" * (name in _RESERVED)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    counts: dict[str, int] = {}
    for name in names:
        unique = name
        while unique in counts:
            counts[name] += 1
            unique = f"{name}_{counts[name]}"
        counts[unique] = 1
    return list(counts)


def index_by_name(tables: Iterable[Table]) -> dict[str, Table]:
    distinct = list(dict.fromkeys(tables))
    return dict(zip(deduplicate_names(table.name for table in distinct), distinct, strict=True))


def format_row(cells: Iterable[str], max_cell_length: int = 0) -> str:
    if max_cell_length:
        cells = (shorten_text(mask_secrets(cell), max_cell_length) for cell in cells)
    return " | ".join(cell.replace("\n", " ").replace("|", r"\|") for cell in cells)


def format_table(table: Table, row_count: int, max_cell_length: int = 0) -> str:
    rows = islice(zip(*(column.values for column in table.columns), strict=True), row_count)
    header = format_row(column.name for column in table.columns)
    return "\n".join([header, *(format_row(row, max_cell_length) for row in rows)])


def render_tables(tables: Iterable[Table]) -> str:
    """Return the whole content of `tables` as text."""
    return "\n\n".join(
        "\n".join([f"Table {name}", *t.notes, *t.warnings, format_table(t, t.row_count)])
        for name, t in index_by_name(tables).items()
    )
