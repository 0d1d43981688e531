"""Read the visible sheets of an .xlsx, .xls or .ods file as tables.

calamine gives the values. What it omits about their display is taken from the file's XML.
"""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import PurePath
from xml.etree import ElementTree
from zipfile import ZipFile

import python_calamine as calamine

from react_agent.errors import ReactAgentError
from react_agent.readers.tables.columns import Cell, round_float
from react_agent.readers.tables.layout import Row, check_size, iter_tables
from react_agent.readers.tables.table import Table

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_ODS_DISPLAY = re.compile(rb"rows-spanned|table:visibility|table:formula|<text:p>0\d+<")
_RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_XLSX_HIDDEN = re.compile(rb'<(?:row|col) [^<>]*hidden="(?:1|true)"')
_XLSX_UNCOMPUTED = re.compile(rb"(?:</f>|<f\b[^<>]*/>)\s*(?:<v\s*/>|<v></v>)?\s*</c>")
_XLSX_STYLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^<>]* s="(\d+)"')
_CODE_FORMAT = re.compile(r"00[-0 ]{0,30}")


@dataclass
class _Display:
    """How a sheet shows its values. Ranges are of rows, then of columns."""

    merges: list[tuple[slice, int]] = field(default_factory=list)
    code_formats: list[tuple[slice, slice, str]] = field(default_factory=list)  # such as "000-00"
    has_hidden_cells: bool = False
    uncomputed_count: int = 0

    def iter_warnings(self) -> Iterator[str]:
        if self.has_hidden_cells:
            yield "The sheet's hidden or filtered rows and columns are included."
        if self.uncomputed_count:
            yield (
                f"{self.uncomputed_count} formula cells in the sheet have no stored value, and "
                "are NULL. Saving it in a spreadsheet program computes them."
            )


def read_workbook(name: str, data: bytes) -> tuple[Table, ...]:
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError:
        raise ReactAgentError(f"{name} has a password. Save a copy without it.") from None
    displays, is_ods = defaultdict[str, _Display](_Display), False
    if data.startswith(b"PK"):
        with ZipFile(io.BytesIO(data)) as archive:
            is_ods = "content.xml" in archive.namelist()
            displays.update(_inspect_ods(archive) if is_ods else _inspect_xlsx(archive))
    grids: dict[str, list[Row]] = {}
    for metadata in workbook.sheets_metadata:
        is_worksheet = metadata.typ == calamine.SheetTypeEnum.WorkSheet
        if is_worksheet and metadata.visible == calamine.SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=not is_ods)
            check_size(name, sheet.total_height, sheet.total_width)
            for (top, left), (bottom, _) in [] if is_ods else sheet.merged_cell_ranges:
                displays[sheet.name].merges.append((slice(top, bottom + 1), left))
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            grid = [list(map(_convert_cell, row)) for row in rows]
            if any(cell != "" for row in grid for cell in row):
                grids[sheet.name] = grid
    if not grids:
        raise ReactAgentError(f"{name} has no values on a visible sheet. Check the file.")
    tables: list[Table] = []
    for sheet_name, grid in grids.items():
        _apply_display(grid, display := displays[sheet_name])
        label = PurePath(name).stem[:30] + f" {sheet_name}" * (len(grids) > 1)
        for table in iter_tables(label, grid):
            tables.append(replace(table, warnings=(*table.warnings, *display.iter_warnings())))
    return tuple(tables)


def _convert_cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return round_float(value) if math.isfinite(value) else ""
    return value.value if isinstance(value, calamine.CellError) else str(value).strip()


def _apply_display(grid: list[Row], display: _Display) -> None:
    for rows, columns, code_format in display.code_formats:
        for row in grid[rows]:
            row[columns] = [_format_code(cell, code_format) for cell in row[columns]]
    # A label or a date repeats in each row that it spans. A number must count only once.
    for rows, column in display.merges:
        first, *others = grid[rows] or [[]]
        if column < len(first) and isinstance(first[column], str):
            for row in others:
                row[column] = first[column]


