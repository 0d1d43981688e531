"""Match the words of a query in any order, ignoring case, accents and punctuation."""

import re
import unicodedata
from collections.abc import Callable

# Accents and punctuation, except a decimal point and the signs of names such as C++ and C#.
_IGNORED = re.compile(r"[^\w\s](?<!\.(?=\d))(?<![a-z+][+#])")
# Letters that Unicode does not decompose, and the one punctuation mark that \w matches.
_REPLACEMENTS = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "_": "-"}


def compile_query(query: str) -> Callable[[str], bool]:
    """Return a test for whether a text contains every word of `query`."""
    # "e-mail" finds "email" and "e mail" too.
    words = (filter(None, _IGNORED.split(word)) for word in _fold_text(query).split())
    patterns = [re.compile(p) for parts in words if (p := r"\s*".join(map(re.escape, parts)))]

    def is_match(text: str) -> bool:
        if not patterns:  # the query has only symbols, such as an emoji
            return query.strip() in text
        text = _IGNORED.sub("", _fold_text(text))
        return all(pattern.search(text) for pattern in patterns)

    return is_match


def _fold_text(text: str) -> str:
    text = unicodedata.normalize("NFKD", text).casefold()
    for old, new in _REPLACEMENTS.items():  # many times faster than str.translate
        text = text.replace(old, new)
    return text
