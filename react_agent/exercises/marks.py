"""A class's marks as CSV."""

from collections.abc import Iterable
from pathlib import Path

from react_agent.exercises import Exercise
from react_agent.exercises.checker import CheckReport
from react_agent.exercises.checks import CHECKS
from react_agent.exercises.submissions import Submission
from react_agent.utils.spreadsheet import write_csv_file

_HEADINGS = ("submission", "file", "passed", "checks", "first_failure", "detail")


def write_marks(
    file: Path, exercise: Exercise, reports: Iterable[tuple[Submission, CheckReport]]
) -> None:
    """Write a row for each submission, which ends with 1, 0 or blank (not run) for each check."""
    titles, rows = [check.title for check in CHECKS[exercise.name]], []
    for submission, report in reports:
        if report.error:
            summary = [None, report.check_count, "Not checked", report.error]
        else:
            failure = report.first_failure
            cause = [failure.title, failure.failure] if failure else ["", ""]
            summary = [report.passed_count, report.check_count, *cause]
        passed = {result.title: not result.failure for result in report.results}
        rows.append([submission.name, submission.file, *summary, *map(passed.get, titles)])
    write_csv_file(file, [*_HEADINGS, *titles], rows)
