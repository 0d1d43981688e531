"""The Starlette application: routes, access control, limits and error responses."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from react_agent.errors import ReactAgentError
from react_agent.models import Model
from react_agent.models.endpoint.transport import transport_factory
from react_agent.serve.access import Access
from react_agent.serve.errors import DO_NOT_RETRY, ApiError, convert_error
from react_agent.serve.exchange import (
    LARGE_BODY_BYTES,
    CompletionResult,
    ExchangeEvent,
    Log,
    count_input_tokens,
    run_exchange,
)
from react_agent.serve.routes import WireFormat, encode_json
from react_agent.serve.routes.chat_completions import ChatCompletions
from react_agent.serve.routes.messages import Messages
from react_agent.serve.routes.responses import Responses
from react_agent.serve.upstream import AiohttpTransport
from react_agent.utils.threads import run_in_thread

_COUNT_TOKENS_PATH = "/v1/messages/count_tokens"
WIRE_FORMATS: dict[str, type[WireFormat]] = {
    "/v1/chat/completions": ChatCompletions,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
    _COUNT_TOKENS_PATH: Messages,
}
MAX_OPEN_REQUESTS = 256
MAX_BODY_BYTES = 10_000_000
BODY_TIMEOUT_SECONDS = 60
# An upstream rejection within this time keeps its HTTP status, on which clients retry or compact.
HEADER_DELAY_SECONDS = 0.5
KEEP_ALIVE_SECONDS = 5
_JSON = "application/json"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # disables nginx's response buffering
]


class App(Starlette):
    """Serves one model. `log` receives notices and errors."""

    def __init__(self, model: Model, access: Access, log: Log) -> None:
        self._model, self._access, self._log = model, access, log
        self._start_time = int(time.time())
        self._open_request_count = 0
        # A Starlette endpoint returns an ASGI app, which here runs the exchange.
        routes = [Route(path, self._get_responder, methods=["POST"]) for path in WIRE_FORMATS]
        routes.append(Route("/v1/models", self._get_models))
        routes.append(Route("/v1/models/{name:path}", self._get_models))
        error_types = (ApiError, ReactAgentError, HTTPException, Exception)
        super().__init__(
            routes=routes, exception_handlers=dict.fromkeys(error_types, self._handle_error)
        )
        self._guarded_app: ASGIApp = self._route_request
        if access.origins:  # outside the key check, since a preflight request has no key
            self._guarded_app = CORSMiddleware(
                self._route_request,
                allow_origins=access.origins,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                allow_private_network=True,
                expose_headers=["retry-after", *DO_NOT_RETRY],
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["path"].rstrip("/")  # not every client follows a redirect
        request = Request(scope)
        try:
            self._access.check_source(request.headers)
        except ApiError as error:
            await (await self._handle_error(request, error))(scope, receive, send)
        else:
            await self._guarded_app(scope, receive, send)

    async def _route_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            self._access.check_key(request.headers)
            await super().__call__(scope, receive, send)
        except (ApiError, asyncio.CancelledError) as error:
            await (await self._handle_error(request, error))(scope, receive, send)

    async def _get_models(self, request: Request) -> Response:
        name = self._model.name
        model = {"id": name, "object": "model", "created": self._start_time}
        model["owned_by"] = "react-agent"
        page = {"object": "list", "data": [model], "has_more": False}
        if _select_format(request) is Messages:
            created_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._start_time))
            model |= {"type": "model", "display_name": name, "created_at": created_at}
            model["lifecycle"] = "active"
        return JSONResponse(model if request.path_params else page)

    async def _get_responder(self, request: Request) -> ASGIApp:
        return self._respond

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._open_request_count >= MAX_OPEN_REQUESTS:
            message = f"The limit of {MAX_OPEN_REQUESTS} open requests is reached. Retry later."
            raise ApiError(message, None, "rate_limit_exceeded", 429, {"retry-after": "1"})
        self._open_request_count += 1
        transport_factory.set(AiohttpTransport)
        try:
            with suppress(ClientDisconnect):
                request = Request(scope, receive)
                wire = await self._parse_request(request)
                if scope["path"] == _COUNT_TOKENS_PATH:
                    count = await run_in_thread(
                        partial(count_input_tokens, self._model, wire.exchange)
                    )
                    await JSONResponse({"input_tokens": count})(scope, receive, send)
                elif wire.exchange.is_streamed:
                    await self._send_stream(request, wire, send)
                else:
                    await self._send_response(request, wire, send)
        finally:
            self._open_request_count -= 1

    async def _parse_request(self, request: Request) -> WireFormat:
        data = await _read_body(request)
        parse = partial(_select_format(request), data, self._model.name)
        # Compiling many large schemas takes seconds, and must not block other streams.
        wire = await run_in_thread(parse) if len(data) > LARGE_BODY_BYTES else parse()
        wire.exchange.body_bytes = len(data)
        return wire

    async def _send_response(self, request: Request, wire: WireFormat, send: Send) -> None:
        async with _cancel_on_disconnect(request):
            (result,) = [
                event async for event in run_exchange(self._model, wire.exchange, self._log)
            ]
        assert isinstance(result, CompletionResult)
        response = Response(wire.encode_response(result), media_type=_JSON)
        await response(request.scope, request.receive, send)

    async def _send_stream(self, request: Request, wire: WireFormat, send: Send) -> None:
        stream = _EventStream(wire, send)
        events = run_exchange(self._model, wire.exchange, self._log)
        keep_alives = asyncio.create_task(stream.send_keep_alives())
        try:
            try:
                async with _cancel_on_disconnect(request), aclosing(events):
                    async for event in events:
                        if not isinstance(event, CompletionResult):
                            await stream.send_event(event)
            finally:
                keep_alives.cancel()
            await stream.send_event(event)
        except (Exception, asyncio.CancelledError) as error:
            is_event = _convert_exception(request, error).code in wire.streamed_error_codes
            if isinstance(error, ClientDisconnect) or not (stream.has_started or is_event):
                raise
            await stream.send_event(self._report_error(request, error))
            if not isinstance(error, ApiError | ReactAgentError | asyncio.CancelledError):
                raise  # uvicorn logs the traceback

    async def _handle_error(self, request: Request, error: BaseException) -> Response:
        api_error = self._report_error(request, error)
        body = encode_json(_select_format(request).format_error(api_error))
        return Response(body, api_error.status, api_error.headers, _JSON)

    def _report_error(self, request: Request, error: BaseException) -> ApiError:
        api_error = _convert_exception(request, error)
        detail = error if isinstance(error, ReactAgentError) else api_error.message
        self._log(f"HTTP {api_error.status}: {detail}")
        return api_error


class _EventStream:
    """A streamed response. It starts with its first event or keep-alive."""

    def __init__(self, wire: WireFormat, send: Send) -> None:
        self._wire, self._send = wire, send
        self._lock = asyncio.Lock()  # keeps the events of two tasks in their encoded order
        self.has_started = False

    async def send_keep_alives(self) -> None:
        await asyncio.sleep(HEADER_DELAY_SECONDS)
        while True:
            await self.send_event(None)
            await asyncio.sleep(KEEP_ALIVE_SECONDS)

    async def send_event(self, event: ExchangeEvent | ApiError | None) -> None:
        async with self._lock:
            body = b""
            if not self.has_started:
                self.has_started, body = True, self._wire.encode_stream_start()
                start = {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
                await self._send(start)
            body += self._wire.encode_event(event) if event else self._wire.encode_keep_alive()
            is_last = isinstance(event, CompletionResult | ApiError)
            await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})


def _select_format(request: Request) -> type[WireFormat]:
    path = request.scope["path"]
    is_anthropic = "/messages" in path or "anthropic-version" in request.headers
    return WIRE_FORMATS.get(path, Messages if is_anthropic else ChatCompletions)


def _convert_exception(request: Request, error: BaseException) -> ApiError:
    match error:
        case ApiError():
            return error
        case ReactAgentError():
            return convert_error(error)
        case HTTPException(status_code=405):
            message = f"The method {request.method} is not allowed. See the Allow header."
            return ApiError(message, None, "method_not_allowed", 405, error.headers or {})
        case HTTPException():
            paths = " or ".join([*WIRE_FORMATS, "/v1/models"])
            message = f"Unknown path {request.scope['path']!r}. Use {paths}."
            return ApiError(message, None, "unknown_url", 404)
        case asyncio.CancelledError():  # uvicorn's shutdown timeout has expired
            message = "The server is stopping. Retry the request."
            return ApiError(message, None, "server_stopping", 503)
    message = "Internal error in react-agent serve. Its log has the traceback."
    return ApiError(message, None, None, 500, DO_NOT_RETRY)


async def _read_body(request: Request) -> bytes:
    """Read a bounded body. Starlette's `max_body_size` would send its error as plain text."""
    data = bytearray()
    _check_body_size(int(request.headers.get("content-length", 0)))
    with suppress(TimeoutError):
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS), aclosing(request.stream()) as chunks:
            async for chunk in chunks:
                data += chunk
                _check_body_size(len(data))
            return bytes(data)
    raise ApiError(f"Reading the body timed out after {BODY_TIMEOUT_SECONDS} s.", None, None, 408)


def _check_body_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        message = f"The body must be at most {MAX_BODY_BYTES:,} bytes, got {byte_count:,}."
        raise ApiError(f"{message} Send fewer messages.", None, "request_too_large", 413)


@asynccontextmanager
async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the block and raise `ClientDisconnect`, even while the model sends nothing."""

    async def wait_for_disconnect() -> None:
        await request.receive()  # after the body, the only message is a disconnect
        deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            listener = asyncio.create_task(wait_for_disconnect())
            try:
                yield
            finally:
                listener.cancel()
    except TimeoutError:
        if deadline.expired():
            raise ClientDisconnect from None
        raise
