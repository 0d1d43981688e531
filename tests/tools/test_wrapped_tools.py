"""Partials and decorators over a Tool. Annotations here are deferred, and not strings."""

import json
from decimal import Decimal
from functools import partial, wraps
from typing import TYPE_CHECKING

import pytest

from react_agent import Agent, ReactAgentError, Tool, tool
from react_agent.events import Observation
from react_agent.models import Scripted
from react_agent.tools.definition import Approval

if TYPE_CHECKING:
    from fractions import Fraction


@tool(name="pay_back", confirm=True, timeout=5)
def refund(order_id: int, amount: Decimal) -> Fraction:
    """Refund an order."""
    return f"{order_id} {amount}"


def decorate(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def run_call(function, arguments):
    """Return the observation's text, and the approvals that were requested."""
    approvals = []
    model = Scripted(f"Action: {Tool(function).name}: {arguments}\nPAUSE", "Answer: ok")
    run = Agent(model, tools=[function], approve=lambda a: not approvals.append(a)).run("?")
    json.dumps(run.to_dict())
    return run.only(Observation)[0].text, approvals


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (refund, '{"order_id": 7, "amount": 49.90}'),
        (decorate(refund), '{"order_id": 7, "amount": 49.90}'),
        (partial(refund, order_id=7), '{"amount": 49.90}'),
        (partial(refund, 7), "49.90"),
        (decorate(partial(refund, order_id=7)), '{"amount": 49.90}'),
        (partial(decorate(refund), order_id=7), '{"amount": 49.90}'),
    ],
)
def test_a_wrapped_tool_keeps_its_options_and_the_digits_of_a_decimal(function, arguments):
    text, (approval,) = run_call(function, arguments)
    assert (text, approval.question) == ("7 49.90", "Call pay_back?")
    assert "49.90" in approval.details
    assert (Tool(function).description, Tool(function).timeout) == ("Refund an order.", 5)


def test_explicit_options_override_inherited_ones():
    async def search(query: str, body: str): ...

    inner = Tool(search, read_only=True, confirm=True, multiline=["body"], cancel=print)
    inherited = Tool(partial(inner, body=""))
    assert (inherited.read_only, inherited.is_async, inherited.cancel) == (True, True, print)
    assert (inherited.multiline, Tool(decorate(inner)).multiline) == ([], ["body"])
    overridden = Tool(partial(inner), read_only=False, confirm=False)
    assert (overridden.read_only, overridden.confirm) == (False, None)


@pytest.mark.parametrize("fix", [lambda f: partial(f, 7), lambda f: partial(f, order_id=7)])
def test_confirm_function_receives_bound_arguments(fix):
    inner = Tool(refund, confirm=lambda order_id, amount: Approval(f"{order_id}: {amount}?"))
    _, (approval,) = run_call(fix(inner), '{"amount": 1.50}')
    assert approval.question == "7: 1.50?"


def test_partial_hides_parameter_of_explicit_schema():
    schema = {"properties": {"user": {}, "n": {"type": "integer"}}, "required": ["user"]}
    fixed = partial(Tool(lambda **named: named["user"], name="f", schema=schema), user="bo")
    assert list(Tool(fixed).parameters) == ["n"]
    assert run_call(fixed, '{"n": 1}')[0] == "bo"
    assert "not permitted" in run_call(fixed, '{"user": "eve"}')[0]


def test_a_parameter_type_under_type_checking_is_named():
    def halve(values: list[Fraction]): ...

    with pytest.raises(ReactAgentError, match=r"values .* 'Fraction' is not defined"):
        Agent(Scripted(), tools=[halve])
