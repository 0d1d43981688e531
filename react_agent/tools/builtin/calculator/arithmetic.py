"""Numeric operators and functions. Every value is a Fraction, so + - * / are exact."""

import ast
import decimal
import math
import operator
import threading
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from react_agent.errors import ToolError

MAX_DIGITS = 4000
SIGNIFICANT_DIGITS = 15
MAX_BITS = int(MAX_DIGITS * math.log2(10))
MAX_APPROXIMATE_BITS = 1100  # Slightly above a float's exponent range.

_MPMATH_FUNCTIONS = {
    *("exp", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("radians", "degrees", "atan2", "hypot"),
}
VARIADIC = {
    *("min", "max", "sum", "mean", "average", "median", "pow", "log", "gcd", "lcm"),
    *("comb", "perm", "hypot", "atan2", "round"),
}
COMPARISONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.NotEq: operator.ne,
}
BASIC_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_mpmath_lock = threading.Lock()  # mpmath's precision is process-wide.


def _count_bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def require_integer(value: Fraction) -> int:
    if value.denominator != 1:
        raise ToolError("That function needs whole numbers.")
    return value.numerator


def _compute_combinatoric(function: Callable[..., int], *values: Fraction) -> int:
    numbers = [require_integer(value) for value in values]
    # Both n and k bound the size of the result, so the limit is checked before computing it.
    if numbers[-1] > MAX_BITS or numbers[-1] * numbers[0].bit_length() > 20 * MAX_BITS:
        raise OverflowError
    return function(*numbers)


def _compute_mean(*values: Fraction) -> Fraction:
    return Fraction(sum(values), len(values))


