"""Split the input into steps and evaluate them. Each error shows an accepted form."""

import ast
import re
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

from react_agent.errors import ToolError
from react_agent.tools.builtin.calculator import dates
from react_agent.tools.builtin.calculator.arithmetic import (
    MAX_DIGITS,
    SIGNIFICANT_DIGITS,
    VARIADIC,
    Arithmetic,
    format_number,
)
from react_agent.tools.builtin.calculator.date_notation import (
    SUFFIXES,
    DateTranslation,
    reject_ambiguous_literal,
)
from react_agent.tools.builtin.calculator.dates import Duration, Value, format_value
from react_agent.tools.builtin.calculator.notation import (
    CURRENCIES,
    NAME_PREFIX,
    Translation,
    iter_depths,
    normalize_symbols,
)
from react_agent.utils.text import parse_expression, shorten_text

MAX_LENGTH = 4000
CPU_TIMEOUT_SECONDS = 0.8
_PRECISION = 256
_AGGREGATES = ("abs", "min", "max", "sum", "mean", "average", "median")
_UNSTABLE_ERROR = "That is undefined, as tan(pi/2) is, or too unstable to compute."
_COMMENT = re.compile(r"(?:^|\s)#(?:\s.*|$)")
_STEP_END = re.compile(r";|,(?= *[^\W\d][\w ']*=(?!=))")  # "a = 1, b = 2" is two steps.
_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")
_NAME = re.compile(r"[^\W\d][\w ']*")
_UPDATE = re.compile(rf"^({_NAME.pattern})(\*\*|//|[-+*/%])=(.+)")
_PRINT = re.compile(r"^(?:print(?=\()|return )")
_STATEMENT = re.compile(r"(?:for|while|if|def) .*:")
_STEPS_HINT = "Write each step as name = formula."
_EQUATION_HINT = "Write one equation in one unknown, such as 3 * x + 4 = 2 * (x + 5)."
_STANDALONE_X = re.compile(r"(?<![^\W\d])x\b")
_NUMBER = re.compile(r"-? *[\d.][\d,.]*(?:e[-+]?\d+)? *%?(?: [^\W\d]{2,})*|\?")


@dataclass(frozen=True)
class Step:
    name: str
    formula: str
    restatements: tuple[str, ...]  # In "c = a + b = 3 + 4 = 7", this holds "3 + 4".
    sides: tuple[str, ...]  # The text around each "=", for a step that turns out to be an equation.

    @property
    def label(self) -> str:
        return self.name or re.sub(r"^\(([^()]*)\)$", r"\1", self.formula)


@dataclass(frozen=True)
class _Variable:
    value: Value
    step_index: int
    is_percentage: bool
    is_monetary: bool  # Derived from an amount with a currency symbol.


