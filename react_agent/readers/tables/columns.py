"""Type a column from cells as people write them. An ambiguous column stays text."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice

from react_agent.utils.redaction import mask_secrets
from react_agent.utils.text import shorten_text

type Cell = str | Decimal  # a Decimal is a workbook's own number, which needs no parsing
type Value = Decimal | datetime
# A cell's value under each of two conventions (point or comma; month or day first), and its unit or
# time zone.
type Parsed = tuple[Value | None, Value | None, str]

_MISSING = re.compile(
    r"(?i)[$€£]?\s*[-\u2013\u2014?.]*\s*€?|#?n[/.]?a\.?|nan|null|none|\\N|#[A-Z/0]+[!?]"
)
CURRENCY = re.compile(
    r"[A-Z]{0,2}\$|[€£¥￥₹₽₩₺₪₫฿₱₴円元]|zł|Kč|kr\.?|Ft|Fr\.|Rs\.?"
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|SGD|HKD"
)
_NUMBER = re.compile(
    rf"([-+(]?) ?({CURRENCY.pattern})? ?([-(]?) ?([.,]?\d(?:[\d.,' ]{{0,40}}\d)?)"
    rf"(e[-+]?\d\d?|E[-+]\d\d?)? ?([-)]?) ?({CURRENCY.pattern}|%|kg|km|kWh|lbs?)?(\)?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ") | {
    code + 0xFEE0: code
    for code in range(0x21, 0x7F)  # full-width forms
}
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(\.\d\d?)?")
_DIGITS = {
    mark: re.compile(
        rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:[{group}' ]\d{{2,3}}){{0,3}}[{group}' ]\d{{3}})?"
        rf"(?:[{mark}](\d+))?"
    )
    for mark, group in (".,", ",.")
}
_DATE = re.compile(
    r"(?:[A-Za-z]{3,9},? )??(\d{1,4}|[A-Za-z]{3,9})(?:st|nd|rd|th)?([-/. 年]) ?"
    r"(\d\d?|[A-Za-z]{3,9})(?:st|nd|rd|th)?[-/., 月]{1,2}(\d{1,4})日?"
    r"(?:(?:T|,? )(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d+))?)? ?([AaPp][Mm])?"
    r" ?(?:Z|UTC|\+00:?00|((?:GMT|UTC)?[-+]\d\d:?\d\d|[A-Z]{2,3}T))?)?"
)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_SAMPLE_SIZE = 200
_MAX_SCALE = 12  # decimal places; leaves DECIMAL(38) the digits for sums and products


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # in SQL
    values: tuple[str, ...]  # as SQL casts them from text; "" is NULL
    unit: str = ""


def round_float(value: float) -> Decimal:
    """Keep a spreadsheet's 15 significant digits; the rest is binary rounding error."""
    return Decimal(f"{value:.15g}")


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and len(cell) < 12 and bool(_MISSING.fullmatch(cell))


def parse_cell(cell: Cell) -> Parsed | None:
    """Return None unless `cell` is a number or a date."""
    if isinstance(cell, Decimal):
        return cell, cell, ""
    if match := _PLAIN_NUMBER.fullmatch(cell):
        return (number := Decimal(cell)), None if match[1] else number, ""
    if len(cell) > 60:
        return None
    text = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    parsed = _parse_date(text) or _parse_number(text)
    return parsed if parsed and parsed[:2] != (None, None) else None


def is_number(cell: Cell) -> bool:
    return any(isinstance(value, Decimal) for value in parse_cell(cell) or ())


def is_date(cell: Cell) -> bool:
    return any(isinstance(value, datetime) for value in parse_cell(cell) or ())


def _parse_number(text: str) -> Parsed | None:
    if not (match := _NUMBER.fullmatch(text)) or re.fullmatch(r"\+[\d ]{9,}", text):  # a phone
        return None
    start, prefix, inner_start, digits, exponent, inner_end, suffix, end = match.groups("")
    if (sign := _SIGNS.get(start + inner_start + inner_end + end)) is None:
        return None
    values: list[Decimal | None] = []
    for pattern in _DIGITS.values():
        if parts := pattern.fullmatch(digits):
            whole = re.sub(r"\D", "", parts[1] or "0")
            value = Decimal(f"{sign}{whole}.{parts[2] or ''}{exponent}")
            values.append(round_float(float(value)) if len(parts[2] or "") > _MAX_SCALE else value)
        else:
            values.append(None)
    return values[0], values[1], prefix or suffix


def _parse_date(text: str) -> Parsed | None:
    if not (match := _DATE.fullmatch(text)):
        return None
    first, separator, second, third, hour, minute, seconds, fraction, meridiem, zone = match.groups(
        ""
    )
    hours = int(hour or 0) % 12 + 12 * (meridiem.lower() == "pm") if meridiem else int(hour or 0)
    time = hours, int(minute or 0), int(seconds or 0), int(fraction[:6].ljust(6, "0"))

    def build_date(year: str, month: str, day: str) -> datetime | None:
        if len(year) == 2 and (separator != "." or len(month) == len(day) == 2):  # not 1.2.10
            year = ("19" if year > "68" else "20") + year
        with suppress(ValueError):
            if len(year) == 4 and year > "1000":
                return datetime(int(year), int(_MONTHS.get(month.lower(), month)), int(day), *time)
        return None

    if len(first) == 4 and first.isdigit():
        return (date := build_date(first, second, third)), date, zone
    month_first, day_first = build_date(third, first, second), build_date(third, second, first)
    if first.isalpha() or second.isalpha() or separator == ".":  # 1.2.2026 is day first everywhere
        return (date := day_first or month_first), date, zone
    return month_first, day_first, zone


