"""Find the totals rows of a table, so that no sum counts an amount twice.

Adding up can be a coincidence (1, 2, 3), so a total also needs a label, an empty cell that its
summands have filled, or too many digits for chance.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import accumulate

from react_agent.readers.tables.columns import Cell, Parsed, is_missing, list_conventions

TOTAL_LABEL = re.compile(
    r"(?i)\b(?:grand |sub[- ]?|sous-)?(?:tota+l[esit]?|totaux|sum|summ[ae]|suma|somme|average"
    r"|(?:gesamt|zwischen)(?:summe|betrag)?|insgesamt|razem|celkem|toplam|итого|всего)\b"
    r"|[合小总總][计計]|[합소총]계"
)
_BALANCE_LABEL = re.compile(
    r"(?i)(?:opening|closing|beginning|starting|ending|previous) balance"
    r"|(?:balance )?(?:brought|carried) forward|kontostand|(?:anfangs|end)saldo"
    r"|saldo (?:ini[cz]ial|final|anterior)|(?:ancien|nouveau) solde"
)
_SCALE = 1_000_000
_MAX_SUMMANDS = 20  # that are inspected for one total


def find_totals(
    rows: list[list[Cell]], parsed: list[dict[Cell, Parsed]]
) -> tuple[set[int], set[int]]:
    """Return the indexes of the totals rows, and of the rows that only may be totals."""
    finder = _TotalsFinder(rows, parsed)
    if finder.amounts and len(rows) > 1:
        finder.find_sums(range(len(rows)))
        finder.find_sums(range(len(rows))[::-1])  # totals above their rows
        finder.find_inexact_totals()
        finder.find_balances()
    if len(finder.totals) == len(rows):
        return set(), finder.totals
    return finder.totals, finder.suspects - finder.totals


class _TotalsFinder:
    def __init__(self, rows: list[list[Cell]], parsed: list[dict[Cell, Parsed]]) -> None:
        self.rows, self.parsed = rows, parsed
        self.totals: set[int] = set()
        self.suspects: set[int] = set()
        self.labelled: set[int] = set()
        self.amounts: list[list[int]] = []  # each numeric column, in millionths
        self.dense_columns: list[int] = []
        for index, (cells, column) in enumerate(zip(zip(*rows, strict=True), parsed, strict=False)):
            convention = min(list_conventions(column.values()), default=0)
            millionths = {
                cell: round(value * _SCALE)
                for cell, candidates in column.items()
                if isinstance(value := candidates[convention], Decimal)
            }
            if millionths:
                self.amounts.append([millionths.get(cell, 0) for cell in cells])
            if 3 * cells.count("") < 2 * len(cells):
                self.dense_columns.append(index)
            words = set(cells).difference(column)
            if labels := {word for word in words if TOTAL_LABEL.search(str(word)[:60])}:
                self.labelled.update(i for i, cell in enumerate(cells) if cell in labels)

    def has_date(self, index: int) -> bool:
        cells = zip(self.rows[index], self.parsed, strict=True)
        return any(isinstance(v, datetime) for cell, column in cells for v in column.get(cell, ()))

    def is_numbered(self, index: int) -> bool:
        """Return whether the row continues a numbering of the rows from 1."""
        return any(c[0] == _SCALE and c[index] == (index + 1) * _SCALE for c in self.amounts)

    def list_words(self, index: int) -> list[str]:
        cells = zip(self.rows[index], self.parsed, strict=True)
        return [str(cell) for cell, column in cells if cell not in column and not is_missing(cell)]

    def is_sparse(self, index: int, others: Sequence[int]) -> bool:
        """Return whether the row lacks a cell that all the `others` have."""

        def is_filled(row: int, column: int) -> bool:
            cell = self.rows[row][column]
            return cell in self.parsed[column] if self.parsed[column] else cell != ""

        return any(
            not is_filled(index, column) and all(is_filled(other, column) for other in others)
            for column in self.dense_columns
        )

    def is_mostly_sums(self, index: int, summands: list[int]) -> bool:
        """Return whether most numbers in the row are sums, or repeat a key such as a year."""
        matches = [
            column[index] == sum(values := [column[i] for i in summands])
            or (len(summands) > 1 and set(values) == {column[index]})
            for column in self.amounts
            if column[index]
        ]
        return 2 * sum(matches) > len(matches) or len(summands) == _MAX_SUMMANDS

    def find_sums(self, indexes: range) -> None:
        order = [index for index in indexes if index not in self.totals]
        previous = set(self.totals)
        if coincidences := self.scan_rows(order, set()):
            self.totals = previous  # they distorted the later sums
            coincidences = self.scan_rows(order, coincidences)
            self.totals -= coincidences

    def scan_rows(self, order: list[int], ignored: set[int]) -> set[int]:
        """Add to `totals`, and return the additions that the rest of the table does not support."""
        previous = set(self.totals)
        sparse, copies, dense = set[int](), set[int](), set[int]()
        for index, column, summands in self.iter_sums(order):
            values = [column[i] for i in summands]
            is_last, has_date = index == order[-1], self.has_date(index)
            is_sparse = self.is_sparse(index, summands)
            is_large = len(set(values) - {0}) > 2 and abs(column[index]) >= 20 * _SCALE
            is_improbable = is_large and (
                len(str(column[index]).strip("-0")) > 3 - is_last
                or (is_last and len(values) > 4 and min(values) > 0)
            )
            if index in self.labelled:
                is_plausible = len(summands) > 1 or len(self.list_words(index)) == 1
                if is_sparse or (is_plausible and (is_last or not has_date)):
                    self.totals.add(index)
            elif is_improbable:
                (self.suspects if has_date else self.totals).add(index)
            elif not has_date and self.is_mostly_sums(index, summands):
                if len(summands) > 1 and (is_sparse or is_large or (is_last and index)):
                    self.suspects.add(index)
                if (is_sparse or is_large) and not (index in ignored or self.is_numbered(index)):
                    self.totals.add(index)
                    (dense if not is_sparse else sparse if summands[1:] else copies).add(index)
        found = self.totals - previous
        # Unlabelled subtotals must continue to the end, and one-row subtotals need others.
        coincidences = set() if len(found) > 1 and order[-1] in found else dense
        coincidences |= copies if found == copies else set()
        if sparse:  # an empty cell is no evidence if data rows have it too
            patterns = {i: tuple(cell == "" for cell in self.rows[i]) for i in order}
            balance = Counter(patterns[i] for i in found)
            balance.subtract(patterns[i] for i in order if i not in found)
            coincidences |= {i for i in sparse | copies if balance[patterns[i]] <= 0}
        return coincidences

    def iter_sums(self, order: list[int]) -> Iterator[tuple[int, list[int], list[int]]]:
        """Yield each row that equals the sum of the rows since the start or an earlier total.

        With it come the column and the last summands. Rows that the caller adds to `totals`
        are left out of later sums.
        """
        # Until a total is found, sums begin at the start: most tables need no further scan.
        last_candidate = -1
        for column in self.amounts:
            values = [column[index] for index in order]
            pairs = enumerate(zip(values, accumulate(values), strict=True))
            last_candidate = max([last_candidate, *(i for i, (v, s) in pairs if v and 2 * v == s)])
        sums = [0] * len(self.amounts)
        boundaries = [{0: 0} for _ in sums]  # cumulative sum -> count of data rows
        data: list[int] = []
        for position, index in enumerate(order):
            if position > last_candidate and position == len(data):
                return
            for column, total, starts in zip(self.amounts, sums, boundaries, strict=True):
                if (value := column[index]) and (start := starts.get(total - value)) is not None:
                    yield index, column, data[max(start, len(data) - _MAX_SUMMANDS) :]
            if index in self.totals:
                for total, starts in zip(sums, boundaries, strict=True):
                    starts[total] = len(data)
            else:
                sums = [total + c[index] for total, c in zip(sums, self.amounts, strict=True)]
                data.append(index)

    def find_balances(self) -> None:
        """Find the balances before and after a statement's transactions."""
        if len(self.rows) > 2 and self.has_date(1):
            for index in (0, len(self.rows) - 1):
                if any(map(_BALANCE_LABEL.match, self.list_words(index))):
                    self.totals.add(index)

    def find_inexact_totals(self) -> None:
        """Find a stale or rounded total, an average, or a formula with no stored value."""
        last = len(self.rows) - 1
        others = [i for i in range(last) if i not in self.totals and i not in self.labelled]
        for index in self.labelled - self.totals:
            words, is_sparse = self.list_words(index), self.is_sparse(index, others[:3])
            if not self.has_date(index) and (is_sparse or len(words) == 1):
                is_exact = any(TOTAL_LABEL.fullmatch(word.strip(" :*")) for word in words)
                is_certain = is_exact and (is_sparse or index == last)
                (self.totals if is_certain else self.suspects).add(index)
        if last - 1 in self.totals and not self.has_date(last):
            self.suspects.add(last)  # such as "Net", the difference of two totals
        for column in self.amounts if len(others) > 2 and not self.has_date(last) else ():
            total = sum(column[index] for index in others)
            if 0 < abs(total - column[last]) < abs(total) / 200:
                is_sparse = self.is_sparse(last, others[-_MAX_SUMMANDS:])
                (self.totals if is_sparse else self.suspects).add(last)
