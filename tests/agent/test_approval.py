import asyncio
import json
import threading
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field

from react_agent import Agent, Approval, Denial, ReactAgentError, Run, ToolError, tool
from react_agent.agent.caveats import FORCED_ANSWER
from react_agent.display.html import render_trace
from react_agent.display.terminal import TerminalTrace
from react_agent.errors import ToolUnavailableError
from react_agent.events import Observation, Reply, Usage
from react_agent.models.scripted import Scripted, ToolCall
from react_agent.store import RunStore
from react_agent.tools import file_tools
from tests.support.mock_server import make_call

LOOKUP = ToolCall("get_order", {"order_id": 7})


def call_refund(order_id=7, amount=49.9):
    return ToolCall("refund", {"order_id": order_id, "amount": amount})


class Shop:
    def __init__(self, mode):
        self.mode, self.calls = mode, []

    @tool(confirm=True)
    def refund(self, customer: str, order_id: int, amount: Decimal, currency: str = "USD"):
        if amount > 100:
            raise ToolError("Over the limit.")
        self.calls.append(("refund", order_id, amount))

    @tool(read_only=True)
    def get_order(self, order_id: int):
        self.calls.append(("get_order", order_id))
        return "open"

    def add_note(self, text: str):
        self.calls.append(("add_note", text))

    def make_agent(self, *replies, customer="bo", **options):
        self.model = Scripted(*replies)
        tools = [partial(self.refund, customer), self.get_order, self.add_note]
        return Agent(
            self.model, **{"mode": self.mode, "tools": tools, "approve": "defer"} | options
        )

    def pause_run(self, *replies, **options):
        """Return the text of a conversation that is pending after `replies`."""
        conversation = self.make_agent(*replies, **options).conversation()
        assert conversation.run("Refund it.").status == "pending"
        return conversation.to_json()

    def resume_run(self, text, *replies, decision=True, **options):
        conversation = self.make_agent(*replies, **options).conversation(after=text)
        return conversation.resume({a.call_id: decision for a in conversation.pending})

    def get_last_message(self):
        return self.model.requests[-1].messages[-1]["content"]


@pytest.fixture
def shop(mode):
    return Shop(mode)


REFUNDED = ("refund", 7, Decimal("49.9"))


def test_approver_gets_call_as_data_and_model_gets_reason(shop):
    approvals = []

    def deny_call(approval):
        approvals.append(approval)
        return Denial("Too old.")

    run = shop.make_agent(call_refund("7"), "No.", approve=deny_call).run("?")
    (approval,) = approvals
    expected = {"customer": "bo", "order_id": 7, "amount": Decimal("49.9"), "currency": "USD"}
    assert (approval.tool, approval.arguments, shop.calls) == ("refund", expected, [])
    assert approval.call_id
    assert "Too old." in shop.get_last_message()
    assert run.caveats == ["A call to refund (order_id=7) was not approved, and was not run."]


@pytest.mark.parametrize("next_mode", ["text", "native"])
def test_resume_runs_each_call_once_and_in_order(shop, next_mode):
    note = ToolCall("add_note", {"text": "x"})
    text = shop.pause_run([LOOKUP, call_refund(), note, call_refund(8), call_refund(9), LOOKUP])
    assert shop.calls == [("get_order", 7)]
    conversation = shop.make_agent("Done.", "Bye.", mode=next_mode).conversation(after=text)
    first, second, third = conversation.pending
    assert first.arguments["amount"] == Decimal("49.9")
    run = conversation.resume({third.call_id: True, second.call_id: False, first.call_id: True})
    expected = [REFUNDED, ("add_note", "x"), ("refund", 9, Decimal("49.9")), ("get_order", 7)]
    assert (shop.calls[1:], len(shop.model.requests)) == (expected, 1)
    assert (run.question, run.answer, run.pending) == ("Refund it.", "Done.", ())
    assert run.caveats == ["A call to refund (order_id=8) was not approved, and was not run."]
    assert conversation.run("Thanks.").answer == "Bye."


def test_resumed_run_sends_same_request_as_uninterrupted_run(shop):
    replies = LOOKUP, [LOOKUP, call_refund()]
    shop.make_agent(*replies, "Done.", approve=lambda _: True).run("Refund it.")
    expected = shop.model.requests[-1].messages
    run = shop.resume_run(shop.pause_run(*replies), "Done.")
    assert list(run.requests())[-1] == list(expected)


