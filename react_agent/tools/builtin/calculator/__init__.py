"""The `calculate` tool."""

from react_agent.tools.definition import tool
from react_agent.tools.spec import build_string_schema


@tool(read_only=True, is_calculator=True, schema=build_string_schema("expression"))
def calculate(expression: str) -> str:
    """Exact arithmetic on numbers and YYYY-MM-DD dates. Steps: a = 2; b = 3 * a"""
    # Imported on first use, since it slows startup.
    from react_agent.tools.builtin.calculator.evaluator import evaluate_expression

    return evaluate_expression(expression)
