"""Tools. Only `calculate` and `wikipedia` are on by default; the others load when named."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from react_agent.errors import ReactAgentError
from react_agent.settings import Settings
from react_agent.tools.builtin.calculator import calculate
from react_agent.tools.builtin.wiki import make_wikipedia, wikipedia
from react_agent.tools.definition import Approval, Sourced, Tool, tool

__all__ = ["Approval", "Sourced", "Tool", "calculate", "make_wikipedia", "tool", "wikipedia"]

_FILE_TOOLS = ("read_file", "list_files", "write_file", "edit_file", "search_files")
OPTIONAL = ("weather", "solve", "wolfram", *_FILE_TOOLS, "run_code")
_MODULES = {
    "weather": "builtin.open_meteo",
    "make_weather": "builtin.open_meteo",
    "solve": "builtin.solve",
    "make_wolfram": "builtin.wolfram_alpha",
    "file_tools": "builtin.files",
    "make_run_code": "builtin.code",
    "load_functions": "functions",
    "mcp_tools": "mcp_servers",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def build_builtin_tools(
    settings: Settings,
    extra: Iterable[str] = (),
    workdir: str | Path = ".",
    allow_network: bool = False,
) -> list[Tool]:
    """The two default tools, then those named in the settings and in `extra`."""
    tools = {"calculate": calculate, "wikipedia": make_wikipedia(settings.wiki, settings.contact)}
    names = (*settings.tools, *extra)
    # The file tools are made together, because a write depends on what was read.
    file_toolset = __getattr__("file_tools")(workdir) if set(names) & set(_FILE_TOOLS) else ()
    file_tools_by_name = {tool.name: tool for tool in file_toolset}
    for name in names:
        if name not in tools:
            tools[name] = file_tools_by_name.get(name) or _make_optional_tool(
                name, workdir, allow_network
            )
    return list(tools.values())


def _make_optional_tool(name: str, workdir: str | Path, allow_network: bool) -> Tool:
    if name not in OPTIONAL:
        raise ReactAgentError(f"There is no tool {name!r}. Choose from: {', '.join(OPTIONAL)}.")
    if name == "run_code":
        from react_agent.tools.builtin.code import make_run_code

        return make_run_code(workdir, allow_network)
    if name == "solve":
        from react_agent.tools.builtin.solve import require_sympy, solve

        require_sympy()
        return solve
    optional_tool: Tool = __getattr__(f"make_{name}")()
    return optional_tool
