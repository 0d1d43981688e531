import json
import math
import random
import re
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from react_agent import Agent, ToolError
from react_agent.models.scripted import Scripted
from react_agent.tools import calculate
from tests.support import ROOT

CASES = ROOT.joinpath("tests/cases", "expressions.jsonl").read_text("utf-8")


@pytest.mark.parametrize(
    "case", [*map(json.loads, CASES.splitlines())], ids=lambda case: case["id"]
)
def test_case_file(case):
    value = case["expect"].get("value")
    if value is None:
        with pytest.raises(ToolError):
            calculate(case["input"])
    elif isinstance(value, int) or case["kind"] == "float-noise":
        assert calculate(case["input"]) == str(value)
    else:
        assert float(calculate(case["input"])) == pytest.approx(value, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("49 + 40 = 88", "89"),
        ("3 + 4 = ?", "7"),
        ("2^3*4", "32"),
        ("2^-2", "0.25"),
        ("10⁻³", "0.001"),
        ("149600000**2", "22380160000000000"),
        ("(4e14)**0.5", "20000000"),
        ("10^30 / 10^10", "100000000000000000000"),
        ("(10^20 + 1) / 2", "50000000000000000000.5"),
        ("1/3", "0.333333333333333"),
        ("1/3*3", "1"),
        ("0^0", "1"),
        ("(-1)^(10^30 + 1)", "-1"),
        ("(-8)^(1/3)", "-2"),
        ("(1 + 1/1000000)^1000000", "2.71828046931938"),
        ("sin(pi)", "0"),
        ("sin(30°)", "0.5"),
        ("sqrt(2)^2 - 2", "0"),
        ("floor(sqrt(3)^2)", "3"),
        ("1e20 + sqrt(2) - 1e20", "1.4142135623731"),
        ("exp(1e-90) - 1", "1e-90"),
        ("sqrt(1,000,000)", "1000"),
        ("round(1,200/7, 1)", "171.4"),
        ("round(2.5)", "3"),
        ("round(2.675, 2)", "2.68"),
        ("min(3, 4,5)", "3"),
        ("sum([1, 2, 3])", "6"),
        ("1,234.50 * 2", "2469"),
        ("10 % -3", "-2"),
        ("50% + 10%", "0.6"),
        ("200 * (1 + 5%)", "210"),
        ("3 x 4", "12"),
        ("3x4", "12"),
        ("2pi", "6.28318530717959"),
        ("2√(4+5)", "6"),
        ("1½ + 007", "8.5"),
        ("2.5 million / 5", "500000"),
        ("2^3!", "64"),
        ("2³⁺¹", "16"),
        ("50%+10%", "0.6"),
        ("200 * 15% - 5", "25"),
        ("1000 * (1 + 6%/12)", "1005"),
        ("80 + 80 * -10%", "72"),
        ("mean(85,90,100)", "91.6666666666667"),
        ("round($1,234.567, 2)", "1234.57"),
        ("round(100/3, 100) == 33.33", "False"),
        ("max($1200, $950)", "1200"),
        ("$0.125 * 8", "1"),
        ("€100 * 1.085", "108.5"),
        ("price = 5€; total = price * 3 = 14€", "total = 15"),
        ("1868 < 1870", "True"),
        ("x = 5; x * 2", "x * 2 = 10"),
        ("1+1; 2+2", "1+1 = 2\n2+2 = 4"),
        ("march = 4125; april = 3 * march", "april = 12375"),
        ("may = 9, june = may + 1, days = 2\nhours = days * (may + june)", "hours = 38"),
        ("bill = 80; spare = 1; tip = bill * 15%; each = bill / 4", "tip = 12\neach = 20"),
        ("today = 30; yesterday = 20; today - yesterday", "today - yesterday = 10"),
        ("a = 1; b = 2; c = a + b = 1 + 2 = 4", "c = 3"),
        ("a = 5; a %= 3; a **= 3", "a = 8"),
        ("a = 2; print(a * (a + 1))", "(a * (a + 1)) = 6"),
        ("cut = 10%; 200 * (1 - cut - 5%)", "200 * (1 - cut - 5%) = 170"),
        ("3 billion/2 million", "1500"),
        ("1/4 of 200", "50"),
        ("min(100,200,300)", "100"),
        ("log(8) / log(2)", "3"),
        ("log(100)", "4.60517018598809"),
        ("math.log(100)", "4.60517018598809"),
        ("sin(30 rad)", "-0.988031624092862"),
        ("unit cost = 3  # each\ntotal = unit cost * 4 = 11\ntotal += 1", "total = 13"),
    ],
)
def test_expression_gives_expected_value(expression, expected):
    assert calculate(expression) == expected


@pytest.mark.parametrize(
    "expression",
    [
        *("sqrt(-1)", "tan(pi/2)", "0^-1", "1,5 + 2", "2 3", "5!!", "200 + 10%", "max(1,200, 5)"),
        *("0x10", "15% 200", "10%-3"),
        *("1 << 9", "__import__('os')", "_0", "3)", "1 +", "2.5!"),
        *("factorial(10**9)", "1e999999999", "10**5000", "exp(10**9)", "round(1, 10**9)"),
        *("comb(10**9, 10**8)", "(" * 500 + "1" + ")" * 500, "1+" * 3000 + "1", "1.2.3", "1,00"),
    ],
    ids=lambda expression: expression[:20],
)
def test_invalid_input_raises_tool_error(expression):
    with pytest.raises(ToolError):
        calculate(expression)


