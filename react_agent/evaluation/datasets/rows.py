"""Parse a question file into rows with line numbers, and map its headings to fields."""

import csv
import io
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from react_agent.errors import ReactAgentError
from react_agent.utils.text import read_text_file

MAX_FILE_BYTES = 200_000_000
COLUMNS = {
    "question": ("question", "questions", "input", "prompt", "query", "problem", "q"),
    "answer": ("answer", "answers", "expected", "expectedanswer", "target", "gold", "a"),
    "aliases": ("aliases", "alias", "possibleanswers"),
    "id": ("id", "questionid"),
    "set": ("set", "category"),
    "expected_calls": ("expectedcalls",),
    "tools": ("tools",),
}
THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_AMBIGUOUS_QUANTITY = re.compile(rf"[$€£¥]? ?{THOUSANDS_OR_DECIMALS.pattern}\s?[^\d\s]*")

_FIELD_BY_SPELLING = {
    spelling: name for name, spellings in COLUMNS.items() for spelling in spellings
}
# Short names are too close to unrelated ones: "idx" is not a typo for "id".
_SUGGESTIONS = {
    spelling: name for spelling, name in _FIELD_BY_SPELLING.items() if len(spelling) > 4
}
_SUGGESTIONS |= dict.fromkeys(("calls", "toolcalls", "expectedtools"), "expected_calls")
_SUGGESTIONS |= {"expectedtoolcalls": "expected_calls", "functions": "tools"}
# The model is sent only the question, so options in these columns would be lost.
_OPTION_COLUMN = re.compile(r"(?:answer)?(?:choices?|options?)[a-e\d]?")
_JSON_SEPARATOR = re.compile(r"[\s,\[\]]*")
_JSON_WRAPPER = re.compile(r'\s*\{\s*"(?:data|questions|rows|examples)"\s*:\s*\[')

Rows = Iterator[tuple[int, Any]]  # each with the line it starts on


class RowError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


def read_file_rows(file: Path) -> Rows:
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise ReactAgentError(f"{file} is not a text file. Save it as CSV first.")
    text = read_text_file(file, MAX_FILE_BYTES)
    is_json = re.match(r"\s*(?:\{|\[\s*[{\]])", text) or file.suffix.lower().startswith(".json")
    return _parse_json_rows(text) if is_json else _parse_table_rows(text)


def get_field(heading: str) -> str | None:
    return _FIELD_BY_SPELLING.get(_normalize_heading(heading))


def is_option_column(heading: str) -> bool:
    return bool(_OPTION_COLUMN.fullmatch(_normalize_heading(heading)))


@lru_cache(maxsize=1024)
def suggest_field(heading: str) -> str | None:
    """Return the field for which an unknown `heading` may be a typo."""
    matches = get_close_matches(_normalize_heading(heading), _SUGGESTIONS, 1, 0.8)
    return _SUGGESTIONS[matches[0]] if matches else None


def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.lower())


def _parse_json_rows(text: str) -> Rows:
    """Yield each object of JSON Lines or a JSON array, with its line number."""
    decoder = json.JSONDecoder(strict=False, parse_float=Decimal)
    position, end, line = 0, len(text), 1
    if wrapper := _JSON_WRAPPER.match(text):
        position, end, line = wrapper.end(), text.rfind("]"), 1 + wrapper[0].count("\n")
    while (separator := _JSON_SEPARATOR.match(text, position)) and separator.end() < end:
        line += separator[0].count("\n")
        try:
            row, position = decoder.raw_decode(text, separator.end())
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large")
            raise RowError(line, f"this is not valid JSON ({reason}). Fix the row.") from None
        yield line, row
        line += text.count("\n", separator.end(), position)


def _parse_table_rows(text: str) -> Rows:
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, headings = _find_header(lines)
    for heading in headings:
        if get_field(heading) and headings.count(heading) > 1:
            raise RowError(start, f"two columns are named {heading!r}. Rename or remove one.")
    read_records = partial(csv.reader, lines[start:], delimiter=delimiter, skipinitialspace=True)
    reader = read_records(strict=True)
    if delimiter == "\t":
        try:
            list(read_records(strict=True))
        except csv.Error:  # Spreadsheets quote TSV as they do CSV. In plain TSV, a quote is text.
            reader = read_records(quoting=csv.QUOTE_NONE)
    line = start + 1
    try:
        for cells in reader:
            if any(
                delimiter == "\t" and "\t" in cell and re.search("[\r\n]", cell) for cell in cells
            ):
                raise RowError(line, "a quoted cell spans several rows. Check its quotes.")
            if any(map(str.strip, cells[len(headings) :])):
                fix = f"Put quotes around text that has a {delimiter!r} in it."
                raise RowError(line, f"there are more cells than headings. {fix}")
            if any(map(str.strip, cells)) and list(map(get_field, cells)) != list(
                map(get_field, headings)
            ):
                row = dict(zip(headings, cells, strict=False))
                yield line, _reject_ambiguous_number(line, row) if delimiter == ";" else row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise RowError(line, f"this is not valid CSV ({error}). Check its quotes.") from None


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, delimiter and headings. Title rows may precede it."""
    candidates = []
    for index, line in enumerate(lines[:20]):
        for delimiter in ",\t;|":
            reader = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            headings = next(reader, [])
            while headings and not headings[-1].strip():
                headings.pop()
            fields = set(map(get_field, headings))
            if "question" in fields and fields & {"answer", "expected_calls"}:
                return index + 1, delimiter, headings
            if any(
                (get_field(heading) or suggest_field(heading)) == "question" for heading in headings
            ):
                candidates.append((index + 1, delimiter, headings))
    if not candidates:
        raise RowError(1, "there is no header row. Add one that names question and answer.")
    return max(candidates, key=lambda header: len(header[2]))


def _reject_ambiguous_number(line: int, row: dict[str, str]) -> dict[str, str]:
    """Reject an answer such as 1.234 in a semicolon file, whose locale may use a decimal comma."""
    for heading, cell in row.items():
        if get_field(heading) == "answer" and _AMBIGUOUS_QUANTITY.fullmatch(cell.strip()):
            fix = "Write it with no thousands mark, or with a fourth decimal."
            raise RowError(line, f"{cell} could be thousands or decimals. {fix}")
    return row
