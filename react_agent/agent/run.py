"""One run, from its Question to its Finish: set up the loop's state, and report the outcome."""

import datetime
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from react_agent.agent.caveats import CaveatTracker, list_answer_caveats
from react_agent.agent.guards import Guards
from react_agent.agent.loop import run_loop
from react_agent.agent.resumption import Resumption
from react_agent.agent.sources import select_sources
from react_agent.agent.transcript import ContextLimit, Transcript
from react_agent.errors import ModelError, ReactAgentError
from react_agent.events import (
    Action,
    AnswerPiece,
    Event,
    Finish,
    Notice,
    Observation,
    Partial,
    Question,
    Reply,
    find_last_calls,
)
from react_agent.history import History, ModelTurn, QuestionText, close_history
from react_agent.models import Model
from react_agent.protocols import Protocol
from react_agent.protocols.answer_stream import AnswerStream
from react_agent.tools.context import CallContext
from react_agent.tools.executor import ToolExecutor, Toolset
from react_agent.utils.text import replace_surrogates
from react_agent.utils.threads import wait_until

MAX_QUESTION_CHARACTERS = 200_000
_GRACE_SECONDS = 0.05  # past the deadline, to report a tool call that the deadline cancelled


def validate_question(question: str) -> str:
    if not isinstance(question, str):
        raise ReactAgentError(f"question must be a str, got {type(question).__name__}.")
    if not question.strip():
        raise ReactAgentError('The question is empty. Give one, such as "What is 17% of 240?".')
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise ReactAgentError(
            f"The question is over {MAX_QUESTION_CHARACTERS:,} characters "
            f"(got {len(question):,}). Shorten it."
        )
    return replace_surrogates(question.strip())


def _build_question(text: str, mode: str, history: History, today: datetime.date) -> Question:
    calls, result_count = find_last_calls(history)
    if unanswered := calls[result_count:]:
        raise ReactAgentError(
            f"A call to {unanswered[0].tool} is pending, so no question can follow yet. "
            "Decide it with Conversation.resume(), or start a new conversation."
        )
    question = Question(validate_question(text), mode, str(today), history=tuple(history))
    if isinstance(text, QuestionText):
        user_text = replace_surrogates(text.user_text)
        return replace(
            question, documents=text.documents, excerpts=text.excerpts, user_text=user_text
        )
    return question


async def run_events(
    model: Model,
    protocol: Protocol,
    toolset: Toolset,
    guards: Guards,
    start: str | Resumption,
    *,
    history: History = (),
    context_limit: ContextLimit | None = None,
    partial: bool = False,
    today: datetime.date | None = None,
) -> AsyncGenerator[Event]:
    """`start` is a question, or a pending run, whose events are yielded again first."""
    start_time, tracker = time.perf_counter(), CaveatTracker(toolset.tools)
    if isinstance(start, Resumption):
        question = start.run.only(Question)[0]
        initial_events, history = start.run.events[:-1], start.run.history
        start_time -= start.run.seconds
        guards.restore(initial_events, start.run.seconds)
    else:
        question = _build_question(start, protocol.mode, history, today or datetime.date.today())
        initial_events, history = (question,), (*history, question.to_turn())
    for event in initial_events:
        tracker.record_event(event)
        yield event
    await wait_until(guards.deadline, model.resolve())
    transcript = Transcript(protocol, history, context_limit or ContextLimit())
    lookup_budget = model.profile.lookup_budget
    context = CallContext(question.text, lookup_budget, guards.token_budget, transcript.history)
    tools = ToolExecutor(toolset, context, guards.deadline)
    if isinstance(start, Resumption):
        tools.restore(start.run.only(Observation), start.decisions)
    answer_stream, recorded = AnswerStream(protocol), list(initial_events)
    try:
        events = run_loop(model, protocol, tools, transcript, guards)
        if guards.deadline < math.inf:
            events = _stream_until(guards.deadline + _GRACE_SECONDS, events)
        async with aclosing(events):
            async for event in events:
                tracker.record_event(event)
                if isinstance(event, Action | Observation):
                    recorded.append(event)
                if partial and (delta := _extract_answer_delta(event, answer_stream, protocol)):
                    yield delta
                if partial or not isinstance(event, Partial):
                    yield event
    except ModelError as error:
        finish = Finish("error", reason=str(error), history=close_history(transcript.history))
        if guards.final_step:  # a rejected answer stands, with a caveat
            yield Notice(f"The model could not check its answer. {error}")
            finish = _build_finish(protocol, tools, transcript.history, guards)
    else:
        finish = _build_finish(protocol, tools, transcript.history, guards)
    if partial and (delta := answer_stream.finish(finish.answer)):
        yield delta
    if finish.answer:
        finish = replace(finish, sources=select_sources(question.text, recorded, finish.answer))
    answer_caveats = list_answer_caveats(finish, guards.unsupported)
    caveats = (*tracker.caveats, *transcript.caveats, *answer_caveats)
    yield replace(finish, caveats=caveats, seconds=round(time.perf_counter() - start_time, 4))


def _build_finish(
    protocol: Protocol, tools: ToolExecutor, history: History, guards: Guards
) -> Finish:
    # If the deadline cancelled the calls before a deferred one, the run cannot pause at it.
    if tools.pending and tools.pending[0].index == find_last_calls(history)[1]:
        reason = f"A call to {tools.pending[0].approval.tool} waits for approval."
        return Finish("pending", reason=reason, history=tuple(history), pending=tools.pending)
    step = guards.final_step
    last_turn = step.turn if step else ModelTurn("I found no answer.")
    finish = replace(guards.build_finish(), history=close_history(history, last_turn))
    # A fallback answer does not match the output schema.
    return replace(finish, answer="") if protocol.output and not step else finish


def _extract_answer_delta(
    event: Event, answer_stream: AnswerStream, protocol: Protocol
) -> AnswerPiece | None:
    if isinstance(event, Partial):
        return answer_stream.feed(event)
    # The answer is completed as soon as its reply is, so that no other event splits it.
    if isinstance(event, Reply) and answer_stream.has_begun:
        return answer_stream.finish(protocol.read(event).answer or "")
    return None


async def _stream_until(deadline: float, events: AsyncGenerator[Event]) -> AsyncGenerator[Event]:
    """Yield the events that precede `deadline`, then cancel the operation in progress."""
    async with aclosing(events):
        while event := await wait_until(deadline, anext(events, None)):
            yield event
