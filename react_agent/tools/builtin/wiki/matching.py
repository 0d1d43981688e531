"""Extract titles and search terms from a query, and select the pages that match it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile, groupby

from react_agent.retrieval.tokenizer import STOP_WORDS, extract_terms, split_words
from react_agent.tools.builtin.wiki.pages import Page, Wiki

MAX_KEYWORDS = 12
_MAX_TITLE_WORDS = 8

_TOKEN = re.compile(r"[^\s\"“”?;()|]+")
_KEYWORD = re.compile(r"[^\s!-/:-@\[-`{-~“”’]+(?:[+#]++(?!\w))?")
_QUOTED = re.compile(r"[\"“]([^\"“”]{2,80})[\"”]")
_CLAUSE_END = re.compile(r"[,;:?()\"“”#]\s*|['’]s\b")
_TRAILING = re.compile(r"(?:['’]s|[,:]|(?<=\w{3})\.)$")
_SHARP = re.compile(r"([A-Za-z])[#♯](?!\w)")

MAX_PAGE_LOADS = 3
MAX_SIMILAR_TITLES = 3
LEAD_SENTENCES = 20
MIN_QUESTION_TERMS = 3  # A question with fewer terms gets no second page.
MIN_GAIN, MENTION_GAIN = 0.5, 0.3  # A mention alone does not reach MIN_GAIN.


def expand_sharp_signs(text: str) -> str:
    """MediaWiki allows no "#" in a title, so its page on C# is called "C Sharp"."""
    return _SHARP.sub(lambda sharp: f"{sharp[1].upper()} Sharp", text)


def _split_title_words(text: str) -> list[str]:
    """Return the normalized words by which a query and a title are compared."""
    return split_words(expand_sharp_signs(text))


def list_candidate_titles(query: str) -> list[str]:
    """Return `query`, then each span of it that starts and ends with a capital or a digit."""
    tokens = _TOKEN.findall(query)
    capitals = [index for index, token in enumerate(tokens) if _is_capitalised(token)]
    spans = (
        _TRAILING.sub("", " ".join(tokens[start : end + 1]))
        for start in capitals
        for end in capitals
        if 0 <= end - start < _MAX_TITLE_WORDS
    )
    names = (name for name in spans if set(split_words(name)) - STOP_WORDS and not name.isdigit())
    capitalised = " ".join(word[:1].upper() + word[1:] for word in query.split())
    full_titles = [query, query[:1].upper() + query[1:], capitalised, *_QUOTED.findall(query)]
    candidates = [*full_titles, *sorted(names, key=lambda name: name.count(" "))]
    return list(
        dict.fromkeys(form for title in candidates for form in (title, expand_sharp_signs(title)))
    )


def extract_names(query: str) -> list[str]:
    """Return each run of capitalised words, longest first.

    One capitalised word at the start is not treated as a name, since any sentence has one.
    """
    runs = [
        " ".join(dropwhile(lambda token: token.lower() in STOP_WORDS, run))
        for clause in _CLAUSE_END.split(expand_sharp_signs(query))
        for is_name, run in groupby(clause.split(), key=lambda token: token[0].isupper())
        if is_name
    ]
    candidates = (
        run for run in runs if split_words(run) not in ([], _split_title_words(query)[:1])
    )
    return sorted(candidates, key=lambda run: len(split_words(run)), reverse=True)


def _has_extra_name(query: str, title: list[str]) -> bool:
    """Return whether the query has a capitalised or bracketed word that the title lacks."""
    name_tokens = [t for t in _TOKEN.findall(query) if not t.islower()] + re.findall(
        r"\(.*?\)", query
    )
    return bool(set(_split_title_words(" ".join(name_tokens))) - set(title) - STOP_WORDS)


def extract_keywords(query: str) -> list[str]:
    """Return the search terms, names first, without characters that are search operators."""
    tokens = _KEYWORD.findall(query)
    keywords = [token for token in tokens if token.casefold() not in STOP_WORDS] or tokens
    return sorted(dict.fromkeys(keywords), key=str.islower)[:MAX_KEYWORDS]


def _is_capitalised(token: str) -> bool:
    return token[0].isupper() or token[0].isdigit()


@dataclass(frozen=True)
class PageMatch:
    page: Page | None
    is_named: bool  # The query contains this page's title, and no other name.
    hits: Sequence[Page]


def find_page(wiki: Wiki, query: str, question: str) -> PageMatch:
    """Return the page titled `query`, or else the best relevant search hit.

    Only `query` is sent to the wiki. `question` may be private, and is used only for ranking.
    """
    hits = wiki.search_pages(query)
    if exact := _find_exact_title(hits, query):
        return PageMatch(wiki.load_page(exact), True, hits)
    hits = _rank_pages(hits, query, question)
    for page in map(wiki.load_page, hits[:MAX_PAGE_LOADS]):
        if _is_relevant(page, query):
            titles = map(_split_title_words, _list_matching_titles(page, query))
            return PageMatch(page, any(not _has_extra_name(query, title) for title in titles), hits)
    return PageMatch(None, False, hits)


def list_similar_titles(hits: Sequence[Page], query: str) -> list[str]:
    similar = (
        page.title
        for page in hits
        if _extract_stems(page.title, page) & _extract_stems(query, page)
    )
    return list(similar)[:MAX_SIMILAR_TITLES]


