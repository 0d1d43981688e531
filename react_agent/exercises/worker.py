"""The subprocess that runs a student's function. It holds no checks, and reports no verdicts.

Its stdin is a socket to the checker, which carries one JSON object per line:

    checker: {"source", "file", "function"}, then {"arguments"} for each call
    worker:  {"result"}, {"failure"} or {"timeout"}, at the start and after each of those

Meanwhile the worker may send {"callback", "arguments", "keywords"} to call a model or a tool,
which the checker answers with {"result"} or {"exception"}.
"""

import json
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from functools import partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from react_agent.exercises.fakes import CheckFailed, assert_true
from react_agent.utils.text import shorten_text

MAX_CPU_SECONDS = 3  # per call; CPU time, so that system load cannot fail a correct solution
OUTPUT_SEPARATOR = "\0next call\0"  # printed before each call


class _Worker:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        self._reader = self._socket.makefile("rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # input() must not read the socket.
        self._lock = threading.Lock()  # A solution may call tools from several threads.
        self._file = ""
        self._function: Any = None

    def serve_requests(self) -> None:
        signal.signal(signal.SIGPROF, self._abort_call)
        response: dict[str, Any] = {"result": None}
        while True:
            request = self._exchange_messages(response)
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
            try:
                result = (self._call_function if self._function else self._load_file)(**request)
                # JSON would turn a tuple into a list, and the feedback would misquote it.
                response = {"result": _encode_repr(result) if type(result) is tuple else result}
                json.dumps(response, default=_encode_repr)  # raises for a circular result
            except BaseException as error:
                response = {"failure": self._describe_error(error)}
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _load_file(self, source: str, file: str, function: str) -> None:
        # The file's own name could shadow a module, or be "__main__".
        module = sys.modules["submission"] = ModuleType("submission")
        module.__file__ = self._file = file
        sys.path.append(str(Path(file).parent))  # One exercise may import another.
        exec(compile(source, file, "exec"), vars(module))
        self._function = getattr(module, function, None)
        assert_true(callable(self._function), f"It has no function {function}().")

    def _call_function(self, arguments: list[Any]) -> Any:
        os.write(1, OUTPUT_SEPARATOR.encode())
        return self._function(*arguments)

    def _invoke_callback(self, index: int, /, *arguments: Any, **keywords: Any) -> Any:
        request = {"callback": index, "arguments": arguments, "keywords": keywords}
        if "exception" in (response := self._exchange_messages(request)):
            raise pickle.loads(bytes.fromhex(response["exception"]))
        return response["result"]

    def _exchange_messages(self, message: dict[str, Any]) -> Any:
        with self._lock:
            self._send_message(message)
            if not (line := self._reader.readline()):
                os._exit(0)  # Do not wait for threads that the student's code started.
        return json.loads(line, object_hook=self._decode_callback)

    def _send_message(self, message: dict[str, Any]) -> None:
        # Unbuffered, because a signal handler calls this, and buffered writes are not reentrant.
        self._socket.sendall(f"{json.dumps(message, default=_encode_repr)}\n".encode())

    def _decode_callback(self, value: dict[str, Any]) -> Any:
        return partial(self._invoke_callback, value["$index"]) if "$index" in value else value

    def _describe_error(self, error: BaseException) -> str:
        location = self._format_location(traceback.extract_tb(error.__traceback__))
        if isinstance(error, CheckFailed):
            return str(error)
        if isinstance(error, SyntaxError) and error.filename == self._file:
            return f"Python cannot read line {error.lineno}: {error.msg}."
        if isinstance(error, NotImplementedError):
            return f"Your code is not written yet{location}."
        summary = shorten_text("".join(traceback.format_exception_only(error)))
        return f"Your code crashed{location}. {summary}"

    def _format_location(self, stack: traceback.StackSummary) -> str:
        line_numbers = [frame.lineno for frame in stack if frame.filename == self._file]
        return f" at line {line_numbers[-1]}" if line_numbers else ""

    def _abort_call(self, _signal: int, frame: FrameType | None) -> None:
        """Exit immediately, because a bare `except:` would catch any exception."""
        location = self._format_location(traceback.extract_stack(frame))
        self._send_message({"timeout": f"Your code never ended, and was stopped{location}."})
        os._exit(1)


def _encode_repr(value: object) -> dict[str, str]:
    return {"$repr": repr(value)}


if __name__ == "__main__":
    _Worker().serve_requests()
