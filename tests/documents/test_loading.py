import io
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent import readers
from react_agent.documents import load, load_bytes
from react_agent.errors import ReactAgentError
from tests.support.mock_server import MockResponse
from tests.support.pdfs import pdf

PAGE = """<title>Prices</title><style>p {}</style><script>var x</script><!-- unseen -->
<h2>Notes</h2><div>Tea is <del>4</del> <b>3</b>&nbsp;€,
 or 10<sup>2</sup> for<br>all.</div><img alt="A cup">
<table><tr><th>Item<th>May<th>June<tr><td><p>Tea</p><td><td>7<tr><td colspan=2>All<td>9</table>
<pre>if x:
    y()</pre>"""


def build_zip(member, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(member, data)
    return file.getvalue()


def build_compound_file(stream_name):
    return bytes.fromhex("d0cf11e0a1b11ae1") + stream_name.encode("utf-16-le").ljust(64, b"\0")


def save_and_load(name, data):
    Path(name).write_bytes(data)
    return load(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_and_html_are_read_however_they_were_saved(encoding):
    assert save_and_load("a.txt", "Café: 3 €\r\n".encode(encoding)).text == "Café: 3 €\r\n"
    assert save_and_load("a.HTML", PAGE.encode(encoding)).text.splitlines() == [
        *("Prices", "## Notes", "Tea is ~~4~~ 3 €, or 10^2 for", "all.", "[image: A cup]"),
        *("| Item | May | June |", "| Tea |  | 7 |", "| All | | 9 |"),
        *("```", "if x:", "    y()", "```"),
    ]


def test_a_page_may_name_its_encoding_and_nest_deeply():
    page = f"<meta charset=shift_jis>{'<span>' * 5000}東京"
    assert save_and_load("a.html", page.encode("shift_jis")).text == "東京"


@pytest.mark.parametrize("password", [None, ""])  # an empty one only restricts printing and such
def test_a_pdf_has_page_numbers_and_names_the_pages_without_text(password):
    document = save_and_load("report", pdf("Café\nopens", "", "in May", password=password))
    assert document.text == "[Page 1]\nCafé\nopens\n\f[Page 2]\n\n\f[Page 3]\nin May\n"
    assert document.heading.endswith("were not read: 2)")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (pdf("", ""), "may be a scan"),
        (pdf("Hello", password="x"), "encrypted"),
        (pdf("Hello")[:200], "damaged"),
        (b"PK\3\4\0\0", "damaged"),
        (b"\x89PNG\0", "binary data"),
        (build_zip("ppt/presentation.xml", b""), "unsupported format"),
        (build_zip("word/document.xml", b"<"), "damaged"),
        (build_zip("word/document.xml", bytes(1001)), "unpacks to over"),
        (build_zip("xl/workbook.xml", bytes(1001)), "unpacks to over"),
        (build_compound_file("EncryptedPackage"), "encrypted"),
        (b" \n", "no text"),
        (b"x" * 2_000_001, "over 2 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_gets_one_line(data, reason, monkeypatch, capfd):
    monkeypatch.setattr(readers, "MAX_TEXT_BYTES", 2_000_000)
    monkeypatch.setattr(readers, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ReactAgentError, match=rf"^a\.pdf .*{reason}.*\.\Z"):
        save_and_load("a.pdf", data)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("source", "reason"), [("absent", "Check the path"), (".", "a directory")])
def test_a_path_that_is_no_file(source, reason):
    with pytest.raises(ReactAgentError, match=reason):
        load(source)


@given(st.integers(9, 600), st.binary(max_size=9))
def test_a_damaged_pdf_is_read_or_refused(offset, noise):
    data = pdf("Hello")
    try:
        assert load_bytes("a", data[:offset] + noise + data[offset + 9 :]).text.startswith(
            "[Page 1]"
        )
    except ReactAgentError as error:
        assert "\n" not in str(error)


def test_a_url_is_fetched_and_named_without_its_secrets(serve):
    pages = {
        "/old": MockResponse("", 302, {"Location": "/new"}),
        "/new": MockResponse("<p>Café</p>"),
    }
    server = serve(lambda received: pages.get(received.path, MockResponse("<p>Sorry</p>", 404)))
    document = load(server.url.replace("//", "//me:hunter2@") + "/old?token=hunter2")
    assert (document.name, document.text) == (f"{server.url}/old", "Café")
    assert server.received[0].query == {"token": "hunter2"}
    with pytest.raises(ReactAgentError, match="HTTP 404"):
        load(f"{server.url}/gone")


def test_what_was_typed_into_a_form_is_read():
    text = save_and_load("form.pdf", pdf("Name:", name="Ada", phone="")).text
    assert text.endswith("Name:\n[form field name: Ada]\n")


def test_an_old_word_file_is_reported_as_unread():
    document = load_bytes("a.doc", build_compound_file("WordDocument"))
    assert document.text == ""
    assert "was not read: save it as .docx" in document.caveat


@pytest.mark.parametrize(("name", "is_html"), [("stdin", True), ("a.xls", True), ("a.txt", False)])
def test_html_is_recognized_by_content_unless_the_suffix_names_other_text(name, is_html):
    source = "<!DOCTYPE html>\n<p>Tea"
    assert load_bytes(name, source.encode()).text == ("Tea" if is_html else source)
