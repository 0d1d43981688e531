"""Find the tables in a grid of cells: their headers, notes, totals and data rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median_high

from react_agent.errors import ReactAgentError
from react_agent.readers.tables.columns import (
    CURRENCY,
    Cell,
    Column,
    build_columns,
    find_conventions,
    is_date,
    is_missing,
    parse_cell,
    parse_column,
)
from react_agent.readers.tables.table import Table, build_identifier, deduplicate_names
from react_agent.readers.tables.totals import TOTAL_LABEL, find_totals
from react_agent.utils.progress import track_progress
from react_agent.utils.redaction import mask_secrets
from react_agent.utils.text import shorten_text

type Row = list[Cell]

MAX_CELLS = 20_000_000
NO_HEADER = "No header row was found, so every row is data."
_SAMPLE_SIZE = 100


def check_size(name: str, row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_CELLS:
        raise ReactAgentError(
            f"{name} spans {row_count:,} rows and {column_count:,} columns, over the limit of "
            f"{MAX_CELLS:,} cells. Save only the range that you need."
        )


def has_values(row: Sequence[Cell]) -> bool:
    return any(map(parse_cell, row))


def _count_cells(row: Row) -> int:
    return len(row) - row.count("")


def _format_row(row: Row) -> str:
    return shorten_text(mask_secrets(" | ".join(str(cell) for cell in row if cell != "")), 160)


def _has_only_labels(row: Row) -> bool:
    return not any(parse_cell(cell) or is_missing(cell) for cell in row if cell != "")


def _is_header(row: Row, next_row: Row) -> bool:
    """Return whether `row` has only labels, or years or dates above values of another type."""

    def is_period(cell: Cell) -> bool:
        return is_date(cell) or bool(re.fullmatch(r"(19|20)\d\d", str(cell)))

    below = [b for a, b in zip(row, next_row, strict=False) if parse_cell(a)]
    are_periods = all(map(is_period, filter(parse_cell, row))) and not all(map(is_period, below))
    return _has_only_labels(row) or (are_periods and len(below) > 1)


def _is_units_row(row: Row, next_row: Row) -> bool:
    """Return whether `row` has only short labels, each in brackets or above a value."""
    row = ["" if is_missing(cell) else cell for cell in row]
    return _has_only_labels(row) and all(
        re.fullmatch(r"[(\[].*[)\]]", str(cell)) or (parse_cell(below) and len(str(cell)) < 12)
        for cell, below in zip(row, next_row, strict=True)
        if cell != ""
    )


def _find_header(rows: list[Row], gaps: set[int]) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    sample = rows[:_SAMPLE_SIZE]
    width = median_high(map(_count_cells, sample))
    is_data = [
        _count_cells(row) >= width and has_values(row) and not _is_header(row, next_row)
        for row, next_row in pairwise([*sample, []])
    ]
    is_typed = 2 * sum(map(has_values, sample)) >= len(sample)
    end = next((i for i, pair in enumerate(pairwise(is_data)) if all(pair)), len(sample) - 1)
    # Among rows of text, a header with an empty cell must not lose to the first full row.
    max_width = len(rows[0]) if is_typed else width // 2 + 1
    captions = {i - 1 for i in gaps if is_typed or _count_cells(rows[i - 1]) < width}
    captions |= {index for index, row in enumerate(sample) if str(row[0]).startswith("# ")}
    scores = {
        index: (min(_count_cells(row), max_width), index not in captions, -index)
        for index, row in enumerate(sample[: end or 1])
        if 2 * _count_cells(row) >= width
        and (_count_cells(row) > 1 or width == 1 or row[0] == "")
        and (_is_header(row, rows[index + 1] if index + 1 < len(rows) else []))
    }
    if scores:
        return max(scores, key=scores.__getitem__), True
    start = next(i for i, row in enumerate(sample) if _count_cells(row) >= min(width, 2))
    # A header may have a number among its labels: id, name, 2026.
    columns = zip(*sample[start : start + 6], strict=True)
    return start, not is_typed or any(
        top != "" and _has_only_labels([top]) and below and all(map(parse_cell, below))
        for top, *below in columns
    )


def iter_tables(
    label: str, grid: Sequence[Row], is_comma_separated: bool = False
) -> Iterator[Table]:
    """Yield each table in `grid`. Another one starts at a header after an empty row."""
    name, width = build_identifier(label, "table_1"), max(map(len, grid), default=0)
    check_size(name, len(grid), width)
    numbers = [number for number, row in enumerate(grid, 1) if _count_cells(row)]
    rows = [grid[number - 1] + [""] * (width - len(grid[number - 1])) for number in numbers]
    gaps = [i for i in range(1, len(rows)) if numbers[i] > numbers[i - 1] + 1]
    starts = [0]
    for gap in gaps if 2 * len(gaps) < len(rows) else []:  # not in a double-spaced file
        index = gap + (_count_cells(rows[gap]) == 1)  # skip a title
        if index + 1 < len(rows) and gap - starts[-1] > 2 and _has_only_labels(rows[index]):
            first, has_header = _find_header(rows[starts[-1] : gap][:_SAMPLE_SIZE], set())
            if (
                has_header
                and not str(rows[starts[-1] + first][0]).endswith(":")  # "Account:" is a caption
                and rows[index] != rows[starts[-1] + first]
                and _count_cells(rows[index]) >= max(2, _count_cells(rows[index + 1]))
                and all(map(has_values, (rows[gap - 1], rows[index + 1])))
            ):
                starts.append(gap)
    for start, end in pairwise([*starts, len(rows)] if rows else []):
        yield _build_table(name, rows[start:end], numbers[start:end], is_comma_separated)


def _build_table(name: str, rows: list[Row], numbers: list[int], is_comma_separated: bool) -> Table:
    """`numbers` are the rows' numbers in the file."""
    gaps = {i for i in range(1, len(rows)) if numbers[i] > numbers[i - 1] + 1}
    start, has_header = _find_header(rows, gaps)
    header: Row = rows[start] if has_header else [""] * len(rows[0])
    labels = [str(cell) for cell in header]
    if has_header and start and _count_cells(rows[start - 1]) > 1 and start not in gaps:
        labels = _join_headers(rows[start - 1], labels)
    first = start + has_header
    first += has_header and first + 1 < len(rows) and _is_units_row(rows[first], rows[first + 1])
    end = _find_footer(rows, first, gaps)
    # A column's name cannot hold a sentence, such as the first line of a sheet of remarks.
    is_prose = has_header and (first == end or max(map(len, labels)) > 60)
    outside = (*rows[: start + is_prose], *rows[start + has_header : first], *rows[end:])
    notes = [_format_row(row) for row in outside]
    warnings = [] if has_header else [NO_HEADER]
    if end < len(rows) and (end not in gaps or len(rows) - end > 3):
        warnings.append(f"Read as notes, not as data: everything from row {numbers[end]} on.")
    indexes = [index for index in range(first, end) if rows[index] != header]
    body = [rows[index] for index in indexes]
    progress = track_progress(header, "Parsing the table", "columns")
    columns_in_progress = zip(progress, zip(*body, strict=True), strict=False)
    parsed = [parse_column(cells) for _, cells in columns_in_progress] or [{} for _ in header]

    def report_rows(message: str, selection: Iterable[int]) -> None:
        if selection := sorted(selection):
            shown = (f"row {numbers[indexes[i]]} ({_format_row(body[i])})" for i in selection[-2:])
            more = f" and {len(selection) - 2} more" * (len(selection) > 2)
            warnings.append(f"{message}: {', '.join(shown)}{more}.")

    totals, suspects = find_totals(body, parsed)
    report_rows("Excluded as totals", totals)
    report_rows("Counted as data, but may be totals", suspects)
    header_width = max((i + 1 for i, label in enumerate(labels) if label), default=len(labels))
    overflow = [i for i, row in enumerate(body) if any(row[header_width:])]
    if len(overflow) < len(body):
        report_rows("More cells than the header, so values may be in the wrong column", overflow)
    data = [row for index, row in enumerate(body) if index not in totals]
    conventions = find_conventions(parsed)
    columns: list[Column] = []
    for index, label in enumerate(track_progress(labels, "Converting the table", "columns")):
        cells = [row[index] for row in data]
        if label or _count_cells(cells):
            identifier = build_identifier(mask_secrets(label), f"column_{len(columns) + 1}")
            columns += build_columns(
                identifier, cells, parsed[index], conventions, is_comma_separated, warnings.append
            )
    names = deduplicate_names(column.name for column in columns)
    columns = [replace(c, name=unique) for c, unique in zip(columns, names, strict=True)]
    return Table(name, tuple(columns), tuple(notes), (*warnings, *_iter_grouping_warnings(columns)))


