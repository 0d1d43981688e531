import json
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator

from react_agent import ToolError, tool
from react_agent.events import Observation
from react_agent.store import RunStore
from tests.support.mock_server import Calls, make_call

ARGUMENTS = {"order_id": 7, "amount": 49.9}
REFUND = make_call("refund", **ARGUMENTS)


@pytest.fixture
def shop(agent):
    refunds, approvals = [], []

    def refund(order_id: int, amount: Decimal, reason: str = "none"):
        refunds.append(order_id)
        return f"refund_id {len(refunds)}"

    def make_agent(*script, confirm=True, is_approved=True):
        def approve(approval):
            approvals.append(approval)
            return is_approved

        lookup = tool(lambda: "open", name="get_order", read_only=True)
        return agent(*script, "ok", tools=[tool(refund, confirm=confirm), lookup], approve=approve)

    return SimpleNamespace(refunds=refunds, approvals=approvals, make_agent=make_agent)


@pytest.mark.parametrize(
    "script",
    [
        [REFUND] * 3,
        [Calls([("refund", ARGUMENTS)] * 2)],
        [REFUND, make_call("get_order"), REFUND],
        [REFUND, make_call("refund", amount="49.90", order_id="7")],
        [REFUND, make_call("refund", **ARGUMENTS, reason="none")],
    ],
    ids=["successive", "one reply", "read between", "other spelling", "explicit default"],
)
def test_duplicate_in_one_run_gets_first_result(shop, script):
    run = shop.make_agent(*script).run("?")
    assert (shop.refunds, len(shop.approvals)) == ([7], 1)
    assert {o.text for o in run.only(Observation) if o.tool == "refund"} == {"refund_id 1"}


def test_repeat_after_another_write_runs_and_is_reported(shop):
    run = shop.make_agent(REFUND, make_call("refund", order_id=8, amount=1), REFUND).run("?")
    assert shop.refunds == [7, 8, 7]
    assert ["repeats" in approval.question for approval in shop.approvals] == [False, False, True]
    assert not shop.approvals[-1].needs_person
    assert "ran again" in run.caveats[0]


@pytest.mark.parametrize("repeat", [REFUND, Calls([("refund", ARGUMENTS)] * 2)])
def test_duplicate_in_restored_conversation_gets_first_result(shop, model, repeat):
    list(RunStore().record(shop.make_agent(REFUND).stream("Refund order 7.")))
    shop.make_agent(repeat).conversation(RunStore().load("last")).run("Was it issued?")
    assert (shop.refunds, len(shop.approvals)) == ([7], 1)
    message = model.requests[-1]["messages"][-1]["content"]
    assert "refund_id 1\nThis call already succeeded" in message


@pytest.mark.parametrize(("is_approved", "expected_refunds"), [(True, [7, 7]), (False, [7])])
def test_second_duplicate_in_later_run_needs_person(shop, is_approved, expected_refunds):
    first_run = shop.make_agent(REFUND).run("Refund order 7.")
    repeating_agent = shop.make_agent(*[REFUND] * 3, is_approved=is_approved)
    run = repeating_agent.conversation(first_run).run("Again.")
    assert shop.refunds == expected_refunds
    assert [approval.needs_person for approval in shop.approvals] == [False, True]
    assert "repeats" in shop.approvals[1].question
    assert any(("ran again" if is_approved else "not approved") in c for c in run.caveats)


def test_undeclared_tool_runs_again_and_is_reported(shop, model):
    run = shop.make_agent(*[REFUND] * 3, confirm=False).run("?")
    assert (shop.refunds, shop.approvals, len(run.caveats)) == ([7] * 3, [], 1)
    assert json.dumps(model.requests[-1]).count("has now run again") == 2


def test_denied_call_is_asked_once_per_run(shop):
    chat = shop.make_agent(*[REFUND] * 3, "No.", REFUND, is_approved=False).conversation()
    chat.run("Refund order 7.")
    assert len(shop.approvals) == 1
    chat.run("Ask me again.")
    assert (shop.refunds, len(shop.approvals)) == ([], 2)


def test_failed_write_is_retried(agent):
    attempts = []

    @tool(confirm=True)
    def save():
        attempts.append(1)
        raise ToolError("Locked.")

    agent(make_call("save"), make_call("save"), "ok", tools=[save], approve=bool).run("?")
    assert len(attempts) == 2


def test_raw_arguments_are_not_compared_with_validated_ones(agent):
    payments = []

    @tool(confirm=True)
    def pay(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]):
        payments.append(cents)

    script = make_call("pay", cents=1), make_call("pay", cents=100), "ok"
    agent(*script, tools=[pay], approve=bool).run("?")
    assert payments == [100, 10_000]
