"""Check a submission. Its code runs in a worker, and the checks here, out of that code's reach."""

import json
import os
import pickle
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import react_agent
from react_agent.errors import ReactAgentError
from react_agent.exercises import Exercise, worker
from react_agent.exercises.checks import CHECKS, Check
from react_agent.exercises.fakes import CheckFailed, assert_true
from react_agent.exercises.submissions import Submission
from react_agent.tools.builtin.code import ENVIRONMENT, MAX_PROCESSES, build_sandbox_command
from react_agent.tools.builtin.process import PYTHON, Outcome, ProcessManager, apply_limits
from react_agent.utils.text import read_text_file, shorten_text

TIMEOUT_SECONDS = 30.0  # wall time for all checks, which stops blocked code
MAX_CALLBACKS = 100  # calls to the model and the tools, per call of the student's function
MAX_MESSAGE_BYTES = 1_000_000

_LOOP_HINT = "Look for an endless loop. Does each round call the model, or move on a line?"


@dataclass(frozen=True)
class CheckResult:
    title: str
    hint: str
    failure: str  # empty if the check passed
    output: str = ""  # what the student's code printed


@dataclass(frozen=True)
class CheckReport:
    results: list[CheckResult]  # fewer than `check_count` if the worker ended early
    check_count: int
    error: str = ""  # why the submission was not run

    @property
    def passed_count(self) -> int:
        return sum(not result.failure for result in self.results)

    @property
    def first_failure(self) -> CheckResult | None:
        return next((result for result in self.results if result.failure), None)


def check_submission(exercise: Exercise, submission: Submission, sandbox: bool) -> CheckReport:
    checks = CHECKS[exercise.name]
    if submission.error:
        return CheckReport([], len(checks), submission.error)
    try:
        source = read_text_file(file := submission.file.resolve())
    except ReactAgentError as error:
        return CheckReport([], len(checks), str(error))
    with _start_worker(submission, sandbox) as client:
        load_check = Check(
            "The file loads",
            f"The file must be Python that defines {exercise.function}(), as its starter did.",
            lambda _: client.send_request(
                source=source, file=str(file), function=exercise.function
            ),
        )
        results, offsets = [client.run_check(load_check)], [0]
        if not results[0].failure:
            results = []
            for check in checks:
                if client.is_running:
                    results.append(client.run_check(check))
                    offsets.append(client.call_count + 1)
    return CheckReport(list(_attach_output(results, offsets, client.outcome.result())), len(checks))


def _attach_output(
    results: list[CheckResult], offsets: list[int], outcome: Outcome
) -> Iterator[CheckResult]:
    """`offsets` holds the index of each result's first segment of the output."""
    segments = outcome.output.split(worker.OUTPUT_SEPARATOR)
    ranges = pairwise([*offsets[: len(results)], len(segments)])
    for result, (start, end) in zip(results, ranges, strict=True):
        output = "".join(segments[start:end])
        if outcome.stopped_for == "output" and end >= len(segments):
            # The worker may have reported a broken pipe, or more results, before the kill arrived.
            yield CheckResult(result.title, _LOOP_HINT, _describe_exit(outcome), output)
            return
        yield replace(result, output=output)


@contextmanager
def _start_worker(submission: Submission, sandbox: bool) -> Iterator[_WorkerClient]:
    arguments = ["-P", "-u", "-B", "-m", worker.__name__]
    command, environment = apply_limits([sys.executable, *arguments]), None
    if sandbox:
        # Not all of sys.path, which may include the directory that holds the submissions.
        package = Path(react_agent.__file__).parent
        libraries = [Path(p) for p in sys.path if p.endswith(("site-packages", "dist-packages"))]
        paths = [package, package.with_name("prompts"), *libraries]
        paths += map(Path.resolve, submission.importable_paths)
        if not (prefix := build_sandbox_command(None, allow_network=False, read_only_paths=paths)):
            raise ReactAgentError(
                "--file runs code in a sandbox, and bubblewrap is missing or does not work here. "
                "Install it (Linux only), or pass --no-sandbox to run the code with your rights."
            )
        command = [*prefix, *apply_limits([PYTHON, *arguments], MAX_PROCESSES)]
        python_path = os.pathsep.join(map(str, [package.parent, *libraries]))
        environment = ENVIRONMENT | {"PYTHONPATH": python_path}
    manager, (own_socket, worker_socket) = ProcessManager(), socket.socketpair()
    with own_socket, worker_socket, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(
            manager.run, command, TIMEOUT_SECONDS, environment, stdin=worker_socket.fileno()
        )
        # Unlike close(), this ends a read even if an escaped process still has the descriptor.
        outcome.add_done_callback(lambda _: worker_socket.shutdown(socket.SHUT_RDWR))
        try:
            yield _WorkerClient(own_socket, outcome, manager.kill_all)
        finally:
            manager.kill_all()


