import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent import ToolError
from react_agent.documents import Document, attach, build_attachment, load_bytes
from react_agent.documents.index import DocumentIndex
from react_agent.events import Observation
from tests.support.mock_server import MockResponse, make_call
from tests.support.pdfs import pdf

FILLER = "".join(f"The committee noted item {number} and went on.\n" for number in range(40))
MINUTES = Document(
    "minutes",
    f"Board minutes\n{FILLER * 20}The rocket launches on 9 May.\n"
    f"{FILLER * 20}Ada keeps the keys.\n{FILLER * 20}",
)


def test_short_documents_join_the_question_whole(tmp_path):
    (path := tmp_path / "a.md").write_text("```\ncode\n```\n")
    question, tools = attach("Why?", [path, path, Document("piped", "b")])
    assert question == (
        f"Document {path}:\n````\n```\ncode\n```\n````\n\nDocument piped:\n```\nb\n```\n\nWhy?"
    )
    assert tools == []
    assert attach("Why?", []) == ("Why?", [])


def test_a_long_document_gives_its_best_passages_and_the_model_reads_on(agent):
    question, tools = attach("When is the launch?", [MINUTES, Document("note", FILLER)], 600)
    assert all(text in question for text in ("9 May", "Board minutes", "too long", FILLER))
    assert "Ada" not in question and len(question) < 3300 + len(FILLER)
    script = (
        make_call("read_document", query="Who has the key?"),
        make_call("read_document", part=1),
        "Ada.",
    )
    found, first = agent(*script, tools=tools).run(question).only(Observation)
    assert "Ada keeps the keys." in found.text and len(found.text) < 600
    assert first.text.startswith("[minutes, part 1 of ") and "Board minutes" in first.text


def test_the_size_follows_the_budget_and_counts_bytes():
    assert (
        attach("?", [MINUTES], 10_000)[1] == attach("?", [Document("a", "a" * 7000)], 600)[1] == []
    )
    assert attach("?", [Document("a", "語" * 7000)], 600)[1]
    many = [Document(str(number), FILLER) for number in range(30)]
    assert len(attach("?", many, 600)[0]) < 13_000


def test_indexed_document_stays_readable_with_a_larger_budget():
    indexed = build_attachment("?", [MINUTES], 600).indexed
    attachment = build_attachment("Who?", [], 10_000, indexed)
    assert attachment.question == "Who?"
    assert "Ada keeps the keys." in attachment.tools[0]("keys")


@given(
    st.lists(st.sampled_from(["word ", "語" * 99, "\n", ". ", "\r\n\r\n", "é" * 301]), min_size=1)
)
def test_the_parts_join_to_the_whole(pieces):
    index = DocumentIndex([Document("a", text := "".join(pieces))], 900)
    last = int(index.contents.rstrip(".").split()[-1])
    parts = [index.read_document(part=n + 1).partition("\n")[2] for n in range(last)]
    assert "".join(parts) == text
    assert max(len(part.encode()) for part in parts) <= 900
    with pytest.raises(ToolError, match=f"from 1 to {last}"):
        index.read_document(part=last + 1)


def test_a_passage_of_a_pdf_names_its_page():
    report = load_bytes("r.pdf", pdf(*[FILLER] * 6, f"{FILLER}Ada keeps the keys.", FILLER))
    [read] = attach("?", [report], 600)[1]
    assert read("keys").startswith("[r.pdf, page 7, part ")


def test_the_model_cannot_make_it_fetch_or_open_anything(serve, tmp_path):
    server = serve(lambda _: MockResponse("hunter2"))
    (secret := tmp_path / "secret").write_text("hunter2")
    [read] = attach("?", [Document("a", f"{server.url} {secret} " + "x " * 9000)], 600)[1]
    assert "hunter2" not in read(server.url) + read(str(secret))
    assert server.received == []
    assert read("zebra").startswith("No passage matches")


