"""The history of one run, rendered as requests that fit the context. Sizes are in characters."""

import math
import operator
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import takewhile

from react_agent.agent.retry import select_retry_history
from react_agent.errors import ContextOverflowError
from react_agent.events import Event, Message, Notice, Observation, Reply, Sent
from react_agent.history import History, ModelTurn, ToolResult, Turn, UserTurn
from react_agent.models import Model, Request
from react_agent.protocols import Protocol, RenderCache, ToolChoice

_REMOVED = "[removed to save space]"
_BACKOFF_FACTOR = 0.75
# Removal is rounded up to this fraction of the limit, so that consecutive requests share a
# prefix that the server can cache.
_REMOVAL_FRACTION = 0.2
_MIN_TRUNCATED_SIZE = 500


@dataclass
class ContextLimit:
    """Bounds on one model's request size, learned from its responses."""

    accepted_size: int = 0
    refused_size: float = math.inf
    model: tuple[str, str, int] | None = None  # its endpoint, name and context size

    def select_model(self, model: Model) -> None:
        """Discard the bounds if they were learned from another model, as after a failover."""
        if (key := (model.endpoint, model.name, model.context_tokens)) != self.model:
            self.model, self.accepted_size, self.refused_size = key, 0, math.inf

    @property
    def max_size(self) -> float:
        return max(self.accepted_size, self.refused_size * _BACKOFF_FACTOR)

    # Characters only approximate tokens, so a response may contradict the other bound.

    def record_success(self, size: int) -> None:
        self.accepted_size = max(self.accepted_size, size)
        self.refused_size = max(self.refused_size, size + 1)

    def record_refusal(self, size: int) -> None:
        self.refused_size = min(self.refused_size, size)
        if self.accepted_size >= size:
            self.accepted_size = 0


@dataclass(frozen=True)
class _MeasuredRequest:
    request: Request
    reused_count: int  # leading messages that the previous request had too
    message_sizes: list[int]
    omissions: tuple[str, ...] = ()  # descriptions of what compaction removed

    @property
    def size(self) -> int:
        return sum(self.message_sizes)


class Transcript:
    """`history` is append-only. If it exceeds the model's context, only the request is trimmed."""

    def __init__(self, protocol: Protocol, history: History, limit: ContextLimit) -> None:
        self.reply = Reply("")  # the latest
        self.history = list(history)
        self.caveats: tuple[str, ...] = ()  # one per document that the latest request omits
        self._base_protocol = self._protocol = protocol
        self._limit, self._render_cache = limit, RenderCache()
        self._previous = _MeasuredRequest(Request([]), 0, [])
        self._reported_omissions: set[str] = set()

    def add_result(self, observation: Observation) -> Observation:
        self.history.append(observation.to_result())
        return observation

    def stream_reply(self, model: Model, choice: ToolChoice) -> AsyncGenerator[Event]:
        """Send the history to `model`, yield its progress, and store its reply in `reply`."""
        return model.dispatch(lambda endpoint: self._stream_from(endpoint, choice))

    async def _stream_from(self, model: Model, choice: ToolChoice) -> AsyncGenerator[Event]:
        self._protocol = self._base_protocol.with_profile(model.profile)
        self._limit.select_model(model)
        measured = self._build_request(choice)
        while True:
            try:
                model.validate_size(measured.request)
                if not self._reported_omissions.issuperset(measured.omissions):
                    self._reported_omissions.update(measured.omissions)
                    omitted = " or ".join(measured.omissions)
                    yield Notice(f"The model's context is full, so it no longer sees {omitted}.")
                yield self._record_request(measured)
                async with aclosing(model.stream(measured.request)) as stream:
                    async for event in stream:
                        if isinstance(event, Reply):
                            self.reply = event
                        else:
                            yield event
            except ContextOverflowError as error:
                self._limit.record_refusal(refused_size := measured.size)
                measured = self._build_request(choice)
                if measured.size >= refused_size:
                    advice = "Shorten the question, or use a model with a larger context."
                    if model.context_tokens:
                        advice = "Or shorten the question."  # `error` names the setting
                        self._limit.refused_size = math.inf  # later questions may be less dense
                    raise ContextOverflowError(f"{error} {advice}") from None
            else:
                self._limit.record_success(measured.size)
                return

    def _record_request(self, measured: _MeasuredRequest) -> Sent:
        request, reused_count = measured.request, measured.reused_count
        tools = () if self._previous.message_sizes else tuple(request.tools)
        self._previous = measured
        return Sent(tuple(request.messages[reused_count:]), reused_count, request.preamble, tools)

    def _measure_request(self, request: Request) -> _MeasuredRequest:
        """Measure only the messages that differ from the previous request's."""
        is_equal = map(operator.eq, self._previous.request.messages, request.messages, strict=False)
        reused_count = sum(takewhile(bool, is_equal))
        sizes = self._previous.message_sizes[:reused_count]
        sizes += map(_measure_message, request.messages[reused_count:])
        return _MeasuredRequest(request, reused_count, sizes)

    def _build_request(self, choice: ToolChoice) -> _MeasuredRequest:
        """Render the history, omitting its least useful parts if it exceeds the limit."""
        self.caveats = ()
        history: History = self.history
        sampling = self._protocol.profile.retry_sampling if choice.may_call else {}
        if sampling and (retry_history := select_retry_history(history, self._protocol.tools)):
            history = retry_history
        else:
            sampling = {}
        request = self._protocol.render(history, choice, cache=self._render_cache)
        measured = self._measure_request(replace(request, sampling=sampling))
        if (excess := measured.size - self._limit.max_size) <= 0:
            return measured
        compactor = _Compactor(self._protocol, history)
        compactor.remove_excess(excess, self._limit.max_size, choice)
        while True:
            request = self._protocol.render(compactor.turns, choice, compactor.has_examples)
            measured = self._measure_request(replace(request, sampling=sampling))
            # These parts are removed only if a refusal is expected, and never for the margin.
            if measured.size < self._limit.refused_size or not compactor.remove_essential_part():
                break
        visible_documents = _list_documents(compactor.turns)
        self.caveats = tuple(
            f"The model no longer sees the document {name}: its context is full."
            for name in _list_documents(self.history)
            if name not in visible_documents
        )
        return replace(measured, omissions=tuple(dict.fromkeys(compactor.omissions)))


