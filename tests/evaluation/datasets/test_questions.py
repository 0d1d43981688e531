import csv
import json
from collections import Counter
from pathlib import Path

import pytest

from react_agent import ReactAgentError
from react_agent.evaluation import Case, read_questions
from react_agent.evaluation.datasets import BUNDLED


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        (
            "q.jsonl",
            '\n{"question": "Où, ça?", "answer": 1234.5, "aliases": ["x", "y"]}\r\n\n',
            "utf-8-sig",
        ),
        (
            "q.json",
            '[\n {"_id": 1, "question": "Où, ça?",\n"answer": ["1234.5", "x", "y"]}]',
            "utf-8",
        ),
        (
            "q.json",
            '{"data": [{"Question": "Où, ça?", "answer": "2*3\\n#### 1234.5", "aliases": "x|y"}]}',
            "utf-8",
        ),
        (
            "q.csv",
            'Title,,\r\n,,\r\n Question ,ANSWER,aliases,\r\n"Où, ça?",1234.5,x|y,\r\n,,\r\n',
            "cp1252",
        ),
        ("q.csv", 'sep=;\nquestion;answer;aliases\nOù, ça?;1.234,5;"x;y"\n', "utf-8"),
        ("q.txt", "question\tanswer\taliases\rOù, ça?\t1 234,5\t['x', 'y']\r", "utf-16"),
    ],
)
def test_encodings_and_layouts_give_same_case(name, text, encoding):
    Path(name).write_bytes(text.encode(encoding))
    assert read_questions(name) == [Case("1", "Où, ça?", "1234.5", ("x", "y"))]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.jsonl", '{"question": "a", "answer": "b"}\n\n{"question": "a"}', "line 3: the answer"),
        (
            "q.jsonl",
            '{"question": "a", "answer": "b"}\n{"question": ',
            "line 2: this is not valid JSON",
        ),
        ("q.json", '[{"question": "a", "answer": "b"},\n 4]', "line 2: a row must"),
        ("q.csv", 'question,answer\n"a\nb",c\n,d', "line 4: the question"),
        ("q.csv", "question,answer\nOne, two?,3", "line 2: there are more cells"),
        ("q.csv", 'question,answer\n"a,b\nc,d', "line 2: this is not valid CSV"),
        ("q.csv", "id,question,answer\n1,a,b\n1,c,d", "line 3: the id"),
        ("q.csv", "question;answer\na;1.234", "line 2: 1.234 could be"),
        ("q.csv", "a?,b", "no header row"),
        ("q.jsonl", "", "no questions"),
        ("q.csv", "question,answers\na,['Lima' 'Reyes']", "line 2: .* is not a valid list"),
        ("q.csv", "question,A,B,target\nWhich?,Sun,Mars,B", "'A' and 'target' could both"),
        ("q.csv", "Q#,Prompt,Expected\n1,Capital?,Lima", "'Q#' and 'Prompt' could both"),
        ("q.csv", "Q#,Text,Expected\n1,Capital?,Lima", "'Q#' holds numbers"),
        ("q.csv", "question,answer,answer\na,b,c", "line 1: two columns are named 'answer'"),
        ("q.jsonl", '{"prompt": "a", "input": "b", "answer": "c"}', "'prompt' and 'input'"),
        ("q.jsonl", '{"question": "a", "choices": ["b"], "answer": "A"}', "column 'choices'"),
        ("q.csv", "question,Option A,Option B,answer\na,b,c,A", "column 'Option A'"),
        ("q.tsv", 'question\tanswer\n"To be\ta\nIn cm, 12"\tb', "line 2: a quoted cell spans"),
        ("q.csv", "question;answer\na;1.234 €", "line 2: 1.234 € could be"),
    ],
)
def test_invalid_row_error_names_line_and_cause(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(ReactAgentError, match=message):
        read_questions(name)


def test_tsv_quotes_are_text_unless_the_file_is_validly_quoted():
    questions = ['"To be, by whom?', "Capital of Peru?", '12" in cm?', '"Hamlet" is by whom?']
    Path("q.tsv").write_text("question\tanswer\n" + "".join(f"{text}\ta\n" for text in questions))
    assert [case.question for case in read_questions("q.tsv")] == questions
    with Path("q.tsv").open("w", newline="") as file:
        rows = [["question", "answer"], *([f"{text}\nWhy?", "a"] for text in questions)]
        csv.writer(file, delimiter="\t").writerows(rows)
    assert [case.question for case in read_questions("q.tsv")] == [row[0] for row in rows[1:]]


@pytest.mark.parametrize(
    ("cell", "accepted"),
    [
        ("['Lima', 'Ciudad de los Reyes']", ["Lima", "Ciudad de los Reyes"]),
        ('["Lima"]', ["Lima"]),
        ("[0, 1]", ["0", "1"]),
    ],
)
def test_answer_cell_with_list_of_strings_is_parsed(cell, accepted):
    with Path("q.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["question", "answers"], ["a", cell]])
    assert read_questions("q.csv")[0].accepted == accepted


def test_bracketed_numbers_under_singular_heading_are_one_answer():
    Path("q.csv").write_text('question,answer\na,"[0, 1]"')
    assert read_questions("q.csv")[0].accepted == ["[0, 1]"]


def test_bundled_questions_cover_five_sets():
    sets = ("lookup", "arithmetic", "both", "no tool", "calls")
    assert Counter(case.set for case in read_questions(BUNDLED)) == dict.fromkeys(sets, 5)


CALLS = [{"tool": "refund", "arguments": {"amount": 49.99, "note": {"$optional": 'é, "x"'}}}]


@pytest.mark.parametrize("serialize", [json.dumps, repr, lambda calls: json.dumps(calls[0])])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_expected_calls_in_table_cell(serialize, delimiter):
    with Path("q.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [["Question", "Expected calls", "answer"], ["a", serialize(CALLS)], ["b", "[]"]]
        csv.writer(file, delimiter=delimiter).writerows([*rows, ["c", "", "yes"]])
    assert [case.expected_calls for case in read_questions("q.csv")] == [CALLS, [], None]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"expected_call": []}, "'expected_call' looks misspelt. Call it 'expected_calls'"),
        ({"expected_tool_calls": []}, "Call it 'expected_calls'"),
        ({"alaises": ["c"]}, "Call it 'aliases'"),
        ({"tool": []}, "Call it 'tools'"),
        ({"expected_calls": "refund"}, "not valid JSON"),
        ({"expected_calls": ["refund"]}, "must look like"),
        ({"expected_calls": [{"tool": "a", "args": {}}]}, "a call has no 'args'"),
        ({"expected_calls": [{"tool": "a", "arguments": {"x": {"$oneof": [1]}}}]}, "not a rule"),
        ({"expected_calls": [{"tool": "a", "arguments": {"x": {"$one_of": 1}}}]}, "takes a list"),
        ({"tools": ["calculate"]}, "OpenAI function schemas"),
        ({"tools": [{"name": "a.b"}]}, "cannot name a tool"),
        ({"tools": [{"name": "a"}, {"name": "a"}]}, "two tools are called a"),
        ({"tools": [{"name": "a", "parameters": {"type": "dict"}}]}, "schema is not valid"),
    ],
)
def test_invalid_column_error_names_cause(columns, message):
    Path("q.jsonl").write_text(json.dumps({"question": "a", "answer": "b"} | columns))
    with pytest.raises(ReactAgentError, match=f"line 1: .*{message}"):
        read_questions("q.jsonl")


def test_only_misspelt_headings_are_rejected():
    Path("q.csv").write_text("question,anwser\na,b")
    with pytest.raises(ReactAgentError, match="'anwser' looks misspelt"):
        read_questions("q.csv")
    Path("q.csv").write_text("idx,question,answer,answer_id,question_type,notes\n0,a,b,c,d,e")
    assert read_questions("q.csv") == [Case("1", "a", "b")]
