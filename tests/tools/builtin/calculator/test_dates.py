from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent import ToolError
from react_agent.tools import calculate
from react_agent.tools.builtin.calculator import evaluator

RESULTS = {
    "57 days": [
        *("2027-03-01 - 2027-01-03", "2027-03-01-2027-01-03", "2027‑03‑01 – 2027‑01‑03"),
        *("days(2027-3-1 - 2027-1-3)", "2027/03/01 - 2027/01/03", "'2027-03-01' - '2027-01-03'"),
        *("March 1, 2027 - January 3, 2027", "1st of March 2027 minus 3 Jan 2027"),
        "01-Mar-2027 - Sunday, Jan. 3rd 2027",
        "days until 2027-03-01",
        *("days between 2027-03-01 and 2027-01-03", 'days_between("2027-01-03", "2027-03-01")'),
        *("from 2027-01-03 to 2027-03-01", "2027-03-01 - today() = 58 days"),
    ],
    "356 days": ["25/12/2027 - today", "12/25/2027 - today", "25.12.2027 - today"],
    "40 days": ["2300-12-25 - 2300-11-15"],
    "57": ["(datetime.date(2027,3,1) - datetime.date.today()).days"],
    "58": ["2027-03-01 - 2027-01-03 + 1", "(2027-03-01 12:00 - 2027-01-02 00:00).days"],
    "-1": ["(datetime(2027, 1, 1) - datetime(2027, 1, 1, 6)).days"],
    "5400": ["(10:30 - 9:00).total_seconds()"],
    "4": ["abs(weeks(today - 2027-01-17)) * 2", "(2027-02-01 - today) // 1 week"],
    "15": ["$20 * (45 minutes / 1 hour)"],
    "2 hours": ["max(2 hours, 30 minutes)", "hours since 8:30", "hours until 2027-01-03 12:30"],
    "13.5 hours": ["hours until 2027-01-04", "hours since 2027-01-02 21:00"],
    "45 seconds": ["seconds until 10:31"],
    "1 day": ["days until tomorrow 10:30", "days until tomorrow"],
    "2027-01-03 07:30 (Sunday)": ["3 hours ago", "180 minutes before now", "0.125 days ago"],
    "2027-01-02 10:30 (Saturday)": ["24 hours ago", "datetime.today() - timedelta(days=1)"],
    "2027-03-20 14:00 Europe/Dublin (Saturday)": [
        "2027-03-20 10:00 America/Toronto in Europe/Dublin",
        "10am on March 20, 2027 america/toronto to Europe/Dublin",
        "2027-03-20T14:00:00Z in Europe/Dublin",
        "2027-03-20 08:00 America/Port-au-Prince + 2 hours in Europe/Dublin",
    ],
    "b = 2027-03-20 19:00 Asia/Tokyo (Saturday)": ["a = 2027-03-20 10:00 UTC; b = a in Asia/Tokyo"],
    # Toronto's clocks go forward on 2027-03-14.
    "2027-03-14 13:00 America/Toronto (Sunday)": ["2027-03-13 12:00 America/Toronto + 24 hours"],
    "2027-03-14 12:00 America/Toronto (Sunday)": ["2027-03-13 12:00 America/Toronto + 1 day"],
    "23 hours": ["2027-03-14 12:00 America/Toronto - 2027-03-13 12:00 America/Toronto"],
    "2": ["(2027-01-17 - today) / 7", "(2027-01-17 - today) / 1 week"],
    "2 weeks": ["2027-01-17 - today in weeks", "weeks since 2026-12-20"],
    "36 years 7 months 17 days": ["years between 1990-05-17 and today"],
    "36": ["floor(years(today - 1990-05-17))", "floor(years(2027-05-16 - 1990-05-17))"],
    "37": ["floor(years(2027-05-17 - 1990-05-17))", "today.year - 1990"],
    "2027-04-03 (Saturday)": [
        *("Today + 90 days", "90 days from today", "today + timedelta(days=90)"),
        *("3 months after 2027-01-03", "tomorrow + 12 weeks and 5 days", "2027-04-03"),
    ],
    "2026-12-13 (Sunday)": ["3 weeks ago", "21 days before today", "today - 2 weeks 7 days"],
    "2027-02-28 (Sunday)": ["2027-01-31 + 1 month", "2024-02-29 + 3 years"],
    "Sunday": [
        *("weekday(2027-07-04)", "day of the week of July 4, 2027", "weekday(today + 7 days)"),
        *('date(2027, 7, 4).strftime("%A")', "date(2027, 7, 4).weekday()"),
    ],
    "True": ["2026-12-31 < today", "90 minutes > 1 hour"],
    "2026-01-01 (Thursday)": ["min(2027-01-03, 2026-01-01)"],
    "cost = 6840": ["start = 2027-01-03; days = 2027-03-01 - start; cost = days * 120"],
    "due = 2027-02-07 (Sunday)": ["n = 5; due = today + n weeks"],
    "8 hours 15 minutes": [
        "17:30 - 9:15",
        "5:15 pm - 9am",
        "9:00 to 17:15",
        "3 * 2.75 hrs + 0 min",
    ],
    "165": ["hours(17:30 - 9:15) * 20"],
    "12:15": ["9:45 + 2 hours 30 minutes", "12:00 am + 735 min"],
    "03:00 (1 day later)": ["22:00 + 5 hours"],
    "2027-01-04 12:30 (Monday)": ["now + 26 hours", "2027-01-03T00:30 + 1.5 days"],
    # These only look like dates.
    "2023": ["2027 - 3 - 1"],
    "1945": ["2000-50-5"],
    "-15": ["1990-2005"],
    "0.2": ["24/12/10"],
    "25": ["1200 / 12 / 4", "$1200/12/4"],
}
ERRORS = {
    "2027-01-03 or 2027-03-01": ["03/01/2027", "1-3-2027 + 2 days", "today - 1.3.2027"],
    "a date or a sum": [
        *("2027-12-25", "x = 2000/12/4", "1850/3/4 - 1849/3/4", "1950/3/4 - 1949/3/4"),
        *("a = 3/14/1850; b = 3/14/1849; a - b", "1000-10-5"),
    ],
    "needs a rate": ["$20 * 45 minutes", "3 hours * €15", "rate = $20; rate * (17:00 - 9:00)"],
    "on the next day": ["hours between 10pm and 6am", "22:00 to 6:00", "hours until 9am"],
    "no time of day": ["today + 3 hours", "3 hours from today", "2027-01-03 23:00 - today"],
    "different units": ["sum(weeks(tomorrow - today), hours(tomorrow - today))"],
    "is a Sunday": ["Monday, 3 Jan 2027 + 1 day"],
    "does not exist": [
        "2027-03-14 02:30 America/Toronto in UTC",
        "2027-03-13 02:30 America/Toronto + 1 day",
    ],
    "occurs twice": ["2027-11-07 01:30 America/Toronto in UTC", "2027-10-31 01:30 Europe/Dublin"],
    "not an IANA": ["2027-03-20 10:00 EST in UTC", "now in Tokyo", "now in Mars/Olympus"],
    "source zone": ["2027-03-20 10:00 in Europe/Dublin", "2027-03-20 in UTC"],
    "needs a date": ["10:00 America/Toronto in Europe/Dublin"],
    "a zone, or neither": ["2027-03-20 10:00 UTC - 2027-03-20 08:00"],
    "in full": ["03/01/27", "12/25/26 - 11/15/26", "March 1 - January 3", "2027-03 - 2026-11"],
    "a date in full": ["(10 June - 18 March) in weeks", "5 of May + 3 days", "10 Jun + 3 days"],
    "no such": ["2027-02-30 - today", "2027-13-01", "2027-13-45", "25:00 - 9:00", "13 pm"],
    "date \\+ 3 days": ["today + 45", "today * 2", "3:45 + 2:30", "2027-03-01 + 2027-01-03"],
    "vary in length": ["1 year in days", "45 days in months"],
    "no fixed length": ["today + 1.5 months"],
    "not a plain number": ["5 hours + 30", "120 / 2 hours"],
    "1 to 9999": ["today + 99999 years", "today - 1e30 days"],
    "a date, or neither": ["2027-03-01T14:00-05:00"],
    "Write a date as YYYY-MM-DD": ["date(5)"],
    "With dates and times": ["9:00 + 1 month"],
    "time or a ratio": ["16:10"],
    "'business' is not": ["today + 10 business days"],
}


