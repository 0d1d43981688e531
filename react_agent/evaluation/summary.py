"""Compute an evaluation's metrics and verdicts from its records."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean, median
from typing import Any

from react_agent.evaluation.log import SampleRecord
from react_agent.evaluation.statistics import (
    Difference,
    QuestionMetrics,
    build_inconclusive_difference,
    compare_variants,
    compute_accuracy_interval,
    describe_variant,
)

NO_SET = "(none)"
MIN_COVERAGE = 0.9  # the fraction of its planned runs that must be scored to rank a column


@dataclass(frozen=True)
class CaveatCounts:
    """The scored runs whose caveats are logged, and how many of them had any."""

    wrong: int
    wrong_with_caveat: int
    right: int
    right_with_caveat: int


@dataclass(frozen=True)
class Metrics:
    """One variant's metrics. Counts are totals; runs with an error count only in `errors`."""

    name: str
    model: str
    mode: str
    set: str
    questions: int
    runs: int  # more than `questions` if they were repeated
    errors: int
    right: int  # runs, not questions
    accuracy: float | None  # every question weighs the same
    interval: tuple[float, float]
    failures: dict[str, int]  # incorrect runs by failure type, most frequent first
    exact_match: float | None
    f1: float | None
    model_calls: int
    tool_calls: int
    format_errors: int
    guard_stops: int
    prompt_tokens: int
    completion_tokens: int
    seconds: float
    median_seconds: float | None
    p95_seconds: float | None
    seconds_per_right: float | None
    needless_calls: int | None = None  # None, like `caveats`, if no run recorded it
    caveats: CaveatCounts | None = None
    expects_text: bool = False  # otherwise `exact_match` and `f1` say nothing, and are not shown
    is_ranked: bool = True  # False if too few runs were scored for `accuracy` to be trusted


@dataclass(frozen=True)
class Headline:
    """The verdict on one model, or on all the variants if no model has several."""

    sentence: str
    difference: Difference | None = None  # None if only one variant is ranked


@dataclass(frozen=True)
class Summary:
    verdict: str  # a line for each sentence of `unscored`, then for each headline
    overall: list[Metrics]  # in the order of the log's columns
    by_set: list[Metrics]
    differences: list[Difference]  # every pair, the best variants first
    headlines: list[Headline]
    unscored: dict[str, str]  # by column, a sentence on its failed and missing runs
    notes: list[str]  # sentences on how to read the metrics

    @property
    def other_differences(self) -> list[Difference]:
        """The pairs that no headline states."""
        stated = [headline.difference for headline in self.headlines]
        return [difference for difference in self.differences if difference not in stated]

    def below(self, accuracy: float) -> list[Metrics]:
        """Return the variants under `accuracy`, where an unranked one counts as 0.

        The bare model is a baseline, and is excluded.
        """
        tested = [m for m in self.overall if m.mode != "bare"] or self.overall
        return [m for m in tested if round(m.is_ranked * (m.accuracy or 0), 12) < accuracy]


