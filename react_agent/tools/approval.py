"""Decide whether a call runs: validate it, check the history for duplicates, and ask the user."""

import heapq
import inspect
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, Literal

from react_agent.events import (
    Action,
    Approval,
    Decision,
    Denial,
    Observation,
    PendingCall,
    find_last_calls,
)
from react_agent.history import History, ModelTurn, ToolResult, UserTurn
from react_agent.tools.context import CallContext, call_context
from react_agent.tools.definition import Tool, describe_arguments
from react_agent.tools.fingerprint import SCALAR_TYPES, hash_json, hash_values, pin_defaults
from react_agent.tools.observations import observe_error, observe_result
from react_agent.utils.redaction import unmask_secrets
from react_agent.utils.threads import run_in_thread, run_on_caller_thread, wait_until

DEADLINE_PASSED = "Not run, because the time is up."
_DENIED = "The user did not allow this, so it was not done. Do not try it again."
_DUPLICATE_SKIPPED = "This call already succeeded, with the result above. It was not run again."
_REPEATED_IN_REPLY = "Not run: this reply has the same call above. A repeat needs a new reply."
_HOW_TO_REPEAT = "Call it again only if the user wants it done a second time."

Approver = Callable[[Approval], Decision | Awaitable[Decision]] | Literal["defer"]
type _Arguments = dict[str, Any]
type _Form = tuple[Literal["raw", "validated"], _Arguments]


@dataclass(frozen=True)
class ValidatedCall:
    tool: Tool
    arguments: _Arguments  # validated
    is_repeat: bool  # of a write that succeeded
    approval: Approval | None  # None if the call needs none


@dataclass
class _PreviousCalls:
    """What the history records about the calls that equal a new one."""

    was_denied: bool = False  # in this run
    was_reported: bool = False  # whether an earlier reply of this run was told of the duplicate
    # The rest describes the latest write that succeeded or may have taken effect.
    result: ToolResult | None = None
    is_in_this_run: bool = False
    has_later_write: bool = False