class _UnsetNameError(ToolError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def _parse_steps(text: str) -> list[Step]:
    lines = [
        code
        for line in normalize_symbols(text).splitlines()
        if (code := _COMMENT.sub("", line).strip())
    ]
    if any(line[0] in "+-*/=" for line in lines[1:]):
        raise ToolError("A line starts with an operator. Keep each step on one line.")
    if any(map(_STATEMENT.fullmatch, lines)):
        raise ToolError(f"There are no loops, branches or definitions. {_STEPS_HINT}")
    steps = [_parse_step(step) for line in lines for step in _split_top_level(_STEP_END, line)]
    if not steps and "#" in text:
        raise ToolError(f"Comments are not calculated. {_STEPS_HINT}")
    if not steps:
        raise ToolError("The expression is empty. Give the numbers and operators.")
    return steps


def _is_number(formula: str) -> bool:
    return bool(_NUMBER.fullmatch(_strip_currency(formula)))


def _strip_currency(text: str) -> str:
    return re.sub(f"[{CURRENCIES}]", "", text).strip()


def _parse_step(text: str) -> Step:
    if re.search(r"[\d)]!= ?\d", text):
        raise ToolError("That != is ambiguous. Leave out the = after a factorial, or write a != b.")
    text = _UPDATE.sub(r"\1= \1\2 (\3)", _PRINT.sub("", text))
    sides = _split_top_level(_EQUALS, text.rstrip("?")) or [""]
    has_name = len(sides) > 1 and _NAME.fullmatch(_strip_currency(sides[0]))
    name = _strip_currency(sides[0]) if has_name else ""
    formula, *restatements = sides[1:] if has_name else sides
    if restatements and _is_number(restatements[-1]) and not _is_number(formula):
        restatements.pop()  # A model often writes its predicted result.
    if len(sides) == 1:  # With an unknown, a == b is an equation too.
        sides = formula.split("==")
    return Step(name, formula, tuple(restatements), tuple(sides))


def _split_top_level(separator: re.Pattern[str], text: str) -> list[str]:
    """Split at each `separator` outside brackets, and drop blank parts."""
    depths = list(iter_depths(text))
    offsets = [match.start() for match in separator.finditer(text) if depths[match.start()] <= 0]
    parts = (text[a + 1 : b].strip() for a, b in zip([-1, *offsets], [*offsets, None], strict=True))
    return [*filter(None, parts)]


def evaluate_expression(expression: str) -> str:
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is over {MAX_LENGTH} characters. Split it up.")
    try:
        return "\n".join(_format_results(_parse_steps(expression)))
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except OverflowError, RecursionError:
        raise ToolError(
            f"Too large, too small or too long. Whole numbers may have {MAX_DIGITS} digits; "
            "others must lie between 1e-308 and 1e308."
        ) from None
    except ValueError:
        raise ToolError("That has no real value, as with sqrt(-1) or log(0).") from None
    except TypeError:
        raise ToolError("A function was given the wrong number of arguments.") from None


def _format_results(steps: list[Step]) -> list[str]:
    deadline = time.thread_time() + CPU_TIMEOUT_SECONDS
    now = datetime.now().astimezone().replace(microsecond=0)
    low_precision = _Evaluator(steps, _PRECISION, deadline, now)
    if low_precision.arithmetic.is_exact:
        texts = {index: format_value(value) for index, value in low_precision.results.items()}
    else:
        # A digit is reported only if it is unchanged at twice the precision.
        high_precision = _Evaluator(steps, 2 * _PRECISION, deadline, now)
        # Rounding error shrinks with precision, so an error that both discarded was significant.
        if low_precision.arithmetic.discarded_errors & high_precision.arithmetic.discarded_errors:
            raise ToolError(_UNSTABLE_ERROR)
        texts = {
            index: _format_stable_value(value, high_precision.results[index])
            for index, value in low_precision.results.items()
        }
    for index in texts:
        reject_ambiguous_literal(steps[index].formula)
    unknowns = low_precision.unknowns
    if len(steps) == 1 and not unknowns:
        return list(texts.values())
    return [f"{unknowns.get(index, steps[index].label)} = {text}" for index, text in texts.items()]


class _Evaluator:
    """Evaluate steps in order. `results` has each value that no later step uses, by index."""

    def __init__(self, steps: list[Step], precision: int, deadline: float, now: datetime) -> None:
        self.arithmetic = Arithmetic(precision)
        self.results: dict[int, Value] = {}
        self.unknowns: dict[int, str] = {}  # The name that each equation was solved for, by index.
        self._operators = dates.add_date_support(self.arithmetic.operators)
        self._functions = dates.add_date_support(self.arithmetic.functions)
        self._functions |= dates.build_functions(now)
        self._constants: dict[str, Value] = dates.build_constants(now)
        self._variables: dict[str, _Variable] = {}
        self._spaced_names: list[str] = []  # Names with spaces, such as "total cost".
        self._literals: dict[str, Value] = {}  # The current formula's numbers and dates.
        self._deadline = deadline
        for index, step in enumerate(steps):
            try:
                self._run_step(index, step)
            except _UnsetNameError as error:
                if error.name == step.name:  # "a = 2 * a" may be an update that lacks its input.
                    equation = f"{step.name} - ({shorten_text(step.formula, 60)}) = 0"
                    raise ToolError(f"{error} To solve for it, write {equation}.") from None
                if step.name or len(step.sides) != 2:
                    raise
                self._solve_equation(index, step, error.name)
            if step.name and _is_number(step.formula) and index < len(steps) - 1:
                del self.results[index]  # An input is not a result.

    def _run_step(self, index: int, step: Step) -> None:
        value, tree = self._evaluate_formula(step.formula)
        variables = filter(None, map(self._get_variable, ast.walk(tree)))
        has_currency = _strip_currency(step.formula) != step.formula
        is_monetary = has_currency or any(variable.is_monetary for variable in variables)
        if is_monetary and isinstance(value, Duration):
            raise ToolError("A price times a duration needs a rate: $20 * (45 minutes / 1 hour).")
        for restatement in step.restatements:
            if format_value(self._evaluate_formula(restatement)[0]) != format_value(value):
                raise ToolError(
                    f"{shorten_text(step.formula, 60)} is {format_value(value)}, "
                    f"not {shorten_text(restatement, 60)}. Give each step its own line."
                )
        self.results[index] = value
        if step.name:
            name = NAME_PREFIX + _make_identifier(step.name)
            self._variables[name] = _Variable(value, index, self._is_percentage(tree), is_monetary)
            if not step.name.isidentifier():
                self._spaced_names = sorted({*self._spaced_names, step.name}, key=len, reverse=True)

    def _solve_equation(self, index: int, step: Step, unknown: str) -> None:
        """Solve a linear equation from the values of its sides at 0 and 1."""
        key, text = NAME_PREFIX + unknown, " = ".join(step.sides)
        is_monetary = _strip_currency(text) != text
        differences = []
        for trial_value in Fraction(0), Fraction(1):
            self._variables[key] = _Variable(trial_value, index, False, is_monetary)
            try:
                (left, left_tree), (right, right_tree) = (
                    self._evaluate_formula(side, key) for side in step.sides
                )
            except _UnsetNameError as error:
                raise ToolError(
                    f"{unknown!r} and {error.name!r} both have no value. {_EQUATION_HINT}"
                ) from None
            if not (isinstance(left, Fraction) and isinstance(right, Fraction)):
                raise ToolError(f"Only numbers are solved for, not dates. {_EQUATION_HINT}")
            differences.append(left - right)
        use_count = _count_uses(left_tree, key) + _count_uses(right_tree, key)
        if unknown == "x" and use_count != len(_STANDALONE_X.findall(text)):
            raise ToolError("x is both the unknown and a times sign. Write * for each product.")
        at_zero, at_one = differences
        is_equal = self._operators[ast.Eq]  # Unlike ==, it ignores rounding error.
        if is_equal(at_zero, at_one):
            quantifier = "Every" if is_equal(at_zero, Fraction(0)) else "No"
            raise ToolError(f"{quantifier} value of {unknown} solves that. {_EQUATION_HINT}")
        self.results[index] = solution = self._operators[ast.Div](at_zero, at_zero - at_one)
        self._variables[key] = _Variable(solution, index, False, is_monetary)
        self.unknowns[index] = unknown

    def _evaluate_formula(self, formula: str, unknown: str = "") -> tuple[Value, ast.expr]:
        """Return the value and the syntax tree of `formula`, which must be linear in `unknown`."""
        import simpleeval

        text = formula
        for name in filter(text.__contains__, self._spaced_names):
            text = re.sub(rf"\b{re.escape(name)}(?!\w)", _make_identifier(name), text)
        date_translation = DateTranslation(text, self._constants)
        translation = Translation(
            date_translation.source, self._functions, VARIADIC, SUFFIXES, date_translation.literals
        )
        self._literals = translation.literals
        try:
            tree = parse_expression(translation.source)
            self._reject_added_percentage(tree)
            if unknown and not _is_linear(tree, unknown):
                name = unknown.removeprefix(NAME_PREFIX)
                raise ToolError(
                    f"Only linear equations are solved. Rearrange it as {name} = formula, "
                    f"with no {name} in the formula."
                )
            value: Value = simpleeval.SimpleEval(
                self._operators, self._functions, self._resolve_name, allowed_attrs={}
            ).eval(formula, previously_parsed=tree)
        except SyntaxError, simpleeval.InvalidExpression:
            raise ToolError(
                f"Cannot read {shorten_text(formula, 60)!r}. "
                "Use a point for decimals, and + - * / ^."
            ) from None
        exceeds_float_range = isinstance(value, Fraction) and abs(value) > sys.float_info.max
        if exceeds_float_range and translation.has_decimals:
            raise OverflowError
        return value, tree

    def _get_variable(self, node: ast.AST) -> _Variable | None:
        return self._variables.get(node.id) if isinstance(node, ast.Name) else None

    def _resolve_name(self, node: ast.Name) -> Value:
        if time.thread_time() > self._deadline:
            raise OverflowError
        if (name := node.id) in self._literals:
            return self._literals[name]
        if variable := self._get_variable(node):
            self.results.pop(variable.step_index, None)
            return variable.value
        name = name.removeprefix(NAME_PREFIX)
        if name.lower() == "pi" or name == "e":
            return self.arithmetic.approximate(name.lower())
        if constant := self._constants.get(name.lower()):
            return constant
        defined_names = shorten_text(
            ", ".join(key.removeprefix(NAME_PREFIX) for key in self._variables)
        )
        raise _UnsetNameError(
            name,
            f"{name!r} has no value. Use a number, or set it in an earlier step."
            + (defined_names and f" These are set: {defined_names}."),
        )

    def _is_percentage(self, node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left, ast.Div(), right):
                return self._is_percentage(left) and not self._is_percentage(right)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
                return self._is_percentage(right) and self._is_percentage(left)
            case ast.UnaryOp(_, operand) | ast.Call(ast.Name("round"), [operand, *_]):
                return self._is_percentage(operand)
            case ast.Call(ast.Name(name), operands):
                return name == "_percent" or (
                    name in _AGGREGATES and all(map(self._is_percentage, operands))
                )
        variable = self._get_variable(node)
        return variable is not None and variable.is_percentage

    def _accepts_percentage(self, node: ast.expr) -> bool:
        """Return whether a percentage can be added to `node`, as in 1 + 5% and 1 - 20% - 5%."""
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self._accepts_percentage(right) and self._accepts_percentage(left)
        is_one = isinstance(node, ast.Name) and self._literals.get(node.id) == 1
        return is_one or self._is_percentage(node)

    def _reject_added_percentage(self, tree: ast.expr) -> None:
        for node in ast.walk(tree):
            match node:
                case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                    terms = [right, left]
                case ast.Call(ast.Name("sum"), terms):
                    pass
                case _:
                    continue
            if any(map(self._is_percentage, terms)) and not all(
                map(self._accepts_percentage, terms)
            ):
                raise ToolError(
                    "Adding a percentage is ambiguous. For a plus 5% of it, write a * (1 + 5%)."
                )


def _count_uses(tree: ast.expr, name: str) -> int:
    return sum(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree))


