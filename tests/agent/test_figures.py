from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent.agent.figures import find_unsupported_figures

EVIDENCE = "Top 3 since 2026-03-05?\ntotal | share\n1283054.37 | 0.125"


@pytest.mark.parametrize(
    "answer",
    [
        "$1,283,054.37",
        "1.283.054,37 €",
        "1 283 054,4",
        "12,83,054",
        "about 1,283,000",
        "1.28 million",
        "12.5%",
        "The top 3, since 5 March 2026",
        "05.03.2026",
    ],
)
def test_rounding_and_formatting_are_supported(answer):
    assert find_unsupported_figures(answer, EVIDENCE) == []


@pytest.mark.parametrize("figure", ["128354.37", "1,283,045.37", "128,305.44", "1283054.73", "7"])
def test_miscopied_or_invented_figure_is_unsupported(figure):
    assert find_unsupported_figures(f"It is {figure}, or {figure}.", EVIDENCE) == [figure]


@given(st.decimals(0, 10**12, places=4), st.integers(0, 4), st.text("0123456789.,' \n-"))
def test_any_rounding_is_supported(value, decimals, noise):
    answer = f"{round(Decimal(value), decimals):,}"
    assert find_unsupported_figures(answer, f"{value}; {noise}") == []


@pytest.mark.parametrize(
    ("answer", "evidence"),
    [
        ("2.4 km", "2417 m"),
        ("1,500 metres", "1.5 km"),
        ("2,500,000 people", "2.5 million"),
        ("1,28 Millionen", "1283054"),
        ("$12.50", '{"cents": 1250}'),
        ("at 3:00 PM", "15:00"),
        ("at 15:00", "3 p.m."),
        ("90 minutes", "1.5 hours"),
        ("about 60", "58.2"),
        ("3 months", "Three months' notice"),
        ("$44", "43.57"),
        ("at 6:45 PM", "2027-01-08T18:45:00"),
        ("1867-11-07", "7 November 1867"),
        ("$75", "seventy-five dollars"),
        ("a 30-day notice", "a thirty-day notice"),
        ("5.97 × 10^24 kg", "5.9722e+24"),
        ("9.46 × 10¹⁵ m", "9460730472580800"),
        (r"$1.6 \times 10^{-19}$", "1.602176634e-19"),
        ("0.000016", "1.6e-05"),
        ("1.5 MB", "1572864"),
        ("$3.67 trillion", "3670000000000"),
        ("over 5 million", "5,889,000"),
    ],
)
def test_units_and_clocks_are_supported(answer, evidence):
    assert find_unsupported_figures(answer, evidence) == []


@pytest.mark.parametrize(
    ("figure", "evidence"),
    [
        ("50", "a fee of $45"),
        ("500", "section 5, 5%"),
        ("1890", "in 1887"),
        ("2000", "in 1997"),
        ("75", "7500"),
        ("5", "seventy-five"),
        ("3.12.1", "version 3.11.1"),
    ],
)
def test_round_figure_near_another_is_unsupported(figure, evidence):
    assert find_unsupported_figures(f"It is {figure}.", evidence) == [figure]


@pytest.mark.parametrize("answer", ["about 5 million", "over 7 million", "5.9 billion", "5.9e7"])
def test_wrong_rounding_or_magnitude_is_unsupported(answer):
    assert len(find_unsupported_figures(answer, "5889000")) == 1


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("You have **3** open orders.", []),
        ("You have 13 orders.", ["13"]),
        ("Notice is 3 months.", ["3"]),
        ("It had 3 million visitors.", ["3"]),
        ("The $3 covers it.", ["3"]),
    ],
)
def test_skip_counts_accepts_only_a_small_count(answer, expected):
    assert find_unsupported_figures(answer, "", skip_counts=True) == expected


@given(st.text("0123456789.,e×^{-+⁻²⁵ xkmM"), st.text("0123456789.,e×^{-+⁻²⁵ xkmM"))
def test_reported_figures_are_quoted_from_the_answer(answer, evidence):
    assert all(figure in answer for figure in find_unsupported_figures(answer, evidence))
