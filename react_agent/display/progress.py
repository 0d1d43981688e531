"""Show a long wait on stderr: a redrawn status line on a terminal, and otherwise plain lines."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from react_agent.display import console
from react_agent.utils.progress import Progress, progress_listener

REDRAW_SECONDS = 0.1
FIRST_LINE_SECONDS = 5.0
LINE_INTERVAL_SECONDS = 20.0
_BAR_WIDTH = 12


class ProgressDisplay:
    """The current wait. `reply_tail` is the end of a streaming reply, for the status line."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty() and console.has_colour()
        self._start_time, self._next_draw_time, self._can_redraw = 0.0, math.inf, False
        self._first = self._latest = 0.0, Progress("")  # the activity's reports, with their times
        self._is_counting_tasks = False
        self.reply_tail = ""

    def start_wait(self, activity: str, can_redraw: bool = True) -> None:
        """Without `can_redraw`, print plain lines: a redraw would erase other code's output."""
        with console.stderr_lock:
            self.end_wait()
            self._can_redraw, self.reply_tail = can_redraw and self._is_terminal, ""
            self._first = self._latest = time.monotonic(), Progress(activity)
            self._restart_timer()

    def end_wait(self) -> None:
        with console.stderr_lock:
            self._next_draw_time = math.inf
            console.draw_status("")

    def count_tasks(self, activity: str, done: int, total: int, unit: str) -> None:
        """Show a count of tasks from now on, instead of the reports from inside each task."""
        self._is_counting_tasks = True
        self._record_progress(Progress(activity, done, total, unit))

    def update_progress(self, progress: Progress) -> None:
        if not self._is_counting_tasks:
            self._record_progress(progress)

    def _record_progress(self, progress: Progress) -> None:
        previous, self._latest = self._latest[1], (time.monotonic(), progress)
        if (progress.activity, progress.total) != (previous.activity, previous.total):
            self._first = self._latest

    def draw_until(self, finished: threading.Event) -> None:
        with suppress(OSError):  # stderr is a closed pipe
            while not finished.wait(REDRAW_SECONDS):
                if not console.stderr_lock.acquire(timeout=REDRAW_SECONDS):
                    if self._next_draw_time < math.inf:
                        self._restart_timer()  # the time at a prompt is not a wait
                    continue
                try:
                    if time.monotonic() >= self._next_draw_time:
                        self._draw_progress()
                finally:
                    console.stderr_lock.release()

    def _restart_timer(self) -> None:
        self._start_time = time.monotonic()
        delay = 3 * REDRAW_SECONDS if self._can_redraw else FIRST_LINE_SECONDS
        self._next_draw_time = self._start_time + delay

    def _draw_progress(self) -> None:
        line = self._format_progress()
        if self._can_redraw:
            width = max(console.get_terminal_width() - len(line) - 2, 1)
            tail = " ".join(console.sanitize_text(self.reply_tail).split())[-width:]
            console.draw_status(f"{line} {tail}")
        else:
            console.print_labelled("Progress", line, "magenta")
            self._next_draw_time = time.monotonic() + LINE_INTERVAL_SECONDS

    def _format_progress(self) -> str:
        (first_time, first), (latest_time, latest) = self._first, self._latest
        activity, done, total, unit = latest
        now, separator, count = time.monotonic(), ": ", f"{done:,} {unit}" if done else ""
        times = _format_duration(now - self._start_time)
        if total:
            count = f"{done:,} of {total:,} {unit}"
            if self._can_redraw:
                separator = f" [{'#' * (_BAR_WIDTH * min(done, total) // total):-<{_BAR_WIDTH}}] "
            if done > first.done:
                seconds_per_unit = (latest_time - first_time) / (done - first.done)
                if (remaining := latest_time + (total - done) * seconds_per_unit - now) >= 1:
                    times += f", about {_format_duration(remaining)} left"
        line = f"{activity}{count and separator}{count} ({times})"
        return " ".join(console.sanitize_text(line).split())


def _format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


@contextmanager
def show_progress(
    activity: str, is_enabled: bool = True, can_redraw: bool = True
) -> Iterator[ProgressDisplay]:
    """Show `activity`, or what the block passes to `report_progress`, once the wait is long."""
    display, finished = ProgressDisplay(), threading.Event()
    display.start_wait(activity, can_redraw)
    thread = threading.Thread(target=display.draw_until, args=(finished,), daemon=True)
    if is_enabled:
        thread.start()
    try:
        with progress_listener.set(display.update_progress if is_enabled else None):
            yield display
    finally:
        finished.set()
        if is_enabled:
            thread.join()
        display.end_wait()
