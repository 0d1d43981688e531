import itertools
import json
import re
import sys
import threading
from pathlib import Path

import httpx
import pytest

from react_agent import ToolError, tool
from react_agent.events import Observation
from react_agent.tools import calculate, file_tools
from tests.support.mock_server import Calls, make_call


def get_last_message(model):
    return model.requests[-1]["messages"][-1]["content"]


def test_read_only_calls_run_concurrently_with_ordered_results(agent):
    barrier = threading.Barrier(3, timeout=10)

    @tool(read_only=True)
    def meet(name: str):
        barrier.wait()
        return name

    run = agent(Calls([("meet", {"name": n}) for n in "abc"]), "ok", tools=[meet]).run("?")
    assert [observation.text for observation in run.only(Observation)] == ["a", "b", "c"]


def test_writes_run_sequentially(agent):
    second_started = threading.Event()

    def step(number: int):
        return second_started.wait(0.2) if number == 1 else second_started.set()

    run = agent(Calls([("step", {"number": 1}), ("step", {"number": 2})]), "ok", tools=[step]).run(
        "?"
    )
    assert run.only(Observation)[0].text == "False"


def raise_key_error():
    raise KeyError("boom")


async def return_async():
    return 7


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (raise_key_error, "KeyError: 'boom'"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: threading.Event().wait(5), "no result within 0.5 s"),
        (lambda: "x" * 10**8, "[cut after 8000 characters]"),
        (lambda: itertools.count(), "[cut after 8000 characters]"),
        (lambda: {"a": [1, None], "é": {2}}, '{"a": [1, null], "é": [2]}'),
        (lambda: b"caf\xc3\xa9\xff", "café"),
        (lambda: "half \ud83d", "half \ufffd"),
        (lambda: None, "Done."),
        (return_async, "7"),
    ],
)
def test_any_result_or_exception_becomes_an_observation(agent, model, function, expected):
    tested_tool = tool(function, name="odd", timeout=0.5 if "within" in expected else 60)
    assert agent(make_call("odd"), "ok", tools=[tested_tool]).run("?").status == "answered"
    assert expected in get_last_message(model)
    assert len(get_last_message(model)) < 8100


def test_tool_stays_callable():
    assert calculate("2^10") == "1024"
    with pytest.raises(ToolError):
        calculate("1/0")


async def deny_async(approval):
    return False


@pytest.mark.parametrize(
    "approve",
    [deny_async, lambda approval: deny_async(approval), lambda _: "no", lambda _: 1, None],
)
def test_only_true_approves(agent, approve):
    file_agent = agent(
        make_call("write_file", path="a", content="b"), "ok", tools=file_tools(), approve=approve
    )
    assert file_agent.run("?").only(Observation)[0].error == "refused"
    assert not Path("a").exists()


@pytest.fixture(params=["hangs", "client timeout"])
def payments(request):
    """A payment tool that times out, and the amounts that it was called with."""
    recorded_calls, release = [], threading.Event()

    @tool(timeout=0.3 if request.param == "hangs" else 60)
    def pay(amount: int):
        recorded_calls.append(amount)
        if request.param != "hangs":
            raise httpx.ReadTimeout("no reply")
        release.wait(30)

    yield pay, recorded_calls
    release.set()


def test_timed_out_write_blocks_later_calls(agent, model, payments):
    (pay, recorded_calls), shipped = payments, []
    ship = tool(lambda: shipped.append(1), name="ship")
    script = (
        Calls([("pay", {"amount": 5}), ("ship", {})]),
        make_call("pay", amount=5),
        make_call("pay", amount=6),
    )
    run = agent(*script, "ok", tools=[pay, ship]).run("?")
    assert (recorded_calls, shipped) == ([5], [])
    assert "try again" not in json.dumps(model.requests[1]["messages"][1:])
    assert "may or may not have taken effect" in run.caveats[0]


def test_retry_after_timeout_needs_person(agent):
    recorded_calls, approvals = [], []

    def pay():
        recorded_calls.append(1)
        raise TimeoutError

    agent(
        make_call("pay"),
        make_call("pay"),
        "ok",
        tools=[pay],
        approve=lambda a: not approvals.append(a),
    ).run("?")
    assert (len(recorded_calls), [approval.needs_person for approval in approvals]) == (2, [True])


KEY = "sk-live-1234567890"


def respond_with_placeholder(name, **arguments):
    def respond(request):
        placeholder = re.search(r"\[key:\w+\]", request["messages"][-1]["content"])[0]
        return make_call(name, **arguments, content=placeholder)

    return respond


def test_placeholder_is_unmasked_only_for_file_writes(agent, model, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", KEY)
    posted = []
    tools = [*file_tools(), tool(lambda: KEY, name="peek")]
    tools.append(tool(lambda content: posted.append(content), name="post"))
    script = [make_call("peek"), respond_with_placeholder("write_file", path="a")]
    script += [make_call("peek"), respond_with_placeholder("post"), "ok"]
    agent(*script, tools=tools, approve=lambda approval: not approval.needs_person).run("?")
    assert (Path("a").read_text(), posted) == (KEY, [])
    assert KEY not in json.dumps(model.requests)


def test_none_from_read_only_tool_is_an_empty_result(agent, model):
    find = tool(lambda item: {}.get(item), name="find", read_only=True)
    agent(make_call("find", item="bolts"), "ok", tools=[find]).run("?")
    assert get_last_message(model).endswith("[The result is empty.]")
