"""The content of a file, a web page or piped input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from react_agent.readers.tables import Table


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    caveat: str = ""  # what was not read, such as scanned pages
    has_pages: bool = False  # if so, each page but the last ends with a form feed
    tables: tuple[Table, ...] = ()  # of a delimited file or a workbook; `text` has the same data

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Restore a Document from `dataclasses.asdict`, after a round trip through JSON."""
        tables = tuple(map(Table.from_dict, fields.get("tables", ())))
        return cls(**{**fields, "tables": tables})

    @cached_property
    def size(self) -> int:
        return len(self.text.encode(errors="replace"))

    @property
    def heading(self) -> str:
        return f"Document {self.name}" + f" ({self.caveat})" * bool(self.caveat)
