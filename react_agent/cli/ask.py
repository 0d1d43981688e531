import os
import sys
import time
from concurrent.futures import wait
from dataclasses import replace
from threading import TIMEOUT_MAX
from typing import TYPE_CHECKING, Any

import click

from react_agent.cli import options as shared
from react_agent.cli.config import RunConfig, pass_config
from react_agent.cli.session import EXIT_CODES, ChatSession, SessionOptions, conversation_options
from react_agent.display import console, stdin
from react_agent.display.progress import show_progress
from react_agent.errors import ReactAgentError
from react_agent.settings import CommonConfig, load_settings
from react_agent.utils.text import decode_text, replace_surrogates

if TYPE_CHECKING:
    from react_agent.documents import Document

_STDIN_PATHS = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_WAIT_NOTICE_SECONDS = 1.0
_STDIN_HINT = "To ignore stdin, add </dev/null."


@click.command("ask")
@click.argument("question", nargs=-1)
@conversation_options
@click.option(
    "--schema",
    metavar="FILE.json",
    type=click.Path(exists=True, dir_okay=False),
    help="A JSON schema that the answer must fit.",
)
@shared.step_option
@shared.json_option
@click.option("-q", "--quiet", is_flag=True, help="Show only the answer, and any errors.")
@pass_config
def ask_command(question: tuple[str, ...], config: RunConfig, **flags: Any) -> int:
    """Answer one question.

    The answer goes to stdout and the trace to stderr. Piped text joins the question.

    \b
      react-agent ask "What is 17% of 2,340?"
      cat notes.md | react-agent ask "When is the launch?"
      react-agent ask -f report.pdf "What was the revenue?"
      react-agent ask -T weather "Will it rain in Oslo tomorrow?"
    """
    options = SessionOptions(**flags)
    # A dash at either end means stdin. Between two words it is a minus sign: ask 7 - 2
    words = [
        word for index, word in enumerate(question) if word != "-" or 0 < index < len(question) - 1
    ]
    files = tuple(file for file in options.files if file not in _STDIN_PATHS)
    has_dash = len(words) < len(question)
    is_stdin_named = has_dash or files != options.files
    is_stdin_interactive = sys.stdin.isatty() or (
        words and (config.model == "human" or options.step)
    )
    data = b""
    if is_stdin_named or not is_stdin_interactive:
        # The command that writes to the pipe may use the terminal too.
        is_shown = not (options.quiet or sys.stdin.isatty())
        with show_progress("Reading stdin", is_shown, can_redraw=False):
            data, max_seconds = _read_stdin(config.get_values(CommonConfig).get("max_seconds"))
        config = config.update(max_seconds=max_seconds)
    try:
        with show_progress("Loading stdin", bool(data) and not options.quiet):
            text, piped = _build_question(" ".join(words), data, has_dash, is_stdin_named)
    except ReactAgentError as error:
        raise click.UsageError(str(error)) from None
    if piped and not is_stdin_named:  # it may be the input of a shell loop
        message = f"Read {len(data):,} bytes from stdin as a document. {_STDIN_HINT}"
        console.print_labelled("Note", message, "magenta")
    return ChatSession(config, replace(options, files=files), piped).ask(text)


def _read_stdin(max_seconds: float | None) -> tuple[bytes, float | None]:
    """Return all of stdin, and what remains of the `max_seconds` budget after waiting for it."""
    budget = load_settings(max_seconds=max_seconds).max_seconds
    started, future = time.monotonic(), stdin.start_reading()
    if (
        wait([future], min(_WAIT_NOTICE_SECONDS, budget or _WAIT_NOTICE_SECONDS)).done
        or sys.stdin.isatty()
    ):
        return future.result(), max_seconds  # typing does not count against the budget
    console.print_labelled("Note", f"Waiting for stdin to close. {_STDIN_HINT}", "magenta")
    if not budget:
        return future.result(), max_seconds
    wait([future], min(started + budget - time.monotonic(), TIMEOUT_MAX))
    remaining_seconds = round(started + budget - time.monotonic(), 2)
    if future.done() and remaining_seconds > 0:
        return future.result(), remaining_seconds
    console.print_error(f"stdin was still open after {budget:g} s (--max-seconds).", "Stopped")
    raise click.exceptions.Exit(EXIT_CODES["budget"])


def _build_question(
    text: str, data: bytes, has_dash: bool, is_stdin_named: bool
) -> tuple[str, list[Document]]:
    """Return the question, and the stdin `data` as a document unless it joins the question."""
    from react_agent.agent.run import validate_question

    if replace_surrogates(text) != text:  # argv held bytes that are not in the locale's encoding
        text = decode_text(os.fsencode(text))
    if not data.strip():
        if is_stdin_named:
            raise ReactAgentError("stdin is empty. Check the command that writes to it.")
        return validate_question(text), []
    from react_agent.documents import load_bytes

    document = load_bytes("stdin", data)
    if has_dash or not text:
        return validate_question(f"{text}\n\n{document.text}"), []
    return validate_question(text), [document]
