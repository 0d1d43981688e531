"""Load, edit, compare and atomically save text files, preserving BOMs and line ends."""

import difflib
import hashlib
import operator
import os
import re
import secrets
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, repeat, takewhile
from pathlib import Path

from react_agent.errors import ReactAgentError, ToolError
from react_agent.readers import Document, is_convertible, load_bytes
from react_agent.utils.text import decode_text, is_binary

MAX_FILE_BYTES = 10_000_000
_BOM = "\ufeff"

_MAX_DIFF_LINES = 2000  # difflib's time is quadratic.
_LINE_END = re.compile(r"\r\n|\r|\n")
_ANY_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_COMBINING_MARK = r"[\u0300-\u036f\u1160-\u11ff\u3099\u309a]"  # with Hangul vowels and finals
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_TOKEN = re.compile(rf"\r\n|\n|.{_COMBINING_MARK}*")


@dataclass(frozen=True)
class TextFile:
    """The text of a UTF-8 file keeps its byte-order mark and line ends."""

    path: Path
    text: str
    is_utf8: bool
    is_converted: bool = False  # `text` was extracted from a PDF or an Office file
    caveat: str = ""  # what the conversion left out

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.text.encode()).digest()

    def restore_line_ends(self, text: str) -> str:
        """Models seldom copy a carriage return, so text without any gets this file's line ends."""
        line_ends = set(_LINE_END.findall(self.text))
        is_uniform = len(line_ends) == 1 and "\r" not in text
        return text.replace("\n", line_ends.pop()) if is_uniform else text

    def restore_bom(self, text: str) -> str:
        return _BOM + text if self.text.startswith(_BOM) and not text.startswith(_BOM) else text


def load_file(target: Path, name: str) -> TextFile:
    if not target.is_file():  # opening a pipe would hang
        raise ToolError(f"{name} is not a file. Give a file name.")
    if target.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{name} is over {MAX_FILE_BYTES // 10**6} MB, too large for this tool.")
    data = target.read_bytes()
    if is_convertible(data):
        document = _convert_file(name, data)
        return TextFile(target, document.text, False, is_converted=True, caveat=document.caveat)
    if is_binary(data):
        raise ToolError(f"{name} is not a text file.")
    try:
        return TextFile(target, data.decode(), is_utf8=True)
    except UnicodeDecodeError:
        return TextFile(target, decode_text(data), is_utf8=False)


@lru_cache(maxsize=2)  # each page of a file is a separate call
def _convert_file(name: str, data: bytes) -> Document:
    try:
        return load_bytes(name, data)
    except ReactAgentError as error:
        raise ToolError(str(error)) from None


def save_file(target: Path, text: str) -> None:
    """Write a temporary file and rename it, so that a failure leaves `target` intact."""
    if target.exists() and not os.access(target, os.W_OK):  # a rename would bypass the mode
        raise ToolError(f"{target.name} is read-only.")
    # A rename would break the link. Writing in place could change a file outside the workdir.
    if target.exists() and target.stat().st_nlink > 1:
        raise ToolError(
            f"{target.name} has another hard link, so it was not changed. Tell the user."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                _copy_metadata(target, temporary_path)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        temporary_path.touch()  # copystat copied the modification time, and `text` may be empty
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_metadata(source: Path, destination: Path) -> None:
    """Copy the owner, group, mode and extended attributes, which include ACLs."""
    old, new = source.stat(), destination.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(destination, old.st_uid, old.st_gid)
        except PermissionError:
            raise ToolError(f"{source.name} has an owner or group that cannot be kept.") from None
    shutil.copystat(source, destination)


@contextmanager
def convert_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}.") from None
    except UnicodeEncodeError:
        raise ToolError("The text has half of a surrogate pair. Write whole characters.") from None


def replace_passage(text: str, old: str, new: str) -> str:
    """Replace the only occurrence of `old`, matching any line end and Unicode normal form."""
    if not old:
        raise ToolError("The old passage is empty. Give the text to replace.")
    # The lookahead keeps "cafe" from matching the start of a decomposed "café".
    tokens = "".join(map(_build_pattern, _TOKEN.findall(old)))
    pattern = re.compile(f"{tokens}(?!{_COMBINING_MARK})")
    if not (match := pattern.search(text)):
        raise ToolError(_describe_mismatch(text, old))
    if pattern.search(text, match.start() + 1):
        raise ToolError("The passage occurs more than once. Include more of the text around it.")
    return text[: match.start()] + _restore_line_ends(new, match) + text[match.end() :]


def _build_pattern(token: str) -> str:
    if token == "\n":
        return _ANY_LINE_END
    forms = {token, unicodedata.normalize("NFC", token), unicodedata.normalize("NFD", token)}
    return re.escape(token) if len(forms) == 1 else f"(?:{'|'.join(map(re.escape, forms))})"


def _restore_line_ends(new: str, match: re.Match[str]) -> str:
    """Give `new` the line ends of the matched passage in order, then that of its first line."""
    if "\r" in new:
        return new
    text = match.string
    nearest = _LINE_END.search(text, match.start()) or _LINE_END.search(text)
    replacements = chain(_LINE_END.findall(match[0]), repeat(nearest[0] if nearest else "\n"))
    return re.sub("\n", lambda _: next(replacements), new)


def _describe_mismatch(text: str, old: str) -> str:
    if _normalize_lookalikes(old) in _normalize_lookalikes(text):
        differing = sorted((set(text) ^ set(old)) - {"\ufeff"})
        if characters := [c for c in differing if _normalize_lookalikes(c) != c][:3]:
            names = ", ".join(f"U+{ord(c):04X} {unicodedata.name(c, '')}" for c in characters)
            return (
                f"The passage differs from the file in characters such as {names}. "
                "Copy it exactly, or give a shorter passage without them."
            )
    return "The file has no such passage. Copy it exactly, with its spaces."


def _normalize_lookalikes(text: str) -> str:
    """Remove compatibility differences, typographic punctuation and invisible characters."""
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)
    return re.sub("[\u00ad\u200b-\u200f\u2060\ufeff]", "", text)


def load_utf8_file(target: Path, path: str) -> TextFile:
    if (file := load_file(target, path)).is_converted:
        raise ToolError(f"{path} is not a text file, so it cannot be changed. Write a new file.")
    if not file.is_utf8:
        raise ToolError(f"{path} is not UTF-8, so a change could garble it. Write a new file.")
    return file


def format_diff(old: str, new: str) -> str:
    """Return a unified diff. The common prefix and suffix are trimmed first, for speed."""
    before, after = old.splitlines(), new.splitlines()
    start = max(_count_common_prefix(before, after) - 3, 0)
    end = max(_count_common_prefix(before[start:][::-1], after[start:][::-1]) - 6, 0)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if max(len(before), len(after)) > _MAX_DIFF_LINES:
        # The digest stands for the omitted lines, so that a change to them changes the diff.
        digest = hashlib.sha256(repr(before).encode()).hexdigest()[:16]
        heading = f"({len(before)} lines from line {start + 1} are replaced by the following.)"
        return "\n".join([f"{heading} [digest of the old lines: {digest}]", *after])
    heading = f"now, counting from line {start + 1}" if start else "now"
    lines = difflib.unified_diff(before, after, heading, "after", lineterm="")
    return "\n".join(lines) or "(No line changes.)"


def _count_common_prefix(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second, strict=False)))