def test_read_only_batch_pauses_at_call_that_asks_first(shop):
    tools = [shop.get_order, tool(lambda: "x", name="get_card", read_only=True, confirm=True)]
    tools.append(tool(lambda: "y", name="get_name", read_only=True))
    text = shop.pause_run([LOOKUP, ToolCall("get_card", {}), ToolCall("get_name", {})], tools=tools)
    assert len(shop.calls) == 1
    run = shop.resume_run(text, "Done.", tools=tools)
    assert [observation.text for observation in run.only(Observation)] == ["open", "x", "y"]


def test_decimal_keeps_every_digit_across_pause():
    shop, amount = Shop("text"), "1.000000000000000000001"
    text = shop.pause_run(f'Action: refund: {{"order_id": 7, "amount": {amount}}}\nPAUSE')
    shop.resume_run(text, "Done.")
    assert shop.calls == [("refund", 7, Decimal(amount))]


def test_invalid_resume_and_new_question_change_nothing(shop):
    text = shop.pause_run([call_refund(), call_refund(8)])
    conversation = shop.make_agent("Done.").conversation(after=text)
    valid = {approval.call_id: True for approval in conversation.pending}
    first_id = next(iter(valid))
    for decisions in ({}, {first_id: True}, valid | {"x": True}, valid | {first_id: "no"}, True):
        with pytest.raises(ReactAgentError, match="decision"):
            conversation.resume(decisions)
    with pytest.raises(ReactAgentError, match="refund is pending"):
        conversation.run("Well?")
    assert (shop.calls, shop.model.requests, conversation.to_json()) == ([], [], text)
    assert conversation.resume(valid).answer == "Done."
    with pytest.raises(ReactAgentError, match="No call is pending"):
        conversation.resume(valid)
    assert len(shop.calls) == 2


def test_concurrent_resumes_run_call_once(shop):
    agent = shop.make_agent(call_refund(), "Done.")
    conversation = agent.conversation(after=agent.run("?"))
    decisions = {conversation.pending[0].call_id: True}

    async def resume_twice():
        attempts = (conversation.aresume(decisions) for _ in range(2))
        return await asyncio.gather(*attempts, return_exceptions=True)

    assert list(map(type, asyncio.run(resume_twice()))) == [Run, ReactAgentError]
    assert shop.calls == [REFUNDED]


def test_stale_decision_does_not_approve_next_call_with_same_server_id(shop):
    calls = [ToolCall("refund", call_refund(number).arguments, "call_0") for number in (7, 8)]
    conversation = shop.make_agent(*calls).conversation()
    decisions = {conversation.run("?").pending[0].call_id: True}
    assert conversation.resume(decisions).status == "pending"
    with pytest.raises(ReactAgentError, match="exactly the pending"):
        conversation.resume(decisions)
    assert shop.calls == [REFUNDED]


def refund_cents(order_id: int, cents: int):
    raise AssertionError


@pytest.mark.parametrize(
    "options",
    [{"tools": []}, {"tools": [tool(refund_cents, name="refund")]}, {"customer": "al"}],
    ids=["removed", "other schema", "other bound value"],
)
def test_call_that_no_longer_fits_can_only_be_denied(shop, options):
    text = shop.pause_run([call_refund(), LOOKUP])
    conversation = shop.make_agent("Sorry.", **options).conversation(after=text)
    (approval,) = conversation.pending
    with pytest.raises(ReactAgentError, match="no longer fits the tool refund"):
        conversation.resume({approval.call_id: True})
    assert (shop.calls, conversation.to_json()) == ([], text)
    assert conversation.resume({approval.call_id: False}).answer == "Sorry."


def test_denial_holds_if_tool_no_longer_asks_first(shop):
    tools = [tool(partial(shop.refund, "bo"), confirm=False)]
    shop.resume_run(shop.pause_run(call_refund()), "No.", decision=Denial("Old."), tools=tools)
    assert shop.calls == []
    assert "Old." in shop.get_last_message()


@pytest.mark.parametrize(("decision", "expected"), [(True, [REFUNDED]), (False, [])])
def test_equal_calls_share_one_decision(shop, decision, expected):
    text = shop.pause_run([call_refund(), call_refund()])
    assert len(shop.make_agent().conversation(after=text).pending) == 1
    run = shop.resume_run(text, call_refund("7", "49.90"), "Done.", decision=decision)
    assert (run.status, shop.calls) == ("answered", expected)


