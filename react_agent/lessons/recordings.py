"""Run lessons through the real loop, and store each scene's replies in recordings.json."""

import datetime
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from react_agent.agent import sync
from react_agent.agent.guards import Guards
from react_agent.agent.run import run_events
from react_agent.errors import ToolError
from react_agent.events import (
    Action,
    Finish,
    Observation,
    Reply,
    Run,
    Sent,
    Source,
    Thought,
    serialize_event,
)
from react_agent.lessons.script import LESSONS, Scene
from react_agent.models import Model, Scripted
from react_agent.models.embedded.model import Embedded
from react_agent.protocols import PROTOCOLS
from react_agent.settings import Settings
from react_agent.tools import Sourced, Tool, calculate, wikipedia
from react_agent.tools.builtin.files import file_tools
from react_agent.tools.executor import Toolset

FILE = Path(__file__).with_name("recordings.json")
_TODAY = datetime.date(2027, 1, 4)  # fixed, because the prompt contains the date


def create_default_model() -> Model:
    """Return the model that lessons are recorded from. It loads on its first request."""
    return Embedded("local", Settings())


def run_scene(scene: Scene, mode: str, model: Model) -> Run:
    """Run `scene` with fixed settings, ignoring the user's configuration."""
    with TemporaryDirectory() as directory:
        tools = {t.name: t for t in (calculate, _build_lookup_tool(scene), *file_tools(directory))}
        toolset = Toolset(map(tools.__getitem__, scene.tools), lambda _: scene.user_approves)
        protocol = PROTOCOLS[mode](toolset.tools, scene.template)
        model.profile = create_default_model().profile  # also for a staged or replayed model
        parts = model, protocol, toolset, Guards(Settings(max_turns=scene.max_turns))
        events = list(sync.iterate_sync(run_events(*parts, scene.question, today=_TODAY)))
    # Report the recorded generation time, not the duration of the replay.
    seconds = sum(event.seconds for event in events if isinstance(event, Reply))
    return Run(tuple(replace(e, seconds=seconds) if isinstance(e, Finish) else e for e in events))


def _build_lookup_tool(scene: Scene) -> Tool:
    def look_up(query: str) -> str:
        for title, text in scene.pages.items():
            if title.lower() in query.lower():
                source = Source(title, "", "a page written for this lesson")
                return Sourced(f"[{title}] {text}", source)
        raise ToolError(f"No page matches {query!r}.")

    return Tool(look_up, name=wikipedia.name, description=wikipedia.description, read_only=True)


def load() -> dict[str, Any]:
    return dict(json.loads(FILE.read_bytes()))


def save_recording(name: str, model: str, scenes: list[list[Run]]) -> None:
    entries = [{run.mode: _serialize_run(run) for run in runs} for runs in scenes]
    recorded = load() | {name: {"model": model, "scenes": entries}}
    FILE.write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")


def replay_lesson(name: str) -> list[list[Run]]:
    """Return each scene's runs, recomputed from the recorded or scripted replies."""
    if not (lesson := LESSONS[name]).is_recorded:
        return [[run_scene(s, "text", Scripted(*s.scripted_replies))] for s in lesson.scenes]
    return [
        [
            run_scene(scene, mode, Scripted(*Run.from_events(entries[mode]["replies"]).only(Reply)))
            for mode in scene.modes
        ]
        for scene, entries in zip(lesson.scenes, load()[name]["scenes"], strict=True)
    ]


def stale_parts(name: str) -> set[str]:
    """Return the parts (prompt, parsing, tool results) whose digest differs from the stored one."""
    return {
        part
        for runs, entries in zip(replay_lesson(name), load()[name]["scenes"], strict=True)
        for run in runs
        for part, digest in _compute_digests(run).items()
        if entries[run.mode]["digests"][part] != digest
    }


def _serialize_run(run: Run) -> dict[str, Any]:
    raw_replies = [
        replace(reply, text=reply.text + reply.discarded, discarded="", matched=())
        for reply in run.only(Reply)
    ]
    return {"replies": serialize_event(raw_replies), "digests": _compute_digests(run)}


def _compute_digests(run: Run) -> dict[str, str]:
    parts = {
        "prompt": [list(run.requests()), [sent.tools for sent in run.only(Sent)]],
        "parsing": [
            [reply.text for reply in run.only(Reply)],
            [thought.text for thought in run.only(Thought)],
            [(action.tool, action.arguments) for action in run.only(Action)],
            run.answer,
        ],
        "tool results": [
            (result.text, result.error, result.note) for result in run.only(Observation)
        ],
    }
    return {
        part: hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
        for part, value in parts.items()
    }
