import io

import pytest
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from react_agent.readers import load_bytes
from react_agent.readers.pdf.layout import Character, arrange_lines


def draw_text(x, y, text, state=""):
    return f"q BT /F1 10 Tf {state} {x} {y} Td ({text}) Tj ET Q "


def read_page(operators, draw=lambda canvas: None):
    canvas = Canvas(io.BytesIO(), pagesize=(600, 800))
    draw(canvas)
    canvas.addLiteral(operators)
    return load_bytes("a", canvas.getpdfdata())


def draw_rows(*rows):
    return "".join(
        draw_text(x, 720 - 12 * index, text)
        for index, row in enumerate(rows)
        for x, text in row.items()
    )


FERRY = ["The ferry leaves the port", "at noon on each Friday."]
MUSEUM = ["The museum is kept shut", "all through the winter."]


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ("BT /F1 10 Tf 72 720 Td (Dose: 10) Tj /F1 6 Tf 4 Ts (6) Tj ET", "Dose: 10^6"),
        ("BT /F1 10 Tf 72 720 Td (H) Tj /F1 6 Tf -2 Ts (2) Tj /F1 10 Tf 0 Ts (O) Tj ET", "H_2O"),
        ("BT /F1 10 Tf 72 720 Td [(two) -280 (words)] TJ ET", "two words"),
        (draw_text(72, 720, "$30 $24") + "72 723 m 89 723 l S", "~~$30~~ $24"),
        (draw_text(72, 720, "underlined") + "72 719 m 120 719 l S", "underlined"),
        (
            draw_rows({72: "Name", 172: "Mon", 272: "Tue"}, {72: "Ann", 272: "8"}),
            "| Name | Mon | Tue |\n| Ann |  | 8 |",
        ),
        (
            draw_rows({72: "Day", 172: "Out", 272: "In"}, {72: "1", 250: "5"}, {72: "2", 350: "7"}),
            "| Day | Out | In |\n| 1 | 5 |  |\n| 2 |  | 7 |",
        ),
        (
            draw_rows(*({72: a, 320: b} for a, b in zip(FERRY, MUSEUM, strict=True))),
            f"| {FERRY[0]} | {MUSEUM[0]} |\n| {FERRY[1]} | {MUSEUM[1]} |",
        ),
        (
            draw_rows(*({72: a} for a in FERRY)) + draw_rows(*({320: b} for b in MUSEUM)),
            "\n".join(FERRY + MUSEUM),
        ),
        (draw_rows({72: "12", 87: "34"}) + "85 715 m 85 730 l S", "| 12 | 34 |"),
        (draw_rows({72: FERRY[0]}, {72: "at", 158.5: "noon"}), f"{FERRY[0]}\nat noon"),
        (
            draw_rows({72: "a", 172: "5"}, {72: "b", 272: "7"}),
            "| a | 5 |  |\n| b |  | 7 |",
        ),
        (draw_rows({72: "Hours"}, {172: "a", 272: "b"}), "Hours\n| a | b |"),
        ("BT /F1 10 Tf 72 720 Td (CO) Tj -5 Ts (2) Tj 0 Ts ( gas) Tj ET", "CO_2 gas"),
        (draw_text(72, 720, "Index . . . . . . . . 9"), "Index … 9"),
        (draw_rows({72: "1.", 100: "Mix"}, {100: "well"}), "1. Mix\nwell"),
        ("0 1 -1 0 800 0 cm " + draw_rows({72: "a", 172: "b"}, {172: "c"}), "| a | b |\n|  | c |"),
        (
            draw_text(72, 720, "shown")
            + draw_text(72, 700, "invisible", "3 Tr")
            + draw_text(72, 680, "white", "1 g")
            + draw_text(900, 660, "outside"),
            "shown",
        ),
        ("60 710 99 30 re f " + draw_text(72, 720, "white on black", "1 g"), "white on black"),
    ],
    ids=lambda value: "" if "Tf" in value else value[:20],
)
def test_meaning_is_preserved(operators, expected):
    document = read_page(operators)
    assert (document.text, document.caveat) == (f"[Page 1]\n{expected}\n", "")


def test_right_to_left_words_are_in_reading_order():
    glyphs = [
        ("א", 10, "space"),
        ("ב", 5, ""),
        ("7", 18, "space"),
        ("ג", 31, "space"),
        ("ד", 26, ""),
    ]
    characters = [Character(text, x, x + 5, 0, 10, False, before) for text, x, before in glyphs]
    assert list(arrange_lines(characters)) == ["גד 7 אב"]


def test_annotations_and_form_fields_follow_their_page():
    def draw(canvas):
        canvas.freeTextAnnotation("Moved to 9 June", "/F1 10 Tf", (72, 600, 200, 620))
        canvas.textAnnotation("Ask Bo", (72, 500, 90, 520))
        canvas.textAnnotation("hidden", (72, 500, 90, 520), F=2)
        canvas.acroForm.textfield(name="f1", tooltip="Name", value="Ada")
        canvas.acroForm.textfield(name="phone")
        canvas.acroForm.checkbox(name="insured", checked=True)

    assert read_page(draw_text(72, 720, "Due 1 May"), draw).text.splitlines()[1:] == [
        *("Due 1 May", "[note: Moved to 9 June]", "[note: Ask Bo]"),
        *("[form field Name: Ada]", "[form field insured: Yes]"),
    ]


@pytest.mark.parametrize(
    ("size", "state", "expected"),
    [
        ((600, 800), "", "are scans"),
        ((600, 800), "3 Tr", "are scans"),
        ((200, 200), "", "pictures"),
    ],
)
def test_scans_and_pictures_are_in_the_caveat(size, state, expected):
    document = read_page(
        draw_text(72, 720, "Scanned by Office 3", state),
        lambda canvas: canvas.drawInlineImage(Image.new("L", (2, 2)), 0, 0, *size),
    )
    assert "Scanned by Office 3" in document.text
    assert expected in document.caveat
