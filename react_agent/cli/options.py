"""The flags and the output handling that several commands share."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

import click

from react_agent.display import console
from react_agent.settings import MAX_TURNS_LIMIT, MODES, PROFILES
from react_agent.utils.redaction import redact_json

_FILE = click.Path(exists=True, dir_okay=False)


def combine_options[F: Callable[..., Any]](*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


MODEL_HELP = "A model on the server, 'local', a GGUF file or a Hugging Face GGUF repository."
model_option = click.option("-m", "--model", help=f"{MODEL_HELP} 'human' lets you play the model.")
mode_option = click.option(
    "--mode", type=click.Choice(MODES), help="The text protocol (default) or function calling."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
save_option = click.option("--no-save", is_flag=True, help="Do not save the run.")
step_option = click.option(
    "--step", is_flag=True, help="Stop at each PAUSE to show what was sent, matched and discarded."
)
server_options = combine_options(
    click.option("--base-url", metavar="URL", help="Any OpenAI-compatible server."),
    click.option("--temperature", type=click.FloatRange(0, 2), help="Sampling temperature (0)."),
    click.option("--seed", type=int, help="A sampling seed, for servers that take one."),
    click.option("--max-tokens", type=click.IntRange(1), help="The longest reply, in tokens."),
    click.option("--reasoning-effort", metavar="LEVEL", help="Such as none, low or high."),
    click.option("--timeout", type=float, help="Seconds that the server may stay silent (180)."),
    click.option(
        "--profile",
        type=click.Choice(PROFILES),
        help="small adds examples and a grammar; auto (default) decides by the model's size.",
    ),
    click.option(
        "--context-tokens",
        type=int,
        metavar="N",
        help="The embedded model's context size (8192), or a server's if it reports none.",
    ),
)
loop_options = combine_options(
    click.option(
        "--max-turns", type=click.IntRange(1, MAX_TURNS_LIMIT), help="Model calls allowed (8)."
    ),
    click.option(
        "-y", "--yes", is_flag=True, help="Approve file writes, sandboxed code and MCP calls."
    ),
)
budget_options = combine_options(
    click.option("--max-total-tokens", type=click.IntRange(1), help="Tokens that a run may use."),
    click.option(
        "--max-seconds", type=click.FloatRange(0, min_open=True), help="Time that a run may take."
    ),
)
prompt_options = combine_options(
    click.option("--instructions", metavar="TEXT", help="Add to the system prompt."),
    click.option(
        "--template", type=_FILE, help="Replace the system prompt; $tools lists the tools."
    ),
)
tool_options = combine_options(
    click.option(
        "-T", "--tool", metavar="NAME", multiple=True, help="Add a tool; see 'react-agent tools'."
    ),
    click.option("--functions", type=_FILE, multiple=True, help="Add a Python file's functions."),
    click.option(
        "--mcp", metavar="COMMAND|URL|FILE.json", multiple=True, help="Add MCP servers' tools."
    ),
    click.option("--no-default-tools", is_flag=True, help="Leave out calculate and wikipedia."),
    click.option("--wiki", metavar="LANG|API_URL|FILE.zim", help="Where wikipedia looks (en)."),
    click.option(
        "--workdir",
        type=click.Path(exists=True, file_okay=False),
        help="The only directory that file and code tools may touch (the current one).",
    ),
    click.option("--allow-network", is_flag=True, help="Let run_code use the network."),
)


def print_json(value: Any, file: TextIO | None = None) -> None:
    print(redact_json(json.dumps(value, indent=2)), file=file, flush=True)


class _SanitizingStderr(io.TextIOWrapper):
    def write(self, text: str) -> int:
        sys.stderr.write(console.sanitize_text(text))
        return len(text)


@contextmanager
def redirect_stray_output() -> Iterator[TextIO]:
    """Redirect stdout to stderr, for child processes too. Yield the original stdout."""
    sys.stdout.flush()
    with os.fdopen(
        os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace"
    ) as stdout:
        os.dup2(2, 1)
        try:
            with redirect_stdout(
                _SanitizingStderr(io.FileIO(2, "w", closefd=False), encoding="utf-8")
            ):
                yield stdout
        finally:
            os.dup2(stdout.fileno(), 1)
