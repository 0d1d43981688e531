import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from react_agent import ToolError, tools
from react_agent.tools.builtin import process
from react_agent.tools.builtin.code import build_sandbox_command
from react_agent.tools.builtin.workdir import Workdir
from tests.support.commands import get_observations
from tests.support.mock_server import make_call


@pytest.fixture
def run_code():
    if not build_sandbox_command(Workdir("."), allow_network=False):
        pytest.skip("bubblewrap does not work here")
    return tools.make_run_code(".")


def test_run_code_retries_after_error_and_writes_file(cli, model, mode, run_code):
    code = "open('rocket.svg', 'w').write('<svg><polygon points=\"5,0 0,20 10,20\"/></svg>')"
    model.script = [
        make_call("run_code", code=code[:-1]),
        make_call("run_code", code=code),
        "Drawn.",
    ]
    question = "Draw a rocket and save it to rocket.svg"
    failed, fixed = get_observations(
        cli("ask", question, "-T", "run_code", "-y", "--mode", mode, "--json")
    )
    assert failed.startswith("Exit code 1.") and "SyntaxError" in failed
    assert fixed.startswith("Exit code 0.")
    assert "polygon" in Path("rocket.svg").read_text()


def test_sandbox_exposes_only_workdir(run_code, tmp_path, monkeypatch, serve):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    (tmp_path / "secret").write_text("hunter2")
    output = run_code(f"env; cat {tmp_path}/secret /proc/*/environ; touch /x /usr/x ok; ls ~", "sh")
    assert "hunter2" not in output
    assert output.count("Read-only file system") == 2
    assert Path("ok").exists()
    connect = f"import socket; socket.create_connection(('127.0.0.1', {serve(None).server_port}))"
    assert run_code(connect).startswith("Exit code 1")
    assert tools.make_run_code(".", allow_network=True)(connect).startswith("Exit code 0")


def test_sandbox_works_if_python_prefix_is_symlink(run_code, tmp_path, monkeypatch):
    (prefix := tmp_path / "python").symlink_to(sys.base_prefix)
    monkeypatch.setattr(sys, "base_prefix", str(prefix))
    assert "in a sandbox" in run_code.confirm("").question
    assert run_code("import decimal; print(decimal.Decimal(7))") == "Exit code 0.\n7"


def test_dot_files_are_masked_if_workdir_is_home(run_code, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path(".ssh").mkdir()
    for name in (".ssh/id", ".netrc"):
        Path(name).write_text("hunter2")
        assert "hunter2" not in tools.make_run_code(".")(f"cat {name}", "sh")
        with pytest.raises(ToolError, match="off limits"):
            tools.file_tools(".")[0](name)
    assert not tools.make_run_code(".").confirm("").needs_person


def test_limits_apply_and_child_processes_are_killed(run_code):
    assert "MemoryError" in run_code("x = bytearray(2**31)")
    assert run_code("while True: print('x' * 999)").startswith("Stopped for printing")
    marker = f"{os.getpid()}.5"
    slow = tools.make_run_code(".", seconds=1)(f"setsid sleep {marker} & sleep {marker}", "sh")
    assert "time limit" in slow
    assert marker not in subprocess.run(
        "cat /proc/[0-9]*/cmdline", shell=True, capture_output=True
    ).stdout.decode(errors="replace")


def test_yes_flag_does_not_approve_unsandboxed_code(cli, model):
    model.script = [make_call("run_code", code="open('ran', 'w')"), "No."]
    result = cli("ask", "?", "-T", "run_code", "--yes", env={"PATH": "/nowhere"})
    assert "WITHOUT a sandbox" in result.stderr
    assert not Path("ran").exists()


def test_secrets_created_after_first_call_are_masked(run_code, request):
    run_code("")
    request.getfixturevalue("secret_files")
    output = run_code("grep -R PASSWORD .; cp .env copy; cat copy; echo > .env; rm -r .aws", "sh")
    assert ".env.example:PASSWORD=" in output and "hunter2" not in output
    assert Path(".env").read_text() == Path(".aws/config").read_text() == "PASSWORD=hunter2"


def test_process_timeout_works_without_posix_apis(monkeypatch):
    monkeypatch.setattr(process, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.delattr(os, "killpg")
    command = [process.PYTHON, "-uc", "print(1); import time; time.sleep(600)"]
    assert process.apply_limits(command) == command
    assert process.ProcessManager().run(command, seconds=0.5).stopped_for == "time"


def test_import_error_adds_hint(run_code):
    assert run_code("import no_such_package").endswith("without that import.]")
    assert "import" not in run_code("1 / 0")
