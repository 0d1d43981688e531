"""Call blocking code from the event loop without stalling it."""

import asyncio
import contextvars
import inspect
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

Job = Callable[[], None]

_MAX_IDLE_THREADS = 8  # starting a thread costs a tenth of a turn, so a few are kept
_idle_queues: list[SimpleQueue[Job]] = []
if hasattr(os, "register_at_fork"):  # a forked child does not have those threads
    os.register_at_fork(after_in_child=_idle_queues.clear)


def _start_daemon(job: Job) -> None:
    """Run `job` on a daemon thread. A ThreadPoolExecutor would block exit if it hung."""
    try:
        jobs = _idle_queues.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_run_worker, args=(jobs,), daemon=True).start()
    jobs.put(job)


def _run_worker(jobs: SimpleQueue[Job]) -> None:
    while True:
        jobs.get()()
        if len(_idle_queues) >= _MAX_IDLE_THREADS:
            return
        _idle_queues.append(jobs)


# Schedules a job on the thread that waits in the blocking API, if there is one.
caller_thread: contextvars.ContextVar[Callable[[Job], None]] = contextvars.ContextVar(
    "caller_thread", default=_start_daemon
)


def run_in_thread[T](
    function: Callable[[], T], schedule: Callable[[Job], None] = _start_daemon
) -> asyncio.Future[T]:
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def run_job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function))
            except StopIteration as error:  # which an asyncio future cannot hold
                future.set_exception(RuntimeError(repr(error)))
            except Exception as error:
                future.set_exception(error)

    schedule(run_job)
    return asyncio.wrap_future(future)


async def run_on_caller_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that may prompt the user, where Ctrl-C and a notebook's input() reach it."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await run_in_thread(lambda: function(*arguments), caller_thread.get())
    return await result if inspect.isawaitable(result) else result


async def wait_until[T](deadline: float, awaitable: Awaitable[T]) -> T | None:
    """Return the result, or cancel `awaitable` and return None at the monotonic `deadline`."""
    delay = deadline - time.monotonic() if deadline < math.inf else None
    try:
        async with asyncio.timeout(delay) as timeout:
            return await awaitable
    except TimeoutError:
        if not timeout.expired():  # `awaitable` raised it
            raise
        return None
