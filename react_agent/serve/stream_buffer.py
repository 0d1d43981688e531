"""Buffering of streamed text: from the model to the exchange, and from there to the client."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import aclosing

from react_agent.events import Notice, Partial, Reply
from react_agent.models import Completion
from react_agent.serve.errors import ApiError
from react_agent.utils.text import replace_surrogates

_MAX_QUEUE_SIZE = 256  # beyond this, a slow client applies backpressure to the model


class StreamBuffer:
    """Filters an answer's deltas, so that no text is sent twice or after a stop sequence.

    With `restart`, a delta starts the answer again. If it differs from the received text, that text
    was a preamble, and the answer is appended. If `is_interrupted`, the mismatch is an error.
    """

    def __init__(self, stop: Sequence[str]) -> None:
        stop = [sequence for sequence in stop if sequence]
        self._stop_pattern = re.compile("|".join(map(re.escape, stop))) if stop else None
        self._holdback_length = max(map(len, stop), default=1) - 1  # a stop's prefix
        self._received: list[str] = []
        self._expected_prefix = self._pending = ""
        self.stop_sequence = ""  # the one that matched
        self.is_interrupted = False

    def add_delta(self, delta: str, restart: bool = False) -> str:
        if self.stop_sequence:
            return ""
        if restart:
            self._expected_prefix = replace_surrogates("".join(self._received))
        repeated, new_text = (
            delta[: len(self._expected_prefix)],
            delta[len(self._expected_prefix) :],
        )
        if not self._expected_prefix.startswith(repeated):
            if self.is_interrupted:
                raise _build_restart_error()
            self._received, self._expected_prefix, new_text = [], "", delta
            self._pending += "\n\n"
        self._expected_prefix = self._expected_prefix[len(repeated) :]
        self._received.append(new_text)
        text = self._pending + new_text
        if self._stop_pattern and (match := self._stop_pattern.search(text)):
            self.stop_sequence, self._pending = match[0], ""
            return text[: match.start()]
        flush_length = max(0, len(text) - self._holdback_length)
        self._pending = text[flush_length:]
        return text[:flush_length]

    def has_stop(self, delta: str) -> bool:
        """Add `delta`, and return whether a stop sequence has matched."""
        self.add_delta(delta)
        return bool(self.stop_sequence)

    def flush_answer(self, answer: str | None) -> str:
        """Return the unsent part of `answer`, or only the pending text if `answer` is None."""
        if answer is None:
            return self._pending
        remainder = self.add_delta(answer, restart=True)
        if self.is_interrupted and self._expected_prefix.strip() and not self.stop_sequence:
            raise _build_restart_error()
        return remainder + self._pending


def _build_restart_error() -> ApiError:
    message = "The model restarted after part of its answer was sent. Retry the request."
    return ApiError(message, None, "answer_changed", 502)


async def batch_deltas(stream: Completion) -> Completion:
    """Merge the deltas that are already queued, so that a busy server parses and writes once."""
    queue: asyncio.Queue[Partial | Notice | Reply | Exception] = asyncio.Queue(_MAX_QUEUE_SIZE)

    async def fill_queue() -> None:
        try:
            async with aclosing(stream):
                async for item in stream:
                    await queue.put(item)
        except Exception as error:
            await queue.put(error)

    producer = asyncio.create_task(fill_queue())
    try:
        while True:
            items = [await queue.get()]
            while not queue.empty():
                item, last = queue.get_nowait(), items[-1]
                if isinstance(item, Partial) and isinstance(last, Partial) and not item.is_first:
                    items[-1] = Partial(last.text + item.text, last.is_first, last.reasoning)
                else:
                    items.append(item)
            for item in items:
                if isinstance(item, Exception):
                    raise item
                yield item
                if isinstance(item, Reply):
                    await producer
                    return
    finally:
        producer.cancel()
        await asyncio.wait([producer])