def parse_column(cells: Iterable[Cell]) -> dict[Cell, Parsed]:
    """Parse each distinct cell. Returns nothing for a column that is mostly text."""
    distinct = dict.fromkeys(cells)
    sample = [cell for cell in islice(distinct, _SAMPLE_SIZE) if not is_missing(cell)]
    if 2 * sum(parse_cell(cell) is not None for cell in sample) < len(sample):
        return {}
    return {cell: parsed for cell in distinct if (parsed := parse_cell(cell))}


def list_conventions(parsed: Iterable[Parsed]) -> list[int]:
    """Return the indexes in `Parsed` that read every cell."""
    rows = list(parsed)
    return [index for index in (0, 1) if all(row[index] is not None for row in rows)]


def find_conventions(columns: Iterable[Mapping[Cell, Parsed]]) -> dict[type, set[int]]:
    """Return the conventions that a table's unambiguous columns use, for numbers and for dates."""
    conventions: dict[type, set[int]] = {Decimal: set(), datetime: set()}
    for column in columns:
        if len(indexes := list_conventions(column.values())) == 1:
            conventions[type(next(iter(column.values()))[indexes[0]])].update(indexes)
    return conventions


def quote_cells(cells: Iterable[Cell], limit: int = 3) -> str:
    texts = (shorten_text(mask_secrets(str(cell)), 40) for cell in islice(cells, limit))
    return ", ".join("'" + text.replace("'", "''") + "'" for text in texts)


def build_columns(
    name: str,
    cells: Sequence[Cell],
    parsed: Mapping[Cell, Parsed],
    conventions: Mapping[type, set[int]],
    is_comma_separated: bool,
    report: Callable[[str], None],
) -> list[Column]:
    """Return the typed column, then one for the words among its values, if it has any."""

    def keep_text(reason: str = "") -> list[Column]:
        if reason:
            report(f"Column {name} stays text, because {reason}.")
        return [Column(name, "TEXT", tuple(map(str, cells)))]

    distinct = dict.fromkeys(cells) if parsed else {}
    if not (values := {cell: parsed[cell] for cell in distinct if cell in parsed}):
        return keep_text()
    words = dict.fromkeys(c for c in distinct if c not in values and not is_missing(c))
    if malformed := [word for word in words if re.search(r"\d", str(word))]:
        is_code = all(str(word).isdigit() for word in malformed)
        return keep_text("" if is_code else f"it has values such as {quote_cells(malformed)}")
    indexes = list_conventions(values.values())
    if not indexes or len(types := {type(row[indexes[0]]) for row in values.values()}) > 1:
        examples = {(type(a), type(b)): cell for cell, (a, b, _) in values.items()}
        return keep_text(f"it mixes formats ({quote_cells(examples.values())})")
    value_type, units = types.pop(), {row[2] for row in values.values()}
    if value_type is datetime and len(units) > 1:
        report(f"Column {name} has local times, without their differing time zones.")
        units = {""}
    if len(units if "%" in units else units - {""}) > 1:
        return keep_text(f"it mixes units ({quote_cells(sorted(units))})")
    unit = max(units)
    if len(indexes) == 2 and (unclear := [c for c, row in values.items() if row[0] != row[1]]):
        indexes = list(conventions[value_type])
        # Where commas separate fields, or amounts are in these currencies, 1,234 is a thousand.
        if value_type is Decimal and not indexes and "," in str(unclear[0]):
            indexes = [0] if is_comma_separated or unit in ("$", "£", "¥", "₹") else []
        if len(indexes) != 1:
            readings = " or ".join(_format_values(values[unclear[0]][:2])[1])
            return keep_text(f"{quote_cells(unclear, 1)} is ambiguous: {readings}")
    sql_type, texts = _format_values([row[:2][indexes[0]] for row in values.values()])
    text_by_cell = dict(zip(values, texts, strict=True))
    column = Column(name, sql_type, tuple([text_by_cell.get(cell, "") for cell in cells]), unit)
    if not words:
        return [column]
    report(f"Column {name} is NULL where the file has words ({quote_cells(words)}).")
    return [column, Column(f"{name}_text", "TEXT", tuple(str(c) * (c in words) for c in cells))]


def _format_values(values: Sequence[Value | None]) -> tuple[str, list[str]]:
    """Return the SQL type that holds `values` exactly, and their text."""
    if dates := [value for value in values if isinstance(value, datetime)]:
        texts = [date.isoformat(" ").removesuffix(" 00:00:00") for date in dates]
        return "DATE" if max(map(len, texts)) == 10 else "TIMESTAMP", texts
    texts = [f"{value:f}" for value in values]
    scale = max(len(text.partition(".")[2]) for text in texts)
    if scale > _MAX_SCALE or max(len(text.partition(".")[0]) for text in texts) > 18:
        return "DOUBLE", texts
    return f"DECIMAL(38,{scale})" if scale else "BIGINT", texts