class ApprovalPolicy:
    """The approvals of one run. None is awaited past `deadline`, a time.monotonic() value."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        approve: Approver | None,
        context: CallContext,
        deadline: float,
    ) -> None:
        self._tools, self._approve = tools, approve
        self._context, self._deadline = context, deadline
        self._call_index = _CallIndex(tools, context.history)

    async def authorize_call(
        self,
        action: Action,
        index: int,
        has_timed_out: bool,
        granted: Approval | None,
        is_repeat: bool,
    ) -> ValidatedCall | Observation | PendingCall:
        """Return the call to run, the observation that replaces it, or the deferred call.

        `index` is that of `action` in its reply, and `has_timed_out` is whether a write by the same
        tool timed out in this run. `granted` is what was approved for it during a pause.
        `is_repeat` is whether the reply already has this call.
        """
        tool = self._tools[action.tool]
        previous = self._call_index.find_previous(tool, action.arguments)
        if previous.was_denied:
            return observe_denial(tool.name)
        if duplicate := _skip_duplicate(tool, previous):
            return duplicate
        if is_repeat:
            caveat = f"A reply had the same call to {tool.name} twice. The second was not run."
            caveats = () if tool.read_only else (caveat,)
            return Observation(
                _REPEATED_IN_REPLY, tool.name, caveats=caveats, skip_reason="duplicate"
            )
        call = await self._validate_call(action, index, has_timed_out, granted, previous)
        if isinstance(call, Observation) or call.approval is None:
            return call
        if granted and (granted.needs_person or not call.approval.needs_person):  # no new risk
            return call
        if time.monotonic() >= self._deadline:
            return Observation(DEADLINE_PASSED, action.tool, "refused")
        if self._approve == "defer":
            digest = hash_call(call.tool, action.arguments)
            pinned = pin_defaults(action.arguments, call.arguments)
            return PendingCall(call.approval, index, digest, hash_values(call.arguments), pinned)
        decision = None
        if self._approve:  # the wait ends at the deadline, so that earlier calls are still reported
            request = run_on_caller_thread(self._approve, call.approval)
            decision = await wait_until(self._deadline, request)
        if decision is True:
            return call
        if time.monotonic() >= self._deadline:
            return Observation(DEADLINE_PASSED, action.tool, "refused")
        return observe_denial(action.tool, decision)

    async def _validate_call(
        self,
        action: Action,
        index: int,
        has_timed_out: bool,
        granted: Approval | None,
        previous: _PreviousCalls,
    ) -> ValidatedCall | Observation:
        tool = self._tools[action.tool]
        unmasked = unmask_arguments(tool, action.arguments)
        try:
            arguments = tool.validate(unmasked)
            if granted:  # a default_factory has just generated other values
                arguments = {name: granted.arguments[name] for name in arguments}
            approval = await self._build_approval(tool, arguments, granted)
        except Exception as error:
            return replace(observe_error(tool.name, error), error="tool")  # nothing has run yet
        if isinstance(approval, Denial):
            return observe_denial(tool.name, approval)
        is_repeat = bool(previous.result and not previous.result.error)
        if risks := _list_risks(tool, previous, has_timed_out, unmasked != action.arguments):
            approval = approval or Approval("Make this call?", describe_arguments(action.arguments))
            question = " ".join([*risks, approval.question])
            approval = replace(approval, question=question, needs_person=True)
        elif approval and is_repeat:
            approval = replace(approval, question=f"{_describe_repeat(tool)} {approval.question}")
        if approval:
            # If the call is deferred again, a repeat of the first decision must not approve it.
            call_id = f"{granted.call_id}_again" if granted else self._get_call_id(action, index)
            completed = tool.complete_arguments(arguments)
            approval = replace(approval, call_id=call_id, tool=tool.name, arguments=completed)
        return ValidatedCall(tool, arguments, is_repeat, approval)

    def _get_call_id(self, action: Action, index: int) -> str:
        """The text protocol has no ids, and some servers reuse theirs: ours identify one call."""
        if action.id and self._call_index.count_id(action.id) == 1:
            return action.id
        history = self._context.history
        result_index = len(history) - find_last_calls(history)[1] + index
        return f"call_{result_index}_{hash_call(self._tools[action.tool], action.arguments)[:8]}"

    async def _build_approval(
        self, tool: Tool, arguments: _Arguments, granted: Approval | None
    ) -> Approval | Denial | None:
        if (confirm := tool.confirm) is None:
            return None

        def call_confirm() -> Any:
            call_context.set(replace(self._context, granted=granted))
            return confirm(**arguments)

        approval = await run_in_thread(call_confirm)
        approval = await approval if inspect.isawaitable(approval) else approval
        if isinstance(approval, Approval | Denial):
            return approval
        return tool.build_default_approval(**arguments) if approval else None


def observe_denial(tool: str, decision: object = False) -> Observation:
    reason = decision.reason if isinstance(decision, Denial) else ""
    observation = observe_result(tool, f"{_DENIED} The reason: {reason}" if reason else _DENIED)
    return replace(observation, error="refused", skip_reason="denied")


def unmask_arguments(tool: Tool, arguments: _Arguments) -> _Arguments:
    """A masked secret must survive an edit, but a read-only tool has no need of it."""
    return arguments if tool.read_only else dict(unmask_secrets(arguments))


def hash_call(tool: Tool, arguments: _Arguments) -> str:
    """Return a digest of the model's `arguments`, and the immutable defaults and bound values."""
    implicit = {
        name: repr(value)
        for name, value in tool.complete_arguments({}).items()
        if name not in arguments and isinstance(value, SCALAR_TYPES)
    }
    return hash_json([tool.name, unmask_arguments(tool, arguments), implicit])


def _skip_duplicate(tool: Tool, previous: _PreviousCalls) -> Observation | None:
    """Return the earlier result if a call to a tool with `confirm` must not run again.

    It may run again after another write in the same run, which may have undone it, or, in a
    later run, once the model has been told of the earlier result.
    """
    may_repeat = previous.has_later_write if previous.is_in_this_run else previous.was_reported
    if may_repeat or not (tool.confirm and previous.result) or previous.result.error:
        return None
    note = _DUPLICATE_SKIPPED + ("" if previous.is_in_this_run else f" {_HOW_TO_REPEAT}")
    caveat = f"A repeated call to {tool.name} got the earlier result instead of running."
    return Observation(
        previous.result.text, tool.name, note=note, caveats=(caveat,), skip_reason="duplicate"
    )


