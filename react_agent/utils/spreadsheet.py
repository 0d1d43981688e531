"""Write a CSV file in which a spreadsheet reads untrusted text as text."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

_MAX_CELL_CHARACTERS = 32_000  # Excel spills a longer one over the rows below.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[-=+@＝＋－＠]")
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def write_csv_file(file: Path, headings: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Quote every cell, and escape it against formula injection. A list is written as JSON."""
    # Excel needs the byte-order mark to read UTF-8.
    with file.open("w", encoding="utf-8-sig", errors="replace", newline="") as output:
        writer = csv.writer(output, quoting=csv.QUOTE_ALL)
        writer.writerows(map(_format_cell, row) for row in chain([headings], rows))


def _format_cell(value: Any) -> str:
    if isinstance(value, list):
        value = json.dumps(value, ensure_ascii=False)
    text = "" if value is None else str(int(value) if isinstance(value, bool) else value)
    if len(text) > _MAX_CELL_CHARACTERS:
        text = f"{text[:_MAX_CELL_CHARACTERS]}…"
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
