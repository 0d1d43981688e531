"""The `solve` tool. sympy may not terminate, so it runs in a subprocess with a timeout."""

import sys
from importlib.util import find_spec
from pathlib import Path

from react_agent.errors import ToolError, require_extra
from react_agent.tools.builtin.process import ProcessManager, apply_limits
from react_agent.tools.definition import tool

TIMEOUT_SECONDS = 15.0
MAX_LENGTH = 1000
INVALID_INPUT_EXIT_CODE = 3  # The output is then an error message for the model.
_WORKER_SOURCE = """
import sys
sys.path.append(sys.argv[1])
from react_agent.tools.builtin.solve_worker import print_solution
print_solution(sys.argv[2])
"""
_process_manager = ProcessManager()


def require_sympy() -> None:
    with require_extra("math", "The solve tool"):
        if find_spec("sympy") is None:
            raise ImportError(name="sympy")


@tool(read_only=True, cancel=_process_manager.kill_all)
def solve(problem: str) -> str:
    """Solve equations or an inequality, or simplify, factor or expand an expression."""
    require_sympy()
    if len(problem) > MAX_LENGTH:
        raise ToolError(f"The problem is over {MAX_LENGTH} characters. Shorten it.")
    command = [
        sys.executable,
        "-P",
        "-X",
        "utf8",
        "-c",
        _WORKER_SOURCE,
        str(Path(__file__).parents[3]),
        problem,
    ]
    outcome = _process_manager.run(apply_limits(command), TIMEOUT_SECONDS)
    if outcome.exit_code == 0:
        return outcome.output.strip()
    if outcome.exit_code == INVALID_INPUT_EXIT_CODE:
        raise ToolError(outcome.output.strip())
    raise ToolError(
        f"No result within {TIMEOUT_SECONDS:g} s and the memory limit. Try a simpler form."
    )
