import random

import pytest

from react_agent.evaluation.statistics import (
    QuestionMetrics,
    compare_variants,
    compute_accuracy_interval,
    compute_difference_interval,
    compute_mcnemar_p,
    compute_wilson_interval,
)


def test_statistics_match_textbook_values():
    assert compute_wilson_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert (compute_mcnemar_p(0, 0), compute_mcnemar_p(6, 0), compute_mcnemar_p(2, 8)) == (
        1,
        2 / 64,
        112 / 1024,
    )
    assert compute_mcnemar_p(5000, 5000) == 1
    assert compute_difference_interval([1] * 7 + [-1] + [0] * 10) == pytest.approx(
        (0.019, 0.581), abs=1e-3
    )


def test_identical_repeats_do_not_narrow_interval():
    assert compute_accuracy_interval([1] * 8 + [0] * 2, run_count=100) == pytest.approx(
        compute_wilson_interval(8, 10)
    )
    assert compute_accuracy_interval([1] * 10, run_count=100) == pytest.approx(
        compute_wilson_interval(10, 10)
    )


def compare_differences(differences):
    first, second = (
        {
            index: QuestionMetrics(max(0, sign * value), 1, 1)
            for index, value in enumerate(differences)
        }
        for sign in (1, -1)
    )
    return compare_variants("a", "b", first, second)


@pytest.mark.parametrize(
    "differences",
    [
        [1] * 2 + [0] * 6,
        [1] * 4 + [-1] + [0] * 3,
        [1] * 6 + [-1] * 3 + [0] * 11,
        [1, -1] + [0] * 48,  # A tie can only be settled as no difference that matters.
        [2 / 3, 1 / 3, 1 / 3, -1 / 3, 0, 0, 0, 0],  # three repeats
    ],
)
def test_questions_needed_give_a_verdict_in_simulation(differences):
    generator, question_count = random.Random(1), compare_differences(differences).questions_needed

    def measure_power(count, trial_count=200):
        samples = (generator.choices(differences, k=count) for _ in range(trial_count))
        verdicts = [compare_differences(sample).verdict for sample in samples]
        return 1 - verdicts.count("too few questions to tell") / trial_count

    assert 0.74 <= measure_power(question_count) <= 0.92
    assert measure_power(question_count // 2) < 0.6


@pytest.mark.parametrize("differences", [[1] * 6, [0] * 100])
def test_settled_comparison_needs_no_more_questions(differences):
    assert compare_differences(differences).questions_needed is None


def test_interval_coverage_with_varying_difficulty():
    generator, covered = random.Random(1), 0
    for _ in range(500):
        probabilities = [
            generator.betavariate(0.6, 0.4) for _ in range(30)
        ]  # Their true mean is 0.6.
        accuracies = [sum(generator.random() < p for _ in range(5)) / 5 for p in probabilities]
        low, high = compute_accuracy_interval(accuracies, run_count=150)
        covered += low <= 0.6 <= high
    assert 0.92 <= covered / 500 <= 0.98
