"""Agent, which combines a model, a protocol and tools, and Conversation, which adds history."""

import copy
import dataclasses
import math
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from react_agent.agent import sync
from react_agent.agent.caveats import CaveatTracker
from react_agent.agent.guards import Guards
from react_agent.agent.resumption import (
    Resumption,
    build_resumption,
    list_pending,
    parse_conversation,
    serialize_conversation,
)
from react_agent.agent.run import run_events
from react_agent.agent.transcript import ContextLimit
from react_agent.errors import ReactAgentError
from react_agent.events import (
    Approval,
    Decision,
    Event,
    Finish,
    Observation,
    Piece,
    Question,
    Reply,
    Run,
)
from react_agent.history import ErrorType, History
from react_agent.models import Model, choose_model
from react_agent.protocols import PROTOCOLS, Protocol
from react_agent.schema import build_validator
from react_agent.settings import load_settings, validate_settings
from react_agent.tools import Tool, build_builtin_tools, make_wikipedia, wikipedia
from react_agent.tools.context import CallProgress, call_context, call_progress
from react_agent.tools.executor import Approver, Editor, Toolset
from react_agent.tools.observations import observe_result
from react_agent.utils.text import read_text_file

Tools = Iterable[Tool | Callable[..., Any]]

_resume_lock = threading.Lock()  # of two concurrent resumes of a conversation, only one may start


class BaseAgent:
    """Implements `arun`, `stream` and `run` with the `astream` of a subclass."""

    def astream(self, question: str, *, partial: bool = False) -> AsyncGenerator[Event]:
        """Yield the run's events, and with `partial` also the text deltas."""
        raise NotImplementedError

    async def arun(self, question: str) -> Run:
        """Answer one question. A model error returns a Run with the status `error`."""
        return Run(tuple([event async for event in self.astream(question)]))

    def stream(self, question: str, partial: bool = False) -> Generator[Event]:
        """Synchronous `astream`. The run advances only when the next event is requested."""
        return sync.iterate_sync(self.astream(question, partial=partial))

    def run(self, question: str) -> Run:
        """Synchronous `arun`."""
        return sync.run_sync(lambda: self.arun(question))


class Agent(BaseAgent):
    """A model with tools. It holds no run state, so threads and tasks can share one.

    Unset arguments come from REACT_AGENT_* variables, then the config file.
    `approve` decides whether a call that requires approval runs; the default denies it.
    With "defer", such a call ends the run as `pending`; see `Conversation.resume`.
    `edit` may rewrite each observation before the model sees it.
    `output_type` is a type or a JSON schema that the answer must match; see `Run.output`.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        base_url: str | None = None,
        tools: Tools | None = None,
        mode: str | None = None,
        max_turns: int | None = None,
        *,
        api_key: str | None = None,
        instructions: str | None = None,
        template: str | Path | None = None,
        wiki: str | Path | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        reasoning_effort: str | None = None,
        timeout: float | None = None,
        approve: Approver | None = None,
        edit: Editor | None = None,
        output_type: Any = None,
        max_total_tokens: int | None = None,
        max_seconds: float | None = None,
        seed: int | None = None,
        profile: str | None = None,
        context_tokens: int | None = None,
        extra_body: Mapping[str, Any] | None = None,
        extra_headers: Mapping[str, str] | None = None,
    ) -> None:
        self.settings = settings = load_settings(
            model=None if isinstance(model, Model) else model,
            base_url=base_url,
            mode=mode,
            max_turns=max_turns,
            api_key=api_key,
            instructions=instructions,
            template=template and str(template),
            wiki=wiki and str(wiki),
            temperature=temperature,
            max_tokens=max_tokens,
            reasoning_effort=reasoning_effort,
            timeout=timeout,
            max_total_tokens=max_total_tokens,
            max_seconds=max_seconds,
            seed=seed,
            profile=profile,
            context_tokens=context_tokens,
            extra_body=extra_body,
            extra_headers=extra_headers,
        )
        self.model = model if isinstance(model, Model) else choose_model(settings)
        self._approve, self._edit = approve, edit
        self._output = None if output_type is None else build_validator(output_type)
        self._template = read_text_file(settings.template) if settings.template else ""
        self._configure_tools(build_builtin_tools(settings) if tools is None else tools)

    def _configure_tools(self, tools: Tools) -> None:
        if callable(tools) or isinstance(tools, str):
            raise ReactAgentError("tools must be a list of functions, as in tools=[calculate].")
        settings = self.settings
        configured = (
            make_wikipedia(settings.wiki, settings.contact) if tool is wikipedia else tool
            for tool in tools
        )
        self.toolbox = Toolset(configured, self._approve, self._edit)
        self._protocol = PROTOCOLS[settings.mode](
            self.toolbox.tools,
            self._template,
            settings.instructions,
            self.model.profile,
            self._output,
        )

    @property
    def protocol(self) -> Protocol:
        """The protocol for the model's profile, which `model.resolve()` or a first run detects."""
        return self._protocol.with_profile(self.model.profile)

    def astream(
        self,
        question: str | Resumption,
        *,
        partial: bool = False,
        history: History = (),
        context_limit: ContextLimit | None = None,
    ) -> AsyncGenerator[Event]:
        parts = self.model, self.protocol, self.toolbox, Guards(self.settings)
        return run_events(
            *parts, question, history=history, context_limit=context_limit, partial=partial
        )

    def conversation(self, after: Run | str | None = None) -> Conversation:
        """Return a conversation that is empty, or continues a Run or the text of `to_json`."""
        return Conversation(self, after)

    def as_tool(self, name: str, description: str) -> Tool:
        """Wrap this agent as a tool. Its usage, sources and caveats join the calling run."""

        async def ask(question: str) -> Observation:
            run = await self._run_nested(question)
            if run.pending:  # the calling run cannot pause inside a tool
                message = (
                    f"{name} did not call {run.pending[0].tool}: an agent used as a tool cannot "
                    "defer approval. Give it an approve function."
                )
                return Observation(message, name, "refused", caveats=(message,))
            has_failed = run.status == "error" or run.finish.salvaged
            error_type: ErrorType | None = "tool" if has_failed else None
            if any(observation.error == "unfinished" for observation in run.only(Observation)):
                error_type = "unfinished"  # a retry could repeat a change that timed out
            elif run.status == "error":
                error_type = "unavailable"
            text = run.finish.reason if has_failed else run.answer
            return dataclasses.replace(observe_result(name, text), error=error_type)

        read_only = all(tool.read_only for tool in self.toolbox.tools.values())
        # The nested run's guards stop it, so the tool needs no timeout.
        return Tool(ask, name=name, description=description, read_only=read_only, timeout=math.inf)

    async def _run_nested(self, question: str) -> Run:
        """Run within the calling run's token budget, and report progress to it after each event."""
        guards = Guards(self.settings, call_context.get().token_budget)
        progress, tracker = call_progress.get(CallProgress()), CaveatTracker(self.toolbox.tools)
        stream = run_events(self.model, self.protocol, self.toolbox, guards, question)
        events: list[Event] = []
        async with aclosing(stream):
            async for event in stream:
                events.append(event)
                tracker.record_event(event)
                progress.caveats = event.caveats if isinstance(event, Finish) else tracker.caveats
                if isinstance(event, Reply | Observation):
                    progress.usage += event.usage
                if isinstance(event, Observation):
                    progress.sources += event.sources
                    has_run = not (event.error or event.skip_reason)
                    if has_run and not self.toolbox.tools[event.tool].read_only:
                        progress.has_written = True
        progress.sources = tuple((run := Run(tuple(events))).sources)
        return run

    def replace(self, *, tools: Tools | None = None, mode: str | None = None) -> Agent:
        """Return a copy that shares the model, with `tools` or `mode` replaced."""
        agent = copy.copy(self)
        agent.settings = dataclasses.replace(self.settings, mode=mode or self.settings.mode)
        validate_settings(agent.settings)
        agent._configure_tools(self.toolbox.tools.values() if tools is None else tools)
        return agent


