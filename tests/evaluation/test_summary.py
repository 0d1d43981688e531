import pytest

from react_agent.evaluation import read_log, summarise
from react_agent.evaluation.summary import CaveatCounts, format_measures
from react_agent.events import Finish, serialize_event
from tests.support import FORMATS
from tests.support.logs import build_column, build_row, write_log


def summarise_logs(*logs):
    header, results = read_log(*logs)
    return summarise(header["settings"], results)


def summarise_rows(rows, columns=None, **settings):
    return summarise_logs(write_log("log.jsonl", rows, columns, **settings))


def summarise_variants(*variants):
    """Each variant is a name, a model, a mode and its number of right answers out of 20."""
    rows = [build_row(n, name, n < count) for name, _, _, count in variants for n in range(20)]
    return summarise_rows(rows, [build_column(*variant[:3]) for variant in variants])


def test_verdict_reports_winner_metrics():
    rows = [build_row(n, "text", n < 8, seconds=4.0) for n in range(20)]
    rows += [build_row(n, "native", n > 0) for n in range(20)]
    rows += [build_row(n, "bare", False) for n in range(20)]
    assert summarise_rows(rows).verdict == (
        "native beat text by 55 points (95% to 40%), which is unlikely to be chance "
        "(won 12, lost 1 of 20; p = 0.0034), "
        "at 1.0 against 4.0 seconds and 100 against 100 tokens a question."
    )


def test_insignificant_lead_is_not_a_win():
    verdict = summarise_rows(
        [build_row(n, name, name == "b") for n in range(3) for name in "ab"]
    ).verdict
    assert verdict.startswith("b led a by 100 points (100% to 0%), with too few questions")
    assert verdict.endswith("At these rates, about 6 questions would settle it.")
    verdict = summarise_rows(
        [build_row(n, name, n % 2 == 0) for n in range(99) for name in "ab"]
    ).verdict
    assert verdict.startswith("a and b tied at 51%, and any real difference is under 5 points")


def test_repeats_count_as_one_question():
    def rows(repeats):
        runs = [(n, name, k + 1) for n in range(3) for name in "ab" for k in range(repeats)]
        return [build_row(n, name, name == "a", repeat=k) for n, name, k in runs]

    once, repeated = summarise_rows(rows(1)), summarise_rows(rows(20))
    assert repeated.differences == once.differences
    assert repeated.overall[0].interval == once.overall[0].interval
    assert (repeated.overall[0].questions, repeated.overall[0].runs) == (3, 60)


def test_questions_have_equal_weight():
    rows = [build_row(1, "a", True, repeat=k) for k in (1, 2, 3)] + [build_row(2, "a", False)]
    rows += [build_row(2, "a", False, repeat=k, error="down", failure="") for k in (2, 3)]
    summary = summarise_rows(rows)
    assert (summary.overall[0].accuracy, summary.overall[0].questions) == (0.5, 2)
    assert (summary.overall[0].errors, summary.overall[0].failures) == (2, {"wrong answer": 1})


def test_column_with_few_scored_runs_is_not_ranked():
    rows = [build_row(n, "flaky", n < 10, error="" if n < 10 else "HTTP 400") for n in range(20)]
    rows += [build_row(n, "steady", n > 11) for n in range(120)]
    summary = summarise_rows(rows, planned=240)
    first_line, second_line = summary.verdict.splitlines()
    assert first_line == (
        "Only 10 of 120 runs of flaky were scored (10 failed, 100 not run), so it is not ranked."
    )
    assert second_line.startswith("steady scored 90%")
    (pair,) = summary.differences
    assert (pair.verdict, pair.only_first, pair.only_second) == ("too few runs scored", 0, 0)
    assert [metrics.name for metrics in summary.below(0.5)] == ["flaky"]
    assert ["Accuracy", "-", "90%"] in format_measures(summary.overall)
    other = write_log("other.jsonl", [build_row(0, "short", True)], planned=1)
    assert summarise_logs("log.jsonl", other).unscored == summary.unscored


