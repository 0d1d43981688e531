"""Create an evaluation log, or resume an unfinished one."""

import json
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from react_agent._version import __version__
from react_agent.errors import ReactAgentError
from react_agent.evaluation.log import (
    FORMAT,
    FORMAT_VERSION,
    Row,
    RunKey,
    SampleRecord,
    iter_rows,
    read_header,
    read_rows,
)
from react_agent.utils.redaction import redact_secrets

# Takes a logged row and its log's settings. Returns the row to keep, or None to run it again.
type RowUpdater = Callable[[Row, dict[str, Any]], Awaitable[Row | None]]


@dataclass
class LogWriter:
    path: Path
    file: BinaryIO
    records: list[SampleRecord]  # starts with those that a resumed log already had
    backup: Path | None  # the new path of the log that this one superseded

    def append(self, row: Row) -> None:
        self.records.append(SampleRecord.from_row(row, self.path, self.file.tell()))
        self.file.write(_encode_line(row))
        self.file.flush()


def create_with_log_permissions(path: Path, logs: Sequence[Path]) -> None:
    """Create `path` with no more permissions than any of `logs`."""
    mode = 0o666
    for log in logs:
        mode &= log.stat().st_mode | 0o600
    path.touch(mode)


@asynccontextmanager
async def open_log(
    path: Path,
    settings: dict[str, Any],
    planned: Collection[RunKey] = (),
    update_row: RowUpdater | None = None,
) -> AsyncIterator[LogWriter]:
    """With `update_row`, resume an existing log that lacks a score for some `planned` run.

    An existing log that is not resumed, or that has runs outside `planned`, is kept as a backup.
    """
    resolved, header = path.resolve(), {"format": FORMAT, "version": FORMAT_VERSION}
    with _lock_log(resolved):
        records, reused, previous = list[SampleRecord](), list[SampleRecord](), {}
        resolved.touch()
        if has_log := bool(resolved.stat().st_size):
            with path.open("rb") as file:
                previous = read_header(file)
                if update_row:
                    _require_same_inputs(
                        path, previous["settings"], json.loads(_encode_line(settings))
                    )
                    records = [record for _, record in iter_rows(file, previous)]
        if not {record.key for record in records if not record.error}.issuperset(planned):
            reused = [record for record in records if record.key in planned]
        is_superseded = has_log and (not update_row or len(reused) < len(records))
        backup = find_unused_path(resolved) if is_superseded else None
        with _replace_atomically(resolved, backup) as temporary:
            temporary.write(
                _encode_line(header | {"react_agent": __version__, "settings": settings})
            )
            for row in read_rows(reused):
                if update_row and (updated := await update_row(row, previous["settings"])):
                    temporary.write(_encode_line(updated))
        with resolved.open("r+b") as file:
            records = [record for _, record in iter_rows(file, read_header(file))]
            yield LogWriter(path, file, records, backup)


def find_unused_path(path: Path) -> Path:
    """Return a numbered path that does not exist: desk.log.jsonl gives desk-1.log.jsonl."""
    suffix = ".log.jsonl" if path.name.endswith(".log.jsonl") else ".jsonl"
    stem = path.name.removesuffix(suffix)
    return next(
        new for n in count(1) if not (new := path.with_name(f"{stem}-{n}{suffix}")).exists()
    )


@contextmanager
def _lock_log(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = path.with_name(f".{path.name}.lock")
    try:
        acquired = FileLock(lock, blocking=False, thread_local=False).acquire()
    except Timeout:
        raise ReactAgentError(f"Another run is writing {path}. Wait for it.") from None
    with acquired:
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def select_resume_inputs(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that must match to resume. The limit and the scorer's code may change."""
    inputs = settings | {"scorer": settings["scorer"]["name"]}
    return {key: value for key, value in inputs.items() if key not in ("planned", "planned_runs")}


def _require_same_inputs(path: Path, previous: dict[str, Any], current: dict[str, Any]) -> None:
    previous, current = select_resume_inputs(previous), select_resume_inputs(current)
    changed = _list_changed_keys(previous, current)
    if changed == ["columns"] and len(previous["columns"]) == len(current["columns"]):
        pairs = zip(previous["columns"], current["columns"], strict=True)
        changed = [name for pair in pairs for name in _list_changed_keys(*pair)]
    elif changed == ["inputs"]:
        changed = _list_changed_keys(previous.get("inputs", {}), current["inputs"])
    if changed:
        raise ReactAgentError(
            f"{path} was made with other inputs ({', '.join(dict.fromkeys(changed))}). "
            "Give a new file with --out, or start again with --fresh."
        )


def _list_changed_keys(previous: dict[str, Any], current: dict[str, Any]) -> list[str]:
    return [name for name in current | previous if previous.get(name) != current.get(name)]


@contextmanager
def _replace_atomically(path: Path, backup: Path | None) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` when complete. The old one moves to `backup`."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        shutil.copymode(path, temporary)
        if backup:
            path.rename(backup)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _encode_line(value: Any) -> bytes:
    return redact_secrets(json.dumps(value, default=str)).encode() + b"\n"
