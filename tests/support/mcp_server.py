"""A real MCP server for the tests. Its argument is stdio (the default), odd, http or sse.

`odd` serves edge-case tools. `http` and `sse` take a port, or 0, and print the bound port.
"""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from mcp.server.stdio import stdio_server
from starlette.responses import Response

TOKEN = "token-0123456789"
server = MCPServer("test")


@server.tool(name="math.add")
def add_numbers(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="variable")
def get_variable(name: str) -> str:
    """Read an environment variable."""
    return os.environ.get(name, "unset")


@server.tool(name="crash")
def crash_server() -> str:
    """Append to a marker file, then exit the server."""
    with Path("crashes").open("a") as file:
        file.write("x")
    os._exit(1)


async def list_edge_case_tools(context, params):
    """Return one tool per page."""
    schemas = {f"tool{number}": {} for number in range(30)} | {
        "a.b": {},
        "a_b": {},
        "broken": {"properties": {"x": {"type": "whole"}}},
        "letters": {"properties": {"name": {"type": "string", "pattern": r"^\p{L}+$"}}},
        "echo": {"properties": {"name": True, "count": {"type": "integer"}}},
        "reply": {"properties": {"result": {"type": "object"}}},
    }
    if cursor_mode := os.environ.get("CURSOR"):
        cursor = "same" if cursor_mode == "same" else f"{params and params.cursor}+"
        tool = types.Tool(name="only", input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor=cursor)
    index = int((params and params.cursor) or 0)
    name = list(schemas)[index]
    tool = types.Tool(name=name, input_schema={"type": "object", **schemas[name]})
    cursor = str(index + 1) if name != "reply" else None
    return types.ListToolsResult(tools=[tool], next_cursor=cursor)


async def call_edge_case_tool(context, params):
    default_result = {"content": [{"type": "text", "text": f"{params.name} {params.arguments}"}]}
    return types.CallToolResult.model_validate(params.arguments.get("result", default_result))


async def serve_edge_case_tools():
    edge_case_server = Server(
        "odd", on_list_tools=list_edge_case_tools, on_call_tool=call_edge_case_tool
    )
    async with stdio_server() as streams:
        await edge_case_server.run(*streams, edge_case_server.create_initialization_options())


def serve_http(app, port):
    async def require_token(scope, receive, send):
        is_authorized = (b"authorization", f"Bearer {TOKEN}".encode()) in scope.get("headers", ())
        is_rejected = scope["type"] == "http" and not is_authorized
        await (Response(status_code=401) if is_rejected else app)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", int(port)))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(require_token, log_level="critical")).run([listener])


match sys.argv[1:]:
    case ["odd"]:
        anyio.run(serve_edge_case_tools)
    case ["http", port]:
        serve_http(server.streamable_http_app(), port)
    case ["sse", port]:
        serve_http(server.sse_app(), port)
    case _:
        server.run()
