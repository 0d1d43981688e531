import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import COMMAND


@pytest.fixture
def start_with_open_pipe(cli, closing):
    """Start the command. Return the process, and the open write end of its stdin."""

    def start(*arguments, is_blocking=True):
        read_fd, write_fd = os.pipe()
        os.set_blocking(read_fd, is_blocking)
        process = subprocess.Popen(
            [*COMMAND, *arguments],
            stdin=read_fd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        os.close(read_fd)
        return closing(process), closing(os.fdopen(write_fd, "wb", buffering=0))

    return start


@pytest.mark.parametrize(("flags", "data"), [(["--max-seconds", "0.2"], b""), ([], b"partial")])
def test_open_pipe_stops_at_max_seconds(start_with_open_pipe, model, monkeypatch, flags, data):
    monkeypatch.setenv("REACT_AGENT_MAX_SECONDS", "900" if flags else "0.2")
    process, pipe = start_with_open_pipe("ask", "hi", *flags)
    pipe.write(data)
    stderr = process.communicate(timeout=60)[1]
    assert (process.returncode, model.requests) == (3, [])
    assert "Waiting for stdin" in stderr
    assert "still open after 0.2 s" in stderr


@pytest.mark.parametrize(("flags", "is_blocking"), [([], True), (["--max-seconds", "1e30"], False)])
def test_slow_pipe_is_announced_and_read_whole(start_with_open_pipe, model, flags, is_blocking):
    process, pipe = start_with_open_pipe("ask", "-q", "When?", *flags, is_blocking=is_blocking)
    pipe.write(b"On ")
    assert "Waiting for stdin" in process.stderr.readline()
    pipe.write(b"Friday")
    pipe.close()
    assert process.communicate(timeout=60)[0] == "Hello\n"
    assert "On Friday" in json.dumps(model.requests[-1])


def test_piped_chat_answers_before_stdin_closes(start_with_open_pipe):
    process, pipe = start_with_open_pipe("chat")
    pipe.write(b"Hi\n")
    assert process.stdout.readline() == "Hello\n"


def test_nohup_from_a_terminal(cli):
    pexpect = pytest.importorskip("pexpect")
    assert (
        pexpect.run(shlex.join(["nohup", *COMMAND, "ask", "-q", "hi"]), withexitstatus=True)[1] == 0
    )
    assert Path("nohup.out").read_text() == "Hello\n"


def test_chat_takes_write_only_stdin_as_empty(cli):
    with Path(os.devnull).open("w") as write_only:
        assert subprocess.run([*COMMAND, "chat"], stdin=write_only).returncode == 0


@pytest.mark.parametrize("arguments", [["-f", "-"], ["-f", "/dev/fd/0"], ["-"]])
def test_named_stdin_must_not_be_empty(cli, model, arguments):
    result = cli("ask", "Sum this up", *arguments, stdin="\n")
    assert (result.returncode, "stdin is empty" in result.stderr, model.requests) == (2, True, [])


def test_reading_unnamed_stdin_is_reported_even_when_quiet(cli):
    assert "Read 10 bytes from stdin" in cli("ask", "-q", "one", stdin="two\nthree\n").stderr
    assert cli("ask", "-q", "-f", "-", "one", stdin="two\nthree\n").stderr == ""


def test_argument_in_a_legacy_encoding_is_decoded(cli):
    argument = os.fsdecode("Où est le café?".encode("cp1252"))
    assert json.loads(cli("ask", "--json", argument).stdout)["question"] == "Où est le café?"
