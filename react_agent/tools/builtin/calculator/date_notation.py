"""Replace date and time literals with names, and date phrases with expressions.

This runs before numbers are tokenized, so that a date is never evaluated as a subtraction.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cache, partial
from typing import Any

from react_agent.errors import ToolError
from react_agent.tools.builtin.calculator import dates
from react_agent.tools.builtin.calculator.dates import UNITS, WEEKDAYS, ClockTime
from react_agent.tools.builtin.calculator.notation import CURRENCIES

# One letter is never a unit, since "2h" is a product.
_ABBREVIATIONS = {"yr": "years", "wk": "weeks", "hr": "hours", "min": "minutes", "sec": "seconds"}
_SINGULAR_UNITS = {unit[:-1]: unit for unit in UNITS} | _ABBREVIATIONS
_UNIT_NAMES = {
    word + plural: unit for word, unit in _SINGULAR_UNITS.items() for plural in ("s", "")
}
# Maps each token that may follow a value to the function that it applies.
SUFFIXES = {
    **_UNIT_NAMES,
    **{f".{name}": name for name in ("year", "month", "day")},
    ".days": "_days",
    ".total_seconds()": "_total_seconds",
    ".date()": "date",
    ".weekday()": "weekday",
}

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_compile: Callable[[str], re.Pattern[str]] = partial(re.compile, flags=re.IGNORECASE)
# Every date literal and phrase contains one of these. The patterns below are slow to compile, so
# they are strings, compiled only for a formula that matches this.
_DATE_MARKER = _compile(
    r"[-/.]\d\d?[-/.]\d|(?<![\d.])0\d|:|\d ?[ap]\.?m|\d(?:st|nd|rd|th)| (?:in|to) |"
    + "|".join([*_SINGULAR_UNITS, *(name[:3] for name in _MONTHS), "date|time|delta|iso|now|noon"])
)
_START, _END = rf"(?<![\w.:{CURRENCIES}])", r"(?![\w:]|\.\d)"
_UNIT = rf"(?:{'|'.join(_UNIT_NAMES)})\b"
_MONTH_NAME = rf"(?:sept|{'|'.join(f'{name}|{name[:3]}' for name in _MONTHS)})\b"
_MONTH = rf"(?P<month>{_MONTH_NAME})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = rf"(?:\b(?P<weekday>{'|'.join(f'{name}|{name[:3]}' for name in WEEKDAYS)}),? )?"
_NAMED_DATES = [
    _WEEKDAY + _START + form + _END
    for form in (
        rf"{_MONTH} {_DAY}(?:, ?| )(?P<year>\d{{3,4}})",
        rf"{_DAY}(?: of | |-){_MONTH}(?:, | |-)(?P<year>\d{{3,4}})",
        rf"(?P<year>\d{{4}})[ -]{_MONTH}[ -]{_DAY}",
    )
]
_NUMERIC_DATE = (
    rf"{_START}(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{{4}})(?:T(?=\d)|{_END})"
)
_SHORT_YEAR = _START + r"(?:[12]?\d|3[01])([-/])(?:[12]?\d|3[01])\1\d\d" + _END
_PARTIAL_DATE = (
    rf"\d ?[-/] ?0\d{_END}|{_START}0\d ?[-/] ?\d|{_START}\d+ ?(?:of )?{_MONTH_NAME}"
    rf"|\b{_MONTH_NAME}\.? \d|\d(?:st|nd|rd|th)\b(?: of)? [a-z]{{3}}"
)
_DATE_CONTEXT = rf"\b(?:today|tomorrow|yesterday|now|weekday|_date|{_UNIT})|\d:\d"
_TIME = (
    _START + r"(?P<hour>\d\d?)(?=:| ?[ap]\.?m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)?"
    r"(?: ?(?P<meridiem>[ap])\.?m\b\.?|(?<=:\d\d))" + _END
)
_DATE_NAME = r"\b(?P<date>_date\d+|today|tomorrow|yesterday)\b"
_ZONE = r"(?:[a-z]+(?:/[a-z]\w*(?:-[a-z]+|[-+]\d\d?\b)*)+|utc\b|(?-i:[A-Z]{1,4}T)\b)"
_DATETIMES = [
    rf"{form}(?: (?P<zone>{_ZONE}))?"
    for form in (
        rf"{_DATE_NAME},? (?:at )?(?P<time>_time\d+|noon\b)",
        rf"(?P<time>_time\d+),? (?:on )?{_DATE_NAME}",
    )
]
_CONVERSION = rf"(.+) (?:in|to) ({_ZONE})"
_OTHER_CONVERSION = rf"(?=.*\b(?:_date|_time|now\b))(.+) in (?!{_UNIT})([a-z][\w/+ -]*)"
_AMBIGUOUS_DATE_ERROR = (
    "{} could be a date or a sum. Write a date as YYYY-MM-DD. " + dates.ARITHMETIC_HINT
)
_LONE_DATE_ERROR = (
    "{0} could be a date or a sum. Write weekday({0}) for a date, or put spaces around - and /."
)
_AMOUNT = rf"\d[\d.]* ?{_UNIT}"
_TIMEDELTA = r"\b(?:timedelta|relativedelta)\(((?:[^()]|\([^()]*\))*)\)"
_SUBSTITUTIONS = [
    (r"\b(?:datetime\.)+(?:now|today)\(\)", "now"),
    (r"\b(?:datetime\.|date\.)*(today|now)\(\)", r"\1"),
    (r"\bdatetime\.(?=date|time)|\.fromisoformat(?=\()", ""),
    (r"(['\"])(today|_(?:date|time)\d+)\1", r"\2"),
    (rf"(_date\d+) \((?:{'|'.join(WEEKDAYS)})\)", r"\1"),
    (r"\.strftime\(['\"]%(?-i:A)['\"]\)", ".weekday()"),
    (r"\bday_?of_?(?:the_)?week\(", "weekday("),
]
# The first phrase that matches the whole formula is used.
_PHRASES = [
    (r"(?:weekday|day of (?:the )?week) (?:of |for |on )?(\w.*)", r"weekday(\1)"),
    (rf"({_UNIT}) between (.+?) and (.+)", r"abs((\3) - (\2)) \1"),
    (rf"({'|'.join(UNITS)})_between\(((?:[^(),]|\([^()]*\))+),(.+)\)", r"abs((\3) - (\2)) \1"),
    (rf"({_UNIT}) from (.+?) (?:to|until) (.+)", r"((\3) - (\2)) \1"),
    (rf"({_UNIT}) (?:until|till|to) (.+)", r"((\2) - _origin(1 \1, \2)) \1"),
    (rf"({_UNIT}) since (.+)", r"(_origin(1 \1, \2) - (\2)) \1"),
    (rf"(.+) (?:in|to) ({_UNIT})", r"(\1) \2"),
    (rf"(.+{_UNIT}\)?) (?:after|from) (.+)", r"(\2) + (\1)"),
    (rf"(.+{_UNIT}\)?) before (.+)", r"(\2) - (\1)"),
    (rf"(.+{_UNIT}\)?) ago", r"_origin((\1)) - (\1)"),
    (r"(?:from )?(_(?:date|time)\d+|today|now) (?:to|until) (.+)", r"(\2) - \1"),
]


class DateTranslation:
    """A formula with its dates rewritten (`source`), and the `literals` that it names."""

    def __init__(self, formula: str, constants: dict[str, Any]) -> None:
        self.literals: dict[str, Any] = {}
        self._constants = constants
        text = " ".join(formula.split())
        self.source = self._rewrite_dates(text) if _DATE_MARKER.search(text) else text

    def _rewrite_dates(self, text: str) -> str:
        text = re.sub(r"(?<=:\d\d)Z\b", " UTC", text)
        for pattern in _NAMED_DATES:
            text = _compile(pattern).sub(self._parse_named_date, text)
        text = _compile(_TIME).sub(
            self._parse_time, _compile(_NUMERIC_DATE).sub(self._parse_numeric_date, text)
        )
        if _compile(_PARTIAL_DATE).search(text) or len(_compile(_SHORT_YEAR).findall(text)) > 1:
            raise ToolError("Write a date in full, as YYYY-MM-DD. Write a sum like 12 / 5 - 3.")
        for pattern in _DATETIMES:
            text = _compile(pattern).sub(self._parse_datetime, text)
        if re.search(rf"_time\d+ {_ZONE}", text, re.IGNORECASE):
            raise ToolError(f"A time with a zone needs a date before it. {dates.ZONE_HINT}")
        for pattern, replacement in _SUBSTITUTIONS:
            text = _compile(pattern).sub(replacement, text)
        text = _compile(_TIMEDELTA).sub(_rewrite_timedelta, _merge_amounts(text))
        if match := _compile(_CONVERSION).fullmatch(text) or _compile(_OTHER_CONVERSION).fullmatch(
            text
        ):
            zone = self._add_literal("zone", _load_zone(match[2]))
            return f"_convert_zone(({_rewrite_phrase(match[1])}), {zone})"
        return _rewrite_phrase(text)

    def _add_literal(self, prefix: str, value: Any) -> str:
        name = f"_{prefix}{len(self.literals)}"
        self.literals[name] = value
        return name

    def _parse_named_date(self, match: re.Match[str]) -> str:
        month = [name[:3] for name in _MONTHS].index(match["month"][:3].casefold()) + 1
        value = dates.build_instant(date, int(match["year"]), month, int(match["day"]))
        if not (weekday := dates.get_weekday(value)).startswith((match["weekday"] or "").title()):
            raise ToolError(f"{value} is a {weekday}, not {match['weekday']}. Write YYYY-MM-DD.")
        return self._add_literal("date", value)

    def _parse_numeric_date(self, match: re.Match[str]) -> str:
        text, separator = match[0].rstrip("Tt"), match[1] or match[2]
        fields = [*map(int, text.split(separator))]
        year, month, day = fields if match[1] else (fields[2], *sorted(fields[:2]))
        # Unless it is YYYY-MM-DD, zero-padded or dotted, it is also valid arithmetic.
        if not re.search(r"^\d{4}-\d\d-\d\d$|\b0\d|\.", text):
            if not (1 <= month <= 12 and 1 <= day <= 31):
                return match[0]
            if not _compile(_DATE_CONTEXT).search(match.string):
                template = _LONE_DATE_ERROR if text == match.string else _AMBIGUOUS_DATE_ERROR
                raise ToolError(template.format(text))
        if match[2] and month < day <= 12:
            candidates = f"{year}-{month:02}-{day:02} or {year}-{day:02}-{month:02}"
            raise ToolError(f"{text} could be {candidates}. Write the one you mean, as YYYY-MM-DD.")
        name = self._add_literal("date", dates.build_instant(date, year, month, day))
        return name if text == match[0] else f"{name} "  # A space replaces ISO 8601's T.

    def _parse_time(self, match: re.Match[str]) -> str:
        hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
        if match["meridiem"]:
            if not 1 <= hour <= 12:
                raise ToolError(f"There is no such time as {match[0]}.")
            hour = hour % 12 + 12 * (match["meridiem"].lower() == "p")
        if (hour, minute, second) == (24, 0, 0):
            return self._add_literal("time", ClockTime(timedelta(days=1)))
        return self._add_literal("time", dates.build_instant(time, hour, minute, second))

    def _parse_datetime(self, match: re.Match[str]) -> str:
        values = self._constants | self.literals
        day, clock_time = (values.get(match[name].lower()) for name in ("date", "time"))
        if not (isinstance(clock_time, ClockTime) and day) or isinstance(day, datetime):
            return match[0]
        value = datetime.combine(day, time()) + clock_time.since_midnight
        zone = match["zone"] and _load_zone(match["zone"])
        return self._add_literal("date", dates.attach_zone(value, zone) if zone else value)


def reject_ambiguous_literal(formula: str) -> None:
    """As a whole formula, 2000-10-12 could be a subtraction and 16:10 a ratio."""
    if re.fullmatch(r"[1-9]\d{3}-[1-9]\d-[1-9]\d", formula):
        raise ToolError(_LONE_DATE_ERROR.format(formula))
    if re.fullmatch(r"\d+:\d+", formula):
        raise ToolError(f"{formula} could be a time or a ratio. Use / to divide.")


@cache
def _load_zone(name: str) -> tzinfo:
    """Abbreviations are rejected: EST is a fixed offset, but is also used for New York time."""
    from zoneinfo import ZoneInfo, available_timezones

    for key in available_timezones():
        if key.lower() == name.lower() and ("/" in key or key == "UTC"):
            return ZoneInfo(key)
    raise ToolError(f"{name!r} is not an IANA time zone or UTC. {dates.ZONE_HINT}")


def _rewrite_phrase(text: str) -> str:
    for pattern, replacement in _PHRASES:
        if match := _compile(pattern).fullmatch(text):
            return match.expand(replacement)
    return text


def _merge_amounts(text: str) -> str:
    """Rewrite "2 hours, 30 minutes" as a sum. In a call, a comma separates arguments instead."""
    separator = " (?:and )?" if re.search(r"\w\(", text) else ",? (?:and )?"
    amounts = _compile(rf"{_START}(?<!\d,){_AMOUNT}(?:{separator}{_AMOUNT})+")
    return amounts.sub(lambda m: f"({' + '.join(_compile(_AMOUNT).findall(m[0]))})", text)


def _rewrite_timedelta(match: re.Match[str]) -> str:
    """Rewrite Python's `timedelta(weeks=2, days=3)`. A positional argument is days."""
    arguments = (argument.rpartition("=") for argument in re.split(r",(?= ?\w+ ?=)", match[1]))
    terms = (f"{unit.strip() or 'days'}({size.replace(',', ', ')})" for unit, _, size in arguments)
    return f"({' + '.join(terms)})"
