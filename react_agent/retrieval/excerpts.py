"""Which parts of a document the model has seen. Field names are a stored format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Excerpt:
    """The part of one document that a question or a tool result includes."""

    document: str  # its name
    size: int = 0  # of its whole text, in bytes
    spans: tuple[tuple[int, int], ...] = ()  # byte ranges; any two are equal or disjoint
    caveat: str = ""  # what the reader could not convert to text
    row_count: int = 0  # of a table that is not shown whole
    is_query: bool = False  # a result computed from the tables


def iter_document_caveats(excerpts: Iterable[Excerpt], run_start: int = 0) -> Iterator[str]:
    """Yield what the model has not seen of each document, given a conversation's `excerpts`.

    Those of the latest run start at the index `run_start`.
    """
    excerpts = list(excerpts)
    has_queried = any(excerpt.is_query for excerpt in excerpts[run_start:])
    # A document that is attached again replaces its previous version.
    for name, latest in {excerpt.document: excerpt for excerpt in excerpts}.items():
        if latest.caveat:
            yield f"{name}: {latest.caveat.rstrip('.')}."
        if latest.row_count and not has_queried:
            yield f"{name}: the answer is not based on a query of its {latest.row_count:,} rows."
        spans = {
            span
            for excerpt in excerpts
            if (excerpt.document, excerpt.size) == (name, latest.size)
            for span in excerpt.spans
        }
        if (seen_size := sum(end - start for start, end in spans)) < latest.size:
            percent = 100 * seen_size // latest.size
            share = f"{percent}%" if percent else "under 1%" if seen_size else "none"
            yield f"The model saw {share} of {name} ({seen_size:,} of {latest.size:,} bytes)."