@pytest.mark.parametrize(("error_count", "is_ranked"), [(1, True), (2, True), (3, False)])
def test_any_unscored_run_is_reported_first(error_count, is_ranked):
    rows = [
        build_row(n, "a", True, repeat=k, error="HTTP 500" * (k == 2 and n < error_count))
        for n in range(10)
        for k in (1, 2)
    ]
    summary = summarise_rows(rows)
    assert summary.verdict.startswith(f"Only {20 - error_count} of 20 runs of a were scored")
    assert summary.overall[0].is_ranked == ("a scored 100%" in summary.verdict) == is_ranked


def test_log_without_plan_expects_equal_columns():
    rows = [build_row(0, "a", True), *(build_row(n, "b", False) for n in range(9))]
    assert summarise_rows(rows).verdict.startswith("Only 1 of 9 runs of a were scored (8 not run)")


@pytest.mark.parametrize(
    ("variants", "expected_lines"),
    [
        (
            ["a text/a/text/20", "a native/a/native/5", "b text/b/text/9", "b native/b/native/19"],
            ["a text beat a native", "b native beat b text"],
        ),
        (["text/a/text/9", "native/a/native/8", "bare/a/bare/20"], ["text led native"]),
        (["text/a/text/19", "careful/a/text/20", "native/a/native/5"], ["careful beat native"]),
        (["long/a/text/5", "short/a/text/20"], ["short beat long"]),
        (["x/a/text/20", "y/a/native/5", "z/b/text/10"], ["a: x beat y", "b: z scored 50%"]),
        (["x/a/text/19", "y/b/text/20", "z/c/native/5"], ["y led x"]),
        (["text/a/text/20", "bare/a/bare/5"], ["text beat bare"]),
    ],
)
def test_verdict_compares_modes_of_each_model(variants, expected_lines):
    parsed = [(*parts[:3], int(parts[3])) for parts in (text.split("/") for text in variants)]
    lines = summarise_variants(*parsed).verdict.splitlines()
    for line, expected in zip(lines, expected_lines, strict=True):
        assert line.startswith(expected)


def test_caveats_are_counted_for_wrong_and_right_answers():
    events = serialize_event([Finish("answered", "no", caveats=("First.", "Second."))])
    rows = [build_row(n, "a", n < 1, events=events) for n in range(3)]
    rows += [build_row(n, "a", n < 7) for n in range(3, 8)]
    rows += [build_row(8, "a", False, status="first_reply")]
    rows += [build_row(9, "a", False, events=events, error="HTTP 500")]
    assert summarise_rows(rows).overall[0].caveats == CaveatCounts(
        wrong=3, wrong_with_caveat=2, right=5, right_with_caveat=1
    )


@pytest.mark.parametrize(("name", "has_caveats"), [("log-1.jsonl", False), ("log-2.jsonl", True)])
def test_old_log_shows_only_what_it_recorded(name, has_caveats):
    for metrics in summarise_logs(FORMATS / name).overall:
        assert (metrics.caveats is not None, metrics.needless_calls) == (has_caveats, None)


@pytest.mark.parametrize(
    ("case_fields", "is_shown"),
    [
        ({"expected": ["Paris"]}, True),
        ({"expected": ["3.5", "$3.50"]}, False),
        ({"expected": ["done"], "expected_calls": [{"tool": "refund"}]}, False),
        ({"expected": [], "expected_calls": [], "exact_match": None, "f1": None}, False),
    ],
)
def test_exact_match_and_f1_are_shown_only_for_text_answers(case_fields, is_shown):
    rows = format_measures(summarise_rows([build_row(1, "a", True, **case_fields)]).overall)
    labels = [row[0] for row in rows]
    assert ("Exact match" in labels, "F1" in labels) == (is_shown, is_shown)
