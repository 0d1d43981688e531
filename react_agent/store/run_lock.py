"""A lock file for each run in progress. The system releases the lock if its process is killed.

The file is an empty SQLite database, whose locks are portable and also hold between threads.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path


@contextmanager
def hold_lock(file: Path) -> Iterator[None]:
    try:
        with closing(sqlite3.connect(file, check_same_thread=False)) as database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("BEGIN EXCLUSIVE")
            yield
    finally:
        with suppress(OSError):
            file.unlink()


def is_locked(file: Path) -> bool:
    """Return whether a process holds the lock, and delete a file that a killed one left."""
    try:
        uri = f"{file.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, timeout=0, uri=True)) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    with suppress(OSError):
        file.unlink()
    return False