def test_turn_limit_and_caveats_carry_across_pause(shop):
    @tool(read_only=True)
    def get_order(order_id: int):
        raise ToolUnavailableError("down")

    options = {"tools": [get_order, partial(shop.refund, "bo")], "max_turns": 3}
    run = shop.resume_run(shop.pause_run(LOOKUP, call_refund(), **options), "Done.", **options)
    assert (run.status, shop.calls) == ("max_turns", [REFUNDED])
    assert run.caveats == ["Not checked: get_order could not be reached.", FORCED_ANSWER]


def test_tokens_carry_across_pause():
    shop, usage = Shop("text"), Usage(60, 0)
    refund = Reply('Action: refund: {"order_id": 7, "amount": 1}\nPAUSE', usage=usage)
    lookup = Reply("Action: get_order: 7\nPAUSE", usage=usage)
    run = shop.resume_run(shop.pause_run(refund), lookup, "Done.", max_total_tokens=100)
    assert (run.status, run.usage.total_tokens) == ("budget", 120)


@pytest.mark.parametrize(("elapsed_seconds", "status"), [(50, "answered"), (101, "budget")])
def test_only_running_time_counts(shop, elapsed_seconds, status):
    document = json.loads(shop.pause_run(call_refund(), max_seconds=100))
    document["events"][-1]["seconds"] = elapsed_seconds
    run = shop.resume_run(json.dumps(document), "Done.", max_seconds=100)
    assert (run.status, run.seconds >= elapsed_seconds) == (status, True)


def test_timed_out_write_still_needs_person_after_pause(shop):
    def send_mail(address: str):
        raise TimeoutError

    tools = [send_mail, partial(shop.refund, "bo")]
    text = shop.pause_run(ToolCall("send_mail", {"address": "a"}), call_refund(), tools=tools)
    run = shop.resume_run(text, ToolCall("send_mail", {"address": "b"}), tools=tools)
    assert [(a.tool, a.needs_person) for a in run.pending] == [("send_mail", True)]


def test_model_error_after_resume_keeps_result(shop):
    conversation = shop.make_agent(call_refund()).conversation()
    run = conversation.resume({conversation.run("?").pending[0].call_id: True})
    assert (run.status, conversation.pending) == ("error", ())
    shop.make_agent(call_refund(), "Yes.").conversation(conversation.to_json()).run("Did it work?")
    assert shop.calls == [REFUNDED]


def test_cancelled_resume_records_unknown_outcome(mode):
    started = asyncio.Event()

    @tool(confirm=True)
    async def pay():
        started.set()
        await asyncio.Event().wait()

    async def cancel_resume():
        agent = Agent(Scripted(ToolCall("pay", {})), tools=[pay], mode=mode, approve="defer")
        conversation = agent.conversation(await agent.arun("?"))
        task = asyncio.create_task(conversation.aresume({conversation.pending[0].call_id: True}))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        return agent.conversation(conversation.to_json())

    restored = asyncio.run(cancel_resume())
    assert (restored.pending, restored.history[-2].error) == ((), "unfinished")


def test_nested_agent_cannot_defer(shop):
    clerk = shop.make_agent(call_refund()).as_tool("clerk", "Makes refunds.")
    run = shop.make_agent(ToolCall("clerk", {"question": "?"}), "Done.", tools=[clerk]).run("?")
    assert (run.status, shop.calls) == ("answered", [])
    assert "cannot defer approval" in shop.get_last_message()
    assert "cannot defer approval" in run.caveats[0]


def test_pending_run_is_saved_displayed_and_resumed(shop, capsys):
    list(RunStore().record(shop.make_agent(call_refund()).stream("?")))
    saved = RunStore().load("last")
    assert RunStore().recent()[0].status == json.loads(json.dumps(saved.to_dict()))["status"]
    assert (saved.status, saved.pending[0].arguments["order_id"]) == ("pending", 7)
    TerminalTrace(quiet=True).follow(saved.events)
    assert "Call refund?" in capsys.readouterr().err
    assert "Call refund?" in render_trace(saved)
    list(RunStore().record(shop.resume_run(saved, "Done.").events))
    assert (RunStore().load("last").answer, shop.calls) == ("Done.", [REFUNDED])