def test_a_key_in_a_document_is_masked(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    assert "hf_0123456789" not in attach("?", [Document("a", "hf_0123456789")])[0]


def test_reader_caveat_reaches_the_model_and_every_later_run(agent):
    question, _ = attach("Why?", [Document("a.pdf", "Text", caveat="page 2 is a scan")])
    assert "page 2 is a scan" in question
    conversation = agent("Because.", "Yes.").conversation()
    assert conversation.run(question).caveats == ["a.pdf: page 2 is a scan."]
    assert conversation.run("Sure?").caveats == ["a.pdf: page 2 is a scan."]


def test_one_caveat_counts_what_the_model_saw_until_it_has_read_everything(agent):
    document = Document("a", "\f".join([FILLER] * 5), has_pages=True)
    question, tools = attach("?", [document, Document("b", "short")], 600)
    part_count = int(re.search(r"parts 1 to (\d+)", question)[1])
    calls = [make_call("read_document", part=part + 1) for part in range(part_count)]
    script = "No.", calls[-1], calls[-1], "No.", *calls, "Yes."
    conversation = agent(*script, tools=tools).conversation()
    pattern = rf"The model saw (\d+)% of a \([\d,]+ of {document.size:,} bytes\)\."
    [first], [second] = conversation.run(question).caveats, conversation.run("More?").caveats
    assert 20 < int(re.fullmatch(pattern, first)[1]) < int(re.fullmatch(pattern, second)[1]) < 60
    assert conversation.run("All?").caveats == []
    # The tool keeps no state, so another conversation starts again.
    assert agent("No.", tools=tools).run(question).caveats == [first]


def test_documents_with_one_name_get_distinct_names(agent):
    question, _ = attach("?", [MINUTES, Document("minutes", "short")], 600)
    assert "Document minutes (2):" in question
    [caveat] = agent("No.").run(question).caveats
    assert " of minutes (" in caveat


@pytest.mark.parametrize("line_count", [50, 100, 150, 1000])
def test_documents_fit_the_context(line_count):
    documents = [Document("a", "A line of twenty-five b.\n" * line_count), MINUTES]
    question, [read] = attach("?", documents, 2000, context_tokens=4096)
    assert len(question) < 4096 + 500 and len(read(part=1)) < 1500


def make_sales(name="sales.csv", row_count=200, footer=""):
    rows = "".join(f"order {number},{number}\n" for number in range(row_count))
    return load_bytes(name, f"item,amount\n{rows}{footer}".encode())


def test_answer_over_a_long_table_has_a_caveat_unless_its_run_queried(agent):
    question, tools = attach("Total?", [make_sales()])
    assert [tool.name for tool in tools] == ["query_table"] and "order 150" not in question
    call = make_call("query_table", sql="SELECT sum(amount) FROM sales")
    conversation = agent(call, "19900.", "200.", tools=tools).conversation()
    run = conversation.run(question)
    assert "19900" in run.only(Observation)[0].text and run.caveats == []
    assert conversation.run("And the maximum?").caveats == [
        "Table sales: the answer is not based on a query of its 200 rows."
    ]


def test_small_table_has_only_its_warnings_as_caveats(agent):
    assert agent("4").run(attach("?", [make_sales(row_count=5)])[0]).caveats == []
    [caveat] = agent("10").run(attach("?", [make_sales(row_count=5, footer="Total,10")])[0]).caveats
    assert caveat.startswith("Table sales: ") and "total" in caveat.lower()


def test_later_table_with_the_same_name_does_not_replace_an_earlier_one():
    indexed = build_attachment("?", [make_sales("a/sales.csv")], 600).indexed
    attachment = build_attachment("?", [make_sales("b/sales.csv", 30), MINUTES], 600, indexed)
    assert "Table sales_2, 30 rows" in attachment.question
    read, query = attachment.tools
    assert "200 | 30" in query("SELECT count(*), (SELECT count(*) FROM sales_2) FROM sales")
    assert "Ada" in read("keys")
