"""Select the number that an answer gives as its result, and compare it."""

import re
from fractions import Fraction

from react_agent.evaluation.scorers.normalization import (
    CONCLUSION,
    NUMBER,
    SENTENCE_END,
    Number,
    are_numbers_equal,
    parse_number,
    strip_negations,
    tokenize_words,
)

_PARENTHETICAL = re.compile(
    r"\([^()=]*\)|(?<=\w),? (?:although|though|whereas|because|compared|out of)\b"
    r"(?:[^,;.\n]|[.,]\d)*",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"\b(?:this|that|the|no|which|any|each|every) (?:\w+ )?one\b|\bone (?:of|can|could|would)\b",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"\b(?:in|since|from|to|until|by|as of) (?:1\d|20)\d\d\b(?![.,]\d| [a-z]+s\b)"
    r"|\b\d+(?:st|nd|rd|th)\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\d\S{0,9}(?: \w+)?,? (?:or|maybe|perhaps) (?:\w+ )?\S?\d"
    r"|\d,? [\d.]{1,2},? \d\d?\b|between \S?\d"
)
_CLAUSE_END = re.compile(r"[,;:] |(?<!hundred)(?<!thousand) (?=(?:and|but|while|with) )")
_RESULT = re.compile(
    r"(?i)(?:that|this|which) (?:is|makes|gives|leaves)|giving|making|leaving|.*\btotal"
)
# The 2 of 2^10 or of 2π is not the value.
_IN_A_FORMULA = re.compile(r"(?<![\d.^])(?!10\^)[\d.]++ ?(?:\^|pi\b|π|sqrt|√)[\d.]*|√[\d.]+")
# "70 kg, or about 154 lb" is one answer in two units.
_CONVERTED = re.compile(r"(?<=\d) ([a-z]+),? or (?:about )?[\d,.]+ (?!\1\b)[a-z]+")
_LIST_MARKER = re.compile(r"^ *(?:Step )?\d\d?[.):] +(?=\S)", re.MULTILINE)


def contains_number(expected: Number, answer: str, question: str) -> bool:
    question_values = {number.value for number in _find_numbers(question)}
    is_year = _is_year(expected.value)
    answer = _LIST_MARKER.sub("", _PRONOUN.sub(" ", strip_negations(answer, question)))
    answer = _CONVERTED.sub(r" \1", _IN_A_FORMULA.sub(" ", answer))
    # A number in a parenthetical or a date counts only if the answer has no other.
    for pattern in (_PARENTHETICAL,) if is_year else (_PARENTHETICAL, _DATE):
        if NUMBER.search(remainder := pattern.sub(" ", answer)):
            answer = remainder
    sentences = [part for part in SENTENCE_END.split(answer) if NUMBER.search(part)]
    if not sentences:
        return False
    has_derivation = "=" in answer or CONCLUSION.search(answer)
    if has_derivation or not all(map(_is_year, question_values)):
        concluding = [item for item in sentences if re.search(r"(?i)\banswer(?: is|:).*\d", item)]
        sentence = passage = _extract_result((concluding or sentences)[-1])
    else:
        sentence, passage = _select_answer_clause(question, sentences, question_values, is_year)
    candidates = _find_numbers(passage)
    if is_year:
        candidates = [number for number in candidates if _is_year(number.value)] or candidates
    new_numbers = [number for number in candidates if number.value not in question_values]
    selected = new_numbers[-1:] or candidates[:1] + candidates[-1:]
    return not _HEDGE.search(sentence) and any(
        are_numbers_equal(item, expected) for item in selected
    )


def _find_numbers(text: str) -> list[Number]:
    """Return the numbers in `text`. The word "one" counts only if there is no other."""
    matches = list(NUMBER.finditer(text))
    without_one = [match for match in matches if match[0].lower() != "one"]
    return list(map(parse_number, without_one or matches))


def _is_year(value: Fraction) -> bool:
    return value.denominator == 1 and 1000 <= value <= 2100


def _extract_result(sentence: str) -> str:
    parts = re.split(f"=|{CONCLUSION.pattern}", sentence, flags=re.IGNORECASE)
    return next((part for part in reversed(parts) if NUMBER.search(part)), sentence)


def _select_answer_clause(
    question: str, sentences: list[str], question_values: set[Fraction], is_year: bool
) -> tuple[str, str]:
    """Return the sentence and the clause that hold the answer: by default, the first number's.

    A later clause overrides it if it states a result, or matches more of the question's words.
    """
    unmatched_stems, selected = _collect_stems(question), None
    for sentence in sentences:
        for clause in _CLAUSE_END.split(sentence):
            values = {number.value for number in _find_numbers(clause)} - question_values
            if any(map(_is_year, values)) if is_year else values:
                can_override = not is_year or not selected or sentence is selected[0]
                if (
                    not selected
                    or _RESULT.match(clause)
                    or (can_override and unmatched_stems & _collect_stems(clause))
                ):
                    selected = sentence, clause
            unmatched_stems -= _collect_stems(clause)
    return selected or (sentences[0], sentences[0])


def _collect_stems(text: str) -> set[str]:
    """Return the prefixes of the longer words, so that "open" matches "opened"."""
    return {word.key[:4] for word in tokenize_words(text) if len(word.key) > 3}
