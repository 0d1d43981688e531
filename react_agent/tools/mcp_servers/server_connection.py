"""A connection to one MCP server, which reconnects after a disconnect."""

import asyncio
import json
import logging
import os
import tempfile
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from react_agent.errors import ReactAgentError, ToolError, ToolUnavailableError
from react_agent.tools.definition import DEFAULT_TIMEOUT
from react_agent.tools.mcp_servers.server_config import Server
from react_agent.utils.redaction import redact_secrets
from react_agent.utils.text import shorten_text

STARTUP_TIMEOUT = 60.0
# Longer than the tool timeout, so that the executor detects a timeout first.
REPLY_TIMEOUT = DEFAULT_TIMEOUT + 10
MAX_TOOLS = 2000

logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    """All methods must run on the same event loop."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._sessions: list[_Session] = []

    async def list_tools(self) -> list[Any]:
        tools: dict[str, Any] = {}  # by name, because pages may overlap
        cursors: set[str] = set()
        cursor, session = None, self._get_session()
        try:
            async with asyncio.timeout(STARTUP_TIMEOUT):
                client = await session.get_client()
                for _ in range(MAX_TOOLS):
                    page = await client.list_tools(cursor=cursor)
                    tools |= {tool.name: tool for tool in page.tools}
                    if len(tools) > MAX_TOOLS:
                        break
                    if not (cursor := page.next_cursor) or cursor in cursors:
                        return list(tools.values())
                    cursors.add(cursor)
            reason = f"it lists over {MAX_TOOLS:,} tools, or never stops"
        except Exception as error:
            reason = session.describe_error(error)
        name = f" {shorten_text(self.server.name)}" * ("name" in self.server.model_fields_set)
        raise ReactAgentError(f"The MCP server{name} did not start ({reason}). Check --mcp.")

    async def call_tool(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """Return the result as text, or None if the call was sent and got no reply."""
        for _ in range(2):  # only a call that cannot have run is retried
            session = self._get_session()
            try:
                client = await session.get_client()
            except Exception as error:
                reason = session.describe_error(error)
                break
            try:
                return _format_result(await client.call_tool(tool, arguments))
            except RequestTimeoutError:
                return None
            except (ConnectionClosedError, SessionNotFoundError) as error:
                session.is_usable = False
                was_refused = isinstance(error.__cause__, httpx2.ConnectError)
                if isinstance(error, ConnectionClosedError) and not was_refused:
                    return None
                reason = session.describe_error(error)
            except MCPError as error:
                raise ToolError(str(error)) from None
        raise ToolUnavailableError(f"The MCP server could not be reached ({reason}).")

    def _get_session(self) -> _Session:
        if not (self._sessions and self._sessions[-1].is_usable):
            # A session that failed one call may have another in flight, so it stays open.
            self._sessions.append(_Session(self.server))
        return self._sessions[-1]

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))


class _Session:
    """The SDK's client must be entered and left by one task, and its failures must stay there."""

    def __init__(self, server: Server) -> None:
        self.is_usable = True
        self._server, self._last_error = server, ""
        self._opened: asyncio.Future[Client] = asyncio.Future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._run_client())

    async def get_client(self) -> Client:
        return await asyncio.shield(self._opened)

    async def close(self) -> None:
        self._closing.set()
        if not self._opened.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    def describe_error(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        message = "timed out" if isinstance(error, TimeoutError) else str(error)
        return shorten_text(redact_secrets(self._last_error or message or type(error).__name__))

    async def _run_client(self) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    transport = await self._open_transport(stack, log)
                    client = Client(transport, read_timeout_seconds=REPLY_TIMEOUT)
                    self._opened.set_result(await stack.enter_async_context(client))
                    await self._closing.wait()
            except Exception as error:
                log.seek(0)
                self._last_error = log.read().strip().rpartition("\n")[2] or self._last_error
                if not self._opened.done():
                    self._opened.set_exception(error)
                    self._opened.exception()  # suppresses asyncio's unretrieved-exception log
            finally:
                self.is_usable = False
                self._opened.cancel()

    async def _open_transport(self, stack: AsyncExitStack, log: Any) -> Any:
        server = self._server
        if server.command:
            command = StdioServerParameters(
                command=os.path.expanduser(server.command),  # noqa: PTH111  (Path drops "./")
                **server.model_dump(include={"args", "env", "cwd"}),
            )
            return stdio_client(command, errlog=log)
        if server.type == "sse":
            return sse_client(server.url, server.headers)
        http = httpx2.AsyncClient(
            headers=server.headers,
            timeout=httpx2.Timeout(STARTUP_TIMEOUT, read=None),
            event_hooks={"response": [self._record_auth_error]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)

    async def _record_auth_error(self, response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            self._last_error = f'HTTP {response.status_code}: it needs a valid key in "headers"'


def _format_result(result: Any) -> str:
    texts = [_format_part(part) for part in result.content]
    if (data := result.structured_content) is not None and not _is_repeated_in_text(data, texts):
        texts.append(json.dumps(data, ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed, and the server did not say why.")
    return "\n".join(texts) if texts else "Done."


def _format_part(part: Any) -> str:
    if part.type == "resource_link":
        return " ".join(filter(None, (f"Link to {part.name}:", str(part.uri), part.description)))
    inner = getattr(part, "resource", part)
    label = getattr(inner, "uri", None) or getattr(inner, "mime_type", "")
    return str(getattr(inner, "text", f"[{part.type} {label}, not shown]"))


def _is_repeated_in_text(data: Any, texts: list[str]) -> bool:
    """Most servers repeat the data as text. The SDK's put a plain value under "result"."""
    value = data["result"] if isinstance(data, dict) and list(data) == ["result"] else data
    parsed = list(map(_parse_json, texts))
    return bool(texts) and (data in parsed or value in [*texts, *parsed, texts, parsed])


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
