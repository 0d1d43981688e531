from pathlib import Path

import pytest

from react_agent import ToolError, tools
from tests.support.commands import get_observations
from tests.support.mock_server import make_call


def test_solve_inequality(cli, model, mode):
    pytest.importorskip("sympy")
    model.script = [make_call("solve", problem="(2x+10)(x+3) < (3x+9)(x+8)"), "Done."]
    assert get_observations(cli("ask", "?", "-T", "solve", "--mode", mode, "--json")) == [
        "x < -14 or x > -3"
    ]


@pytest.mark.parametrize(
    ("problem", "result"),
    [
        ("x^2 - 5x + 6 = 0", "x = 2 or x = 3"),
        ("x + y = 10, x - y = 0.5", "x = 21/4, y = 19/4"),
        ("solve a*x = b for x", "x = b/a"),
        ("1 < 2 x + 1 <= 5", "0 < x <= 2"),
        ("abs(x - 1) = 2", "x = -1 or x = 3"),
        ("(x^2 - 1)/(x - 1)", "x + 1"),
        ("factor x² - 4", "(x - 2)*(x + 2)"),
        ("x = x + 1", "No solution."),
        ("x^2 < 0", "No solution."),
    ],
)
def test_solve_problem_returns_expected_result(problem, result):
    assert (
        pytest.importorskip("react_agent.tools.builtin.solve_worker").solve_problem(problem)
        == result
    )


@pytest.mark.parametrize("problem", ["open('ran','w')", "x/0 = 1", "sin x = 1", "x = 9**9**9**9"])
def test_solve_rejects_code_and_times_out(problem, monkeypatch):
    pytest.importorskip("sympy")
    monkeypatch.setattr(
        "react_agent.tools.builtin.solve.TIMEOUT_SECONDS", 2 if "9" in problem else 60
    )
    with pytest.raises(ToolError):
        tools.solve(problem)
    assert not Path("ran").exists()
