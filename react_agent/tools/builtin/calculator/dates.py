"""Arithmetic on dates, datetimes, clock times and durations."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from fractions import Fraction
from functools import partial
from typing import Any

from react_agent.errors import ToolError
from react_agent.tools.builtin.calculator.arithmetic import (
    COMPARISONS,
    format_number,
    require_integer,
)

MONTHS_PER_UNIT = {"years": 12, "months": 1}
SECONDS_PER_UNIT = {"weeks": 604_800, "days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
UNITS = MONTHS_PER_UNIT | SECONDS_PER_UNIT
# strftime's names depend on the locale.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
ARITHMETIC_HINT = "In a sum, put spaces around - and /."
ZONE_HINT = "Write 2027-03-20 10:00 America/Toronto in Europe/Dublin."

_CLOCK_UNITS = frozenset(["hours", "minutes", "seconds"])
_OPERAND_ERROR = (
    f"With dates and times, write date - date, date + 3 days or 9:15 + 2 hours. {ARITHMETIC_HINT}"
)


class RelativeDate(date):
    """`today` or a date derived from it. It could mean midnight or the current time."""


@dataclass(frozen=True)
class ClockTime:
    """A time with no date. Unlike `time`, it supports addition past midnight."""

    since_midnight: timedelta


@dataclass(frozen=True)
class Duration:
    """Unlike `timedelta`, it has calendar months, and divides without rounding."""

    months: Fraction
    seconds: Fraction
    units: frozenset[str]  # The units in which it is formatted.
    count: Fraction | None = None  # Its value as a number, if it was measured in one unit.
    endpoints: tuple[Instant, Instant] | None = None  # Required to convert days to months.

    def multiply_by(self, factor: Fraction | int) -> Duration:
        return Duration(self.months * factor, self.seconds * factor, self.units)


type Instant = date | ClockTime
type Value = Fraction | bool | Instant | Duration | tzinfo | str


def format_value(value: Value) -> str:
    match value:
        case Fraction():
            return format_number(value)
        case datetime():
            zone = f" {value.tzinfo}" if _has_zone(value) else ""
            return f"{value.date()} {_format_time(value)}{zone} ({get_weekday(value)})"
        case date():
            return f"{value} ({get_weekday(value)})"
        case ClockTime(offset):
            text = _format_time(datetime.min + offset % timedelta(days=1))
            days = _format_amount(Fraction(abs(offset.days)), "days")
            direction = "later" if offset.days > 0 else "earlier"
            return f"{text} ({days} {direction})" if offset.days else text
        case Duration(months, seconds, units):
            parts = [*_format_parts(months, MONTHS_PER_UNIT, units)]
            parts += _format_parts(seconds, SECONDS_PER_UNIT, units)
            return " ".join(parts) or f"0 {next(unit for unit in UNITS if unit in units)}"
    return str(value)


def _format_time(value: datetime) -> str:
    return value.time().isoformat("auto" if value.second or value.microsecond else "minutes")


def _format_amount(amount: Fraction, unit: str) -> str:
    return f"{format_number(amount)} {unit[:-1] if abs(amount) == 1 else unit}"


def _format_parts(total: Fraction, sizes: dict[str, int], units: frozenset[str]) -> Iterator[str]:
    ordered_units = [unit for unit in sizes if unit in units]
    for unit in ordered_units:
        amount = total / sizes[unit] if unit == ordered_units[-1] else int(total / sizes[unit])
        total -= amount * sizes[unit]
        if amount:
            yield _format_amount(Fraction(amount), unit)


def add_date_support(table: Mapping[Any, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    """Extend a table of numeric operators or functions to dates and durations."""
    return {key: partial(_apply_operation, key, function) for key, function in table.items()}


def _apply_operation(key: Any, function: Callable[..., Any], *values: Value) -> Any:
    if all(isinstance(value, Fraction | bool) for value in values):
        return function(*values)
    match key, values[::-1] if key in (ast.Add, ast.Mult) and _is_reversed(*values) else values:
        case ast.Add | ast.Sub, (date() | ClockTime() as start, Duration() as duration):
            return _add_duration(start, duration.multiply_by(1 if key is ast.Add else -1))
        case ast.Sub, (date() | ClockTime() as end, date() | ClockTime() as start):
            return _subtract_instants(end, start)
        case ast.Add | ast.Sub, (Duration() as a, Duration() as b):
            months, seconds = function(a.months, b.months), function(a.seconds, b.seconds)
            total = Duration(months, seconds, a.units | b.units)
            has_count = len(total.units) == 1 and (a.count, b.count) != (None, None)
            return _convert_to_unit(min(total.units), total) if has_count else total
        case ast.Div | ast.FloorDiv, (Duration(), Duration()):
            return function(*_get_magnitudes(*values))
        case ast.Mult | ast.Div, (Duration(count=None) as duration, Fraction() as number):
            return duration.multiply_by(function(1, number))
        case ast.USub, (Duration(count=None) as duration,):
            return duration.multiply_by(-1)
        case "abs", (Duration(endpoints=(start, end)) as duration,):
            if _count_seconds(start, end) >= 0:
                return duration
            count = duration.count and -duration.count
            return replace(duration.multiply_by(-1), count=count, endpoints=(end, start))
    if key in ("min", "max", *COMPARISONS) and not any(
        isinstance(value, Fraction) for value in values
    ):
        magnitudes = _get_magnitudes(*values)
        result = function(*magnitudes)
        return result if isinstance(result, bool) else values[magnitudes.index(result)]
    if len({value.units for value in values if isinstance(value, Duration)}) > 1:
        raise ToolError("The durations have different units. Convert each, as in hours(...).")
    return function(*map(_require_number, values))


def _is_reversed(left: Value, right: Value) -> bool:
    """Return whether the operands are in the order `number, duration` or `duration, instant`."""
    return isinstance(left, Fraction) or isinstance(right, date | ClockTime)


def _require_number(value: Value) -> Fraction:
    if isinstance(value, Fraction | int):
        return Fraction(value)
    if not isinstance(value, Duration):
        raise ToolError(_OPERAND_ERROR)
    if value.count is None:
        raise ToolError(
            f"{format_value(value)} is not a plain number. Convert it, as in hours(...) * 2."
        )
    return value.count


def _get_magnitudes(*values: Any) -> list[Fraction]:
    """Return instants, or durations, as numbers on one scale."""
    if all(isinstance(value, date | ClockTime) for value in values):
        return [_count_seconds(values[0], value) for value in values]
    if not all(isinstance(value, Duration) for value in values):
        raise ToolError(_OPERAND_ERROR)
    unit = "months" if any(duration.months for duration in values) else "seconds"
    return [_require_number(_convert_to_unit(unit, duration)) for duration in values]


def _has_zone(value: Value) -> bool:
    """`now` has only a UTC offset, so it combines with both naive and zoned datetimes."""
    return isinstance(value, datetime) and not isinstance(value.tzinfo, timezone | None)


def _convert_to_datetime(value: date) -> datetime:
    if isinstance(value, RelativeDate):
        raise ToolError(f"{value} has no time of day. Use now, or write {value} 09:00.")
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def attach_zone(value: datetime, zone: Any) -> datetime:
    """Return the local time `value` in `zone`, unless a clock change skips or repeats it."""
    first, second = (value.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() == second.utcoffset():
        return first
    is_skipped = first.timestamp() > second.timestamp()
    reason = "does not exist" if is_skipped else "occurs twice"
    raise ToolError(
        f"{value:%Y-%m-%d %H:%M} {reason} in {zone}, because of a clock change. "
        f"Give the time in UTC, as in {first.astimezone(UTC):%Y-%m-%d %H:%M} UTC."
    )


def _convert_zone(value: Value, zone: tzinfo) -> datetime:
    if not (isinstance(value, datetime) and value.tzinfo):
        raise ToolError(f"A conversion needs a date, a time and a source zone. {ZONE_HINT}")
    return value.astimezone(zone)


def _add_duration(start: Instant, duration: Duration) -> Instant:
    if duration.months and isinstance(start, ClockTime):
        raise ToolError(_OPERAND_ERROR)
    if duration.months.denominator != 1:
        raise ToolError("A part of a month has no fixed length. Give it in days.")
    try:
        delta = timedelta(microseconds=round(duration.seconds * 10**6))
        if isinstance(start, ClockTime):
            return ClockTime(start.since_midnight + delta)
        if delta % timedelta(days=1):
            start = _convert_to_datetime(start)
        end = _add_months(start, int(duration.months)) + delta
        if not (isinstance(start, datetime) and isinstance(end, datetime) and _has_zone(start)):
            return end
        # Across a clock change, hours are elapsed time, while days keep the local time.
        if duration.units <= _CLOCK_UNITS:
            return (start.astimezone(UTC) + delta).astimezone(start.tzinfo)
        if duration.units & _CLOCK_UNITS and end.utcoffset() != start.utcoffset():
            raise ToolError("That crosses a clock change. Write start + 1 day + 2 hours.")
        return attach_zone(end, start.tzinfo)
    except ValueError, OverflowError:
        raise ToolError("That date is outside the years 1 to 9999.") from None


def _add_months(start: date, months: int) -> date:
    """The day is clamped to the length of the resulting month."""
    from calendar import monthrange

    year, month = divmod(12 * start.year + start.month - 1 + months, 12)
    return start.replace(year, month + 1, min(start.day, monthrange(year, month + 1)[1]))


def _count_seconds(start: Instant, end: Instant) -> Fraction:
    if isinstance(start, ClockTime) and isinstance(end, ClockTime):
        delta = end.since_midnight - start.since_midnight
    elif isinstance(start, ClockTime) or isinstance(end, ClockTime):
        raise ToolError("Give both times a date, or neither.")
    elif isinstance(start, datetime) or isinstance(end, datetime):
        start, end = _convert_to_datetime(start), _convert_to_datetime(end)
        if start.tzinfo and end.tzinfo:
            delta = end.astimezone(UTC) - start.astimezone(UTC)
        elif _has_zone(start) or _has_zone(end):
            raise ToolError("Give both times a zone, or neither, as in 2027-03-20 10:00 UTC.")
        else:
            delta = end.replace(tzinfo=None) - start.replace(tzinfo=None)
    else:
        delta = end - start
    return Fraction(delta // timedelta.resolution, 10**6)


def _subtract_instants(end: Instant, start: Instant) -> Duration:
    seconds, units, count = _count_seconds(start, end), frozenset(["days"]), None
    if isinstance(start, ClockTime) and seconds < 0:
        raise ToolError(
            "The end time is before the start, or on the next day. "
            "Give both times a date, as in 2027-01-06 06:00 - 2027-01-05 22:00."
        )
    if isinstance(start, ClockTime):
        units = _CLOCK_UNITS
    elif isinstance(start, datetime) or isinstance(end, datetime):
        units |= _CLOCK_UNITS
    else:
        count = seconds / UNITS["days"]
    return Duration(Fraction(0), seconds, units, count, (start, end))


def _convert_to_unit(unit: str, value: Value) -> Duration:
    """`days(3)` is three days, and `days(duration)` is the duration measured in days."""
    if not isinstance(value, Duration):
        total, zero = _require_number(value) * UNITS[unit], Fraction(0)
        months, seconds = (total, zero) if unit in MONTHS_PER_UNIT else (zero, total)
        return Duration(months, seconds, frozenset([unit]))
    match value.endpoints:
        case date() as start, date() as end if unit in MONTHS_PER_UNIT:
            return _measure_calendar_months(start, end, unit)
        case start, end:
            value = _subtract_instants(end, start)
    if value.seconds if unit in MONTHS_PER_UNIT else value.months:
        raise ToolError("Months and years vary in length. Subtract two dates, or give it in days.")
    count = (value.months + value.seconds) / UNITS[unit]
    return replace(value, units=frozenset([unit]), count=count)


def _measure_calendar_months(start: date, end: date, unit: str) -> Duration:
    """Return the completed months, counted as for an age, and the remaining days."""
    sign = 1 if _count_seconds(start, end) >= 0 else -1
    first, last = (start, end)[::sign]
    months = 12 * (last.year - first.year) + last.month - first.month
    months -= _count_seconds(_add_months(first, months), last) < 0
    completed = months // UNITS[unit]
    lower, upper = (_add_months(first, n * UNITS[unit]) for n in (completed, completed + 1))
    count = completed + _count_seconds(lower, last) / _count_seconds(lower, upper)
    seconds = _count_seconds(_add_months(first, months), last)
    units = frozenset([unit, "months", "days"])
    return Duration(Fraction(sign * months), sign * seconds, units, sign * count, (start, end))


def build_instant(instant_type: Any, *fields: Any) -> Any:
    """Call `date`, `datetime` or `time`. Given a date, return it as that type."""
    if len(fields) == 1 and isinstance(value := fields[0], date) and instant_type is not time:
        return _convert_to_datetime(value) if instant_type is datetime else _get_date(value)
    if instant_type is date and len(fields) != 3:
        raise ToolError("Write a date as YYYY-MM-DD.")
    try:
        value = instant_type(*(require_integer(_require_number(field)) for field in fields))
    except (ValueError, OverflowError) as error:
        raise ToolError(f"There is no such date or time: {error}. {ARITHMETIC_HINT}") from None
    if isinstance(value, time):
        return ClockTime(datetime.combine(date.min, value) - datetime.min)
    return value


def _get_date(value: Value) -> date:
    if not isinstance(value, date):
        raise ToolError("That function needs a date, written as YYYY-MM-DD.")
    return value.date() if isinstance(value, datetime) else value


def get_weekday(value: Value) -> str:
    return WEEKDAYS[_get_date(value).weekday()]


def _count_units(unit: str, duration: Value) -> Fraction:
    if not isinstance(duration, Duration):
        raise ToolError("That attribute needs a duration, as in (2027-03-01 - today).days.")
    return _require_number(_convert_to_unit(unit, duration))


def build_constants(now: datetime) -> dict[str, Any]:
    today, day = RelativeDate(now.year, now.month, now.day), timedelta(days=1)
    constants = {"today": today, "tomorrow": today + day, "yesterday": today - day}
    return constants | {"now": now.replace(second=0), "noon": ClockTime(day / 2)}


def build_functions(now: datetime) -> dict[str, Callable[..., Value]]:
    def get_origin(duration: Value, other: Value | None = None) -> Instant:
        """Return the present, at the resolution of `duration` and comparable with `other`."""
        if not isinstance(duration, Duration):
            raise ToolError(_OPERAND_ERROR)
        origin = now if "seconds" in duration.units else now.replace(second=0)
        if isinstance(other, ClockTime):
            return ClockTime(origin - origin.replace(hour=0, minute=0, second=0))
        has_time = duration.units & _CLOCK_UNITS or duration.seconds % UNITS["days"]
        return origin if has_time or isinstance(other, datetime) else build_constants(now)["today"]

    return {
        **{unit: partial(_convert_to_unit, unit) for unit in UNITS},
        **{cls.__name__: partial(build_instant, cls) for cls in (date, datetime, time)},
        "weekday": get_weekday,
        "year": lambda value: Fraction(_get_date(value).year),
        "month": lambda value: Fraction(_get_date(value).month),
        "day": lambda value: Fraction(_get_date(value).day),
        "_days": lambda duration: Fraction(_count_units("days", duration) // 1),
        "_total_seconds": partial(_count_units, "seconds"),
        "_origin": get_origin,
        "_convert_zone": _convert_zone,
    }
