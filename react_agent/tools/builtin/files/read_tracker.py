"""Track what the model has read of each file, so that it never replaces unread text.

Each record belongs to the model turn that made the call. A conversation therefore has the records
of its own history only, however many conversations and threads share the tools.
"""

import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from react_agent.errors import ToolError
from react_agent.history import ModelTurn, Turn
from react_agent.tools.builtin.files.text_file import TextFile
from react_agent.tools.context import call_context

type Operation = Literal["read", "write", "warn", "confirm"]


@dataclass(frozen=True)
class _Record:
    operation: Operation
    path: Path
    digest: bytes
    span: tuple[int, int]  # the character offsets of the text that the model knows


class FileReadTracker:
    def __init__(self) -> None:
        self._records: dict[int, list[_Record]] = {}  # by the id of a turn

    def record(self, operation: Operation, file: TextFile, start: int = 0, end: int = 0) -> None:
        turn = _get_current_turn()
        if turn is not None and id(turn) not in self._records:
            weakref.finalize(turn, self._records.pop, id(turn), None)
        record = _Record(operation, file.path, file.digest, (start, end))
        self._records.setdefault(id(turn), []).append(record)

    def is_confirmed(self, file: TextFile) -> bool:
        """Return whether this turn requested approval to replace this version of the file."""
        records = self._records.get(id(_get_current_turn()), [])
        return _Record("confirm", file.path, file.digest, (0, 0)) in records

    def was_warned(self, file: TextFile) -> bool:
        """Return whether a previous turn got the error to read `file` before replacing it."""
        return bool(self._find_records(file, "warn"))

    def is_fully_read(self, file: TextFile) -> bool:
        return _get_read_offset(self._find_records(file, "read", "write"), file) >= len(file.text)

    def reject_incomplete_read(self, file: TextFile, name: str) -> None:
        """Raise ToolError if the file was read in part, or has changed since it was read."""
        records = self._find_records(file, "read", "write")
        if not records or (offset := _get_read_offset(records, file)) >= len(file.text):
            return
        reason = "It has changed since you read it. Read it again first."
        if any(record.digest == file.digest for record in records):
            reason = (
                "You have seen only part of it, and the rest would be lost. Change one passage "
                f'with edit_file, or first read the rest, from "start": {offset}.'
            )
        raise ToolError(f"{name} was not replaced. {reason}")

    def _find_records(self, file: TextFile, *operations: Operation) -> list[_Record]:
        turns: list[Turn | None] = [*call_context.get().history] or [None]
        current_turn = _get_current_turn()
        return [
            record
            for turn in turns
            for record in self._records.get(id(turn), [])
            if record.path == file.path and record.operation in operations
            # The model wrote this turn's calls before it saw the result of any of them.
            if turn is not current_turn or turn is None or record.operation == "write"
        ]


def _get_current_turn() -> ModelTurn | None:
    """Return the model turn that made this call, or None if a program calls the tool directly."""
    turns = reversed(call_context.get().history)
    return next((turn for turn in turns if isinstance(turn, ModelTurn)), None)


def _get_read_offset(records: list[_Record], file: TextFile) -> int:
    """Return the offset of the first character of `file` that no record covers."""
    offset = 0
    for start, end in sorted(record.span for record in records if record.digest == file.digest):
        if start <= offset:
            offset = max(offset, end)
    return offset
