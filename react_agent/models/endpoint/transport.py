"""HTTP to one model server: connection pools, response limits and server-sent events.

Only OpenAI is reached through its SDK, which reads the OPENAI_* variables. Thus the variables
cannot leak to another server, and no other server requires the SDK's slow import.
"""

import asyncio
import atexit
import io
import json
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx2

from react_agent._version import __version__
from react_agent.errors import ModelError, OutageError
from react_agent.events import Partial
from react_agent.models.base import StopCondition
from react_agent.models.endpoint.chunks import FINISH_REASONS, ChunkAccumulator
from react_agent.models.endpoint.errors import APIRequestError
from react_agent.models.resolution import ResolvedEndpoint
from react_agent.settings import Settings

MAX_BODY_BYTES = 200_000_000
TOTAL_TIMEOUT_FACTOR = 4  # the timeout of a whole response, as a multiple of the read timeout
PROBE_TIMEOUT = 5.0
USAGE_TIMEOUT = 0.5  # for the usage chunk that follows a complete reply
_DONE: dict[str, Any] = {}

type Json = dict[str, Any]
type _PoolKey = tuple[asyncio.AbstractEventLoop, str, str, int | None]
_pools: dict[_PoolKey, tuple[httpx2.AsyncClient, AsyncGenerator[None]]] = {}
# Replaces httpx2's own transport in new pools for plain HTTP, unless a proxy is configured.
transport_factory: ContextVar[Callable[[], httpx2.AsyncBaseTransport] | None] = ContextVar(
    "transport_factory", default=None
)


