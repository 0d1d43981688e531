"""The `wikipedia` tool, on a live wiki or an offline ZIM file."""

import re
from itertools import islice
from pathlib import Path

from react_agent.errors import ReactAgentError, ToolError
from react_agent.events import Source
from react_agent.retrieval.ranking import build_excerpts
from react_agent.retrieval.tokenizer import extract_terms
from react_agent.tools.builtin.wiki.matching import (
    find_page,
    find_related_page,
    list_similar_titles,
)
from react_agent.tools.builtin.wiki.mediawiki import MediaWiki
from react_agent.tools.builtin.wiki.pages import Page, Wiki
from react_agent.tools.builtin.wiki.zim import ZimFile
from react_agent.tools.context import call_context
from react_agent.tools.definition import Sourced, Tool
from react_agent.tools.spec import build_string_schema
from react_agent.utils.text import replace_surrogates, shorten_text

MAX_QUERY_LENGTH = 300
MAX_QUESTION_LENGTH = 2000  # Longer questions are truncated for ranking.

_DISAMBIGUATION_PREFIX = "has several meanings. Look up the one you need: "
# No wiki allows "|" in a title, so it can separate a title from a topic.
_REQUEST = re.compile(r"(?P<name>[^|]*)(?P<topic>.*?)(?:\| ?part (?P<part>[1-9]\d*))?", re.I)


def make_wikipedia(wiki: str | Path = "en", contact: str = "", budget: int | None = None) -> Tool:
    """Return a `wikipedia` tool on `wiki`: a language code, a MediaWiki API URL or a ZIM file.

    `contact` goes in the User-Agent. `budget` is the approximate result length in
    characters, and defaults to the model profile's `lookup_budget`.
    """
    source = _open_wiki(str(wiki), contact)

    def wikipedia(query: str) -> str:
        """Look up a person, place, thing or event: name, name | topic, or keywords."""
        context = call_context.get()
        question = shorten_text(context.question, MAX_QUESTION_LENGTH)
        return _run_lookup(source, query, question, budget or context.lookup_budget)

    # The timeout allows for rate-limit delays.
    return Tool(wikipedia, schema=build_string_schema("query"), read_only=True, timeout=240)


def _open_wiki(wiki: str, contact: str) -> Wiki:
    if re.match(r"\s*https?://", wiki, re.IGNORECASE):
        return MediaWiki(wiki.strip(), contact)
    if re.fullmatch(r"[a-z]{2,3}(-[a-z]+)*|simple", wiki):
        return MediaWiki(f"https://{wiki}.wikipedia.org/w/api.php", contact)
    path = Path(wiki).expanduser()
    if re.search(r":/|:.*@", wiki.removeprefix(path.drive)) and not path.is_file():
        # The value is not quoted, because a password cannot be located in a malformed URL.
        raise ReactAgentError("The wiki URL must start with http:// or https://. Check --wiki.")
    return ZimFile(path)


def _run_lookup(wiki: Wiki, query: str, question: str, budget: int) -> Sourced:
    if len(query) > MAX_QUERY_LENGTH:
        raise ToolError(
            f"The query is over {MAX_QUERY_LENGTH} characters. Give a name or a few keywords."
        )
    request = _REQUEST.fullmatch(replace_surrogates(" ".join(query.split())))
    assert request
    name, topic, part = request["name"].strip(), request["topic"], int(request["part"] or 1)
    if not name:
        raise ToolError("The query is empty. Give a name or a few keywords.")
    match = find_page(wiki, name, f"{topic} {question}")
    if not (page := match.page) or not page.sentences:
        similar = "; ".join(list_similar_titles(match.hits, name))
        raise ToolError(
            f"No page matches {name!r}. Try just the name, or another spelling."
            + (similar and f" Other pages: {similar}.")
        )
    full_query = f"{name} {topic}".strip()
    text, *next_parts = _select_parts(page, full_query, question, budget, part)
    excerpts = {page: text}
    if part == 1 and not page.is_disambiguation:
        candidates = [*match.hits, *wiki.find_mentioned_pages(text)]
        related = find_related_page(page, f"{name} {text}", candidates, f"{full_query} {question}")
        # Once read, a hit may turn out to be empty, or a redirect to the first page.
        if (
            related
            and (related := wiki.load_page(related)).sentences
            and related.title != page.title
        ):
            excerpts[related] = _select_parts(related, full_query, question, budget // 2, 1)[0]
    lines = [
        "" if match.is_named else "No page has exactly that title. The closest is:",
        *(
            f"[{p.title}] {_DISAMBIGUATION_PREFIX * p.is_disambiguation}{text}"
            for p, text in excerpts.items()
        ),
        f"(More: {full_query} | part {part + 1})" if next_parts else "",
    ]
    sources = (Source(page.title, page.url, wiki.credit) for page in excerpts)
    passages = {page.url: text for page, text in excerpts.items()}
    return Sourced("\n".join(filter(None, lines)), *sources, passages=passages)


def _select_parts(page: Page, query: str, question: str, budget: int, part: int) -> list[str]:
    """Return excerpt number `part` of `page`, and the next one if it exists."""
    weights = dict.fromkeys(extract_terms(question, page.language), 1.0)
    weights |= dict.fromkeys(extract_terms(query, page.language), 2.0)
    for term in extract_terms(page.title, page.language):  # These match the whole page.
        weights.pop(term, None)
    passages = page.sentences
    if page.is_disambiguation:
        choices = [line for line in passages if not line.endswith(":")] or passages
        passages = tuple(f"{shorten_text(choice, 120).rstrip('.')};" for choice in choices)
    parts = build_excerpts(passages, weights, budget, page.language)
    if part <= len(passages) and (selected := list(islice(parts, part - 1, part + 1))):
        return selected
    raise ToolError(f"{page.title} has no part {part}.")


wikipedia = make_wikipedia()
