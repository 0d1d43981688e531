"""Detect tool calls in the syntax that a model was trained on, in both modes.

A reply that attempts a call is never an answer: its calls run if they can be parsed, and
otherwise it causes a retry. A reply that only mentions a call is an answer.

`syntaxes` finds candidates. This module classifies each as a call or a mention, by its context.
"""

import re
from dataclasses import dataclass
from typing import Literal

from react_agent.protocols.tool_calls.action_lines import has_action_line
from react_agent.protocols.tool_calls.markup import (
    CALL_MARKER,
    FENCE_LINE,
    TOKEN,
    is_in_fence,
    mask_code,
    strip_markup,
)
from react_agent.protocols.tool_calls.syntaxes import CallMatch, Tools, find_calls

MALFORMED = "The tool call was malformed, so nothing ran."
AMBIGUOUS_CALL = (
    "It is not clear whether that was a tool call, so nothing ran. "
    "If it is only an example, put it in backticks inside a sentence."
)
ACTION_IN_ANSWER = (
    "The reply had an Action inside its Answer, so nothing ran. "
    "If the Action is only an example, put it in a fenced block."
)
Intent = Literal["call", "mention", "unclear"]
_COLONS = (":", "：")
_NAMESPACE = re.compile(r"[\w.=(\[>\n`]*+", re.ASCII)
_LOOKBEHIND_LENGTH = 300  # characters
_WORDS = re.compile(r"\w[,']? ++\w|\w[.!?]\s|[，。]")
_CALL_LABEL = re.compile(
    r"(?im)^\W{0,4}(?:\w+ )?(?:action|call|tool|function|name)(?: \d+)?\W{0,3}[:：]\**"
)
_TURN_OPENING = re.compile(r"\A\W{0,4}Thought\W{0,3}:\**|^(?:assistant|commentary)\b", re.MULTILINE)
# The start of a fabricated result, or of another turn.
_END_OF_CALLS = re.compile(
    r"(?m)^\W{0,4}(?:PAUSE\b|Observation\b|(?:Final )?Answer\W{0,2}:)"
    r"|[<\[][|｜]?(?i:(?:tool|function)[_▁]?(?:response|result|output)|im_end|eot_id|observation)"
    r"|to=assistant|(?:<\|channel\|>|assistant)(?:final|analysis)(?! ?to=)"
)
_UNPARSED_ARGUMENTS = re.compile(r"\{|\(\w++=|\w[^<>\w]*+</")
_CALL_OPENING = re.compile(r"[^<>\]\n]{0,80}+[>\]]?+(?! ?[a-z]+ [a-z]|[,.;)]| [a-z]+[,.])")


@dataclass
class Attempt(CallMatch):
    """The span of a reply that attempts calls. Either `calls` or `problem` is set."""

    thought: str = ""  # the prose before `start`
    is_marked: bool = False  # whether it has a CALL_MARKER


def find_attempt(text: str, tools: Tools, limit: int | None = None) -> Attempt | None:
    """Return the attempted call that starts before the offset `limit`, if any."""
    limit = len(text) if limit is None else limit
    if not tools or not limit:
        return None
    if attempt := _find_call_syntax(text, tools, limit):
        return attempt
    return Attempt(0, limit, problem=MALFORMED) if has_action_line(text[:limit], tools) else None


def _find_call_syntax(text: str, tools: Tools, limit: int) -> Attempt | None:
    masked = mask_code(text)
    if not (matches := _find_standalone_calls(text, masked, tools, limit)):
        return _find_malformed_attempt(masked[:limit], tools)

    marker = _find_preceding_marker(matches[0], text, masked)
    start = marker.start() if marker else _find_unmarked_start(matches[0], text)
    stop = _END_OF_CALLS.search(text, matches[-1].end)
    end = stop.start() if stop else len(text)
    starts = [match.start for match in matches[1:]] + [end]
    gaps = [text[match.end : following] for match, following in zip(matches, starts, strict=True)]
    calls = [call for match in matches for call in match.calls]
    if marker:
        intent = _classify_marked_call(text[:start], gaps[-1])
    else:
        is_known = any(call.tool in tools for call in calls)
        intent = _classify_unmarked_call(text[:start], text[matches[0].start], gaps[-1], is_known)
    if intent == "mention":
        return None

    problem = AMBIGUOUS_CALL if intent == "unclear" else ""
    if matches[-1].problem:
        problem = f"The tool call could not be read: {matches[-1].problem}."
    elif any(map(_UNPARSED_ARGUMENTS.search, gaps)):
        problem = MALFORMED
    thought = _TURN_OPENING.sub("", _extract_prose(text[:start])).strip()
    return Attempt(start, end, [] if problem else calls, problem, thought, bool(marker))


