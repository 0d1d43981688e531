"""Normalize an answer's text, and parse it into words and exact numbers."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: value for value, word in enumerate(_UNITS.split())}
_NUMBER_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES["trillion"] = 10**12
_NUMBER_WORD, _SCALE = "|".join(_NUMBER_WORDS), "|".join(_SCALES)
_SMALL = rf"(?:(?:{_TENS.replace(' ', '|')})[- ])?(?:{_NUMBER_WORD})\b"
NUMBER = re.compile(
    # An exponent, as in m^2, and the digits of a name, as in B12, are not numbers of their own.
    r"(?<![a-z\d_.^])(?<!\^-)(?P<sign>(?<![)%])-|minus |negative )?[$€£¥]?(?:"
    r"(?:(?P<whole>\d{1,3}) (?=\d\d?/\d))?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,3}(?: \d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
    r"(?:(?:e| ?[x×*] ?10\^)(?P<exponent>[-+]?\d{1,3})(?!\d))?"
    rf"(?:/(?P<denominator>[1-9]\d*)| (?P<scale>{_SCALE})\b)?"
    rf"|(?P<words>{_SMALL}(?:(?: (?:{_SCALE})\b)++(?:(?: and)? {_SMALL})?)*+))",
    re.IGNORECASE | re.ASCII,
)
_MAX_DIGITS = 3000  # With an exponent added, Python would refuse to print many more.
_STOP_WORD_LIST = "a an the of and or in on at to by for from with as is are was were it its s"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_STOP_WORDS = frozenset(_STOP_WORD_LIST.split())
_ORDINAL = {word: str(value) for value, word in enumerate(_ORDINALS.split(), start=1)}
# Chinese and Japanese have no spaces, so each character is a word. C++ and B- are not C and B.
_WORD = re.compile(
    rf"(?a:{NUMBER.pattern})(?:(?:st|nd|rd|th)\b)?"
    r"|[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+(?:[+#]+(?!\w)|(?<=\b[abo])-(?!\w)|(?<=\bab)-(?!\w))?",
    re.IGNORECASE,
)
_RELATIONS = {"≤": "<=", "≥": ">=", "≠": "!="}
_RELATIONS |= {r"\le": "<=", r"\ge": ">=", r"\ne": "!=", r"\lt": "<", r"\gt": ">"}
# One or two digits after a comma are no thousands group. "(1,2)" and "1,2,3" are lists.
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])(?:\d{1,3}(?:\.\d{3})+|\d+),\d\d?(?![\d)\]]|,\d)")
_WORD_SEPARATOR = re.compile(r"[ -]?|(?<=\b[A-Z])\. ?")
SENTENCE_END = re.compile(r"(?<=[^A-Z][.!?])\s+|[\n。]")
CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence|answer(?: is|:))(?!\w)", re.IGNORECASE)
_REST_OF_CLAUSE = (
    r"""(?:(?!\b(?:but|and|because|until|so|since|before)\b)(?:[^,;:.!?\n()]|[.,]\d))*+"""
)
_NOT = r"(?:\b(?:not(?! only| just)|never|neither|nor|cannot|rather than|instead of|unlike)|n't)\b"
_NEGATED_CLAUSE = re.compile(rf"(?P<start>{_NOT}(?: \w+)?){_REST_OF_CLAUSE}", re.IGNORECASE)
# "Sydney is not the capital" negates Sydney, unless it goes on to say what Sydney is.
_NEGATED_SUBJECT = re.compile(
    r"(?:^|(?<=[,;.!?\n]))[^,;.!?\n]{1,40} (?:is|was)"
    r"(?P<start> wrong| incorrect|(?: not|n't) (?:the|it|right|correct))\b"
    rf"{_REST_OF_CLAUSE}(?!but)",
    re.IGNORECASE,
)


class Number(NamedTuple):
    value: Fraction
    decimal_places: int  # the decimals shown, where it may have been rounded


def parse_number(match: re.Match[str]) -> Number:
    """Return the exact value of a match of NUMBER."""
    sign = -1 if match["sign"] else 1
    if match["words"]:
        return Number(Fraction(sign * _parse_number_words(match["words"][:_MAX_DIGITS].lower())), 0)
    digits = re.sub("[, ]", "", match["digits"])[:_MAX_DIGITS]
    exponent, scale = int(match["exponent"] or 0), _SCALES.get((match["scale"] or "").lower(), 1)
    magnitude = Fraction(digits) * scale * Fraction(10) ** exponent
    magnitude = int(match["whole"] or 0) + magnitude / int(
        (match["denominator"] or "1")[:_MAX_DIGITS]
    )
    decimal_places = len(digits.partition(".")[2]) - exponent if scale == 1 and "." in digits else 0
    return Number(sign * magnitude, decimal_places)


def _parse_number_words(text: str) -> int:
    total = group = 0
    for word in re.split("[- ]", text):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _NUMBER_WORDS.get(word, 0)
    return total + group


def are_numbers_equal(first: Number, second: Number) -> bool:
    """Whether the values are equal, or one is the other rounded to 2+ decimals and 2+ digits."""
    difference = abs(first.value - second.value)
    if first.value.denominator == second.value.denominator == 1:
        return not difference
    for value, decimal_places in (first, second):
        unit = Fraction(10) ** -decimal_places
        if decimal_places >= 2 and abs(value) >= 10 * unit and 2 * difference <= unit:
            return True
        # Sixteen digits of a float include rounding error, as in 0.30000000000000004.
        if decimal_places and abs(value) >= 10**14 * unit and difference <= abs(value) / 10**14:
            return True
    return not difference


class Word(NamedTuple):
    key: str  # the same for every spelling and form of the word
    is_name: bool  # capitalised, or a number
    is_number: bool
    joined: bool  # only a space or a hyphen lies between it and the word before


def normalize_text(text: str) -> str:
    """Remove accents, Markdown emphasis and LaTeX markup, and convert decimal commas to points."""
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda match: f"^{match[0]}", text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"[≤≥≠]|\\(?:[lgn]eq?|[lg]t)\b", lambda match: _RELATIONS[match[0][:3]], text)
    text = unicodedata.normalize("NFKD", text).translate(str.maketrans("−–⁄’", "--/'"))
    text = _DECIMAL_COMMA.sub(lambda match: match[0].replace(".", "").replace(",", "."), text)
    text = re.sub(r"\\[dt]?frac\{(-?[\d.]+)\}\{(\d+)\}", r" \1/\2", text).replace("-  ", "- ")
    text = re.sub(r"- (?=[\d.]+/\d)(?<![\d)] - )", "-", text).replace("\\boxed", " answer: ")
    text = text.replace("\\times", "×").replace("\\cdot", "×").replace("\\,", " ")
    return re.sub(r"[\u0300-\u036f`{}]|\*\*|\\text|\\[()\[\]!]?", "", text).strip()


def strip_negations(text: str, question: str = "") -> str:
    """Remove negated clauses, as in "It is 41, not 42", unless `question` has the same negation."""
    folded_question = question.casefold()

    def replace_unless_in_question(negation: re.Match[str]) -> str:
        return negation[0] if negation["start"].casefold() in folded_question else ";"

    return _NEGATED_CLAUSE.sub(
        replace_unless_in_question, _NEGATED_SUBJECT.sub(replace_unless_in_question, text)
    )


@lru_cache(maxsize=64)
def tokenize_words(text: str) -> list[Word]:
    """Return the words of `text` without stop words, unless it has only stop words."""
    content_words, stop_words, end = [], [], 0
    for match in _WORD.finditer(text):
        token, is_number = match[0], bool(match["digits"] or match["words"])
        key = f"{parse_number(match).value}" if is_number else _stem_word(token)
        is_number = is_number or key.isdigit()
        joined = end > 0 and bool(_WORD_SEPARATOR.fullmatch(text, end, match.start()))
        word = Word(key, is_number or token[0].isupper(), is_number, joined)
        # The A of "vitamin A" is no article.
        is_letter = token in ("A", "S") and (joined or not text[match.end() :].startswith(" "))
        if token.casefold() in _STOP_WORDS and not is_letter:
            stop_words.append(word)
        else:
            content_words.append(word)
            end = match.end()
    return content_words or stop_words


@lru_cache(maxsize=4096)
def _stem_word(word: str) -> str:
    word = re.sub(r"(?<=\w{2})(?:ies|ie)$", "y", word.casefold())
    return _ORDINAL.get(word) or re.sub(r"(?<=ss|[cs]h|.x)es$|(?<=\w{2}[^\Ws])s$", "", word)
