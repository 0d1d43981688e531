"""The `run_code` tool, and the bubblewrap sandbox that confines it to the working directory."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from react_agent.errors import ReactAgentError, ToolError
from react_agent.tools.builtin.process import PYTHON, ProcessManager, apply_limits
from react_agent.tools.builtin.workdir import Secrets, Workdir
from react_agent.tools.definition import Approval, Tool

TIMEOUT_SECONDS = 30.0
MAX_CODE_BYTES = 100_000
MAX_PROCESSES = 128
EXCERPT_LENGTH = 3000  # characters from each end of a long output
ENVIRONMENT = {
    "PATH": f"{Path(PYTHON).parent}:/usr/local/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
}

_MISSING_PACKAGE_HINT = "[Do not install packages. Write it again without that import.]"
_INTERPRETERS = {"python": [PYTHON, "-u", "-B", "-s", "-c"], "sh": ["/bin/sh", "-c"]}

_ISOLATION_FLAGS = """--unshare-all --unshare-user --disable-userns --cap-drop ALL
    --uid 65534 --gid 65534 --die-with-parent --new-session
    --proc /proc --dev /dev --size 268435456 --tmpfs /tmp"""
SYSTEM_PATHS = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_NETWORK_PATHS = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs")
MAX_MASKED_PATHS = 1000  # bubblewrap takes 9,000 arguments at most


def make_run_code(
    workdir: str | Path = ".", allow_network: bool = False, seconds: float = TIMEOUT_SECONDS
) -> Tool:
    if os.name != "posix":
        raise ReactAgentError("run_code needs Linux or macOS. On Windows, use WSL.")
    directory, process_manager = Workdir(workdir), ProcessManager()
    get_sandbox_command = cache(lambda: build_sandbox_command(directory, allow_network))

    def run_code(code: str, language: Literal["python", "sh"] = "python") -> str:
        """Run a program, with only the standard library, and get its exit code and output."""
        if len(code.encode()) > MAX_CODE_BYTES:
            raise ToolError(f"The program is over {MAX_CODE_BYTES} bytes. Write a shorter one.")
        # Outside a sandbox RLIMIT_NPROC would count all of the user's processes.
        command = apply_limits(
            [*_INTERPRETERS[language], code], MAX_PROCESSES if get_sandbox_command() else -1
        )
        prefix = (
            [*get_sandbox_command(), *_build_mask_options(directory)]
            if get_sandbox_command()
            else []
        )
        with tempfile.TemporaryDirectory() as temporary_home:
            environment = ENVIRONMENT | ({} if prefix else {"HOME": temporary_home})
            outcome = process_manager.run([*prefix, *command], seconds, environment, directory.root)
        status = {
            "time": f"Stopped after {seconds:g} s, the time limit.",
            "output": "Stopped for printing too much.",
            "": f"Exit code {outcome.exit_code}.",
        }[outcome.stopped_for]
        output = outcome.output.rstrip() or "(It printed nothing.)"
        if len(output) > 2 * EXCERPT_LENGTH:  # A traceback is at the end.
            output = f"{output[:EXCERPT_LENGTH]}\n[output cut]\n{output[-EXCERPT_LENGTH:]}"
        lacks_package = output.rpartition("\n")[2].startswith("ModuleNotFoundError")
        return f"{status}\n{output}" + f"\n{_MISSING_PACKAGE_HINT}" * lacks_package

    def confirm_run(code: str, language: str = "python") -> Approval:
        if get_sandbox_command():
            network = "with" if allow_network else "with no"
            return Approval(f"Run this {language} code in a sandbox {network} network?", code)
        question = f"Run this {language} code WITHOUT a sandbox (bubblewrap does not work here)?"
        return Approval(question, code, needs_person=True)

    return Tool(
        run_code,
        multiline=["code"],
        timeout=seconds + 10,
        confirm=confirm_run,
        cancel=process_manager.kill_all,
    )


def build_sandbox_command(
    workdir: Workdir | None, allow_network: bool, read_only_paths: Iterable[Path] = ()
) -> list[str]:
    """Return the bubblewrap prefix for a command, or [] if bubblewrap is unusable.

    Without `workdir`, the command can write only to its private /tmp, and starts there.
    """
    if not (bwrap := shutil.which("bwrap")):
        return []
    # If the prefix is a symlink, PYTHON finds its library under the target.
    prefixes = dict.fromkeys((sys.base_prefix, os.path.realpath(sys.base_prefix)))
    python_paths = (PYTHON, *(f"{path}/{name}" for path in prefixes for name in ("lib", "lib64")))
    command = [bwrap, *_ISOLATION_FLAGS.split(), *(["--share-net"] if allow_network else [])]
    network_paths = _NETWORK_PATHS if allow_network else ()
    for path in (*SYSTEM_PATHS, *python_paths, *network_paths, *map(str, read_only_paths)):
        command += ["--ro-bind-try", path, path]
    command += ["--bind", str(workdir.root), "/box"] if workdir else []
    command += [
        "--chdir",
        "/box" if workdir else "/tmp",
        "--remount-ro",
        "/dev",
        "--remount-ro",
        "/",
    ]
    # Some systems disable the user namespaces that bubblewrap needs.
    probe = subprocess.run(
        [*command, PYTHON, "-I", "-S", "-c", ""], capture_output=True, check=False
    )
    return command if probe.returncode == 0 else []


def _build_mask_options(workdir: Workdir) -> list[str]:
    """Return bubblewrap options that mask the current private and secret paths."""
    paths = {*workdir.list_private_paths(), *Secrets(workdir).list_paths()}
    outermost = [path for path in paths if paths.isdisjoint(path.parents)]
    if len(outermost) > MAX_MASKED_PATHS:
        raise ToolError(
            f"The work folder has over {MAX_MASKED_PATHS} files that may hold secrets, "
            "too many to hide. Tell the user to choose a smaller --workdir."
        )
    options = []
    for path in outermost:
        mount_point = f"/box/{workdir.format_path(path)}"
        mount = (
            ["--tmpfs", mount_point, "--remount-ro"]
            if path.is_dir()
            else ["--ro-bind", "/dev/null"]
        )
        options += [*mount, mount_point]
    return options
