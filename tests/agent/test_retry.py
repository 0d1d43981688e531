import pytest

from react_agent import ToolError, tool
from react_agent.errors import ToolUnavailableError
from react_agent.events import Observation
from tests.support.mock_server import Calls, make_call

BAD_CALL = make_call("calculate", expression="1 / 0")


def test_repeated_failed_read_is_hidden_and_sampled_again(agent, model):
    good_call = make_call("calculate", expression="1 / 4")
    run = agent(BAD_CALL, BAD_CALL, good_call, "0.25", profile="small").run("?")
    first, second, third, last = run.requests()
    assert [body["temperature"] for body in model.requests] == [0, 0, 0.7, 0]
    assert "Error" in second[-1]["content"]
    assert third == first
    assert len(last) == len(first) + 6


def test_configured_sampling_is_kept(agent, model):
    agent(BAD_CALL, BAD_CALL, "No.", profile="small", seed=7).run("?")
    assert [model.requests[-1][name] for name in ("temperature", "seed")] == [0.7, 7]
    agent(BAD_CALL, BAD_CALL, "No.", profile="small", temperature=1.2).run("?")
    assert model.requests[-1]["temperature"] == 1.2 and "seed" not in model.requests[-1]


def test_skipped_repeat_does_not_clear_an_outage(agent):
    @tool(read_only=True)
    def ping():
        raise ToolUnavailableError("Down.")

    run = agent(Calls([("ping", {})] * 2), "It is up.", tools=[ping]).run("?")
    assert run.caveats == ["Not checked: ping could not be reached."]


def test_plain_profile_keeps_its_temperature(agent, model):
    agent(BAD_CALL, BAD_CALL, "No.").run("?")
    assert [body["temperature"] for body in model.requests] == [0, 0, 0]


def test_failed_write_is_never_sampled_or_hidden(agent, model):
    def pay():
        raise ToolError("Declined.")

    run = agent(make_call("pay"), make_call("pay"), "No.", tools=[pay], profile="small").run("?")
    assert [body["temperature"] for body in model.requests] == [0, 0, 0]
    assert "Declined" in list(run.requests())[-1][-1]["content"]


@pytest.mark.parametrize("read_only", [True, False])
def test_same_call_runs_once_per_reply(agent, read_only):
    calls = []
    ping = tool(lambda: calls.append(1) or "pong", name="ping", read_only=read_only)
    run = agent(Calls([("ping", {})] * 3), make_call("ping"), "Done.", tools=[ping]).run("?")
    assert [item.skip_reason for item in run.only(Observation)] == [None, *["duplicate"] * 2, None]
    assert len(calls) == 2
    assert any("The second was not run" in caveat for caveat in run.caveats) != read_only


def test_skipped_repeat_does_not_clear_a_failed_write(agent):
    def pay():
        raise ToolError("Declined.")

    run = agent(Calls([("pay", {})] * 2), "Paid.", tools=[pay]).run("?")
    assert "A call to pay failed." in run.caveats


def test_read_runs_again_after_a_write(agent):
    items = []
    count = tool(lambda: len(items), name="count", read_only=True)
    add = tool(lambda: items.append(1), name="add")
    calls = Calls((name, {}) for name in ("count", "add", "count"))
    run = agent(calls, "Done.", tools=[count, add]).run("?")
    assert [item.text for item in run.only(Observation)] == ["0", "Done.", "1"]
