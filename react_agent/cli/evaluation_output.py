"""The terminal output of eval, compare and report, and the files that they write."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import count, groupby
from pathlib import Path
from typing import TYPE_CHECKING

from react_agent.cli import options as shared
from react_agent.display import console
from react_agent.display.progress import show_progress
from react_agent.errors import ReactAgentError
from react_agent.utils.overwrite_check import is_replaceable, require_replaceable
from react_agent.utils.text import shorten_text

if TYPE_CHECKING:
    from react_agent.evaluation import Evaluation, SampleRecord, Summary


@dataclass(frozen=True)
class OutputConfig:
    """The values of --out, --report, --csv, --details and --json."""

    out: Path | None = None
    report: Path | None = None
    csv: Path | None = None
    details: bool = False
    as_json: bool = False


def run_with_progress(evaluation: Evaluation) -> None:
    from react_agent.evaluation import Progress

    printed_notices = set()
    with show_progress("Starting the models") as display:
        for item in evaluation:
            if isinstance(item, Progress):
                if item.reused and item.done == item.reused:
                    console.print_message(
                        f"Resuming {evaluation.log}: {item.reused:,} of {item.total:,} rows "
                        "reused. --fresh starts again."
                    )
                display.count_tasks("Asking", item.done, item.total, "runs")
            elif item.text not in printed_notices:
                printed_notices.add(item.text)
                console.print_labelled("Note", item.text, "magenta")


def print_summary(summary: Summary, records: Sequence[SampleRecord], config: OutputConfig) -> None:
    from react_agent.evaluation.summary import MEASURES, list_remarks

    if config.as_json:
        shared.print_json(asdict(summary))
        return
    print(console.sanitize_text(summary.verdict), end="\n\n")
    headings = ["", "Right", "Accuracy", "95% interval", "Seconds", "Tokens"]
    rows = [
        [
            m.name,
            *(MEASURES[name](m) for name in headings[1:4]),
            f"{m.seconds / m.runs:.1f}" if m.runs else "-",
            f"{(m.prompt_tokens + m.completion_tokens) / m.runs:,.0f}" if m.runs else "-",
        ]
        for m in summary.overall
    ]
    _print_table(headings, rows)
    for metrics in summary.overall:
        counts = metrics.failures | {"not scored": metrics.errors}
        failures = ", ".join(f"{failure} {total:,}" for failure, total in counts.items() if total)
        if line := "; ".join(filter(None, [failures, *list_remarks(metrics)])):
            print(console.sanitize_text(f"{metrics.name}: {line}"))
    for note in summary.notes:
        print(note)
    if config.details:
        _print_details(summary, records)


def _print_details(summary: Summary, records: Sequence[SampleRecord]) -> None:
    from react_agent.evaluation import read_rows
    from react_agent.evaluation.summary import format_measures

    print()
    by_set = [(name, list(group)) for name, group in groupby(summary.by_set, lambda m: m.set)]
    for title, columns in [*by_set, ("All questions", summary.overall)]:
        _print_table([title, *(metrics.name for metrics in columns)], format_measures(columns))
    for difference in summary.other_differences:
        print(console.sanitize_text(difference.sentence))
    for row in read_rows(record for record in records if record.failure):
        detail = row["detail"] or f"It said {row['answer']!r}."
        line = f"Question {row['id']}, {row['column']}: {row['failure']}. {detail}"
        print(console.sanitize_text(shorten_text(line, 300)))


def _print_table(headings: list[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, heading in enumerate(map(console.sanitize_text, headings)):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(console.sanitize_text, row))
    console.create_rich_console().print(table, "")


def validate_output_paths(config: OutputConfig) -> None:
    """Before any run, reject a path that cannot be written or that holds an unrelated file."""
    from react_agent.evaluation.export import CSV_MARKER, REPORT_MARKER

    paths = [path for path in (config.out, config.report, config.csv) if path]
    for path in paths:
        if [other.resolve() for other in paths].count(path.resolve()) > 1:
            raise ReactAgentError(f"One output would overwrite another at {path}. Rename one.")
        if not path.parent.is_dir():
            raise ReactAgentError(f"There is no directory {path.parent}. Create it first.")
    for target, marker in ((config.report, REPORT_MARKER), (config.csv, CSV_MARKER)):
        if target:
            require_replaceable(target, marker)


def write_outputs(logs: list[Path], config: OutputConfig, with_report: bool) -> None:
    from react_agent.evaluation import write_csv, write_report

    if config.csv:
        with show_progress("Writing the CSV"):
            write_csv(logs, config.csv)
        console.print_message(f"CSV: {config.csv}")
    if with_report or config.report:
        report = config.report or _choose_report_path(logs)
        with show_progress("Writing the report"):
            write_report(logs, report)
        console.print_message(f"Report: {report}")


def _choose_report_path(logs: list[Path]) -> Path:
    from react_agent.evaluation.export import REPORT_MARKER
    from react_agent.evaluation.log import get_log_stem

    stem = get_log_stem(logs[0]) + (f"-and-{len(logs) - 1}-more" if logs[1:] else "")
    paths = (logs[0].with_name(f"{stem}-{n}.html" if n else f"{stem}.html") for n in count())
    return next(path for path in paths if is_replaceable(path, REPORT_MARKER))