class _Repr:
    """An object that JSON cannot carry. It is equal to no expected value."""

    def __init__(self, text: object) -> None:
        self._text = str(text)

    def __repr__(self) -> str:
        return self._text


class _WorkerClient:
    """The checker's end of the protocol in `worker`. Every message from there is untrusted."""

    def __init__(
        self, channel: socket.socket, outcome: Future[Outcome], kill_worker: Callable[[], None]
    ) -> None:
        self._socket, self._reader = channel, channel.makefile("rb")
        self.outcome, self._kill_worker = outcome, kill_worker
        self._callbacks: list[Callable[..., Any]] = []
        self._has_timed_out = False
        self.is_running, self.call_count = True, 0
        if not self._reader.readline():
            cause = outcome.result().output.strip().rpartition("\n")[2] or "it timed out"
            raise ReactAgentError(f"The checker did not start: {cause}. Reinstall react-agent.")

    def run_check(self, check: Check) -> CheckResult:
        try:
            check.run(self._call_function)
        except (CheckFailed, Exception) as error:  # A check can trip over a malformed value.
            message = str(error) if isinstance(error, CheckFailed) else ""
            failure = shorten_text(message.strip() or f"The check failed with {error!r}.", 1000)
            return CheckResult(
                check.title, _LOOP_HINT if self._has_timed_out else check.hint, failure
            )
        return CheckResult(check.title, check.hint, "")

    def _call_function(self, *arguments: Any) -> Any:
        self.call_count += 1
        return self.send_request(arguments=arguments)

    def send_request(self, **message: Any) -> Any:
        """Serve the worker's callbacks until it has a result. Raise CheckFailed if it has none."""
        for callback_count in count():
            match self._exchange_messages(message):
                case {"result": result}:
                    return result
                case {"failure": str(failure)}:
                    raise CheckFailed(failure)
                case {"callback": index, "arguments": arguments, "keywords": keywords}:
                    try:
                        assert_true(
                            callback_count < MAX_CALLBACKS,
                            f"Your code made over {MAX_CALLBACKS} calls. Look for an endless loop.",
                        )
                        message = {"result": self._callbacks[index](*arguments, **keywords)}
                    except (CheckFailed, Exception) as error:
                        message = {"exception": pickle.dumps(error).hex()}
                case {"timeout": str(failure)}:
                    self._has_timed_out, self.is_running = True, False
                    raise CheckFailed(failure)
                case _:
                    self.is_running = False
                    self._kill_worker()
                    raise CheckFailed("Your code sent the checker a malformed or huge value.")

    def _exchange_messages(self, message: dict[str, Any]) -> Any:
        """Return the worker's next message, or None if it is malformed or over the size limit."""
        with suppress(ConnectionError):  # The worker may have left a last message.
            self._socket.sendall(f"{json.dumps(message, default=self._encode_callback)}\n".encode())
        line = b""
        with suppress(ConnectionError):
            line = self._reader.readline(MAX_MESSAGE_BYTES)
        if not line:
            self.is_running = False
            raise CheckFailed(_describe_exit(self.outcome.result()))
        with suppress(ValueError, RecursionError):
            return json.loads(line, object_hook=lambda v: _Repr(v["$repr"]) if "$repr" in v else v)
        return None

    def _encode_callback(self, callback: Callable[..., Any]) -> dict[str, int]:
        self._callbacks.append(callback)
        return {"$index": len(self._callbacks) - 1}


def _describe_exit(outcome: Outcome) -> str:
    return {
        "time": f"Your code was still waiting after {TIMEOUT_SECONDS:g} seconds, and was stopped.",
        "output": "Your code printed without end, and was stopped. Look for an endless loop.",
    }.get(outcome.stopped_for, f"Your code ended Python itself, with status {outcome.exit_code}.")
