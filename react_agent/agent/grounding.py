"""Find the figures and names in an answer that the conversation does not support."""

import calendar
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from react_agent.agent.figures import DIGITS, NUMBER_WORDS, find_unsupported_figures
from react_agent.history import History, ModelTurn, ToolCall, ToolResult, UserTurn
from react_agent.protocols import Protocol
from react_agent.retrieval.tokenizer import STOP_WORDS, extract_terms, split_words
from react_agent.utils.text import shorten_text

_MAX_REPORTED_ITEMS = 5
_MAX_RESULT_LENGTH = 300  # a longer answer with no equation is advice or prose
_UNCHECKED_TEXT = re.compile(
    r"^[ \t]*+(```|~~~).*?(?:^[ \t]*+\1|\Z)|`[^`\n]*+`|https?://\S++"
    r"|^[ \t#*]*+(?:Step )?[0-9]++[.):]\**+\s"
    # Restated figures: 1880s, 19th century, 2 h 30 min, and a conversion such as (26 °F).
    r"|\b[0-9]{3}0s|\b[0-9]{2}\w\w.century|\b[0-9]{1,2} ?h(?:ours?)?(?: and)? [0-9]{1,2} ?m"
    r"|\([^()]{,20}[0-9] ?(?:°[CF]|ft|feet|miles|mph|lbs?)\)",
    re.MULTILINE | re.DOTALL,
)
_JSON_ESCAPE = re.compile(r"\\(?:[nt](?![a-z])|u[0-9a-fA-F]{4})")  # not \times
_YEAR = re.compile(r"1[0-9]{3}|20[0-9]{2}")
# Not a number in a word (mp3), or after a name (Apollo 11).
_OPERAND = re.compile(rf"(?<=[a-z,] )[A-Z]\w++ {DIGITS}|\b[A-Za-z]++[0-9]\w*+|({DIGITS})")
_ASKS_FOR_QUANTITY = re.compile(
    r"how (?:many|much)|[0-9] ?(?:[+*×÷^]|[-/x] |% of|times|plus|minus|divided) ?[$€£(]?[0-9]", re.I
)
_ASKS_FOR_NAME = re.compile(r"\b(?:who|where|which|name)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?][\"”*_)]*+\s|[:|\n(—]")
_WORD = re.compile(r"[^\W\d_]++")
# These are capitalized, but are not names.
_NON_NAMES = f"""{" ".join((*calendar.month_name, *calendar.day_name))} Celsius Fahrenheit
    Yes True False Done Unknown None Nobody Nowhere Neither Not Found"""


@dataclass(frozen=True)
class Unsupported:
    """The unsupported `items` of `answer`. `calculator` names the tool that could check them."""

    answer: str = ""
    items: tuple[str, ...] = ()
    calculator: str = ""
    has_text: bool = True  # whether the evidence is more than a calculator's results

    @property
    def _item_list(self) -> str:
        names = [shorten_text(item, 60) for item in self.items[:_MAX_REPORTED_ITEMS]]
        return ", ".join(names) + ", and more" * (len(self.items) > len(names))

    @property
    def correction(self) -> str:
        if not self.has_text:
            return f"You worked out {self._item_list} in your head. Use {self.calculator}."
        tool = f"{self.calculator} or another tool" if self.calculator else "a tool"
        return (
            f"Nothing above supports {self._item_list}. Use {tool}, or answer the question again "
            "with only what is stated above. If that does not answer it, say so."
        )

    @property
    def caveat(self) -> str:
        evidence = "result, document or message" if self.has_text else "calculation or message"
        return f"Not supported by any {evidence}: {self._item_list}."


def find_unsupported(answer: str, history: History, protocol: Protocol) -> Unsupported:
    """Check `answer` if the run has evidence, or if it computes without a calculator on offer."""
    questions = [turn for turn in history if isinstance(turn, UserTurn)]
    start = max(index for index, turn in enumerate(history) if turn is questions[-1])
    calculators = [name for name, tool in protocol.tools.items() if tool.is_calculator]
    tool_names = {call.tool for call, r in _iter_calls(history[start:]) if r.error != "format"}
    has_text = any(turn.documents for turn in questions) or not tool_names.issubset(calculators)
    has_evidence = has_text or bool(tool_names)
    if not (has_evidence or (calculators and _has_operands(questions))):
        return Unsupported(answer)
    prose = _UNCHECKED_TEXT.sub(" ", _decode_escapes(answer))
    evidence = _decode_escapes("\n".join((protocol.prompt_text, *_iter_evidence(history))))
    figures = find_unsupported_figures(prose, evidence, skip_counts=has_text)
    if not has_evidence:
        figures = _select_results(figures, prose, questions[-1].text)
    names = _find_unsupported_names(prose, evidence, questions[-1].text) if has_text else []
    calculator = calculators[0] if calculators and figures else ""
    return Unsupported(answer, (*figures, *names), calculator, has_text)


