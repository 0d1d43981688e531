"""Pages from a live wiki: one request to the MediaWiki Action API, then the pages' own HTML."""

import html
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from react_agent.errors import ReactAgentError, ToolUnavailableError
from react_agent.tools.builtin import web
from react_agent.tools.builtin.wiki.matching import (
    expand_sharp_signs,
    extract_keywords,
    extract_names,
    list_candidate_titles,
)
from react_agent.tools.builtin.wiki.pages import (
    MAX_PAGE_BYTES,
    Page,
    is_disambiguation_text,
    parse_html,
    quote_title,
    split_sentences,
)
from react_agent.tools.builtin.wiki.rate_limit import RateLimiter, wait_with_warning
from react_agent.utils.cache import Cache
from react_agent.utils.redaction import is_secret, register_url_secrets, strip_credentials
from react_agent.utils.text import shorten_text

ANONYMOUS_PER_MINUTE, IDENTIFIED_PER_MINUTE = 10, 200
PAGES_PER_SECOND = 15
MAX_RETRY_WAIT = 60.0
_WIKIMEDIA = tuple(
    f".{project}.org"
    for project in (
        *("wikipedia", "wikimedia", "wiktionary", "wikibooks", "wikiquote", "wikisource"),
        *("wikivoyage", "wikinews", "wikiversity", "wikidata", "mediawiki"),
    )
)
_CONTACT = re.compile(r"\S@\S+\.\w|https?://\S|\bUser:\S")  # Wikimedia counts only these.
_TRANSIENT_ERROR_CODES = {"maxlag", "ratelimited", "cirrussearch-too-busy-error"}
_INVALID_TITLE_CHARACTERS = set(
    "|#<>[]{}"
)  # "|" would split a title, and "C#" would be a section of "C".
_MAX_TITLES = 20  # One request returns no more extracts than this.
_QUERY_PARAMETERS = {
    "action": "query",
    "format": "json",
    "formatversion": 2,
    "meta": "siteinfo",
    "prop": "extracts|pageprops",
    "exintro": 1,
    "explaintext": 1,
    "ppprop": "disambiguation",
    "redirects": 1,
    "pslimit": 5,
    "srwhat": "text",
    "srlimit": 10,
    "srprop": "snippet|redirecttitle",
    "srqdprofile": "perfield_builder_relaxed",
}
_response_cache = Cache("lookups")
_api_limiter, _page_limiter = RateLimiter("wikimedia api", 60), RateLimiter("wikimedia pages", 1)
_request_lock = threading.Lock()


