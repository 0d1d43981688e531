"""Parse a completion in the text protocol, in linear time and without I/O.

1. Hidden reasoning (<think>) is skipped, and a chat-template token ends the reply.
2. A label counts only at the start of a line, whatever Markdown surrounds it.
3. The first Action or Answer decides. An Answer takes the rest of the reply, as it is,
   unless it only announces an Action that ends the reply. Unlabelled text before an Answer
   is an error: it may be a thought, or the start of the answer.
4. An Action's input is a JSON object, a fenced block, or bare text up to the next label.
   Labels inside the first two are only text.
5. After an Action, a PAUSE, Observation or Answer ends the reply. The rest is discarded.

Calls in the syntax that a model was trained on are parsed by `tool_calls`.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from react_agent.protocols.reasoning import skip_reasoning, trim_answer
from react_agent.protocols.step import ParseError
from react_agent.protocols.text.actions import NoActionError, parse_call
from react_agent.protocols.text.labels import LABEL, get_label_name
from react_agent.protocols.tool_calls.binding import NULL_INPUT
from react_agent.protocols.tool_calls.markup import (
    FENCE_LINE,
    TOKEN,
    find_fenced_spans,
    is_in_fence,
    truncate_at_template_token,
)
from react_agent.protocols.tool_calls.syntaxes import Call

MAX_LABELS = 200
_FINISH = re.compile(r"[\s*`]*+(?:finish|final[ _]answer|answer)(?![\w-])[*`:： ]*", re.IGNORECASE)
_CALL_START = re.compile(r"\s*(?:```|\{)|[\s*`\[]*[\w.\\-]+[*`\]]*[:：(\[]")
_END_OF_TURN = re.compile(r"[ *]*+(?:PAUSE Observation:|<\|\w+\|>|<end_of_turn>)")
_FABRICATED_RESULT = re.compile(r"^\W{0,4}PAUSE\W{1,8}Observation", re.MULTILINE)
_TOKENS = re.compile(rf"{TOKEN}(?:assistant\b)?|</?s>")
_END_TOKEN = re.compile(r"<[|｜]?[\w▁]{0,30}(?:end|eo[stm]|return)", re.IGNORECASE)
_OPENING_EMPHASIS = re.compile(r"(\*{1,3}|_{1,3}|`)[a-z][^*_`]*+\Z", re.IGNORECASE)


@dataclass
class Parsed:
    """A parsed reply. Exactly one of `calls`, `answer` and `problem` is set."""

    thought: str = ""
    calls: list[Call] = field(default_factory=list)
    answer: str | None = None
    problem: str = ""
    ambiguous_answer: str = ""  # the whole reply, if it is unclear where its answer starts
    start: int = 0  # the offset after any hidden reasoning
    label_offset: int | None = None  # the offset of the first Action or Answer label
    end: int = 0  # text from here on is discarded
    paused: bool = False  # whether `calls` is final, whatever text follows
    matched: list[tuple[int, int]] = field(default_factory=list)


def parse(reply: str, tools: Collection[str]) -> Parsed:
    """Parse `reply`. `tools` holds the names of the available tools."""
    parsed = Parsed(start=len(reply), end=len(reply))
    try:
        start = parsed.start = skip_reasoning(reply)
        text = " " * max(start - 1, 0) + "\n" * bool(start) + reply[start:]  # keeps offsets
        _parse_sections(parsed, text, tools)
        _check_last_fence(parsed, text)
        _check_unlabelled_prefix(parsed, text)
    except ParseError as error:
        fabricated = (
            label for label in LABEL.finditer(reply) if get_label_name(label) == "observation"
        )
        parsed.end = next((label.start() for label in fabricated), len(reply))
        if isinstance(error, NoActionError) and not parsed.calls:
            parsed.label_offset = None
        parsed.calls, parsed.matched, parsed.answer, parsed.problem = [], [], None, str(error)
    parsed.thought = FENCE_LINE.sub("", truncate_at_template_token(parsed.thought)).strip()
    return parsed


def _parse_sections(parsed: Parsed, text: str, tools: Collection[str]) -> None:
    label = LABEL.search(text)
    if label is None or _is_prose(text, label, tools):
        return _parse_answer(parsed, text, parsed.start)
    parsed.thought = text[: label.start()]
    for _ in range(MAX_LABELS):
        if label is None:
            break
        name, following = get_label_name(label), LABEL.search(text, label.end())
        end = following.start() if following else len(text)
        if name in ("pause", "observation", "answer") and parsed.calls:
            return _end_actions(parsed, text, label)
        if name == "answer" and not _announces_action(text, label, following, tools):
            parsed.label_offset, parsed.matched = label.start(), [label.span()]
            return _parse_answer(parsed, text, label.end(), label)
        if name in ("thought", "answer"):
            parsed.thought += "" if parsed.calls else text[label.end() : end]
        elif name == "pause" or _is_null_action(text[label.end() : end], tools):
            pass
        elif name == "observation":
            raise NoActionError("Never write an Observation. It comes after your Action.")
        elif name != "action":
            raise NoActionError("An Action Input must come straight after a tool's name.")
        elif finish := _match_finish(text, label.end(), tools):
            return None if parsed.calls else _parse_finish(parsed, text, finish, following)
        else:
            _parse_action(parsed, text, label, tools)
            following = None if parsed.paused else LABEL.search(text, parsed.end)
        label = following
    else:
        raise ParseError(f"The reply had over {MAX_LABELS} steps. Take a few at a time.")
    if not parsed.calls:
        raise NoActionError("The reply had no Action and no Answer.")
    return None


def _is_null_action(content: str, tools: Collection[str]) -> bool:
    """Match "Action: None" and the like, unless `content` starts with a tool's name."""
    return bool(NULL_INPUT.match(content)) and content.partition(":")[0].strip() not in tools


