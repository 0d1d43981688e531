"""Small real PDF files."""

import io

from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, StreamObject, TextStringObject


def _build_dictionary(**items):
    values = {k: NameObject(f"/{v}") if type(v) is str else v for k, v in items.items()}
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})


def pdf(*pages, password=None, **fields):
    """Build a PDF. Each of `pages` is text without parentheses; "" simulates a scanned page."""
    writer = PdfWriter()
    font = _build_dictionary(
        Type="Font", Subtype="Type1", BaseFont="Times", Encoding="WinAnsiEncoding"
    )
    for text in pages:
        page, content = writer.add_blank_page(595, 842), StreamObject()
        page[NameObject("/Resources")] = _build_dictionary(Font=_build_dictionary(F=font))
        lines = "".join(f"({line}) Tj T* " for line in text.splitlines())
        content.set_data(f"BT /F 10 Tf 12 TL 50 800 Td {lines}ET".encode("cp1252"))
        page.replace_contents(content)
    if fields:
        texts = (map(TextStringObject, field) for field in fields.items())
        widgets = (
            _build_dictionary(Subtype="Widget", FT="Tx", T=name, V=value) for name, value in texts
        )
        references = ArrayObject(
            writer.add_annotation(0, widget).indirect_reference for widget in widgets
        )
        writer.root_object[NameObject("/AcroForm")] = _build_dictionary(Fields=references)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()
