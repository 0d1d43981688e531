import json
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING

import click

from react_agent.cli import options as shared
from react_agent.display import console
from react_agent.errors import ReactAgentError

if TYPE_CHECKING:
    from react_agent.display.story import Story
    from react_agent.events import Run

html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write one self-contained page that steps by keyboard.",
)


@click.command("replay")
@click.argument("run", default="last")
@shared.step_option
@html_option
def replay_command(run: str, step: bool, html: Path | None) -> None:
    """Play a saved run again, with no model call.

    RUN is a number from "react-agent logs", "last", or a file from "ask --json".
    """
    from react_agent.cli.resume import get_user_text
    from react_agent.display.story import RUNNING_NOTE, Chapter, Story
    from react_agent.utils.text import shorten_text

    is_file = not (run.isdecimal() or run == "last")
    saved_run, is_running = (_read_run(run), False) if is_file else load_saved_run(run)
    if html:
        title = shorten_text(get_user_text(saved_run), 100)
        story = Story(title, [Chapter([saved_run])], RUNNING_NOTE if is_running else "")
        return write_page(html, title, [story])
    return print_run(saved_run, is_running, step)


def load_saved_run(run: str) -> tuple[Run, bool]:
    """Return a saved run, and whether it is still running, which its events cannot show."""
    from react_agent.store import RunStore

    summary = RunStore().get_summary(run)
    saved = RunStore().load(summary.id)
    return saved, summary.status == "running" and saved.status == "interrupted"


def print_run(run: Run, is_running: bool, step: bool = False) -> None:
    """Print a run to stdout, because it is the command's output."""
    from react_agent.display.story import play_run

    with redirect_stderr(sys.stdout):
        play_run(run, step, is_running=is_running)


def write_page(file: Path, title: str, stories: list[Story]) -> None:
    from react_agent.display.html import GENERATOR_TAG, render_story_page
    from react_agent.utils.overwrite_check import require_replaceable

    require_replaceable(file, GENERATOR_TAG)
    file.write_text(render_story_page(title, stories), encoding="utf-8", errors="replace")
    console.print_message(f"Wrote {file}. Open it in a browser and step with the arrow keys.")


def _read_run(file: str) -> Run:
    from react_agent.events import Question, Run
    from react_agent.utils.text import read_text_file

    cause = "it lacks the events of one"
    try:
        run = Run.from_events(json.loads(read_text_file(file, 200_000_000))["events"])
        if run.only(Question):
            return run
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not valid JSON"
    except ValueError, KeyError, TypeError, RecursionError:
        pass
    raise ReactAgentError(
        f"{file} is not a run: {cause}. Make one with: react-agent logs export > run.json"
    )
