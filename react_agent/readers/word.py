"""Convert a Word document (.docx) to text.

python-docx opens the package. Its `text` properties omit list numbers, tracked insertions, notes
and formulas, and include hidden runs, so the text is taken from its XML elements.
"""

import io
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal

from docx.opc.package import OpcPackage
from docx.opc.part import Part, XmlPart
from docx.oxml.ns import nsmap
from docx.oxml.parser import parse_xml

from react_agent.readers.document import Document
from react_agent.readers.notation import (
    MAX_REPEATED_LENGTH,
    TextStyle,
    apply_style,
    describe_pictures,
    format_formula,
    format_list_number,
    format_row,
    join_fractions,
)
from react_agent.utils.progress import track_progress
from react_agent.utils.text import shorten_text

type _Element = Any  # lxml is untyped

_W = f"{{{nsmap['w']}}}"
_MAX_COLUMNS = 63  # Word's limit
_MAX_STYLE_DEPTH = 20  # basedOn may form a cycle
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# The Symbol and Wingdings characters that carry meaning, by the low byte of their code.
_SYMBOLS = {
    "Symbol": dict(zip(b"m\xa3\xb3\xb1\xb0\xb4\xb9\xbb-WD", "μ≤≥±°×≠≈-ΩΔ", strict=True)),
    "Wingdings": dict(zip(b"\xfb\xfc\xfd\xfe\xa8o", "✗✓☒☑☐☐", strict=True)),
}
_LIST_TYPES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_FORMULAS = {"f": "mfrac", "sSup": "msup", "sSub": "msub", "sSubSup": "msubsup"}
_NOTE_TYPES = ("footnote", "endnote", "comment")
_ALIGNMENTS: dict[str, TextStyle] = {"superscript": "superscript", "subscript": "subscript"}


def read_word(name: str, data: bytes) -> Document:
    main_part = OpcPackage.open(io.BytesIO(data)).main_document_part
    parts: dict[str, list[_Element]] = {}
    for relationship in main_part.rels.values():
        part_type = relationship.reltype.rpartition("/")[2]
        if part_type.removesuffix("s") in (*_NOTE_TYPES, "header", "footer", "style", "numbering"):
            parts.setdefault(part_type, []).append(_get_root(relationship.target_part))
    renderer = _Renderer(parts)
    sections = [renderer.render(_get_root(main_part))]
    for part_type in ("header", "footer"):
        texts = dict.fromkeys(renderer.render(root).strip() for root in parts.get(part_type, []))
        sections += [f"[{part_type}: {text}]\n" for text in texts if text]
    return Document(name, "".join(sections), describe_pictures(renderer.picture_count))


def _get_root(part: Part) -> _Element:
    return part.element if isinstance(part, XmlPart) else parse_xml(part.blob)


def _get_value(element: _Element, *path: str) -> str | None:
    """Return the `val` at `path` below `element`, "" if it has none, or None if it is absent."""
    child = None if element is None else element.find("/".join(_W + tag for tag in path))
    return None if child is None else str(child.get(_W + "val", ""))