def _iter_grouping_warnings(columns: list[Column]) -> Iterator[str]:
    for column in columns:
        labels = list(filter(None, column.values)) if column.type in ("TEXT", "DATE") else []
        if all(map(CURRENCY.fullmatch, distinct := set(labels))) and len(distinct) > 1:
            yield f"Column {column.name} has several currencies, which a sum must not mix."
        # A pivot table labels only the first row of each group.
        is_sparse = 1 < len(labels) == len(distinct) <= len(column.values) * 2 / 3
        if column is columns[0] and is_sparse and column.values[0]:
            yield f"Column {column.name} is NULL in rows that may belong to the value above."


def _join_headers(upper: Row, labels: list[str]) -> list[str]:
    """Prefix repeated and empty labels with the cell that spans them in the row above."""
    groups = [str(upper[0])]
    for cell in upper[1:]:
        groups.append(str(cell) or groups[-1])
    return [
        f"{group} {label}" if label and labels.count(label) > 1 else label or str(cell)
        for group, cell, label in zip(groups, upper, labels, strict=True)
    ]


def _find_footer(rows: list[Row], start: int, gaps: set[int]) -> int:
    """Return the index of the first note below the data, which begins at `start`."""
    if start >= len(rows) or (width := median_high(map(_count_cells, rows[start:][:100]))) == 1:
        return len(rows)
    end = len(rows)
    for index in range(len(rows) - 1, start, -1):
        first, *others = (cell for cell in rows[index] if cell != "")
        is_caption = bool(re.search(r"^[*#]|:( |$)|(\S+ ){4}", str(first)))
        if parse_cell(first) or (others and not (str(first).endswith(":") and width > 2)):
            break
        if others and TOTAL_LABEL.search(str(first)):
            break
        if is_caption or index in gaps or parse_cell(rows[start][rows[index].index(first)]):
            end = index
    return end
