"""What the model gets for tables: their description, and the tool that runs SQL on them."""

import json
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

from react_agent.errors import ToolError
from react_agent.readers.tables.columns import Column, quote_cells
from react_agent.readers.tables.table import Table, format_row, format_table, index_by_name
from react_agent.retrieval.excerpts import Excerpt
from react_agent.tools.definition import Sourced, Tool
from react_agent.utils.redaction import mask_secrets
from react_agent.utils.text import replace_surrogates, shorten_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

QUERY_TIMEOUT = 20.0
MAX_RESULT_ROWS, MAX_RESULT_CHARACTERS = 50, 3000
_MAX_WHOLE_ROWS, _MAX_WHOLE_CHARACTERS = 20, 1500
_MAX_DESCRIPTION_CHARACTERS = 4000  # beyond it, tables are only named
_SAMPLE_ROWS, _MAX_DISTINCT_VALUES, _MAX_NOTES = 3, 12, 6
_HINT = "Put text in single quotes. Filter a DATE with year(), month() or 'YYYY-MM-DD'."
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # else a table name can refer to a Python variable
    "temp_directory": "",
    "memory_limit": "1GB",
    "default_collation": "nocase",  # 'overdue' finds 'Overdue'
}


def _describe_column(column: Column, show_values: bool) -> str:
    text = f"{column.name} {column.type.partition('(')[0]}" + f" in {column.unit}" * bool(
        column.unit
    )
    if show_values and column.type in ("TEXT", "DATE", "TIMESTAMP"):
        values = sorted(set(column.values) - {""})
        if values and column.type != "TEXT":
            return f"{text} ({values[0][:10]} to {values[-1][:10]})"
        if 0 < len(values) <= _MAX_DISTINCT_VALUES:
            return f"{text} ({quote_cells(values, _MAX_DISTINCT_VALUES)})"
    return text


def _describe_schema(name: str, table: Table, show_values: bool = True) -> str:
    columns = ", ".join(_describe_column(column, show_values) for column in table.columns)
    return f"Table {name}, {table.row_count} rows: {columns}"


def is_shown_whole(table: Table) -> bool:
    text = format_table(table, _MAX_WHOLE_ROWS)
    return table.row_count <= _MAX_WHOLE_ROWS and len(text) <= _MAX_WHOLE_CHARACTERS


def describe_tables(tables: Iterable[Table]) -> str:
    """Return each table's schema and first rows; a small table is shown whole."""
    sections: list[str] = []
    for name, table in index_by_name(tables).items():
        if sum(map(len, sections)) > _MAX_DESCRIPTION_CHARACTERS:
            sections.append(f"Table {name}, {table.row_count} rows: see DESCRIBE {name}")
            continue
        if not table.row_count:
            sections.append(_truncate(f"{name} has only text: {' / '.join(table.notes)}"))
            continue
        is_whole = is_shown_whole(table)
        lines = [_describe_schema(name, table, show_values=not is_whole)]
        if table.notes:
            omitted = len(table.notes) - _MAX_NOTES
            more = f" ({omitted} more lines not shown)" * (omitted > 0)
            lines.append(f"Text outside the table: {' / '.join(table.notes[:_MAX_NOTES])}{more}")
        lines += [*table.warnings, "All rows:" if is_whole else "First rows:"]
        lines.append(
            format_table(table, _MAX_WHOLE_ROWS)
            if is_whole
            else format_table(table, _SAMPLE_ROWS, 60)
        )
        sections.append("\n".join(map(_truncate, lines)))
    return "\n\n".join(sections)


def mask_table(table: Table) -> Table:
    """Return `table` with the secrets in its text columns masked. The rest is masked on reading."""

    def mask_column(column: Column) -> Column:
        if column.type != "TEXT" or mask_secrets(text := "\n".join(column.values)) == text:
            return column
        return replace(column, values=tuple(map(mask_secrets, column.values)))

    return replace(table, columns=tuple(map(mask_column, table.columns)))


