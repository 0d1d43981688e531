import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from react_agent.cli import StrictGroup
from react_agent.cli import options as shared
from react_agent.cli.replay import load_saved_run, print_run
from react_agent.display import console
from react_agent.utils.text import shorten_text

if TYPE_CHECKING:
    from react_agent.events import Run


@click.group("logs", cls=StrictGroup, invoke_without_command=True)
@click.pass_context
def logs_command(context: click.Context) -> None:
    """List, show, export and delete saved runs.

    RUN is a number from the list, or "last".
    """
    if context.invoked_subcommand is None:
        context.invoke(list_runs)


@logs_command.command("list")
@click.option(
    "-n", "--count", type=click.IntRange(0, 10**9), default=20, help="How many (20); 0 for all."
)
@click.option(
    "--search",
    metavar="TEXT",
    default="",
    help="Only runs whose question and answer have these words.",
)
@shared.json_option
def list_runs(count: int, search: str, as_json: bool) -> None:
    """List saved runs, newest first."""
    from react_agent.store import RunStore

    runs = RunStore().recent(count or -1, search)
    if as_json:
        return shared.print_json([asdict(run) for run in runs])
    for run in runs:
        timestamp = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started))
        print(
            console.sanitize_text(
                f"{run.id:>4}  {timestamp}  {run.status:<11}  {shorten_text(run.question, 42)}"
            )
        )
    if not runs:
        console.print_message("No saved run matches." if search else "No runs are saved yet.")
    return None


@logs_command.command("show")
@click.argument("run", default="last")
@shared.json_option
def show_run(run: str, as_json: bool) -> None:
    """Show a run's trace."""
    saved, is_running = load_saved_run(run)
    if as_json:
        return shared.print_json(_serialize_run(saved, is_running))
    return print_run(saved, is_running)


@logs_command.command("export")
@click.argument("run", default="last")
@click.option("--messages", is_flag=True, help="The exact messages of each model call instead.")
def export_run(run: str, messages: bool) -> None:
    """Print a run and its events as JSON, which replay can play."""
    saved, is_running = load_saved_run(run)
    shared.print_json(list(saved.requests()) if messages else _serialize_run(saved, is_running))


def _serialize_run(run: Run, is_running: bool) -> dict[str, Any]:
    return run.to_dict() | ({"status": "running", "reason": ""} if is_running else {})


@logs_command.command("delete")
@click.argument("runs", nargs=-1)
@click.option("--all", "delete_all", is_flag=True, help="Delete every saved run.")
def delete_runs(runs: tuple[str, ...], delete_all: bool) -> None:
    """Delete runs for good."""
    from react_agent.store import RunStore

    if bool(runs) == delete_all:
        raise click.UsageError("Name the runs to delete, or pass --all.")
    store = RunStore()
    run_ids = list(dict.fromkeys(runs)) or [str(run.id) for run in store.recent()]
    store.delete(run_ids)
    console.print_message(f"Deleted {len(run_ids)} run{'s' * (len(run_ids) != 1)}.")
