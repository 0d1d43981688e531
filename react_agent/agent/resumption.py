"""Continue a conversation later: its JSON form, and the checks before a pending run resumes."""

import datetime
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from react_agent.errors import ReactAgentError
from react_agent.events import (
    FORMAT_VERSION,
    Action,
    Approval,
    Decision,
    Denial,
    Finish,
    Observation,
    PendingCall,
    Question,
    Reply,
    Run,
    find_last_calls,
    serialize_event,
)
from react_agent.history import ModelTurn, ToolResult, UserTurn
from react_agent.tools import Tool
from react_agent.tools.approval import hash_call, unmask_arguments
from react_agent.tools.fingerprint import hash_values
from react_agent.tools.observations import get_error_message
from react_agent.utils.redaction import redact_json
from react_agent.utils.text import shorten_text

type _Tools = Mapping[str, Tool]


@dataclass(frozen=True)
class Resumption:
    run: Run  # with the status "pending"
    decisions: Mapping[int, Approval | Denial]  # by index among the calls of its last reply


def build_resumption(run: Run, decisions: Mapping[str, Decision], tools: _Tools) -> Resumption:
    """Raise ReactAgentError unless `decisions` decide exactly the pending calls of `run`."""
    calls = {call.approval.call_id: call for call in run.finish.pending}
    if not calls:
        raise ReactAgentError("No call is pending: the run was already resumed, or never paused.")
    if not isinstance(decisions, Mapping):
        raise ReactAgentError(
            f"decisions must map each call_id to a decision, got {type(decisions).__name__}."
        )
    if decisions.keys() != calls.keys():
        raise ReactAgentError(
            f"decisions must have exactly the pending call ids {list(calls)}, "
            f"got {shorten_text(repr(list(decisions)), 200)}."
        )
    by_index: dict[int, Approval | Denial] = {}
    for call_id, decision in decisions.items():
        if not isinstance(decision, bool | Denial):
            raise ReactAgentError(
                f"The decision for {call_id} must be True, False or a Denial, got {decision!r:.60}."
            )
        call, denial = calls[call_id], decision if isinstance(decision, Denial) else Denial()
        by_index[call.index] = _rebuild_approval(run, call, tools) if decision else denial
    return Resumption(run, by_index)


def list_pending(run: Run, tools: _Tools) -> tuple[Approval, ...]:
    """Return `run.pending`, with validated arguments for each call that still fits its tool."""
    approvals = list(run.pending)
    for index, call in enumerate(run.finish.pending):
        with suppress(ReactAgentError):  # it can still be denied
            approvals[index] = _rebuild_approval(run, call, tools)
    return tuple(approvals)


def _rebuild_approval(run: Run, call: PendingCall, tools: _Tools) -> Approval:
    written = find_last_calls(run.history)[0][call.index]
    try:
        if (tool := tools.get(written.tool)) is None:
            raise LookupError("the agent has no such tool")
        arguments = tool.validate(unmask_arguments(tool, written.arguments))
        value_digest = call.value_digest or hash_values(arguments)
        if hash_values(arguments) != value_digest:  # a default_factory gave another value
            arguments = tool.validate(unmask_arguments(tool, call.pinned_arguments))
        digests = hash_call(tool, written.arguments), hash_values(arguments)
        if digests != (call.digest, value_digest):
            raise ValueError("an argument, a bound value or a default has changed")
    except Exception as error:  # a tool's own validator may raise anything
        raise ReactAgentError(
            f"The pending call {call.approval.call_id} no longer fits the tool {written.tool} "
            f"({shorten_text(get_error_message(error), 200)}). Restore the tool, or deny the call."
        ) from None
    return replace(call.approval, arguments=tool.complete_arguments(arguments))


def serialize_conversation(run: Run) -> str:
    """A pending `run` keeps its events, for the guards. Any other needs only its history."""
    events = run.events if run.pending else [Finish(run.status, history=run.history)]
    return redact_json(json.dumps({"version": FORMAT_VERSION, "events": serialize_event(events)}))


def parse_conversation(text: str) -> Run:
    try:
        document = json.loads(text)
        if document["version"] > FORMAT_VERSION:
            raise ReactAgentError(
                f"The conversation is from a newer react-agent (format {document['version']}). "
                "Upgrade to read it."
            )
        run = Run.from_events(document["events"])
        if "history" in document["events"][-1] and _is_consistent(run):
            return run
    except ValueError, LookupError, TypeError, RecursionError:
        pass  # pydantic's message has many lines, and quotes the conversation
    raise ReactAgentError("The conversation text is damaged. Pass what to_json() returned, whole.")


def _is_consistent(run: Run) -> bool:
    """Whether every call has its result, except those that `run` is paused at."""
    unanswered_count = 0
    for turn in run.history:
        if isinstance(turn, ToolResult):
            unanswered_count = max(unanswered_count - 1, 0)
        elif unanswered_count:
            return False
        elif isinstance(turn, ModelTurn):
            unanswered_count = len(turn.calls)
        if isinstance(turn, UserTurn) and turn.date:
            datetime.date.fromisoformat(turn.date)
    if run.status != "pending":
        return isinstance(run.events[-1], Finish) and not (unanswered_count or run.pending)
    # The events, which resume runs, must agree with the history, which was checked for approval.
    calls, result_count = find_last_calls(run.history)
    last_reply_index = max(i for i, event in enumerate(run.events) if isinstance(event, Reply))
    step = Run(run.events[last_reply_index:])
    indexes = [call.index for call in run.finish.pending]
    return (
        isinstance(run.events[0], Question)
        and any(isinstance(turn, UserTurn) for turn in run.history)
        and [(a.tool, a.arguments) for a in step.only(Action)]
        == [(call.tool, call.arguments) for call in calls]
        and len(step.only(Observation)) == result_count == min(indexes)
        and max(indexes) < len(calls)
    )
