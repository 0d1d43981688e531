"""Settings, by precedence: arguments, then REACT_AGENT_* variables, then the config file.

Each field of `Settings` is a variable and a config key. The base class that declares a field
decides whether the command line has it too, and whether `-c` restores it.
"""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, get_args, get_origin

from react_agent.errors import ReactAgentError
from react_agent.utils import paths
from react_agent.utils.redaction import (
    is_secret,
    register_named_secrets,
    register_secret,
    register_url_secrets,
)

MODES = ("text", "native")
PROFILES = ("auto", "small", "plain")
MAX_TURNS_LIMIT = 1000
MIN_CONTEXT_TOKENS, MAX_CONTEXT_TOKENS = 256, 100_000_000


@dataclass(frozen=True)
class EndpointSettings:
    """One `[[endpoints]]` table. Its key goes to its own `base_url` and nowhere else."""

    model: str = ""
    base_url: str = ""
    api_key: str = field(default="", repr=False)
    api_key_env: str = ""

    def get_api_key(self) -> str:
        return (self.api_key or os.environ.get(self.api_key_env, "")).strip()


@dataclass(frozen=True)
class EndpointLayer:
    """The endpoint fields that one source sets, such as the config file. None means unset."""

    model: str | None = None
    base_url: str | None = field(default=None, repr=False)
    api_key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        register_secret(self.api_key)
        register_url_secrets(self.base_url or "")


@dataclass(frozen=True)
class ModelConfig:
    """How requests are made. `-c` restores these unless the model or base URL changes."""

    temperature: float = 0.0
    seed: int | None = None
    max_tokens: int = 0  # 0 uses the server's default
    reasoning_effort: str = ""
    timeout: float = 180.0  # seconds without data from the server
    profile: str = "auto"
    context_tokens: int = 0  # 0 asks the server


@dataclass(frozen=True)
class AgentConfig:
    """What the agent does, on any model. `-c` restores these."""

    max_turns: int = 8
    instructions: str = ""
    template: str = ""
    wiki: str = "en"


@dataclass(frozen=True)
class CommonConfig(AgentConfig, ModelConfig):
    """The settings that are also flags. The fields declared here are not saved with a run."""

    model: str = ""
    base_url: str = ""
    mode: str = "text"
    max_total_tokens: int = 0  # per run; 0 is no limit
    max_seconds: float = 0.0  # per run; 0 is no limit


@dataclass(frozen=True)
class Settings(CommonConfig):
    api_key: str = field(default="", repr=False)
    contact: str = ""
    tools: tuple[str, ...] = ()
    trusted_mcp: tuple[str, ...] = ()
    save: bool = True
    endpoints: tuple[EndpointSettings, ...] = ()
    # The config file, the environment and the arguments, in that order; see `resolve_endpoints`.
    endpoint_layers: tuple[EndpointLayer, ...] = field(default=(), repr=False)
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)


# These apply to one server, so the config file and the environment cannot set them.
_ARGUMENT_ONLY = ("extra_body", "extra_headers")
_NOT_CONFIGURED = ("endpoint_layers", *_ARGUMENT_ONLY)
_TYPE_NAMES = {str: "a string", int: "an integer", float: "a number", bool: "true or false"}
_RESERVED_BODY_KEYS = {"model", "messages", "tools", "stream"}


def load_settings(**arguments: Any) -> Settings:
    """Merge the config file, the environment and `arguments`. An argument of None is unset."""
    arguments = {name: value for name, value in arguments.items() if value is not None}
    extras = {name: arguments.pop(name) for name in _ARGUMENT_ONLY if name in arguments}
    variables = {
        item.name: value
        for item in fields(Settings)
        if item.name not in _NOT_CONFIGURED
        and (value := os.environ.get(f"REACT_AGENT_{item.name.upper()}", "").strip())
    }
    layers = [
        _validate_fields(Settings, _read_config_file(), f"{{}} in {paths.get_config_path()}"),
        _validate_fields(Settings, variables, "the variable REACT_AGENT_{}"),
        _validate_fields(Settings, arguments, "{}"),
    ]
    endpoint_layers = tuple(
        EndpointLayer(layer.get("model"), layer.get("base_url"), layer.pop("api_key", "").strip())
        for layer in layers
    )
    settings = Settings(
        **(layers[0] | layers[1] | layers[2] | extras), endpoint_layers=endpoint_layers
    )
    validate_settings(settings)
    _register_secrets(settings, layers)
    return settings


def _register_body_secrets(value: Any, name: str = "") -> None:
    """Match names narrowly, since fields such as `prompt_cache_key` hold ordinary text."""
    if isinstance(value, Mapping):
        for item_name, item in value.items():
            _register_body_secrets(item, str(item_name))
    elif isinstance(value, list | tuple):
        for item in value:
            _register_body_secrets(item, name)
    elif isinstance(value, str) and re.search(r"(?i)(^key|api.?key|secret|password)$", name):
        register_secret(value)


