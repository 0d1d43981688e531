"""The built-in rules for an answer, the same in every mode. See docs/evaluation.md."""

import re
import string
from collections import Counter
from collections.abc import Sequence

from react_agent.evaluation.cases import Score
from react_agent.evaluation.scorers.normalization import (
    CONCLUSION,
    NUMBER,
    Number,
    normalize_text,
    parse_number,
    strip_negations,
)
from react_agent.evaluation.scorers.numbers import contains_number
from react_agent.evaluation.scorers.text import contains_text

RULES_VERSION = "4"  # Increment it whenever a change to the rules can change a verdict.
_MAX_SCORED_CHARACTERS = 20_000
_BOOLEANS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_OPTION_LABEL = re.compile(r"(?:^|(?<=[\s(]))([A-Ja-j])[).:] ")
# The A of "A moon", the C of "°C" and the last letter of "U.S.A." are not labels.
_LABEL = (
    r"(?<![\w°.'-])(?:[B-HJ]|[AI](?! (?!(?:is|or|and|because)\b)\w)|[a-j](?=\)|\.?$))(?![\w'+#])"
)
_OPENING_LABELS = re.compile(
    rf"(?i:\W*(?:(?:option|choice) \W*)?){_LABEL}(?:\)?(?:,|,? or|,? and) \(?{_LABEL})*"
)
# "> 3" and "3 < x" are bounds, not the value 3. "3 < 5", an arrow and an HTML tag are not bounds.
_BOUND = re.compile(
    r"(?<![\d.,])[\d.,]++ ?[<>]=? ?(?=[a-z]\b(?!>))|(?<!\d)(?<!\d )"
    r"(?:(?<![-=])(?<![a-z</][a-z])>=?|<=?|!=|\b(?:more|less|fewer|greater) than) ?"
    + NUMBER.pattern,
    re.IGNORECASE | re.ASCII,
)
_QUANTITY = re.compile(r"-?[\d.,]+ [A-Za-z][\w/^]*\.?")  # "9.8 m/s^2" is no formula.
# A relation, arithmetic on a variable, or a tuple or interval of numbers.
_FORMULA = re.compile(
    r"[<>=^√]|\b\d*[a-z] ?[-+*/] ?(?:\d|[a-z]\b)|\d ?[-+*/] ?\d*[a-z]\b"
    r"|^[(\[][-\d. /]+,[-\d., /]+[)\]]$"
)


def score(answer: str, accepted: Sequence[str], question: str = "") -> Score:
    """Score `answer` against the expected answer and its aliases."""
    if len(answer) > _MAX_SCORED_CHARACTERS:
        answer = (
            f"{answer[: _MAX_SCORED_CHARACTERS // 2]}\n{answer[-_MAX_SCORED_CHARACTERS // 2 :]}"
        )
    exact = any(_tokenize_hotpotqa(answer) == _tokenize_hotpotqa(gold) for gold in accepted)
    f1 = round(max(_compute_f1(answer, gold) for gold in accepted), 4)
    question = normalize_text(question[-_MAX_SCORED_CHARACTERS:])
    return Score(
        _is_correct(normalize_text(answer), list(map(normalize_text, accepted)), question),
        exact,
        f1,
    )


def is_number(text: str) -> bool:
    return bool(_parse_expected_number(normalize_text(text)))


def _parse_expected_number(gold: str) -> Number | None:
    match = NUMBER.fullmatch(gold.removeprefix("answer:").strip("$ ").rstrip("%. "))
    return parse_number(match) if match else None


