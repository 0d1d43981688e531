"""Long documents, split into passages to search and numbered parts to read."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby

from react_agent.errors import ToolError
from react_agent.readers import Document
from react_agent.retrieval.excerpts import Excerpt
from react_agent.retrieval.full_text import FullTextIndex
from react_agent.tools.definition import Sourced

PASSAGE_BYTES = 450
_HEADING_SCOPE_BYTES = 4 * PASSAGE_BYTES  # a section's end is often unmarked
_HEADING_WEIGHT = 2
_OVERLAP_BYTES = 48
# Text may be mid-word after a hyphen, or a non-ASCII character other than the CJK full stop.
_OPEN_WORD = re.compile(rb"[-\x80-\xff](?<!\xe3\x80\x82)\r?\n?\Z")
# The best separator is first.
_BREAKS = (b"\n\n", b"\r\n\r\n", b".\n", b".\r\n", "。".encode(), b"\n", b". ", b" ")
# Up to three Markdown headings, or short lines after a paragraph: numbered, or not sentences.
_HEADING = re.compile(
    rb"""^(?: (?<![^\n]\n) | (?<=[.:]\n) | (?<=[.:\n]\r\n) | (?<=\xe3\x80\x82\n) | (?=\#) )
    (?: [ ]{0,40}+
        (?: \#{1,6}[ ][^\r\n]{1,120}+
          | \d[\d.]{0,9}[ ][^\r\n]{2,78}+ (?:\r?\n[^\r\n]{2,40}+(?<![.,;]))? (?=\r?\n\r?\n)
          | (?![-|]|\*[ ])[^\r\n]{2,60}+(?<![.,;!|])(?<!\xe3\x80\x82) )
        [\r\n]{1,8}+ (?![a-z])
    ){1,3}""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class _Passage:
    document: Document
    location: str  # the document's name, and the page if it has pages
    part: int
    span: tuple[int, int]  # in the document's UTF-8 text
    text: str
    heading: str  # of the section that it starts or continues
    overlap: str  # the text that follows, if the passage may end inside a word


class DocumentIndex:
    """Parts are numbered across all the documents, so one number identifies a part."""

    def __init__(self, documents: Sequence[Document], part_bytes: int) -> None:
        self._part_bytes, self._part_count = part_bytes, 0
        self._passages: list[_Passage] = []
        self._first_indexes: list[int] = []
        self._lock = threading.Lock()  # read-only calls run in parallel
        self.contents = "\n".join([self._add_document(document) for document in documents])

    def _add_document(self, document: Document) -> str:
        self._first_indexes.append(len(self._passages))
        first_part, remaining_bytes, offset = self._part_count + 1, 0, 0
        data = document.text.encode(errors="replace")
        for number, page in enumerate(data.split(b"\f") if document.has_pages else [data], 1):
            location = document.name + f", page {number}" * document.has_pages
            for start, end, heading, overlap in _split_passages(page):
                if end - start > remaining_bytes:
                    self._part_count, remaining_bytes = self._part_count + 1, self._part_bytes
                remaining_bytes -= end - start
                # The last passage of a page accounts for the form feed.
                span = offset + start, min(offset + end + (end == len(page)), len(data))
                text = page[start:end].decode()
                self._passages.append(
                    _Passage(document, location, self._part_count, span, text, heading, overlap)
                )
            offset += len(page) + 1
        parts = f"parts {first_part} to {self._part_count}"
        return f"{document.heading} is too long to show whole: {parts}."

    def build_preview(self, question: str, max_bytes: int) -> Sourced:
        """Return the best passages, and the start of each document, which has its title."""
        matches, passage_count = self._search(question), len(self._passages)
        following = [index + 1 for index in matches[:1] if index + 1 < passage_count]
        indexes = chain(matches[:1], self._first_indexes[:3], matches[1:3], following, matches)
        return self._format_passages(self._select(chain(indexes, range(passage_count)), max_bytes))

    def read_document(self, query: str = "", part: int | None = None, offset: int = 0) -> str:
        """Search the user's documents for keywords, or read one part by its number."""
        if part is not None:
            return self._read_part(part)
        if not query.strip():
            raise ToolError(f"Give a query, or a part from 1 to {self._part_count}.")
        if not (matches := self._search(query)):
            return f"No passage matches {query!r}. Try other words, or read a part."
        if not 0 <= offset < len(matches):
            raise ToolError(f"offset must be from 0 to {len(matches) - 1}, got {offset}.")
        selected = self._select(matches[offset:], self._part_bytes)
        result, next_offset = self._format_passages(selected), offset + len(selected)
        if next_offset == len(matches):
            return result
        return Sourced(
            f"{result.rstrip()}\n[{len(matches) - next_offset} more of {len(matches)} matching "
            f'passages were left out. To get them, repeat the query with "offset": {next_offset}.]',
            excerpts=result.excerpts,
        )

    def _read_part(self, number: int) -> Sourced:
        if not (passages := [passage for passage in self._passages if passage.part == number]):
            raise ToolError(f"There is no part {number}. They go from 1 to {self._part_count}.")
        text = "".join(passage.text for passage in passages)
        return Sourced(
            f"{self._format_label(passages[0])}\n{text}", excerpts=_build_excerpts(passages)
        )

    @cached_property
    def _full_text_index(self) -> FullTextIndex:
        return FullTextIndex(
            f"{passage.heading}\n" * _HEADING_WEIGHT + passage.text + passage.overlap
            for passage in self._passages
        )

    def _search(self, query: str) -> list[int]:
        with self._lock:
            return self._full_text_index.search(query)

    def _select(self, indexes: Iterable[int], remaining_bytes: int) -> set[int]:
        """Return the leading `indexes` whose passages fit in `remaining_bytes`, at least one."""
        selected: set[int] = set()
        for index in indexes:
            if index not in selected:
                remaining_bytes -= len(self._format_range([self._passages[index]]).encode())
                if selected and remaining_bytes < 0:
                    break
                selected.add(index)
        return selected

    def _format_passages(self, indexes: set[int]) -> Sourced:
        """Consecutive passages of one page and part share a label."""
        passages = {index: self._passages[index] for index in sorted(indexes)}
        keys = [(index - n, p.part, p.location) for n, (index, p) in enumerate(passages.items())]
        groups = groupby(zip(keys, passages.values(), strict=True), lambda pair: pair[0])
        text = "\n".join(self._format_range([p for _, p in group]) for _, group in groups)
        return Sourced(text, excerpts=_build_excerpts(passages.values()))

    def _format_range(self, passages: list[_Passage]) -> str:
        first, text = passages[0], "".join(passage.text for passage in passages)
        heading = "" if first.heading in text else f"{first.heading}\n…\n"
        return f"{self._format_label(first)}\n{heading}{text}{passages[-1].overlap}"

    def _format_label(self, passage: _Passage) -> str:
        return f"[{passage.location}, part {passage.part} of {self._part_count}]"


def _build_excerpts(passages: Iterable[_Passage]) -> tuple[Excerpt, ...]:
    return tuple(
        Excerpt(document.name, document.size, tuple(p.span for p in group), document.caveat)
        for document, group in groupby(passages, lambda passage: passage.document)
    )


def _split_passages(data: bytes) -> Iterator[tuple[int, int, str, str]]:
    """Yield each passage's start, end, heading and overlap. The passages cover `data`."""
    headings = _HEADING.finditer(data)
    start, upcoming = 0, next(headings, None)
    previous = upcoming if upcoming and upcoming.start() == 0 else None
    while True:
        end, current = min(start + PASSAGE_BYTES, len(data)), previous
        while upcoming and upcoming.start() <= end:
            current, upcoming = upcoming, next(headings, None)
        if end < len(data):
            if current and current.start() > start:
                end = current.start()  # a heading starts the passage that has its text
            else:
                minimum = max(start + PASSAGE_BYTES // 3, current.end() if current else 0)
                end = _find_break(data, minimum, end)
        heading = overlap = b""
        if previous and start - previous.start() < _HEADING_SCOPE_BYTES:
            heading = previous[0].strip()
        if _OPEN_WORD.search(data, max(end - 3, 0), end):
            overlap = data[end : end + _OVERLAP_BYTES]
        yield start, end, heading.decode(), overlap.decode(errors="ignore")
        if end == len(data):
            return
        start, previous = end, current


def _find_break(data: bytes, start: int, end: int) -> int:
    """Return the offset after the best separator in the range, or a character boundary."""
    for separator in _BREAKS:
        if (offset := data.rfind(separator, start, end)) >= 0:
            return offset + len(separator)
    while data[end] & 0xC0 == 0x80:  # a UTF-8 continuation byte
        end -= 1
    return end
