import csv
import stat
from pathlib import Path

import pytest

from react_agent.evaluation import write_csv
from tests.support import FORMATS
from tests.support.logs import build_row, write_log


def test_csv_cells_are_escaped_against_formulas():
    answers = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-7.5", "a;=1", 'é "x"\ny']
    write_log("a.jsonl", [build_row(n, "=b", True, answer=text) for n, text in enumerate(answers)])
    write_csv("a.jsonl", "a.csv")
    write_csv("a.jsonl", "a.csv")  # An earlier export may be replaced.
    with Path("a.csv").open(encoding="utf-8-sig", newline="") as file:
        lines = list(csv.DictReader(file))
    assert [line["answer"] for line in lines] == [f"'{text}" for text in answers[:6]] + answers[6:]
    assert {(line["column"], line["correct"]) for line in lines} == {("'=b", "1")}


@pytest.mark.parametrize("flag", ["--report", "--csv", "--out"])
def test_unrelated_file_is_not_overwritten(cli, model, flag):
    Path("q.jsonl").write_text(text := '{"question": "<title>react-agent: ?", "answer": "a"}')
    commands = [["eval", "q.jsonl"], ["report", FORMATS / "log-1.jsonl"]]
    for command in commands[:1] if flag == "--out" else commands:
        assert cli(*command, flag, "q.jsonl").returncode == 1
    assert (Path("q.jsonl").read_text(), model.requests) == (text, [])


def test_default_report_path_gets_suffix_if_file_exists(cli):
    Path("index.html").write_text("<title>My site</title>")
    for _ in range(2):
        assert "index-1.html" in cli("compare", "--limit", "1", "--out", "index.jsonl").stderr
    assert Path("index.html").read_text() == "<title>My site</title>"


def test_merged_exports_inherit_log_permissions(cli):
    write_log("a.jsonl", [build_row(n, "text", True) for n in range(8)]).chmod(0o600)
    write_log("b.jsonl", [build_row(n, "text", False) for n in range(8)])
    stdout = cli("report", "a.jsonl", "b.jsonl", "--csv", "all.csv", "--report", "all.html").stdout
    assert stdout.startswith("text (a) beat text (b) by 100 points")
    assert len(Path("all.csv").read_text("utf-8").splitlines()) == 17
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path().glob("all.*")} == {0o600}


@pytest.mark.parametrize(
    ("threshold", "planned", "code"), [(0.9, 10, 0), (0.91, 10, 4), (0.5, 11, 1)]
)
def test_fail_under_requires_complete_log_and_threshold(cli, threshold, planned, code):
    write_log("a.jsonl", [build_row(n, "text", n > 0) for n in range(10)], planned=planned)
    assert cli("report", "a.jsonl", "--fail-under", threshold).returncode == code


def test_fail_under_excludes_bare_model(cli, model):
    Path("q.csv").write_text("question,answer\nIs it?,yes")
    model.script = [lambda request: "Yes." if len(request["messages"]) > 1 else "No."]
    assert cli("compare", "q.csv", "--fail-under", "1").returncode == 0
    model.script = ["No."]
    failed = cli("compare", "q.csv", "--fail-under", "1")
    assert failed.returncode == 4 and "native scored 0.0%, which is under 100.0%" in failed.stderr
