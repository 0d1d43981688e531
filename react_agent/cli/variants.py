"""The agents of an evaluation: one per model and mode, or per table of a variants file."""

import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from react_agent.cli import options as shared
from react_agent.cli.config import (
    RunConfig,
    ToolConfig,
    build_agent,
    build_tools,
    find_function_files,
    find_server_files,
)
from react_agent.errors import ReactAgentError
from react_agent.evaluation.variants import Agents
from react_agent.models import Model, choose_model
from react_agent.settings import MODES, CommonConfig, EndpointLayer, ModelConfig, load_settings
from react_agent.tools import Approval, Tool
from react_agent.utils.fingerprint import hash_files
from react_agent.utils.text import read_text_file

# A variant's keys are parsed as the flags of this command.
_VARIANT_COMMAND = shared.combine_options(
    shared.model_option,
    click.option("--mode", type=click.Choice([*MODES, "bare"])),
    click.option("--tools", multiple=True),
    click.option("--api-key-env"),
    shared.server_options,
    shared.loop_options,
    shared.budget_options,
    shared.tool_options,
    shared.prompt_options,
)(click.Command("variant"))
_OPTIONS = {str(option.name): option for option in _VARIANT_COMMAND.params}


@dataclass(frozen=True)
class Variant:
    """One table of a variants file."""

    config: RunConfig
    endpoint: EndpointLayer | None = None  # overrides -m and --base-url as a layer of its own
    tool_names: tuple[str, ...] | None = None  # None selects every tool


def build_variant_agents(
    configs: Sequence[RunConfig], file: Path | None
) -> tuple[Agents, list[Any]]:
    """Return an agent per config or per variant in `file`, and the inputs to fingerprint."""
    if file and len(configs) > 1:
        raise click.UsageError("With --variants, give at most one -m and one --mode.")
    variants = read_variants(file) if file else {}
    # Variants share a model, so that each benefits from what it detects about its server.
    get_model, get_tools = cache(build_model), cache(build_tools)
    agents, inputs = [], []
    for base_config in configs:
        for variant in variants.values() or [Variant(RunConfig())]:
            config = base_config.merge(variant.config)
            model = get_model(
                config.select(ModelConfig, names=("model", "base_url")), variant.endpoint
            )
            tools = get_tools(config.select(ToolConfig, names=("wiki", "allow_network")))
            tools = [] if config.mode == "bare" else _select_tools(tools, variant.tool_names)
            agents.append(
                build_agent(config, tools, model=model, approve=partial(_approve_call, config.yes))
            )
            inputs.append(_describe_inputs(config))
    return dict(zip(variants, agents, strict=True)) if variants else agents, inputs


def build_model(config: RunConfig, endpoint: EndpointLayer | None) -> Model:
    """Build a model without failover, so that every result is attributed to the right model."""
    settings = load_settings(**config.get_values(CommonConfig))
    return choose_model(settings, fall_over=False, override=endpoint or EndpointLayer())


def _select_tools(tools: list[Tool], names: Sequence[str] | None) -> list[Tool]:
    by_name = {tool.name: tool for tool in tools}
    for name in set(names or ()) - by_name.keys():
        raise ReactAgentError(
            f"A variant's tools must be among {', '.join(by_name)}, got {name!r}."
        )
    return tools if names is None else [by_name[name] for name in names]


async def _approve_call(yes: bool, approval: Approval) -> bool:
    return yes and not approval.needs_person


def _describe_inputs(config: RunConfig) -> list[Any]:
    """Return the values that affect what the tools do, and that an Agent does not expose."""
    files = [path for file in config.functions for path in find_function_files(file)]
    files += [path for server in config.mcp for path in find_server_files(server)]
    digests = list(hash_files(files).values())
    return [config.yes, config.allow_network, Path(config.workdir).resolve(), config.mcp, digests]


def read_variants(file: Path) -> dict[str, Variant]:
    """Return the variants by name. Top-level keys apply to all of them."""
    try:
        document = tomllib.loads(re.sub(r"\r\n?", "\n", read_text_file(file)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ReactAgentError(f"{file} is not valid TOML: {error}.") from None
    defaults = {key: value for key, value in document.items() if not _contains_table(value)}
    tables = {key: value for key, value in document.items() if key not in defaults}
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise ReactAgentError(
            f"{file} defines no variants. Write a [name] line for each, "
            'with settings such as mode = "native" below it.'
        )
    variants = {}
    for name, table in tables.items():
        try:
            values = dict(
                _parse_option(key, value, file.parent) for key, value in (defaults | table).items()
            )
        except click.BadParameter as error:
            raise ReactAgentError(f"{file}, [{name}]: {error.message}") from None
        variants[name] = _build_variant(**values)
    return variants


def _build_variant(
    model: str | None = None,
    base_url: str | None = None,
    api_key_env: str = "",
    tools: tuple[str, ...] | None = None,
    **flags: Any,
) -> Variant:
    api_key = os.environ.get(api_key_env, "").strip()
    if api_key_env and not api_key:
        raise ReactAgentError(
            f"api_key_env names {api_key_env}, which is not set. Put the key in it."
        )
    endpoint = EndpointLayer(model, base_url, api_key)
    return Variant(RunConfig().update(**flags), endpoint, tools)


def _contains_table(value: Any) -> bool:
    return any(isinstance(item, dict) for item in (value if isinstance(value, list) else [value]))


def _parse_option(key: str, value: Any, directory: Path) -> tuple[str, Any]:
    """Return the option's name and its converted value. Paths are relative to `directory`."""
    if _contains_table(value):
        raise click.BadParameter(f'{key} is a table. Put a name with a dot in quotes: ["a.b"].')
    if (option := _OPTIONS.get(name := key.lower().replace("-", "_"))) is None:
        raise click.BadParameter(f"there is no setting {key!r}. Use: {', '.join(_OPTIONS)}.")
    if isinstance(value, list) and not option.multiple:
        raise click.BadParameter(f"{key} takes one value, not a list.")
    values = [str(item) for item in (value if isinstance(value, list) else [value])]
    may_be_file = name in ("model", "wiki") and values[0].endswith((".gguf", ".zim"))
    if isinstance(option.type, click.Path) or (may_be_file and (directory / values[0]).exists()):
        values = [str(directory / os.path.expanduser(item)) for item in values]  # noqa: PTH111
    try:
        context = click.Context(_VARIANT_COMMAND)
        return name, option.type_cast_value(context, values if option.multiple else values[0])
    except click.BadParameter as error:
        raise click.BadParameter(f"{key}: {error.message}") from None
