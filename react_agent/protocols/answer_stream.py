"""Extract the answer incrementally from a streamed reply."""

import re

from react_agent.events import AnswerPiece, Partial, Reply
from react_agent.protocols.base import Protocol

# Models often write a short preface before a call. Longer unlabelled text is an answer.
_MAX_PREFACE_LENGTH = 200
# A suffix that may be the start of a label, a closing fence or a chat-template token.
_AMBIGUOUS_SUFFIX = re.compile(
    r"(?:\n[ \t>*_#`-]*(?:[A-Za-z]{0,11}|(?i:action)\b.*)|[<\[][^\s<\[]{0,32}|[*`]+)\Z"
)


class AnswerStream:
    """Call `feed` with each chunk, then `finish` with the final answer. Parses with `protocol`."""

    def __init__(self, protocol: Protocol, may_call: bool = True) -> None:
        self._protocol = protocol
        self._max_preface_length = _MAX_PREFACE_LENGTH if may_call and protocol.tools else 0
        self._chunks: list[str] = []
        self._length = self._next_parse_length = 0
        self._emitted = ""

    @property
    def has_begun(self) -> bool:
        return bool(self._emitted)

    def feed(self, partial: Partial) -> AnswerPiece | None:
        if partial.is_first:
            self._chunks, self._length, self._next_parse_length = [], 0, 0
        self._chunks.append(partial.text)
        self._length += len(partial.text)
        # Structured output is emitted only after validation.
        if self._protocol.output or self._length < self._next_parse_length:
            return None
        self._next_parse_length = self._length * 51 // 50  # geometric backoff keeps the cost linear
        text = "".join(self._chunks)
        suffix = _AMBIGUOUS_SUFFIX.search(text, max(0, len(text) - 128))
        step = self._protocol.read(Reply(text[: suffix.start()] if suffix else text))
        answer, is_labelled = step.answer or "", bool(step.reply.matched)
        may_be_a_label = self._protocol.has_labels and len(answer) < len("**Final Answer:**")
        if not is_labelled and (may_be_a_label or len(answer) < self._max_preface_length):
            return None
        return None if self._emitted.startswith(answer) else self.finish(answer)

    def finish(self, answer: str) -> AnswerPiece | None:
        """Return the delta that makes the emitted text equal `answer`."""
        emitted, self._emitted = self._emitted, answer
        if not answer.startswith(emitted):
            return AnswerPiece(answer, restart=True)
        return AnswerPiece(answer[len(emitted) :]) if answer != emitted else None