def _is_linear(node: ast.expr, name: str) -> bool:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_linear(left, name) and _is_linear(right, name)
        case ast.BinOp(left, ast.Mult() | ast.Div(), right) if not _count_uses(right, name):
            return _is_linear(left, name)
        case ast.BinOp(left, ast.Mult(), right) if not _count_uses(left, name):
            return _is_linear(right, name)
        case ast.UnaryOp(ast.UAdd() | ast.USub(), operand):
            return _is_linear(operand, name)
        case ast.Call(ast.Name("_percent" | "sum" | "mean" | "average"), operands):
            return all(_is_linear(operand, name) for operand in operands)
    return isinstance(node, ast.Name) or not _count_uses(node, name)


def _make_identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _format_stable_value(low_precision: Value, high_precision: Value) -> str:
    if isinstance(low_precision, Fraction) and isinstance(high_precision, Fraction):
        if abs(low_precision - high_precision) * 10 ** (SIGNIFICANT_DIGITS + 5) <= abs(
            high_precision
        ):
            return format_number(high_precision, exact=False)
        if (
            abs(high_precision) * 2 ** (_PRECISION + _PRECISION // 2) < 1
        ):  # Only rounding error is left.
            return "0"
    elif format_value(low_precision) == format_value(high_precision):
        return format_value(high_precision)
    raise ToolError(_UNSTABLE_ERROR)
