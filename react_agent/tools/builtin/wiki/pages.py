"""Parse a wiki page into sentences, and define the interface of a page source."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol
from urllib.parse import quote

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

MAX_PAGE_BYTES = 10_000_000
MAX_SENTENCE_LENGTH = 400  # A longer sentence is wrapped, so that it fits in the lookup budget.

_BOILERPLATE_SELECTOR = (
    "script, style, h1, figure, sup.reference, sup.mw-ref, .mw-editsection, .hatnote, .navbox, "
    ".sidebar, .thumb, .toc, .noprint, .references, .mw-references-wrap, .reflist, .refbegin, "
    ".ambox, .shortdescription, .mw-empty-elt, .IPA, #coordinates, "
    "[style*='display:none'], [style*='display: none']"
)
_BACK_MATTER = {"references", "external links", "see also", "further reading", "notes", "sources"}
_REFERS_TO = re.compile(r"\b(?:may|can|might|commonly|often|usually)(?: also)? refers? to\b[^.]*:")
_SENTENCE_END = re.compile(r"(?<=[.!?][\"”)]) +(?=[^\sa-z])|(?<=[.!?]) +(?=[^\sa-z])|(?<=[。！？])")
_ABBREVIATION = re.compile(
    r"\b(?:\w|[A-Z][a-z]|Mrs|Rev|Gen|Col|Prof|Capt|Inc|Ltd|Bros|no|vs|ca)\.$"
)


@dataclass(frozen=True)
class Page:
    title: str
    url: str
    sentences: tuple[str, ...] = ()  # prose in reading order, then infobox and table rows
    is_disambiguation: bool = False
    redirect_titles: tuple[str, ...] = ()
    language: str = "en"

    @property
    def titles(self) -> tuple[str, ...]:
        return (self.title, *self.redirect_titles)


class Wiki(Protocol):
    credit: str

    def search_pages(self, query: str) -> list[Page]:
        """Return title matches, then search hits. Their text may be only a snippet."""

    def find_mentioned_pages(self, text: str) -> list[Page]:
        """Return the pages whose titles occur in `text`, if that needs no request."""

    def load_page(self, page: Page) -> Page:
        """Return `page` with its full text."""


def quote_title(title: str) -> str:
    """Percent-encode `title` as MediaWiki does, so that the URL hits its caches."""
    return quote(title.replace(" ", "_"), safe=";@$!*(),/~:")


def split_sentences(text: str) -> list[str]:
    sentences: list[str] = []
    for line in text.splitlines():
        is_incomplete = False
        for fragment in filter(None, _SENTENCE_END.split(_normalize_line(line))):
            if is_incomplete and len(sentences[-1]) < 600:
                sentences[-1] += " " + fragment
            else:
                sentences.append(fragment)
            last = sentences[-1]
            is_incomplete = bool(_ABBREVIATION.search(last[-8:])) or last.count("(") > last.count(
                ")"
            )
    return sentences


def _wrap_sentence(sentence: str) -> list[str]:
    return (
        textwrap.wrap(sentence, MAX_SENTENCE_LENGTH)
        if len(sentence) > MAX_SENTENCE_LENGTH
        else [sentence]
    )


def is_disambiguation_text(sentences: Sequence[str]) -> bool:
    """Detect a disambiguation page by its first sentence, for wikis that do not mark them."""
    return any(_REFERS_TO.search(sentence[:300]) for sentence in sentences[:1])


def parse_html(title: str, url: str, html: str | bytes) -> Page:
    from selectolax.lexbor import LexborHTMLParser

    document = LexborHTMLParser(html)
    is_marked = document.css_first("#disambigbox, #disambig, .dmbox") is not None
    if heading := document.css_first("h1#firstHeading"):  # It differs after a redirect.
        title = heading.text().strip() or title
    # A live page has the site's menus around the article.
    article = document.css_first("#mw-content-text") or document.root
    assert article
    for node in reversed(article.css(_BOILERPLATE_SELECTOR)):  # children before their parents
        node.decompose()
    for node in article.css("sup"):
        if re.fullmatch(r"[-−]?\d+", node.text()):
            node.insert_before("^")  # or 10^4 would read as 104
    for node in article.css("br, td li, th li"):
        node.insert_after(", " if node.tag == "br" or node.next else " ")
    prose: list[str] = []
    rows: list[str] = []
    is_back_matter = False
    for node in article.css("h2, p, li, dd, tr"):
        if node.tag == "h2":
            is_back_matter = node.text().strip().lower() in _BACK_MATTER
        elif not is_back_matter and not _is_nested(node):
            if node.tag == "tr":
                rows += _format_row(node)
            else:
                prose += split_sentences(node.text().replace("\n", " "))
    sentences = tuple(
        fragment for text in dict.fromkeys(prose + rows) for fragment in _wrap_sentence(text)
    )
    return Page(title, url, sentences, is_marked or is_disambiguation_text(sentences))


def _is_nested(node: LexborNode) -> bool:
    """Return whether an ancestor block already includes the text of `node`."""
    parent = node.parent
    while parent is not None and parent.tag not in ("tr", "li", "dd", "p"):
        parent = parent.parent
    return parent is not None


def _format_row(row: LexborNode) -> list[str]:
    cells = (
        _normalize_line(cell.text()).strip(", ") for cell in row.iter() if cell.tag in ("th", "td")
    )
    label, *values = [cell for cell in cells if cell] or [""]
    return [f"{label}: {'; '.join(values).removesuffix('.')}."] if values else []


def _normalize_line(text: str) -> str:
    """Collapse whitespace, and drop the empty brackets left by removed pronunciations."""
    text = " ".join(text.split()).replace(" ,", ",")
    return re.sub(r"\([ ;,]+", "(", text).replace(" ()", "")