def flatten_cases(table):
    return [(expression, key) for key, expressions in table.items() for expression in expressions]


@pytest.fixture(autouse=True)
def freeze_clock(monkeypatch):
    class Clock:
        now = staticmethod(lambda: datetime(2027, 1, 3, 10, 30, 15))

    monkeypatch.setattr(evaluator, "datetime", Clock)


@pytest.mark.parametrize(("expression", "result"), flatten_cases(RESULTS))
def test_expression_gives_expected_value(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(("expression", "message"), flatten_cases(ERRORS))
def test_invalid_input_raises_tool_error(expression, message):
    with pytest.raises(ToolError, match=message):
        calculate(expression)


def test_now_converts_from_local_zone():
    expected = datetime(2027, 1, 3, 10, 30).astimezone(UTC)
    assert calculate("now in UTC") == f"{expected:%Y-%m-%d %H:%M} UTC ({expected:%A})"


DATETIMES = st.datetimes(datetime(1001, 1, 1), datetime(9000, 1, 1)).map(
    lambda value: value.replace(microsecond=0)
)


@given(DATETIMES, DATETIMES)
def test_timedelta_attributes_agree_with_python(end, start):
    assert int(calculate(f"({end} - {start}).days")) == (end - start).days
    assert int(calculate(f"({end} - {start}).total_seconds()")) == (end - start).total_seconds()


DATES = st.dates(date(1001, 1, 1), date(9000, 1, 1))
DATE_FORMATS = st.sampled_from(["{:%Y-%m-%d}", "{0.day} {0:%B %Y}", "{0:%b} {0.day}, {0.year}"])


@given(DATES, DATES, DATE_FORMATS)
def test_difference_agrees_with_python(end, start, template):
    result = calculate(f"{template.format(end)} - {template.format(start)}")
    assert result.removesuffix("s") == f"{(end - start).days} day"


@given(DATES, st.integers(-9999, 9999), DATE_FORMATS)
def test_date_plus_days_agrees_with_python(day, days, template):
    later = day + timedelta(days)
    assert calculate(f"{template.format(day)} + {days} days") == f"{later} ({later:%A})"


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=6))
def test_spaced_subtraction_is_never_date(numbers):
    assert calculate(" - ".join(map(str, numbers))) == str(numbers[0] - sum(numbers[1:]))


TOKENS = [
    *("2027-03-01", "today", "9:15", "9999-12-31", "3", "0", "1.5", " days", " months", " years"),
    *(" hours", " in", " ago", "weekday(", "max(", "abs(", "years(", "date(", "time(", "sqrt(2)"),
    *(" + ", " - ", *"*/^%!(),<;", "a = ", "a", " == "),
    *("now", " UTC", " in Asia/Tokyo", ".days", "hours until ", "2027-03-01 9:15", "datetime("),
]


@given(st.lists(st.sampled_from(TOKENS), max_size=8))
def test_any_input_gives_text_or_tool_error(tokens):
    with suppress(ToolError):
        assert calculate("".join(tokens))
