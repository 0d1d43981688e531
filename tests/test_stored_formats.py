"""Every field of a file in each released format is still there after loading.

Loading ignores unknown keys, so without these tests a renamed field would lose data silently.
The files were written by the releases themselves. Never edit them.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from react_agent import Run
from react_agent.evaluation import read_log, read_rows, summarise
from react_agent.store import RunStore
from tests.support import FORMATS


def assert_contains(actual, expected, path="$"):
    """`actual` has every value of `expected`. Objects may have gained keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def read_json_lines(name):
    return [json.loads(line) for line in (FORMATS / name).read_text("utf-8").splitlines()]


def restore_database(home, name, query):
    script = (FORMATS / name).read_text("utf-8").replace("/srv/shop", str(Path.cwd()))
    with closing(sqlite3.connect(home / "runs.db")) as database:
        database.executescript(script)
        return database.execute(query).fetchall()


def export_runs():
    return [RunStore().load(run.id).to_dict() for run in reversed(RunStore().recent())]


@pytest.mark.parametrize("name", ["runs-1.sql", "chats-1.sql"])
def test_saved_runs_format_1(home, name):
    rows = restore_database(home, name, "SELECT event FROM events ORDER BY run, position")
    events = [event for run in export_runs() for event in run["events"]]
    assert_contains(events, [json.loads(text) for (text,) in rows])


def test_saved_runs_format_2(home):
    rows = restore_database(home, "runs-2.sql", "SELECT id, started, question, status FROM runs")
    assert_contains(export_runs(), read_json_lines("runs-2.export.jsonl"))
    listed = [(run.id, run.started, run.question, run.status) for run in RunStore().recent()]
    assert listed == rows[::-1]


def test_conversation_saved_in_format_2_continues_with_its_flags(home, cli, model):
    restore_database(home, "runs-2.sql", "SELECT 1")
    Path("shop.py").write_text(
        'def stock(item: str) -> int:\n    """Count an item."""\n    return 6\n'
    )
    result = cli("ask", "-c", "Sure?", "--base-url", model.base_url)
    assert result.returncode == 0, result.stderr
    system, *messages = (message["content"] for message in model.requests[-1]["messages"])
    assert "Be brief." in system
    assert "stock" in system
    assert "calculate" not in system
    expected = [
        "How many kettles?",
        "kettle",
        "6",
        "There are 6.",
        "Twice that?",
        "Twelve.",
        "Sure?",
    ]
    assert all(text in message for text, message in zip(expected, messages, strict=True))


@pytest.mark.parametrize(
    ("name", "right_counts"),
    [
        ("log-1.jsonl", {"text": 1, "native": 1, "bare": 0}),
        ("log-2.jsonl", {"text": 2, "native": 3}),
    ],
)
def test_evaluation_log(name, right_counts):
    stored_header, *stored_rows = read_json_lines(name)
    header, results = read_log(FORMATS / name)
    rows = list(read_rows(results))
    if stored_header["version"] > 1:  # the settings of format 1 are converted to columns
        assert_contains(header["settings"], stored_header["settings"])
    assert_contains([dict(row) for row in rows], stored_rows)
    for row in stored_rows:
        assert_contains(Run.from_events(row["events"]).to_dict()["events"], row["events"])
    summary = summarise(header["settings"], results)
    assert {metrics.name: metrics.right for metrics in summary.overall} == right_counts