def _compute_median(*values: Fraction) -> Fraction:
    return _compute_mean(*sorted(values)[(len(values) - 1) // 2 : len(values) // 2 + 1])


class Arithmetic:
    """Rational results are exact. Irrational results have `precision` bits."""

    def __init__(self, precision: int) -> None:
        self.precision = precision
        self.is_exact = True
        self.discarded_errors: set[float] = set()  # log of each error that was discarded
        operators: dict[type[ast.AST], Callable[..., Any]] = {
            **BASIC_OPERATORS,
            ast.FloorDiv: lambda a, b: self._round_down(a / b),
            ast.Mod: lambda a, b: a - b * self._round_down(a / b),
            ast.Pow: self._compute_power,
        }
        functions: dict[str, Callable[..., Any]] = {
            **{name: partial(self.approximate, name) for name in _MPMATH_FUNCTIONS},
            "ln": partial(self.approximate, "log"),
            "log": self._compute_log,
            "log2": lambda x: self._compute_log(x, Fraction(2)),
            "sqrt": lambda x: self._compute_power(x, Fraction(1, 2)),
            "cbrt": lambda x: self._compute_power(x, Fraction(1, 3)),
            "pow": self._compute_power,
            "abs": abs,
            "floor": self._round_down,
            "ceil": lambda x: -self._round_down(-x),
            "int": lambda x: math.trunc(self._discard_rounding_error(x)),
            "float": lambda x: x,
            "round": self._round_half_up,
            "min": lambda *values: min(values),
            "max": lambda *values: max(values),
            "sum": lambda *values: sum(values),
            "mean": _compute_mean,
            "average": _compute_mean,
            "median": _compute_median,
            "gcd": lambda *values: math.gcd(*map(require_integer, values)),
            "lcm": lambda *values: math.lcm(*map(require_integer, values)),
            "factorial": lambda n: _compute_combinatoric(math.factorial, n),
            "comb": lambda n, k: _compute_combinatoric(math.comb, n, k),
            "perm": lambda n, k: _compute_combinatoric(math.perm, n, k),
            "_percent": lambda x: x / 100,
        }
        self.functions = {name: partial(self._call_bounded, f) for name, f in functions.items()}
        self.operators: dict[type[ast.AST], Callable[..., Any]] = {
            **{node: partial(self._call_bounded, f) for node, f in operators.items()},
            **{node: partial(self._compare_values, f) for node, f in COMPARISONS.items()},
        }

    def _compare_values(self, function: Callable[..., Any], a: Fraction, b: Fraction) -> Any:
        return function(self._discard_rounding_error(a - b), 0)

    def approximate(self, name: str, *values: Fraction) -> Fraction:
        """Evaluate the mpmath function or constant `name`."""
        import mpmath

        self.is_exact = False
        # Tiny and huge arguments need more bits: exp(1e-90) differs from 1 at the 90th digit.
        magnitudes = (v.numerator.bit_length() - v.denominator.bit_length() for v in values)
        extra_bits = max(map(abs, magnitudes), default=0)
        if extra_bits > MAX_APPROXIMATE_BITS:
            raise OverflowError
        with _mpmath_lock, mpmath.workprec(self.precision + 2 * extra_bits):
            result = getattr(mpmath, name)(*(mpmath.fdiv(*v.as_integer_ratio()) for v in values))
            if not isinstance(result, mpmath.mpf) or not mpmath.isfinite(result):
                raise ValueError
            if result and abs(mpmath.mag(result)) > MAX_APPROXIMATE_BITS:
                raise OverflowError
            return int(mpmath.sign(result)) * int(result.man) * Fraction(2) ** int(result.exp)

    def _call_bounded(self, function: Callable[..., Any], *values: Fraction) -> Fraction:
        result = Fraction(function(*map(Fraction, values)))
        return result if _count_bits(result) <= MAX_BITS else self.approximate("mpf", result)

    def _compute_power(self, base: Fraction, exponent: Fraction) -> Fraction:
        if base in (0, 1) or (base == -1 and exponent.denominator == 1):
            return base ** (int(exponent % 2) + 2 if base else _get_sign(exponent))
        if exponent.denominator == 1 and (_count_bits(base) - 1) * abs(exponent) <= MAX_BITS:
            return base**exponent.numerator
        if base < 0 and exponent.denominator % 2:  # An odd root of a negative number is real.
            return self._compute_power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
        return self.approximate("power", base, exponent)

    def _compute_log(self, value: Fraction, *base: Fraction) -> Fraction:
        if min((value, *base)) <= 0:
            raise ValueError
        return self.approximate("log", value, *base)

    def _discard_rounding_error(self, value: Fraction) -> Fraction:
        """Remove rounding error around an integer: sqrt(2)^2 must floor to 2."""
        error = abs(value - round(value))
        if self.is_exact or not error or error * 2 ** (self.precision // 2) >= 1:
            return value
        self.discarded_errors.add(round(math.log(error.numerator) - math.log(error.denominator), 6))
        return Fraction(round(value))

    def _round_down(self, value: Fraction) -> int:
        return math.floor(self._discard_rounding_error(value))

    def _round_half_up(self, value: Fraction, digits: Fraction = Fraction(0)) -> Fraction:
        """Round half away from zero."""
        scale = self._compute_power(Fraction(10), Fraction(require_integer(digits)))
        return _get_sign(value) * self._round_down(abs(value) * scale + Fraction(1, 2)) / scale


def format_number(value: Fraction, exact: bool = True) -> str:
    if exact and value.denominator == 1:
        return str(value)
    int_digits = len(str(abs(int(value))))
    terminates = exact and 10**30 % value.denominator == 0
    digits = int_digits + 30 if terminates else max(SIGNIFICANT_DIGITS, int_digits + 4)
    context = decimal.Context(prec=digits if exact or int_digits < 40 else SIGNIFICANT_DIGITS)
    number = context.normalize(context.divide(value.numerator, value.denominator))
    return format(number, "f" if -7 < number.adjusted() < context.prec else "e")


def _get_sign(value: Fraction) -> int:
    return (value > 0) - (value < 0)
