"""Saved runs: one SQLite file that only its owner can read, written event by event."""

import json
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from react_agent.errors import ReactAgentError
from react_agent.events import (
    FORMAT_VERSION,
    Action,
    Event,
    Finish,
    Notice,
    Piece,
    Question,
    Run,
    serialize_event,
)
from react_agent.store import formats, run_lock
from react_agent.store.search import compile_query
from react_agent.utils import paths
from react_agent.utils.redaction import redact_json, redact_secrets
from react_agent.utils.text import replace_surrogates

# Runs saved in format 1 have no directory, so they belong to all.
_RUNS_IN_DIRECTORY = "FROM runs WHERE folder IN (?, '') ORDER BY id DESC"


@dataclass(frozen=True)
class SavedRun:
    id: int
    started: float
    question: str  # without its documents, except in runs saved before format 3
    status: str  # a Status, or "running"


@dataclass
class SavedConversation:
    """A sequence of runs. `setup` is the configuration that its creator needs to resume it."""

    setup: dict[str, Any] = field(default_factory=dict)
    id: int | None = None  # that of its first run, once there is one
    documents: list[dict[str, Any]] = field(default_factory=list)  # saved with each of its runs


class RunStore:
    def __init__(self, file: str | Path | None = None) -> None:
        self.file = Path(file) if file else paths.get_runs_path()

    def record(
        self, events: Iterable[Event], conversation: SavedConversation | None = None
    ) -> Iterator[Event]:
        """Pass one run's events through, saving each first. If saving fails, the run goes on."""
        events = iter(events)
        unsaved: list[Event] = []
        try:
            with self._connect() as database, ExitStack() as stack:

                def lock_run(run_id: int) -> None:
                    stack.enter_context(run_lock.hold_lock(self._get_lock_file(run_id)))

                writer = _RunWriter(database, conversation or SavedConversation(), lock_run)
                for event in events:
                    unsaved = [event]
                    if not isinstance(event, Piece):
                        writer.save_event(event)
                    unsaved = []
                    yield event
        except _StoreError as error:
            yield Notice(f"This run is not being saved. {error}")
            yield from unsaved
            yield from events

    def recent(self, limit: int = -1, search: str = "") -> list[SavedRun]:
        """Return the runs, newest first, whose question and answer have the words of `search`."""
        if not self.file.exists():
            return []
        is_match = compile_query(search)
        with self._connect() as database:
            runs = (
                run
                for run in self._iter_runs(database, "FROM runs ORDER BY id DESC")
                if not search or is_match(f"{run.question}\n{_read_answer(database, run.id)}")
            )
            return list(islice(runs, None if limit < 0 else limit))

    def get_summary(self, run: int | str = "last") -> SavedRun:
        with self._connect() as database:
            run_id = _resolve_run_id(database, run)
            return next(self._iter_runs(database, "FROM runs WHERE id = ?", run_id))

    def load(self, run: int | str = "last") -> Run:
        with self._connect() as database:
            return Run.from_events(formats.read_events(database, _resolve_run_id(database, run)))

    def get_last_run(self) -> SavedRun | None:
        """Return the current directory's newest run, whatever its status."""
        with self._connect() as database:
            runs = self._iter_runs(database, _RUNS_IN_DIRECTORY, _get_current_directory())
            return next(runs, None)

    def load_latest_conversation(self) -> tuple[SavedConversation, Run] | None:
        """Return the current directory's newest resumable run and its conversation, unless ended.

        A run that failed before any tool call is skipped.
        """
        columns = "id, coalesce(conversation, id), setup, ended, last_document"
        with self._connect() as database:
            cursor = database.execute(
                f"SELECT {columns} {_RUNS_IN_DIRECTORY}", (_get_current_directory(),)
            )
            for run_id, conversation_id, setup, ended, last_document in cursor:
                if ended:
                    break
                events = list(formats.read_events(database, run_id))
                run = Run.from_events(events)
                # Before format 3, only a finished run saved the conversation's history.
                has_history = run.finish.history or any("history" in event for event in events[:1])
                if has_history and (run.status != "error" or run.only(Action)):
                    documents = formats.read_chain(database, last_document)
                    return SavedConversation(json.loads(setup), conversation_id, documents), run
        return None

    def end_conversation(self, conversation: SavedConversation) -> None:
        """Mark `conversation` as not resumable, and keep its runs. Its next run starts anew."""
        if conversation.id is not None:
            with self._connect() as database, database:
                update = "UPDATE runs SET ended = 1 WHERE coalesce(conversation, id) = ?"
                database.execute(update, (conversation.id,))
        conversation.id = None

    def delete(self, runs: Iterable[int | str]) -> None:
        """Delete all of these runs or, if one does not exist, none."""
        with self._connect() as database, database:
            ids = [(_resolve_run_id(database, run),) for run in runs]
            database.executemany("DELETE FROM runs WHERE id = ?", ids)
            formats.delete_unused_items(database)

    def _iter_runs(
        self, database: sqlite3.Connection, clause: str, *parameters: object
    ) -> Iterator[SavedRun]:
        database.execute("BEGIN")  # so that no run finishes between its row and its lock
        rows = database.execute(f"SELECT id, started, question, status {clause}", parameters)
        for run_id, started, question, status in rows:
            # A run is stored as interrupted until it finishes.
            is_running = status == "interrupted" and run_lock.is_locked(self._get_lock_file(run_id))
            yield SavedRun(run_id, started, question, "running" if is_running else status)

    def _get_lock_file(self, run_id: int) -> Path:
        return self.file.with_name(f"{self.file.name}-{run_id}.lock")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.file.exists():  # SQLite would let the umask decide who can read it
                os.close(os.open(self.file, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise self._build_error(error) from None
        try:
            with closing(
                sqlite3.connect(self.file, timeout=30, check_same_thread=False)
            ) as database:
                database.execute("PRAGMA foreign_keys = ON")
                database.execute("PRAGMA secure_delete = ON")
                if (version := formats.get_format_version(database)) > FORMAT_VERSION:
                    raise _StoreError(
                        f"{self.file} is from a newer react-agent. Upgrade to read it."
                    )
                if version < FORMAT_VERSION:
                    formats.migrate_database(database)
                yield database
        except sqlite3.Error as error:
            raise self._build_error(error) from None

    def _build_error(self, error: Exception) -> _StoreError:
        return _StoreError(
            f"Cannot use {self.file} ({error}). Set REACT_AGENT_HOME to another directory."
        )


class _StoreError(ReactAgentError):
    pass


class _RunWriter:
    def __init__(
        self,
        database: sqlite3.Connection,
        conversation: SavedConversation,
        lock_run: Callable[[int], None],
    ) -> None:
        self._database, self._conversation, self._lock_run = database, conversation, lock_run
        self._run_id = self._position = 0

    def save_event(self, event: Event) -> None:
        with self._database as database:
            database.execute("BEGIN IMMEDIATE")  # a delete must not take an item about to be shared
            if isinstance(event, Question):
                self._insert_run(event)
                self._lock_run(self._run_id)  # before the commit makes the run visible
            if isinstance(event, Finish):
                update = "UPDATE runs SET status = ? WHERE id = ?"
                database.execute(update, (event.status, self._run_id))
            formats.write_event(database, self._run_id, self._position, serialize_event(event))
        self._position += 1

    def _insert_run(self, question: Question) -> None:
        insert = """
            INSERT INTO runs (started, question, folder, setup, conversation, last_document)
            VALUES (?, ?, ?, ?, ?, ?) RETURNING id
        """
        setup = redact_json(json.dumps(self._conversation.setup))
        row = (
            time.time(),
            redact_secrets(question.user_text or question.text),
            _get_current_directory(),
            setup,
            self._conversation.id,
        )
        last_document = formats.write_chain(self._database, self._conversation.documents)
        (self._run_id,) = self._database.execute(insert, (*row, last_document)).fetchone()
        self._conversation.id = self._conversation.id or self._run_id


def _read_answer(database: sqlite3.Connection, run_id: int) -> str:
    query = "SELECT event FROM events WHERE run = ? ORDER BY position DESC LIMIT 1"
    rows = database.execute(query, (run_id,))
    return "".join(json.loads(event).get("answer", "") for (event,) in rows)


def _get_current_directory() -> str:
    return replace_surrogates(os.path.realpath("."))


def _resolve_run_id(database: sqlite3.Connection, run: int | str) -> int:
    run_id = None
    if run == "last":
        (run_id,) = database.execute("SELECT max(id) FROM runs").fetchone()
    elif re.fullmatch("[0-9]+", str(run)):  # SQLite would also take "1e1" for run 10
        (run_id,) = database.execute(
            "SELECT max(id) FROM runs WHERE id = ?", (str(run),)
        ).fetchone()
    if run_id is None:
        raise ReactAgentError(f"There is no saved run {run!r}. See: react-agent logs")
    return int(run_id)
