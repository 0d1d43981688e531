import shutil
from dataclasses import replace

import pytest

from react_agent import lessons
from react_agent.events import Reply
from react_agent.lessons import recordings
from react_agent.lessons.record import record
from react_agent.lessons.script import RECORDED_LESSONS
from react_agent.models import Scripted
from react_agent.protocols import TextProtocol, preamble

LOOKUP = "Action: wikipedia: Tungsten\nPAUSE"


@pytest.mark.parametrize("name", RECORDED_LESSONS)
def test_the_recording_is_what_todays_code_would_lead_to(name):
    assert not recordings.stale_parts(name), f"Run: python -m react_agent.lessons.record {name}"


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """A copy of the recordings, with `lookup` just recorded from a scripted model."""
    monkeypatch.setattr(recordings, "FILE", shutil.copy(recordings.FILE, tmp_path / "copy.json"))
    record(["lookup"], Scripted(f"Thought: Look.\n{LOOKUP}\nObservation: 1", "Answer: 74"))
    assert recordings.stale_parts("lookup") == set()


def test_a_recording_plays_back_whole_and_names_its_model(fresh):
    (run,) = lessons.recorded_runs("lookup")
    assert (run.answer, run.only(Reply)[0].discarded) == ("74", "\nObservation: 1")
    assert lessons.build_story("lookup").credit == "Recorded from scripted."


def test_a_failed_recording_keeps_the_old_one(fresh):
    before = recordings.load()
    with pytest.raises(SystemExit, match="keeps its old recording"):
        record(["lookup"], Scripted(LOOKUP))
    assert recordings.load() == before


def test_another_prompt_makes_it_stale(fresh, monkeypatch):
    monkeypatch.setattr(preamble, "read_prompt_file", lambda _: "Use $tools.")
    assert recordings.stale_parts("lookup") == {"prompt"}


def test_another_reading_makes_it_stale(fresh, monkeypatch):
    read = TextProtocol.read
    monkeypatch.setattr(TextProtocol, "read", lambda *given: replace(read(*given), thought=""))
    assert recordings.stale_parts("lookup") == {"parsing"}


def test_another_tool_result_makes_it_stale(fresh, monkeypatch):
    monkeypatch.setitem(lessons.LESSONS["lookup"].scenes[0].pages, "Tungsten", "A metal.")
    assert "tool results" in recordings.stale_parts("lookup")
