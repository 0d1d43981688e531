import io

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from react_agent.errors import ReactAgentError
from react_agent.readers import load_bytes


def read_document(document):
    document.save(file := io.BytesIO())
    return load_bytes("a", file.getvalue())


def append_xml(parent, xml):
    parent.extend(parse_xml(f"<w:body {nsdecls('w', 'm')}>{xml}</w:body>"))


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


RAISED = '<w:vertAlign w:val="superscript"/>'
HALF = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (build_run("10") + build_run("1", RAISED) + build_run("2", RAISED), "10^12"),
        (
            build_run("$30 ", "<w:strike/>") + build_run("$24", '<w:strike w:val="0"/>'),
            "~~$30~~ $24",
        ),
        (build_run("Open") + build_run(" never", "<w:vanish/>"), "Open"),
        (
            f"<w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{build_run(60)}</w:ins>",
            "~~30~~[inserted: 60]",
        ),
        (f"<w:moveFrom>{build_run('a')}</w:moveFrom><w:moveTo>{build_run('a')}</w:moveTo>", "a"),
        (build_run("1") + f"<m:oMath>{HALF}</m:oMath>" + build_run("cups"), "1 1/2 cups"),
        (f"<w:sdt><w:sdtContent>{build_run('Ada')}</w:sdtContent></w:sdt>", "Ada"),
        ("<w:r><w:instrText>PAGE</w:instrText></w:r>" + build_run(3), "3"),
        (
            build_run(5) + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + build_run("g"),
            "5μg",
        ),
    ],
    ids=lambda value: "" if "<" in value else value,
)
def test_meaning_is_preserved(xml, expected):
    document = docx.Document()
    append_xml(document.add_paragraph()._p, xml)
    assert read_document(document).text == expected + "\n"


def test_clause_numbers_continue_across_paragraphs_and_restart_when_overridden():
    document = docx.Document()
    formats = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
    levels = "".join(
        f'<w:lvl w:ilvl="{index}"><w:start w:val="1"/><w:numFmt w:val="{number_format}"/>'
        f'<w:lvlText w:val="{template}"/></w:lvl>'
        for index, (number_format, template) in enumerate(formats)
    )
    append_xml(
        document.part.numbering_part.element,
        f'<w:abstractNum w:abstractNumId="50">{levels}</w:abstractNum>'
        '<w:num w:numId="51"><w:abstractNumId w:val="50"/></w:num>'
        '<w:num w:numId="52"><w:abstractNumId w:val="50"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>',
    )
    for list_id, level in [*((51, level) for level in (0, 1, 2, 2, 1, 0, 1)), (52, 0), (52, 0)]:
        numbering = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'
        append_xml(document.add_paragraph()._p, f"<w:pPr>{numbering}</w:pPr>{build_run('x')}")
        document.add_paragraph("x")
    labels = read_document(document).text.replace("x", "").split()
    assert labels == ["1.", "1.1", "(a)", "(b)", "1.2", "2.", "2.1", "1.", "2."]


def test_styles_tables_comments_headers_and_pictures():
    document = docx.Document()
    document.add_heading("Terms")
    document.add_comment(document.add_paragraph("Pay", "List Number").runs, "Too soon", "Bo")
    document.styles["Quote"].font.hidden = True
    document.add_paragraph("hidden by its style", "Quote")
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "Mon"
    table.cell(0, 1).merge(table.cell(0, 2)).text = "Art"
    table.cell(1, 2).text = "Gym"
    Image.new("L", (2, 2)).save(picture := io.BytesIO(), "PNG")
    document.add_picture(picture)
    document.sections[0].header.paragraphs[0].text = "Draft 2"
    actual = read_document(document)
    assert actual.text.splitlines() == [
        *("# Terms", "1. Pay [comment by Bo: Too soon]", "| Mon | Art |  |", "| Mon |  | Gym |"),
        *("[image]", "[header: Draft 2]"),
    ]
    assert actual.caveat.startswith("1 picture")


docx.Document().save(EMPTY_FILE := io.BytesIO())


@given(st.integers(4, len(EMPTY_FILE.getvalue())), st.binary(max_size=9))
def test_damaged_or_empty_file_raises_one_line(offset, noise):
    data = EMPTY_FILE.getvalue()
    with pytest.raises(ReactAgentError, match=r"\Aa [^\n]*\.\Z"):
        load_bytes("a", data[:offset] + noise + data[offset + 9 :])