class Transport:
    """One endpoint's URL, headers and timeout. `label` names the endpoint in errors."""

    def __init__(self, config: ResolvedEndpoint, settings: Settings, label: str) -> None:
        self._config, self._settings, self._label = config, settings, label
        self._timeout = httpx2.Timeout(settings.timeout, connect=min(settings.timeout, 10))
        self._headers = httpx2.Headers({"User-Agent": f"react-agent/{__version__}"})
        if config.api_key:
            self._headers["Authorization"] = f"Bearer {config.api_key}"
        self._headers.update(settings.extra_headers)
        self._urls: dict[tuple[str, bool], httpx2.URL] = {}  # parsing a URL is slow
        self._sdk: tuple[httpx2.AsyncClient, Any] | None = None

    async def get(self, path: str, from_root: bool = False) -> Json:
        """Return the JSON object at `path`, or an empty one if there is none."""
        return await self.fetch_json(path, None, from_root, PROBE_TIMEOUT) or {}

    async def fetch_json(
        self,
        path: str,
        body: Json | None = None,
        from_root: bool = False,
        timeout: float | None = None,
    ) -> Json | None:
        """Return the JSON object, even of a 4xx; {} if there is none; None if a retry may help."""
        try:
            async with (
                asyncio.timeout(timeout),
                aclosing(await self._send(path, body, from_root)) as response,
            ):
                content = await response.aread()
            return None if response.is_server_error else dict(json.loads(content))
        except TimeoutError, httpx2.HTTPError, ModelError:
            return None
        except ValueError, TypeError, RecursionError:
            return {}

    async def stream(
        self, body: Json, reply: ChunkAccumulator, stop_condition: StopCondition
    ) -> AsyncGenerator[Partial]:
        """POST a chat completion request, add its chunks to `reply`, and yield the text deltas."""
        is_complete, is_first = False, True
        try:
            response = await self._send("/chat/completions", body)
            async with aclosing(response), aclosing(_iter_chunks(response)) as chunks:
                reply.headers = response.headers
                try:
                    async for chunk in chunks:
                        previous_length, delta = reply.length, reply.add_chunk(chunk)
                        if reply.length > previous_length:
                            cast(_BoundedStream, response.stream).idle_seconds = 0
                        if delta:
                            yield Partial(delta, is_first, reply.reasoning if is_first else "")
                            is_first = False
                        if reply.is_loop:
                            reply.finish_reason = "length"
                            break
                        if is_complete := chunk is _DONE or bool(delta and stop_condition(delta)):
                            await _drain_chunks(chunks, reply)
                            break
                except httpx2.HTTPError:
                    if not reply.finish_reason:
                        raise
        except httpx2.TimeoutException as error:
            cause = (
                "did not accept a connection"
                if isinstance(error, httpx2.ConnectTimeout)
                else f"sent nothing for {self._settings.timeout:g} s"
            )
            raise OutageError(f"{self._label} {cause}. Check it, or raise --timeout.") from None
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise APIRequestError(0, f"could not be reached ({error})") from None
        except httpx2.HTTPError:
            raise APIRequestError(0, "sent an incomplete reply") from None
        except ValueError, TypeError, AttributeError, LookupError, RecursionError:
            raise APIRequestError(200, "a body that is not a chat completion") from None
        reply.finish_reason = reply.finish_reason or ("stop" if is_complete else "")
        if not reply.finish_reason and reply.ends_in_repeated_token:
            reply.finish_reason = "length"
        # An unknown reason, such as insufficient_system_resource, may mean truncation.
        if reply.finish_reason not in FINISH_REASONS:
            reason = reply.finish_reason or "missing"
            raise APIRequestError(0, f"sent an incomplete reply (finish_reason: {reason})")

    async def _send(self, path: str, body: Json | None, from_root: bool = False) -> httpx2.Response:
        """POST `body`, or GET if it is None. The caller reads and closes the response."""
        try:
            return await self._send_once(path, body, from_root)
        except httpx2.RemoteProtocolError, httpx2.ReadError:
            # The server closed a keep-alive connection as it was being reused.
            return await self._send_once(path, body, from_root)

    async def _send_once(self, path: str, body: Json | None, from_root: bool) -> httpx2.Response:
        if (url := self._urls.get((path, from_root))) is None:
            url = self._urls[path, from_root] = _build_url(self._config.base_url, path, from_root)
        try:
            pool = await _get_pool(url)
        except (ImportError, ValueError, OSError) as error:
            raise ModelError(
                f"Cannot connect to {self._label}: {error}. "
                "Check the proxy and certificate variables."
            ) from None
        if self._config.is_openai:
            return await self._send_with_sdk(pool, str(url), body)
        request = httpx2.Request(
            "GET" if body is None else "POST",
            url,
            headers=self._headers,
            json=body,
            extensions={"timeout": self._timeout.as_dict()},
        )
        return await pool.send(request, stream=True)

    async def _send_with_sdk(
        self, pool: httpx2.AsyncClient, url: str, body: Json | None
    ) -> httpx2.Response:
        import openai

        if (sdk := self._sdk) is None or sdk[0] is not pool:  # each event loop has its own pool
            client = openai.AsyncOpenAI(
                base_url=self._config.base_url,
                api_key=self._config.api_key or "none",  # the SDK requires a key
                default_headers=dict(self._settings.extra_headers),
                max_retries=0,  # the SDK retries without notice, even on an exhausted quota
                timeout=self._timeout,
                http_client=pool,
            )
            sdk = self._sdk = pool, client
        send = sdk[1].get if body is None else partial(sdk[1].post, body=body)
        try:
            # Read the raw body: the SDK's typed chunks cost more CPU than the rest of a turn.
            stream = await send(
                url, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            raise error.__cause__ or httpx2.ConnectError(str(error)) from None
        return cast(httpx2.Response, stream.response)


def _build_url(base_url: str, path: str, from_root: bool) -> httpx2.URL:
    """Append `path` to `base_url`, keeping both queries. `from_root` removes a final /v1."""
    base = urlsplit(base_url)
    prefix = base.path.rstrip("/").removesuffix("/chat/completions")
    prefix = prefix.removesuffix("/v1" if from_root else "")
    path, _, query = path.partition("?")
    query = "&".join(filter(None, (base.query, query)))
    return httpx2.URL(base._replace(path=prefix + path, query=query).geturl())


async def _iter_chunks(response: httpx2.Response) -> AsyncGenerator[Json]:
    """Yield the chunks of an event stream, or a non-streamed completion as one chunk."""
    if not (response.is_success and "event-stream" in response.headers.get("content-type", "")):
        await response.aread()
        try:
            body = response.json()
        except ValueError:
            body = response.text
        if not (response.is_success and isinstance(body, dict) and body.get("choices")):
            raise APIRequestError(response.status_code, body, response.headers)
        yield body
        yield _DONE
        return
    # httpx2.EventSource discards the nonstandard lines in which some servers report errors.
    data_lines, is_error = list[str](), False
    async for line in _iter_lines(response):
        name, _, value = line.partition(":")
        if name == "data":
            data_lines.append(value.removeprefix(" "))
        elif not line:
            if is_error:
                break
            if data := "\n".join(data_lines):
                yield _DONE if data.startswith("[DONE]") else json.loads(data)
            data_lines.clear()
        elif name == "event":
            is_error = value.strip() == "error"
        elif name.replace(" ", "") in ("error", '{"error"'):
            raise APIRequestError(200, line.removeprefix("error:").strip())
    if is_error:
        raise APIRequestError(200, "\n".join(data_lines))


async def _iter_lines(response: httpx2.Response) -> AsyncGenerator[str]:
    """Unlike `aiter_lines`, do not split at U+2028 or U+0085, which JSON strings may contain."""
    decoder, pending = io.IncrementalNewlineDecoder(None, translate=True), list[str]()
    async for text in response.aiter_text():
        *lines, remainder = decoder.decode(text).split("\n")
        for line in lines:
            yield "".join([*pending, line])
            pending.clear()
        pending.append(remainder)
    yield "".join(pending)


async def _drain_chunks(chunks: AsyncGenerator[Json], reply: ChunkAccumulator) -> None:
    """Read the usage and release the connection for reuse, unless more text arrives."""
    with suppress(TimeoutError, httpx2.HTTPError, APIRequestError):
        async with asyncio.timeout(USAGE_TIMEOUT):
            async for chunk in chunks:
                if reply.add_chunk(chunk).strip():
                    return


class _BoundedStream(httpx2.AsyncByteStream):
    """A response body with size and time limits.

    The reader resets `idle_seconds` when content arrives, so keep-alive pings do not reset it.
    """

    def __init__(self, stream: Any, timeout: float) -> None:
        self._stream, self._timeout, self.idle_seconds = stream, timeout, 0.0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, total_seconds, start_time = 0, 0.0, time.monotonic()
        async for data in self._stream:
            size, elapsed = size + len(data), time.monotonic() - start_time
            total_seconds += elapsed
            self.idle_seconds += elapsed
            if self.idle_seconds > self._timeout:
                raise httpx2.ReadTimeout("no progress")
            if size > MAX_BODY_BYTES or total_seconds > TOTAL_TIMEOUT_FACTOR * self._timeout:
                raise OutageError(
                    f"The reply did not end after {size:,} bytes and {total_seconds:.0f} s. "
                    "Set --max-tokens, or raise --timeout."
                )
            yield data
            start_time = time.monotonic()  # exclude the consumer's processing time

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_response(response: httpx2.Response) -> None:
    timeout = response.request.extensions["timeout"]["read"]
    response.stream = _BoundedStream(response.stream, timeout)


async def _get_pool(url: httpx2.URL) -> httpx2.AsyncClient:
    """Return the running loop's connection pool for the origin of `url`."""
    if (key := (asyncio.get_running_loop(), url.scheme, url.host, url.port)) not in _pools:
        trust_env = url.scheme == "https" or url.host not in ("localhost", "127.0.0.1", "::1")
        is_direct = url.scheme == "http" and not (trust_env and getproxies())
        create_transport = transport_factory.get() if is_direct else None
        pool = httpx2.AsyncClient(
            transport=create_transport() if create_transport else None,
            verify=url.scheme == "https",  # loading the CA bundle takes 26 ms
            trust_env=trust_env,
            event_hooks={"response": [_limit_response]},
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        )
        _pools[key] = pool, (finalizer := _close_at_loop_shutdown(key))
        await anext(finalizer)
    return _pools[key][0]


async def _close_at_loop_shutdown(key: _PoolKey) -> AsyncGenerator[None]:
    # asyncio.run() has no shutdown hook, but it closes suspended async generators.
    with suppress(GeneratorExit):
        yield
    await _pools.pop(key)[0].aclose()


def _close_at_exit(owner_pid: int) -> None:
    """Close the pools of the sync API's loop. A forked child has the loop but not its thread."""
    for (loop, *_), (pool, _) in list(_pools.items()):
        if loop.is_running() and os.getpid() == owner_pid:
            with suppress(Exception):
                asyncio.run_coroutine_threadsafe(pool.aclose(), loop).result(timeout=1)


atexit.register(_close_at_exit, os.getpid())
