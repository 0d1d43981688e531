import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from react_agent import ToolError
from react_agent.documents import Document, attach
from react_agent.documents.index import PASSAGE_BYTES, DocumentIndex

FILLER = "plain filler line, and it tells us nothing\n" * 60


def search(text, query, **arguments):
    return DocumentIndex([Document("a", text)], 1800).read_document(query, **arguments)


@pytest.mark.parametrize(
    ("line", "queries"),
    [
        ("この電車は東京行きです。", ["東京", "電車", "京", "東京行きの電車はどれですか"]),
        ("ﾃﾞｰﾀはiPhone用です。", ["データ", "iphone", "ＩＰＨＯＮＥ"]),
        ("我的猫住在𠮷野家旁边。", ["猫", "𠮷野家", "旁边 猫", "猫叫什么"]),
        ("보증금은 서울에서 반환됩니다.", ["보증금", "서울", "보증금을", "금"]),
        ("รถไฟขบวนนี้ไปเชียงใหม่", ["เชียงใหม่", "ไป", "รถไฟไปไหน"]),
        ("ລົດໄຟໄປວຽງຈັນ", ["ວຽງຈັນ"]),
        ("Call IT on 4410.", ["IT", "What is the number for IT?", "4410", "I.T."]),
        ("The U.S. office is shut.", ["US", "U.S.", "Is the US open?"]),
        ("war\u00adranty ends in May.", ["warranty", "warranties", "warr\u200danty", "may"]),
        ("war\u2060ran\ufeffty and gua\u200brantee\u200bterms", ["warranty"]),
        ("first\u200bsecond", ["firstsecond", "second"]),
        ("The war-\nranty is long-\nlived.", ["warranty", "lived"]),
        (
            "The ﬁnal café in Łódź, Straße Œuvre",
            ["final", "cafe\u0301", "lodz", "STRASSE", "oeuvre"],
        ),
        ("Acme™ in İSTANBUL", ["acme", "istanbul"]),
        ("كَتَبَ שָׁלוֹם किराया", ["كتب", "שלום", "किराया"]),
        ("Die Kündigungsfrist. Договором", ["Kündigung", "договор"]),
        ("Ada was born there, and writes C++.", ["birth", "writing", "C++"]),
        ("Ask Will.", ["Will"]),
    ],
)
def test_query_finds_line(line, queries):
    for query in queries:
        result = search(f"{FILLER}{line}\n{FILLER}", query)
        assert line in result and "left out" not in result, query


@pytest.mark.parametrize("query", ["京都", "C#", "zebra", "*", '"', "terms: NEAR(x y)", "\u00ad"])
def test_absent_word_has_no_match(query):
    assert search(f"{FILLER}東京 C++", query).startswith("No passage matches")


@settings(max_examples=60, derandomize=True)
@given(st.text('"*^:(){}-+.#, \0\ud800aN東่') | st.text())
def test_query_is_never_fts_syntax(query):
    assert "Ada" in search("Ada keeps the keys.", f"keys NOT {query} AND")


def test_korean_word_is_found_with_another_particle():
    assert "30일" in search(f"보증금은 크다.\n{FILLER}보증금을 30일 안에 반환한다.", "보증금은")


def test_word_at_a_passage_boundary_is_found():
    assert "東京" in search("あ" * (PASSAGE_BYTES // 3 - 1) + "東京" + "あ" * 500, "東京")


def test_offsets_reach_every_match_once():
    text = "".join(f"Order {number} was refunded.\n{FILLER[:900]}\n" for number in range(100))
    numbers, offset = [], 0
    while True:
        result = search(text, "refunded", offset=offset)
        numbers += map(int, re.findall(r"Order (\d+)", result))
        if not (note := re.search(r'(\d+) more of 100 matching .* "offset": (\d+)', result)):
            break
        assert int(note[1]) == 100 - len(numbers)
        offset = int(note[2])
    assert sorted(numbers) == list(range(100))
    with pytest.raises(ToolError, match="from 0 to 99, got 100"):
        search(text, "refunded", offset=100)


def test_preview_prefers_rare_terms_and_covers_each_topic():
    boilerplate = "The tenant shall pay the landlord as the tenant and the landlord agree.\n\n" * 99
    clauses = ["A parrot costs $15.", *["Parking is extra."] * 9, "Bay 4 is for parking."]
    text = boilerplate.join(["", *(f"{clause}\n\n" for clause in clauses), ""])
    question = "What shall the tenant pay the landlord for a parrot, and for parking?"
    preview = attach(question, [Document("lease", text)], 600)[0]
    assert "A parrot costs $15." in preview and "Parking is extra." in preview


def test_adjacent_terms_outrank_scattered_ones():
    clauses = (
        f"Clause {a}.{b} costs {a * b}.\n{FILLER[:500]}\n" for a in range(9) for b in range(9)
    )
    index = DocumentIndex([Document("a", "".join(clauses))], PASSAGE_BYTES)
    assert "Clause 7.3 " in index.read_document("clause 7.3")


@pytest.mark.parametrize("heading", ["## Pets\n\n", "12. Pets\n", "PETS\r\n\r\n"])
def test_heading_stays_with_its_clause(heading):
    for length in range(0, PASSAGE_BYTES, 25):
        clause = f"{'Consent is needed in writing. ' * 20}The fee is $15.\n\n"
        text = f"{FILLER}{'x' * length}.\n\n{heading}{clause}{FILLER}"
        assert f"{heading}Consent is needed" in search(text, "pets")
        assert heading.strip() in search(text, "fee")
