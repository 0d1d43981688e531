"""Split text into words, and reduce words to stems."""

import re
import threading
import unicodedata
from collections.abc import Callable
from functools import cache

STOP_WORDS = frozenset(
    """a about after all also an and any are as at be been before being between both but by can
    could did do does during each for from had has have he her his how i if in into is it its
    many me more most much of on one or other our out over please s same she should so some tell
    than that the their them then there these they this those to us was we were what when where
    which while who whom whose why will with would you your""".split()  # noqa: SIM905
)
# A stemmer only removes suffixes. A query has "how deep" where an infobox says "Depth".
_IRREGULAR_ENGLISH = {
    **dict.fromkeys(["born", "birthplace", "birthday"], "birth"),
    **dict.fromkeys(["dead", "death"], "die"),
    **dict.fromkeys(["wrote", "written", "writer"], "write"),
    **dict.fromkeys(["tall", "high"], "height"),
    "deep": "depth",
    "long": "length",
    "wide": "width",
    "founder": "found",
}
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"  # Japanese, Chinese and Thai
_LETTERS = rf"(?:[^\W_{_UNSPACED}]++|[\u0900-\u0963\u0966-\u0dff]++)++"  # \w omits Indic vowels.
# The signs in "A*", ".NET", "C++" and "C#" are part of the name.
_WORD = re.compile(
    rf"[{_UNSPACED}]{{1,2}}|[a-z]\*(?!\w)|(?:(?<!\S)\.(?=[a-z]))?{_LETTERS}(?:[+#]++(?!\w))?"
)
_ACCENT = re.compile("[\u0300-\u036f]")
_stemmer_lock = threading.Lock()  # A stemmer keeps state between calls.


def split_words(text: str) -> list[str]:
    """Return the words in lower case and without accents."""
    return _strip_accents(_tokenize_text(text))


def extract_terms(text: str, language: str = "en") -> frozenset[str]:
    """Return the stems, without stop words. `language` is an ISO 639 code: "de" or "deu"."""
    words = list(set(_tokenize_text(text)) - STOP_WORDS)
    return frozenset(_strip_accents(stem_words(words, language)))


def stem_words(words: list[str], language: str = "en") -> list[str]:
    with _stemmer_lock:
        return _load_stemmer(language)(words)


def _tokenize_text(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold().replace("♯", "#"))


def _strip_accents(words: list[str]) -> list[str]:
    return [w if w.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", w)) for w in words]


@cache
def _load_stemmer(language: str) -> Callable[[list[str]], list[str]]:
    from Stemmer import Stemmer

    code = language.partition("-")[0].lower()
    try:
        stem: Callable[[list[str]], list[str]] = Stemmer(code).stemWords
    except KeyError:  # Snowball lacks the language, so whole words are compared.
        return list
    if code not in ("en", "eng"):
        return stem
    stems = dict(
        zip(stem([*_IRREGULAR_ENGLISH]), stem([*_IRREGULAR_ENGLISH.values()]), strict=True)
    )
    return lambda words: [stems.get(word, word) for word in stem(words)]