@pytest.mark.parametrize(
    ("expressions", "message"),
    [
        (["6/2(1+2)", "1/2pi", "1/2²(3)", "√2pi"], "A product after"),
        (["1/2 million", "1/3%", "100 / 10% of 50"], "Add brackets"),
        (["2 million 500 thousand", "5$3", "50%2 3"], "operator is missing"),
        (["$5 + €3"], "mixes currencies"),
        (["3 #apples * 4"], "Unexpected '#'"),
        (["x + 4", "x + 4 = ?", "total = x + 4", "a = x + 4 = 8"], "'x' has no value"),
        (["x^2 = 4", "x*x = x", "12/x = 3", "2^x = 8", "abs(x) = 1", "x // 2 = 3"], "Only linear"),
        (["x * (x - 1) * (x - 2) + x = 3", "x % 5 = 1", "max(x, 2) = 3"], "as x = formula"),
        (["x + y = 3", "2x = y", "x + y = 3; x - y = 1"], "'x' and 'y' both have no value"),
        (["x + 1 = x", "0x = 5"], "No value of x solves"),
        (["2(x + 1) = 2x + 2", "sqrt(2)^2 * x = 2x"], "Every value of x solves"),
        (["3x(x + 1) = 6", "2 x x = 8"], "times sign"),
        (["2 x + 3 = 7", "2 x = 8", "2 x -3 = -6"], r"Write \* x for an unknown, or \* alone"),
        (["3 n = 12", "5 m + 3"], r"Write \* [nm] for an unknown, or no letter for a unit"),
        (["x * 1 day = 3 days", "2x = 2027-01-03"], "not dates"),
        (["x = 2x - 3"], r"write x - \(2x - 3\) = 0"),
        (["total *= 2", "total = total * 1.1"], "'total' has no value"),
        (["3 * 4 = 12 * 2", "1 + 2 = 3 + 4"], "its own line"),
        (["5!=120", "20%(50)", "tax = 8%; 200 + tax"], "ambiguous"),
        (["90 degrees", "20° + 5°"], "except inside sin"),
        (["1.5½", "101₂", "1¹⁄₂"], "plain digits"),
        (["mean(12,500,13,500)", "sum(1,500+2,300)", "log(2,500)"], "one number or several"),
        (["sum($1,200 + $300)", "max($1,200,950)", "sum(1,200 + 300)"], "one number or several"),
        (["round(100/3,100)", "max((1,200))", "sum(12,50€,3€)"], "one number or several"),
        (["mean(1,200.50,300)", "sum(1,000,50)", "round(€12,50)"], "one number or several"),
        (["€1.200 + €300", "1.200 € * 2", "$12.500 / 2"], "thousands or decimals"),
        (["80 + -10%", "80 - (+10%)", "10% + 80", "80 + 10%/2", "sum(80, 10%)"], "a percentage"),
        (["cut = -10%; 80 + cut", "80 + max(5%, 10%)", "20% - 5"], "a percentage"),
        (["10%+3", "10 % - 3"], "remainder"),
        (["max([2] * 3)"], "List operations"),
        (["a = 2\n- 3", "100\n+ 20", "a = 5\n= 3"], "starts with an operator"),
        (["a = 2\nfor _ in range(3):\n  a *= 2", "a = 1\nif a > 0:\n  a = 5"], "no loops"),
        (["# 2 + 2 = 4\n# so it is 4"], "Comments are not calculated"),
        (["exp(-200) > 0", "ceil(exp(-200))"], "too unstable"),
        (["Total = 3; total * 2"], "These are set: Total."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_input_error_shows_accepted_form(expressions, message):
    for expression in expressions:
        with pytest.raises(ToolError, match=message):
            calculate(expression)


@settings(max_examples=50)
@given(*[st.integers(1, 500)] * 4, st.sampled_from("+-*/"))
@example(130, 40, 4, 250, "/")
def test_thought_text_does_not_affect_result(a, b, claimed, factor, symbol):
    thought = f"Thought: {a} {symbol} {b} = {claimed} buses, so {claimed} * {factor} = {a}."
    model = Scripted(f"{thought}\nAction: calculate: {claimed} * {factor}", "Answer: Done.")
    events = Agent(model, mode="text", tools=[calculate]).stream("How much?")
    assert [e.text for e in events if e.type == "observation"] == [str(claimed * factor)]


def combine_operands(parts):
    (left, a), symbol, (right, b) = parts
    value = {"+": a + b, "-": a - b, "*": a * b, "/": b and a / b}[symbol]
    return (f"({left} {symbol} {right})", value) if b else (left, a)


NUMBERS = st.integers(0, 10**12).map(lambda n: (f"{n // 100:,}.{n % 100:02}", Fraction(n, 100)))
EXPRESSIONS = st.recursive(
    NUMBERS, lambda s: st.tuples(s, st.sampled_from("+-*/"), s).map(combine_operands), max_leaves=8
)


@given(EXPRESSIONS)
def test_arithmetic_agrees_with_exact_fractions(case):
    expression, value = case
    assert abs(Fraction(calculate(expression)) - value) <= abs(value) / 10**14


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x + 4 = 8", "x = 4"),
        ("12 = 3 * x", "x = 4"),
        ("x + 4 == 8", "x = 4"),
        ("x + 4 = 8; x + 1 == 6", "x + 1 == 6 = False"),
        ("x + 4 = 8, x = ?", "x = 4"),
        ("2x+3=7", "x = 2"),
        ("3 x 4 = y", "y = 12"),
        ("5(n - 2) = 2n + 1/2", "n = 3.5"),
        ("x - (2x - 3) = 0", "x = 3"),
        ("-x / 4 = 0.1", "x = -0.4"),
        ("price * (1 - 20%) = $1,200", "price = 1500"),
        ("15% of x = 30", "x = 200"),
        ("p% of 80 = 20", "p = 25"),
        ("mean(80, 90, score) = 88", "score = 94"),
        ("2 * pi * r = 10", "r = 1.59154943091895"),
        ("3x = 1; y = 3 * x", "y = 1"),
        ("fee = 5\n2 * x + fee = 25\ntotal = x * 3", "total = 30"),
        ("a + 1 = 3; a * b = 10; c - 1 = 0", "b = 5\nc = 1"),
    ],
)
def test_linear_equation_is_solved(expression, expected):
    assert calculate(expression) == expected


@given(*[st.integers(-999, 999)] * 4)
def test_equation_solution_is_exact(a, b, c, d):
    assume(a != c)
    program = f"{a} * x + {b} = {c} * (x - {d}); scaled = x * {a - c}"
    assert calculate(program) == f"scaled = {-c * d - b}"


@given(st.lists(st.sampled_from([*"0129.,+-*/^%!()=e x√²;<", "sqrt(", "max(", "log(", "pi"])))
def test_any_input_gives_text_or_tool_error(tokens):
    with suppress(ToolError):
        assert calculate("".join(tokens))


def generate_python_expression(rng, depth):
    """Return random Python arithmetic with irregular spacing.

    Omits the documented differences: ^, commas outside calls, and exact halves in round.
    """
    if depth == 0:
        limit = rng.choice([12, 31, 999, 3000])
        return rng.choice([str(rng.randint(1, limit))] * 4 + [f"{rng.randint(1, limit) / 8}"])
    a, b, c = (generate_python_expression(rng, rng.randrange(depth)) for _ in range(3))
    space, comma = rng.choice(["", " "]), rng.choice([",", ", "])
    first, second = (space + rng.choice(["+", "-", "*", "/", "//"]) + space for _ in range(2))
    return rng.choice(
        [
            *(f"{a}{first}{b}", f"{a}{first}{b}{first}{c}", f"({a}{first}{b}){second}{c}"),
            *(f"-{a}", f"({a})**{rng.randint(-2, 3)}", f"{a}{space}%{space}({b})"),
            f"{a}{space}%{space}{rng.choice(['', '-', '+'])}{rng.randint(1, 9)}",
            f"{rng.choice(['min', 'max'])}({a}{comma}{b})",
            f"sum([{a}{comma}{b}{comma}{c}])",
            f"round(({a})/7+1/13{comma}{rng.choice([0, 2, 100])})",
            f"{rng.choice(['abs', 'int', 'math.floor', 'math.ceil'])}({a})",
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_python_arithmetic_gives_python_value_or_error(seed):
    rng, compared_count = random.Random(seed), 0
    for _ in range(250):
        expression = generate_python_expression(rng, 3)
        # Fraction operands keep float rounding out of Python's //, % and floor.
        exact_source = re.sub(r"\d[\d.]*", r"Fraction('\g<0>')", expression)
        namespace = {"math": math, "Fraction": Fraction, "round": lambda x, n: round(x, int(n))}
        with suppress(ToolError):
            actual = float(calculate(expression))
            assert actual == pytest.approx(eval(exact_source, namespace), rel=1e-9), expression
            compared_count += 1
    assert compared_count > 175


def read_documented_rows(heading):
    """Return the code spans of each table row under `heading` in the manual."""
    page = ROOT.joinpath("docs", "builtin-tools.md").read_text("utf-8")
    section = page.partition(f"### {heading}\n")[2].partition("\n#")[0]
    rows = [re.findall("`(.*?)`", row) for row in section.splitlines() if row.startswith("| `")]
    assert rows
    return rows


def test_documented_examples_match_output():
    for expression, expected, *_ in read_documented_rows(
        "Numbers and steps"
    ) + read_documented_rows("Dates and times"):
        assert calculate(expression) == expected
    for rejected, *accepted_forms in read_documented_rows("What is refused"):
        with pytest.raises(ToolError):
            calculate(rejected)
        assert all(map(calculate, accepted_forms))
