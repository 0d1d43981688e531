"""Confidence intervals and the paired comparison of two variants. The unit is the question."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, pvariance
from typing import NamedTuple

SIGNIFICANCE_LEVEL = 0.05
EQUIVALENCE_MARGIN = 0.05  # a smaller difference in accuracy counts as no difference
POWER = 0.8  # the probability that `questions_needed` questions give a verdict
_Z = 1.959964  # 95%
_MAX_QUESTIONS_NEEDED = 10**6


class QuestionMetrics(NamedTuple):
    """One variant's metrics on one question, averaged over its repeats."""

    accuracy: float  # the fraction of runs that were correct
    seconds: float
    tokens: float


@dataclass(frozen=True)
class Difference:
    """A paired comparison on the questions scored for both variants. `first` is never worse."""

    first: str
    second: str
    questions: int
    only_first: int  # questions on which `first` had the higher accuracy
    only_second: int
    difference: float
    interval: tuple[float, float]
    p: float
    verdict: str
    sentence: str  # the winner, the margin, the p-value and the cost
    questions_needed: int | None = None  # in total, if there were too few questions to tell


def compare_variants(
    first: str,
    second: str,
    first_metrics: dict[str, QuestionMetrics],
    second_metrics: dict[str, QuestionMetrics],
) -> Difference:
    common_ids = [question for question in first_metrics if question in second_metrics]
    if not common_ids:
        sentence = f"No question was scored for both {first} and {second}."
        return build_inconclusive_difference(
            first, second, "no question was scored for both", sentence
        )
    differences = [
        first_metrics[question].accuracy - second_metrics[question].accuracy
        for question in common_ids
    ]
    difference = round(fmean(differences), 12) + 0.0  # Remove float error and negative zero.
    if difference < 0:
        return compare_variants(second, first, second_metrics, first_metrics)
    wins, losses = sum(value > 0 for value in differences), sum(value < 0 for value in differences)
    p = compute_mcnemar_p(wins, losses)
    low, high = compute_difference_interval(differences)
    leader, runner_up = (
        _average_metrics([variant[question] for question in common_ids])
        for variant in (first_metrics, second_metrics)
    )

    margin = f"by {_format_points(difference)} ({leader.accuracy:.0%} to {runner_up.accuracy:.0%})"
    lead = (
        f"{first} led {second} {margin}"
        if difference
        else f"{first} and {second} tied at {leader.accuracy:.0%}"
    )
    questions_needed = None
    if p < SIGNIFICANCE_LEVEL and wins > losses and difference:
        verdict = f"{first} is better"
        finding = f"{first} beat {second} {margin}, which is unlikely to be chance"
    elif max(-low, high) < EQUIVALENCE_MARGIN:
        verdict = "no difference that matters"
        finding = f"{lead}, and any real difference is under {_format_points(EQUIVALENCE_MARGIN)}"
    else:
        verdict = "too few questions to tell"
        finding = f"{lead}, with too few questions to tell which is better"
        questions_needed = estimate_sample_size(differences)
    p_text = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    sentence = (
        f"{finding} (won {wins:,}, lost {losses:,} of {len(common_ids):,}; {p_text}), "
        f"at {_format_cost(leader, runner_up)}."
    )
    if questions_needed:
        sentence += f" At these rates, about {questions_needed:,} questions would settle it."
    return Difference(
        first,
        second,
        len(common_ids),
        wins,
        losses,
        difference,
        (low, high),
        p,
        verdict,
        sentence,
        questions_needed,
    )


def build_inconclusive_difference(
    first: str, second: str, verdict: str, sentence: str
) -> Difference:
    """Return the Difference of two variants that cannot be compared: neither wins a question."""
    return Difference(first, second, 0, 0, 0, 0.0, (-1.0, 1.0), 1.0, verdict, sentence)