def _get_tag(element: _Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _iter_parts(parent: _Element, tag: str) -> Iterator[_Element]:
    """Yield a table's rows or a row's cells, also in content controls, but no nested table's."""
    return (e for e in parent.iter(_W + tag) if next(e.iterancestors(parent.tag)) is parent)


def _is_enabled(value: str | None) -> bool:
    return value not in (None, "0", "false", "off")


class _Renderer:
    def __init__(self, parts: dict[str, list[_Element]]) -> None:
        self.picture_count = 0
        self._definitions = {  # styles, lists and notes, by tag and id
            (_get_tag(child), child.get(_W + key)): child
            for part_type in ("styles", "numbering", "footnotes", "endnotes", "comments")
            for root in parts.get(part_type, [])
            for child in root
            for key in ("styleId", "numId", "abstractNumId", "id")
            if child.get(_W + key)
        }
        self._counters: dict[str | None, dict[int, int]] = {}  # by abstract list, then by level
        self._started_levels: set[tuple[str | None, int]] = set()

    def render(self, element: _Element) -> str:
        match tag := _get_tag(element):
            case "t" | "delText":
                return element.text or ""
            case "p":
                return self._render_paragraph(element)
            case "body":
                blocks = track_progress(element.findall("{*}*"), "Reading the text", "paragraphs")
                return "".join(map(self.render, blocks))
            case "tbl":
                return "".join(format_row(row) + "\n" for row in self._iter_rows(element))
            case "del" if element.tag.startswith(_W):
                return apply_style(self._render_children(element), "strikethrough")
            case "ins" if text := self._render_children(element):
                return f"[inserted: {text}]"
            case "footnoteReference" | "endnoteReference" | "commentReference":
                note_type = tag.removesuffix("Reference")
                note = self._definitions.pop((note_type, element.get(_W + "id")), None)
                if note is None:
                    return ""
                author = f" by {author}" if (author := note.get(_W + "author")) else ""
                return f" [{note_type}{author}: {' '.join(self.render(note).split())}]"
            case "txbxContent":
                return "\n" + self._render_children(element)
            case "checkBox":
                checked = _get_value(element, "checked")
                state = _get_value(element, "default") if checked is None else checked
                return "[x]" if _is_enabled(state) else "[ ]"
            case "sym":
                code = int(element.get(_W + "char"), 16) & 0xFF
                return _SYMBOLS.get(element.get(_W + "font"), {}).get(code, "\ufffd")
            case "blip" | "imagedata" | "chart" | "relIds" | "altChunk":
                self.picture_count += 1
                return "[image]"
            case "AlternateContent":  # each child is the same content
                return self.render(element[0])
            case "moveFrom":
                return ""
            case _ if element.tag.startswith(f"{{{nsmap['m']}}}") and not tag.endswith("Pr"):
                return self._render_formula(element)
        return "" if tag.endswith("Pr") else _CHARACTERS.get(tag) or self._render_children(element)

    def _render_children(self, element: _Element) -> str:
        """Word splits text into runs anywhere, so adjacent runs of one style are joined first."""
        groups = groupby(element.iterchildren("{*}*"), self._get_run_style)
        return "".join(
            apply_style("".join(map(self.render, children)), style)
            for style, children in groups
            if style != "hidden"
        )

    def _get_run_style(self, run: _Element) -> TextStyle | Literal["hidden"] | None:
        if run.tag != _W + "r":
            return None
        paragraph = next(run.iterancestors(_W + "p"), None)
        properties: dict[str, str] = {}
        for source in [*self._iter_styled(run, "r"), *self._iter_styled(paragraph, "p")]:
            for child in source.iterfind(f"{_W}rPr/*"):
                properties.setdefault(_get_tag(child), child.get(_W + "val", ""))
        if _is_enabled(properties.get("vanish")):
            return "hidden"
        if _is_enabled(properties.get("strike")) or _is_enabled(properties.get("dstrike")):
            return "strikethrough"
        if run.find(_W + "t") is None:  # a note's reference mark is also raised
            return None
        return _ALIGNMENTS.get(properties.get("vertAlign", ""))

    def _iter_styled(self, element: _Element, prefix: str) -> Iterator[_Element]:
        """Yield a run (`prefix` "r") or paragraph ("p"), then the styles that it inherits."""
        style_id = _get_value(element, f"{prefix}Pr", f"{prefix}Style")
        for _ in range(_MAX_STYLE_DEPTH):
            if element is None:
                return
            yield element
            element = self._definitions.get(("style", style_id))
            style_id = _get_value(element, "basedOn")

    def _get_paragraph_property(self, paragraph: _Element, *path: str) -> str | None:
        values = (_get_value(source, "pPr", *path) for source in self._iter_styled(paragraph, "p"))
        return next((value for value in values if value is not None), None)

    def _render_paragraph(self, paragraph: _Element) -> str:
        text = join_fractions(self._render_children(paragraph)).strip()
        if not text and _is_enabled(_get_value(paragraph, "pPr", "rPr", "vanish")):
            return ""
        is_removed = any(
            _get_value(paragraph, "pPr", "rPr", tag) is not None for tag in ("del", "moveFrom")
        )
        label = "" if is_removed else self._advance_list(paragraph)
        level = int(self._get_paragraph_property(paragraph, "outlineLvl") or 9)
        heading = "#" * (level + 1) if level in range(9) else ""
        return " ".join(filter(None, [heading, label, text])) + "\n" if text else ""

    def _advance_list(self, paragraph: _Element) -> str:
        """Count `paragraph` in its list, and return its label, such as "4.2" or "(b)"."""
        list_id = self._get_paragraph_property(paragraph, "numPr", "numId")
        if (instance := self._definitions.get(("num", list_id))) is None:
            return ""
        abstract_id = _get_value(instance, "abstractNumId")
        abstract = self._definitions.get(("abstractNum", abstract_id))
        if style_id := _get_value(abstract, "numStyleLink"):
            linked_id = _get_value(
                self._definitions.get(("style", style_id)), "pPr", "numPr", "numId"
            )
            abstract_id = _get_value(self._definitions.get(("num", linked_id)), "abstractNumId")
            abstract = self._definitions.get(("abstractNum", abstract_id))
        levels = {
            int(level.get(_W + "ilvl")): level
            for source in (abstract, instance)
            if source is not None
            for level in source.iter(_W + "lvl")
        }
        index = int(self._get_paragraph_property(paragraph, "numPr", "ilvl") or 0)
        previous = self._counters.get(abstract_id, {})
        counters = self._counters[abstract_id] = {
            i: previous.get(i, int(_get_value(level, "start") or 0))
            for i, level in levels.items()
            if i <= index
        }
        if index not in counters:
            return ""
        counters[index] += index in previous
        override = instance.find(f"{_W}lvlOverride[@{_W}ilvl='{index}']")
        start = _get_value(override, "startOverride")
        if start and (list_id, index) not in self._started_levels:
            counters[index] = int(start)
        self._started_levels.add((list_id, index))
        if _get_value(levels[index], "numFmt") == "bullet":
            return "  " * index + "-"

        def format_counter(match: re.Match[str]) -> str:
            i = int(match[1]) - 1
            is_decimal = _is_enabled(_get_value(levels[index], "isLgl"))
            number_format = "" if is_decimal else _get_value(levels.get(i), "numFmt") or ""
            label = format_list_number(counters.get(i, 1), _LIST_TYPES.get(number_format, "1"))
            return label.zfill(2) if number_format == "decimalZero" else label

        return re.sub(r"%(\d)", format_counter, _get_value(levels[index], "lvlText") or "")

    def _iter_rows(self, table: _Element) -> Iterator[list[str]]:
        above: dict[int, str] = {}
        for row in _iter_parts(table, "tr"):
            cells = [""] * min(int(_get_value(row, "trPr", "gridBefore") or 0), _MAX_COLUMNS)
            for cell in _iter_parts(row, "tc"):
                text = self.render(cell).strip().replace("\n", "; ")
                if _get_value(cell, "tcPr", "vMerge") in ("", "continue"):
                    text = shorten_text(above.get(len(cells), ""), MAX_REPEATED_LENGTH)
                span = min(int(_get_value(cell, "tcPr", "gridSpan") or 1), _MAX_COLUMNS)
                cells += [text, *[""] * (span - 1)]
            above = dict(enumerate(cells))
            yield cells

    def _render_formula(self, element: _Element) -> str:
        operands = [self.render(child) for child in element if not _get_tag(child).endswith("Pr")]
        symbols = {
            _get_tag(child): child.get(f"{{{nsmap['m']}}}val")
            for child in element.iterfind("*/*")
            if _get_tag(child) in ("chr", "begChr", "endChr", "sepChr")
        }
        match tag := _get_tag(element):
            case "rad" if operands[0]:
                return format_formula("mroot", operands[::-1])
            case "rad":
                return format_formula("msqrt", operands)
            case "nary":
                limits = format_formula("msubsup", [symbols.get("chr", "∫"), *operands[:2]])
                return limits + "".join(operands[2:])
            case "d":
                content = symbols.get("sepChr", "|").join(operands)
                return f"{symbols.get('begChr', '(')}{content}{symbols.get('endChr', ')')}"
            case "m" | "mr" | "eqArr":
                return f"[{', '.join(operands)}]"
        return format_formula(_FORMULAS[tag], operands) if tag in _FORMULAS else "".join(operands)
