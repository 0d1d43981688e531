"""Load the user's tools from a Python file."""

import asyncio
import contextvars
import copy
import gc
import importlib.util
import inspect
import sqlite3
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial, wraps
from importlib.machinery import SourceFileLoader
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from react_agent.errors import ReactAgentError
from react_agent.tools.definition import Tool
from react_agent.tools.observations import MAX_RESULT_CHARACTERS, get_error_message
from react_agent.utils.text import shorten_text


class _DedicatedThread:
    """One daemon thread that runs calls in order, for objects with thread affinity."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def run_function[T](self, function: Callable[[], T]) -> T:
        """Block until `function` has run on the thread, and return its result."""
        if threading.current_thread() is self._thread:
            return function()
        with self._lock:
            if not (self._thread and self._thread.is_alive()):  # on first use, or after a fork
                self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
                self._thread = threading.Thread(target=self._run_jobs, daemon=True)
                self._thread.start()
        future: Future[T] = Future()
        self._jobs.put((future, partial(contextvars.copy_context().run, function)))
        return future.result()

    def _run_jobs(self) -> None:
        while True:
            future, function = self._jobs.get()
            try:
                future.set_result(function())
            except BaseException as error:  # SystemExit must reach the caller, not end the thread
                future.set_exception(error)


# An SQLite connection works only on the thread that opened it. Files can import one connection
# from a common module, so all are loaded on one thread.
_loader_thread = _DedicatedThread()
_get_event_loop = cache(asyncio.new_event_loop)


def load_module(file: str | Path) -> ModuleType:
    path = Path(file).resolve()
    name = f"react_agent_functions_{path.stem}"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for imports of sibling modules
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join(
            [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)][-1:]
        )
        cause = f"{type(error).__name__}: {shorten_text(get_error_message(error))}"
        raise ReactAgentError(f"{file}{line} failed to load ({cause}). Fix it.") from None
    return module


def load_functions(file: str | Path) -> list[Tool]:
    """Run the file, and make a tool of each public function that it defines."""
    module = _loader_thread.run_function(lambda: load_module(file))
    name = module.__name__
    public_names = getattr(
        module, "__all__", [key for key in vars(module) if not key.startswith("_")]
    )
    tools = [
        value if isinstance(value, Tool) else Tool(value, name=key)
        for key, value in vars(module).items()
        if key in public_names and (isinstance(value, Tool) or _is_defined_in(name, value))
    ]
    if not tools:
        raise ReactAgentError(f"{file} defines no public function. Add one, with a docstring.")
    if _loader_thread.run_function(_has_sqlite_connection):
        return [_pin_tool(tool, name) for tool in dict.fromkeys(tools)]
    return tools


def _is_defined_in(module: str, value: object) -> bool:
    function = inspect.unwrap(value) if callable(value) else None  # through @cache and the like
    return inspect.isfunction(function) and function.__module__ == module


def _has_sqlite_connection() -> bool:
    """Whether any open connection, however it is stored, is usable on the current thread."""
    for instance in gc.get_objects():
        if issubclass(type(instance), sqlite3.Connection):
            with suppress(sqlite3.ProgrammingError):
                instance.cursor().close()
                return True
    return False


def _pin_tool(tool: Tool, module: str) -> Tool:
    """Return a copy of `tool` whose calls run on the loader thread, one at a time."""
    if tool.is_async and not _is_defined_in(module, tool.function):
        return tool  # such as Agent.as_tool, which must be cancelled with its caller
    tool.require_usable()  # caches the schema of the original function
    pinned = copy.copy(tool)
    pinned.function, pinned.is_async = _pin_function(tool.function), False
    pinned.confirm = _pin_function(tool.confirm) if tool.confirm else None
    return pinned


def _pin_function(function: Callable[..., Any]) -> Callable[..., Any]:
    def evaluate_call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if inspect.isawaitable(result):
            result = _get_event_loop().run_until_complete(result)
        # A cursor or generator runs its query as it is consumed.
        is_lazy = isinstance(result, Iterator)
        return list(islice(result, MAX_RESULT_CHARACTERS)) if is_lazy else result

    @wraps(function)
    def call_on_thread(*args: Any, **kwargs: Any) -> Any:
        return _loader_thread.run_function(lambda: evaluate_call(*args, **kwargs))

    return call_on_thread