def _list_risks(
    tool: Tool, previous: _PreviousCalls, has_timed_out: bool, has_secret: bool
) -> list[str]:
    """Return the reasons why a person must approve a call, regardless of `tool.confirm`."""
    risks, result = [], previous.result
    if has_timed_out:
        risks.append(f"An earlier call to {tool.name} did not finish, and may have taken effect.")
    elif result and result.error:
        risks.append(f"This repeats a call to {tool.name} that may have taken effect.")
    if tool.confirm and result and not result.error and not previous.is_in_this_run:
        risks.append(_describe_repeat(tool))
    if has_secret and not tool.writes_locally:
        risks.append(f"This would give one of your keys to {tool.name}.")
    return risks


def _describe_repeat(tool: Tool) -> str:
    return f"This repeats a call to {tool.name} that already succeeded."


@dataclass(frozen=True)
class _CallRecord:
    form: _Form
    result: ToolResult
    result_index: int  # in the history
    write_count: int  # successful writes so far, this one included


class _CallIndex:
    """The calls in a growing `history` that write or need approval, indexed by their arguments."""

    def __init__(self, tools: Mapping[str, Tool], history: History) -> None:
        self._tools, self._history = tools, history
        self._records: dict[Hashable, list[_CallRecord]] = defaultdict(list)
        self._id_counts: Counter[str] = Counter()  # of all calls
        self._indexed_count = self._write_count = 0
        self._question_index = self._turn_index = -1

    def find_previous(self, tool: Tool, arguments: _Arguments) -> _PreviousCalls:
        previous = _PreviousCalls()
        if not (forms := _list_argument_forms(tool, arguments)):
            return previous
        self._index_new_turns()
        buckets = (reversed(self._records[_build_key(tool, form)]) for form in forms)
        newest_first = heapq.merge(*buckets, key=lambda record: -record.result_index)
        for record in (record for record in newest_first if record.form in forms):
            result, is_in_this_run = record.result, record.result_index > self._question_index
            if result.skip_reason == "denied":
                previous.was_denied |= is_in_this_run
            elif result.skip_reason == "duplicate":
                previous.was_reported |= is_in_this_run and record.result_index < self._turn_index
            elif result.error in (None, "unfinished"):
                previous.result = None if tool.read_only else result
                previous.is_in_this_run = is_in_this_run
                previous.has_later_write = self._write_count > record.write_count
                break
        return previous

    def count_id(self, call_id: str) -> int:
        self._index_new_turns()
        return self._id_counts[call_id]

    def _index_new_turns(self) -> None:
        for index, turn in enumerate(self._history[self._indexed_count :], self._indexed_count):
            if isinstance(turn, UserTurn):
                self._question_index = index
            elif isinstance(turn, ModelTurn):
                self._turn_index = index
                self._id_counts.update(call.id for call in turn.calls)
            elif isinstance(model_turn := self._history[self._turn_index], ModelTurn):
                call_index = index - self._turn_index - 1
                for call in model_turn.calls[call_index : call_index + 1]:
                    if tool := self._tools.get(call.tool):
                        self._add_records(tool, call.arguments, turn, index)
        self._indexed_count = len(self._history)

    def _add_records(
        self, tool: Tool, arguments: _Arguments, result: ToolResult, result_index: int
    ) -> None:
        self._write_count += not (tool.read_only or result.error or result.skip_reason)
        for form in _list_argument_forms(tool, arguments):
            record = _CallRecord(form, result, result_index, self._write_count)
            self._records[_build_key(tool, form)].append(record)


def _list_argument_forms(tool: Tool, arguments: _Arguments) -> list[_Form]:
    """Return `arguments` as written and as validated. Calls that share a form are equal."""
    if tool.read_only and not tool.confirm:
        return []
    try:
        validated = tool.defaults | tool.validate(unmask_secrets(arguments))
    except Exception:  # a tool's own validator may raise anything
        return [("raw", arguments)]
    return [("raw", arguments), ("validated", validated)]


def _build_key(tool: Tool, form: _Form) -> Hashable:
    """Equal forms get equal keys. Only scalars count, since other values may be unhashable."""
    stage, arguments = form
    scalars = (item for item in arguments.items() if isinstance(item[1], str | Number))
    return tool.name, stage, frozenset(scalars)
