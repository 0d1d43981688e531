"""The tools of MCP servers, through the official SDK."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from react_agent.errors import ReactAgentError, ToolUnavailableError, require_extra
from react_agent.tools.definition import Approval, Tool, describe_arguments
from react_agent.tools.mcp_servers.server_config import read_servers
from react_agent.utils.text import shorten_text

_MAX_NAME_LENGTH = 64
# Not a child of "react_agent.tools", whose NullHandler would keep warnings from stderr.
_log = logging.getLogger("react_agent")


@contextmanager
def mcp_tools(
    server: str | Path, trusted: bool = False, taken: Collection[str] = ()
) -> Iterator[list[Tool]]:
    """Connect for the duration of a with block, to a command line, a URL or a JSON file's servers.

    No tool is given a name that is in `taken`.
    """
    with require_extra("mcp", "--mcp"):
        from anyio.from_thread import start_blocking_portal

        from react_agent.tools.mcp_servers.server_connection import Connection
    servers = read_servers(str(server))
    # The SDK gets a loop of its own, because its connections outlast any one caller's loop.
    with start_blocking_portal() as portal, ExitStack() as stack:
        connections = [Connection(config) for config in servers]
        for connection in connections:
            stack.callback(portal.call, connection.close)
        futures = [portal.start_task_soon(connection.list_tools) for connection in connections]
        for future in futures:
            stack.callback(future.cancel)
        specs = [
            (connection, spec)
            for connection, future in zip(connections, futures, strict=True)
            for spec in future.result()
        ]
        names = _assign_unique_names([(c.server.name, spec.name) for c, spec in specs], taken)
        tools = (
            _build_tool(partial(portal.call, connection.call_tool), spec, name, trusted)
            for (connection, spec), name in zip(specs, names, strict=True)
        )
        yield list(filter(_is_usable, tools))


def _assign_unique_names(
    qualified_names: list[tuple[str, str]], taken: Collection[str]
) -> list[str]:
    """Prefix a conflicting tool name with its server's name, then number what still conflicts."""
    server_counts = Counter(
        name for _, name in {(server, _sanitize_name(name)) for server, name in qualified_names}
    )
    server_counts.update(taken)
    names, used = [""] * len(qualified_names), set(taken)
    # Valid names are assigned first, so that "a.b" cannot take the name of "a_b".
    is_renamed = [_sanitize_name(name) != name for _, name in qualified_names]
    for index in sorted(range(len(qualified_names)), key=is_renamed.__getitem__):
        server, name = qualified_names[index]
        base = _sanitize_name(
            f"{server[:20]}_{name}" if server_counts[_sanitize_name(name)] > 1 else name
        )
        numbered = (f"{base[: _MAX_NAME_LENGTH - 5]}_{number}" for number in itertools.count(2))
        names[index] = next(name for name in itertools.chain([base], numbered) if name not in used)
        used.add(names[index])
    return names


def _sanitize_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_MAX_NAME_LENGTH] or "tool"


def _build_tool(send_call: Callable[..., str | None], spec: Any, name: str, trusted: bool) -> Tool:
    # read_only_hint is the server's own claim, so it counts only for a trusted server.
    read_only = trusted and bool(spec.annotations and spec.annotations.read_only_hint)

    def call_tool(**arguments: Any) -> str:
        if (result := send_call(spec.name, arguments)) is not None:
            return result
        # A mutating call without a reply is treated as a timeout: it may have taken effect.
        error_type = ToolUnavailableError if read_only else TimeoutError
        raise error_type(f"The server gave no reply to {name}.")

    def build_approval(**arguments: Any) -> Approval:
        return Approval(f"Call the MCP tool {spec.name}?", describe_arguments(arguments))

    return Tool(
        call_tool,
        name=name,
        description=shorten_text(spec.description or spec.name, 1000),
        schema={"parameters": spec.input_schema},
        read_only=read_only,
        confirm=None if trusted else build_approval,
    )


def _is_usable(tool: Tool) -> bool:
    """Skip a tool with an invalid schema, which the user cannot fix, and keep the others."""
    try:
        tool.require_usable()
    except ReactAgentError:
        _log.warning("The MCP tool %s is left out, because its schema is not valid.", tool.name)
        return False
    return True
