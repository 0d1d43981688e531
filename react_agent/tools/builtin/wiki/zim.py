"""Pages from an offline Kiwix ZIM file."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

from react_agent.errors import ReactAgentError, ToolUnavailableError, require_extra
from react_agent.tools.builtin.wiki.matching import (
    expand_sharp_signs,
    extract_keywords,
    extract_names,
    list_candidate_titles,
)
from react_agent.tools.builtin.wiki.pages import MAX_PAGE_BYTES, Page, parse_html, quote_title

_MAX_HITS = 8


class ZimFile:
    def __init__(self, path: Path) -> None:
        if sys.version_info >= (3, 15) and not find_spec("libzim"):
            raise ReactAgentError(
                "Reading a ZIM file needs libzim, which has no build for Python 3.15 or later. "
                "Install react-agent with its 'offline' extra on Python 3.14."
            )
        with require_extra("offline", "Reading a ZIM file"):
            from libzim.reader import Archive
        if not path.is_file():
            raise ReactAgentError(f"There is no file {path}. Give --wiki a ZIM file or an API URL.")
        self._path = path
        self._lock = threading.Lock()  # libzim's search is not thread-safe
        self._get_page = lru_cache(maxsize=512)(self._read_page)
        try:
            self._archive = Archive(path)
            self._link_prefix = self._get_link_prefix()
            self._language = self._get_metadata("Language").partition(",")[0] or "en"
            self.credit = "Wikipedia, CC BY-SA" if "wikipedia.org" in self._link_prefix else ""
        except RuntimeError as error:
            raise ReactAgentError(self._describe_corruption(error)) from error

    def search_pages(self, query: str) -> list[Page]:
        with self._lock_archive():
            keywords = extract_keywords(query)
            paths = self._search_index(keywords)
            subsets: list[Sequence[str]] = [*map(extract_keywords, extract_names(query))]
            if keywords and not paths:  # The index requires every word, so retry with one fewer.
                subsets += combinations(keywords, len(keywords) - 1)
            paths += (path for subset in subsets for path in self._search_index(subset))
            return self._load_pages(query, paths)

    def find_mentioned_pages(self, text: str) -> list[Page]:
        with self._lock_archive():
            return self._load_pages(text, [])

    def load_page(self, page: Page) -> Page:
        return page

    def _load_pages(self, text: str, paths: list[str]) -> list[Page]:
        """Return the pages whose titles occur in `text`, then those at `paths`."""
        titles = filter(self._archive.has_entry_by_title, list_candidate_titles(text))
        title_paths = [self._archive.get_entry_by_title(title).path for title in titles]
        return [*filter(None, map(self._get_page, dict.fromkeys(title_paths + paths)))]

    def _search_index(self, words: Sequence[str]) -> list[str]:
        from libzim.search import Query, Searcher
        from libzim.suggestion import SuggestionSearcher

        paths: list[str] = []
        phrase = " ".join(words)
        for text in filter(None, dict.fromkeys((phrase, expand_sharp_signs(phrase)))):
            paths += SuggestionSearcher(self._archive).suggest(text).getResults(0, _MAX_HITS // 2)
            if self._archive.has_fulltext_index:
                paths += (
                    Searcher(self._archive).search(Query().set_query(text)).getResults(0, _MAX_HITS)
                )
        return paths

    def _read_page(self, path: str) -> Page | None:
        entry = self._archive.get_entry_by_path(path)
        item = entry.get_item()  # This follows redirects.
        if not item.mimetype.startswith("text/html"):
            return None
        url = self._link_prefix + quote_title(item.path.removeprefix("A/"))
        page = parse_html(item.title, url, bytes(item.content[:MAX_PAGE_BYTES]))
        page = replace(page, redirect_titles=(entry.title,), language=self._language)
        return page if page.sentences else None

    def _get_link_prefix(self) -> str:
        """Return the URL prefix of a page: the live site, if the metadata names one."""
        if "." in (source := self._get_metadata("Source")):
            return f"https://{source.split('://')[-1].split('/')[0]}/wiki/"
        project, language, *_ = [*self._get_metadata("Name").split("_"), ""]
        if project == "wikipedia" and language:
            return f"https://{language}.wikipedia.org/wiki/"
        return f"{self._path.resolve().as_uri()}#"

    def _get_metadata(self, key: str) -> str:
        exists = key in self._archive.metadata_keys
        return self._archive.get_metadata(key).decode(errors="replace") if exists else ""

    @contextmanager
    def _lock_archive(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (RuntimeError, KeyError) as error:
            raise ToolUnavailableError(self._describe_corruption(error)) from error

    def _describe_corruption(self, error: Exception) -> str:
        return f"{self._path.name} is damaged or not a ZIM file ({error}). Download it again."
