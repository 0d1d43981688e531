"""Rewrite arithmetic in informal notation into a Python expression.

Numbers become names (`_0`, `_1`), so that no digit passes through a float.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, takewhile
from typing import Any

from react_agent.errors import ToolError

MAX_NESTING = 50
MAX_EXPONENT = 4000
CURRENCIES = "$€£¥₹"
NAME_PREFIX = "v_"  # Allows a step to be named "class" or "in".

_SUPERSCRIPT = re.compile("[⁺⁻⁽⁾⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_VULGAR_FRACTION = re.compile(r"(?<!\d)(\d*) ?([¼-¾⅐-⅞])")
_LIST_ARGUMENT = re.compile(r"(?<=\w)\(\[([^][]*)\]\)")  # sum([1, 2])
# NFKC would append these digits to the preceding number.
_AMBIGUOUS_DIGITS = re.compile(r"[\d⁄/][₀-₉]|\.\d+ ?[¼-¾⅐-⅞]")
_CURRENCY = f"[{CURRENCIES}]"
_POINT_GROUPED = r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?!\d)"
_AMBIGUOUS_POINT = re.compile(rf"{_CURRENCY} ?-?{_POINT_GROUPED}|{_POINT_GROUPED} ?{_CURRENCY}")
_SYMBOLS = str.maketrans(
    {"π": " pi ", "^": "**", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "="}
    | dict.fromkeys("×·⋅∙∗✕", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | dict.fromkeys("−–—‐", "-")
    | dict.fromkeys("[{", "(")
    | dict.fromkeys("]}", ")")
)
_DIGITS = r"(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:[eE](?P<exponent>[+-]?\d+))?"
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?(?!\d|,\d)")
_TOKEN = re.compile(
    rf"[\s{CURRENCIES}]*+(?:(?P<number>{_DIGITS})|(?:(?:math|np|numpy)\.)?(?P<name>[^\W\d]\w*)"
    r"|(?P<symbol>\*\*|//|[<>=!]=|!!|\.[a-z_]+(?:\(\))?|\S))"
)
_OPERATORS = {"+", "-", "*", "/", "//", "**", "%", ",", "<", ">", "<=", ">=", "==", "!="}
_OPERATOR_WORDS = {"of": "*", "x": "*", "times": "*", "plus": "+", "minus": "-", "mod": "%"}
_SUFFIXES = {
    "%": "_percent",
    "percent": "_percent",
    "!": "factorial",
    **dict.fromkeys(("°", "degrees", "deg"), "radians"),
    **dict.fromkeys(("rad", "radians"), "+"),
    "thousand": "10**3*",
    "million": "10**6*",
    "billion": "10**9*",
    "trillion": "10**12*",
}
_TRIGONOMETRY = ("sin", "cos", "tan")
_UNSPACED_FRACTION = re.compile(r"(?<![\w.])\d\d?/\d+ ?$")
_SHORT_GROUPED = re.compile(r"(?<![\d.])\d\d?,\d{3}(?!\d)")
_DECIMAL_COMMA = re.compile(rf"{_CURRENCY} ?\d+,\d\d(?!\d)")
# Among arguments: a currency amount with a comma, 1,000 or 1,200.50.
_AMBIGUOUS_COMMA = re.compile(
    rf"{_CURRENCY} ?-?[\d.]++,\d+|(?<!\d)\d++,(?:\d+ ?{_CURRENCY}|0\d\d|\d{{3}}\.\d+)"
)
_COMMA_ERROR = "{} could be one number or several. Write numbers without thousands separators."
_ROOTS = {"√": "sqrt", "∛": "cbrt"}
_NAME_START = r"(?!(?:of|x|times|plus|minus)\b)[^\W\d]"
_OPERAND_START = rf"[\s{CURRENCIES}]*(?:[\d(.]|[-+](?![\d.]+%)\S|{_NAME_START})"
_MODULO_FOLLOWS = re.compile(_OPERAND_START)
# Spaced like a percentage but followed by an operand (15% 200), or the reverse (10 % - 3).
_AMBIGUOUS_PERCENT = re.compile(rf"(?<=\d)%(?!\d){_OPERAND_START}|(?<= )%\s*[-+](?:\s|[\d.]+%)")


def normalize_symbols(text: str) -> str:
    """Replace typographic and full-width symbols with their ASCII equivalents."""
    if match := _AMBIGUOUS_DIGITS.search(text):
        raise ToolError(f"Cannot read {match[0]!r}. Use plain digits, and / for a fraction.")
    text = _SUPERSCRIPT.sub(r"**(\g<0>)", text)
    text = _VULGAR_FRACTION.sub(r"(0\1+\2)", text)
    text = _LIST_ARGUMENT.sub(r"(\1)", text)
    text = re.sub(r"(?<![\w.])(?!0[xX])([\d.]++)[xX](?=\d)", r"\1*", text)
    if re.search(r"(?:min|max|sum|mean|average|median)\( *\[", text):
        raise ToolError("List operations are not supported. Write max(1, 2, 3).")
    text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
    if len(set(text) & set(CURRENCIES)) > 1:
        raise ToolError("That mixes currencies. Multiply by a rate, and leave out the signs.")
    if match := _AMBIGUOUS_POINT.search(text):
        number = match[0].strip(f"{CURRENCIES} ")
        raise ToolError(
            f"The point in {match[0]} could mark thousands or decimals. "
            f"Write {number.replace('.', '')} or {number}, with no currency symbol."
        )
    return text


def iter_depths(text: str) -> Iterator[int]:
    """Yield the bracket depth after each character."""
    return accumulate((character == "(") - (character == ")") for character in text)


@dataclass
class _Group:
    """Parser state since an opening bracket."""

    function: str = ""
    arguments: str = ""  # The source text in the brackets, if `function` is variadic.
    parts: list[str] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)  # Root signs that have no operand yet.
    has_operand: bool = False  # The last part is a value, not an operator.
    is_list: bool = False  # Its commas are known to separate arguments.
    ends_in_root: bool = False  # The last part is a root sign and its operand.

    def add_operand(self, text: str) -> None:
        if self.has_operand:  # Adjacent values are a product, as in 2(3+4) and 2pi.
            if self.is_dividing or self.ends_in_root:
                raise ToolError("A product after / or √ is ambiguous. Add * or brackets.")
            self.parts.append("*")
        self.ends_in_root = bool(self.roots)
        while self.roots:
            text = f"{self.roots.pop()}({text})"
        self.parts.append(text)
        self.has_operand = True

    def join_parts(self) -> str:
        if self.roots or not self.has_operand:
            raise ToolError("The expression is incomplete: a number is missing.")
        return " ".join(self.parts)

    @property
    def is_dividing(self) -> bool:
        """Return whether the last value is a divisor, or a power of one."""
        operators = (part for part in reversed(self.parts) if part in _OPERATORS and part != "**")
        return next(operators, "") in ("/", "//")


class Translation:
    """One expression in Python's syntax (`source`), with the `literals` that it names.

    A comma between digits separates thousands, except directly inside a call to one of `variadic`.
    `suffixes` maps a token that may follow a value to a function. `literals` holds parsed dates.
    In `algebra`, letters are unknowns: "2 x" is a product, and x is not a times sign.
    """

    def __init__(
        self,
        text: str,
        functions: Collection[str],
        variadic: Collection[str],
        suffixes: Mapping[str, str] | None = None,
        literals: Mapping[str, Any] | None = None,
        algebra: bool = False,
    ) -> None:
        self._suffixes = {**_SUFFIXES, **(suffixes or {})}
        self._algebra = algebra
        self.literals = dict(literals or {})
        self.has_decimals = False
        self._text, self._position = text.rstrip(), 0
        self._functions, self._variadic = functions, variadic
        self._groups = [_Group()]
        while token := _TOKEN.match(self._text, self._position):
            self._position = token.end()
            if token["number"]:
                self._parse_number(token)
            else:
                self._parse_token(token["name"] or token["symbol"], bool(token["name"]))
        if len(self._groups) > 1:
            raise ToolError("A bracket is never closed.")
        self.source = self._groups[0].join_parts()

    def _parse_number(self, token: re.Match[str]) -> None:
        group, digits = self._groups[-1], token["number"]
        if group.has_operand and self._text[: token.start()][-1] not in ")!":
            raise ToolError(f"An operator is missing before {digits}.")
        grouped = not group.is_list and _GROUPED.match(self._text, token.start("number"))
        if grouped and self._has_thousands_separators(grouped[0]):
            digits, self._position = grouped[0].replace(",", ""), grouped.end()
        if abs(int(token["exponent"] or 0)) > MAX_EXPONENT:
            raise OverflowError
        self.has_decimals |= not digits.replace("_", "").isdigit()
        name = f"_{len(self.literals)}"
        self.literals[name] = Fraction(digits)
        group.add_operand(name)

    def _has_thousands_separators(self, digits: str) -> bool:
        """Return whether `digits`, such as 1,200, is one number. Raise if that is ambiguous."""
        *outer, group = self._groups
        if group.function == "round":  # One number, unless the comma could introduce `ndigits`.
            if "." in digits or re.search(r",\s*-?\d\d?\s*$", group.arguments):
                return True
        elif group.function in self._variadic:  # Several, in a plain list such as 85,90,100.
            is_list = re.fullmatch(r"(?:-?[\d.]+(?:,|$))+", group.arguments)
            has_several = len(_SHORT_GROUPED.findall(group.arguments)) > 1
            if is_list and not has_several and group.function != "log":
                group.is_list = True
                return False
        elif group.function or not outer or outer[-1].arguments.strip() != f"({digits})":
            return True  # The exception is a tuple argument, as in max((1,200)).
        raise ToolError(_COMMA_ERROR.format(digits))

    def _parse_token(self, token: str, is_name: bool) -> None:
        group, word = self._groups[-1], token.lower()
        prefix = self._text[: self._position - len(token)]
        opening = re.compile(r"\s*\(").match(self._text, self._position)
        is_modulo = token == "%" and _MODULO_FOLLOWS.match(self._text, self._position)
        if token == "%" and _AMBIGUOUS_PERCENT.match(self._text, self._position - 1):
            raise ToolError("That % is ambiguous. Write p% * a, or a % b for a remainder.")
        if word in self._functions and opening:
            self._position = opening.end()
            self._open_group(word)
        elif token == "(":
            self._open_group("")
        elif token == ")" and len(self._groups) > 1:
            self._groups.pop()
            self._groups[-1].add_operand(f"{group.function}({group.join_parts()})")
        elif word in self._suffixes and group.has_operand and not is_modulo:
            self._add_suffix(word, prefix)
        elif token in self.literals and not token[1:].isdigit():
            group.add_operand(token)
        elif token in _ROOTS:
            group.roots.append(_ROOTS[token])
        elif not group.roots and (token in _OPERATORS or self._is_operator_word(word)):
            if word == "of" and group.is_dividing and "_percent" in group.parts[-1]:
                raise ToolError("Dividing by p% of a is ambiguous. Add brackets.")
            group.parts.append(_OPERATOR_WORDS.get(word, token))
            group.has_operand = False
        elif is_name and not token.startswith("_"):
            if group.has_operand and prefix.endswith(" ") and token != "pi" and not self._algebra:
                if len(token) > 1:
                    raise ToolError(f"{token!r} is not a number. Leave out words and units.")
                # "2 x -3" and "5 m + 3" each have two readings.
                other = "* alone for a times sign" if word == "x" else "no letter for a unit"
                raise ToolError(
                    f"{token!r} is ambiguous. Write * {token} for an unknown, or {other}."
                )
            group.add_operand(NAME_PREFIX + token)
        else:
            symbol = "." if token.startswith(".") else token
            raise ToolError(f"Unexpected {symbol!r}. Use numbers, + - * / ^ and brackets.")

    def _add_suffix(self, word: str, prefix: str) -> None:
        group, function = self._groups[-1], self._suffixes[word]
        if word != "!" and (fraction := _UNSPACED_FRACTION.search(prefix[-30:])):
            raise ToolError(f"{fraction[0].strip()} {word} is ambiguous. Add brackets.")
        is_angle = function in ("radians", "+")
        if is_angle and not any(outer.function in _TRIGONOMETRY for outer in self._groups):
            raise ToolError(f"Leave out {word!r}, except inside sin, cos or tan.")
        group.parts[-1] = f"({function}({group.parts[-1]}))"

    def _is_operator_word(self, word: str) -> bool:
        following = self._text[self._position :].lstrip()[:1]
        between_values = self._groups[-1].has_operand and following not in "+-*/)"
        return word in _OPERATOR_WORDS and between_values and not self._algebra

    def _open_group(self, function: str) -> None:
        if len(self._groups) > MAX_NESTING:
            raise ToolError(f"Brackets are nested more than {MAX_NESTING} deep.")
        remainder = self._text[self._position :] if function in self._variadic else ""
        length = sum(1 for _ in takewhile(lambda depth: depth >= 0, iter_depths(remainder)))
        arguments = remainder[:length]
        if match := (_DECIMAL_COMMA if function == "round" else _AMBIGUOUS_COMMA).search(arguments):
            raise ToolError(_COMMA_ERROR.format(match[0]))
        self._groups.append(_Group(function, arguments))