def test_text_holds_no_key_and_no_bound_value(mode, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-environment-123456")
    ledger, lock = [], threading.Lock()

    @tool(confirm=True)
    def pay(token: str, ledger: list, lock: object, cents: int):
        ledger.append(cents)

    model = Scripted(ToolCall("pay", {"cents": 5}), "Paid.")
    tools = [partial(pay, "bound-token", ledger=ledger, lock=lock)]
    agent = Agent(model, tools=tools, mode=mode, approve="defer")
    conversation = agent.conversation()
    (approval,) = conversation.run("My key is sk-environment-123456.").pending
    text = conversation.to_json()
    assert "sk-environment" not in text
    assert "bound-token" not in text
    ledger.append(1)  # a mutable bound value may change during the pause
    restored = agent.conversation(after=text)
    assert restored.pending == (approval,)
    restored.resume({approval.call_id: True})
    assert ledger == [1, 5]


def test_text_holds_no_key_from_extra_body(agent):
    sources = [{"authentication": {"key": "search-key-123456"}}]
    body = {"api_key": "body-key-123456", "data_sources": sources, "prompt_cache_key": "shop-12345"}
    tools = [tool(lambda: "Paid.", name="pay", confirm=True)]
    deferring_agent = agent(make_call("pay"), tools=tools, approve="defer", extra_body=body)
    conversation = deferring_agent.conversation()
    assert conversation.run("?").status == "pending"
    assert "key-123456" not in conversation.to_json()
    assert "shop-12345" in conversation.to_json()


def test_call_altered_by_redaction_is_not_run(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-environment-123456")
    tools = [tool(shop.add_note, confirm=True)]
    text = shop.pause_run(ToolCall("add_note", {"text": "sk-environment-123456"}), tools=tools)
    with pytest.raises(ReactAgentError, match="no longer fits"):
        shop.resume_run(text, tools=tools)


def test_empty_and_finished_conversations_round_trip(shop):
    agent = shop.make_agent(LOOKUP, "Open \N{SNOWMAN}.")
    conversation = agent.conversation(after=agent.conversation().to_json())
    assert conversation.history == ()
    conversation.run("?")
    assert agent.conversation(after=conversation.to_json()).history == conversation.history


def test_size_is_linear_in_turn_count(shop):
    text = shop.pause_run(call_refund())
    exchange = shop.resume_run(text, "Done.").history
    sizes = []
    for exchange_count in (25, 250):
        conversation = shop.make_agent(call_refund(8)).conversation()
        conversation.history = exchange * exchange_count
        conversation.run("Another.")
        sizes.append(len(conversation.to_json()))
    assert sizes[1] < 10.5 * sizes[0]


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([call_refund(7, 500)], ["A call to refund (order_id=7) failed."]),
        ([call_refund(7, 500), call_refund(7, 50)], ["A call to refund (order_id=7) failed."]),
        ([call_refund(7, 500), call_refund(8, 50)], ["A call to refund (order_id=7) failed."]),
        ([call_refund(7, 50), call_refund(7, 500)], ["A call to refund (order_id=7) failed."]),
        ([call_refund("seven")], ["A call to refund was invalid, and was not run."]),
        ([call_refund("x"), call_refund(8)], ["A call to refund was invalid, and was not run."]),
        ([[call_refund("x"), call_refund(8)]], ["A call to refund was invalid, and was not run."]),
        ([ToolCall("get_order", {"order_id": "x"}), ToolCall("unknown", {})], []),
    ],
)
def test_failed_write_is_caveat_despite_other_writes(shop, replies, expected):
    assert shop.make_agent(*replies, "Done.", approve=lambda _: True).run("?").caveats == expected


def test_failed_write_is_no_caveat_once_equal_call_succeeds(shop):
    errors = [ToolError("Busy.")]

    def send_mail(address: str, body: str):
        if errors:
            raise errors.pop()

    first = ToolCall("send_mail", {"address": "a", "body": "b"})
    retry = ToolCall("send_mail", {"body": "b", "address": "a"})
    assert shop.make_agent(first, retry, "Done.", tools=[send_mail]).run("?").caveats == []


def test_custom_approval_gains_call_data(shop):
    tools = [tool(shop.add_note, confirm=lambda text: Approval("Add it?", text))]
    (approval,) = shop.make_agent(ToolCall("add_note", {"text": "x"}), tools=tools).run("?").pending
    assert approval == Approval("Add it?", "x", False, approval.call_id, "add_note", {"text": "x"})


