"""Export logs as CSV, or as a self-contained HTML report.

The report holds a small index of the questions, which its script filters and draws. Their traces
are rendered here and compressed in batches, and a batch is decompressed when a question is opened.
"""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

from react_agent.display.html import load_template
from react_agent.evaluation.log import (
    Logs,
    SampleDetails,
    SampleRecord,
    list_log_paths,
    read_details,
    read_log,
)
from react_agent.evaluation.log.writer import create_with_log_permissions
from react_agent.evaluation.summary import (
    MEASURES,
    NO_SET,
    Metrics,
    format_measures,
    list_remarks,
    summarise,
)
from react_agent.events import Action
from react_agent.utils.overwrite_check import require_replaceable
from react_agent.utils.progress import track_progress
from react_agent.utils.spreadsheet import write_csv_file
from react_agent.utils.text import shorten_text

REPORT_MARKER, CSV_MARKER = b"<title>react-agent: ", b'"id","set","column","model","mode","repeat"'
_HEADINGS = (
    *("id", "set", "column", "model", "mode", "repeat", "question", "expected", "expected_calls"),
    *("answer", "calls", "correct", "failure", "detail", "status", "error", "exact_match", "f1"),
    *("seconds", "prompt_tokens", "completion_tokens", "model_calls", "tool_calls"),
    *("format_errors", "needless_calls", "caveats"),
)
NOT_SCORED = "not scored"
_BATCH_SIZE = 50  # Larger batches compress better, and take longer to open.
_MAX_LABEL_CHARACTERS = 200
_MAX_SEARCHED_CHARACTERS = 5000


def write_csv(logs: Logs, file: str | Path) -> None:
    """Write a line for each run, with cells escaped against formula injection."""
    paths = list_log_paths(logs)
    require_replaceable(file := Path(file), CSV_MARKER)
    records = read_log(*paths)[1]
    create_with_log_permissions(file, paths)
    write_csv_file(file, _HEADINGS, map(_build_csv_row, read_details(records)))


def _build_csv_row(sample: SampleDetails) -> list[Any]:
    record, case = sample.record, sample.case
    values = asdict(record) | {
        "question": case.question,
        "expected": " | ".join(case.accepted),
        "expected_calls": case.expected_calls,
        "answer": sample.answer,
        "calls": [{"tool": a.tool, "arguments": a.arguments} for a in sample.run.only(Action)],
        "correct": None if record.error else record.correct,
        "detail": sample.detail,
        "caveats": None if record.has_caveat is None else sample.run.caveats,
    }
    return [values[heading] for heading in _HEADINGS]


def write_report(log: Logs, report: str | Path) -> None:
    require_replaceable(Path(report), REPORT_MARKER)
    header, records = read_log(*(paths := list_log_paths(log)))
    create_with_log_permissions(Path(report), paths)
    summary = summarise(header["settings"], records)
    names = [metrics.name for metrics in summary.overall]
    mean_costs = [
        _compute_mean_costs(metrics)
        for metrics in (*summary.overall, *summary.by_set)
        if metrics.runs
    ]
    page = load_template("report.html").stream(
        settings=header["settings"],
        summary=summary,
        names=names,
        measures=MEASURES,
        format_measures=format_measures,
        list_remarks=list_remarks,
        not_scored=NOT_SCORED,
        costs=partial(
            _format_costs, maxima=[max(values) for values in zip(*mean_costs, strict=True)]
        ),
        batches=_iter_batches(records, names),
    )
    page.dump(str(report), encoding="utf-8", errors="replace")


def _compute_mean_costs(metrics: Metrics) -> tuple[float, float]:
    tokens = metrics.prompt_tokens + metrics.completion_tokens
    return metrics.seconds / metrics.runs, tokens / metrics.runs


def _format_costs(metrics: Metrics, maxima: list[float]) -> list[tuple[str, float]]:
    """Return the label of each cost, and its fraction of the largest on the page."""
    seconds, tokens = _compute_mean_costs(metrics)
    return [
        (f"{seconds:,.2f} seconds", seconds / (maxima[0] or 1)),
        (f"{tokens:,.0f} tokens", tokens / (maxima[1] or 1)),
    ]


def _iter_batches(
    records: list[SampleRecord], names: list[str]
) -> Iterator[tuple[list[dict[str, Any]], str]]:
    """Yield index entries and compressed traces in batches, so that memory use stays constant."""
    by_question = defaultdict(list)
    for record in records:
        by_question[record.id].append(record)
    template = load_template("question.html")
    groups = track_progress(by_question.values(), "Writing the report", "questions")
    for batch in batched(groups, _BATCH_SIZE, strict=False):
        entries, traces = [], []
        for group in batch:
            samples = list(read_details(sorted(group, key=lambda record: record.repeat)))
            columns = {name: [s for s in samples if s.record.column == name] for name in names}
            cells = [_build_grid_cell([s.record for s in runs]) for runs in columns.values()]
            entries.append(_build_index_entry(samples) | {"cells": cells})
            traces.append(template.render(case=samples[0].case, columns=columns))
        yield entries, base64.b64encode(zlib.compress(json.dumps(traces).encode())).decode()


def _build_index_entry(samples: list[SampleDetails]) -> dict[str, Any]:
    """Return a question's row in the grid, with the additional `words` that a search matches."""
    case = samples[0].case
    label = shorten_text(case.question, _MAX_LABEL_CHARACTERS)
    texts = [
        case.question if case.question != label else "",
        *case.accepted,
        *(call["tool"] for call in case.expected_calls or ()),
        *(sample.answer for sample in samples),
    ]
    words = dict.fromkeys(
        word for text in texts for word in text[:_MAX_SEARCHED_CHARACTERS].split()
    )
    return {"id": case.id, "set": case.set or NO_SET, "text": label, "words": " ".join(words)}


def _build_grid_cell(records: list[SampleRecord]) -> dict[str, Any]:
    """Return one variant's results on one question."""
    cell: dict[str, Any] = {}
    if scores := [record.correct for record in records if not record.error]:
        cell = {"share": sum(scores) / len(scores), "right": sum(scores), "runs": len(scores)}
    failures = {NOT_SCORED if record.error else record.failure for record in records} - {""}
    return cell | ({"failures": sorted(failures)} if failures else {})
