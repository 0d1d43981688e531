"""History survives failures and interruptions, and a full context trims only the request."""

import asyncio
import json

import pytest

from react_agent import Agent, Run, tool
from react_agent.events import Notice
from react_agent.history import QuestionText, ToolResult, UserTurn
from react_agent.store import RunStore
from tests.support.mock_server import Calls, build_error_response, make_call

TWO_PAYMENTS = Calls([("pay", {"amount": 1}), ("pay", {"amount": 2})])
LEASE = QuestionText("The rent is 900. " * 280 + "Summarize.", ["lease.txt"])


@tool(confirm=True)
def pay(amount: int):
    return f"receipt {amount}"


def get_result_summaries(history):
    return [turn.error or turn.text for turn in history if isinstance(turn, ToolResult)]


def assert_valid_continuation(model, history, *expected_texts):
    """In both protocols, each call has a result and user and assistant messages alternate."""
    for mode in ("text", "native"):
        model.script = ["ok"]
        chat = Agent("m", model.base_url, mode=mode, tools=[pay]).conversation()
        chat.history = history
        assert chat.run("Did you pay?").status == "answered"
        messages = model.requests[-1]["messages"][1:]
        call_ids = [call["id"] for m in messages for call in m.get("tool_calls", ())]
        assert call_ids == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
        roles = [m["role"] for m in messages if m["role"] != "tool" and "tool_calls" not in m]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
        assert all(text in json.dumps(messages) for text in expected_texts)


def limit_context(max_characters, refused_requests):
    def respond(request):
        if sum(len(m["content"] or "") for m in request["messages"]) <= max_characters:
            return "word " * 100
        refused_requests.append(request)
        return build_error_response(400, "too long", code="context_length_exceeded")

    return respond


def test_failed_run_keeps_question_and_completed_calls(agent, model):
    payer = agent(
        "Hi", make_call("pay", amount=1), build_error_response(400, "No"), tools=[pay], approve=bool
    )
    chat = payer.conversation()
    chat.run("I am Al.")
    run = Run(tuple(RunStore().record(chat.stream("Pay Bo."))))
    assert run.status == "error"
    assert payer.conversation(run).history == chat.history
    assert payer.conversation(RunStore().load("last")).history == chat.history
    assert_valid_continuation(model, chat.history, "I am Al.", "Pay Bo.", "receipt 1")


@pytest.mark.parametrize(
    ("event_type", "expected_results"),
    [
        ("question", []),
        ("reply", []),
        ("action", ["unfinished"]),
        ("observation", ["receipt 1", "unfinished"]),
    ],
)
def test_abandoned_stream_keeps_history(agent, model, event_type, expected_results):
    payer = agent("Hi", TWO_PAYMENTS, tools=[pay], approve=bool)
    chat = payer.conversation()
    chat.run("I am Al.")
    events = RunStore().record(chat.stream("Pay Bo."))
    next(event for event in events if event.type == event_type)
    assert get_result_summaries(chat.history) == expected_results
    assert payer.conversation(RunStore().load("last")).history == chat.history
    events.close()
    assert_valid_continuation(model, chat.history, "I am Al.", "Pay Bo.")


@pytest.mark.parametrize("max_seconds", [None, 60])
@pytest.mark.parametrize("exception", [RuntimeError, TimeoutError])
def test_approver_exception_propagates_and_keeps_calls(agent, model, exception, max_seconds):
    def approve(approval):
        if "2" in approval.details:
            raise exception
        return True

    chat = agent(TWO_PAYMENTS, tools=[pay], approve=approve, max_seconds=max_seconds).conversation()
    with pytest.raises(exception):
        chat.run("Pay Bo.")
    assert get_result_summaries(chat.history) == ["receipt 1", "refused"]
    assert "did not allow" not in str(chat.history)
    assert_valid_continuation(model, chat.history, "receipt 1")


def test_cancelled_write_stays_in_history_and_repeat_needs_person(agent, model):
    started, approvals = asyncio.Event(), []

    async def pay(amount: int):
        if amount == 2:
            started.set()
            await asyncio.Event().wait()
        return f"receipt {amount}"

    script = TWO_PAYMENTS, make_call("pay", amount=2), "ok"
    chat = agent(*script, tools=[pay], approve=approvals.append).conversation()

    async def cancel_run():
        task = asyncio.create_task(chat.arun("Pay Bo."))
        await started.wait()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(cancel_run())
    assert get_result_summaries(chat.history) == ["receipt 1", "unfinished"]
    chat.run("Try again.")
    assert [approval.needs_person for approval in approvals] == [True]
    assert_valid_continuation(model, chat.history, "receipt 1")


def test_full_context_trims_only_the_request(agent, model):
    refused_requests = []
    chat = agent(limit_context(8000, refused_requests), tools=[]).conversation()
    runs = [chat.run(LEASE), *(chat.run(f"Question {index}") for index in range(25))]
    assert {run.status for run in runs} == {"answered"}
    assert 1 <= len(refused_requests) <= 2
    for run in runs:
        is_omitted = "The rent" not in json.dumps(list(run.requests())[-1])
        assert ["lease.txt" in caveat for caveat in run.caveats] == [True] * is_omitted
    assert runs[-1].caveats
    assert sum(isinstance(turn, UserTurn) for turn in chat.history) == 26

    chat.agent = agent("ok", tools=[])
    run = chat.run("What is the rent?")
    assert LEASE in model.requests[-1]["messages"][1]["content"]
    assert (run.caveats, run.only(Notice)) == ([], [])


def test_oversized_question_does_not_evict_other_exchanges(agent, model):
    chat = agent(limit_context(8000, []), tools=[]).conversation()
    statuses = [chat.run(text).status for text in ("I am Al.", "x" * 50_000, "Who am I?")]
    assert statuses == ["answered", "error", "answered"]
    assert "I am Al." in json.dumps(model.requests[-1])


def test_oversized_latest_result_is_truncated_only_in_the_request(agent, model):
    page = tool(lambda: "x" * 8000, name="page", read_only=True)
    run = agent(make_call("page"), limit_context(5000, []), tools=[page]).run("?")
    assert run.status == "answered"
    assert "x" * 1000 in model.requests[-1]["messages"][-1]["content"]
    assert get_result_summaries(run.history) == ["x" * 8000]
