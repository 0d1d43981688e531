"""Read an evaluation log: JSON Lines, with a header and then a row for each run.

docs/evaluation.md describes the format. A file in format 1 is converted to format 2 on reading.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, Self

from react_agent.errors import ReactAgentError
from react_agent.evaluation.cases import Case
from react_agent.evaluation.scorers.answers import is_number
from react_agent.events import Run
from react_agent.utils.redaction import strip_credentials

FORMAT, FORMAT_VERSION = "react-agent evaluation", 2

Row = dict[str, Any]
RunKey = tuple[str, str, int]  # question id, column name, repeat
Logs = str | Path | Iterable[str | Path]  # one or several
# What format 1 did not record.
_FORMAT_1_DEFAULTS: Row = {
    "repeat": 1,
    "expected_calls": None,
    "tools": None,
    "detail": "",
    "options": [],
}


@dataclass(frozen=True, slots=True)
class SampleRecord:
    """One scored run. Its text and events stay in `log`, for `read_details` or `read_rows`."""

    id: str
    set: str
    column: str  # the variant's name
    model: str
    mode: str
    repeat: int  # counted from 1
    status: str
    correct: bool
    failure: str  # the failure type, such as "wrong tool"; empty if correct or not scored
    exact_match: bool | None  # None, like f1, if the question expects no particular answer
    f1: float | None
    seconds: float
    model_calls: int
    tool_calls: int
    format_errors: int
    error: str  # a failure of the server or of a tool's service, which is not a wrong answer
    prompt_tokens: int
    completion_tokens: int
    log: Path
    offset: int
    needless_calls: int | None = None  # None if calls were not scored, or the log lacks the count
    has_caveat: bool | None = None  # None if the log lacks caveats, or only one reply was judged
    expects_text: bool = False  # the question expects words, and neither a number nor calls

    @property
    def key(self) -> RunKey:
        return self.id, self.column, self.repeat

    @classmethod
    def from_row(cls, row: Row, log: Path, offset: int) -> Self:
        is_finished = row["events"] and row["status"] != "first_reply"
        caveats = row["events"][-1].get("caveats") if is_finished else None
        values = (
            row
            | row["usage"]
            | {
                "log": log,
                "offset": offset,
                "needless_calls": row.get("needless_calls"),
                "has_caveat": None if caveats is None else bool(caveats),
                "expects_text": not (row["expected_calls"] or all(map(is_number, row["expected"]))),
            }
        )
        return cls(*map(values.__getitem__, _RECORD_FIELDS))


_RECORD_FIELDS = [item.name for item in fields(SampleRecord)]


@dataclass(frozen=True)
class SampleDetails:
    """A record with the large parts of its row, which are loaded for a few records at a time."""

    record: SampleRecord
    case: Case
    run: Run
    answer: str
    detail: str


def serialize_case(case: Case) -> Row:
    """Return the fields of a row that hold its question."""
    optional = {"earlier": case.earlier, "rules": case.rules, "extra": case.extra}
    return {
        "id": case.id,
        "set": case.set,
        "question": case.question,
        "expected": case.accepted,
        "expected_calls": case.expected_calls,
        "tools": case.tools,
        **{name: value for name, value in optional.items() if value},
    }


def deserialize_case(row: Row) -> Case:
    answer, *aliases = row["expected"] or [""]
    names = ("set", "expected_calls", "tools", "earlier", "rules", "extra")
    optional = {name: row[name] for name in names if name in row}
    return Case(row["id"], row["question"], answer, tuple(aliases), **optional)


def read_details(records: Sequence[SampleRecord]) -> Iterator[SampleDetails]:
    for record, row in zip(records, read_rows(records), strict=True):
        run = Run.from_events(row["events"])
        yield SampleDetails(record, deserialize_case(row), run, row["answer"], row["detail"])


def get_log_stem(log: Path) -> str:
    return log.stem.removesuffix(".log")


def read_log(*paths: str | Path) -> tuple[dict[str, Any], list[SampleRecord]]:
    """Return the header and the records of one log, or of several with their columns merged."""
    headers, records_by_log = {}, {}
    questions: dict[str, tuple[int, Path]] = {}
    for path in {Path(path).resolve(): Path(path) for path in paths}.values():
        with path.open("rb") as file:
            headers[path] = read_header(file)
            records_by_log[path], sent_options = (
                list[SampleRecord](),
                defaultdict[str, list[Row]](list),
            )
            for row, record in iter_rows(file, headers[path]):
                records_by_log[path].append(record)
                distinct = sent_options[record.column]
                distinct += [options for options in row["options"] if options not in distinct]
                if len(paths) > 1:
                    _check_same_question(row, path, questions)
        for column in headers[path]["settings"]["columns"]:
            column |= _get_sent_settings(column, sent_options[column["name"]])
        _set_planned_runs(headers[path]["settings"], records_by_log[path])
    if len(headers) == 1:
        return headers[path], records_by_log[path]
    return _merge_logs(headers, records_by_log)


def _set_planned_runs(settings: dict[str, Any], records: list[SampleRecord]) -> None:
    """Add `planned_runs` to a log from before that key, in which every column had the same plan."""
    names = [column["name"] for column in settings["columns"]]
    logged_counts = Counter(record.column for record in records).values()
    run_count = max([settings.get("planned", 0) // (len(names) or 1), *logged_counts])
    settings.setdefault("planned_runs", dict.fromkeys(names, run_count))


def list_log_paths(logs: Logs) -> list[Path]:
    return [Path(log) for log in ([logs] if isinstance(logs, str | Path) else logs)]


def read_rows(results: Iterable[SampleRecord]) -> Iterator[Row]:
    """Yield the full row of each record, one at a time, so that memory use stays constant."""
    for path, group in groupby(results, lambda record: record.log):
        with path.open("rb") as file:
            for record in group:
                file.seek(record.offset)
                row = _FORMAT_1_DEFAULTS | json.loads(file.readline())
                yield row | {"column": record.column, "failure": record.failure}


def read_header(file: BinaryIO) -> dict[str, Any]:
    try:
        header = dict(json.loads(file.readline(10_000_000).decode("utf-8-sig")))
    except ValueError, TypeError:
        header = {}
    if header.get("format") != FORMAT:
        raise ReactAgentError(f"{file.name} is not an evaluation log. Name another file.")
    if header.get("version") not in range(1, FORMAT_VERSION + 1):
        raise ReactAgentError(f"{file.name} is from a newer react-agent. Upgrade to read it.")
    if header["version"] == 1:
        header["settings"] = _upgrade_settings(header["settings"])
    for column in header["settings"]["columns"]:  # Earlier versions logged the URL's password.
        column["wiki"] = strip_credentials(column.get("wiki", ""))
    return header


def iter_rows(file: BinaryIO, header: dict[str, Any]) -> Iterator[tuple[Row, SampleRecord]]:
    """Yield the rows after the header. Skip a last line that was truncated by a killed process."""
    path, offset = Path(file.name), file.tell()
    for line_number, line in enumerate(file, start=2):
        try:
            if line.strip():
                row = json.loads(line)
                if header["version"] == 1:
                    row = _upgrade_row(row, header["settings"])
                yield row, SampleRecord.from_row(row, path, offset)
        except ValueError, KeyError, TypeError, AttributeError:
            if line.endswith(b"\n"):
                message = f"{file.name}, line {line_number}: the row is damaged. Delete that line."
                raise ReactAgentError(message) from None
        offset += len(line)


def _get_sent_settings(column: dict[str, Any], sent_options: list[Row]) -> dict[str, str]:
    """Return the sampling settings that were sent, where they differ from those requested."""
    overrides = {}
    for name in ("temperature", "seed", "reasoning_effort"):
        values = list(dict.fromkeys(options.get(name) for options in sent_options if options))
        if values and values != [None if column.get(name) == "" else column.get(name)]:
            overrides[name] = ", ".join("not sent" if v is None else str(v) for v in values)
    return overrides


def _upgrade_settings(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a column for every model and mode, and one set of settings for them all."""
    shared = ("max_turns", "temperature", "max_tokens", "reasoning_effort", "wiki")
    columns = [
        {
            "name": _get_format_1_name(old, model, mode),
            "model": model,
            "mode": mode,
            "endpoint": ", ".join(old["endpoints"]),
            "tools": [] if mode == "bare" else old["tools"],
            **{name: old[name] for name in shared},
            "prompt": old["prompts"][mode],
        }
        for model in old["models"]
        for mode in old["modes"]
    ]
    return old | {"columns": columns, "repeats": 1, "scorer": {"name": "rules", "version": "1"}}


