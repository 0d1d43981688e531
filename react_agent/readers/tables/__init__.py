"""Read delimited text as tables, which the model queries with SQL."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath

from react_agent.errors import ReactAgentError
from react_agent.readers.tables.columns import parse_cell
from react_agent.readers.tables.layout import NO_HEADER, Row, has_values, iter_tables
from react_agent.readers.tables.table import Table, render_tables

__all__ = ["Table", "read_delimited", "read_rows", "render_tables"]

_DELIMITERS = "\t;|,"  # on a tie, the one that is rarest inside a cell


def read_delimited(name: str, text: str, is_declared: bool) -> tuple[Table, ...]:
    """Return the tables in `text`. Unless it `is_declared` as CSV, it must clearly be one."""
    text = text.removeprefix("\ufeff").rstrip("\x1a").replace("\0", "")
    if directive := re.match(r'(?i)"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', text):
        delimiter, text = directive[1], text[directive.end() :]
    else:
        delimiter, is_table = _detect_delimiter(text)
        if not (is_declared or is_table):
            return ()
    try:
        grid = _split_rows(text, delimiter)
    except csv.Error as error:
        if is_declared:
            raise ReactAgentError(f"{name} is not valid CSV: {error}. Check its quotes.") from None
        return ()
    if '="' in text:  # the way that exports protect a code's leading zeros from Excel
        grid = [[re.sub(r'^="(.*)"$', r"\1", str(cell)) for cell in row] for row in grid]
    tables = tuple(iter_tables(PurePath(name).stem, grid, is_comma_separated=delimiter == ","))
    return tables if is_declared or all(NO_HEADER not in t.warnings for t in tables) else ()


def read_rows(name: str, text: str) -> tuple[Table, ...]:
    """Return the tables in `text` whose rows are in the readers' notation, `| a | b |`."""
    grid: list[Row] = [
        [
            cell.strip().replace(r"\|", "|")
            for cell in re.split(r"(?<!\\)\|", line.removeprefix("|"))
        ]
        for line in text.splitlines()
    ]
    has_rows = any(len(row) > 2 for row in grid)
    return tuple(iter_tables(PurePath(name).stem, grid)) if has_rows else ()


def _split_rows(text: str, delimiter: str) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()
    with suppress(csv.Error):
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        return [[cell.strip() for cell in row] for row in rows]
    # A stray quote ("Big" box) is harmless unless it swallows the end of its line.
    quote = None if delimiter == "\t" else '"'  # TSV is rarely quoted
    lines = [line.rstrip("\r\n") + "\n" for line in lines]
    grid: list[Row] = []
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar=quote):
        if any("\n" in cell for cell in row):
            raise csv.Error(f"row {len(grid) + 1} has an unbalanced quote")
        grid.append([cell.strip() for cell in row])
    return grid


def _detect_delimiter(text: str) -> tuple[str, bool]:
    """Return the delimiter that splits most lines alike, and whether `text` is clearly a table."""
    lines = [line for line in text[:100_000].splitlines(keepends=True)[:200] if line.strip()]
    if lines[1:] and "," not in lines[0] and all(parse_cell(x.strip()) for x in lines[1:]):
        return "\t", False  # a single column, whose commas are inside numbers
    scores: dict[str, tuple[bool, bool, int]] = {}
    clear: set[str] = set()
    for delimiter in _DELIMITERS:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        for width, count in Counter(len(row) for row in rows if len(row) > 1).most_common(1):
            filled = [row for row in rows if len(row) == width and sum(map(bool, row)) > 1]
            header, *body = filled or [[]]
            # Account details above the header may have as many fields as the data.
            are_values = map(has_values, filled[:10])
            has_header = not has_values(header) or (False, True) in pairwise(are_values)
            scores[delimiter] = 2 * count >= len(rows), has_header, count
            is_regular = len(body) > 1 and len(rows) - count <= min(len(rows) // 10 + 3, count / 2)
            are_labels = not any(re.search(r'[{}<>="]|\d:\d|.{41}|(\S+ ){5}', c) for c in header)
            has_data = 2 * sum(map(has_values, body)) > len(body)
            if is_regular and are_labels and (has_data or (width > 2 and ", " not in lines[0])):
                clear.add(delimiter)
    best = max(scores, key=scores.__getitem__, default=",")
    return best, best in clear and best != "|"  # a Markdown table is text
