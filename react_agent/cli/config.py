"""RunConfig, and the tools and the agent that it describes."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click
from click.core import ParameterSource

from react_agent.cli.options import redirect_stray_output
from react_agent.errors import ReactAgentError
from react_agent.settings import CommonConfig, load_settings

if TYPE_CHECKING:
    from react_agent.agent.agent import Agent
    from react_agent.tools import Tool


@dataclass(frozen=True)
class ToolConfig:
    """Which tools are loaded. `-c` restores these."""

    tool: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    mcp: tuple[str, ...] = ()
    no_default_tools: bool = False
    workdir: str = "."


@dataclass(frozen=True)
class RunConfig(CommonConfig, ToolConfig):
    """The values of a command's flags, of a variant, or of a saved conversation.

    A field that is not in `fields_set` is unset: it holds its default, overrides nothing in
    `merge`, and leaves the setting to the environment and the config file.
    """

    # Permissions apply to one command, and are never saved.
    yes: bool = False
    allow_network: bool = False
    fields_set: frozenset[str] = frozenset()

    def update(self, **values: Any) -> Self:
        """Return a copy with `values` set. None leaves a field as it is."""
        values = {name: value for name, value in values.items() if value is not None}
        return replace(self, **values, fields_set=self.fields_set.union(values))

    def merge(self, other: RunConfig) -> Self:
        """Return a copy in which the fields that `other` sets take precedence."""
        return self.update(**other.get_values(RunConfig))

    def select(self, part: type, names: tuple[str, ...]) -> RunConfig:
        """Return a copy in which only the fields of the dataclass `part` and `names` stay set."""
        selected = self.fields_set & {*get_field_names(part), *names}
        return RunConfig().update(**{name: getattr(self, name) for name in selected})

    def get_values(self, *parts: type) -> dict[str, Any]:
        """Return the fields of the dataclasses `parts` that are set."""
        return {
            name: getattr(self, name) for name in get_field_names(*parts) if name in self.fields_set
        }


def get_field_names(*parts: type) -> list[str]:
    return [field.name for part in parts for field in fields(part)]


def pass_config[T](command: Callable[..., T]) -> Callable[..., T]:
    """Pass the flags that are fields of RunConfig to `command` as one argument, `config`."""

    @wraps(command)
    def invoke(**parameters: Any) -> T:
        get_source = click.get_current_context().get_parameter_source
        flags = {
            name: parameters.pop(name) for name in get_field_names(RunConfig) if name in parameters
        }
        values = {
            name: flags[name] for name in flags if get_source(name) is not ParameterSource.DEFAULT
        }
        return command(config=RunConfig().update(**values), **parameters)

    return invoke


def build_tools(config: RunConfig) -> list[Tool]:
    """Load the tools. One from --functions or --mcp replaces a built-in tool of the same name."""
    from react_agent import tools

    names = ("calculate", "wikipedia", *tools.OPTIONAL)
    for name in set(config.tool) - set(names):
        raise click.UsageError(f"--tool must be one of {', '.join(names)}, got {name!r}.")
    settings = load_settings(wiki=config.get_values(CommonConfig).get("wiki"))
    builtin = {
        tool.name: tool
        for tool in tools.build_builtin_tools(
            settings, config.tool, config.workdir, config.allow_network
        )
        if not config.no_default_tools or tool.name in (*settings.tools, *config.tool)
    }
    custom: dict[str, Tool] = {}
    with redirect_stray_output():
        for file in dict.fromkeys(config.functions):
            for tool in tools.load_functions(file):
                if custom.setdefault(tool.name, tool) is not tool:
                    raise ReactAgentError(f"Two --functions files define {tool.name}. Rename one.")
    for server in dict.fromkeys(config.mcp):
        connection = tools.mcp_tools(server, server in settings.trusted_mcp, taken=list(custom))
        custom |= {
            tool.name: tool for tool in click.get_current_context().with_resource(connection)
        }
    return list((builtin | custom).values())


def build_agent(config: RunConfig, tools: list[Tool], **overrides: Any) -> Agent:
    """Build the agent. `overrides` are keywords of Agent that take precedence over `config`."""
    from react_agent.agent.agent import Agent
    from react_agent.display.terminal import ask_approval

    overrides.setdefault("approve", partial(ask_approval, yes=config.yes))
    return Agent(tools=tools, **config.get_values(CommonConfig) | overrides)


def find_function_files(file: str) -> list[Path]:
    """Return a --functions file, and the imported modules and packages in its directory."""
    paths = {Path(file).resolve()}
    directory = Path(file).resolve().parent
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        package = name.partition(".")[0]
        is_sibling = path.parent == directory and path.name.startswith(f"{package}.")
        if package != "react_agent" and (is_sibling or directory / package in path.parents):
            paths.add(path)
    return sorted(paths)


def find_server_files(server: str) -> list[Path]:
    """Return the files and local modules that an --mcp command, or its JSON file, names."""
    text = server
    if server.lower().endswith(".json") and Path(server).is_file():
        text += " " + Path(server).read_text(encoding="utf-8", errors="replace")
    words = {server, *re.findall(r"""[^\s"']+""", text), *re.findall(r"""["']([^"']+)["']""", text)}
    modules = {
        word.replace(".", "/") + suffix for word in words for suffix in (".py", "/__main__.py")
    }
    return sorted(path.resolve() for path in map(Path, words | modules) if path.is_file())