def _get_format_1_name(settings: dict[str, Any], model: str, mode: str) -> str:
    return f"{model} {mode}" if len(settings["models"]) > 1 else mode


def _upgrade_row(row: Row, settings: dict[str, Any]) -> Row:
    failure = "" if row["correct"] or row["error"] else "wrong answer"
    column = _get_format_1_name(settings, row["model"], row["mode"])
    return _FORMAT_1_DEFAULTS | row | {"column": column, "failure": failure}


def _check_same_question(row: Row, path: Path, digests: dict[str, tuple[int, Path]]) -> None:
    """Records are paired by id, so an id must identify the same question in every log."""
    question = [row[name] for name in ("question", "expected", "expected_calls", "tools")]
    digest = hash(json.dumps(question, sort_keys=True))
    first_digest, first_path = digests.setdefault(row["id"], (digest, path))
    if digest != first_digest:
        raise ReactAgentError(
            f"Question {row['id']} is not the same in {first_path} and {path}. "
            "Report on them one at a time."
        )


def _merge_logs(
    headers: dict[Path, dict[str, Any]], records_by_log: dict[Path, list[SampleRecord]]
) -> tuple[dict[str, Any], list[SampleRecord]]:
    settings = {path: header["settings"] for path, header in headers.items()}
    first, *others = settings
    for path in others:
        if settings[path]["scorer"] != settings[first]["scorer"]:
            raise ReactAgentError(f"{first} and {path} have different scorers. Add --rescore.")
    columns = [(path, column) for path in settings for column in settings[path]["columns"]]
    names = dict(
        zip([(path, c["name"]) for path, c in columns], _choose_unique_names(columns), strict=True)
    )
    merged = {
        "columns": [column | {"name": names[path, column["name"]]} for path, column in columns],
        "planned_runs": {
            merged_name: settings[path]["planned_runs"][name]
            for (path, name), merged_name in names.items()
        },
        "repeats": max(item["repeats"] for item in settings.values()),
        "scorer": settings[first]["scorer"],
        "planned": sum(item.get("planned", 0) for item in settings.values()),
    }
    records = [
        replace(r, column=names[path, r.column])
        for path in records_by_log
        for r in records_by_log[path]
    ]
    return headers[first] | {"settings": merged}, records


def _choose_unique_names(columns: list[tuple[Path, dict[str, Any]]]) -> list[str]:
    """Return the column names, qualified by model or by log if two are equal."""
    candidates = (
        [column["name"] for _, column in columns],
        [f"{column['model']} {column['name']}" for _, column in columns],
        [f"{column['name']} ({get_log_stem(path)})" for path, column in columns],
        [f"{column['name']} ({path})" for path, column in columns],
    )
    return next(names for names in candidates if len(set(names)) == len(names))
