"""Run a model's actions: their order, concurrency and timeouts."""

import asyncio
import inspect
import math
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Mapping,
    Sequence,
)
from dataclasses import replace
from itertools import groupby
from typing import Any

from react_agent.errors import ReactAgentError
from react_agent.events import Action, Approval, Denial, Observation, PendingCall, find_last_calls
from react_agent.tools.approval import (
    DEADLINE_PASSED,
    ApprovalPolicy,
    ValidatedCall,
    observe_denial,
)
from react_agent.tools.approval import Approver as Approver
from react_agent.tools.context import CallContext, CallProgress, call_context, call_progress
from react_agent.tools.definition import Tool
from react_agent.tools.observations import MAX_RESULT_CHARACTERS, observe_error, observe_result
from react_agent.utils.threads import run_in_thread, run_on_caller_thread

MAX_ACTIONS = 16  # per reply
_TOO_MANY_ACTIONS = f"Not run: at most {MAX_ACTIONS} actions may go in one reply."
_APPROVAL_FAILED = "Not run, because asking for approval failed."
_DUPLICATE_RAN = "This call had already succeeded before, and has now run again."
_DO_NOT_RETRY = "It may still take effect. Do not call it again. Tell the user."

Editor = Callable[[Observation], str | Awaitable[str]]


class Toolset:
    """An agent's tools by name, with its `approve` and `edit` callbacks."""

    def __init__(
        self,
        tools: Iterable[Tool | Callable[..., Any]],
        approve: Approver | None = None,
        edit: Editor | None = None,
    ) -> None:
        self.tools: dict[str, Tool] = {}
        for function in {id(function): function for function in tools}.values():
            tool = function if isinstance(function, Tool) else Tool(function)
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise ReactAgentError(f"Two tools are called {tool.name}. Rename one of them.")
            tool.require_usable()
        if approve and approve != "defer" and not callable(approve):
            raise ReactAgentError(f'approve must be callable or "defer", got {approve!r:.60}.')
        if edit and not callable(edit):
            raise ReactAgentError(f"edit must be callable, got {edit!r:.60}.")
        self.approve, self.edit = approve, edit


