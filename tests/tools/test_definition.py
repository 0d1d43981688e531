from __future__ import annotations

import logging
import sqlite3
from functools import partial
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import Field

from react_agent import Agent, ReactAgentError, Tool, tool
from react_agent.events import Observation
from react_agent.models import Scripted
from tests.support.mock_server import make_call

if TYPE_CHECKING:
    from decimal import Decimal


@pytest.fixture
def run_tool(agent):
    """Call a tool through an agent, and return the observation text."""

    def run(function, /, approve=None, **arguments):
        wrapped = function if isinstance(function, Tool) else Tool(function)
        run = agent(
            make_call(wrapped.name, **arguments), "ok", tools=[function], approve=approve
        ).run("?")
        return run.only(Observation)[0].text

    return run


class Shop:
    def __init__(self, count):
        self.count = count

    @tool(read_only=True)
    def stock(self, item: str) -> str:
        """How many there are."""
        return f"{self.count} {item}"

    @tool
    @classmethod
    def get_class_name(cls) -> str:
        return cls.__name__

    async def __call__(self, times: int) -> int:
        """Multiply the stock."""
        return self.count * times


def test_method_is_bound_to_its_own_instance(run_tool):
    assert [run_tool(Shop(n).stock, item="nuts") for n in (1, 2)] == ["1 nuts", "2 nuts"]
    assert Shop(3).stock("bolts") == "3 bolts"
    assert run_tool(Shop.get_class_name) == "Shop"


def test_callable_object_is_a_tool(run_tool):
    assert run_tool(Shop(6), times="7") == "42"
    assert Tool(Shop(6)).description == "Multiply the stock."


def orders(database: sqlite3.Connection, status: str, user: str = "") -> Decimal:
    """List orders."""
    return f"{status} {user}"


def test_partial_arguments_are_hidden_and_immutable(run_tool):
    bound = partial(orders, None, user="bo")
    assert (Tool(bound).description, list(Tool(bound).parameters)) == ("List orders.", ["status"])
    assert run_tool(bound, status="open") == "open bo"
    assert "open eve" not in run_tool(bound, status="open", user="eve")


def test_field_defaults_and_positional_parameters(run_tool):
    def book(
        to: str,
        via: str = "Bern",
        /,
        seat: str = Field(default="second", description="The class"),
        bags: list[str] = Field(default_factory=list),  # noqa: B008
        adults: Annotated[int, Field(ge=1)] = 1,
    ):
        return f"{to} {via} {seat} {bags} {adults}"

    assert run_tool(book, to="Rome") == "Rome Bern second [] 1"
    assert "greater than or equal to 1" in run_tool(book, to="Rome", adults=0)
    assert Tool(book).required == ["to"]
    assert Tool(book).parameters["seat"]["description"] == "The class"


def test_async_generator_runs(run_tool):
    async def count():
        yield 1
        yield 2

    assert run_tool(count) == "[1, 2]"


PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}}
FUNCTION = {"name": "twice", "description": "Double it.", "parameters": PARAMETERS}


@pytest.mark.parametrize("schema", [FUNCTION, {"type": "function", "function": FUNCTION}])
def test_openai_schema_with_a_callable(run_tool, schema):
    twice = Tool(lambda **function: function["n"] * 2, schema=schema)
    assert (twice.name, twice.description, twice.schema) == tuple(FUNCTION.values())
    assert run_tool(twice, n=2) == "4"
    assert "maximum" in run_tool(twice, n=6)


def test_confirm_true_asks_with_the_arguments(run_tool):
    approvals = []
    pay = tool(lambda amount: "paid", name="pay", confirm=True)
    assert "did not allow" in run_tool(pay, approve=approvals.append, amount=5)
    assert (approvals[0].question, "5" in approvals[0].details) == ("Call pay?", True)
    assert run_tool(pay, approve=lambda _: True, amount=5) == "paid"


def price(amount: Decimal):
    return amount


@pytest.mark.parametrize(
    ("make_tool", "expected_error"),
    [
        (lambda: price, "amount .* 'Decimal' is not defined"),
        (lambda: orders, "database: sqlite3.Connection"),
        (lambda: Shop.stock, "is a method"),
        (lambda: Tool(lambda body: 1, name="post", multiline=["text"]), r"multiline .*\(body\)"),
        (lambda: Tool(lambda: 1, name="post", timeout=None), "timeout"),
        (lambda: Tool(lambda: 1, name="post", confirm="yes"), "confirm"),
        (lambda: lambda: 1, "Pass name="),
        (lambda: FUNCTION, "must be callable"),
        (lambda: Tool(price, schema=FUNCTION), "does not fit its function"),
        (lambda: Tool(price, schema={"type": "text"}), "schema is not valid"),
    ],
)
def test_invalid_definition_error_names_cause(make_tool, expected_error):
    with pytest.raises(ReactAgentError, match=expected_error):
        Agent(Scripted(), tools=[make_tool()])


def test_exception_is_logged_with_its_traceback(run_tool, caplog):
    with caplog.at_level(logging.ERROR, "react_agent"):
        assert run_tool(tool(lambda: 1 / 0, name="divide")).startswith("ZeroDivisionError")
    assert "1 / 0" in caplog.text
