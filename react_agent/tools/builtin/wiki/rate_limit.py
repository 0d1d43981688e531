"""A rate limiter shared by every process on this machine."""

import logging
import threading
import time
from contextlib import ExitStack, suppress

from react_agent.errors import ToolUnavailableError
from react_agent.utils import paths
from react_agent.utils.cache import Cache

MAX_WAIT_SECONDS = 120.0

_reservations = Cache("pace")


def wait_with_warning(seconds: float) -> None:
    if seconds > 2:  # A tool yields no events, and a long silence looks like a hang.
        message = "Waiting %.0f s for the wiki's rate limit. REACT_AGENT_CONTACT raises it."
        logging.getLogger("react_agent").warning(message, seconds)
    time.sleep(max(0.0, seconds))


class RateLimiter:
    """Spaces the requests that share a `name`. Each reserves a start time in a file, then waits."""

    def __init__(self, name: str, period: float) -> None:
        self._name, self._period = name, period
        self._lock = threading.Lock()
        self._local_start_times: list[float] = []  # Used if the cache is not writable.

    def acquire_slot(self, limit: int) -> None:
        """Block until a request can start with at most `limit` requests in any period."""
        from filelock import FileLock

        with self._lock, ExitStack() as stack:
            with suppress(OSError):
                paths.get_cache_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(FileLock(paths.get_cache_directory() / "pace.lock", timeout=10))
            now = time.time()
            # A time beyond the longest wait was reserved before the clock was set back.
            start_times = _reservations.get(self._name) or self._local_start_times
            start_times = [
                timestamp
                for timestamp in start_times
                if now - self._period < timestamp <= now + MAX_WAIT_SECONDS
            ]
            start = (
                max(now, start_times[-limit] + self._period) if len(start_times) >= limit else now
            )
            if start - now > MAX_WAIT_SECONDS:
                raise ToolUnavailableError(
                    "Too many lookups are waiting for the wiki's rate limit. "
                    "Set REACT_AGENT_CONTACT to your email or web address, or try later."
                )
            self._local_start_times = sorted([*start_times, start])
            _reservations.put(self._name, self._local_start_times)
        wait_with_warning(start - now)