def _is_correct(answer: str, accepted: list[str], question: str) -> bool:
    if not any(map(_BOUND.search, accepted)):
        answer = _BOUND.sub(";", answer)
    texts, options = [], _parse_options(question)
    labels = _find_labels(answer, options)
    for gold in accepted:
        if answer.casefold() == gold.casefold():
            return True
        label = gold.strip("().")
        if re.fullmatch("[A-J]", label) or label.upper() in options:
            is_correct = (labels or _find_stated_options(answer, options)) == {label.upper()}
        elif labels and gold in options.values():
            is_correct = {options[label] for label in labels} == {gold}
        elif number := _parse_expected_number(gold):
            is_correct = contains_number(number, answer, question)
        elif verdict := _BOOLEANS.get(gold.lower().rstrip(".!")):
            is_correct = _find_booleans(answer, question) == {verdict}
        elif _FORMULA.search(gold) and not _QUANTITY.fullmatch(gold):
            is_correct = _has_formula(gold.rstrip("."), strip_negations(answer, question))
        else:
            texts.append(gold)
            continue
        if is_correct:
            return True
    return contains_text(texts, answer, question)


def _parse_options(question: str) -> dict[str, str]:
    """Return the text of each option of a multiple-choice question, by its upper-case label."""
    _, *parts = _OPTION_LABEL.split(question)
    options = dict(zip(map(str.upper, parts[::2]), parts[1::2], strict=True))
    if not {"A", "B"} <= options.keys():
        return {}
    return {label: text.partition("\n")[0].strip(" (,;.?") for label, text in options.items()}


def _find_labels(answer: str, options: dict[str, str]) -> set[str]:
    """Return the labels that open the conclusion or the answer, or else all that it names."""
    answer = strip_negations(answer)
    for passage in (CONCLUSION.split(answer)[-1], answer):
        if match := _OPENING_LABELS.match(passage):
            answer = match[0]
            break
    labels = {letter.upper() for letter in re.findall(_LABEL, answer)}
    return labels & options.keys() if options else labels


def _find_stated_options(answer: str, options: dict[str, str]) -> set[str]:
    return {label for label, text in options.items() if text and _is_correct(answer, [text], "")}


def _find_booleans(answer: str, question: str) -> set[str]:
    # "No" in the middle of a sentence, as in "no doubt", is not a verdict.
    for pair, text in (("yes|no", answer), ("true|false", strip_negations(answer))):
        pattern = rf"^({pair})\b(?! (?:one|idea|info))|\b({pair})\b(?! (?!because)[a-z])"
        if matches := re.findall(pattern, text.lower()):
            return {_BOOLEANS["".join(groups)] for groups in matches}
    both = re.match(r"(?i)(?:they are )?both\b(?!.*(?:\bnot|n't|\bbut)\b)", answer)
    return {"yes"} if both and re.search(r"(?i)\bboth\b", question) else set()


def _has_formula(formula: str, answer: str) -> bool:
    """Whether `answer` has `formula` with any spacing, and not as part of a longer expression."""
    if not re.search("[<>=]", answer):  # "3" answers "x = 3".
        formula = re.sub(r"^[a-z] ?= ?", "", formula)
    pattern = " *".join(map(re.escape, "".join(formula.split())))
    before, after = r"(?<![\w.+*/^<>-])(?<![+*/^<>] )(?<!\w - )", r"(?!\w|\.\d| ?[-+*/^<>] ?[\w(])"
    return bool(re.search(f"{before}{pattern}{after}", answer, re.IGNORECASE))


def _tokenize_hotpotqa(text: str) -> list[str]:
    """HotpotQA's normalisation: lower case, no punctuation, no articles."""
    words = text.lower().translate(str.maketrans("", "", string.punctuation)).split()
    return [word for word in words if word not in ("a", "an", "the")]


def _compute_f1(answer: str, gold: str) -> float:
    actual, expected = _tokenize_hotpotqa(answer), _tokenize_hotpotqa(gold)
    if actual != expected and (actual in (["yes"], ["no"]) or expected in (["yes"], ["no"])):
        return 0.0
    overlap = (Counter(actual) & Counter(expected)).total()
    return 2 * overlap / (len(actual) + len(expected)) if overlap else 0.0
