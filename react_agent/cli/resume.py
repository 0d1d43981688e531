"""Saving a conversation's RunConfig as its `setup`, and restoring it for -c."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from react_agent.cli.config import (
    RunConfig,
    ToolConfig,
    find_function_files,
    find_server_files,
    get_field_names,
)
from react_agent.display import console
from react_agent.errors import ReactAgentError
from react_agent.events import Question, Reply, Run
from react_agent.settings import AgentConfig, ModelConfig, load_settings
from react_agent.store import RunStore, SavedConversation
from react_agent.utils.fingerprint import hash_files
from react_agent.utils.redaction import strip_credentials
from react_agent.utils.text import shorten_text

if TYPE_CHECKING:
    from react_agent.agent.agent import Agent

type Setup = dict[str, Any]  # the JSON in the `setup` column of runs.db

_UNFINISHED_STATUSES = {"error": "failed", "interrupted": "was interrupted"}
_CUMULATIVE_FIELDS = ("tool", "functions", "mcp")
# A variable, a URL's password or query, or a word that names a credential.
_SECRET_PATTERN = re.compile(r"[=?]|://[^/]*@|key|token|secret|passw|auth", re.IGNORECASE)


def load_conversation(store: RunStore) -> tuple[SavedConversation, Run]:
    """Return what -c continues. If the last run did not finish, tell the user which that is."""
    latest, last_run, prefix = store.load_latest_conversation(), store.get_last_run(), ""
    if last_run and last_run.status == "running":
        raise ReactAgentError(
            f"The last run, {_quote_question(last_run.question)}, is still running. "
            "Wait for it to finish, or omit -c."
        )
    if last_run and (outcome := _UNFINISHED_STATUSES.get(last_run.status)):
        prefix = f"The last run, {_quote_question(last_run.question)}, {outcome}. "
    if not latest:
        raise ReactAgentError(f"{prefix}This directory has no conversation to continue. Omit -c.")
    if prefix:
        message = f"{prefix}Continuing from {_quote_question(get_user_text(latest[1]))}."
        console.print_labelled("Note", message, "magenta")
    return latest


def print_last_exchange(run: Run) -> None:
    from react_agent.display.terminal import TerminalTrace

    trace = TerminalTrace(transcript=True)
    trace.show(Question(shorten_text(get_user_text(run), 300)))
    trace.show(run.finish)


def get_user_text(run: Run) -> str:
    return run.only(Question)[0].user_text or run.question


def _quote_question(question: str) -> str:
    return f'"{shorten_text(question, 60)}"'


def serialize_setup(config: RunConfig, agent: Agent) -> Setup:
    """Return the setup to save, without credentials. The tools must already be loaded."""
    servers = [
        server
        for server in config.mcp
        if server in agent.settings.trusted_mcp
        or Path(server).is_file()
        or not _SECRET_PATTERN.search(server)
    ]
    code = {file: hash_files(find_function_files(file)) for file in config.functions}
    code |= {server: hash_files(find_server_files(server)) for server in servers}
    wiki = strip_credentials(agent.settings.wiki)
    return {
        **dict.fromkeys(get_field_names(AgentConfig, ModelConfig)),  # null is unset
        **config.get_values(AgentConfig, ModelConfig),
        **{name: getattr(config, name) for name in get_field_names(ToolConfig)},
        "model": (agent.model.name, agent.model.endpoint),
        "wiki": wiki,
        "wiki_has_credentials": wiki != agent.settings.wiki,
        "mcp": servers,
        "mcp_left_out": len(servers) < len(config.mcp),
        "code": code,
    }


def restore_config(config: RunConfig, setup: Setup, run: Run) -> RunConfig:
    """Return the configuration of the saved conversation, overridden by `config`."""
    if setup.get("mcp_left_out") and not config.mcp:
        raise ReactAgentError(
            "This conversation used an MCP server whose command or URL may contain a secret, so it "
            "was not saved. Give --mcp again."
        )
    names = get_field_names(AgentConfig, ToolConfig)
    if not (config.model or config.base_url):
        names += get_field_names(ModelConfig)
    saved = RunConfig().update(mode=run.mode, **{name: setup.get(name) for name in names})
    if setup.get("wiki_has_credentials") and "wiki" not in config.fields_set:
        saved = saved.update(wiki=load_settings().wiki)
        if strip_credentials(saved.wiki) != setup["wiki"]:
            raise ReactAgentError(
                f"The password or query of {setup['wiki']} was not saved. Give --wiki again."
            )
    config = _resolve_endpoint(config, setup, run)
    lists = {name: _extend_saved(setup, name, getattr(config, name)) for name in _CUMULATIVE_FIELDS}
    return saved.merge(config).update(**lists)


def _resolve_endpoint(config: RunConfig, setup: Setup, run: Run) -> RunConfig:
    """Return `config` with the conversation's model and base_url, never the default ones."""
    from react_agent.models import choose_model

    # The model that last replied, or the requested one if the run ended before any reply.
    replies = [(reply.model, reply.endpoint) for reply in run.only(Reply)]
    name, endpoint = replies[-1] if replies else setup.get("model", ("", ""))
    is_remote = endpoint.startswith("http")
    is_local_model = config.model in ("human", "local") or config.model.lower().endswith(".gguf")
    if config.base_url or is_local_model or (config.model and not is_remote):
        return config
    if (name, endpoint) == ("human", ""):
        return config.update(model=name)
    name = config.model or name
    # A URL is saved without its password or query, so a configured one is tried first.
    for base_url in (None, "", endpoint if is_remote else ""):
        for model in (name, "local", ""):
            with suppress(ReactAgentError):
                candidate = choose_model(load_settings(model=model, base_url=base_url))
                if (candidate.name, candidate.endpoint) == (name, endpoint):
                    return config.update(model=model, base_url=base_url)
    description = " on ".join(filter(None, (name, endpoint))) or "a program's own model"
    raise ReactAgentError(
        f"This conversation used {description}, which the settings do not select. "
        "Choose a model with -m and --base-url."
    )


def _extend_saved(setup: Setup, name: str, values: tuple[str, ...]) -> tuple[str, ...]:
    """Return the saved values of the flag `name`, followed by `values`.

    The model may have edited the code of a saved value, so changed code must be in `values`.
    """
    normalized = set(map(os.path.normpath, values))
    saved = [value for value in setup.get(name, ()) if os.path.normpath(value) not in normalized]
    for value in saved:
        expected = setup["code"].get(value, {})
        for file, _ in sorted(expected.items() - hash_files(expected).items()):
            raise ReactAgentError(
                f"{file} has changed or was deleted since this conversation loaded it. "
                f"To run the current version, add: --{name} {shlex.quote(value)}"
            )
    return (*saved, *values)
