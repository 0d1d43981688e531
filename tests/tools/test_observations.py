import json
import sqlite3
from collections import deque, namedtuple
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from react_agent import ToolError
from react_agent.events import Observation
from react_agent.tools.observations import observe_error, observe_result
from tests.support.mock_server import make_call

Balance = namedtuple("Balance", "debit credit")


@dataclass
class Account:
    balance: object
    password: str = field(default="hunter2", repr=False)


@dataclass
class Price:
    cents: int

    def __str__(self):
        return f"${self.cents / 100}"


class Order(pydantic.BaseModel):
    total: Decimal
    tags: set[str]


def serialize(value):
    return observe_result("tool", value).text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Balance(10, 250), '{"debit": 10, "credit": 250}'),
        ([Account(Balance(1, None))], '[{"balance": {"debit": 1, "credit": null}}]'),
        (Order(total="49.90", tags={"b", "a"}), '{"total": "49.90", "tags": ["a", "b"]}'),
        ({(1, 2): deque([3]), "x": iter("a")}, '{"(1, 2)": [3], "x": ["a"]}'),
        (SimpleNamespace(total=Balance(1, 2)), '{"total": {"debit": 1, "credit": 2}}'),
        ({"a": 1}.values(), "[1]"),
        (Decimal("1.23456789012345678901"), "1.23456789012345678901"),
        (Price(150), "$1.5"),
    ],
)
def test_result_keeps_values_and_field_names(value, expected):
    assert serialize(value) == expected


@settings(derandomize=True, max_examples=50)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
        lambda items: st.lists(items) | st.dictionaries(st.text(max_size=5), items),
        max_leaves=10,
    )
)
def test_json_values_match_the_standard_encoder(value):
    assert serialize([value]) == json.dumps([value], ensure_ascii=False)


def test_circular_result_is_serialized():
    value = [1]
    value.append(value)
    assert serialize(value) == "[1, [...]]"


def test_sqlite_rows_keep_duplicate_column_names():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("select 1 as id, 2 as id, 'Bo' as name").fetchall()
    assert serialize(rows) == '[{"id": 1, "id": 2, "name": "Bo"}]'


def test_numpy_values_are_not_rounded_or_abbreviated():
    np = pytest.importorskip("numpy")
    assert serialize(np.array([1234567890.12, 0.5])) == "[1234567890.12, 0.5]"
    assert json.loads(serialize(np.arange(1200).reshape(2, -1)))[1] == list(range(600, 1200))
    assert serialize({np.int64(1): [np.int32(2), np.bool_(True)]}) == '{"1": [2, true]}'
    assert serialize(np.array([(1, 2.5)], dtype="i4,f8")) == '[{"f0": 1, "f1": 2.5}]'
    assert serialize(np.array(["2020-01-02"], "M8[ns]")).startswith('["2020-01-02T00:00')
    assert serialize(np.ma.array([1, 2], mask=[0, 1])) == "[1, null]"
    assert "cut after" in observe_result("tool", np.zeros(10**6)).note


def test_dataframes_keep_every_row_and_their_index():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"item": ["bolt"] * 100, "price": [1234567890.125] * 100})
    assert json.loads(serialize(frame)) == [{"item": "bolt", "price": 1234567890.125}] * 100
    assert serialize(frame.groupby("item").count()) == '[{"item": "bolt", "price": 100}]'
    assert serialize([frame.value_counts("item")]) == '[{"bolt": 100}]'


@pytest.mark.parametrize("base", [Exception, ToolError])
def test_exception_with_failing_str_becomes_an_observation(agent, base):
    class BrokenError(base):
        def __str__(self):
            raise ValueError

    async def fail():
        raise BrokenError

    (observation,) = agent(make_call("fail"), "ok", tools=[fail]).run("?").only(Observation)
    assert (observation.error, "__str__" in observation.text) == ("tool", True)


def test_wrapped_timeout_is_reported_as_unfinished():
    error = RuntimeError("payment failed")
    assert observe_error("pay", error).error == "tool"
    error.__cause__ = httpx.ReadTimeout("")
    assert observe_error("pay", error).error == "unfinished"