def check_answer(text: str, tools: Tools) -> str:
    """Return the problem with a labelled Answer that contains an attempted call, or ""."""
    if not tools:
        return ""
    attempt = _find_call_syntax(text, tools, len(text))
    is_marked = attempt and attempt.is_marked and attempt.problem != AMBIGUOUS_CALL
    if attempt and is_marked and any(name in text[attempt.start :] for name in tools):
        return AMBIGUOUS_CALL
    return ACTION_IN_ANSWER if has_action_line(text, tools, is_answer=True) else ""


def _find_unmarked_start(match: CallMatch, text: str) -> int:
    line_start = text.rfind("\n", 0, match.start) + 1
    return line_start if _starts_line(text[line_start : match.start]) else match.start


def _classify_marked_call(before: str, after: str) -> Intent:
    """A call with a marker such as <tool_call> runs, unless prose surrounds it."""
    line_before, line_after = before.rpartition("\n")[2], after.partition("\n")[0]
    if line_before.strip() and _WORDS.search(_extract_prose(line_after)):
        return "mention"
    is_example = _extract_prose(before).endswith(_COLONS) and _WORDS.search(_extract_prose(after))
    return "unclear" if is_example else "call"


def _classify_unmarked_call(
    before: str, first_character: str, after: str, is_known: bool
) -> Intent:
    """A call with no marker runs if it ends the reply and is not introduced as an example."""
    intro, has_trailing_text = _extract_prose(before), bool(re.search(r"\w", _extract_prose(after)))
    is_code, is_json = is_in_fence(before), first_character in "[{"
    if has_trailing_text:
        return "unclear" if is_known and not intro else "mention"
    if intro and is_code and not is_known:
        return "mention"
    is_example = intro.endswith(_COLONS) or (intro and is_code and not is_json)
    return "unclear" if is_example else "call"


def _extract_prose(text: str) -> str:
    return _CALL_LABEL.sub("", strip_markup(text)).strip()


def _find_standalone_calls(text: str, masked: str, tools: Tools, limit: int) -> list[CallMatch]:
    """Return the first sequence of calls that are not part of a sentence or of a longer program."""
    matches: list[CallMatch] = []
    for match in find_calls(text, 0, tools):
        if matches:
            if matches[-1].problem or _END_OF_CALLS.search(text, matches[-1].end, match.start):
                break
            prefix_start = max(matches[-1].end, match.start - _LOOKBEHIND_LENGTH)
            prefix = text[prefix_start : match.start].lstrip(",; ")
            if _find_preceding_marker(match, text, masked) or _starts_line(prefix):
                matches.append(match)
        elif match.start >= limit:
            break
        elif _find_preceding_marker(match, text, masked) or _is_standalone(match, text, masked):
            matches.append(match)
    return matches


def _is_standalone(match: CallMatch, text: str, masked: str) -> bool:
    prefix = text[max(match.start - _LOOKBEHIND_LENGTH, 0) : match.start]
    if masked[match.start] == " " and (fences := list(FENCE_LINE.finditer(prefix))):
        return _starts_line(strip_markup(prefix[fences[-1].end() :]).strip().replace("\n", " "))
    is_whole_reply = match.start < 3 and not text[match.end :].strip("` \n")
    follows_sentence = not match.problem and re.search(r"(?:\D[.!:] |[。：])\Z", prefix[-3:])
    is_quoted = masked[match.start] == " " and not is_whole_reply
    return not is_quoted and bool(follows_sentence or _starts_line(prefix))


def _starts_line(prefix: str) -> bool:
    """Return whether `prefix`'s last line has only markup, a call label or a namespace."""
    line = _CALL_LABEL.sub("", prefix.rpartition("\n")[2])
    return bool(_NAMESPACE.fullmatch(strip_markup(line).lstrip()))


def _find_preceding_marker(match: CallMatch, text: str, masked: str) -> re.Match[str] | None:
    """Return the first marker that only markup separates from `match`."""
    end = match.start + 1
    for marker in CALL_MARKER.finditer(masked, max(match.start - _LOOKBEHIND_LENGTH, 0), end):
        between = strip_markup(text[marker.start() : match.start]).replace(" to=", "\n")
        if not _WORDS.search(between):
            return marker
    return None


def _find_malformed_attempt(masked: str, tools: Tools) -> Attempt | None:
    """Find a marker with no parsable call, or a tool name between template tokens."""
    for marker in CALL_MARKER.finditer(masked):
        is_link = marker[0].startswith("[") and not marker[0].isupper()
        if marker["recipient"] or (not is_link and _CALL_OPENING.match(masked, marker.end())):
            return Attempt(marker.start(), len(masked), problem=MALFORMED, is_marked=True)
    if "<" not in masked:
        return None
    names = "|".join(map(re.escape, tools))
    call = rf"(?:\w+[ =]){{0,2}}\W?(?:{names})(?![ \w])[^<\n]{{0,40}}"
    if re.search(f"{TOKEN}{call}{TOKEN}", masked):
        return Attempt(0, len(masked), problem=MALFORMED)
    return None
