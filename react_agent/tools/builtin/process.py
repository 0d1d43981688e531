"""Run a child process with limits on time, memory and output, then kill its process group."""

import atexit
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_MEMORY_BYTES = 2**30  # for each process
MAX_FILE_BYTES = 2**28
MAX_CPU_SECONDS = 600  # terminates a child that was orphaned by a kill
MAX_OUTPUT_BYTES = 1_000_000
PYTHON = os.path.realpath(sys.executable)  # the interpreter itself, not a venv's symlink to it

_LAUNCHER_SOURCE = """
import contextlib, os, resource, sys
for name, limit in zip(("AS", "FSIZE", "NPROC", "CPU", "CORE"), map(int, sys.argv[1:6])):
    with contextlib.suppress(ValueError, OSError):
        limit >= 0 and resource.setrlimit(getattr(resource, "RLIMIT_" + name), (limit, limit))
os.execv(sys.argv[6], sys.argv[6:])
"""


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    output: str
    stopped_for: str = ""  # "time" or "output"


def apply_limits(command: Sequence[str], max_processes: int = -1) -> list[str]:
    """Wrap `command` in a launcher that sets rlimits, since preexec_fn is not thread-safe."""
    if sys.platform == "win32":  # Windows has no rlimits.
        return list(command)
    limits = (MAX_MEMORY_BYTES, MAX_FILE_BYTES, max_processes, MAX_CPU_SECONDS, 0)
    return [PYTHON, "-I", "-S", "-c", _LAUNCHER_SOURCE, *map(str, limits), *command]


class ProcessManager:
    def __init__(self) -> None:
        self._group_ids: set[int] = set()
        atexit.register(self.kill_all)

    def kill_all(self) -> None:
        for group_id in list(self._group_ids):
            _kill_group(group_id)

    def run(
        self,
        command: Sequence[str],
        seconds: float,
        environment: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> Outcome:
        child = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=cwd,
            start_new_session=True,
        )
        self._group_ids.add(child.pid)
        output = bytearray()
        reader = threading.Thread(target=_collect_output, args=(child, output), daemon=True)
        reader.start()
        stopped_for = ""
        try:
            child.wait(seconds)
        except subprocess.TimeoutExpired:
            stopped_for = "time"
        finally:
            _kill_group(child.pid)
            self._group_ids.discard(child.pid)
        reader.join(1)
        text = output.decode(errors="replace")
        return Outcome(
            child.wait(), text, "output" if len(output) > MAX_OUTPUT_BYTES else stopped_for
        )


def _collect_output(child: subprocess.Popen[bytes], output: bytearray) -> None:
    assert child.stdout
    with child.stdout as pipe:
        while chunk := os.read(pipe.fileno(), 65536):
            output += chunk
            if len(output) > MAX_OUTPUT_BYTES:
                _kill_group(child.pid)
                break


def _kill_group(group_id: int) -> None:
    if sys.platform == "win32":  # Windows has no process groups, so only the child is killed.
        with suppress(OSError):
            os.kill(group_id, signal.SIGTERM)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group_id, signal.SIGKILL)
