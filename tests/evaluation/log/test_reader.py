import pytest

from react_agent import ReactAgentError
from react_agent.evaluation import read_log, read_rows, summarise
from tests.support import FORMATS
from tests.support.logs import build_column, build_row, write_log


def test_format_1_is_converted_to_format_2():
    header, results = read_log(FORMATS / "log-1.jsonl")
    overall = summarise(header["settings"], results).overall
    assert [(m.name, m.right) for m in overall] == [("text", 1), ("native", 1), ("bare", 0)]
    rows = list(read_rows(results))
    assert set(rows[0]) == set(build_row(1, "text", True))
    assert [(r["column"], r["failure"], len(r["events"])) for r in rows] == [
        ("native", "", 6),
        ("text", "", 7),
        ("bare", "wrong answer", 3),
    ]


@pytest.mark.parametrize(
    ("model", "names"), [("big", ["small text", "big text"]), ("small", ["text (a)", "text (b)"])]
)
def test_columns_of_several_logs_get_unique_names(model, names):
    write_log("a.log.jsonl", [build_row(1, "text", True)], [build_column("text", "small")])
    write_log("b.log.jsonl", [build_row(1, "text", False)], [build_column("text", model)])
    header, results = read_log("a.log.jsonl", "b.log.jsonl", "./a.log.jsonl")
    assert [column["name"] for column in header["settings"]["columns"]] == names
    rows = read_rows(results)
    assert [(r["column"], r["correct"]) for r in rows] == [(names[0], True), (names[1], False)]


def test_incompatible_logs_are_rejected():
    write_log("a.jsonl", [build_row(1, "a", True)])
    write_log("b.jsonl", [build_row(1, "b", True, question="Another?")])
    write_log("c.jsonl", [build_row(1, "c", True)], scorer={"name": "mine.py", "version": "1"})
    with pytest.raises(ReactAgentError, match="Question 1 is not the same"):
        read_log("a.jsonl", "b.jsonl")
    with pytest.raises(ReactAgentError, match="different scorers"):
        read_log("a.jsonl", "c.jsonl")
