"""Each slow operation here blocks until the expected text is on stderr, so no test is timed."""

import io
import re
import sys
import threading
import time
from pathlib import Path

import docx
import pytest

from react_agent import Agent
from react_agent.cli.config import RunConfig
from react_agent.cli.session import ChatSession, SessionOptions
from react_agent.display import console, progress
from react_agent.documents import Document, load_bytes
from react_agent.models import providers
from react_agent.models.scripted import Scripted
from react_agent.store import RunStore
from react_agent.utils.progress import Progress, progress_listener, report_progress
from tests.support.mock_server import MockResponse, format_chunk, make_call
from tests.support.pdfs import pdf


class RecordedStderr(io.StringIO):
    is_terminal = False

    def isatty(self):
        return self.is_terminal

    def wait_for_text(self, text, timeout=10):
        deadline = time.monotonic() + timeout
        while text not in self.getvalue() and time.monotonic() < deadline:
            time.sleep(0.005)
        return text in self.getvalue()


@pytest.fixture
def record_stderr(monkeypatch):
    """pytest replaces sys.stderr after the fixtures run, so the test calls this."""
    for name in ("REDRAW_SECONDS", "FIRST_LINE_SECONDS", "LINE_INTERVAL_SECONDS"):
        monkeypatch.setattr(progress, name, 0.01)
    monkeypatch.setenv("TERM", "xterm")

    def replace_stderr(is_terminal=False):
        monkeypatch.setattr(sys, "stderr", stderr := RecordedStderr())
        stderr.is_terminal = is_terminal
        return stderr

    return replace_stderr


@pytest.fixture
def create_session(monkeypatch):
    def create(agent, **options):
        monkeypatch.setattr("react_agent.cli.session._build_session_agent", lambda *_: agent)
        return ChatSession(RunConfig(), SessionOptions(**options))

    return create


@pytest.mark.parametrize(
    ("is_terminal", "expected"),
    [(False, "Copying: 500 of 2,000 MB ("), (True, "Copying [###---------] 500 of 2,000 MB (")],
)
def test_only_a_terminal_gets_a_bar(record_stderr, is_terminal, expected):
    stderr = record_stderr(is_terminal)
    with progress.show_progress("Starting"):
        report_progress("Copying", 500, 2000, "MB")
        assert stderr.wait_for_text(expected)
    assert stderr.getvalue().endswith("\r\x1b[K" if is_terminal else "s)\n")
    assert ("\x1b" in stderr.getvalue()) == is_terminal


def test_terminal_without_colour_gets_plain_lines(record_stderr, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    stderr = record_stderr(is_terminal=True)
    with progress.show_progress("Loading a\x1b[2J\nb"):
        assert stderr.wait_for_text(r"Progress:    Loading a\x1b[2J b (")
    assert "\x1b" not in stderr.getvalue()


def test_remaining_time_excludes_work_done_before_first_report(monkeypatch):
    now = 0
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: now}))
    (display := progress.ProgressDisplay()).start_wait("Starting")
    display.update_progress(Progress("Reading", 1000, 3000, "tokens"))
    now = 60
    display.update_progress(Progress("Reading", 1500, 3000, "tokens"))
    assert display._format_progress() == "Reading: 1,500 of 3,000 tokens (60 s, about 3 min left)"


def test_task_count_hides_reports_from_inside_tasks(record_stderr):
    stderr = record_stderr()
    with progress.show_progress("Starting") as display:
        display.count_tasks("Asking", 1, 6, "runs")
        report_progress("Writing", 9, unit="characters")
        assert stderr.wait_for_text("Asking: 1 of 6 runs")


def test_prompt_is_not_overwritten(record_stderr, monkeypatch):
    stderr = record_stderr(is_terminal=True)

    class SlowUser(RecordedStderr):
        is_terminal = True

        def readline(self):
            time.sleep(0.1)
            return stderr.getvalue()

    monkeypatch.setattr(sys, "stdin", SlowUser())
    with progress.show_progress("Working"):
        assert stderr.wait_for_text("Working")
        assert console.read_line("Allow? ").endswith("\r\x1b[K\x1b[1mAllow? \x1b[0m")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_each_wait_of_a_run_is_named_and_not_saved(
    record_stderr, create_session, model, monkeypatch, is_terminal
):
    stderr = record_stderr(is_terminal)

    def load_slowly(_):
        assert stderr.wait_for_text("Loading the documents")
        return Document("a", "b")

    def count_stock() -> bool:
        """Count the stock."""
        return stderr.wait_for_text("Running count_stock (")

    def iter_chunks():
        yield format_chunk({}, prompt_progress={"total": 3000, "cache": 0, "processed": 512})
        stderr.wait_for_text("512 of 3,000 tokens")
        yield format_chunk({"reasoning_content": "Hmm."})
        stderr.wait_for_text("Writing: 4 characters")
        yield format_chunk({"content": "Answer: Yes."}, "stop")

    monkeypatch.setattr("react_agent.documents.load", load_slowly)
    model.script = [make_call("count_stock"), MockResponse(iter_chunks())]
    session = create_session(Agent("m", model.base_url, tools=[count_stock]), files=("a",))
    assert session.ask("?") == 0
    pattern = r"Running count_stock.*True.*Reading the prompt.*512 of 3,000 tokens.*4 characters"
    assert re.search(pattern, stderr.getvalue(), re.DOTALL)
    assert not re.search("Running|Reading the|Waiting", str(RunStore().load().to_dict()))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_quiet_shows_no_progress(record_stderr, create_session, is_terminal):
    stderr = record_stderr(is_terminal)

    def wait_briefly() -> None:
        """Wait."""
        time.sleep(0.1)

    agent = Agent(Scripted("Action: wait_briefly: {}", "Answer: Yes."), tools=[wait_briefly])
    assert create_session(agent, quiet=True).ask("?") == 0
    assert RunStore().load().answer == "Yes."
    assert stderr.getvalue() == ""


def test_thread_ends_with_the_block():
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), progress.show_progress("Working"):
        raise KeyboardInterrupt
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("provider", [providers.LLAMA_CPP, providers.VLLM, providers.UNKNOWN])
def test_return_progress_is_sent_only_to_llama_cpp_for_a_listener(model, provider):
    agent = Agent("m", model.base_url)
    agent.run("?")
    agent.model._set_provider(provider)
    agent.run("?")
    with progress_listener.set(lambda _: None):
        run = agent.run("?")
    is_sent = ["return_progress" in request for request in model.requests]
    assert is_sent == [False, False, provider is providers.LLAMA_CPP]
    assert "return_progress" not in str(run.to_dict())


def test_pdf_and_word_file_report_their_parts():
    word_file, document = io.BytesIO(), docx.Document()
    document.add_paragraph("Tea")
    document.save(word_file)
    with progress_listener.set((reports := []).append):
        load_bytes("a.docx", word_file.getvalue())
        assert reports[-1].unit == "paragraphs"
        load_bytes("a.pdf", pdf(*["Tea"] * 3))
    assert reports[-1] == ("Loading a.pdf", 2, 3, "pages")


def test_table_reports_its_columns():
    with progress_listener.set((reports := []).append):
        load_bytes(str(Path("data", "sales.csv")), b"item,price\ntea,2\njam,3\n")
    assert reports[0].activity == "Loading sales.csv"
    assert reports[-1][1:] == (1, 2, "columns")
