"""Find the figures in an answer that its evidence does not contain."""

import re
from bisect import bisect_left
from calendar import month_name
from collections.abc import Iterator
from decimal import Decimal
from unicodedata import normalize

# Digits with separators. A space separates only a group of three digits.
DIGITS = r"[0-9]+(?:[.,'’][0-9]+|[ \u00a0\u202f][0-9]{3}(?![0-9]))*"
_UNIT_FACTORS = {
    "%|per ?cent|pro[cz]ent|cents?|cm|centimet[er]+s?": "0.01",
    "mm|ml|mg|ms|milli(?:met|lit|gram|sec)[a-z]*": "0.001",
    "k[mg]?|kilo[a-z]+|thousand": "1e3",
    "(?-i:M)|mill?i?on[a-z]*|mio": "1e6",
    "bn?|billion|milliard[a-z]*": "1e9",
    "trillion": "1e12",
    "h|hours?|minutes?": "60 3600",
    "[kmg]i?b": "1e3 1e6 1e9 1024 1048576 1073741824",
    "(?:day|week|month|year|dollar|euro|degree|mile|pound|met[er]+)s": "1",  # not counts
}
_UNITS = "|".join(f"({pattern})" for pattern in _UNIT_FACTORS)
_POWER = r"(?:e| ?(?:[×x*]|\\times) ?10(?:\^\{?|(?![-+0-9])))([-+⁻]?[0-9⁰¹²³⁴-⁹]{1,3})(?!\w)"
_FIGURE = re.compile(rf"({DIGITS})(?:{_POWER}|\s?(?:{_UNITS})(?![a-zà-ÿ]))?", re.IGNORECASE)
_COUNT = re.compile(r"(?<![^\s*])(?:1[0-2]|[0-9])\** (?:[A-Za-z]++ )?[a-z]{2,}s\b")
_QUALIFIER = re.compile(r"(?:about|around|roughly|approx\w*|nearly|[~≈]|(over|than))\W*\Z", re.I)
_TIME = re.compile(r"(?<![0-9])(?:([01]?[0-9]|2[0-3]):[0-5][0-9]|(1[0-2]|[1-9]) ?[ap]\.?m\b)", re.I)
_MAX_FIGURE_LENGTH = 40
_NUMERALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
    ninety hundred"""
NUMBER_WORDS = dict(zip(_NUMERALS.split(), (*range(20), *range(20, 101, 10)), strict=True))
NUMBER_WORDS |= {"half": 2, "double": 2, "twice": 2, "triple": 3, "dozen": 12}


def find_unsupported_figures(answer: str, evidence: str, *, skip_counts: bool = False) -> list[str]:
    """Return the figures of `answer` that no figure in `evidence` rounds to, in any format.

    `skip_counts` accepts "3 orders", up to 12, because a list does not state its length.
    """
    matches = list(_FIGURE.finditer(answer))
    tokens = set(re.findall(DIGITS, evidence) if matches else ())
    if not (matches := [match for match in matches if match[1] not in tokens]):
        return []
    values = sorted(set(_iter_values(evidence)))
    known_parts = _split_parts(" ".join(tokens))

    def is_supported(match: re.Match[str]) -> bool:
        if skip_counts and match.lastindex == 1 and _COUNT.match(answer, match.start()):
            return True
        qualifier = _QUALIFIER.search(answer, max(match.start() - 20, 0), match.start())
        for figure in (readings := list(_iter_readings(match[1]))):
            _, digits, exponent = figure.normalize().as_tuple()
            # The zeros of 64,000 or "about 60" are rounding. Those of 1890 or 2000 are not.
            has_rounding_zeros = qualifier or (int(exponent) >= 3 and figure > 10_000)
            if "." in str(figure) or not (has_rounding_zeros and any(digits)):
                exponent = figure.as_tuple().exponent
            # A bound, such as "over 5 million", truncates.
            tolerance = Decimal(10) ** int(exponent) / (1 if qualifier and qualifier[1] else 2)
            # A tool may give an amount of money in cents.
            for factor in (*_list_factors(match), 100 if exponent == -2 else 1):
                index = bisect_left(values, (figure - tolerance) * factor)
                if index < len(values) and values[index] <= (figure + tolerance) * factor:
                    return True
        return not readings and _split_parts(match[1]) <= known_parts  # 5.3.2026 or 1,2,3

    return list(dict.fromkeys(match[1] for match in matches if not is_supported(match)))


def _split_parts(text: str) -> set[str]:
    return {part.lstrip("0") for part in re.split(r"\D", text)}


def _iter_values(text: str) -> Iterator[Decimal]:
    """Yield every value that `text` states, also without its unit's prefix."""
    for match in _FIGURE.finditer(text):
        for token in {match[1], *re.split(r"[, ]", match[1])}:  # it may be a list of numbers
            for value in _iter_readings(token):
                yield from (value * factor for factor in _list_factors(match))
    for match in _TIME.finditer(text):  # on either clock, with or without the minutes
        hour = int(match[1] or match[2]) % 12
        yield from map(Decimal, (0, hour or 12, hour + 12))
    yield from (Decimal(number) for number in range(1, 13) if month_name[number] in text)
    for word in set(re.findall("[a-z]+(?:(?<=ty)-[a-z]+)?", text.lower())):
        if parts := [NUMBER_WORDS[part] for part in word.split("-") if part in NUMBER_WORDS]:
            yield Decimal(sum(parts))


def _list_factors(match: re.Match[str]) -> list[Decimal]:
    power = "1e" + normalize("NFKC", match[2] or "0").replace("−", "-")
    factors = ["", power, *_UNIT_FACTORS.values()][(match.lastindex or 1) - 1]
    return [Decimal(factor) for factor in ("1", *factors.split())]


def _iter_readings(token: str) -> Iterator[Decimal]:
    """Yield the value of `token` with a decimal point, then with a decimal comma, where valid."""
    for decimal_mark in ".," * (len(token) <= _MAX_FIGURE_LENGTH):
        integer, *fractions = token.split(decimal_mark)
        has_valid_groups = re.fullmatch(r"\d+(?:(?:\D\d\d\d?)*\D\d\d\d)?", integer)
        if has_valid_groups and len(fractions) <= 1 and all(map(str.isdigit, fractions)):
            yield Decimal(".".join([re.sub(r"\D", "", integer), *fractions]))