def find_related_page(
    first: Page, excerpt: str, candidates: Sequence[Page], question: str
) -> Page | None:
    """Return the page that best covers the question's terms, chiefly those that `first` lacks.

    `excerpt` must mention its title, or its lead must mention the title of `first`.
    """
    question_terms = _extract_stems(question, first) - _extract_stems(first.title, first)
    if len(question_terms) < MIN_QUESTION_TERMS:
        return None
    missing_terms = question_terms - _get_page_terms(first)
    linked_pages = [
        page
        for page in candidates
        if page.title not in first.titles
        and not page.is_disambiguation
        and (
            _count_title_words(page, excerpt)
            or _count_title_words(first, " ".join(page.sentences[:LEAD_SENTENCES]))
        )
    ]
    score_coverage = _build_coverage_scorer([first, *linked_pages])

    def score_gain(page: Page) -> float:
        return (
            score_coverage(missing_terms, page)
            + score_coverage(question_terms, page)
            + MENTION_GAIN * (_count_title_words(page, excerpt) > 1)
        )

    best = max(linked_pages, key=score_gain, default=None)
    return best if best and score_gain(best) >= MIN_GAIN else None


def _find_exact_title(pages: Sequence[Page], query: str) -> Page | None:
    """The closest spelling wins, since "AIDS" is not "Aids" and "Help!" is not "Help"."""
    for normalize in (
        str,
        lambda text: text[:1].upper() + text[1:],
        str.casefold,
        _split_title_words,
    ):
        for page in pages:
            if normalize(query) and normalize(query) in map(normalize, page.titles):
                return page
    return None


def _rank_pages(hits: Sequence[Page], query: str, question: str) -> list[Page]:
    pages = list({page.title: page for page in reversed(hits)}.values())[::-1]
    score_coverage = _build_coverage_scorer(pages)

    def score_page(page: Page) -> float:
        title = _extract_stems(page.title, page)
        return (
            2 * score_coverage(_extract_stems(query, page), page)
            + score_coverage(_extract_stems(question, page), page)
            + 0.5 * min(_count_title_words(page, query), 4)
            + 0.5 * len(title & _extract_stems(query, page)) / (len(title) or 1)
            - 0.5 * page.is_disambiguation
        )

    return sorted(pages, key=score_page, reverse=True)  # Ties keep the wiki's own order.


def _build_coverage_scorer(pages: Sequence[Page]) -> Callable[[frozenset[str], Page], float]:
    """Return a function for the IDF-weighted fraction of a term set that a page contains."""
    document_frequencies = Counter(term for page in pages for term in _get_page_terms(page))

    def sum_weights(term_set: Iterable[str]) -> float:
        return math.fsum(
            math.log(2 + len(pages) / (1 + document_frequencies[term])) for term in term_set
        )

    return lambda query_terms, page: (
        sum_weights(query_terms & _get_page_terms(page)) / (sum_weights(query_terms) or 1)
    )


def _is_relevant(page: Page, query: str) -> bool:
    """Return whether `page` has the name in `query` or, without a name, most of its terms."""
    title_word_count, page_terms = _count_title_words(page, query), _get_page_terms(page)
    for name in map(_split_title_words, extract_names(query)[:1]):
        # "Eiffel Tower Paris" is a title and a word from that page.
        in_title = set(name) & {word for title in page.titles for word in _split_title_words(title)}
        is_title_and_more = (
            title_word_count and in_title and _extract_stems(" ".join(name), page) <= page_terms
        )
        return bool(is_title_and_more) or _contains_name(page, name)
    query_terms = _extract_stems(query, page)
    opens_with_title = query[0].isupper() and _count_title_words(page, query.split()[0])
    return bool(
        title_word_count > 1
        or opens_with_title
        or 3 * len(query_terms & page_terms) >= 2 * len(query_terms) > 0
    )


def _contains_name(page: Page, name: list[str]) -> bool:
    """Return whether the words of `name` are adjacent, allowing for a middle name."""
    pattern = re.compile(" " + r" (?:\S+ )?".join(map(re.escape, name)) + " ")
    texts = (*page.titles, *page.sentences)
    return any(pattern.search(_join_words(text)) for text in texts)


def _list_matching_titles(page: Page, text: str) -> list[str]:
    """Return the titles of `page` that occur in `text`, ignoring a qualifier such as "(film)"."""
    words = _join_words(text)
    return [title for title in page.titles if _join_words(title.partition(" (")[0]) in words]


def _count_title_words(page: Page, text: str) -> int:
    """Return the word count of the longest title of `page` that occurs in `text`, or 0."""
    titles = _list_matching_titles(page, text)
    return max((len(_split_title_words(title.partition(" (")[0])) for title in titles), default=0)


def _join_words(text: str) -> str:
    """Pad with spaces, so that a substring test matches whole words only."""
    return f" {' '.join(_split_title_words(text))} "


def _extract_stems(text: str, page: Page) -> frozenset[str]:
    return extract_terms(expand_sharp_signs(text), page.language)


@lru_cache(maxsize=64)
def _get_page_terms(page: Page) -> frozenset[str]:
    return _extract_stems(" ".join((*page.titles, *page.sentences)), page)
