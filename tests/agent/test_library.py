"""Typed answers, budgets, request options, and one agent as another's tool."""

import asyncio
import datetime
import json
import threading
from typing import Literal

import pytest
from pydantic import BaseModel

from react_agent import Agent, ReactAgentError, Run, tool
from react_agent.errors import ToolUnavailableError
from react_agent.events import Observation, Source
from react_agent.models import Scripted
from react_agent.tools import Sourced
from tests.support.mock_server import Calls, build_error_response, make_call

CALCULATE_CALL = make_call("calculate", expression="6 * 7")


class Invoice(BaseModel):
    total: int
    due: datetime.date


INVOICE = '{"total": 42, "due": "2027-02-01"}'


@pytest.mark.parametrize("answer", [INVOICE, f"```json\n{INVOICE}\n```"])
def test_typed_answer_is_validated(agent, model, answer):
    run = agent(CALCULATE_CALL, answer, output_type=Invoice).run("?")
    assert (run.output, run.answer) == (Invoice(total=42, due="2027-02-01"), INVOICE)
    assert '"due"' in model.requests[0]["messages"][0]["content"]
    saved = json.loads(json.dumps(run.to_dict()))
    assert saved["output"] == Run.from_events(saved["events"]).output == json.loads(INVOICE)


@pytest.mark.parametrize(
    ("invalid_answer", "expected_error"),
    [('{"total": 42}', "due: Field required"), ("It is 42.", "not valid JSON"), ("NaN", "no NaN")],
)
def test_invalid_output_gets_validation_error(agent, model, invalid_answer, expected_error):
    assert agent(invalid_answer, INVOICE, output_type=Invoice).run("?").output.total == 42
    assert expected_error in model.requests[-1]["messages"][-1]["content"]


def test_run_without_valid_output_has_empty_answer(agent):
    run = agent(CALCULATE_CALL, "It is 42.", output_type=Invoice).run("?")
    assert (run.status, run.output, run.answer) == ("unreadable", None, "")


@pytest.mark.parametrize(
    ("output_type", "answer", "value"),
    [
        (int, "0", 0),
        (list[str], '["a"]', ["a"]),
        (str, "42", "42"),
        (Literal["yes", "no"], "no", "no"),
        ({"type": "array", "items": {"type": "integer"}}, "[1]", [1]),
    ],
)
def test_any_type_or_schema_can_be_the_output(agent, output_type, answer, value):
    run = agent(answer, output_type=output_type).run("?")
    assert run.output == json.loads(run.answer) == value


@pytest.mark.parametrize("output_type", [threading.Thread, {"type": "text"}])
def test_invalid_output_type_fails_at_construction(output_type):
    with pytest.raises(ReactAgentError, match="JSON"):
        Agent(Scripted(), output_type=output_type)


def test_token_budget_stops_the_run_before_the_next_tool(agent, model):
    run = agent(
        CALCULATE_CALL, make_call("calculate", expression="1 + 1"), "ok", max_total_tokens=20
    ).run("?")
    assert (run.status, len(model.requests), len(run.only(Observation))) == ("budget", 2, 1)
    assert "20 tokens" in run.finish.reason


def test_answer_that_exhausts_token_budget_is_accepted(agent):
    assert agent("Hi", max_total_tokens=1).run("?").status == "answered"


def test_deadline_cancels_stalled_model(agent):
    run = agent(lambda _: threading.Event().wait(60) or "late", max_seconds=0.2).run("?")
    assert (run.status, run.answer) == ("budget", "")


def test_deadline_cancels_tool_and_adds_caveat(agent):
    paid = []

    async def pay(amount: int):
        paid.append(amount)
        await asyncio.Event().wait()

    calls = Calls([("pay", {"amount": 1}), ("pay", {"amount": 2})])
    run = agent(calls, tools=[pay], max_seconds=2).run("?")
    assert (run.status, paid) == ("budget", [1])
    assert "may or may not" in run.caveats[0]


def test_seed_body_and_headers_are_sent(agent, model):
    agent("Hi", seed=0, extra_body={"top_k": 3}, extra_headers={"X-Team": "a"}).run("?")
    assert model.requests[-1].items() >= {"seed": 0, "top_k": 3}.items()
    assert model.received[-1].headers["x-team"] == "a"


@pytest.mark.parametrize(
    "options",
    [
        {"extra_body": {"messages": []}},
        {"extra_body": {"when": datetime.date.max}},
        {"extra_headers": {"X": "a\r\nY: b"}},
        {"max_seconds": -1},
        {"max_seconds": datetime.timedelta(1)},
        {"max_turns": 2.5},
        {"instructions": ["Rhyme."]},
        {"extra_body": ["top_k"]},
        {"approve": True},
        {"tools": len},
        {"output_type": {"name": "string"}},
        {"output_type": {"name": "reply", "schema": {"type": "integer"}}},
    ],
)
def test_invalid_options_fail_at_construction(agent, options):
    with pytest.raises(ReactAgentError):
        agent("Hi", **options)


