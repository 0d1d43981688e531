"""A lenient JSON parser. It accepts single quotes, bare keys, trailing commas, Python's True.

Each function raises ValueError for invalid input. Truncated input is never repaired.
"""

import math
import re
from typing import Any

from react_agent.utils.text import replace_surrogates

MAX_NESTING = 32
_SPACE = re.compile(r"\s*+")
_OPENING_QUOTE = re.compile(r"""(?P<raw>r?)(?P<quote>\"\"\"|'''|["'“‘])|<[^<>\s]{1,12}>""")
_STRING_BODIES = {
    quote: re.compile(rf"((?:[^\\{closing[0]}]++|\\.|(?!{closing}).)*+){closing}", re.DOTALL)
    for quote, closing in [*((q, q) for q in ('"""', "'''", '"', "'")), "“”", "‘’"]
}
_KEY = re.compile(r"([\w$-]++)\s*+[:=](?!=)")
_WORD = re.compile(r"[\w.+-]++")
_PHRASE = re.compile(r"""[^][{}()"'<>,:=\n]++(?=[,}\n])""")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(?P<fraction>(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)")
_KEYWORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_CLOSING = {"{": "}", "[": "]", "(": ")"}
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "/": "/", "\\": "\\"}
_ESCAPE = re.compile(
    r"""(?P<ambiguous>                              # valid JSON, but more likely:
          \\b | \\[fr](?=[A-Za-z])                  # a regular expression, a path or LaTeX
        | (?<=[ $({])\\t(?=[a-z])
        | (?<=\$)\\n(?=(?:u|e|eg|i|ot|otin|mid|leq|geq|exists|ewline)(?![a-z]))
        | \\(?=times|theta|text[a-z]{0,2}\{|neq\b|nabla).
        | (?<=\A[A-Za-z]:)\\[nt](?=[a-z]) )         # a path on Windows
      | (?P<valid> \\u[0-9a-fA-F]{4} | \\[ntrf/\\] )
      | (?P<quote> \\["'] )
      | (?P<invalid> \\ )""",
    re.VERBOSE,
)
_ESCAPE_HINT = r"Write every backslash as \\, and a control character by its number, as in \u0009"


class Unquoted(str):
    """Text written with no quotes, so that only a schema can tell 3 from "3"."""


class FloatLiteral(float):
    """A float that keeps its source text, since 3.10 may be coerced to a string."""

    source: str


def read_value(source: str) -> Any:
    """Parse `source` as exactly one value."""
    value, end = parse_value_at(source, 0)
    if source[end:].strip():
        raise ValueError("it is not valid JSON")
    return value


def parse_value_at(text: str, start: int) -> tuple[Any, int]:
    """Return the value at offset `start`, and its end offset."""
    parser = _LiteralParser(text, start)
    return parser.parse_value(), parser.position


def parse_arguments_at(text: str, start: int) -> tuple[list[Any], dict[str, Any], int]:
    """Parse `("Oslo", days=2)` at `start`. Return the positional and named values, and the end."""
    parser = _LiteralParser(text, start)
    positional, named = parser.parse_items()
    if len(positional) == 1 and isinstance(positional[0], dict) and not named:
        return [], positional[0], parser.position
    return positional, named, parser.position


def add_argument(named: dict[str, Any], key: str, value: Any) -> None:
    """Set `named[key]`. Raise ValueError for a duplicate `key`."""
    if key in named:
        raise ValueError(f"it has {key!r} twice")
    named[key] = value


class _LiteralParser:
    def __init__(self, text: str, position: int) -> None:
        self._text, self.position, self._depth = text, position, 0

    def parse_value(self) -> Any:
        if (opening := self._peek()) in _CLOSING:
            positional, named = self.parse_items()
            if positional if opening == "{" else named:
                raise ValueError("it is not valid JSON")
            return named if opening == "{" else positional
        if quote := self._consume(_OPENING_QUOTE):
            return self._parse_string(quote)
        word = self._consume(_WORD)
        if word and (word[0] in _KEYWORDS or word[0].lstrip("+-.")[:1].isdigit()):
            return _parse_scalar(word[0])
        raise ValueError("it is not valid JSON")

    def parse_items(self) -> tuple[list[Any], dict[str, Any]]:
        """Parse a bracketed list. Return its positional and its named items."""
        closing = _CLOSING[self._peek()]
        self.position, self._depth = self.position + 1, self._depth + 1
        if self._depth > MAX_NESTING:
            raise ValueError(f"it is nested more than {MAX_NESTING} deep")
        positional: list[Any] = []
        named: dict[str, Any] = {}
        while not self._skip(closing):
            key, value = self._parse_item(in_braces=closing == "}")
            if key is None:
                positional.append(value)
            else:
                add_argument(named, key, value)
            if not self._skip(",") and self._peek() != closing:
                raise ValueError("it is not valid JSON")
        self._depth -= 1
        return positional, named

    def _parse_item(self, in_braces: bool) -> tuple[str | None, Any]:
        if key := self._consume(_KEY):
            self._peek()
            # An unquoted key may have an unquoted value: {city: La Paz}.
            phrase = self._consume(_PHRASE) if in_braces else None
            return key[1], _parse_scalar(phrase[0].rstrip()) if phrase else self.parse_value()
        value = self.parse_value()
        return (
            (value, self.parse_value()) if type(value) is str and self._skip(":") else (None, value)
        )

    def _parse_string(self, opening: re.Match[str]) -> str:
        if quote := opening["quote"]:
            if body := self._consume(_STRING_BODIES[quote]):
                return (
                    replace_surrogates(body[1])
                    if opening["raw"]
                    else _decode_string(body[1], quote[0])
                )
        elif (end := self._text.find(opening[0], self.position)) >= 0:
            # Some models have a token for a quotation mark, and escape nothing between two.
            self.position = end + len(opening[0])
            return replace_surrogates(self._text[opening.end() : end])
        raise ValueError("it was never closed")

    def _peek(self) -> str:
        self._consume(_SPACE)
        if self.position >= len(self._text):
            raise ValueError("it was never closed")
        return self._text[self.position]

    def _skip(self, character: str) -> bool:
        if is_next := self._peek() == character:
            self.position += 1
        return is_next

    def _consume(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self.position):
            self.position = match.end()
        return match


def _parse_scalar(word: str) -> Any:
    if not (number := _NUMBER.fullmatch(word)):
        return _KEYWORDS.get(word, Unquoted(word))
    if not number["fraction"] and word != "-0":
        return int(word)
    value = FloatLiteral(word)
    value.source = word
    return value if math.isfinite(value) else Unquoted(word)


def _decode_string(body: str, quote: str) -> str:
    """Decode the `body` of a string delimited by `quote`. Raise ValueError if ambiguous."""
    if "\\" not in body:
        return replace_surrogates(body)
    escapes = {(match.lastgroup, match[0]) for match in _ESCAPE.finditer(body)}
    escapes.discard(("quote", f"\\{quote}"))
    categories = {category for category, _ in escapes}
    if categories <= {"valid"}:
        return replace_surrogates(_ESCAPE.sub(_decode_escape, body))
    if "invalid" in categories and categories <= {"invalid", "ambiguous"}:
        return replace_surrogates(body.replace(f"\\{quote}", quote))
    raise ValueError(f"a backslash in it is ambiguous. {_ESCAPE_HINT}")


def _decode_escape(escape: re.Match[str]) -> str:
    code = escape[0][1:]
    return chr(int(code[1:], 16)) if code[0] == "u" else _ESCAPED_CHARACTERS.get(code, code)
