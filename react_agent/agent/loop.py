"""The loop: Thought, Action, PAUSE, Observation, until there is an Answer."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from react_agent.agent.guards import Guards
from react_agent.agent.transcript import Transcript
from react_agent.events import Event
from react_agent.models import Model
from react_agent.protocols import Protocol
from react_agent.tools.executor import ToolExecutor


async def run_loop(
    model: Model, protocol: Protocol, tools: ToolExecutor, transcript: Transcript, guards: Guards
) -> AsyncGenerator[Event]:
    step = guards.paused_step  # a resumed run starts at its PAUSE
    while step or not (guards.should_stop or tools.pending):
        if not step:
            # Thought and Action: the model replies, and the protocol parses the reply.
            async with aclosing(transcript.stream_reply(model, guards.tool_choice)) as stream:
                async for event in stream:
                    yield event
            step = guards.check_answer(protocol.read(transcript.reply), protocol, transcript)
            for event in step.events():
                yield event
            if guards.record_step(step):
                break
            transcript.history.append(step.turn)
            if step.problem:  # a bad format or an unsupported answer is an observation too
                yield transcript.add_result(guards.record_observation(step, step.correction))

        # PAUSE: the model waits while the tools run. A deferred call ends the run here.
        async with aclosing(tools.run_actions(() if step.problem else step.actions)) as results:
            # Observation: each result joins the history as soon as its call ends.
            async for observation in results:
                yield transcript.add_result(guards.record_observation(step, observation))
        step = None