class Conversation(BaseAgent):
    """A sequence of runs that share a history, which includes failed and interrupted runs."""

    def __init__(self, agent: Agent, after: Run | str | None = None) -> None:
        self.agent = agent
        self._model, self._context_limit = agent.model, ContextLimit()
        if not isinstance(after, Run | str | None):
            raise ReactAgentError(
                f"after must be a Run or the str from to_json(), got {type(after).__name__}."
            )
        run = parse_conversation(after) if isinstance(after, str) else after
        self._events: list[Event] = list(run.events) if run else []  # of the latest run

    @property
    def _latest_run(self) -> Run:
        # Derived on access, since a stream that its caller abandons may never be closed.
        return Run(tuple(self._events))

    @property
    def history(self) -> History:
        return self._latest_run.history

    @history.setter
    def history(self, history: History) -> None:
        self._events = [Finish("answered", history=tuple(history))]

    @property
    def pending(self) -> tuple[Approval, ...]:
        """The calls that wait for `resume`."""
        return list_pending(self._latest_run, self.agent.toolbox.tools)

    def to_json(self) -> str:
        """Return the history and any pending calls, for `Agent.conversation(after=...)`."""
        return serialize_conversation(self._latest_run)

    async def aresume(self, decisions: Mapping[str, Decision]) -> Run:
        """Continue the pending run, given True, False or a Denial for each pending `call_id`.

        The result is the whole run, including its events from before the pause.
        """
        with _resume_lock:
            resumption = build_resumption(self._latest_run, decisions, self.agent.toolbox.tools)
            self._events = self._events[:-1]  # without its Finish, the run is no longer pending
        return Run(tuple([event async for event in self._record_run(resumption)]))

    def resume(self, decisions: Mapping[str, Decision]) -> Run:
        """Synchronous `aresume`."""
        return sync.run_sync(lambda: self.aresume(decisions))

    def astream(self, question: str, *, partial: bool = False) -> AsyncGenerator[Event]:
        return self._record_run(question, partial)

    async def _record_run(
        self, start: str | Resumption, partial: bool = False
    ) -> AsyncGenerator[Event]:
        if self.agent.model is not self._model:
            self._model, self._context_limit = self.agent.model, ContextLimit()
        run = self.agent.astream(
            start, partial=partial, history=self.history, context_limit=self._context_limit
        )
        recorded: list[Event] = []
        async with aclosing(run) as events:
            async for event in events:
                if not isinstance(event, Piece):
                    recorded.append(event)
                if isinstance(event, Question | Finish):
                    self._events = recorded
                yield event

    def reset(self) -> None:
        self.history, self._context_limit = (), ContextLimit()