class ToolExecutor:
    """The tool calls of one run. None is awaited past `deadline`, a time.monotonic() value."""

    def __init__(self, toolset: Toolset, context: CallContext, deadline: float = math.inf) -> None:
        self._toolset, self._context, self._deadline = toolset, context, deadline
        self._policy = ApprovalPolicy(toolset.tools, toolset.approve, context, deadline)
        self._timed_out_writes: dict[str, asyncio.Task[Observation]] = {}  # by tool name
        self._timed_out_tools: set[str] = set()  # includes those from before a pause
        self._decisions: Mapping[int, Approval | Denial] = {}  # by index in the current reply
        self.pending: tuple[PendingCall, ...] = ()  # set when a call is deferred

    def restore(
        self, observations: list[Observation], decisions: Mapping[int, Approval | Denial]
    ) -> None:
        """Continue a run that paused after `observations`."""
        self._timed_out_tools = {o.tool for o in observations if o.error == "unfinished"}
        self._decisions = decisions

    async def run_actions(self, actions: Sequence[Action]) -> AsyncGenerator[Observation]:
        """Yield an observation for each unanswered action, in order, until one is deferred.

        Adjacent read-only calls run concurrently. The caller appends each result to the context's
        `history` before it takes the next.
        """
        actions = [self._mark_problem(action, index) for index, action in enumerate(actions)]
        unanswered = range(find_last_calls(self._context.history)[1], len(actions))
        unfinished_tools: list[str] = []
        for read_only, group in groupby(unanswered, lambda i: self._is_read_only(actions[i])):
            for batch in [list(group)] if read_only else ([index] for index in group):
                try:
                    calls = await self._prepare_batch(actions, batch, unfinished_tools)
                except Exception:  # from the approver; the history must show that nothing ran
                    for index in batch:
                        yield Observation(_APPROVAL_FAILED, actions[index].tool, "refused")
                    raise
                if len(calls) == 1:
                    observations = [await self._run_call(calls[0])]
                else:
                    observations = await asyncio.gather(*map(self._run_call, calls))
                for observation in observations:
                    if observation.error == "unfinished":
                        unfinished_tools.append(observation.tool)
                    yield await self._edit_observation(observation)
                if self.pending:
                    return
        self._decisions = {}

    def _mark_problem(self, action: Action, index: int) -> Action:
        if index >= MAX_ACTIONS:
            return replace(action, problem=_TOO_MANY_ACTIONS)
        if not (action.problem or action.tool in self._toolset.tools):  # removed during a pause
            return replace(action, problem=f"There is no tool called {action.tool!r}.")
        return action

    def _is_read_only(self, action: Action) -> bool:
        return bool(action.problem) or self._toolset.tools[action.tool].read_only

    async def _prepare_batch(
        self, actions: Sequence[Action], batch: list[int], unfinished_tools: list[str]
    ) -> list[ValidatedCall | Observation]:
        """Return the calls at the indexes `batch` that precede any deferred one."""
        calls: list[ValidatedCall | Observation] = []
        for index in batch:
            call = await self._prepare_call(actions, index, unfinished_tools)
            if isinstance(call, PendingCall):
                # The rest of the reply is decided in the same pause. Equal calls share a decision.
                pending, self._decisions = {call.digest: call}, {}
                for later_index in range(index + 1, len(actions)):
                    later = await self._prepare_call(actions, later_index, unfinished_tools)
                    if isinstance(later, PendingCall):
                        pending.setdefault(later.digest, later)
                self.pending = tuple(pending.values())
                break
            calls.append(call)
        return calls

    async def _prepare_call(
        self, actions: Sequence[Action], index: int, unfinished_tools: list[str]
    ) -> ValidatedCall | Observation | PendingCall:
        """No call starts while a timed-out write runs, or after one in the same reply."""
        action = actions[index]
        if isinstance(decision := self._decisions.get(index), Denial):
            return observe_denial(action.tool, decision)
        running = (name for name, task in self._timed_out_writes.items() if not task.done())
        if blocking := [*unfinished_tools, *running]:
            message = f"Not run, because the call to {blocking[0]} has not finished. Tell the user."
            return Observation(message, action.tool, "refused")
        if action.problem:
            return Observation(action.problem, action.tool, "format")
        has_timed_out = action.tool in self._timed_out_tools
        is_repeat = self._is_repeat(action, actions[:index])
        return await self._policy.authorize_call(action, index, has_timed_out, decision, is_repeat)

    def _is_repeat(self, action: Action, previous_actions: Sequence[Action]) -> bool:
        """Return whether the reply has the same call already, with no other write since."""
        for previous in reversed(previous_actions):
            if replace(previous, id=action.id) == action:
                return True
            if not self._is_read_only(previous):
                break
        return False

    async def _run_call(self, call: ValidatedCall | Observation) -> Observation:
        if isinstance(call, Observation):
            return call
        tool, start_time, progress = call.tool, time.monotonic(), CallProgress()
        if (timeout := min(tool.timeout, self._deadline - start_time)) <= 0:
            return Observation(DEADLINE_PASSED, tool.name, "refused")
        task = asyncio.create_task(_invoke_tool(call, self._context, progress))
        result = await _wait_for_result(tool, task, timeout)
        # After a nested agent's write, a retry could repeat that write.
        if result.error == "unfinished" or (result.error and progress.has_written):
            if tool.read_only:
                result = replace(result, error="tool")
            else:
                self._timed_out_tools.add(tool.name)
                self._timed_out_writes[tool.name] = task
                result = replace(result, error="unfinished", note=_DO_NOT_RETRY)
        elif call.is_repeat and not result.error:
            caveat = f"A call to {tool.name} was repeated with the same arguments, and ran again."
            note = f"{result.note} {_DUPLICATE_RAN}".lstrip()
            result = replace(result, note=note, caveats=(caveat,))
        return replace(
            result,
            seconds=round(time.monotonic() - start_time, 4),
            usage=result.usage + progress.usage,
            sources=tuple(dict.fromkeys(result.sources + progress.sources)),
            caveats=result.caveats + progress.caveats,
        )

    async def _edit_observation(self, observation: Observation) -> Observation:
        edit = self._toolset.edit
        text = await run_on_caller_thread(edit, observation) if edit else observation.text
        if not isinstance(text, str):
            raise ReactAgentError(f"edit must return a str, got {type(text).__name__}.")
        is_edited = text != observation.text
        return (
            replace(observation, text=text, edited=True, passages={}) if is_edited else observation
        )


async def _wait_for_result(
    tool: Tool, task: asyncio.Task[Observation], timeout: float
) -> Observation:
    try:
        await asyncio.wait([task], timeout=timeout if timeout < math.inf else None)
        if task.done():
            return task.result()
        message = f"{tool.name} gave no result within {timeout:.3g} s."
        return Observation(message, tool.name, "unfinished")
    finally:
        if tool.is_async:  # a thread cannot be stopped, so its task is left to show when it ends
            task.cancel()
        if tool.cancel and not task.done():
            tool.cancel()


async def _invoke_tool(
    call: ValidatedCall, context: CallContext, progress: CallProgress
) -> Observation:
    call_context.set(context)
    call_progress.set(progress)
    try:
        result = (
            _start_call(call)
            if call.tool.is_async
            else await run_in_thread(lambda: _start_call(call))
        )
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, AsyncIterator):
            result = await _collect_items(result)
        return _convert_result(call.tool, result)
    except BaseException as error:  # even sys.exit() in a tool is only that tool's failure
        task = asyncio.current_task()
        if isinstance(error, GeneratorExit) or (task and task.cancelling()):
            raise
        return observe_error(call.tool.name, error)


def _start_call(call: ValidatedCall) -> Any:
    """Serialize the result on the calling thread, since a generator runs as it is consumed."""
    try:
        result = call.tool.call(call.arguments)
        is_pending = inspect.isawaitable(result) or isinstance(result, AsyncIterator)
        return result if is_pending else _convert_result(call.tool, result)
    except BaseException as error:
        return observe_error(call.tool.name, error)


def _convert_result(tool: Tool, result: Any) -> Observation:
    if isinstance(result, Observation):
        return result
    # From a read-only tool, None means that it found nothing.
    return observe_result(tool.name, "" if result is None and tool.read_only else result)


async def _collect_items(iterator: AsyncIterator[Any]) -> list[Any]:
    items = []
    async for item in iterator:
        items.append(item)
        if len(items) >= MAX_RESULT_CHARACTERS:
            break
    return items
