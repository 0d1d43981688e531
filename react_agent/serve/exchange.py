"""One exchange with the model, in no wire format: render, stream, parse and retry."""

import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby

from react_agent.errors import ModelError
from react_agent.events import Action, Message, Notice, Partial, Reply, Usage
from react_agent.history import History, ModelTurn, ToolResult, UserTurn
from react_agent.models import Completion, Model, Request
from react_agent.models.endpoint.tokens import estimate_tokens
from react_agent.protocols import Step, TextProtocol, ToolChoice
from react_agent.protocols.answer_stream import AnswerStream
from react_agent.protocols.content import join_contents
from react_agent.protocols.escaping import escape_tokens
from react_agent.protocols.reasoning import skip_reasoning
from react_agent.protocols.step import ParseError
from react_agent.schema import SchemaValidator
from react_agent.serve.errors import DO_NOT_RETRY, ApiError, find_rejected_hint
from react_agent.serve.prompt import Json, Prompt
from react_agent.serve.stream_buffer import StreamBuffer, batch_deltas
from react_agent.tools.spec import ToolSpec
from react_agent.utils.threads import run_in_thread

MAX_ATTEMPTS = 3
LARGE_BODY_BYTES = 64_000  # a larger request is parsed and rendered on a thread
_MAX_CACHED_BODY_BYTES = 1_000_000
_NOT_RUN = "This did not run, because another action was wrong. Write it again."
_REASONING_TAGS = re.compile(r"\A\s*+[<\[][^<>\[\]\s]++[>\]]|[<\[][^<>\[\]\s]++[>\]]\Z")

type Log = Callable[[str], None]


@dataclass
class Exchange:
    """A parsed request. If `prompt` is a list of messages, they go to the model unchanged."""

    prompt: Prompt | list[Message]
    options: Json
    stop: list[str]
    is_streamed: bool
    reports_stop_sequence: bool = False  # the model's server would not say which one matched
    body_bytes: int = 0


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class CompletionResult:
    """`text` and `reasoning` are the parts that no earlier event contained."""

    text: str
    finish_reason: str
    usage: Usage
    reasoning: str = ""  # the model's hidden reasoning, and then `thought`
    stop_sequence: str = ""
    calls: Sequence[Action] = ()
    thought: str = ""


type ExchangeEvent = str | Reasoning | CompletionResult


def run_exchange(model: Model, exchange: Exchange, log: Log) -> AsyncGenerator[ExchangeEvent]:
    """Yield deltas if `exchange.is_streamed`, and then one `CompletionResult`."""
    runner, prompt = _ExchangeRunner(model, exchange, log), exchange.prompt
    return runner.run_protocol(prompt) if isinstance(prompt, Prompt) else runner.forward_messages()


def count_input_tokens(model: Model, exchange: Exchange) -> int:
    """Estimate the size of the prompt, including the text protocol's instructions."""
    return estimate_tokens(_render_request(exchange, (), model))


