"""The command line. Each command parses options, calls the library and shows the result."""

import gc
import os
import sys
from collections import Counter
from importlib import import_module
from typing import NoReturn

import click

from react_agent._version import __version__
from react_agent.display.console import print_error
from react_agent.errors import ReactAgentError

COMMAND_MODULES = {
    "ask": "ask",
    "chat": "chat",
    "serve": "serve",
    "compare": "evaluate",
    "eval": "evaluate",
    "report": "evaluate",
    "demo": "demo",
    "exercise": "exercise",
    "replay": "replay",
    "logs": "logs",
    "tools": "inspection",
    "prompt": "inspection",
}


class StrictGroup(click.Group):
    """Rejects a repeated single-value option, of which click would keep only the last value."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            parser = command.make_parser(click.Context(command, ctx, name, resilient_parsing=True))
            _, _, parameters = parser.parse_args(list(arguments))
            for option, count in Counter(parameters).items():
                if (
                    count > 1
                    and isinstance(option, click.Option)
                    and not (option.multiple or option.is_flag)
                ):
                    flag = max(option.opts, key=len)
                    raise click.UsageError(f"{flag} takes one value, got {count}.")
        return name, command, arguments


class _LazyGroup(StrictGroup):
    """Imports only the module of the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_MODULES:
            return None
        module = import_module(f"{__name__}.{COMMAND_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 answered, 1 error, 2 usage, 3 stopped by a guard, 4 below --fail-under, "
    "130 interrupted.",
)
@click.version_option(__version__, prog_name="react-agent")
def cli() -> None:
    """Give tools to any chat model, through Thought / Action / PAUSE / Observation.

    \b
      react-agent demo
      react-agent ask "What is 1234 * 5678?"
      react-agent ask "Who built the Eiffel Tower?" -m llama3.2 \\
          --base-url http://localhost:11434/v1
    """


def main() -> NoReturn:
    # Imports allocate many objects and little garbage. This saves about 5% of a cold start.
    gc.set_threshold(100_000, 50, 100)
    for name in ("stdin", "stdout", "stderr"):
        # The shell may have closed the stream, and nohup makes stdin write-only.
        if getattr(sys, name) is None or (name == "stdin" and not _is_stdin_readable()):
            setattr(
                sys,
                name,
                os.fdopen(os.open(os.devnull, os.O_RDWR), "r" if name == "stdin" else "w"),
            )
        getattr(sys, name).reconfigure(errors="replace" if name == "stdin" else "backslashreplace")
    code = _run_command()
    gc.freeze()  # skips the collection at exit, a fifth of the CPU time of a short command
    sys.exit(code)


def _is_stdin_readable() -> bool:
    try:
        # Reading a terminal would suspend a background job.
        return sys.stdin.isatty() or os.read(sys.stdin.fileno(), 0) == b""
    except OSError as error:
        return isinstance(error, BlockingIOError)


def _run_command() -> int:
    try:
        code = cli.main(prog_name="react-agent", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        if isinstance(error, click.exceptions.NoArgsIsHelpError):
            error.show()
        else:
            hint = " See --help." if isinstance(error, click.UsageError) else ""
            print_error(error.format_message() + hint)
        return error.exit_code
    except click.Abort, KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except ReactAgentError as error:
        print_error(str(error))
        return 1
    except OSError as error:
        path = error.filename or "a file"
        print_error(f"Cannot use {path}: {error.strerror}. Check the path and the disk.")
        return 1
    return code if isinstance(code, int) else 0
