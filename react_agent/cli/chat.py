import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from react_agent.cli.config import RunConfig, pass_config
from react_agent.cli.session import EXIT_CODES, ChatSession, SessionOptions, conversation_options
from react_agent.display import console
from react_agent.errors import ReactAgentError
from react_agent.utils.text import shorten_text

HELP = """\
/reset  forget the conversation so far
/tools  list the tools that are on
/help   show this
/exit   leave (or Ctrl-D). Ctrl-C stops the current turn."""
_COMMAND_PATTERN = re.compile(r"/([^\W\d][\w-]*|\?)[.!?]?(?=\s|$)")
_USAGE_EXIT_CODE = 2


@click.command("chat")
@conversation_options
@pass_config
def chat_command(config: RunConfig, **flags: Any) -> int:
    """Talk with the agent; it remembers earlier turns."""
    session = ChatSession(config, SessionOptions(**flags))
    read_line = _create_line_reader(load_history=session.is_saved)
    if session.previous_run:
        from react_agent.cli.resume import print_last_exchange

        print_last_exchange(session.previous_run)
    console.print_message("Ask a question. /help lists the commands.", dim=True)
    exit_codes = []
    while (line := read_line()) is not None and (line := line.strip()) not in ("/exit", "/quit"):
        if line == "/reset":
            session.reset()
            console.print_message("The conversation is forgotten.")
        elif line == "/tools":
            for tool in session.conversation.agent.toolbox.tools.values():
                console.print_labelled(tool.name, tool.description, "yellow")
        elif line == "/help":
            console.print_message(HELP)
        elif (command := _COMMAND_PATTERN.match(line)) and not Path(command[0]).exists():
            console.print_error(
                f"There is no command {shorten_text(line, 40)}. Commands take no arguments:"
            )
            console.print_message(HELP)
            exit_codes.append(_USAGE_EXIT_CODE)
        elif line:
            try:
                exit_codes.append(session.ask(line))
            except ReactAgentError as error:
                console.print_labelled("Error", str(error), "red")
                exit_codes.append(EXIT_CODES["error"])
    # A script gets the code of the first line that failed.
    return 0 if sys.stdin.isatty() else next(filter(None, exit_codes), 0)


def _create_line_reader(load_history: bool) -> Callable[[], str | None]:
    if not sys.stdin.isatty():
        return lambda: console.read_line("> ")
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import InMemoryHistory
    from prompt_toolkit.output import create_output

    from react_agent.store import RunStore

    # Saved runs are the history, so deleting one removes its question too.
    questions: list[str] = []
    with suppress(ReactAgentError):
        questions = [run.question for run in RunStore().recent(500)] if load_history else []
    session: PromptSession[str] = PromptSession(
        "> ", history=InMemoryHistory(questions[::-1]), output=create_output(sys.stderr)
    )

    def read_line() -> str | None:
        try:
            return session.prompt()
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None

    return read_line
