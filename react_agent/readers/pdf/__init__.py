"""Convert a PDF to text, page by page."""

import threading
from contextlib import closing
from pathlib import PurePath

import pypdfium2

from react_agent.errors import ReactAgentError
from react_agent.readers.document import Document
from react_agent.readers.pdf.page import PageReader
from react_agent.utils.progress import track_progress
from react_agent.utils.text import replace_surrogates, shorten_text

MAX_PAGES = 2000
_MIN_PICTURE_FRACTION = 0.02  # of the page's area; logos and icons are smaller

_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents


def read_pdf(name: str, data: bytes) -> Document:
    activity = f"Loading {shorten_text(PurePath(name).name, 20)}"
    texts: list[str] = []
    unread_pages: dict[str, list[str]] = {}  # page numbers, by reason
    with _pdfium_lock, closing(_open_pdf(name, data)) as pdf:
        if len(pdf) > MAX_PAGES:
            raise ReactAgentError(f"{name} has over {MAX_PAGES:,} pages. Give only those you need.")
        pdf.init_forms()
        for index in track_progress(range(len(pdf)), activity, "pages"):
            with closing(pdf[index]) as page:
                reader = PageReader(page)
                texts.append(text := reader.read_text(pdf.formenv))
            if reason := _describe_unread_content(reader, text):
                unread_pages.setdefault(reason, []).append(str(index + 1))
        attachment_count = pdf.count_attachments()
    if not any(texts):
        raise ReactAgentError(f"{name} has no text, so it may be a scan. Run OCR on it first.")
    text = "\f".join(f"[Page {number}]\n{text}\n" for number, text in enumerate(texts, 1))
    caveats = [
        f"{key}: {shorten_text(', '.join(pages), 80)}" for key, pages in unread_pages.items()
    ]
    if attachment_count:
        caveats.append(f"{attachment_count} attached file(s) were not read")
    return Document(name, replace_surrogates(text), "; ".join(caveats), has_pages=True)


def _open_pdf(name: str, data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise ReactAgentError(f"{name} is encrypted. Save a copy without a password.") from None
        raise


def _describe_unread_content(reader: PageReader, text: str) -> str:
    if not text:
        return "these pages are blank or scanned, and were not read"
    if reader.is_scan:
        return "these pages are scans or pictures, and were not read except for their text layer"
    if reader.picture_fraction >= _MIN_PICTURE_FRACTION:
        return "the pictures on these pages were not read"
    return ""
