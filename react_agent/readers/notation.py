"""The plain-text notation that all readers use for what a page shows by position or style."""

import re
from collections.abc import Iterable
from typing import Literal

type TextStyle = Literal["superscript", "subscript", "strikethrough"]

MAX_REPEATED_LENGTH = 100  # of a merged cell's text, in each further row that it spans

_ROMAN_DIGITS = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50}
_ROMAN_DIGITS |= {"xl": 40, "x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_MAX_SPELLED_NUMBER = 3999


def apply_style(text: str, style: TextStyle | None) -> str:
    """Return `^6`, `_2` or `~~old~~`, with the outer whitespace of `text` outside the markers."""
    if not style or not (core := text.strip()):
        return text
    if style == "strikethrough":
        return text.replace(core, f"~~{core}~~", 1)
    return text.replace(core, ("^" if style == "superscript" else "_") + parenthesize(core), 1)


def parenthesize(operand: str) -> str:
    is_atomic = re.fullmatch(r"[-\u2212]?[^\W_]+|.?|\[[^]]*]|\([^)]*\)", operand := operand.strip())
    return operand if is_atomic else f"({operand})"


def format_formula(operator: str, operands: list[str]) -> str:
    """Return a formula element on one line. `operator` is its MathML name."""
    templates = {
        "mfrac": " {0}/{1} ",  # the spaces keep 1 1/2 from becoming 11/2
        "msup": "{0}^{1} ",
        "msub": "{0}_{1} ",
        "msubsup": "{0}_{1}^{2} ",
        "munderover": "{0}_{1}^{2} ",
        "mroot": "{0}^(1/{1}) ",
    }
    if operator == "msqrt":
        return f"√{parenthesize(''.join(operands))} "
    return templates[operator].format(*map(parenthesize, operands), "", "", "")


def join_fractions(text: str) -> str:
    """Rewrite a fraction that is typed as a superscript, a slash and a subscript."""
    return re.sub(r"(\w?)\^(\d+)[/\u2044]_(?=\d)", lambda m: f"{m[1]} {m[2]}/".lstrip(), text)


def format_row(cells: Iterable[str]) -> str:
    return "|" + "".join(f" {' '.join(cell.replace('|', r'\|').split())} |" for cell in cells)


def format_list_number(number: int, list_type: str) -> str:
    """Format `number` for an HTML list type: `a`, `A`, `i`, `I`, or any other for decimal."""
    if list_type not in ("a", "A", "i", "I") or not 0 < number <= _MAX_SPELLED_NUMBER:
        return str(number)
    label = ""
    if list_type in "aA":
        repeat_count, index = divmod(number - 1, 26)
        label = chr(ord("a") + index) * (repeat_count + 1)
    else:
        for digit, value in _ROMAN_DIGITS.items():
            count, number = divmod(number, value)
            label += digit * count
    return label.upper() if list_type.isupper() else label


def describe_pictures(count: int) -> str:
    return f"{count} picture(s) or embedded object(s) were not read" if count else ""
