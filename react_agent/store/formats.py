"""The tables of each format, the migrations between them, and events as rows.

Each run of a chat repeats the previous turns, in its first request and in its history. To keep
storage linear, such a list is a chain of items that each reference their predecessor. Lists with
a common prefix share its items. A conversation's documents are stored as a chain too.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from react_agent.events import FORMAT_VERSION, Message, serialize_event
from react_agent.history import ModelTurn, ToolCall, ToolResult, Turn, UserTurn, get_provider_fields
from react_agent.utils.redaction import redact_json

_FORMAT_1 = [
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        started REAL NOT NULL,
        question TEXT NOT NULL,
        status TEXT NOT NULL DEFAULT 'interrupted'
    )""",
    """CREATE TABLE events (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        event TEXT NOT NULL,
        PRIMARY KEY (run, position)
    )""",
]
_ADDED_IN_FORMAT_2 = [
    "ALTER TABLE runs ADD folder TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE runs ADD setup TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE runs ADD conversation INTEGER",
    "ALTER TABLE runs ADD ended INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE events ADD last_item INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE items (
        id INTEGER PRIMARY KEY,
        previous INTEGER NOT NULL,
        digest BLOB NOT NULL UNIQUE,
        item TEXT NOT NULL
    )""",
]
_ADDED_IN_FORMAT_3 = ["ALTER TABLE runs ADD last_document INTEGER NOT NULL DEFAULT 0"]
_MIGRATIONS = [_FORMAT_1, _ADDED_IN_FORMAT_2, _ADDED_IN_FORMAT_3]  # indexed by the previous version


def get_format_version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def migrate_database(database: sqlite3.Connection) -> None:
    """Migrate a new or older database to FORMAT_VERSION, in one transaction."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        if (version := get_format_version(database)) >= FORMAT_VERSION:  # another process was first
            return
        for statement in chain.from_iterable(_MIGRATIONS[version:]):
            database.execute(statement)
        if version == 1:
            for (run_id,) in database.execute("SELECT id FROM runs").fetchall():
                _migrate_run(database, run_id)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    if version == 1:
        with suppress(sqlite3.OperationalError):  # SQLite reuses the free pages anyway
            database.execute("VACUUM")


def _migrate_run(database: sqlite3.Connection, run_id: int) -> None:
    """Format 1 has no history, so it is recovered from the run's last request."""
    messages: list[Message] = []
    mode, preamble = "text", 0
    for position, event in enumerate(read_events(database, run_id)):
        if event["type"] == "question":
            mode = event["mode"]
        elif event["type"] == "sent":
            messages = [*messages[: event["reused"]], *event["messages"]]
            preamble = event["preamble"]
        elif event["type"] == "finish" and event["status"] not in ("error", "interrupted"):
            turns = [
                turn for message in messages[preamble:] for turn in _parse_message(message, mode)
            ]
            answer = "I found no answer." if event["salvaged"] else event["answer"]
            event["history"] = serialize_event([*turns, ModelTurn(answer)])
        write_event(database, run_id, position, event)


def _parse_message(message: Message, mode: str) -> list[Turn]:
    role, text = message["role"], message["content"] or ""
    if mode != "text":
        if role == "assistant":
            return [ModelTurn(text, tuple(map(_parse_call, message.get("tool_calls") or ())))]
        return [ToolResult(text) if role == "tool" else UserTurn(text)]
    if role == "assistant":
        return [ModelTurn(text.partition("Answer:")[2].strip() or text, written=text)]
    if text.startswith("Observation: "):
        return [ToolResult(result) for result in f"\n{text}".split("\nObservation: ")[1:]]
    return [UserTurn(text.removeprefix("Question: "))]


def _parse_call(call: dict[str, Any]) -> ToolCall:
    arguments = None
    with suppress(ValueError):
        arguments = json.loads(call["function"]["arguments"])
    arguments = arguments if isinstance(arguments, dict) else {}
    return ToolCall(call["function"]["name"], arguments, call["id"], get_provider_fields(call))


_CHAINED_FIELD = {"question": "history", "sent": "messages", "finish": "history"}
_START = 0  # the predecessor of the first item of every chain


def write_event(
    database: sqlite3.Connection, run_id: int, position: int, event: dict[str, Any]
) -> None:
    last_item = _START
    if (name := _CHAINED_FIELD.get(event["type"], "")) in event:
        last_item, event = write_chain(database, event[name]), event | {name: []}
    row = run_id, position, redact_json(json.dumps(event)), last_item
    database.execute("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?)", row)


def read_events(database: sqlite3.Connection, run_id: int) -> Iterator[dict[str, Any]]:
    query = "SELECT event, last_item FROM events WHERE run = ? ORDER BY position"
    for text, last_item in database.execute(query, (run_id,)).fetchall():
        event = json.loads(text)
        if last_item != _START:
            event[_CHAINED_FIELD[event["type"]]] = read_chain(database, last_item)
        yield event


def delete_unused_items(database: sqlite3.Connection) -> None:
    database.execute("""
        WITH RECURSIVE used(id) AS (
            SELECT last_item FROM events UNION SELECT last_document FROM runs
            UNION SELECT previous FROM items JOIN used USING (id)
        )
        DELETE FROM items WHERE id NOT IN used
    """)


def write_chain(database: sqlite3.Connection, items: list[Any]) -> int:
    """Store the items after the longest stored prefix, and return the last item's id."""
    links, prefix_hash = [], hashlib.sha256()
    for text in map(json.dumps, items):
        prefix_hash.update(f"{text}\n".encode())
        links.append((prefix_hash.digest()[:16], text))
    last_item, stored_count = _START, 0
    for count in range(len(links), 0, -1):
        query = "SELECT id FROM items WHERE digest = ?"
        if row := database.execute(query, links[count - 1][:1]).fetchone():
            last_item, stored_count = row[0], count
            break
    for digest, text in links[stored_count:]:
        insert = "INSERT INTO items (previous, digest, item) VALUES (?, ?, ?) RETURNING id"
        (last_item,) = database.execute(insert, (last_item, digest, redact_json(text))).fetchone()
    return last_item


def read_chain(database: sqlite3.Connection, last_item: int) -> list[Any]:
    # An item is always newer than the one before it, so ids give the order.
    query = """
        WITH RECURSIVE chain(id) AS (
            VALUES (?) UNION ALL SELECT previous FROM items JOIN chain USING (id)
        )
        SELECT item FROM items WHERE id IN chain ORDER BY id
    """
    return [json.loads(item) for (item,) in database.execute(query, (last_item,))]
