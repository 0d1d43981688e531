"""Extract a PDF page's visible characters, pictures and annotations with PDFium."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2.raw as pdfium
from pypdfium2 import PdfObject, PdfPage

from react_agent.readers.pdf.layout import Character, Separator, arrange_lines

type _Box = tuple[float, float, float, float]  # left, bottom, right, top

_MAX_LINE_WIDTH = 2.5  # points
_MAX_BORDER_DISTANCE = 40
_MIN_FONT_SIZE = 1.0
_SCAN_FRACTION = 0.7  # of the page's area
_WHITE = [255, 255, 255]
_LINE_END_HYPHEN = 2  # PDFium's code for it
_HIDDEN_FLAGS = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW


class PageReader:
    def __init__(self, page: PdfPage) -> None:
        self._page, self._box = page, page.get_bbox()
        self._backgrounds: list[_Box] = []
        self._rules: dict[int, list[_Box]] = defaultdict(list)  # horizontal lines, by y
        self._borders: dict[int, list[_Box]] = defaultdict(list)  # vertical lines, by x
        self.picture_fraction = 0.0
        for item in page.get_objects():
            if item.type not in (pdfium.FPDF_PAGEOBJ_TEXT, pdfium.FPDF_PAGEOBJ_FORM):
                self._add_graphic(item)
        self.is_scan = self.picture_fraction >= _SCAN_FRACTION

    def _add_graphic(self, item: PdfObject) -> None:
        box, container = item.get_bounds(), item
        while container := container.container:
            box = container.get_matrix().on_rect(*box)
        if item.type == pdfium.FPDF_PAGEOBJ_IMAGE:
            self.picture_fraction += _get_area(box) / _get_area(self._box)
        if box[3] - box[1] <= _MAX_LINE_WIDTH:
            self._rules[round((box[1] + box[3]) / 2)].append(box)
        elif box[2] - box[0] <= _MAX_LINE_WIDTH:
            self._borders[round((box[0] + box[2]) / 2)].append(box)
        elif item.type != pdfium.FPDF_PAGEOBJ_PATH or _get_fill_color(item)[:3] != _WHITE:
            self._backgrounds.append(box)

    def read_text(self, form: Any) -> str:
        """Return the lines, then the annotations. `form` is the document's form handle, if any."""
        notes = list(dict.fromkeys(self._iter_annotations(form)))  # first: it adds to `_rules`
        directions: dict[int, list[Character]] = defaultdict(list)
        for degrees, character in self._iter_characters():
            directions[degrees].append(character)
        lines = [line for characters in directions.values() for line in arrange_lines(characters)]
        return "\n".join(lines + notes)

    def _iter_characters(self) -> Iterator[tuple[int, Character]]:
        """Yield each character's angle, and its position on axes that are rotated by that angle."""
        text_page = self._page.get_textpage()
        handle = text_page.raw
        separator: Separator = ""
        x, y, box, matrix = (
            ctypes.c_double(),
            ctypes.c_double(),
            pdfium.FS_RECTF(),
            pdfium.FS_MATRIX(),
        )
        previous_address, previous_center = None, 0.0
        for index in range(text_page.count_chars()):
            code = pdfium.FPDFText_GetUnicode(handle, index)
            text = "-" if code == _LINE_END_HYPHEN else chr(code or 0xFFFD)
            if text.isspace():
                if not pdfium.FPDFText_IsGenerated(handle, index):
                    separator = "space"
                elif text == " ":  # a generated line break also follows a superscript
                    separator = separator or "gap"
                continue
            item = pdfium.FPDFText_GetTextObject(handle, index)
            if not item:
                continue
            pdfium.FPDFText_GetCharOrigin(handle, index, x, y)
            address = ctypes.addressof(item.contents)
            if is_new_object := address != previous_address:
                previous_address = address
                pdfium.FPDFText_GetMatrix(handle, index, matrix)
                size = abs(pdfium.FPDFText_GetFontSize(handle, index)) * math.hypot(
                    matrix.c, matrix.d
                )
                angle = math.atan2(matrix.b, matrix.a)
                cos, sin = math.cos(angle), math.sin(angle)
                is_visible = size >= _MIN_FONT_SIZE and self._is_painted(item, x.value, y.value)
            pdfium.FPDFText_GetLooseCharBox(handle, index, box)
            center_x, center_y = (box.left + box.right) / 2, (box.bottom + box.top) / 2
            if is_visible and _contains(self._box, center_x, center_y):
                center = center_x * cos + center_y * sin
                radius = abs((box.right - box.left) * cos / 2) + abs(
                    (box.top - box.bottom) * sin / 2
                )
                baseline = y.value * cos - x.value * sin
                is_struck = not angle and self._is_struck(center, baseline, size)
                if (
                    is_new_object
                    and not angle
                    and self._has_border(previous_center, center, baseline)
                ):
                    separator = "border"
                position = center - radius, center + radius, baseline, size
                yield (
                    round(math.degrees(angle) / 15) % 24,
                    Character(text, *position, is_struck, separator),
                )
                separator, previous_center = "", center

    def _is_painted(self, item: Any, x: float, y: float) -> bool:
        mode = pdfium.FPDFTextObj_GetTextRenderMode(item)
        *color, alpha = _get_fill_color(item)
        if mode == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE or not alpha:
            return self.is_scan  # the text layer that OCR adds
        if mode == pdfium.FPDF_TEXTRENDERMODE_FILL and color == _WHITE:
            return any(_contains(box, x + 1, y + 1) for box in self._backgrounds)
        return True

    def _is_struck(self, x: float, baseline: float, size: float) -> bool:
        heights = range(math.ceil(baseline + 0.15 * size), int(baseline + 0.5 * min(size, 99)) + 1)
        return any(box[0] <= x <= box[2] for y in heights for box in self._rules.get(y, ()))

    def _has_border(self, left: float, right: float, baseline: float) -> bool:
        """Return whether a table's vertical line separates two nearby characters."""
        offsets = range(math.ceil(max(left, right - _MAX_BORDER_DISTANCE)), math.ceil(right))
        return any(
            box[1] <= baseline <= box[3] for i in offsets for box in self._borders.get(i, ())
        )

    def _iter_annotations(self, form: Any) -> Iterator[str]:
        for index in range(pdfium.FPDFPage_GetAnnotCount(self._page)):
            annotation = pdfium.FPDFPage_GetAnnot(self._page, index)
            try:
                if not pdfium.FPDFAnnot_GetFlags(annotation) & _HIDDEN_FLAGS:
                    yield from self._read_annotation(annotation, form)
            finally:
                pdfium.FPDFPage_CloseAnnot(annotation)

    def _read_annotation(self, annotation: Any, form: Any) -> Iterator[str]:
        subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
        if subtype == pdfium.FPDF_ANNOT_STRIKEOUT:
            quad = pdfium.FS_QUADPOINTSF()
            for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
                pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
                y = (quad.y1 + quad.y3) / 2
                self._rules[round(y)].append((quad.x1, y, quad.x2, y))
        if subtype == pdfium.FPDF_ANNOT_WIDGET:
            label = _read_string(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
            label = label or _read_string(pdfium.FPDFAnnot_GetFormFieldName, form, annotation)
            if value := _read_string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation):
                yield f"[form field {label}: {value}]"
        elif subtype not in (pdfium.FPDF_ANNOT_POPUP, pdfium.FPDF_ANNOT_LINK) and (
            text := _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            yield f"[note: {text}]"


def _read_string(function: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium function that fills a UTF-16 buffer: once for the size, then for the text."""
    buffer = (pdfium.FPDF_WCHAR * (function(*arguments, None, 0) // 2))()
    function(*arguments, buffer, ctypes.sizeof(buffer))
    return " ".join(bytes(buffer)[:-2].decode("utf-16-le", "replace").split())


def _get_fill_color(item: Any) -> list[int]:
    channels = [ctypes.c_uint(value) for value in (0, 0, 0, 255)]
    pdfium.FPDFPageObj_GetFillColor(item, *channels)
    return [channel.value for channel in channels]


def _get_area(box: _Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _contains(box: _Box, x: float, y: float) -> bool:
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]