def _decode_escapes(text: str) -> str:
    return _JSON_ESCAPE.sub(lambda match: json.loads(f'"{match[0]}"'), text)


def _select_results(figures: list[str], answer: str, question: str) -> list[str]:
    """Return the `figures` that were computed. Those of advice and knowledge are round or years."""
    if _ASKS_FOR_QUANTITY.search(question):
        return figures
    if len(answer) > _MAX_RESULT_LENGTH and "=" not in answer:
        return []
    precise = (figure for figure in figures if len(re.sub(r"\D", "", figure).strip("0")) > 2)
    return [figure for figure in precise if not _YEAR.fullmatch(figure)]


def _has_operands(questions: list[UserTurn]) -> bool:
    """Return whether the user gave two operands, at least one of them in the latest question."""
    latest_count = _count_operands(questions[-1].text)
    earlier_counts = (_count_operands(turn.text) for turn in reversed(questions[:-1]))
    return latest_count > 1 or (latest_count == 1 and any(earlier_counts))


def _count_operands(text: str) -> int:
    figures = [figure for figure in _OPERAND.findall(text) if figure]
    words = [word for word in _WORD.findall(text.lower()) if NUMBER_WORDS.get(word, 0) > 1]
    years = [figure for figure in figures if _YEAR.fullmatch(figure)]
    # Beside a quantity, a figure such as 1200 is probably one too.
    return len(figures) + len(words) if words or len(years) < len(figures) else 0


def _iter_calls(history: History) -> Iterator[tuple[ToolCall, ToolResult]]:
    calls: Iterator[ToolCall] = iter(())
    for turn in history:
        if isinstance(turn, ModelTurn):
            calls = iter(turn.calls)
        elif isinstance(turn, ToolResult) and (call := next(calls, None)):
            yield call, turn


def _iter_evidence(history: History) -> Iterator[str]:
    """Yield the questions, calls, results and accepted answers. A Thought is not evidence."""
    for turn, following in pairwise((*history, None)):
        if isinstance(turn, UserTurn):
            yield from (turn.date, turn.text)
        elif isinstance(turn, ModelTurn) and isinstance(following, UserTurn):
            yield turn.text
    for call, result in _iter_calls(history):
        text = result.text
        if result.error in ("tool", "format"):  # an error that quotes its input does not confirm it
            for value in call.arguments.values():
                text = text.replace(repr(value), "") if isinstance(value, str) else text
        elif result.skip_reason != "duplicate":
            yield json.dumps(call.arguments, ensure_ascii=False, default=str)
        yield text


def _find_unsupported_names(answer: str, evidence: str, question: str) -> list[str]:
    """Return the capitalized phrases that `evidence` lacks, in English sentences that restate it.

    Other languages capitalize other words, and a translation changes the spelling of names.
    """
    is_bare_name = answer.istitle() and not re.search(r"[:!|#\n]", answer.strip())
    if is_bare_name and _ASKS_FOR_NAME.search(question.rpartition("\n")[2]):
        answer = f"It is {answer.lstrip()}"
    known_prefixes: set[str] = set()
    names: list[str] = []
    for sentence in _SENTENCE_END.split(answer):
        phrases = list(_iter_capitalized(sentence))
        words = split_words(sentence) if phrases else []
        if 5 * sum(word in STOP_WORDS for word in words) < max(len(words), 1):
            continue
        known_prefixes = known_prefixes or _extract_prefixes(f"{evidence} {_NON_NAMES}", 3)
        context = _extract_prefixes(" ".join(filter(str.islower, _WORD.findall(sentence))))
        if 3 * len(context & known_prefixes) >= len(context):
            names += (p for p in phrases if not _extract_prefixes(p) <= known_prefixes)
    return list(dict.fromkeys(names))


def _iter_capitalized(sentence: str) -> Iterator[str]:
    """Yield each sequence of capitalized words, without the first word of `sentence`."""
    words = list(_WORD.finditer(sentence))[1:]
    lowercase_words = {word[0] for word in words if word[0].islower() and len(word[0]) > 1}
    if lowercase_words <= {"of", "and", "the", "for"}:  # a heading
        return
    start = end = 0
    for word in (word for word in words if word[0].istitle() and len(word[0]) > 2):
        if sentence[end : word.start()] not in (" ", "-") or not end:
            yield from filter(None, [sentence[start:end]])
            start = word.start()
        end = word.end()
    yield from filter(None, [sentence[start:end]])


def _extract_prefixes(text: str, min_length: int = 5) -> set[str]:
    """Five letters of a stem equate Germany with German. Four of Iranian support Iran."""
    terms = extract_terms(re.sub(r"[\d.]", " ", text))
    return {term[:length] for term in terms for length in range(min_length, 6)}
