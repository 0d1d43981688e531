"""The live trace of a run on stderr, and its answer on stdout."""

import json
import re
import sys
import time
from collections.abc import Generator, Iterable
from typing import TextIO

from react_agent.display import console, trace
from react_agent.display.progress import ProgressDisplay, show_progress
from react_agent.events import (
    Action,
    AnswerPiece,
    Event,
    Finish,
    Observation,
    Partial,
    Question,
    Run,
    Sent,
)
from react_agent.tools import Approval

COLOURS = {
    "question": "white",
    "thought": "cyan",
    "action": "yellow",
    "observation": "green",
    "error": "red",
    "notice": "magenta",
    "answer": "blue",
}
_MAX_LINE_CHARACTERS = 1500
_MODEL_ACTIVITY = "Waiting for the model"
# A trailing word is buffered, because only a complete secret can be redacted.
_TRAILING_WORD = re.compile(r"[!-~]{1,300}\Z|\r\Z")


class _StreamedAnswer:
    """Prints the answer incrementally."""

    def __init__(self) -> None:
        self.text = ""
        self._buffer = ""
        self._out: TextIO | None = None  # set while a line is open

    @property
    def is_mid_line(self) -> bool:
        return self._out is not None

    def write_delta(self, delta: AnswerPiece, out: TextIO) -> None:
        if delta.restart:
            self.end_line()
            console.print_labelled("Note", "That was not the answer after all.", COLOURS["notice"])
            self.text = ""
        self.text += delta.text
        if pending := self._buffer + delta.text:
            end = word.start() if (word := _TRAILING_WORD.search(pending)) else len(pending)
            print(console.sanitize_text(pending[:end]), end="", file=out, flush=True)
            self._buffer, self._out = pending[end:], out

    def end_line(self) -> None:
        if self._out:
            print(console.sanitize_text(self._buffer), file=self._out, flush=True)
        self._buffer, self._out = "", None


class TerminalTrace:
    """`transcript` also shows the question and answer; `quiet` shows only errors and notices."""

    def __init__(self, quiet: bool = False, transcript: bool = False) -> None:
        self._quiet, self._transcript = quiet, transcript
        self._running_tools: list[str] = []
        self._answer = _StreamedAnswer()

    def follow(self, events: Iterable[Event], out: TextIO | None = None) -> Run:
        """Print `events`, and stream the answer to `out`. Ctrl-C interrupts only the run."""
        history: list[Event] = []
        start_time = time.perf_counter()
        try:
            with show_progress(_MODEL_ACTIVITY, not self._quiet) as progress:
                for event in events:
                    if isinstance(event, Partial):
                        progress.reply_tail = progress.reply_tail[-400:] + event.text
                    elif not isinstance(event, AnswerPiece):
                        history.append(event)
                        self.show(event)
                        self._start_wait(event, progress)
                    elif out:
                        progress.end_wait()
                        self._answer.write_delta(event, out)
        except KeyboardInterrupt:
            history.append(
                Finish(
                    "interrupted", reason="Interrupted.", seconds=time.perf_counter() - start_time
                )
            )
            console.write_stderr()
            self.show(history[-1])
        finally:
            if isinstance(events, Generator):
                events.close()  # it may hold the model or the database
        return Run(tuple(history))

    def _start_wait(self, event: Event, progress: ProgressDisplay) -> None:
        """Name the wait that follows `event`. Observations arrive in the order of their Actions."""
        if isinstance(event, Action):
            self._running_tools.append(event.tool)
        elif isinstance(event, Observation):
            del self._running_tools[:1]
        elif isinstance(event, Sent):
            self._running_tools.clear()
        if names := ", ".join(dict.fromkeys(self._running_tools)):
            progress.start_wait(f"Running {names}", can_redraw=False)
        elif not self._answer.is_mid_line:
            progress.start_wait(_MODEL_ACTIVITY)

    def show(self, event: Event) -> None:
        for line in trace.build_trace_lines(event):
            if self._is_shown(event, line):
                self._answer.end_line()
                text, excess = line.text, len(line.text) - _MAX_LINE_CHARACTERS
                if excess > 0 and not self._transcript and line.type != "error":
                    text = f"{text[:_MAX_LINE_CHARACTERS]}… ({excess:,} more characters)"
                if isinstance(event, Finish) and line.type == "error":
                    console.print_error(text, line.label)
                else:
                    console.print_labelled(line.label, text, COLOURS[line.type])

    def _is_shown(self, event: Event, line: trace.Line) -> bool:
        if isinstance(event, Question) or line.type == "answer":
            return self._transcript
        is_unavailable = isinstance(event, Observation) and event.error == "unavailable"
        return (
            not self._quiet
            or is_unavailable
            or line.label in ("Note", "Caveat", "Pending", "Error", "Stopped")
        )

    def conclude(self, run: Run, out: TextIO | None, is_json: bool = False) -> None:
        """Print the answer to `out`, then the sources and totals to stderr."""
        self._answer.end_line()
        if run.answer and out:
            if run.finish.salvaged:
                console.print_message(
                    "The model gave no whole answer. This is the best the run had:"
                )
            if run.answer != self._answer.text:
                answer = _escape_json(run.answer, out.encoding) if is_json else run.answer
                print(console.sanitize_text(answer), file=out, flush=True)
        if not self._quiet and run.status != "error":
            for source in run.sources:
                credit = f" ({source.credit})" if source.credit else ""
                console.print_labelled(
                    "Source", f"{source.title} {source.url}".strip() + credit, "green", dim=True
                )
            console.print_message(trace.format_totals(run), dim=True)


def _escape_json(text: str, encoding: str) -> str:
    """Apply JSON escapes to unprintable characters: sanitize_text's are not valid JSON."""

    def escape_character(match: re.Match[str]) -> str:
        is_printable = match[0].isprintable() and match[0].encode(encoding, "ignore")
        return match[0] if is_printable else json.dumps(match[0])[1:-1]

    return re.sub(r"[^\x00-\x7e]", escape_character, text.replace("\r", ""))


def ask_approval(approval: Approval, yes: bool = False) -> bool:
    if yes and not approval.needs_person:
        return True
    if not sys.stdin.isatty():
        fix = "Run this in a terminal." if approval.needs_person else "Pass --yes to allow it."
        console.print_labelled("Refused", f"{approval.question} There is no terminal. {fix}", "red")
        return False
    for line in console.sanitize_text(approval.details).split("\n"):
        colour = {"+": "green", "-": "red"}.get(line[:1])
        console.write_stderr(f"  | {console.apply_style(line, fg=colour)}")
    question = console.sanitize_text(approval.question).replace("\n", "\\n")
    return (console.read_line(f"{question} [y/N] ") or "").strip().lower() in ("y", "yes")
