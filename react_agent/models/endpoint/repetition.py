"""Detect a streaming reply that repeats one passage without end."""

from dataclasses import replace
from time import monotonic

from react_agent.models.base import Request
from react_agent.models.endpoint.tokens import iter_texts

# Output is checked after this time or this length, whichever comes first, and all of it must
# repeat. So repetition that ends sooner, such as a matrix of zeros, is never a loop.
CHECK_SECONDS = 8.0
MAX_WINDOW = 12_000
MIN_WINDOW = 400
MIN_REPEATS = 4


class LoopDetector:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._tail, self._repeated_length = "", 0
        self._unchecked_length, self._start_time = 0, 0.0

    def add_text(self, text: str) -> bool:
        """Append `text` to the reply, and return whether the reply is now a loop."""
        if not self._unchecked_length:
            self._start_time = monotonic()
        self._tail += text
        self._unchecked_length += len(text)
        window = self._unchecked_length
        is_due = window >= MIN_WINDOW and monotonic() - self._start_time >= CHECK_SECONDS
        if not (is_due or window >= MAX_WINDOW):
            return False
        self._tail, self._unchecked_length, new_length = self._tail[-2 * MAX_WINDOW :], 0, window
        while window <= len(self._tail):  # a longer passage needs a longer window
            if _is_periodic(suffix := self._tail[-window:]):
                self._repeated_length += new_length
                return not self._is_copy(suffix)
            window += window // 4
        return False

    def _is_copy(self, text: str) -> bool:
        """Whether `text` is from the prompt. An earlier reply may itself have been a loop."""
        messages = [m for m in self._request.messages if m.get("role") != "assistant"]
        sources = iter_texts(replace(self._request, messages=messages))
        return any(len(source) >= self._repeated_length and text in source for source in sources)


def _is_periodic(text: str) -> bool:
    period = text.find(text[: len(text) // 2], 1)
    return 0 < period <= len(text) // MIN_REPEATS and text[period:] == text[:-period]