class MediaWiki:
    def __init__(self, api_url: str, contact: str = "") -> None:
        self._api_url, self._contact = api_url, contact
        register_url_secrets(api_url)
        self._public_url = strip_credentials(api_url)  # for sources and cache keys
        try:
            host = urlsplit(self._public_url).hostname or ""
            is_valid = bool(host) and urlsplit(api_url).hostname == host
        except ValueError:  # its message may quote the password
            is_valid = False
        if not is_valid:
            raise ReactAgentError(
                f"The wiki URL {self._public_url} is not valid. "
                "Check its host, and percent-encode any / ? # [ ] in its password."
            )
        # Users may have different read permissions, and a query parameter may select the wiki.
        parts = urlsplit(api_url)
        query = [pair for pair in parse_qsl(parts.query) if not is_secret(*pair)]
        self._cache_scope = f"{self._public_url} {parts.password and parts.username} {query}"
        self._is_wikimedia = host.endswith(_WIKIMEDIA)
        self._name = f"Wikipedia ({host})"
        self.credit = "Wikipedia, CC BY-SA" if host.endswith(".wikipedia.org") else ""

    def search_pages(self, query: str) -> list[Page]:
        titles = [
            title
            for title in list_candidate_titles(query)
            if not _INVALID_TITLE_CHARACTERS & set(title)
        ]
        # In capitals, OR and NOT would be operators.
        search = expand_sharp_signs(" ".join(extract_keywords(query))).lower()[:300]
        params = _QUERY_PARAMETERS | {
            "titles": "|".join(titles[:_MAX_TITLES]),
            # An empty search is an error, and a title such as "!!!" has no words.
            "list": "prefixsearch|search" if search else "prefixsearch",
            "srsearch": search,
            # A full-text search may omit title matches.
            "pssearch": [*extract_names(query), expand_sharp_signs(query)][0],
        }
        key = f"{self._cache_scope} {params}"
        if (payload := _response_cache.get(key)) is None:
            _response_cache.put(key, payload := self._query_api(params))
        try:
            return list(self._parse_pages(payload.get("query", {})))
        except LookupError, TypeError, AttributeError:
            raise ToolUnavailableError(
                f"{self._name} did not answer as MediaWiki does. Check its address."
            ) from None

    def find_mentioned_pages(self, text: str) -> list[Page]:
        return []

    def load_page(self, page: Page) -> Page:
        """Extracts omit infoboxes and tables, so the page is read from its HTML."""
        # Request the configured host, even if the wiki's links name another.
        path = "/" + urlsplit(page.url)._replace(scheme="", netloc="").geturl().lstrip("/")
        key = f"{self._cache_scope} {path}"
        if (cached := _response_cache.get(key)) is None:
            response = self._fetch_with_retry(
                urljoin(self._api_url, path), {}, _page_limiter, PAGES_PER_SECOND
            )
            if response.status != 200:
                raise self._build_http_error(response)
            parsed = parse_html(page.title, page.url, response.body[:MAX_PAGE_BYTES])
            _response_cache.put(
                key, cached := [parsed.title, parsed.sentences, parsed.is_disambiguation]
            )
        title, sentences, is_disambiguation = cached
        return replace(
            page,
            title=title,
            sentences=tuple(sentences),
            is_disambiguation=page.is_disambiguation or is_disambiguation,
            redirect_titles=page.titles,
        )

    def _parse_pages(self, payload: dict[str, Any]) -> Iterator[Page]:
        site = payload.get("general", {})

        def build_page(
            title: str, text: str, redirects: list[str], is_marked: bool = False
        ) -> Page:
            path = site.get("articlepath", "/wiki/$1").replace("$1", quote_title(title))
            url = urljoin(self._public_url, strip_credentials(site.get("server", "")) + path)
            sentences = tuple(split_sentences(text))
            is_disambiguation = is_marked or is_disambiguation_text(sentences)
            return Page(
                title, url, sentences, is_disambiguation, tuple(redirects), site.get("lang", "en")
            )

        for entry in payload.get("pages", []):
            if not (entry.get("missing") or entry.get("invalid") or entry.get("ns")):
                redirects = [
                    r["from"] for r in payload.get("redirects", []) if r["to"] == entry["title"]
                ]
                is_marked = "disambiguation" in entry.get("pageprops", {})
                yield build_page(entry["title"], entry.get("extract", ""), redirects, is_marked)
        for hit in [*payload.get("search", []), *payload.get("prefixsearch", [])]:
            if hit.get("ns"):
                continue
            snippet = html.unescape(re.sub(r"<[^<>]*>", "", hit.get("snippet", "")))
            yield build_page(hit["title"], snippet, [*filter(None, [hit.get("redirecttitle")])])

    def _query_api(self, params: dict[str, Any]) -> dict[str, Any]:
        limit = IDENTIFIED_PER_MINUTE if _CONTACT.search(self._contact) else ANONYMOUS_PER_MINUTE
        response = self._fetch_with_retry(self._api_url, params, _api_limiter, limit)
        if response.status in (403, 429):
            raise self._build_http_error(response)
        payload = response.parse_json()
        if error := payload.get("error"):
            info = error.get("info", error) if isinstance(error, dict) else error
            raise ToolUnavailableError(f"{self._name} reported: {shorten_text(str(info))}")
        return payload

    def _fetch_with_retry(
        self, url: str, params: dict[str, Any], limiter: RateLimiter, limit: int
    ) -> web.Response:
        """Send a GET request, and retry it up to twice if it is rate-limited."""
        headers = {"User-Agent": web.build_user_agent(self._contact)}
        for retries_left in (2, 1, 0):
            if self._is_wikimedia:
                limiter.acquire_slot(limit)
            with _request_lock:
                response = web.get(self._name, url, params, headers)
            code = response.headers.get("mediawiki-api-error")
            retry_after = response.headers.get("retry-after", "")
            seconds = float(retry_after) if retry_after.isdecimal() else 2.0
            is_busy = response.status == 429 or code in _TRANSIENT_ERROR_CODES
            if not (is_busy and retries_left and seconds <= MAX_RETRY_WAIT):
                break
            wait_with_warning(seconds)
        return response

    def _build_http_error(self, response: web.Response) -> ToolUnavailableError:
        hint = "Set REACT_AGENT_CONTACT to your email or web address, or try later."
        return ToolUnavailableError(
            f"{self._name} refused the request (HTTP {response.status}). "
            + (hint if response.status in (403, 429) else "Try later.")
        )