def estimate_sample_size(differences: Sequence[float]) -> int | None:
    """Return how many questions, distributed like `differences`, give a verdict with POWER.

    Either verdict will do: a significant sign test, by Connor's normal approximation with a
    continuity correction, or an interval within EQUIVALENCE_MARGIN. The result is rounded up to
    two significant digits, and is None if it would exceed _MAX_QUESTIONS_NEEDED.
    """
    signs = [(value > 0) - (value < 0) for value in differences]
    net_win_rate, discordant_rate = fmean(signs), fmean(map(abs, signs))
    mean, variance, sign_variance = fmean(differences), pvariance(differences), pvariance(signs)

    def has_power(count: int) -> bool:
        net_wins, total = (
            NormalDist(count * item_mean, math.sqrt(count * item_variance) or 1e-9)
            for item_mean, item_variance in ((net_win_rate, sign_variance), (mean, variance))
        )
        critical_net_wins = _Z * math.sqrt(count * discordant_rate) + 1
        max_total = EQUIVALENCE_MARGIN * (count + 2) - _Z * math.sqrt(count * variance + 2)
        equivalence_power = total.cdf(max_total) - total.cdf(-max_total)
        return max(1 - net_wins.cdf(critical_net_wins), equivalence_power) >= POWER

    count = bisect_left(range(_MAX_QUESTIONS_NEEDED), True, len(differences) + 1, key=has_power)
    step: int = 10 ** max(0, len(str(count)) - 2)
    return math.ceil(count / step) * step if count < _MAX_QUESTIONS_NEEDED else None


def describe_variant(
    name: str, metrics: dict[str, QuestionMetrics], interval: tuple[float, float]
) -> str:
    mean, count = _average_metrics(list(metrics.values())), len(metrics)
    return (
        f"{name} scored {mean.accuracy:.0%} on {count:,} question{'s' * (count != 1)} "
        f"(95% interval {interval[0]:.0%} to {interval[1]:.0%}), at {_format_cost(mean)}."
    )


def _average_metrics(metrics: Sequence[QuestionMetrics]) -> QuestionMetrics:
    return QuestionMetrics(*map(fmean, zip(*metrics, strict=True)))


def _format_points(difference: float) -> str:
    points = round(100 * difference)
    return f"{points} point{'s' * (points != 1)}" if points else "under 1 point"


def _format_cost(*variants: QuestionMetrics) -> str:
    seconds = " against ".join(
        f"{variant.seconds:.{1 if variant.seconds >= 1 else 2}f}" for variant in variants
    )
    tokens = " against ".join(f"{variant.tokens:,.0f}" for variant in variants)
    return f"{seconds} seconds and {tokens} tokens a question"


def compute_wilson_interval(successes: float, total: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion."""
    if not total:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(successes * (total - successes) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def compute_accuracy_interval(accuracies: Sequence[float], run_count: int) -> tuple[float, float]:
    """Return the Wilson interval for the mean of the per-question `accuracies`.

    Repeats count only as far as they vary: the sample size is the number of independent runs
    that would give the variance seen. If repeats always agree, that is the number of questions.
    """
    if not accuracies:
        return 0.0, 1.0
    mean, sample_size = fmean(accuracies), float(len(accuracies))
    if 0 < mean < 1 and len(accuracies) > 1:
        variance = pvariance(accuracies, mean)
        sample_size = (
            min(run_count, sample_size * mean * (1 - mean) / variance) if variance else run_count
        )
    return compute_wilson_interval(mean * sample_size, sample_size)


def compute_mcnemar_p(only_first: int, only_second: int) -> float:
    """Return the exact two-sided p-value, given the counts of discordant questions."""
    total, tail, term = only_first + only_second, 0, 1
    for k in range(min(only_first, only_second) + 1):
        tail, term = tail + term, term * (total - k) // (k + 1)
    return min(1.0, 2 * tail / (1 << total))


def compute_difference_interval(differences: Sequence[float]) -> tuple[float, float]:
    """Return a 95% interval for the mean of the per-question `differences` in accuracy.

    Bonett and Price's adjustment adds one pseudo-win and one pseudo-loss.
    """
    sample_size = len(differences) + 2
    mean, mean_square = (
        sum(differences) / sample_size,
        (sum(difference**2 for difference in differences) + 2) / sample_size,
    )
    margin = _Z * math.sqrt((mean_square - mean**2) / sample_size)
    return max(-1.0, mean - margin), min(1.0, mean + margin)