def summarise(settings: dict[str, Any], results: Sequence[SampleRecord]) -> Summary:
    """`settings` is an Evaluation's, or the entry of that name in a log's header."""
    planned_runs = settings.get("planned_runs", {})
    columns = [column for column in settings["columns"] if planned_runs.get(column["name"]) != 0]
    by_column: dict[str, list[SampleRecord]] = defaultdict(list)
    by_set_and_column: dict[tuple[str, str], list[SampleRecord]] = defaultdict(list)
    for record in results:
        by_column[record.column].append(record)
        by_set_and_column[record.set, record.column].append(record)
    overall, unscored = {}, {}
    for column in columns:
        metrics = _compute_metrics(column, "", by_column[name := column["name"]])
        run_count = max(len(by_column[name]), planned_runs.get(name, 0))
        overall[name] = replace(metrics, is_ranked=metrics.runs >= MIN_COVERAGE * (run_count or 1))
        if metrics.runs < run_count:
            unscored[name] = _describe_unscored(overall[name], run_count)
    sets = sorted({record.set for record in results})
    by_set = [
        replace(
            _compute_metrics(column, set_name or NO_SET, records),
            is_ranked=overall[column["name"]].is_ranked,
        )
        for set_name in (sets if any(sets) else ())
        for column in columns
        if (records := by_set_and_column[set_name, column["name"]])
    ]
    ranking = sorted(overall.values(), key=lambda m: (not m.is_ranked, -(m.accuracy or 0)))
    by_question = {m.name: average_by_question(by_column[m.name]) for m in ranking if m.runs}
    differences = {
        (a, b): compare_variants(a, b, by_question[a], by_question[b])
        if overall[a].is_ranked and overall[b].is_ranked
        else build_inconclusive_difference(
            a, b, "too few runs scored", f"Too few runs were scored to compare {a} and {b}."
        )
        for a, b in combinations(by_question, 2)
    }
    headlines, groups = [], _group_variants(columns)
    for names in groups:
        if not (ranked := [m for m in ranking if m.name in names and m.is_ranked]):
            continue
        best, *others = ranked
        # Text against native is the question, even if two prompts for one mode rank higher.
        others.sort(key=lambda other: other.model != best.model or other.mode == best.mode)
        pair = differences[best.name, others[0].name] if others else None
        sentence = (
            pair.sentence
            if pair
            else describe_variant(best.name, by_question[best.name], best.interval)
        )
        is_model_clear = len(groups) == 1 or best.name.startswith(f"{best.model} ")
        headlines.append(
            Headline(sentence if is_model_clear else f"{best.model}: {sentence}", pair)
        )
    if not headlines:
        headlines = [Headline("There is no verdict." if by_question else "No question was scored.")]
    return Summary(
        "\n".join([*unscored.values(), *(headline.sentence for headline in headlines)]),
        list(overall.values()),
        by_set,
        list(differences.values()),
        headlines,
        unscored,
        _list_notes(settings["columns"], planned_runs),
    )


def _describe_unscored(metrics: Metrics, run_count: int) -> str:
    counts = {"failed": metrics.errors, "not run": run_count - metrics.runs - metrics.errors}
    causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
    consequence = "" if metrics.is_ranked else ", so it is not ranked"
    coverage = f"{metrics.runs:,} of {run_count:,} runs of {metrics.name}"
    return f"Only {coverage} were scored ({causes}){consequence}."


def _list_notes(columns: list[dict[str, Any]], planned_runs: dict[str, int]) -> list[str]:
    bare_counts = [planned_runs.get(c["name"], 0) for c in columns if c["mode"] == "bare"]
    has_skipped = any(count < max(planned_runs.values(), default=0) for count in bare_counts)
    return ["The bare model skips the questions that only check calls."] if has_skipped else []


def _group_variants(columns: list[dict[str, Any]]) -> list[list[str]]:
    """Return the names of the variants that each headline is about."""
    by_model = defaultdict(list)
    for column in columns:
        if column["mode"] != "bare":
            by_model[column["model"], column["endpoint"]].append(column["name"])
    if any(len(names) > 1 for names in by_model.values()):
        return list(by_model.values())
    names = [name for (name,) in by_model.values()]
    return [names if len(names) > 1 else [column["name"] for column in columns]]


def average_by_question(records: Iterable[SampleRecord]) -> dict[str, QuestionMetrics]:
    """Average one variant's scored runs, by question id."""
    runs: dict[str, list[SampleRecord]] = defaultdict(list)
    for record in records:
        if not record.error:
            runs[record.id].append(record)
    return {
        question: QuestionMetrics(
            accuracy=sum(run.correct for run in repeats) / len(repeats),
            seconds=sum(run.seconds for run in repeats) / len(repeats),
            tokens=sum(run.prompt_tokens + run.completion_tokens for run in repeats) / len(repeats),
        )
        for question, repeats in runs.items()
    }


