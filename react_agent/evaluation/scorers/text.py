"""Match an expected text in an answer: word recall, with guards against near misses."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from react_agent.evaluation.scorers.normalization import (
    CONCLUSION,
    Word,
    strip_negations,
    tokenize_words,
)

MIN_RECALL = 0.6

_NAME = r"[A-Z][\w.'-]*+(?: [A-Z][\w.'-]*+){0,3}"
_CANDIDATES = re.compile(
    rf"(?:{_NAME}, ){{0,20}}{_NAME},? or (?:(?:maybe|perhaps|possibly|in) )?{_NAME}"
    rf"|(?:{_NAME}[,;] ){{4,}}(?:and )?{_NAME}"
    # The first of three may be a town, followed by a region that has "and" in its name.
    rf"|(?P<town>{_NAME}), {_NAME} and {_NAME}"
    rf"|(?:{_NAME}, ){{1,20}}{_NAME},? and {_NAME}"
    r"|(?:^ *(?:[-*•]|\d+[.)]) .{1,40}(?:\n|$)){3,}",
    re.MULTILINE,
)
_HYPHENATED_NAME = re.compile(r"\b[A-Z][a-z]++(?:-[A-Z][a-z]++)++")
_OPTION_PAIR = re.compile(rf"\b({_NAME}),? (?:or|and) (?:the )?(?=({_NAME}))")
# A prefix that makes another name: South Sudan is not Sudan, but Mount Everest is Everest.
_QUALIFIERS = "north south east west northern southern eastern western new upper lower equatorial"


def contains_text(accepted: Sequence[str], answer: str, question: str) -> bool:
    # Brackets in an expected answer hold what may be left out.
    accepted = [*accepted, *(re.sub(r" \([^()]*\)", "", gold) for gold in accepted if " (" in gold)]
    answer = _CANDIDATES.sub(lambda match: _drop_hedge(match, accepted), answer)
    answer = _HYPHENATED_NAME.sub(lambda match: _join_compound(match[0], accepted), answer)
    affirmed, question_keys = strip_negations(answer, question), _collect_keys(question)
    for expected in accepted:
        text = affirmed if strip_negations(expected) == expected else answer
        if not tokenize_words(expected) or re.fullmatch("[A-Z]{2}", expected):  # "US" is not "us".
            is_stated = expected in re.split(r"[\s,;()]", text.replace(".", ""))
        elif alternative := _find_alternative(expected, question):
            is_stated = _is_named_first(expected, alternative, text)
        else:
            is_stated = _is_recalled(expected, tokenize_words(text), question_keys)
        if is_stated:
            return True
    return False


def _collect_keys(text: str) -> set[str]:
    return {word.key for word in tokenize_words(text)}


def _join_compound(name: str, accepted: Sequence[str]) -> str:
    """Make a hyphenated name one word unless all of it is expected: Guinea-Bissau is not Guinea."""
    is_expected = _collect_keys(name) <= _collect_keys(" ".join(accepted))
    return name if is_expected else name.replace("-", "")


def _drop_hedge(candidates: re.Match[str], accepted: Sequence[str]) -> str:
    """Remove a list of candidate names, unless several of them are expected."""
    expected_keys = _collect_keys(" ".join(accepted))
    items = map(_collect_keys, re.split(r"[,;\n]|\d+[.)] | (?:and|or) ", candidates[0]))
    expected_count = sum(len(keys & expected_keys) > len(keys) / 2 for keys in items)
    return candidates[0] if expected_count > 1 else f"{candidates['town'] or ''};"


def _is_recalled(text: str, actual: list[Word], question_keys: set[str]) -> bool:
    """Whether a window of `actual` has MIN_RECALL of `text`, or its first and last name."""
    expected, keys = tokenize_words(text), _collect_keys(text)
    names = [word.key for word in expected if word.is_name]
    numbers = [word.key for word in expected if word.is_number]
    unspaced, known_keys = "".join(word.key for word in expected), keys | question_keys
    required = set(names if " and " in text else names[-1:])
    for index, first in enumerate(actual):
        if index and _is_qualified(first, actual[index - 1], known_keys):
            continue
        window = actual[index : index + 2 * len(expected) + 1]
        if not numbers and unspaced in accumulate(word.key for word in window):
            return True  # "Hong-Kong" is "Hongkong".
        recalled = keys & {word.key for word in window}
        # A capital that only opens the answer makes no name.
        is_name = len(names) > 1 or numbers or (names and index and first.is_name)
        has_name = is_name and {names[0], names[-1]} <= recalled
        remaining = (word.key for word in window)  # Consumed in order: 3-1 is not 1-3.
        if (
            first.key in keys
            and (has_name or len(recalled) >= MIN_RECALL * len(keys))
            and required <= recalled
            and (recalled == keys or not recalled <= question_keys)
            and all(number in remaining for number in numbers)
            and not _has_substitution(
                expected, actual[max(0, index - 1) : index] + window, known_keys
            )
        ):
            return True
    return False


def _is_qualified(word: Word, previous: Word, known_keys: set[str]) -> bool:
    is_compound = word.joined and word.is_name == previous.is_name
    return (
        is_compound
        and previous.key not in known_keys
        and previous.key in _collect_keys(_QUALIFIERS)
    )


def _has_substitution(expected: list[Word], actual: list[Word], known_keys: set[str]) -> bool:
    """Whether an expected word is replaced, as in "red blood cells" for "white blood cells"."""
    return any(
        anchor.key == expected_anchor.key
        and (word if step > 0 else anchor).joined
        and word.key not in known_keys
        and word.is_name == replaced.is_name
        and not replaced.key.startswith(word.key)  # an initial
        and replaced.key
        not in [
            later.key for later in actual[::step][index + 2 : index + 4] if later.joined or step < 0
        ]
        for step in (1, -1)
        for expected_anchor, replaced in pairwise(expected[::step])
        for index, (anchor, word) in enumerate(pairwise(actual[::step]))
    )


def _find_alternative(expected: str, question: str) -> str:
    """Return the other option if `question` offers `expected` as one of two."""
    keys = _collect_keys(expected)
    if keys <= _collect_keys(question):
        for options in _OPTION_PAIR.findall(question):
            others = [option for option in options if not _collect_keys(option) <= keys]
            if len(others) == 1:
                return str(others[0])
    return ""


def _is_named_first(expected: str, alternative: str, answer: str) -> bool:
    """Whether `expected` is the first of the two options that the answer's conclusion names."""
    keys, other_keys = _collect_keys(expected), _collect_keys(alternative)
    answer = re.sub(r"(?i)^(?:between|of|out of|among) [^,]*,", "", answer)
    for pair in (f"{expected} and {alternative}", f"{alternative} and {expected}"):
        answer = answer.replace(pair, ";")
    passages = CONCLUSION.split(answer)[-1], answer
    mentions = (
        w.key for text in passages for w in tokenize_words(text) if w.key in keys ^ other_keys
    )
    return next(mentions, None) in keys
