"""The agents under evaluation: their names, their settings in the log, and one run of each."""

import copy
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from react_agent.agent.agent import Agent
from react_agent.errors import ReactAgentError
from react_agent.evaluation.cases import Case, Score
from react_agent.evaluation.log import Row
from react_agent.evaluation.scorers import Scorer, ScoringError, fingerprint_function, score_run
from react_agent.events import Action, Event, Finish, Observation, Reply, Run, serialize_event
from react_agent.history import ModelTurn, UserTurn
from react_agent.models.endpoint.client import Endpoint
from react_agent.utils.fingerprint import compute_fingerprint
from react_agent.utils.redaction import strip_credentials

Agents = Sequence[Agent] | Mapping[str, Agent]
# Settings that change no result, or that a column shows in another form.
_UNRECORDED = {"base_url", "endpoints", "template", "timeout", "save", "contact", "trusted_mcp"}
_FIRST_REPLY_ONLY = "The question has its own tools, so only the first reply is judged."


def name_variants(agents: Agents) -> dict[str, Agent]:
    """Return the agents by unique name: the mode, with the model and a number where needed."""
    if not agents:
        raise ReactAgentError("agents is empty. Give at least one agent.")
    if isinstance(agents, Mapping):
        return dict(agents)
    names = [agent.protocol.mode for agent in agents]
    if len({agent.model.name for agent in agents}) > 1:
        names = [f"{_get_model_name(agent)} {agent.protocol.mode}" for agent in agents]
    return {
        f"{name} ({names[: index + 1].count(name)})" if names.count(name) > 1 else name: agent
        for index, (name, agent) in enumerate(zip(names, agents, strict=True))
    }


async def describe_variant(name: str, agent: Agent) -> dict[str, Any]:
    """Return the variant's entry in the log header. Resuming requires that it is unchanged."""
    settings, opening, tools = agent.settings, agent.protocol.opening, agent.toolbox.tools
    public_fields = (item.name for item in fields(settings) if item.repr)  # no keys or headers
    return {
        **{key: getattr(settings, key) for key in public_fields if key not in _UNRECORDED},
        "name": name,
        "model": _get_model_name(agent),
        "mode": agent.protocol.mode,
        "endpoint": agent.model.endpoint,
        "served_model": await _fingerprint_served_model(agent),
        "wiki": Path(settings.wiki).name
        if settings.wiki.endswith(".zim")
        else strip_credentials(settings.wiki),
        "tools": list(tools),
        "read_only_tools": [tool.name for tool in tools.values() if tool.read_only],
        "schemas": {tool.name: tool.schema for tool in tools.values()},
        "tool_code": compute_fingerprint(
            [fingerprint_function(tool.function) for tool in tools.values()]
        ),
        "prompt": {"messages": list(opening.messages), "tools": list(opening.tools)},
    }


def _get_model_name(agent: Agent) -> str:
    return agent.model.name or "default"


async def _fingerprint_served_model(agent: Agent) -> str:
    """Fingerprint the weights file or the server's model entry, where there is one."""
    model = agent.model
    if not isinstance(model, Endpoint):
        with suppress(OSError):
            weights = Path(model.name).expanduser().stat()
            return compute_fingerprint([weights.st_size, weights.st_mtime]) if model.name else ""
        return ""
    data = (await model.transport.get("/models")).get("data")
    entries = [entry for entry in data if isinstance(entry, dict)] if isinstance(data, list) else []
    # llama.cpp serves its one model under any name. "created" is often just the time of asking.
    matching = [entry for entry in entries if entry.get("id") == model.name or len(entries) == 1]
    return compute_fingerprint(
        [[entry.get(key) for key in ("id", "root", "meta")] for entry in matching]
    )


async def stream_case(case: Case, agent: Agent) -> AsyncGenerator[Event]:
    """Yield the events of one run. If `case` has its own tools, stop at the first reply."""
    history = [
        (ModelTurn if message["role"] == "assistant" else UserTurn)(message["content"])
        for message in case.earlier
        if message["role"] != "system"
    ]
    agent, start_time = configure_agent(agent, case), time.perf_counter()
    async with aclosing(agent.astream(case.question, history=history)) as events:
        async for event in events:
            if case.tools is not None and isinstance(event, Observation):
                if event.error == "format":
                    yield event
                seconds = round(time.perf_counter() - start_time, 4)
                yield Finish("interrupted", reason=_FIRST_REPLY_ONLY, seconds=seconds)
                return
            yield event


def configure_agent(agent: Agent, case: Case) -> Agent:
    """Return `agent` with the tools and system messages of `case`, if it has its own tools."""
    if case.tools is None:
        return agent
    system = [message["content"] for message in case.earlier if message["role"] == "system"]
    configured = copy.copy(agent)
    configured.settings = replace(
        agent.settings,
        instructions="\n\n".join(filter(None, [agent.settings.instructions, *system])),
        max_turns=max(2, agent.settings.max_turns),  # No call is allowed in a run's last turn.
    )
    return configured.replace(tools=case.build_tools())


def find_outage(run: Run) -> str:
    """Return the error of the model server or a tool's service, or "". Such a run is not scored."""
    if run.status == "error":
        return run.finish.reason
    outages = {}  # by tool; a later successful call ends the outage
    for observation in run.only(Observation):
        if observation.error == "unavailable":
            outages[observation.tool] = observation.text
        elif not (observation.error or observation.skip_reason):
            outages.pop(observation.tool, None)
    return next(iter(outages.values()), "")


async def compute_outcome(
    case: Case, run: Run, column: dict[str, Any], scorer: Scorer | None
) -> Row:
    """Return the fields of a row that depend on the scorer."""
    score, error = Score(), find_outage(run)
    try:
        score = score if error else await score_run(case, run, column, scorer)
    except ScoringError as scoring_error:
        error = str(scoring_error)
    status = "first_reply" if run.status == "interrupted" else run.status
    return asdict(score) | {"status": "error" if error else status, "error": error}


def serialize_run(run: Run) -> Row:
    """Return the fields of a row that depend only on `run`."""
    options = [reply.options for reply in run.only(Reply)]
    return {
        "answer": run.answer,
        "seconds": run.seconds,
        "usage": serialize_event(run.usage),
        "options": [sent for index, sent in enumerate(options) if sent not in options[:index]],
        "model_calls": len(options),
        "tool_calls": sum(not action.problem for action in run.only(Action)),
        "format_errors": sum(
            observation.error == "format" for observation in run.only(Observation)
        ),
        "events": serialize_event(run.events),
    }