def test_nested_agent_reports_usage_and_sources(agent, model):
    source = Source("Tea", "https://wiki.example/Tea")
    researcher = agent(tools=[tool(lambda: Sourced("A drink.", source), name="page")])
    script = (
        make_call("research", question="What is tea?"),
        make_call("page"),
        "A drink.",
        "Tea is a drink.",
    )
    research = researcher.as_tool("research", "Find facts.")
    run = agent(*script, tools=[research]).run("?")
    assert [observation.text for observation in run.only(Observation)] == ["A drink."]
    assert (run.usage.total_tokens, run.sources) == (15 * 4, [source])
    assert agent(*script, tools=[research], max_total_tokens=40).run("?").status == "budget"


def test_failed_nested_agent_adds_caveat(agent):
    research = Agent(Scripted()).as_tool("research", "Find facts.")
    run = agent(make_call("research", question="?"), "Unknown.", tools=[research]).run("?")
    assert run.caveats == ["Not checked: research could not be reached."]


def test_nested_agent_with_timed_out_write_is_not_retried(agent):
    payments = []

    def pay():
        payments.append(1)
        raise TimeoutError

    cashier = agent(tools=[pay]).as_tool("cashier", "Pays.")
    script = [make_call("cashier", question="Pay."), make_call("pay"), "It timed out."]
    run = agent(*script, *script[:1], "Sorry.", tools=[cashier]).run("?")
    assert (payments, run.only(Observation)[-1].error) == ([1], "refused")


def test_deadline_during_approval_keeps_completed_calls(agent):
    async def block_forever(approval):
        await asyncio.Event().wait()

    tools = [tool(lambda: "Paid", name="pay"), tool(lambda: "Sent", name="send", confirm=True)]
    calls = Calls([("pay", {}), ("send", {})])
    run = agent(calls, tools=tools, approve=block_forever, max_seconds=1).run("?")
    assert run.status == "budget"
    assert [observation.error or observation.text for observation in run.only(Observation)] == [
        "Paid",
        "refused",
    ]


@pytest.mark.parametrize(
    ("output_type", "ambiguous", "unambiguous", "output"),
    [
        (list[str], r'["\frac"]', r'["\\frac"]', [r"\frac"]),
        (str, r'"C:\data"', r'"C:\\data"', r"C:\data"),
        (dict[str, int], '{"a": 1, "a": 2}', '{"a": 1}', {"a": 1}),
        ({"type": "string", "format": "date"}, "soon", "2027-01-03", "2027-01-03"),
    ],
)
def test_ambiguous_typed_answer_is_retried(agent, output_type, ambiguous, unambiguous, output):
    assert agent(ambiguous, unambiguous, output_type=output_type).run("?").output == output


@pytest.mark.parametrize(("depth", "max_total_tokens"), [(1, 20), (2, 40)])
def test_nested_agent_stops_at_the_outer_token_budget(agent, model, depth, max_total_tokens):
    inner = agent().as_tool("inner", "Works.")
    for _ in range(depth - 1):
        inner = agent(tools=[inner]).as_tool("inner", "Works.")
    script = [make_call("inner", question="?")] * depth + [CALCULATE_CALL]
    run = agent(*script, tools=[inner], max_total_tokens=max_total_tokens).run("?")
    assert (run.status, len(model.requests)) == ("budget", depth + 1)
    assert run.usage.total_tokens == 15 * (depth + 1)


def test_nested_agent_that_times_out_still_reports_usage_and_caveats(agent):
    @tool(read_only=True)
    def search():
        raise ToolUnavailableError("down")

    inner = agent(tools=[search]).as_tool("inner", "Works.")
    script = (
        make_call("inner", question="?"),
        make_call("search"),
        lambda _: threading.Event().wait(60) or "late",
    )
    run = agent(*script, tools=[inner], max_seconds=3).run("?")
    assert (run.status, run.usage.total_tokens) == ("budget", 30)
    assert run.caveats == ["Not checked: search could not be reached."]


def test_nested_agent_that_failed_after_a_write_is_not_retried(agent):
    payments = []
    cashier = agent(tools=[tool(lambda: payments.append(1), name="pay")]).as_tool(
        "cashier", "Pays."
    )
    request = make_call("cashier", question="Pay.")
    run = agent(
        request,
        make_call("pay"),
        build_error_response(400, "No"),
        request,
        "Sorry.",
        tools=[cashier],
    ).run("?")
    assert payments == [1]
    assert [observation.error for observation in run.only(Observation)] == ["unfinished", "refused"]


def test_edit_changes_only_the_text(agent):
    def pay():
        raise TimeoutError("late")

    tools = [pay, tool(lambda: Sourced("tea", Source("Tea", "")), name="page")]
    script = make_call("page"), make_call("pay"), "ok"
    run = agent(*script, tools=tools, edit=lambda observation: observation.text.upper()).run("?")
    page, payment = run.only(Observation)
    assert (page.text, page.edited, page.sources) == ("TEA", True, (Source("Tea", ""),))
    assert (payment.text, payment.error) == ("TIMEOUTERROR: LATE", "unfinished")
    assert "may still take effect" in payment.note
    assert "may or may not" in run.caveats[0]
