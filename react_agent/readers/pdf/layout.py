"""Arrange positioned characters into lines, table rows and columns of prose."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median
from typing import Literal, NamedTuple

from react_agent.readers.notation import TextStyle, apply_style, format_row, join_fractions

# Distances, as multiples of the font size.
_LINE_TOLERANCE = 0.6
_CELL_GAP, _CELL_GAP_AFTER_SPACE = 0.8, 1.6  # justified text stretches its spaces
_BLOCK_GAP = 4
_WORD_GAP = 0.15
_EDGE_TOLERANCE = 0.2
_MIN_RISE, _MIN_DROP = 0.2, 0.08

_MIN_PROSE_LINE_LENGTH = 15
_DOT_LEADER = re.compile(r" ?(?:\. ?){5,}")
_RTL = r"[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"  # not digits
_LTR = rf"(?:(?!{_RTL})[^\W\d])"
_RTL_LETTER = re.compile(_RTL)
_RTL_RUN = re.compile(rf"{_RTL}(?:[\W\d]*+{_RTL}|{_RTL})*")
_LTR_RUN = re.compile(rf"{_LTR}(?:(?:(?!{_RTL})\W)*+(?:{_LTR}|\d))*|\d+(?:[-.,:/]\d+)*")
_LIST_LABEL = re.compile(r"[•◦▪\ue000-\uf8ff]|\(?\w{1,3}[.)]|\d+(?:\.\d+)+\.?")

type Separator = Literal["", "space", "gap", "border"]
type _Interval = tuple[float, float]


class Character(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_struck: bool
    separator: Separator  # what precedes it


@dataclass
class _Span:
    """Characters that were drawn in sequence on one line, without a wide gap."""

    index: int  # in drawing order
    characters: list[Character]
    left: float
    right: float
    baseline: float
    size: float

    def accepts(self, character: Character) -> bool:
        size = max(self.size, character.size)
        gap = max(character.left - self.right, self.left - character.right)
        max_gap = _CELL_GAP_AFTER_SPACE if character.separator == "space" else _CELL_GAP
        is_on_line = abs(character.baseline - self.baseline) < _LINE_TOLERANCE * size
        return character.separator != "border" and is_on_line and gap < max_gap * size

    def append(self, character: Character) -> None:
        is_shifted = character.baseline != self.characters[-1].baseline
        if is_shifted and character.left - self.right > _WORD_GAP * self.size:
            character = character._replace(separator="gap")  # PDFium reports a line break here
        self.characters.append(character)
        self.left, self.right = min(self.left, character.left), max(self.right, character.right)
        if character.size > self.size:
            self.baseline, self.size = character.baseline, character.size

    @property
    def text(self) -> str:
        text = "".join(
            apply_style("".join(" " * bool(c.separator) + c.text for c in group), style)
            for style, group in groupby(self.characters, self._get_style)
        )
        return _DOT_LEADER.sub(" … ", _to_reading_order(join_fractions(text))).strip()

    def _get_style(self, character: Character) -> TextStyle | None:
        rise = (character.baseline - self.baseline) / self.size
        if character.is_struck:
            return "strikethrough"
        return "superscript" if rise > _MIN_RISE else "subscript" if rise < -_MIN_DROP else None


def _sort_visually(characters: Iterable[Character]) -> Iterator[Character]:
    """Sort lines with right-to-left letters by x, because PDFium reorders them only in part."""
    for _, group in groupby(characters, lambda character: character.baseline):
        line = list(group)
        if _RTL_LETTER.search("".join(character.text for character in line)):
            line.reverse()  # for the letters of a ligature, which share a position
            line.sort(key=lambda character: character.left)
            for index, (previous, current) in enumerate(pairwise(line), 1):
                has_gap = current.left - previous.right > _WORD_GAP * current.size
                line[index] = current._replace(separator="gap" if has_gap else "")
        yield from line


def _to_reading_order(text: str) -> str:
    """Reverse the right-to-left runs of a line that is in visual order."""
    if 2 * len(_RTL_LETTER.findall(text)) > sum(map(str.isalpha, text)):
        return _reverse_right_to_left(text)
    return _RTL_RUN.sub(lambda match: _reverse_right_to_left(match[0]), text)


def _reverse_right_to_left(text: str) -> str:
    return _LTR_RUN.sub(lambda match: match[0][::-1], text)[::-1]


def arrange_lines(characters: Iterable[Character]) -> Iterator[str]:
    spans: list[_Span] = []
    for character in _sort_visually(characters):
        if spans and spans[-1].accepts(character):
            spans[-1].append(character)
        else:
            spans.append(_Span(len(spans), [character], *character[1:5]))
    return _render_spans(_join_justified_lines(spans))


def _join_justified_lines(spans: list[_Span]) -> list[_Span]:
    """Join spans that stretched spaces separate, if they end where an adjacent full line does."""
    lines: list[list[_Span]] = []
    for span in spans:
        is_in_cell = span.characters[0].separator == "border"
        if lines and not is_in_cell and math.isclose(span.baseline, lines[-1][0].baseline):
            lines[-1].append(span)
        else:
            lines.append([span])
    for index, line in enumerate(lines):
        first = line[0]
        if any(
            other.left < first.right
            and abs(other.right - line[-1].right) < _EDGE_TOLERANCE * first.size
            and 0 < abs(other.baseline - first.baseline) < _BLOCK_GAP / 2 * first.size
            for neighbor in lines[max(index - 1, 0) : index + 2]
            for other in neighbor
        ):
            for character in [c for span in line[1:] for c in span.characters]:
                first.append(character)
            del line[1:]
    return [span for line in lines for span in line]


def _render_spans(spans: list[_Span]) -> Iterator[str]:
    for rows, intervals in _split_blocks(_group_rows(spans)):
        block = [span for row in rows for span in row]
        columns = [[s for s in block if left <= s.left <= right] for left, right in intervals]
        if _is_prose(columns, len(rows)):
            for column in sorted(columns, key=lambda column: median(span.index for span in column)):
                yield from _render_spans(column)
        else:
            yield from _render_table(rows)


def _group_rows(spans: list[_Span]) -> list[list[_Span]]:
    rows: list[list[_Span]] = []
    for span in sorted(spans, key=lambda span: -span.baseline):
        if rows and rows[-1][0].baseline - span.baseline < _LINE_TOLERANCE * span.size:
            rows[-1].append(span)
        else:
            rows.append([span])
    return [sorted(row, key=lambda span: span.left) for row in rows]


def _split_blocks(rows: list[list[_Span]]) -> list[tuple[list[list[_Span]], list[_Interval]]]:
    """Group adjacent rows that share a vertical gap. Each block comes with the x ranges in use."""
    blocks: list[tuple[list[list[_Span]], list[_Interval]]] = []
    for row in rows:
        intervals = [(span.left, span.right) for span in row]
        if blocks and blocks[-1][0][-1][0].baseline - row[0].baseline < _BLOCK_GAP * row[0].size:
            block, used = blocks[-1]
            if len(merged := _merge_intervals(used + intervals)) > 1:
                block.append(row)
                used[:] = merged
                continue
        blocks.append(([row], _merge_intervals(intervals)))
    return blocks


def _merge_intervals(intervals: list[_Interval]) -> list[_Interval]:
    merged: list[_Interval] = []
    for left, right in sorted(intervals):
        if merged and left <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(right, merged[-1][1])
        else:
            merged.append((left, right))
    return merged


def _is_prose(columns: list[list[_Span]], row_count: int) -> bool:
    """Return whether `columns` have long lines and, unlike a table, were drawn one at a time."""
    order = sorted(
        (span.index, i)
        for i, column in enumerate(columns)
        for span in column
        if len(span.characters) >= _MIN_PROSE_LINE_LENGTH
    )
    switch_count = sum(a != b for (_, a), (_, b) in pairwise(order))
    lengths = (median(len(span.characters) for span in column) for column in columns)
    max_switch_count = min(row_count, len(columns) + 2)  # a page header may add two
    return 0 < switch_count < max_switch_count and min(lengths) >= _MIN_PROSE_LINE_LENGTH


def _render_table(rows: list[list[_Span]]) -> Iterator[str]:
    if all(len(row) == 1 or (len(row) == 2 and _LIST_LABEL.fullmatch(row[0].text)) for row in rows):
        yield from (" ".join(span.text for span in row) for row in rows)
        return
    columns = _find_columns(rows)
    # Short lines of prose left of an indented table are not a column of it.
    start = min(_find_overlaps(row[0], columns)[0] for row in rows if len(row) > 1)
    for row in rows:
        cells = [""] * len(columns)
        for span in row:
            cells[_find_overlaps(span, columns)[0]] += " " + span.text
        yield format_row(cells[start:]) if any(cells[start + 1 :]) else "".join(cells).strip()


def _find_columns(rows: list[list[_Span]]) -> list[_Interval]:
    """Return the columns' x ranges. The fullest rows come first, so merged cells define none."""
    columns: list[_Interval] = []
    for row in sorted(rows, key=len, reverse=True):
        for span in row:
            if len(_find_overlaps(span, columns)) < 2:
                columns = _merge_intervals([*columns, (span.left, span.right)])
    # A left-aligned heading need not overlap the right-aligned numbers below it.
    rows = [row for row in rows if len(row) > 1]
    if any(character.text.isdigit() for span in rows[0] for character in span.characters):
        return columns  # the first row is data
    header, *body = ({_find_overlaps(span, columns)[0] for span in row} for row in rows)
    used = set().union(*body)
    for index in sorted(header - used, reverse=True):
        if index + 1 in used - header:
            columns[index : index + 2] = [(columns[index][0], columns[index + 1][1])]
    return columns


def _find_overlaps(span: _Span, columns: list[_Interval]) -> list[int]:
    return [i for i, (a, b) in enumerate(columns) if span.left <= b and a <= span.right]
