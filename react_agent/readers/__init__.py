"""Identify the format of a file's bytes, and convert them to a Document.

Each reader is imported on first use, with its library.
"""

import io
import re
import zipfile
from pathlib import PurePath

from react_agent.errors import ReactAgentError
from react_agent.readers.document import Document
from react_agent.readers.tables import read_delimited, render_tables
from react_agent.utils.progress import report_progress
from react_agent.utils.text import decode_text, is_binary, shorten_text

__all__ = ["MAX_FILE_BYTES", "Document", "is_convertible", "load_bytes"]

MAX_TEXT_BYTES = 20_000_000
MAX_FILE_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_WORD_XML_BYTES = 50_000_000  # its parsed tree is many times larger

_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1024}%PDF-\d")
_ZIP = b"PK\3\4"
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # the container of .doc, .xls and encrypted Office files
_HTML_START = re.compile(
    r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.*?-->\s*+)*+<(?:!doctype html|html|head|body|table)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_SUFFIXES = {  # by media type
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
}
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_SNIFFED_SUFFIXES = ("", ".xls", ".doc")  # web applications export HTML under these names


def is_convertible(data: bytes) -> bool:
    """Return whether `data` starts like a PDF or an Office file."""
    return data.startswith((_ZIP, _OLE)) or bool(
        _PDF.match(data) or (_PDF.search(data[:1024]) and is_binary(data))  # after a stray header
    )


def load_bytes(name: str, data: bytes, media_type: str = "", charset: str = "") -> Document:
    """Convert `data`, or raise ReactAgentError with one line that gives the cause.

    Only the format of text depends on `media_type` or, failing that, on the suffix of `name`.
    """
    if len(data) > (limit := MAX_FILE_BYTES if is_convertible(data) else MAX_TEXT_BYTES):
        raise ReactAgentError(f"{name} is over {limit // 10**6} MB. Give only the part you need.")
    report_progress(f"Loading {shorten_text(PurePath(name).name, 50)}")
    if not is_convertible(data):
        suffix = _SUFFIXES.get(media_type) or PurePath(name).suffix.lower()
        return _read_text(name, data, suffix, charset)
    try:
        return _read_binary(name, data)
    except ReactAgentError, ImportError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        reason = shorten_text(str(error), 80)
        raise ReactAgentError(f"{name} is damaged ({reason}). Save or export it again.") from None


def _read_binary(name: str, data: bytes) -> Document:
    if data.startswith(_ZIP):
        return _read_archive(name, data)
    if data.startswith(_OLE):
        return _read_compound_file(name, data)
    from react_agent.readers.pdf import read_pdf

    return read_pdf(name, data)


def _read_archive(name: str, data: bytes) -> Document:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for pattern, limit in (("", MAX_UNPACKED_BYTES), (r"word/.*\.xml", MAX_WORD_XML_BYTES)):
            members = (m for m in archive.infolist() if re.match(pattern, m.filename))
            if sum(member.file_size for member in members) > limit:
                raise ReactAgentError(
                    f"{name} unpacks to over {limit // 10**6} MB. Give only the part you need."
                )
        directories = {path.partition("/")[0] for path in archive.namelist()}
        media_type = archive.open("mimetype").read(100) if "mimetype" in directories else b""
    if "xl" in directories or b"spreadsheet" in media_type:
        return _read_workbook(name, data)
    if "word" not in directories:
        raise _build_format_error(name)
    from react_agent.readers.word import read_word

    return _require_text(read_word(name, data), "If it holds scans, run OCR on them first.")


def _read_compound_file(name: str, data: bytes) -> Document:
    def has_stream(stream_name: str) -> bool:  # a directory entry pads its name with zeros
        return f"{stream_name}\0".encode("utf-16-le") in data

    if has_stream("EncryptedPackage"):
        raise ReactAgentError(f"{name} is encrypted. Save a copy without a password.")
    if has_stream("WordDocument"):
        return Document(
            name, "", "it is in the old .doc format, and was not read: save it as .docx"
        )
    if has_stream("Workbook") or has_stream("Book"):
        return _read_workbook(name, data)
    raise _build_format_error(name)


def _read_workbook(name: str, data: bytes) -> Document:
    from react_agent.readers.tables.workbook import read_workbook

    tables = read_workbook(name, data)
    return Document(name, render_tables(tables), tables=tables)


def _read_text(name: str, data: bytes, suffix: str, charset: str) -> Document:
    if is_binary(data):
        raise _build_format_error(name)
    text = decode_text(data, charset)
    if suffix != ".txt" and text.startswith("{\\rtf"):
        raise ReactAgentError(f"{name} is RTF, which is not supported. Save it as .docx or PDF.")
    if suffix in (".xls", ".doc") and "<?mso-application" in text[:200]:
        raise ReactAgentError(f"{name} is Office 2003 XML. Save it as {suffix}x.")
    if suffix in _HTML_SUFFIXES or (suffix in _SNIFFED_SUFFIXES and _HTML_START.match(text)):
        from react_agent.readers.webpage import read_html

        declares_encoding = not charset and b"charset" in data[:1024].lower()
        document = read_html(name, data if declares_encoding else text, suffix == ".xls")
        return _require_text(document, "If scripts draw the page, print it to a PDF.")
    tables = read_delimited(name, text, suffix in (".csv", ".tsv")) if text.strip() else ()
    return _require_text(Document(name, text, tables=tables), "Check the file.")


def _require_text(document: Document, advice: str) -> Document:
    if not document.text.strip():
        raise ReactAgentError(f"{document.name} has no text. {advice}")
    return document


def _build_format_error(name: str) -> ReactAgentError:
    return ReactAgentError(
        f"{name} has binary data in an unsupported format. "
        "Export it as text, HTML, PDF, .docx or .xlsx."
    )
