import os
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING

import click

from react_agent.display import console
from react_agent.display.progress import show_progress
from react_agent.errors import ReactAgentError
from react_agent.exercises import EXERCISES, Exercise
from react_agent.utils.text import shorten_text

if TYPE_CHECKING:
    from react_agent.exercises.checker import CheckReport

_MAX_OUTPUT_LINES = 6
_MAX_LINE_CHARACTERS = 160


@click.command("exercise")
@click.argument("name", required=False)
@click.option(
    "--file",
    "paths",
    multiple=True,
    metavar="FILE|DIRECTORY",
    type=click.Path(path_type=Path),
    help="Check this in a sandbox. A directory has a file or a subdirectory for each student. "
    "Repeatable.",
)
@click.option(
    "--csv",
    "csv_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write a row of marks for each submission in --file.",
)
@click.option("--no-sandbox", is_flag=True, help="Run the code in --file with your own rights.")
@click.option("--solution", is_flag=True, help="Print a solution.")
def exercise_command(
    name: str | None,
    paths: tuple[Path, ...],
    csv_file: Path | None,
    no_sandbox: bool,
    solution: bool,
) -> int:
    """Write the parts of an agent yourself, or mark a class, with no model or network.

    With no NAME it lists the exercises. With one, it writes the starter exercise_NAME.py or, if
    that is already there, checks it. A file is never overwritten.
    """
    if name not in EXERCISES and (name or paths or solution):
        cause = (
            f"Unknown exercise NAME {name!r}." if name else "--file and --solution require NAME."
        )
        raise click.UsageError(f"{cause} Choose from: {', '.join(EXERCISES)}.")
    if (csv_file or no_sandbox) and not paths:
        raise click.UsageError("--csv and --no-sandbox require --file.")
    if solution and paths:
        raise click.UsageError("--solution prints to stdout, and takes no --file.")
    if missing := next((path for path in paths if not path.exists()), None):
        raise click.UsageError(
            f"--file {missing} does not exist. For a starter, run: react-agent exercise {name}."
        )
    with redirect_stderr(sys.stdout):
        if not name:
            _print_exercises()
            return 0
        exercise = EXERCISES[name]
        if solution:
            print(exercise.solution, end="")
            return 0
        if csv_file or len(paths) > 1 or any(map(Path.is_dir, paths)):
            _mark_class(exercise, paths, csv_file, sandbox=not no_sandbox)
            return 0  # A student's failure is a mark, not an error of the command.
        if paths:
            return _check_file(exercise, paths[0], sandbox=not no_sandbox)
        try:
            with exercise.file.open("x", encoding="utf-8") as starter:
                starter.write(exercise.starter)
        except FileExistsError:
            return _check_file(exercise, exercise.file, sandbox=False)  # the user's own code
        console.print_message(
            f"Wrote {exercise.file}. The task is at its top. Write your code, then check it with:"
        )
        console.print_message(f"  react-agent exercise {name}", bold=True)
        return 0


def _print_exercises() -> None:
    for exercise in EXERCISES.values():
        suffix = " (started)" * exercise.file.exists()
        console.print_message(f"{exercise.name:<10}{exercise.level:<8}{exercise.title}{suffix}")
    console.print_message(f"\nStart with: react-agent exercise {next(iter(EXERCISES))}")


def _check_file(exercise: Exercise, file: Path, sandbox: bool) -> int:
    from react_agent.exercises.checker import check_submission
    from react_agent.exercises.submissions import find_submissions

    with show_progress(f"Checking {shorten_text(file.name, 50)}"):
        report = check_submission(exercise, find_submissions(exercise, [file])[0], sandbox)
    if report.error:
        raise ReactAgentError(report.error)
    # Only one check's output is shown: that of the first failed check that has any, if possible.
    shown = min(report.results, key=lambda result: (not result.output.strip(), not result.failure))
    for result in report.results:
        if result.failure:
            console.print_labelled("Failed", f"{result.title}\n{result.failure}", "red")
            console.print_labelled("  Hint", result.hint, "yellow")
        else:
            console.print_labelled("Passed", result.title, "green")
        if result is shown and result.output.strip():
            console.print_labelled("You printed", _fold_output(result.output), "blue")
    console.print_message(
        f"\n{file} passes {report.passed_count} of {report.check_count} checks.", bold=True
    )
    if report.first_failure:
        return 1
    names = list(EXERCISES)
    if remaining := names[names.index(exercise.name) + 1 :]:
        console.print_message(f"Next: react-agent exercise {remaining[0]}")
    return 0


def _fold_output(output: str) -> str:
    lines = output.rstrip().splitlines()
    if len(lines) > _MAX_OUTPUT_LINES:
        lines[3:-2] = [f"… {len(lines[3:-2]):,} more lines …"]
    limit = _MAX_LINE_CHARACTERS
    return "\n".join(line[:limit] + "…" * (len(line) > limit) for line in lines)


def _mark_class(
    exercise: Exercise, paths: tuple[Path, ...], csv_file: Path | None, sandbox: bool
) -> None:
    from react_agent.exercises.checker import check_submission
    from react_agent.exercises.marks import write_marks
    from react_agent.exercises.submissions import find_submissions
    from react_agent.tools.builtin.code import SYSTEM_PATHS

    if csv_file and csv_file.exists() and csv_file.stat().st_size:
        raise ReactAgentError(f"{csv_file} exists, and may hold edits. Delete it, or change --csv.")
    if csv_file and not os.access(csv_file.parent, os.W_OK):
        raise ReactAgentError(f"{csv_file.parent} is not a writable directory. Change --csv.")
    submissions, reports = find_submissions(exercise, paths), []
    for submission in submissions:
        if sandbox and any(map(submission.file.resolve().is_relative_to, SYSTEM_PATHS)):
            raise ReactAgentError(f"Every sandbox can read {submission.file}. Move it elsewhere.")
    for number, submission in enumerate(submissions, 1):
        with show_progress(f"Checking submission {number:,} of {len(submissions):,}"):
            reports.append(check_submission(exercise, submission, sandbox))
        _print_mark(submission.name, reports[-1])
    passed_count = sum(report.passed_count == report.check_count for report in reports)
    summary = f"\n{passed_count} of {len(reports)} submissions pass every check."
    if unchecked_count := sum(bool(report.error) for report in reports):
        summary += f" {unchecked_count} could not be checked."
    console.print_message(summary, bold=True)
    if csv_file:
        write_marks(csv_file, exercise, zip(submissions, reports, strict=True))
        console.print_message(f"Wrote {csv_file}.")


def _print_mark(name: str, report: CheckReport) -> None:
    failure = report.first_failure
    detail = f"{failure.title}: {failure.failure}" if failure else report.error
    console.print_labelled(
        "Not checked" if report.error else f"{report.passed_count} of {report.check_count}",
        f"{shorten_text(name)}\n{shorten_text(detail)}".rstrip(),
        "red" if detail else "green",
    )
