"""The tools that read, search and change files, confined to the working directory."""

import difflib
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from react_agent.errors import ToolError
from react_agent.tools.builtin.files.read_tracker import FileReadTracker
from react_agent.tools.builtin.files.text_file import (
    TextFile,
    convert_errors,
    format_diff,
    load_file,
    load_utf8_file,
    replace_passage,
    save_file,
)
from react_agent.tools.builtin.workdir import Secrets, Workdir, list_entries
from react_agent.tools.context import CallProgress, call_context, call_progress
from react_agent.tools.definition import Approval, Tool
from react_agent.utils.redaction import mask_secrets

PAGE_CHARACTERS = 6000
MAX_LISTED_NAMES = 200
MAX_SUGGESTED_NAMES = 30
MAX_MATCHES = 30
SEARCH_TIMEOUT_SECONDS = 20.0
_CONTEXT_CHARACTERS = 80  # on each side of a match
_PAGE_END = re.compile(r"[^\n]{0,500}\n|\S{0,500}\s|")

_write_lock = threading.Lock()  # so that no other run writes between a check and its write


def file_tools(workdir: str | Path = ".") -> list[Tool]:
    files = _FileTools(Workdir(workdir))
    make_writer = partial(Tool, writes_locally=True)
    return [
        Tool(files.read_file, read_only=True, confirm=files.confirm_read),
        Tool(files.list_files, read_only=True),
        make_writer(files.write_file, multiline=["content"], confirm=files.confirm_write),
        make_writer(files.edit_file, multiline=["old", "new"], confirm=files.confirm_edit),
        Tool(files.search_files, read_only=True, confirm=files.confirm_search),
    ]