def _is_prose(text: str, first: re.Match[str], tools: Collection[str]) -> bool:
    """Return whether `text` is unlabelled prose with a label-like line, as in meeting notes."""
    if not text[: first.start()].strip():
        return False
    if _is_quoted_in_fence(text, first):
        return True
    for label in LABEL.finditer(text, first.start()):
        name, after = get_label_name(label), text[label.end() : label.end() + 80]
        is_call = _CALL_START.match(after) or after.strip().lower().startswith(tuple(tools))
        if name != "observation" and (name != "action" or is_call):
            return False
    return True


def _is_quoted_in_fence(text: str, first: re.Match[str]) -> bool:
    """Return whether every label is in a fenced block, with prose before and after the blocks."""
    spans = find_fenced_spans(text)
    if not spans or not _has_words(text[: min(spans[0][0], first.start())]):
        return False
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    outside = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    return _has_words(outside[-1]) and not any(map(LABEL.search, outside))


def _has_words(text: str) -> bool:
    return bool(re.search(r"[^\W_]", _TOKENS.sub("", FENCE_LINE.sub("", text))))


def _check_unlabelled_prefix(parsed: Parsed, text: str) -> None:
    """Reject an Answer that follows unlabelled text, which the user would never see."""
    first = LABEL.search(text)
    if not first or parsed.label_offset is None or not _has_words(text[: first.start()]):
        return
    if parsed.answer is not None:
        parsed.ambiguous_answer = trim_answer(text[parsed.start : parsed.end])
        raise ParseError(
            'It is not clear whether the text before "Answer:" is for the user. '
            'Start with "Answer:", and put everything for the user after it.'
        )
    if is_in_fence(text[: parsed.label_offset]):
        parsed.paused = False  # prose after the fence would make these calls a quotation


def _announces_action(
    text: str, answer: re.Match[str], following: re.Match[str] | None, tools: Collection[str]
) -> bool:
    """Return whether an Answer only introduces a final Action, and does not quote it.

    A quoted Action follows a colon, is in a fence, or precedes more of the answer.
    """
    if not following or get_label_name(following) != "action":
        return False
    content = text[answer.end() : following.start()].strip()
    try:
        call, end = parse_call(text, following, tools)
    except ParseError:
        return False
    is_last = text[end:].strip() in ("", "PAUSE")
    is_call = call.tool in tools and not call.may_be_remark
    return is_last and is_call and not content.endswith(":") and not is_in_fence(content)


def _parse_action(parsed: Parsed, text: str, label: re.Match[str], tools: Collection[str]) -> None:
    if not parsed.calls:
        parsed.label_offset = label.start()
    call, parsed.end = parse_call(text, label, tools)
    parsed.calls.append(call)
    parsed.matched.append((label.start(), parsed.end))
    parsed.paused = bool(_END_OF_TURN.match(text, parsed.end))


