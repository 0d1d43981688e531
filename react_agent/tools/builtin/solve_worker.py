"""The worker behind `solve`. sympy evaluates strings as code, so it is passed objects only."""

import ast
import operator
import re
import sys
from collections.abc import Callable
from typing import Any

import simpleeval
import sympy

from react_agent.errors import ToolError
from react_agent.tools.builtin.calculator.arithmetic import BASIC_OPERATORS
from react_agent.tools.builtin.calculator.notation import (
    NAME_PREFIX,
    Translation,
    normalize_symbols,
)
from react_agent.tools.builtin.solve import INVALID_INPUT_EXIT_CODE
from react_agent.utils.text import parse_expression

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(sympy, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: getattr(sympy, name) for name in ("sqrt", "cbrt", "exp", "log", "ln", "factorial")},
    "abs": sympy.Abs,
    "_percent": lambda value: value / 100,
}
_OPERATORS = BASIC_OPERATORS | {ast.Pow: operator.pow}
_RELATIONS = {"=": "==", **{sign: sign for sign in ("==", "!=", "<", "<=", ">", ">=")}}
_REQUEST = re.compile(
    r"(?:(?P<verb>solve|simplify|factor|expand)\b:?)?(?P<body>.*?)"
    r"(?:,? for (?P<unknown>[a-z]))?[.?]?",
    re.IGNORECASE | re.DOTALL,
)


def print_solution(problem: str) -> None:
    try:
        print(solve_problem(problem))
    except (
        ToolError,
        SyntaxError,
        simpleeval.InvalidExpression,
        ValueError,
        TypeError,
        NotImplementedError,
        OverflowError,
    ) as error:
        default_message = "That could not be solved. Write it like 2x + 3 = 7, or x^2 > 4."
        print(error if isinstance(error, ToolError) else default_message)
        sys.exit(INVALID_INPUT_EXIT_CODE)


def solve_problem(problem: str) -> str:
    request = _REQUEST.fullmatch(normalize_symbols(problem).strip())
    assert request
    verb = (request["verb"] or "").lower()
    parts = [part for part in re.split(r"[;\n]|, | and ", request["body"]) if part.strip()]
    sides = [re.split(r"([<>=!]=|[<>=])", part) for part in parts]
    if len(sides) == 1 == len(sides[0]) and verb != "solve":
        rewrite = {"factor": sympy.factor, "expand": sympy.expand}.get(verb, sympy.simplify)
        return _format_value(rewrite(_build_expression(parts[0])))
    relations = [
        sympy.Rel(
            _build_expression(left), _build_expression(right), _RELATIONS[sign], evaluate=False
        )
        for side in (side if len(side) > 1 else [*side, "=", "0"] for side in sides)
        for left, sign, right in zip(side[::2], side[1::2], side[2::2], strict=False)
    ]
    unknowns = sorted(
        {symbol for relation in relations for symbol in relation.free_symbols}, key=str
    )
    if request["unknown"]:
        unknowns = [sympy.Symbol(request["unknown"])]
    if not unknowns:
        raise ToolError("There is no unknown to solve for. Use a letter, as in 2x + 3 = 7.")
    if all(isinstance(relation, sympy.Eq) for relation in relations):
        return _solve_equations(relations, unknowns)
    if len(unknowns) > 1:
        raise ToolError("An inequality may have only one unknown.")
    solution_sets = (sympy.solveset(relation, unknowns[0], sympy.S.Reals) for relation in relations)
    solution_set = sympy.Intersection(*solution_sets)
    return _format_solution_set(solution_set, unknowns[0]) + _format_period_note(relations)


def _format_period_note(expressions: list[Any]) -> str:
    is_periodic = any(each.has(sympy.sin, sympy.cos, sympy.tan) for each in expressions)
    return ", in one period" if is_periodic else ""


def _solve_equations(equations: list[Any], unknowns: list[Any]) -> str:
    differences = [equation.lhs - equation.rhs for equation in equations]
    if all(sympy.simplify(difference) == 0 for difference in differences):
        return "True wherever both sides are defined."
    if any(difference.has(sympy.Abs) for difference in differences) and len(equations) == 1:
        return _format_solution_set(
            sympy.solveset(differences[0], unknowns[0], sympy.S.Reals), unknowns[0]
        )
    solutions = sympy.solve(differences, unknowns, dict=True)
    descriptions = (
        ", ".join(f"{name} = {_format_value(value)}" for name, value in solution.items())
        for solution in solutions
    )
    return (
        " or ".join(descriptions) + _format_period_note(differences)
        if solutions
        else "No solution."
    )


def _format_solution_set(values: Any, unknown: Any) -> str:
    if values is sympy.S.EmptySet:
        return "No solution."
    if isinstance(values, sympy.Union):
        return " or ".join(_format_solution_set(part, unknown) for part in values.args)
    if isinstance(values, sympy.FiniteSet):
        return " or ".join(f"{unknown} = {_format_value(value)}" for value in values)
    if not isinstance(values, sympy.Interval):
        raise NotImplementedError
    low, high = values.start, values.end
    low_sign, high_sign = (
        "<" if is_open else "<=" for is_open in (values.left_open, values.right_open)
    )
    if high.is_finite:
        lower_bound = f"{_format_value(low)} {low_sign} " if low.is_finite else ""
        return f"{lower_bound}{unknown} {high_sign} {_format_value(high)}"
    if low.is_finite:
        return f"{unknown} {low_sign.replace('<', '>')} {_format_value(low)}"
    return f"True for every real {unknown}."


def _format_value(value: Any) -> str:
    return str(_require_defined(value)).replace("**", "^")


def _require_defined(value: Any) -> Any:
    if value.has(sympy.zoo, sympy.nan):
        raise ToolError("That is undefined: it divides by zero.")
    return value


def _build_expression(text: str) -> Any:
    translation = Translation(text, _FUNCTIONS, variadic=("log",), algebra=True)

    def resolve_name(node: ast.Name) -> Any:
        name = node.id.removeprefix(NAME_PREFIX)
        if node.id in translation.literals:
            return sympy.Rational(*translation.literals[node.id].as_integer_ratio())
        if not re.fullmatch(r"pi|[^\W\d]_?\d*", name):  # "xy" could be one unknown or a product.
            raise ToolError(f"Cannot read {name!r}. Use one-letter unknowns, x*y and sin(x).")
        return {"pi": sympy.pi, "e": sympy.E}.get(name) or sympy.Symbol(name)

    evaluator = simpleeval.SimpleEval(_OPERATORS, _FUNCTIONS, resolve_name, allowed_attrs={})
    return _require_defined(evaluator.eval(text, parse_expression(translation.source)))