def build_query_tool(tables: Iterable[Table]) -> Tool:
    return Tool(_Database(index_by_name(tables)).query_table, read_only=True)


class _Database:
    """An in-memory DuckDB database, created by the first query."""

    def __init__(self, tables: dict[str, Table]) -> None:
        self._tables = tables
        self._connection: DuckDBPyConnection | None = None
        self._lock = threading.Lock()

    def _open_cursor(self) -> DuckDBPyConnection:
        import duckdb

        with self._lock:
            if self._connection is None:
                connection = duckdb.connect(config=_CONFIG)
                for name, table in self._tables.items():
                    # One JSON array for each column: binding Python values is far slower.
                    arrays = [json.dumps(c.values, ensure_ascii=False) for c in table.columns]
                    sources = (
                        f"""unnest(from_json(?, '["TEXT"]')) c{i}""" for i in range(len(arrays))
                    )
                    casts = (
                        f"""nullif(c{i}, '')::{c.type} "{c.name}" """
                        for i, c in enumerate(table.columns)
                    )
                    connection.execute(
                        f'CREATE TABLE "{name}" AS SELECT {", ".join(casts)} '
                        f"FROM (SELECT {', '.join(sources)})",
                        [replace_surrogates(array) for array in arrays],
                    )
                connection.execute("SET enable_progress_bar = false; SET lock_configuration = true")
                self._connection = connection
            return self._connection.cursor()

    def query_table(self, sql: str) -> str:
        """Run one SQL SELECT (DuckDB) on the attached tables.

        Use it for every sum, count, ranking or lookup in them.
        """
        return Sourced(self._run_query(sql), excerpts=(Excerpt("", is_query=True),))

    def _run_query(self, sql: str) -> str:
        import duckdb

        with closing(self._open_cursor()) as cursor:
            timer = threading.Timer(QUERY_TIMEOUT, cursor.interrupt)
            timer.daemon = True
            timer.start()
            try:
                statements = cursor.extract_statements(replace_surrogates(sql))
                if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                    raise ToolError("sql must be exactly one SELECT statement.")
                relation = cursor.sql(statements[0]).limit(MAX_RESULT_ROWS + 1)
                names, rows = relation.columns, relation.fetchall()
            except duckdb.InterruptException:
                raise ToolError(f"The query exceeded the {QUERY_TIMEOUT:g} s timeout.") from None
            except duckdb.Error as error:
                message = shorten_text(mask_secrets(str(error)).partition("\n")[0], 300)
                raise ToolError(f"{message}\n{self._describe_schemas(False)}\n{_HINT}") from None
            finally:
                timer.cancel()
        if all(value is None for row in rows for value in row):
            problem = "The result is NULL: no value matched." if rows else "No rows matched."
            return f"{problem} Check the filter against:\n{self._describe_schemas(True)}"
        text = _format_result(names, rows)
        if rows == [(0,)]:
            text += (
                f"\nIf 0 is unexpected, check the filter against:\n{self._describe_schemas(True)}"
            )
        return text

    def _describe_schemas(self, show_values: bool) -> str:
        text = "\n".join(_describe_schema(*item, show_values) for item in self._tables.items())
        return _truncate(text)


def _truncate(text: str) -> str:
    return text[:MAX_RESULT_CHARACTERS] + "…" * (len(text) > MAX_RESULT_CHARACTERS)


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # omit binary rounding error
    return "NULL" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)


def _format_result(names: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [_truncate(format_row(names))]
    for row in rows[:MAX_RESULT_ROWS]:
        if sum(map(len, lines[1:])) > MAX_RESULT_CHARACTERS:
            break
        lines.append(_truncate(mask_secrets(format_row(map(_format_value, row)))))
    if (row_count := len(lines) - 1) < len(rows):
        lines.append(
            f"[Only the first {row_count} rows are shown. Use SUM, COUNT or GROUP BY to cover all.]"
        )
    return "\n".join(lines)
