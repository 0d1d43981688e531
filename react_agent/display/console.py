"""Terminal input and output. Untrusted text never becomes an escape sequence."""

import os
import re
import shutil
import sys
import textwrap
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from react_agent.utils.redaction import redact_secrets

if TYPE_CHECKING:
    from rich.console import Console

LABEL_WIDTH = 13
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

stderr_lock = threading.RLock()  # held at a prompt, which the status line must not overwrite
_is_status_shown = False


def sanitize_text(text: str) -> str:
    """Redact secrets in `text`, and escape its control characters."""
    return _CONTROL_CHARACTER.sub(
        lambda match: ascii(match[0])[1:-1], redact_secrets(text).replace("\r\n", "\n")
    )


def has_colour() -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return bool(os.environ.get("FORCE_COLOR")) or sys.stderr.isatty()


def apply_style(text: str, **style: Any) -> str:
    return click.style(text, **style) if style and text and has_colour() else text


def get_terminal_width() -> int:
    return min(shutil.get_terminal_size().columns, 120) if sys.stderr.isatty() else 0


def write_stderr(line: str = "") -> None:
    """Write a sanitized line to stderr."""
    with stderr_lock:
        draw_status("")
        print(line, file=sys.stderr, flush=True)


def draw_status(line: str) -> None:
    """Replace the status line with the sanitized `line`, or erase it if `line` is empty."""
    global _is_status_shown
    if line or _is_status_shown:
        _is_status_shown = bool(line)
        # Auto-wrap is off for the line, since only one row is erased.
        text = line and f"\x1b[?7l{apply_style(line, dim=True)}\x1b[?7h"
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def wrap_text(text: str, indent: int = 0) -> list[str]:
    """Wrap sanitized `text` to the terminal's width minus `indent`."""
    lines = text.split("\n")
    if (width := get_terminal_width() - indent - 1) < 20:
        return lines
    wrapper = textwrap.TextWrapper(width, break_on_hyphens=False, break_long_words=False)
    return [part for line in lines for part in wrapper.wrap(line) or [""]]


def print_message(text: str, **style: Any) -> None:
    for line in wrap_text(sanitize_text(text)):
        write_stderr(apply_style(line, **style))


def print_error(message: str, label: str = "Error") -> None:
    """Print `message` on one line, without wrapping."""
    with suppress(OSError):
        write_stderr(
            apply_style(f"{label}: ", fg="red") + sanitize_text(message).replace("\n", " ")
        )


def print_labelled(label: str, text: str, colour: str, **style: Any) -> None:
    """Print `text` after `label`, with later lines indented so that none can spoof a label."""
    margin = apply_style(f"{label}:".ljust(LABEL_WIDTH), fg=colour, bold=True)
    for line in wrap_text(sanitize_text(text), LABEL_WIDTH):
        write_stderr((margin + apply_style(line, **style)).rstrip())
        margin = " " * LABEL_WIDTH


def read_line(prompt: str) -> str | None:
    """Print `prompt` to stderr and return a line of stdin, or None at end of file."""
    from react_agent.display.stdin import get_line_iterator

    with stderr_lock:
        draw_status("")
        print(apply_style(prompt, bold=True), end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline() if sys.stdin.isatty() else next(get_line_iterator(), "")
    if not line or not sys.stdin.isatty():
        write_stderr(sanitize_text(line.rstrip("\r\n")))
    return line.rstrip("\r\n") if line else None


def create_rich_console(stderr: bool = False, columns: int | None = None) -> Console:
    """Create a console for tables and progress bars. Other output does not import rich."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    columns = columns or (None if stream.isatty() else 160)
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=columns)
