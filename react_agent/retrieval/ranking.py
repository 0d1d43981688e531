"""Rank passages by relevance to weighted query terms."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from react_agent.retrieval.tokenizer import extract_terms


def rank_passages(
    passages: Sequence[str], term_weights: Mapping[str, float], language: str = "en"
) -> Iterator[int]:
    """Yield every passage's index, best first. `term_weights` is keyed by stem.

    Terms are IDF-weighted, and a term's score halves each time a passage with it is yielded.
    Passages with no match follow in document order.
    """
    matches = [sorted(extract_terms(text, language) & term_weights.keys()) for text in passages]
    counts = Counter(term for terms in matches for term in terms)
    scores = {
        term: term_weights[term] * math.log(1 + len(passages) / n) for term, n in counts.items()
    }

    def get_priority(index: int) -> tuple[float, int]:
        return -sum(scores[term] for term in matches[index]) - 0.5 / (index + 1), index

    queue = sorted(map(get_priority, range(len(passages))))
    while queue:
        # Scores only decrease, so a passage with unchanged priority is the best remaining.
        _, index = queued_priority = heapq.heappop(queue)
        if (current := get_priority(index)) != queued_priority:
            heapq.heappush(queue, current)
            continue
        yield index
        for term in matches[index]:
            scores[term] /= 2


def build_excerpts(
    passages: Sequence[str], term_weights: Mapping[str, float], budget: int, language: str = "en"
) -> Iterator[str]:
    """Yield the whole text in excerpts of about `budget` characters, most relevant first.

    The first includes passage 0. Each is in document order, with "…" at its gaps.
    """
    indexes, length = [0], len(passages[0])
    for index in filter(None, rank_passages(passages, term_weights, language)):
        if length + len(passages[index]) > budget:
            yield _join_passages(passages, indexes)
            indexes, length = [], 0
        indexes.append(index)
        length += len(passages[index]) + 1
    yield _join_passages(passages, indexes)


def _join_passages(passages: Sequence[str], indexes: list[int]) -> str:
    contiguous_indexes = {0, *(index + 1 for index in indexes)}
    return " ".join("… " * (i not in contiguous_indexes) + passages[i] for i in sorted(indexes))