def _format_code(cell: Cell, code_format: str) -> Cell:
    """Return a whole number as `code_format` shows it: 7 with "000" is "007"."""
    digit_count = code_format.count("0")
    if not isinstance(cell, Decimal) or not re.fullmatch(r"\d+", digits := f"{cell:f}"):
        return cell
    if len(digits) > digit_count:
        return digits
    return code_format.replace("0", "{}").format(*digits.zfill(digit_count))


def _inspect_xlsx(archive: ZipFile) -> Iterator[tuple[str, _Display]]:
    paths = {path.removeprefix("xl/"): path for path in archive.namelist()}

    def find_elements(path: str, query: str) -> list[ElementTree.Element]:
        xml = archive.read(paths[path]) if path in paths else b"<absent/>"
        return ElementTree.fromstring(xml).findall(query)

    formats = {
        element.get("numFmtId"): code_format
        for element in find_elements("styles.xml", "{*}numFmts/*")
        if _CODE_FORMAT.fullmatch(
            code_format := re.sub(r'[\\"]', "", element.get("formatCode", ""))
        )
    }
    styles = enumerate(find_elements("styles.xml", "{*}cellXfs/*"))
    style_formats = {index: formats.get(style.get("numFmtId"), "") for index, style in styles}
    targets = {
        e.get("Id"): e.attrib["Target"] for e in find_elements("_rels/workbook.xml.rels", "*")
    }
    for sheet in find_elements("workbook.xml", "{*}sheets/*"):
        target = targets.get(sheet.get(_RELATIONSHIP_ID), "").lstrip("/").removeprefix("xl/")
        xml = archive.read(paths[target]) if target in paths else b""
        display = _Display(has_hidden_cells=b"hidden=" in xml and bool(_XLSX_HIDDEN.search(xml)))
        if b"<f" in xml:  # t="str" marks a formula whose stored value is text, which may be empty
            formulas = re.sub(rb'(?s)t="str".*?</c>', b"", xml)
            display.uncomputed_count = len(_XLSX_UNCOMPUTED.findall(formulas))
        for match in _XLSX_STYLED_CELL.finditer(xml) if formats else ():
            if code_format := style_formats.get(int(match[3]), ""):
                row = int(match[2])
                column = sum((letter - 64) * 26**i for i, letter in enumerate(match[1][::-1]))
                display.code_formats.append(
                    (slice(row - 1, row), slice(column - 1, column), code_format)
                )
        yield sheet.attrib["name"], display


def _inspect_ods(archive: ZipFile) -> Iterator[tuple[str, _Display]]:
    if not _ODS_DISPLAY.search(xml := archive.read("content.xml")):
        return  # parsing costs far more than searching
    for sheet in ElementTree.fromstring(xml).iter(f"{_ODS}table"):
        visibilities = {element.get(f"{_ODS}visibility") for element in sheet.iter()}
        display, top = _Display(has_hidden_cells=bool(visibilities & {"collapse", "filter"})), 0
        for row in sheet.iter(f"{_ODS}table-row"):
            bottom, left = top + int(row.get(f"{_ODS}number-rows-repeated", 1)), 0
            for cell in row:
                right = left + int(cell.get(f"{_ODS}number-columns-repeated", 1))
                if (span := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                    display.merges.append((slice(top, top + span), left))
                if re.fullmatch(r"0\d+", text := cell.findtext("{*}p", "")):
                    cells = slice(top, bottom), slice(left, right)
                    display.code_formats.append((*cells, "0" * len(text)))
                if cell.get(f"{_ODS}formula") and not cell.get(_ODS_VALUE_TYPE):
                    display.uncomputed_count += 1
                left = right
            top = bottom
        yield sheet.get(f"{_ODS}name", ""), display