class _ExchangeRunner:
    def __init__(self, model: Model, exchange: Exchange, log: Log) -> None:
        self._model, self._exchange, self._log = model, exchange, log
        self._options = dict(exchange.options)
        has_output = isinstance(exchange.prompt, Prompt) and exchange.prompt.output
        # Some models ignore `stop`, so it is applied here. It would make JSON invalid.
        self._buffer = StreamBuffer(() if has_output else exchange.stop)
        self._usage, self._reply = Usage(), Reply("")
        self._reasoning = self._sent_reasoning = ""

    async def forward_messages(self) -> AsyncGenerator[ExchangeEvent]:
        async with aclosing(self._stream_reply(())) as deltas:
            async for delta in deltas:
                if text := self._buffer.add_delta(delta.text, delta.is_first):
                    if reasoning := self._take_reasoning():
                        yield Reasoning(reasoning)
                    yield text
        yield self._build_answer(self._reply.text, self._reply)

    async def run_protocol(self, prompt: Prompt) -> AsyncGenerator[ExchangeEvent]:
        protocol, choice = _get_protocol(self._exchange, prompt), prompt.tool_choice
        if prompt.output and not prompt.tools:  # with tools, it would prevent every Action
            self._options["response_format"] = prompt.output.response_format
        answer_stream = AnswerStream(protocol, choice.may_call)
        corrections: list[ModelTurn | ToolResult] = []
        for _ in range(MAX_ATTEMPTS):
            head: list[str] | None = []  # the deltas before the answer
            async with aclosing(self._stream_reply(corrections)) as deltas:
                async for delta in deltas:
                    if head is not None:
                        head.append(delta.text)
                    piece = answer_stream.feed(delta) if choice.may_answer else None
                    if not (piece and (text := self._buffer.add_delta(piece.text, piece.restart))):
                        continue
                    if reasoning := self._take_reasoning("".join(head or ())):
                        yield Reasoning(reasoning)
                    head = None
                    yield text

            step = _read_step(protocol, prompt, self._reply)
            errors = _validate_step(step, choice)
            first_error = next(filter(None, errors), "")
            if first_error and self._reply.finish_reason != "length":
                self._log(f"Invalid model reply: {first_error}")
                corrections += [step.turn, *(ToolResult(e or _NOT_RUN, "format") for e in errors)]
                continue
            if first_error:  # a retry would reach the client's token limit too
                yield self._build_answer(step.cut_answer * choice.may_answer or None, self._reply)
            elif step.actions:
                reasoning = self._take_reasoning(self._reply.text)
                yield CompletionResult(
                    self._buffer.flush_answer(None),
                    "tool_calls",
                    self._usage,
                    "\n\n".join(filter(None, (reasoning, step.thought))),
                    calls=step.actions,
                    thought=step.thought,
                )
            else:
                yield self._build_answer(step.answer, step.reply)
            return
        message = f"The model gave no valid reply in {MAX_ATTEMPTS} attempts."
        message += f" Last error: {first_error}"
        raise ApiError(message, None, "invalid_model_reply", 502, DO_NOT_RETRY)

    async def _stream_reply(self, corrections: History) -> AsyncGenerator[Partial]:
        """Yield the deltas if the client streams, and store the reply."""
        has_started = False
        stream = self._model.dispatch(partial(self._request_reply, corrections))
        async with aclosing(
            batch_deltas(stream) if self._exchange.is_streamed else stream
        ) as items:
            async for item in items:
                if isinstance(item, Notice):
                    self._log(item.text)
                elif isinstance(item, Reply):
                    self._reply, self._reasoning = item, item.reasoning
                    self._usage += item.usage
                elif self._exchange.is_streamed:
                    if item.is_first:
                        self._buffer.is_interrupted |= has_started
                        has_started, self._reasoning = True, item.reasoning
                    yield item

    async def _request_reply(self, corrections: History, endpoint: Model) -> Completion:
        render = partial(_render_request, self._exchange, corrections, endpoint)
        if self._exchange.body_bytes <= LARGE_BODY_BYTES:
            request = render()
        else:
            request = await run_in_thread(render)
            # `stream` would count the tokens of an oversized prompt on the event loop.
            await run_in_thread(partial(endpoint.validate_size, request))
        options = dict(self._options)
        if (context := endpoint.context_tokens) and options.get("max_tokens", 0) > context // 8:
            # Claude Code asks for 32,000. The lower bound allows for the estimate's error.
            remaining = max(context - estimate_tokens(request), context // 8)
            options["max_tokens"] = min(options["max_tokens"], remaining)
        while True:
            try:
                async with aclosing(endpoint.stream(replace(request, options=options))) as items:
                    async for item in items:
                        yield item
                return
            except ModelError as error:
                if not (name := find_rejected_hint(error, options)):
                    raise
                options = {key: value for key, value in options.items() if key != name}
                yield Notice(f"Retrying without {name}. {error}")

    def _take_reasoning(self, reply_text: str = "") -> str:
        """Return the unsent reasoning, which some servers leave at the start of `reply_text`."""
        reasoning = self._reasoning or _extract_reasoning(reply_text)
        if not reasoning:
            return ""
        unsent, self._sent_reasoning = reasoning.removeprefix(self._sent_reasoning), reasoning
        return unsent

    def _build_answer(self, answer: str | None, reply: Reply) -> CompletionResult:
        remainder, stop_sequence = self._buffer.flush_answer(answer), self._buffer.stop_sequence
        is_truncated = reply.finish_reason == "length" and not (stop_sequence or reply.discarded)
        is_parsed = isinstance(self._exchange.prompt, Prompt)
        reasoning = self._take_reasoning(self._reply.text if is_parsed else "")
        finish_reason = "length" if is_truncated else "stop"
        return CompletionResult(remainder, finish_reason, self._usage, reasoning, stop_sequence)


def _get_protocol(exchange: Exchange, prompt: Prompt) -> TextProtocol:
    is_cacheable = exchange.body_bytes <= _MAX_CACHED_BODY_BYTES
    build = _build_protocol if is_cacheable else _build_protocol.__wrapped__
    validator = prompt.output.validator if prompt.output else None
    return build(prompt.tools, prompt.instructions, validator)


@lru_cache(32)  # a protocol caches its rendered list of tools
def _build_protocol(
    tools: tuple[ToolSpec, ...], instructions: str, validator: SchemaValidator | None
) -> TextProtocol:
    tools_by_name = {tool.name: tool for tool in tools}
    return TextProtocol(tools_by_name, "", escape_tokens(instructions), output=validator)


def _render_request(exchange: Exchange, corrections: History, endpoint: Model) -> Request:
    if not isinstance(prompt := exchange.prompt, Prompt):
        if not (exchange.stop and exchange.reports_stop_sequence):
            return Request(prompt, stop=exchange.stop)
        return Request(prompt, create_stop_condition=lambda: StreamBuffer(exchange.stop).has_stop)
    history = list(prompt.history)
    if not history or isinstance(history[-1], ModelTurn):
        history.append(UserTurn("Go on."))  # chat templates require a final user message
    protocol = _get_protocol(exchange, prompt).with_profile(endpoint.profile)
    request = protocol.render([*history, *corrections], prompt.tool_choice)
    # Many chat templates require alternating roles.
    messages = [
        {"role": role, "content": join_contents("\n\n", [message["content"] for message in group])}
        for role, group in groupby(request.messages, lambda message: message["role"])
    ]
    # preamble=0 keeps the client's text out of the embedded model's disk cache.
    return replace(request, messages=messages, preamble=0)


def _read_step(protocol: TextProtocol, prompt: Prompt, reply: Reply) -> Step:
    step = protocol.read(reply)
    if protocol.output and step.answer is None:
        # A JSON answer may resemble a call. It is one only if it names a tool that may be called.
        names = protocol.tools if prompt.tool_choice.may_call else {}
        is_call = any(action.tool in names for action in step.actions) or (
            not step.actions and any(f'"{name}"' in reply.text for name in names)
        )
        if not is_call and (plain := TextProtocol({}, output=protocol.output).read(reply)).answer:
            return plain
    return step if prompt.parallel_calls else replace(step, actions=step.actions[:1])


def _validate_step(step: Step, choice: ToolChoice) -> list[str]:
    """Return an error for each action, or for the reply if it has none. "" means valid."""
    if not step.actions:
        return [step.problem or ("" if choice.may_answer else "An Action is required.")]
    if not choice.may_call:
        return ["No tool may be used now."] * len(step.actions)
    return [
        action.problem if choice.tool in ("", action.tool) else f"Use only {choice.tool}."
        for action in step.actions
    ]


def _extract_reasoning(reply_text: str) -> str:
    with suppress(ParseError):
        return _REASONING_TAGS.sub("", reply_text[: skip_reasoning(reply_text)]).strip()
    return ""
