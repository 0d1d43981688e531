"""Progress reports from slow operations. They are not events, so no run records them."""

from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    activity: str
    done: int = 0
    total: int = 0  # 0 is unknown
    unit: str = ""


progress_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar(
    "progress_listener", default=None
)


def report_progress(activity: str, done: int = 0, total: int = 0, unit: str = "") -> None:
    if listener := progress_listener.get():
        listener(Progress(activity, done, total, unit))


def track_progress[T](items: Collection[T], activity: str, unit: str) -> Iterator[T]:
    """Yield `items`, and report before each how many are done."""
    total = len(items)
    for index, item in enumerate(items):
        report_progress(activity, index, total, unit)
        yield item
