"""Full-text search in any script, on SQLite's FTS5."""

import re
import sqlite3
import unicodedata
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from react_agent.retrieval.tokenizer import STOP_WORDS, split_words, stem_words

_MAX_QUERY_PHRASES = 200
_MIN_PREFIX_LENGTH = 5
_PAIR_WEIGHT = 0.5
# Scripts whose words or particles have no spaces between them. Each character is one token, so a
# word of any length is a phrase.
_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
_HANGUL = "\uac00-\ud7a3"
_SYLLABIC = f"{_HAN}{_HANGUL}\u3041-\u30fa\u30fc"  # with kana
_ALPHABETIC = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar and Khmer
_UNSPACED = re.compile(f"([{_SYLLABIC}{_ALPHABETIC}])")
_UNSPACED_RUN = re.compile(f"[{_SYLLABIC}]+|[{_ALPHABETIC}]+")
_IGNORED = re.compile(
    "\u00ad\\s*"  # a soft hyphen, and the line break that it allowed
    "|[\u061c\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff"  # invisible
    "\U000e0000-\U000e01ef"
    "\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670]"  # accents and vowel points
)
# Unicode has no decomposition for these letters.
_LETTER_FOLDING = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)
_OPTIONAL_BREAK = re.compile(r"[-\u2010]\r?\n *|\u200b")  # either inside a word or between two
_DOTTED_ACRONYM = re.compile(r"[A-Z](?<!\w.)(?:\.[A-Z])+\b")
_ACRONYM = re.compile(r"[A-Z](?<![A-Za-z].)[A-Z]+(?![A-Za-z])")


class FullTextIndex:
    """An in-memory index of `texts`. A query is plain text, never FTS5 syntax."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        # The `acronyms` column distinguishes IT and US from the pronouns.
        self._database.execute(
            "CREATE VIRTUAL TABLE texts USING fts5"
            """(terms, acronyms, content='', tokenize="ascii tokenchars '+#.*'")"""
        )
        rows = ((index, *_build_columns(text)) for index, text in enumerate(texts))
        with self._database:
            self._database.executemany(
                "INSERT INTO texts (rowid, terms, acronyms) VALUES (?, ?, ?)", rows
            )

    def search(self, query: str) -> list[int]:
        """Return the indexes of the texts that have any term of `query`, best first by BM25.

        The best match of each term precedes other matches, so that no topic is crowded out.
        """
        scores: dict[int, float] = defaultdict(float)
        term_matches = []
        for term_scores in self._match_terms(query):
            term_matches.append(list(term_scores))
            for index, score in term_scores.items():
                scores[index] += score
        for pair in _list_pairs(query)[:_MAX_QUERY_PHRASES]:
            for index, score in self._match(_quote_phrase(stem_words([*pair]))).items():
                if index in scores:
                    scores[index] += _PAIR_WEIGHT * score

        def get_rank(index: int) -> tuple[float, int]:
            return -scores[index], index

        for index in {min(matches, key=get_rank) for matches in term_matches if matches}:
            scores[index] *= 2
        return sorted(scores, key=get_rank)

    def _match_terms(self, query: str) -> Iterator[dict[int, float]]:
        """Yield the scores of each distinct term of `query`."""
        normalized = _normalize_text(query)
        words = split_words(_UNSPACED.sub(" ", normalized))
        # In a sentence that is all upper case, the case distinguishes nothing.
        acronyms = [] if query.isupper() and len(words) > 3 else _list_acronyms(query)
        runs = list(dict.fromkeys(_UNSPACED_RUN.findall(normalized)))
        keywords = [word for word in words if word not in STOP_WORDS]
        matches = [self._match(f"acronyms: {_quote_phrase([name])}") for name in acronyms]
        yield from matches
        if not (keywords or runs or any(matches)):
            keywords = words
        for term in list(dict.fromkeys(stem_words(keywords)))[:_MAX_QUERY_PHRASES]:
            scores = self._match(_quote_phrase([term]))
            # The stemmer is English, so a prefix finds other languages' endings and compounds.
            if not scores and term.isalpha() and len(term) >= _MIN_PREFIX_LENGTH:
                scores = self._match(f"{_quote_phrase([term])}*")
            yield scores
        phrases = (phrase for run in runs[:_MAX_QUERY_PHRASES] for phrase in self._split_run(run))
        for phrase in list(dict.fromkeys(phrases))[:_MAX_QUERY_PHRASES]:
            yield self._match(_quote_phrase(_list_terms(phrase)))

    def _split_run(self, run: str) -> list[str]:
        """Return the phrases to search for in place of `run`, which has no spaces."""
        if self._match(_quote_phrase(_list_terms(run))):
            # A Korean word often ends in a particle, which differs between sentences.
            return [run, run[:-1]] if len(run) > 2 and re.match(f"[{_HANGUL}]", run[-1]) else [run]
        length = 4 if re.match(f"[{_ALPHABETIC}]", run) else 2
        ngrams = [run[start : start + length] for start in range(len(run) - length + 1)]
        # In a sentence, one Chinese character may be a whole word.
        return ngrams + (re.findall(f"[{_HAN}]", run) if len(run) > 3 else [])

    def _match(self, expression: str) -> dict[int, float]:
        statement = "SELECT rowid, -bm25(texts) FROM texts WHERE texts MATCH ?"
        return dict(self._database.execute(statement, (expression,)))


def _quote_phrase(terms: Iterable[str]) -> str:
    return f'"{" ".join(terms)}"'  # the tokenizer never includes a quote in a term


def _build_columns(text: str) -> tuple[str, str]:
    joined, break_count = _OPTIONAL_BREAK.subn("", text)
    if break_count:
        text = f"{joined}\n{_OPTIONAL_BREAK.sub(' ', text)}"
    return " ".join(_list_terms(text)), " ".join(_list_acronyms(text))


def _list_terms(text: str) -> list[str]:
    return stem_words(_list_words(text))


def _list_words(text: str) -> list[str]:
    return split_words(" ".join(_UNSPACED.split(_normalize_text(text))))


def _list_pairs(query: str) -> list[tuple[str, str]]:
    """Return the adjacent keywords. A letter counts as the second: "Schedule A"."""
    return [
        (first, second)
        for first, second in dict.fromkeys(pairwise(_list_words(query)))
        if first not in STOP_WORDS and (second not in STOP_WORDS or len(second) == 1)
    ]


def _list_acronyms(text: str) -> list[str]:
    """Return the upper-case words of `text` that are stop words in lower case."""
    words = _ACRONYM.findall(_join_acronyms(unicodedata.normalize("NFKC", text)))
    return sorted(STOP_WORDS.intersection(map(str.lower, words)))


def _join_acronyms(text: str) -> str:
    return _DOTTED_ACRONYM.sub(lambda match: match[0].replace(".", ""), text)


def _normalize_text(text: str) -> str:
    """Remove case, accents, ligatures, width variants and invisible characters."""
    text = _join_acronyms(text)
    if text.isascii():
        return text
    # NFKD would append the letters of these signs to the preceding word.
    decomposed = unicodedata.normalize("NFKD", re.sub("[™℠]", " ", text)).casefold()
    return unicodedata.normalize("NFC", _IGNORED.sub("", decomposed).translate(_LETTER_FOLDING))