def _register_secrets(settings: Settings, layers: list[dict[str, Any]]) -> None:
    """Register unused and overridden credentials too: a tool may read them from a file."""
    for entry in settings.endpoints:
        register_secret(entry.api_key)
        register_secret(os.environ.get(entry.api_key_env, ""))
        register_url_secrets(entry.base_url)
    wikis = (layer.get("wiki", "") for layer in layers)
    for url in (*wikis, *settings.trusted_mcp, os.environ.get("OPENAI_BASE_URL", "")):
        register_url_secrets(url)
    # By name only: a request ID looks like a token, and would grow the registry without limit.
    _register_body_secrets(settings.extra_body)  # each Reply records these fields
    headers = settings.extra_headers.items()
    register_named_secrets({name: value for name, value in headers if is_secret(name, "")})


def _read_config_file() -> dict[str, Any]:
    file = paths.get_config_path()
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError, NotADirectoryError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise ReactAgentError(f"Cannot read {file}: {error}. It must be TOML in UTF-8.") from None


def _validate_fields(dataclass_type: type, values: Any, source: str) -> dict[str, Any]:
    """`source` describes where the values were set, with {} for a field's name."""
    types = {f.name: f.type for f in fields(dataclass_type) if f.name not in _NOT_CONFIGURED}
    validated = {}
    for name, value in dict(values).items():
        label = source.replace("{}", name.upper() if "REACT_AGENT_{}" in source else name, 1)
        if name not in types:
            raise ReactAgentError(f"Unknown setting {label}. Use one of: {', '.join(types)}.")
        expected_type: Any = int if types[name] == int | None else types[name]
        try:
            validated[name] = _convert_value(expected_type, value, source)
        except ValueError, TypeError:
            type_name = _TYPE_NAMES.get(expected_type, "a list")
            # A string or a list may contain credentials.
            is_private = expected_type not in (int, float, bool)
            actual = type(value).__name__ if is_private else repr(value)
            raise ReactAgentError(f"Set {label} to {type_name}, not {actual}.") from None
    return validated


def _convert_value(expected_type: Any, value: Any, source: str) -> Any:
    if type(value) is expected_type or (expected_type is float and type(value) is int):
        return value  # without importing pydantic
    if expected_type in (int, float) and isinstance(value, bool):
        raise TypeError
    if expected_type is int and (isinstance(value, str) or source != "{}"):
        return int(str(value))  # pydantic would read 10.000 as 10
    if get_origin(expected_type) is tuple:
        if get_args(expected_type)[0] is EndpointSettings:
            tables = (_validate_fields(EndpointSettings, table, source) for table in value)
            return tuple(EndpointSettings(**table) for table in tables)
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",")]
    from pydantic import TypeAdapter

    return TypeAdapter(expected_type).validate_python(value)


def validate_settings(settings: Settings) -> None:
    if settings.mode not in (*MODES, "bare"):
        raise ReactAgentError(f"mode must be text or native, got {settings.mode!r}.")
    for name, is_valid, expected in (
        ("profile", settings.profile in PROFILES, "auto, small or plain"),
        (
            "context_tokens",
            MIN_CONTEXT_TOKENS <= settings.context_tokens <= MAX_CONTEXT_TOKENS
            or not settings.context_tokens,
            f"{MIN_CONTEXT_TOKENS} to {MAX_CONTEXT_TOKENS}, or 0 to ask the server",
        ),
        ("max_turns", 1 <= settings.max_turns <= MAX_TURNS_LIMIT, f"1 to {MAX_TURNS_LIMIT}"),
        ("timeout", 0 < settings.timeout < 1e6, "above 0 and below 1000000"),
        ("temperature", 0 <= settings.temperature <= 2, "between 0 and 2"),
        ("max_tokens", settings.max_tokens >= 0, "positive, or 0 for the server's default"),
        ("max_total_tokens", settings.max_total_tokens >= 0, "positive, or 0 for no limit"),
        ("max_seconds", settings.max_seconds >= 0, "positive, or 0 for no limit"),
    ):
        if not is_valid:
            raise ReactAgentError(f"{name} must be {expected}, got {getattr(settings, name)}.")
    for name in _ARGUMENT_ONLY:
        if not isinstance(value := getattr(settings, name), Mapping):
            raise ReactAgentError(f"{name} must be a dict, got {type(value).__name__}.")
    if reserved := sorted(_RESERVED_BODY_KEYS & settings.extra_body.keys()):
        raise ReactAgentError(f"extra_body cannot set {reserved[0]}: the agent sets it.")
    try:
        json.dumps(dict(settings.extra_body), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ReactAgentError(f"extra_body must be JSON-serializable: {error}.") from None
    for name, value in settings.extra_headers.items():
        is_ascii = isinstance(value, str) and value.isascii() and value.isprintable()
        if not (is_ascii and value == value.strip() and re.fullmatch(r"[\w.-]+", name, re.ASCII)):
            raise ReactAgentError(f"extra_headers[{name!r}] must be one line of ASCII text.")
