"""Reading stdin when it is a pipe or a file: whole, or line by line."""

import io
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextvars import copy_context
from functools import cache

from react_agent.errors import ReactAgentError
from react_agent.utils.progress import report_progress
from react_agent.utils.text import decode_text, is_binary

_MAX_BYTES = 100_000_000  # reading stops past the size limit of any document
_CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.02


def start_reading() -> Future[bytes]:
    """Read to end of file in a daemon thread, so that the caller can wait with a timeout."""
    future: Future[bytes] = Future()

    def read_all() -> None:
        data = bytearray()
        try:
            while len(data) <= _MAX_BYTES and (chunk := _read_chunk()):
                data += chunk
                report_progress("Reading stdin", len(data), unit="bytes")
            future.set_result(bytes(data))
        except OSError as error:
            future.set_exception(error)

    threading.Thread(target=read_all, daemon=True, context=copy_context()).start()
    return future


@cache
def get_line_iterator() -> Iterator[str]:
    """Return the process's one iterator over the decoded lines of stdin.

    Lines that arrive together are decoded together: one line is too short for encoding detection.
    """
    data, is_open = bytearray(), True
    while is_open:
        data += (chunk := _read_chunk())
        is_open = bool(chunk)
        if len(data) > _MAX_BYTES:
            raise ReactAgentError(f"stdin is over {_MAX_BYTES // 10**6} MB. Send less input.")
        if data.endswith((b"\n", b"\n\0")) or (data and not is_open):
            if is_binary(bytes(data)):
                raise ReactAgentError("stdin has binary data. Send lines of text.")
            yield from io.StringIO(decode_text(bytes(data)), newline=None)
            data.clear()


def _read_chunk() -> bytes:
    while True:
        try:
            # sys.stdin's buffer has a lock, which a blocked thread would hold at exit.
            return os.read(sys.stdin.fileno(), _CHUNK_BYTES)
        except BlockingIOError:  # the parent process set O_NONBLOCK
            time.sleep(_POLL_SECONDS)
