"""Parse an MCP server argument: a command line, a URL or an mcpServers JSON file."""

import json
import os
import re
import shlex
import sys
from itertools import pairwise
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from react_agent.errors import ReactAgentError
from react_agent.utils.redaction import register_named_secrets, register_url_secrets
from react_agent.utils.text import read_text_file, shorten_text

_URL = re.compile(r"https?://", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^}]*?)(?::-(?P<default>[^}]*))?\}")
_NAMED_ARGUMENT = re.compile(r"(?P<name>[\w-]+)(?:=|:(?!//) ?)(?P<value>.+)")  # or a header


class Server(BaseModel):
    """One entry of the file. Other programs' own keys are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = "mcp"
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = Field(default="", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: Literal["stdio", "sse", "http", "streamable-http", "streamableHttp"] | None = None


def read_servers(source: str) -> list[Server]:
    # A command may end in the name of a JSON file too.
    is_path = " " not in source or os.path.isfile(os.path.expanduser(source))  # noqa: PTH111, PTH113
    if _URL.match(source):
        servers = [Server(url=source)]
    elif is_path and source.lower().endswith(".json"):
        servers = _read_config_file(source)
    else:
        servers = [_parse_command(source)]
    for server in servers:
        _register_secrets(server)
    return servers


def _register_secrets(server: Server) -> None:
    register_named_secrets(server.env)
    register_named_secrets(server.headers)
    register_url_secrets(server.url)
    for previous, argument in pairwise(["", *server.args]):
        register_url_secrets(argument)
        if option := _NAMED_ARGUMENT.fullmatch(argument):
            register_named_secrets({option["name"]: option["value"]})
        elif previous.startswith("-") and "=" not in previous and not argument.startswith("-"):
            register_named_secrets({previous: argument})


def _parse_command(command_line: str) -> Server:
    lexer = shlex.shlex(command_line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if sys.platform == "win32" else "\\"  # a path separator on Windows
    try:
        arguments = list(lexer)
    except ValueError as error:
        raise ReactAgentError(f"The --mcp command cannot be parsed: {error}.") from None
    variables = {}  # the SDK passes on almost none, so they are given as in a shell
    while arguments and re.match(r"\w+=", arguments[0]):
        name, _, variables[name] = arguments.pop(0).partition("=")
    if not arguments:
        raise ReactAgentError("The MCP command is empty. Give a command, a URL or a JSON file.")
    return Server(command=arguments[0], args=arguments[1:], env=variables)


def _read_config_file(path: str) -> list[Server]:
    try:
        config = json.loads(read_text_file(path))
    except (ValueError, RecursionError) as error:
        fix = "Look there for a comment, an extra comma or a single backslash."
        raise ReactAgentError(f"{path} is not valid JSON ({error}). {fix}") from None
    entries = config.get("mcpServers", config.get("servers")) if isinstance(config, dict) else None
    if not isinstance(entries, dict):
        raise ReactAgentError(f'{path} lists no servers. Put them by name under "mcpServers".')
    servers = []
    for name, entry in entries.items():
        try:
            if not (isinstance(entry, dict) and entry.get("disabled") is True):
                servers.append(_parse_server(name, entry))
        except ValueError as error:
            raise ReactAgentError(f"{path}, server {shorten_text(name)}: {error}.") from None
    if not servers:
        raise ReactAgentError(f"{path} has no server that is enabled. Enable or add one.")
    return servers


def _parse_server(name: str, entry: Any) -> Server:
    try:
        unexpanded = Server.model_validate(entry).model_dump()
    except ValidationError as error:  # its message would quote the value, which may be a secret
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"])) or "entry"
        raise ValueError(f"{location}: {detail['msg']}") from None
    server = Server.model_validate(_expand_variables(unexpanded) | {"name": name})
    if bool(server.command) == bool(server.url):
        raise ValueError('give either a "command" or a "url"')
    if server.url and not _URL.match(server.url):
        raise ValueError("the url must start with http:// or https://")
    server.headers = {header: value.strip() for header, value in server.headers.items()}
    for header, value in server.headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the header {shorten_text(header)} must be one line of ASCII")
    return server


def _expand_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expand_variables, value))
    return _VARIABLE.sub(_resolve_variable, value) if isinstance(value, str) else value


def _resolve_variable(variable: re.Match[str]) -> str:
    if value := os.environ.get(variable["name"]):
        register_named_secrets({variable["name"]: value})
        return value
    if variable["default"] is None:
        raise ValueError(f"set the variable {shorten_text(variable['name'])}")
    return variable["default"]
