import asyncio
import subprocess
import sys
import threading

import httpx
import pytest

from react_agent import Agent, tool
from tests.support.mock_server import Calls, MockResponse, make_call
from tests.support.stalled import StalledModel


def test_async_tools_and_approvers_run_on_caller_event_loop(agent, serve):
    service = serve(lambda _: MockResponse("pong"))

    async def run_scenario():
        loops = []
        async with httpx.AsyncClient() as client:

            @tool(confirm=True)
            async def ping():
                loops.append(asyncio.get_running_loop())
                return (await client.get(service.url)).text

            async def approve(approval):
                loops.append(asyncio.get_running_loop())
                return True

            ping_agent = agent(*[make_call("ping"), "ok"] * 3, tools=[ping], approve=approve)
            runs = [await ping_agent.arun("?") for _ in range(3)]
        assert loops == [asyncio.get_running_loop()] * 6
        return [e.text for run in runs for e in run.events if e.type == "observation"]

    assert asyncio.run(run_scenario()) == ["pong"] * 3


def test_blocking_api_works_inside_a_running_loop(agent):
    async def run_scenario():
        return agent("Hi").run("?").answer

    assert asyncio.run(run_scenario()) == "Hi"


def test_async_conversation_keeps_history(agent, model):
    async def run_scenario():
        chat = agent("Hello Bo.", "Bo.").conversation()
        await chat.arun("I am Bo.")
        return [event.type async for event in chat.astream("Who am I?")]

    assert asyncio.run(run_scenario())[-1] == "finish"
    assert "I am Bo." in str(model.requests[-1]["messages"])


def test_cancelling_closes_the_models_stream():
    async def run_scenario():
        async with StalledModel() as model:
            task = asyncio.create_task(Agent("m", model.base_url).arun("?"))
            await model.has_begun.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert await asyncio.wait_for(model.was_hung_up_on.wait(), 30)

    asyncio.run(run_scenario())


def test_after_cancelling_no_further_tool_starts(agent, model):
    steps = []

    async def run_scenario():
        started = asyncio.Event()

        async def step(number: int):
            steps.append(number)
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                steps.append("cancelled")

        calls = Calls([("step", {"number": 1}), ("step", {"number": 2})])
        task = asyncio.create_task(agent(calls, tools=[step]).arun("?"))
        await started.wait()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await asyncio.sleep(0.05)

    asyncio.run(run_scenario())
    assert (steps, len(model.requests)) == ([1, "cancelled"], 1)


def test_sync_stream_advances_on_demand(agent):
    ran = threading.Event()
    events = agent(make_call("act"), "ok", tools=[tool(lambda: ran.set(), name="act")]).stream("?")
    next(event for event in events if event.type == "action")
    assert not ran.wait(0.1)
    events.close()
    assert not ran.wait(0.1)


def test_blocking_program_leaves_no_connection_open(model):
    program = f"from react_agent import Agent; Agent('m', {model.base_url!r}).run('?')"
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", program]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