def _compute_metrics(column: dict[str, Any], set_name: str, records: list[SampleRecord]) -> Metrics:
    scored = [record for record in records if not record.error]
    accuracies = [question.accuracy for question in average_by_question(scored).values()]
    durations = [record.seconds for record in scored]

    needless_counts = [r.needless_calls for r in scored if r.needless_calls is not None]

    def sum_field(field: str) -> Any:
        return sum(getattr(record, field) for record in scored)

    def average_field(field: str) -> float | None:
        values = [value for record in scored if (value := getattr(record, field)) is not None]
        return fmean(values) if values else None

    return Metrics(
        column["name"],
        column["model"],
        column["mode"],
        set_name,
        questions=len(accuracies),
        runs=len(scored),
        errors=len(records) - len(scored),
        right=sum_field("correct"),
        accuracy=fmean(accuracies) if accuracies else None,
        interval=compute_accuracy_interval(accuracies, len(scored)),
        failures=dict(Counter(r.failure for r in scored if r.failure).most_common()),
        exact_match=average_field("exact_match"),
        f1=average_field("f1"),
        model_calls=sum_field("model_calls"),
        tool_calls=sum_field("tool_calls"),
        format_errors=sum_field("format_errors"),
        guard_stops=sum(record.status not in ("answered", "first_reply") for record in scored),
        prompt_tokens=sum_field("prompt_tokens"),
        completion_tokens=sum_field("completion_tokens"),
        seconds=sum(durations),
        median_seconds=median(durations) if durations else None,
        p95_seconds=sorted(durations)[math.ceil(0.95 * len(durations)) - 1] if durations else None,
        seconds_per_right=sum(durations) / sum_field("correct") if sum_field("correct") else None,
        needless_calls=sum(needless_counts) if needless_counts else None,
        caveats=_count_caveats(scored),
        expects_text=any(record.expects_text for record in scored),
    )


def _count_caveats(records: list[SampleRecord]) -> CaveatCounts | None:
    wrong, right = (
        [r.has_caveat for r in records if r.correct == is_correct and r.has_caveat is not None]
        for is_correct in (False, True)
    )
    return CaveatCounts(len(wrong), sum(wrong), len(right), sum(right)) if wrong or right else None


def list_remarks(metrics: Metrics) -> list[str]:
    """Return phrases on the needless calls and the caveats, as far as the log recorded them."""
    remarks = []
    if count := metrics.needless_calls:
        remarks.append(f"{count:,} needless call{'s' * (count != 1)}")
    if counts := metrics.caveats:
        rates = [
            f"{count:,} of {total:,} {outcome} answers"
            for count, total, outcome in (
                (counts.wrong_with_caveat, counts.wrong, "wrong"),
                (counts.right_with_caveat, counts.right, "right"),
            )
            if total
        ]
        remarks.append(f"a caveat on {' and '.join(rates)}")
    return remarks


def format_measures(variants: Sequence[Metrics]) -> list[list[str]]:
    """Return a table row for each measure that applies to any of `variants`."""
    rows = ([label, *map(formatter, variants)] for label, formatter in MEASURES.items())
    return [row for row in rows if set(row[1:]) != {"-"}]


def _format_optional(value: float | None, format_spec: str, is_shown: bool = True) -> str:
    return format(value, format_spec) if is_shown and value is not None else "-"


MEASURES: dict[str, Callable[[Metrics], str]] = {
    "Right": lambda m: f"{m.right}/{m.runs}",
    "Accuracy": lambda m: _format_optional(m.accuracy, ".0%", m.is_ranked),
    "95% interval": lambda m: (
        "{:.0%}-{:.0%}".format(*m.interval) if m.questions and m.is_ranked else "-"
    ),
    "Exact match": lambda m: _format_optional(m.exact_match, ".0%", m.is_ranked and m.expects_text),
    "F1": lambda m: _format_optional(m.f1, ".2f", m.is_ranked and m.expects_text),
    "Model calls": lambda m: f"{m.model_calls:,}",
    "Tool calls": lambda m: f"{m.tool_calls:,}",
    "Needless calls": lambda m: _format_optional(m.needless_calls, ","),
    "Format errors": lambda m: f"{m.format_errors:,}",
    "Guard stops": lambda m: f"{m.guard_stops:,}",
    "Failed, not scored": lambda m: f"{m.errors:,}",
    "Prompt tokens": lambda m: f"{m.prompt_tokens:,}",
    "Completion tokens": lambda m: f"{m.completion_tokens:,}",
    "Median seconds": lambda m: _format_optional(m.median_seconds, ".1f"),
    "p95 seconds": lambda m: _format_optional(m.p95_seconds, ".1f"),
    "Seconds per right": lambda m: _format_optional(m.seconds_per_right, ".1f"),
}
