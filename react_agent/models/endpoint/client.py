"""A model behind an OpenAI-compatible URL: request bodies, retries and reply validation."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from react_agent.errors import ContextOverflowError, ImageInputError, ModelError, ReactAgentError
from react_agent.events import Notice, Reply, Usage
from react_agent.models import providers
from react_agent.models.base import Completion, Model, Request
from react_agent.models.endpoint import probes, tokens
from react_agent.models.endpoint.chunks import GRAMMAR_FIELDS, ChunkAccumulator
from react_agent.models.endpoint.errors import NO_IMAGES_FIX, NO_TOOLS_FIX, APIRequestError
from react_agent.models.endpoint.quirks import (
    Quirks,
    find_rejected_defaults,
    inline_tool_references,
)
from react_agent.models.endpoint.repetition import LoopDetector
from react_agent.models.profiles import select_profile
from react_agent.models.resolution import ResolvedEndpoint
from react_agent.settings import Settings
from react_agent.utils.progress import progress_listener
from react_agent.utils.redaction import redact_secrets, register_secret, strip_credentials

if TYPE_CHECKING:
    from react_agent.models.endpoint.transport import Transport

RETRY_WAITS = (0.5, 1.0, 2.0)
MAX_RETRY_AFTER = 120.0
PROBE_LIFETIME = 60.0  # a local server may be restarted with another model or context size
MAX_REPLY_RESERVE = 1024  # tokens of the context that a prompt must leave for the reply
_TEMPLATE_FIELD = "chat_template_kwargs"
_USER_FIELDS = ("temperature", "reasoning_effort", "seed")  # omitting one yields a Notice


class Endpoint(Model):
    def __init__(
        self,
        config: ResolvedEndpoint,
        settings: Settings,
        provider: providers.ProviderCapabilities | None = None,
    ) -> None:
        """A known `provider` is never probed."""
        self.name, self.endpoint = config.model, _validate_base_url(config.base_url)
        if not (config.api_key.isascii() and config.api_key.isprintable()):
            raise ReactAgentError(f"api_key for {self.endpoint} must be printable ASCII.")
        register_secret(config.api_key)
        self._config, self._settings = config, settings
        self.reasoning_effort = settings.reasoning_effort
        self._quirks: dict[str, Quirks] = {}
        self._reported_fields: set[str] = set()
        self._supports_tools: bool | None = None
        self._always_reasons = False
        provider = provider or (providers.HOSTED if providers.is_hosted(self.endpoint) else None)
        self._probe_lock, self._next_probe_time = threading.Lock(), math.inf if provider else 0.0
        self._set_provider(provider or providers.UNKNOWN)

    @cached_property
    def transport(self) -> Transport:
        from react_agent.models.endpoint.transport import Transport

        return Transport(self._config, self._settings, self.endpoint)

    async def resolve(self, load: bool = True) -> None:
        while time.monotonic() >= self._next_probe_time:
            # Callers may be on different event loops, so poll a threading.Lock.
            if not self._probe_lock.acquire(blocking=False):
                await asyncio.sleep(0.01)
                continue
            try:
                return await self._detect_provider(load)
            finally:
                self._probe_lock.release()

    async def _detect_provider(self, load: bool) -> None:
        transport, start_time = self.transport, time.monotonic()
        provider = await probes.detect_provider(transport, self.name, load)
        # If the server is down or the model is not loaded, probe again at a tenth of the time.
        lifetime = min(PROBE_LIFETIME, 10 * (time.monotonic() - start_time))
        if provider:
            self._set_provider(provider)
            if provider.name == providers.UNKNOWN.name:
                lifetime = math.inf
            elif provider.context_tokens:
                lifetime = PROBE_LIFETIME
        self._next_probe_time = time.monotonic() + lifetime

    def _set_provider(self, provider: providers.ProviderCapabilities) -> None:
        self.provider, self.name = provider, self.name or provider.model
        self.profile, reason = select_profile(
            self._settings.profile,
            provider.parameter_count,
            providers.parse_parameter_count(self.name),
        )
        self.profile_reason = f"{reason}; on {provider.name}"
        if self.profile.grammar:
            self.profile = replace(self.profile, grammar=bool(provider.grammar_field))
            self.profile_reason += f", with {'a' if self.profile.grammar else 'no'} grammar"
        sizes = (self._settings.context_tokens, provider.context_tokens)
        self.context_tokens = min((size for size in sizes if size > 0), default=0)

    def validate_size(self, request: Request) -> None:
        limit = self.context_tokens - min(MAX_REPLY_RESERVE, self.context_tokens // 8)
        if not limit or tokens.count_bytes(request) <= limit:
            return
        is_reported = self.context_tokens == self.provider.context_tokens
        # A server that refuses an oversized prompt decides the uncertain cases exactly.
        is_exact = is_reported and self.provider.rejects_overflow
        count = (tokens.estimate_min_tokens if is_exact else tokens.estimate_max_tokens)(request)
        if count > limit:
            fix = self.provider.context_fix if is_reported else providers.UNKNOWN.context_fix
            raise ContextOverflowError(
                f"The prompt has about {count:,} tokens, but the model's context of "
                f"{self.context_tokens:,} takes {limit:,} and a reply. {fix}"
            )

    async def _validate_ollama_size(self, request: Request) -> None:
        """Near the limit, an estimate cannot exclude a silent truncation."""
        context = self.provider.context_tokens
        if self.provider.name != providers.OLLAMA.name or not context:
            return
        if tokens.estimate_max_tokens(request) * tokens.MAX_UNDERESTIMATE <= context:
            return
        body = self._build_body(request)
        if await probes.exceeds_ollama_context(self.transport, body, _get_reasoning_switch(body)):
            raise ContextOverflowError(
                f"The prompt exceeds the model's context of {context:,} tokens. "
                f"{self.provider.context_fix}"
            )

    async def prepare(self, request: Request) -> AsyncGenerator[Notice]:
        await self._probe_server(request)
        return
        yield

    async def stream(self, request: Request) -> Completion:
        await self._probe_server(request)
        if self.provider.supports_images is False and _has_images(request):
            raise ImageInputError(f"{self.name} cannot read images. {NO_IMAGES_FIX}")
        self.validate_size(request)
        await self._validate_ollama_size(request)
        retry_delays, discarded_usage, omitted_fields = iter(RETRY_WAITS), Usage(), set[str]()
        # These are never omitted, and their rejection is not a quirk. max_tokens may be renamed.
        overrides = {name: value for name, value in request.options.items() if name != "max_tokens"}
        while True:
            requested = self._build_body(request)
            quirks = self._get_quirks(requested)
            body = quirks.apply(requested, omitted_fields) | overrides
            for name in _USER_FIELDS:
                if name in requested and name not in body and name not in self._reported_fields:
                    self._reported_fields.add(name)
                    yield Notice(
                        f"{self.name} refused {name}={requested[name]}, so its default is used."
                    )
            # An explicit max_tokens bounds the reply, and so permits any repetition.
            detector = None if self._settings.max_tokens else LoopDetector(request)
            start_time, chunks = time.perf_counter(), ChunkAccumulator(detector)
            try:
                deltas = self.transport.stream(body, chunks, request.create_stop_condition())
                async with aclosing(deltas):
                    async for delta in deltas:
                        yield delta
            except APIRequestError as error:
                if not error.is_malformed_call:
                    sent = {name: body[name] for name in body.keys() - overrides}
                    async for notice in self._prepare_retry(
                        error, sent, quirks, omitted_fields, retry_delays
                    ):
                        yield notice
                    continue
                # The model's output is invalid, so the protocol handles it.
                chunks, message = ChunkAccumulator(), {"content": error.generation}
                choice = {"message": message, "finish_reason": "malformed_call"}
                chunks.add_chunk({"choices": [choice]})
            seconds = time.perf_counter() - start_time
            reply = chunks.build_reply(body, seconds, self.name, self.endpoint)
            reply = _validate_reply(request, reply)
            if chunks.is_loop:
                yield Notice("The reply kept repeating, so it was stopped. --max-tokens allows it.")
            has_grammar = not (self._always_reasons or body.keys().isdisjoint(GRAMMAR_FIELDS))
            if has_grammar and reply.reasoning and not reply.text:
                # The template opened a reasoning block, and the grammar cannot close it.
                self._always_reasons, discarded_usage = True, reply.usage
                continue
            may_be_truncated = request.stop and "stop" in body and reply.finish_reason == "stop"
            if not (may_be_truncated and request.stopped_early(reply.text)):
                break
            request, discarded_usage = replace(request, stop=()), discarded_usage + reply.usage
        if request.tools and self._supports_tools is None:
            self._supports_tools = not chunks.is_llama_cpp or await self._has_tools(request, reply)
            await self._probe_server(request)
        if discarded_usage.prompt_tokens:
            reply = replace(reply, usage=reply.usage + discarded_usage)
        yield reply

    async def _probe_server(self, request: Request) -> None:
        """Query the model's name and tool support if unknown. Raise if tools would be dropped."""
        await self.resolve()
        if not self.name:
            entries = (await self.transport.get("/models")).get("data") or ()
            names = [str(entry.get("id")) for entry in entries if isinstance(entry, dict)]
            if len(names) > 1:
                raise ModelError(
                    f"{self.endpoint} has several models ({', '.join(names[:6])}). Use -m."
                )
            self.name = names[0] if names else "default"
        if not request.tools or self._supports_tools:
            return
        if self._supports_tools is None and self.provider is not providers.HOSTED:
            properties = await self.transport.get("/props", from_root=True)
            capabilities = properties.get("chat_template_caps") or {}
            self._supports_tools = capabilities.get("supports_tools", self._supports_tools)
        if self._supports_tools is False:
            raise ModelError(
                f"{self.endpoint} drops tools: the model's chat template has none. {NO_TOOLS_FIX}"
            )

    async def _has_tools(self, request: Request, reply: Reply) -> bool:
        """Return whether the tools added prompt tokens. A proxy may hide llama.cpp's /props."""
        if reply.tool_calls or reply.usage.estimated:
            return True
        probe = self.stream(replace(request, tools=(), options={"max_tokens": 1}))
        (baseline,) = [item async for item in probe if isinstance(item, Reply)]
        return baseline.usage.prompt_tokens < reply.usage.prompt_tokens

    def _build_body(self, request: Request) -> dict[str, Any]:
        optional = {
            "tools": [inline_tool_references(tool) for tool in request.tools],
            "stop": list(request.stop),
            "max_tokens": self._settings.max_tokens,
            "reasoning_effort": self.reasoning_effort,
            "return_progress": self.provider.streams_progress and bool(progress_listener.get()),
        }
        body = {
            "model": self.name,
            "messages": list(request.messages),
            **self.profile.sampling,
            "temperature": self._settings.temperature,
            "stream": True,
            "stream_options": {"include_usage": True},
            **{name: value for name, value in optional.items() if value},
            **({} if self._settings.temperature else request.sampling),
            **({} if self._settings.seed is None else {"seed": self._settings.seed}),
            **self._settings.extra_body,
            **request.options,
        }
        defaults = self._build_profile_fields(request, body)
        return body | {name: value for name, value in defaults.items() if name not in body}

    def _build_profile_fields(self, request: Request, body: dict[str, Any]) -> dict[str, Any]:
        """Return the grammar and the reply limit that the profile adds to `body`."""
        fields: dict[str, Any] = {}
        is_reasoning = self._always_reasons or _get_reasoning_switch(body)
        is_constrained = not body.keys().isdisjoint(("response_format", *GRAMMAR_FIELDS))
        if request.grammar and self.provider.grammar_field and not (is_reasoning or is_constrained):
            grammar: Any = request.grammar
            for key in reversed(self.provider.grammar_field):
                grammar = {key: grammar}
            # A grammar applies inside a reasoning block too.
            fields, is_reasoning = grammar | {_TEMPLATE_FIELD: {"enable_thinking": False}}, False
        may_reason = False not in (is_reasoning, self.provider.supports_reasoning)
        limit = self.profile.max_reasoning_tokens if may_reason else self.profile.max_tokens
        if limit and "max_completion_tokens" not in body:
            context = self.context_tokens
            if context and tokens.count_bytes(request) + limit > context:
                # vLLM and SGLang refuse a limit that exceeds the rest of the context.
                limit = min(limit, max(context - tokens.estimate_max_tokens(request), context // 8))
            fields["max_tokens"] = limit
        return fields

    def _get_quirks(self, body: dict[str, Any]) -> Quirks:
        # A model may reject a field, such as temperature, only while reasoning.
        key = f"{self.endpoint} {self.name} {body.get('reasoning_effort')}"
        if key not in self._quirks:
            self._quirks[key] = Quirks(key)
        return self._quirks[key]

    async def _prepare_retry(
        self,
        error: APIRequestError,
        sent: dict[str, Any],
        quirks: Quirks,
        omitted_fields: set[str],
        retry_delays: Iterator[float],
    ) -> AsyncGenerator[Notice]:
        """Adapt the next request to `error`, or sleep before it. Raise if a retry cannot help."""
        error.message = redact_secrets(error.message)  # some servers echo the rejected key
        if "tools" in sent and error.param == "reasoning_effort" and "tools" in error.message:
            if self._settings.reasoning_effort or sent.get("reasoning_effort"):
                raise ModelError(f"{self.name} cannot use tools while reasoning. {NO_TOOLS_FIX}")
            self.reasoning_effort = "none"
            yield Notice(f"{self.name} only takes tools with reasoning off, so it is now off.")
            return
        if "tools" in sent and self.reasoning_effort == "none" == sent.get(error.param):
            raise ModelError(f"{self.name} always reasons, so it takes no tools. {NO_TOOLS_FIX}")
        if error.category != "overflow":
            if quirks.learn_from_error(error, sent):
                return
            if rejected_fields := find_rejected_defaults(error, sent):
                omitted_fields.update(rejected_fields)
                return
        delay = next(retry_delays, None) if error.is_transient else None
        if delay is None or (error.retry_after or 0) > MAX_RETRY_AFTER:
            model_error = error.to_model_error(self.endpoint, self.name, self._config.is_openai)
            if error.category == "overflow" and self.provider.context_tokens:
                model_error = ContextOverflowError(f"{model_error} {self.provider.context_fix}")
            model_error.failure = error
            raise model_error from None
        delay = delay if error.retry_after is None else error.retry_after
        cause = f"answered HTTP {error.status}" if error.status else error.message
        yield Notice(f"{self.endpoint} {cause}. Trying again in {delay:.3g} s.")
        await asyncio.sleep(delay)


def _get_reasoning_switch(body: dict[str, Any]) -> bool | None:
    """Return whether `body` turns reasoning on or off, or None if it leaves the default."""
    match body:
        case {"chat_template_kwargs": {"enable_thinking": is_enabled}}:
            return bool(is_enabled)
        case {"reasoning_effort": effort} if effort:
            return bool(effort != "none")
    return None


def _has_images(request: Request) -> bool:
    contents = (message.get("content") for message in request.messages)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return any(isinstance(part, dict) and part.get("type") == "image_url" for part in parts)


def _validate_base_url(base_url: str) -> str:
    """Return `base_url` without credentials, or raise if it is not an HTTP URL."""
    with suppress(ValueError):
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return strip_credentials(url.geturl())
    # The value is not shown: credentials cannot be stripped from an unparsable URL.
    raise ReactAgentError("The base URL is not valid. Give one like http://localhost:11434/v1.")


def _validate_reply(request: Request, reply: Reply) -> Reply:
    """Detect the failures that a server reports with HTTP 200."""
    if reply.finish_reason == "content_filter":
        raise ModelError("The provider's content filter stopped the reply. Reword the question.")
    # Behind a proxy, Ollama is not detected. After truncating, it reports too few prompt tokens.
    prompt_tokens = 0 if reply.usage.estimated else reply.usage.prompt_tokens
    is_suspect = prompt_tokens >= 1000 and tokens.count_bytes(request) > prompt_tokens * 4.5
    if is_suspect and prompt_tokens < 0.75 * (min_tokens := tokens.estimate_min_tokens(request)):
        raise ContextOverflowError(
            f"The server read only {prompt_tokens} tokens of about {min_tokens} and "
            "dropped the rest (for Ollama, raise OLLAMA_CONTEXT_LENGTH)."
        )
    if reply.finish_reason == "tool_calls" and request.tools and not reply.tool_calls:
        return replace(reply, finish_reason="malformed_call")  # the server dropped the call
    return reply
