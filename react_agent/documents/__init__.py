"""Ask about files, web pages and piped text. Long text is searched, and tables are queried."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from react_agent.documents.index import PASSAGE_BYTES, DocumentIndex
from react_agent.documents.loading import load
from react_agent.documents.tables import (
    build_query_tool,
    describe_tables,
    is_shown_whole,
    mask_table,
)
from react_agent.history import QuestionText
from react_agent.models.profiles import DEFAULT_PROFILE
from react_agent.readers import Document, load_bytes
from react_agent.readers.tables.table import Table, deduplicate_names
from react_agent.retrieval.excerpts import Excerpt
from react_agent.tools.definition import Tool
from react_agent.utils.redaction import mask_secrets
from react_agent.utils.text import build_fence

__all__ = ["Document", "attach", "load", "load_bytes"]

# Sizes, as multiples of the profile's lookup budget, and their maximums in bytes.
_WHOLE_FACTOR, _MAX_WHOLE_BYTES = 12, 150_000
_PART_FACTOR, _MAX_PART_BYTES = 3, 6000


@dataclass(frozen=True)
class Attachment:
    question: str
    tools: list[Tool]
    indexed: list[Document]  # the documents that `tools` read, with secrets masked


def attach(
    question: str,
    sources: Iterable[str | Path | Document],
    budget: int = DEFAULT_PROFILE.lookup_budget,
    context_tokens: int = 0,
) -> tuple[str, list[Tool]]:
    """Return the question with its documents, and the tools for long documents and tables.

    A source is a path, a URL or a Document. `budget` is the model's `profile.lookup_budget`, and
    `context_tokens` is its context size, or 0 if that is unknown.
    """
    documents = [s if isinstance(s, Document) else load(s) for s in dict.fromkeys(sources)]
    attachment = build_attachment(question, documents, budget, context_tokens=context_tokens)
    return attachment.question, attachment.tools


def build_attachment(
    question: str,
    documents: Sequence[Document],
    budget: int,
    indexed: Sequence[Document] = (),
    context_tokens: int = 0,
) -> Attachment:
    """Like `attach`, in a conversation whose previous questions left `indexed` to the tools.

    Those stay readable whatever the `budget`, and come first so that part numbers do not shift.
    """
    documents = list(_rename_duplicates(_prepare_documents(documents, indexed), indexed))
    # One byte per token fills about a third of the context, beside the examples and the results.
    total_bytes = context_tokens or 2 * _MAX_WHOLE_BYTES
    whole_bytes = min(_WHOLE_FACTOR * budget, _MAX_WHOLE_BYTES, total_bytes)
    part_bytes = max(min(_PART_FACTOR * budget, _MAX_PART_BYTES, total_bytes // 3), PASSAGE_BYTES)
    preview_bytes = part_bytes * 3 // 2
    if sum(document.size for document in documents) > whole_bytes:
        whole_bytes = min(whole_bytes, total_bytes - preview_bytes)
    oversized = _find_oversized_documents(documents, whole_bytes)

    whole = [document for document in documents if document not in oversized]
    sections = [_quote_text(document.heading, document.text) for document in whole]
    excerpts = [Excerpt(d.name, d.size, ((0, d.size),) * (d in whole), d.caveat) for d in documents]
    excerpts += (_build_table_excerpt(table) for table in _list_tables(documents))
    described = [replace(document, text="") for document in whole if document.tables]
    tools, indexed = [], list(dict.fromkeys([*indexed, *oversized, *described]))
    if searchable := [document for document in indexed if document.text]:
        index = DocumentIndex(searchable, part_bytes)
        tools.append(Tool(index.read_document, read_only=True))
    if oversized:
        preview = index.build_preview(question, preview_bytes)
        excerpts += preview.excerpts
        sections += [
            _quote_text(f"{index.contents}\nOnly some passages fit here", preview),
            f'For the rest, call {tools[0].name} with {{"query": "keywords"}} or {{"part": 2}}. '
            "If your answer needs parts that you have not read, say so.",
        ]
    if tables := _list_tables(indexed):
        tools.append(build_query_tool(tables))
    text = "\n\n".join(filter(None, [*sections, question]))
    names = [document.name for document in documents]
    return Attachment(QuestionText(text, names, excerpts, question), tools, indexed)


def _prepare_documents(
    documents: Sequence[Document], indexed: Sequence[Document]
) -> Iterator[Document]:
    """Mask secrets, give each table a unique name, and replace a table's text by a description."""
    previous_tables = _list_tables(indexed)
    names = deduplicate_names(table.name for table in previous_tables + _list_tables(documents))
    new_names = iter(names[len(previous_tables) :])
    for document in documents:
        tables = tuple(replace(mask_table(t), name=next(new_names)) for t in document.tables)
        text = describe_tables(tables) if tables else document.text
        yield replace(document, text=mask_secrets(text), tables=tables)


def _list_tables(documents: Iterable[Document]) -> list[Table]:
    return [table for document in documents for table in document.tables]


def _build_table_excerpt(table: Table) -> Excerpt:
    row_count = 0 if is_shown_whole(table) else table.row_count
    return Excerpt(f"Table {table.name}", caveat=" ".join(table.warnings), row_count=row_count)


def _rename_duplicates(
    documents: Iterable[Document], indexed: Sequence[Document]
) -> Iterator[Document]:
    """Labels and caveats identify a document by its name, so a second `stdin` is `stdin (2)`."""
    by_name = {document.name: document for document in indexed}
    for document in documents:
        names = chain([document.name], (f"{document.name} ({number})" for number in count(2)))
        versions = (replace(document, name=name) for name in names)
        yield next(d for d in versions if by_name.setdefault(d.name, d) == d)


def _find_oversized_documents(documents: list[Document], max_bytes: int) -> list[Document]:
    """Return those left when the shortest have filled `max_bytes`, which tracks tokens."""
    oversized = []
    for document in sorted(documents, key=lambda document: document.size):
        if (max_bytes := max_bytes - document.size) < 0:
            oversized.append(document)
    return [document for document in documents if document in oversized]


def _quote_text(heading: str, text: str) -> str:
    """Return `text` in a fence that it cannot close."""
    fence = build_fence(text)
    return "\n".join([f"{heading}:", fence, text.removesuffix("\n"), fence])