class _Compactor:
    """Removes parts from a copy of a history, least useful first."""

    def __init__(self, protocol: Protocol, history: History) -> None:
        self._protocol = protocol
        *self._previous_exchanges, self._current_exchange = _split_exchanges(history)
        self.has_examples = True
        self.omissions: list[str] = []

    @property
    def turns(self) -> list[Turn]:
        exchanges = *self._previous_exchanges, self._current_exchange
        return [turn for exchange in exchanges for turn in exchange]

    def remove_excess(self, excess: float, max_size: float, choice: ToolChoice) -> None:
        unit = max_size * _REMOVAL_FRACTION
        excess = math.ceil(excess / unit) * unit
        minimal_request = self._protocol.render(self._current_exchange[:1], choice)
        available_size = max_size - _measure_messages(minimal_request.messages)
        for description, saved_size in self._iter_removals(available_size):
            self.omissions.append(description)
            if (excess := excess - saved_size) <= 0:
                break

    def remove_essential_part(self) -> bool:
        """Remove the next part that the current question needs. Return whether there was one."""
        if self.has_examples and self._protocol.preamble[1:]:
            self.has_examples = False
            self.omissions.append("the few-shot examples")
            return True
        if (latest := _find_latest_step(self._current_exchange)) > 1:
            del self._current_exchange[1:latest]
            self.omissions.append("its own earlier steps")
            return True
        truncated = list(map(_truncate_turn, self._current_exchange))
        if is_smaller := _measure_turns(truncated) < _measure_turns(self._current_exchange):
            self._current_exchange = truncated
            self.omissions.append("all of the latest step")
        return is_smaller

    def _iter_removals(self, available_size: float) -> Iterator[tuple[str, int]]:
        """Remove one part in place per iteration, and yield its description and size."""
        previous, current = self._previous_exchanges, self._current_exchange
        for exchange in previous:  # dropping older exchanges could not make these fit
            if len(exchange[0].text) > available_size:
                yield "an earlier exchange that is too long", _remove_turns(exchange)
        latest = _find_latest_step(current)
        for turns in (*previous, current):
            for index, turn in enumerate(turns[:latest] if turns is current else turns):
                if isinstance(turn, ToolResult) and len(turn.text) > 3 * len(_REMOVED):
                    turns[index] = ToolResult(_REMOVED, turn.error)
                    yield "the oldest observations", len(turn.text) - len(_REMOVED)
        for exchange in filter(None, previous):
            yield "the earliest exchanges", _remove_turns(exchange)


def _find_latest_step(turns: History) -> int:
    return max((i for i, turn in enumerate(turns) if isinstance(turn, ModelTurn)), default=0)


def _split_exchanges(history: History) -> list[list[Turn]]:
    exchanges: list[list[Turn]] = []
    for turn in history:
        if isinstance(turn, UserTurn) or not exchanges:
            exchanges.append([])
        exchanges[-1].append(turn)
    return exchanges


def _list_documents(turns: History) -> list[str]:
    names = (name for turn in turns if isinstance(turn, UserTurn) for name in turn.documents)
    return list(dict.fromkeys(names))


def _truncate_turn(turn: Turn) -> Turn:
    if isinstance(turn, UserTurn) or _measure_turns([turn]) <= _MIN_TRUNCATED_SIZE:
        return turn
    if isinstance(turn, ToolResult):
        return replace(turn, text=f"{turn.text[: len(turn.text) // 2]} {_REMOVED}")
    calls = tuple(replace(call, arguments={}) for call in turn.calls)
    return replace(turn, text=_REMOVED, calls=calls, written="")


def _remove_turns(turns: list[Turn]) -> int:
    saved_size = _measure_turns(turns)
    turns.clear()
    return saved_size


def _measure_turns(turns: History) -> int:
    calls = (call for turn in turns if isinstance(turn, ModelTurn) for call in turn.calls)
    return sum(len(turn.text) for turn in turns) + sum(len(str(call.arguments)) for call in calls)


def _measure_messages(messages: Sequence[Message]) -> int:
    return sum(map(_measure_message, messages))


def _measure_message(message: Message) -> int:
    return len(message["content"] or "") + len(str(message.get("tool_calls", "")))