def test_denial_from_confirm_is_not_taken_as_none(shop):
    tools = [tool(shop.add_note, confirm=lambda text: Denial("Too long."))]
    run = shop.make_agent(ToolCall("add_note", {"text": "x"}), "No.", tools=tools).run("?")
    assert (run.status, shop.calls) == ("answered", [])
    assert "Too long." in shop.get_last_message()


def test_call_that_gained_a_risk_during_pause_is_pending_again(shop):
    risks = iter([False, True, True])
    tools = [tool(shop.add_note, confirm=lambda text: Approval("Add it?", text, next(risks)))]
    text = shop.pause_run(ToolCall("add_note", {"text": "x"}), tools=tools)
    run = shop.resume_run(text, tools=tools)
    assert (run.pending[0].needs_person, shop.calls) == (True, [])
    assert run.pending[0].call_id not in text
    assert shop.resume_run(run, "Done.", tools=tools).status == "answered"
    assert shop.calls == [("add_note", "x")]


@pytest.mark.parametrize(("edited", "expected"), [("old\n", "new\n"), ("mine\n", "mine\n")])
def test_restored_write_replaces_only_the_file_that_was_shown(shop, tmp_path, edited, expected):
    (path := tmp_path / "work" / "a.txt").write_text("old\n")
    read = ToolCall("read_file", {"path": "a.txt"})
    write = ToolCall("write_file", {"path": "a.txt", "content": "new\n"})
    text = shop.pause_run(read, write, tools=file_tools("."))
    path.write_text(edited)
    shop.resume_run(text, "Done.", tools=file_tools("."))
    assert path.read_text() == expected


@pytest.mark.parametrize("line_count", [3, 3000])
@pytest.mark.parametrize("is_restored", [True, False])
@pytest.mark.parametrize("is_edited", [True, False])
def test_deferred_write_keeps_edit_made_during_pause(tmp_path, line_count, is_restored, is_edited):
    (path := tmp_path / "work" / "a.txt").write_text("old\n" * line_count)
    write = ToolCall("write_file", {"path": "a.txt", "content": "new\n"})
    shop = Shop("text")
    conversation = shop.make_agent(write, write, "Done.", tools=file_tools(".")).conversation()
    (approval,) = conversation.run("?").pending
    edited = "mine\n" + "old\n" * (line_count - 1)
    if is_edited:
        path.write_text(edited)
    if is_restored:
        agent = shop.make_agent("Done.", tools=file_tools("."))
        conversation = agent.conversation(conversation.to_json())
    run = conversation.resume({approval.call_id: True})
    assert (path.read_text(), bool(run.caveats)) == (edited if is_edited else "new\n", is_edited)


@dataclass
class Audit:
    created: datetime = field(default_factory=datetime.now)


class Item(BaseModel):
    name: str
    note: str = ""
    item_id: UUID = Field(default_factory=uuid4, alias="id")
    audit: Audit = Field(default_factory=Audit)


def test_generated_defaults_keep_the_values_that_were_shown(shop):
    @tool(confirm=True)
    def order(items: list[Item], key: Annotated[str, Field(default_factory=lambda: uuid4().hex)]):
        shop.calls.append({"items": items, "key": key})

    call = ToolCall("order", {"items": [{"name": "bolt"}, {"name": "nut"}]})
    conversation = shop.make_agent(call, tools=[order]).conversation()
    (shown,) = conversation.run("?").pending
    restored = shop.make_agent("Done.", tools=[order]).conversation(conversation.to_json())
    assert restored.pending == (shown,)
    restored.resume({shown.call_id: True})
    assert shop.calls == [shown.arguments]
    assert "note" not in shop.calls[0]["items"][0].model_fields_set


def test_call_is_not_run_if_validator_now_gives_another_value(shop):
    rates = [2]

    @tool(confirm=True)
    def pay(cents: Annotated[int, AfterValidator(lambda cents: cents * rates[-1])]):
        shop.calls.append(cents)

    text = shop.pause_run(ToolCall("pay", {"cents": 5}), tools=[pay])
    rates.append(3)
    with pytest.raises(ReactAgentError, match="no longer fits"):
        shop.resume_run(text, tools=[pay])
    assert shop.calls == []
