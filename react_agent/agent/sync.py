"""The blocking API: async code runs on a background loop while its caller waits.

That works inside a running loop too, as in Jupyter, and connections persist between calls.
"""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing
from functools import cache
from typing import Any

from react_agent.utils.threads import caller_thread

_CLEANUP_TIMEOUT = 2.0  # seconds that an exiting caller waits for connections and tools to close

_thread_state = threading.local()
_loop_lock = threading.Lock()


@cache
def _get_background_loop(depth: int) -> asyncio.AbstractEventLoop:
    """An async tool may call the blocking API itself, which then needs the loop at `depth + 1`."""
    loop = asyncio.new_event_loop()

    def run_event_loop() -> None:
        _thread_state.depth = depth + 1
        loop.run_forever()

    threading.Thread(target=run_event_loop, name="react-agent", daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):  # a forked child has the loops, but not their threads
    os.register_at_fork(after_in_child=_get_background_loop.cache_clear)


def iterate_sync[T](source: AsyncGenerator[T]) -> Generator[T]:
    """Yield the items of `source`, which advances only when the next item is requested."""
    with _loop_lock:
        loop = _get_background_loop(getattr(_thread_state, "depth", 0))
    messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    demand, closed = asyncio.Semaphore(0), threading.Event()

    async def forward_items() -> None:
        caller_thread.set(lambda job: messages.put(("job", job)))
        try:
            async with aclosing(source):
                async for item in source:
                    messages.put(("item", item))
                    await demand.acquire()
            messages.put(("end", None))
        except BaseException as error:
            messages.put(("end", error))
        finally:
            closed.set()

    future = asyncio.run_coroutine_threadsafe(forward_items(), loop)
    try:
        while (message := messages.get())[0] != "end":
            if message[0] == "job":
                message[1]()
            else:
                yield message[1]
                loop.call_soon_threadsafe(demand.release)
        if message[1] is not None:
            raise message[1]
    finally:
        if not closed.is_set() and not sys.is_finalizing():
            future.cancel()
            closed.wait(_CLEANUP_TIMEOUT)


def run_sync[T](start: Callable[[], Awaitable[T]]) -> T:
    results: list[T] = []

    async def store_result() -> AsyncGenerator[None]:
        results.append(await start())
        return
        yield

    list(iterate_sync(store_result()))
    return results[0]