def _end_actions(parsed: Parsed, text: str, label: re.Match[str]) -> None:
    if not parsed.calls[-1].may_continue or get_label_name(label) == "observation":
        parsed.paused = True
        return
    # If a Thought or an Answer ended bare text, a PAUSE after it suggests that it was input too.
    pause = LABEL.search(text, label.end()) if get_label_name(label) == "answer" else label
    is_paused_late = pause and pause["pause"] and text[parsed.end : pause.start()].strip()
    # A "Pause" that is not in capitals, with plain text after it, may be a line of the input.
    rest = text[label.end() :].strip() if label["pause"] not in (None, "PAUSE") else ""
    if is_paused_late or (rest[:1].isalnum() and not LABEL.match(rest)):
        raise ParseError("It is not clear where the input ends. Write it as JSON.")


def _check_last_fence(parsed: Parsed, text: str) -> None:
    """Reject a fence after the actions: a block may have been ended early, at an inner fence."""
    if all(call.block is None for call in parsed.calls):
        return
    fabricated = _FABRICATED_RESULT.search(text, parsed.end)
    parsed.paused = bool(fabricated)
    is_wrapped = is_in_fence(text[: parsed.label_offset])
    fences = FENCE_LINE.findall(text, parsed.end, fabricated.start() if fabricated else len(text))
    if len(fences) > is_wrapped:
        raise ParseError("It is not clear where the block ends. Put it in a fence of ````.")


def _match_finish(text: str, start: int, tools: Collection[str]) -> re.Match[str] | None:
    finish = _FINISH.match(text, start)
    is_tool_name = finish and finish[0].strip(" *`:\n").lower() in map(str.lower, tools)
    return None if is_tool_name else finish


def _parse_finish(
    parsed: Parsed, text: str, finish: re.Match[str], following: re.Match[str] | None
) -> None:
    """Parse the answer actions of the ReAct paper and LangChain: Finish[42] and Final Answer."""
    parsed.label_offset = finish.start()
    if following and not text[finish.end() : following.start()].strip():
        return _parse_answer(parsed, text, following.end())
    _parse_answer(parsed, text, finish.end())
    is_bracketed = finish[0][-1].isalpha()
    if is_bracketed and parsed.answer and parsed.answer[0] + parsed.answer[-1] in ("[]", "()"):
        parsed.answer = parsed.answer[1:-1]
    return None


def _parse_answer(
    parsed: Parsed, text: str, start: int, label: re.Match[str] | None = None
) -> None:
    if not is_in_fence(before_token := truncate_at_template_token(text[start:])):
        parsed.end = start + len(before_token)
        is_end_token = _END_TOKEN.match(text, parsed.end) and not before_token.endswith(" ")
        if not is_end_token and _has_words(text[parsed.end :]):
            raise ParseError("The answer had a chat-template token. Put it in backticks.")
    answer = text[start : parsed.end]
    answer = trim_answer(answer.lstrip(" \t") if start > parsed.start else answer)
    if is_in_fence(text[:start]) and is_in_fence(answer):  # the fence was opened before the label
        fence = list(FENCE_LINE.finditer(answer))[-1]
        answer = answer[: fence.start()] + answer[fence.end() + 1 :]
    answer = answer.rstrip().removesuffix("\nPAUSE")
    if label and (emphasis := _OPENING_EMPHASIS.search(label[0])):
        answer = _remove_closing_emphasis(answer, emphasis[1])
    if not (answer := answer.rstrip()):
        raise ParseError("The reply was empty.")
    parsed.answer = answer


def _remove_closing_emphasis(answer: str, marker: str) -> str:
    """Remove the `marker` that closes the label's emphasis: the last in **Answer: 2 ** 3**."""
    if answer.startswith(marker):
        return answer.removeprefix(marker)
    escaped = re.escape(marker)
    opening = rf"(?<!\S){escaped}(?=\S)"
    closing = rf"(?<=\S){escaped}(?=[\s.,;:!?)。，]|\Z)"
    depth = 0
    for match in re.finditer(rf"(?P<opening>{opening})|{closing}", answer):
        depth += 1 if match["opening"] else -1
        if depth < 0:
            return answer[: match.start()] + answer[match.end() :]
    return answer