class _FileTools:
    """Each `confirm_*` method returns the approval that its tool needs, if any."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir, self._tracker = workdir, FileReadTracker()

    def read_file(self, path: str, start: int = 0) -> str:
        """Read a text file in the work folder."""
        with convert_errors(path):
            file = load_file(self._resolve_existing(path), path)
        start, size = max(start, 0), len(file.text)
        if start > size:
            raise ToolError(f"{path} has only {size} characters.")
        # A page ends between words, because half of a key would not be masked.
        page_end = _PAGE_END.match(file.text, start + PAGE_CHARACTERS)
        end = page_end.end() if page_end else size
        self._tracker.record("read", file, start, end)
        hint = f'\n[{size - end} more characters: read on with "start": {end}]'
        page = file.text[start:end] + hint * (end < size)
        if not file.caveat:
            return page
        caveat = f"{path}: {file.caveat}."
        call_progress.get(CallProgress()).caveats += (caveat,)
        return f"[{caveat}]\n{page}"

    def confirm_read(self, path: str, start: int = 0) -> Approval | None:
        with convert_errors(path):
            target = self._resolve_existing(path)
            if not target.is_file() or target not in Secrets(self._workdir):
                return None
        question = f"{self._workdir.format_path(target)} may hold secrets. Let the model read it?"
        details = "Its text would be sent to the model and saved with the run."
        return Approval(question, details, needs_person=True)

    def list_files(self, path: str = ".") -> str:
        """List a folder in the work folder."""
        with convert_errors(path):
            target = self._resolve_existing(path)
            next(target.iterdir(), None)  # raises for a file or an unreadable directory
        return (
            "\n".join(_truncate_list(MAX_LISTED_NAMES, _list_names(target)))
            or "The folder is empty."
        )

    def search_files(self, text: str, path: str = ".") -> str:
        """Find the lines that contain a word or exact phrase, in the work folder's files."""
        if not text.strip():
            raise ToolError("The text is empty. Give a word or phrase to find.")
        pattern = re.compile(re.escape(text), re.IGNORECASE)
        skip_counts: Counter[str] = Counter()
        with convert_errors(path):
            root = self._resolve_existing(path)
            files = self._iter_files(root, path, skip_counts)
            matches = (line for file in files for line in self._iter_matches(file, pattern))
            lines = list(islice(matches, MAX_MATCHES + 1)) or [self._describe_no_match(text, root)]
        if len(lines) > MAX_MATCHES:
            lines[-1] = "[There are more. Give a longer phrase, or a path.]"
        notes = [f"[Not searched: {count} {reason}.]" for reason, count in skip_counts.items()]
        return "\n".join([*lines, *notes])

    def _describe_no_match(self, text: str, root: Path) -> str:
        advice = " Try just one of its words." if len(text.split()) > 1 else ""
        listing = f" {self._describe_directory(root)}" if root.is_dir() else ""
        return f"No line contains {text!r}.{advice}{listing}"

    def confirm_search(self, text: str, path: str = ".") -> Approval | None:
        return self.confirm_read(path)

    def _iter_files(self, root: Path, path: str, skip_counts: Counter[str]) -> Iterator[TextFile]:
        if not root.is_dir():
            yield load_file(root, path)
            return
        secrets, deadline = Secrets(self._workdir), time.monotonic() + SEARCH_TIMEOUT_SECONDS
        for entry in self._workdir.walk(root):
            if not entry.is_file(follow_symlinks=False):
                continue
            if time.monotonic() > deadline:
                skip_counts["file(s) that there was no time for"] += 1
            elif (target := Path(entry.path)) in secrets:
                skip_counts["file(s) that may hold secrets"] += 1
            else:
                try:
                    yield load_file(target, entry.name)
                except ToolError, OSError:
                    skip_counts["binary, very large or unreadable file(s)"] += 1

    def _iter_matches(self, file: TextFile, pattern: re.Pattern[str]) -> Iterator[str]:
        if not pattern.search(file.text):
            return
        self._tracker.record("read", file)
        text = mask_secrets(file.text)  # before a line is cut, which could leave half of a key
        line_number, previous_start, position = 1, 0, 0
        while match := pattern.search(text, position):
            start = text.rfind("\n", 0, match.start()) + 1
            position = text.find("\n", match.end() - 1) + 1 or len(text)
            line_number += text.count("\n", previous_start, start)
            previous_start = start
            left = max(start, match.start() - _CONTEXT_CHARACTERS)
            right = min(position, match.end() + _CONTEXT_CHARACTERS)
            line = "…" * (left > start) + text[left:right].rstrip("\r\n") + "…" * (right < position)
            hint = f' [read from "start": {left}]' * (left >= PAGE_CHARACTERS)
            yield f"{self._workdir.format_path(file.path)}:{line_number}: {line}{hint}"

    def write_file(self, path: str, content: str) -> str:
        """Save text to a file in the work folder, replacing what it held."""
        with convert_errors(path), _write_lock:
            target, text = self._resolve_target(path), content
            if target.exists():
                file = load_utf8_file(target, path)
                self._tracker.reject_incomplete_read(file, path)
                # The file may have been created or changed while the user was being asked.
                if not (self._tracker.is_fully_read(file) or self._tracker.is_confirmed(file)):
                    raise ToolError(
                        f"{path} was not replaced. You have not read it. Read it first."
                    )
                text = file.restore_bom(file.restore_line_ends(content))
            save_file(target, text)
            self._tracker.record("write", TextFile(target, text, is_utf8=True), end=len(text))
        note = " Its CRLF line ends or byte-order mark were kept." * (text != content)
        return f"Wrote {len(content)} characters to {path}.{note}"

    def confirm_write(self, path: str, content: str) -> Approval:
        with convert_errors(path):
            target = self._resolve_target(path)
            name = self._workdir.format_path(target)  # after resolving symlinks
            if not target.exists():
                return self._build_approval(target, f"Create {name}?", content)
            file = load_utf8_file(target, path)
        self._tracker.reject_incomplete_read(file, path)
        diff = format_diff(file.text, content)
        # A restored conversation has no read records, but this exact diff may be approved already.
        granted = call_context.get().granted
        if self._tracker.is_fully_read(file) or (granted and granted.details == diff):
            self._tracker.record("confirm", file)
            return self._build_approval(target, f"Replace {name}?", diff)
        if granted:
            raise ToolError(
                f"{path} was not replaced. It has changed since the approval. Read it again first."
            )
        question = f"Replace all of {name}, which the model has not read?"
        approval = self._build_approval(target, question, diff)
        # A denial is final, so the model first gets an error that it can correct by itself.
        if not (approval.needs_person or self._tracker.was_warned(file)):
            self._tracker.record("warn", file)
            raise ToolError(
                f"{path} was not replaced. It exists, and what it holds would be lost. "
                "Read it first. If you cannot, make this call again and the user is asked."
            )
        self._tracker.record("confirm", file)
        return replace(approval, needs_person=True)

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace one exact passage of a file in the work folder, and keep the rest."""
        with convert_errors(path), _write_lock:
            file = load_utf8_file(self._resolve_existing(path), path)
            text = file.restore_bom(replace_passage(file.text, old, new))
            save_file(file.path, text)
            known_length = len(text) if self._tracker.is_fully_read(file) else 0
            self._tracker.record("write", replace(file, text=text), end=known_length)
        return f"Replaced the passage in {path}."

    def confirm_edit(self, path: str, old: str, new: str) -> Approval:
        with convert_errors(path):
            file = load_utf8_file(self._resolve_existing(path), path)
        question = f"Edit {self._workdir.format_path(file.path)}?"
        approval = self._build_approval(file.path, question, format_diff(old, new))
        if approval.needs_person:  # even "no such passage" would leak its content
            return approval
        text = file.restore_bom(replace_passage(file.text, old, new))
        return replace(approval, details=format_diff(file.text, text))

    def _resolve_target(self, path: str) -> Path:
        if path.endswith("/"):
            raise ToolError(f"{path} names a folder. Name a file in it, and the folder is made.")
        return self._workdir.resolve(path)

    def _build_approval(self, target: Path, question: str, details: str) -> Approval:
        if target in Secrets(self._workdir):
            return Approval(f"{question} It may hold secrets.", details, needs_person=True)
        return Approval(question, details)

    def _resolve_existing(self, path: str) -> Path:
        """Resolve `path`. If it is missing, raise a ToolError that lists the nearest directory."""
        if (target := self._workdir.resolve(path)).exists():
            return target
        nearest = next(parent for parent in target.parents if parent.is_dir())
        listing = self._describe_directory(nearest, target.relative_to(nearest).parts[0])
        raise ToolError(f"There is no file {path}. {listing}")

    def _describe_directory(self, directory: Path, missing_name: str = "") -> str:
        """List `directory`, with the names that resemble `missing_name` first."""
        names = _list_names(directory)
        similar = difflib.get_close_matches(missing_name, names[:10_000]) if missing_name else []
        listing = ", ".join(
            _truncate_list(MAX_SUGGESTED_NAMES, list(dict.fromkeys(similar + names)))
        )
        is_root = directory == self._workdir.root
        name = "The work folder" if is_root else f"{self._workdir.format_path(directory)}/"
        return f"{name} has: {listing or 'nothing'}"


def _list_names(directory: Path) -> list[str]:
    return [
        entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in list_entries(directory)
    ]


def _truncate_list(limit: int, names: list[str]) -> list[str]:
    return names[:limit] + [f"[{len(names) - limit} more]"] * (len(names) > limit)
