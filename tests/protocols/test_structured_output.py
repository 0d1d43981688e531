from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from react_agent import Agent
from react_agent.models import Scripted


class Invoice(BaseModel):
    amounts: list[Decimal]
    rate: float | str


@pytest.mark.parametrize(
    ("output_type", "answer", "expected"),
    [
        ({"type": "number", "multipleOf": 0.01}, "19.99", 19.99),
        ({"type": "number", "multipleOf": 0.01}, "19.999", None),
        ({"type": "number"}, "1e999", None),
        ({"type": "number"}, "NaN", None),
        ({"type": "string", "pattern": r"^\p{L}+$"}, '"Zoë"', "Zoë"),
        ({"type": "string", "format": "date-time"}, '"next Tuesday"', None),
        (datetime, "1969", None),
        (datetime, '"1969"', None),
        (datetime | str, "1969", None),
        (list[datetime | str], "[1969]", None),
        (list[date | None], "[86400]", None),
        (dict[date, int], '{"86400": 1}', None),
        (time, "1030", None),
        (timedelta, "90", None),
        (timedelta, '"PT90M"', timedelta(minutes=90)),
        (datetime, "1969-07-20T20:17:00", datetime(1969, 7, 20, 20, 17)),
        (int, "true", None),
        (str, "1969", "1969"),
        (list[str], "[1969]", None),
        (Decimal, "1.23456789012345678901", Decimal("1.23456789012345678901")),
        (Invoice, '{"amounts": [49.90, 2], "rate": 2.50}', Invoice(amounts=["49.90", 2], rate=2.5)),
    ],
)
def test_structured_output_is_exact_or_rejected(output_type, answer, expected):
    model = Scripted(*[f"Answer: {answer}"] * 3)
    run = Agent(model, tools=[], output_type=output_type).run("?")
    assert run.status == ("unreadable" if expected is None else "answered")
    assert repr(run.output) == repr(expected)
