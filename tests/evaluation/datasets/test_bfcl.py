import json
from pathlib import Path

import pytest

from react_agent import ReactAgentError
from react_agent.evaluation import read_questions
from react_agent.evaluation.scorers.calls import score_calls
from react_agent.events import Action, Run
from tests.support.mock_server import make_call

PROPERTIES = {
    "city": {"type": "string"},
    "nights": {"type": "integer"},
    "budget": {"type": "float", "default": 9.0},
    "guests": {"type": "array", "items": {"type": "dict", "properties": {}}},
}
FUNCTION = {
    "name": "hotel.book",
    "description": "Book a room.",
    "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["city"]},
}
TRUTH = {
    "city": ["New York, NY", "NYC"],
    "nights": [2],
    "budget": ["", 100.0],
    "guests": ["", [{"name": ["Ann"], "age": ["", 30]}]],
}


def write_rows(name, *rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def build_bfcl_row(name, *history, **overrides):
    question = [[*history, {"role": "user", "content": "Two nights in New York."}]]
    return {"id": name, "question": question, "function": [FUNCTION], **overrides}


@pytest.mark.parametrize(
    ("changes", "failure"),
    [
        ({}, ""),
        ({"city": "new york ny"}, ""),
        ({"city": "York"}, "wrong argument"),
        ({"nights": 2.0}, "wrong argument"),
        ({"nights": "2"}, "wrong argument"),
        ({"nights": ...}, "missing argument"),
        ({"budget": 100}, ""),
        ({"budget": 9.0}, "wrong argument"),
        ({"guests": [{"name": "ANN"}]}, ""),
        ({"guests": [{"age": 30}]}, "wrong argument"),
        ({"pets": 0}, "wrong argument"),
    ],
)
def test_bfcl_argument_rules(changes, failure):
    row = build_bfcl_row("simple_python_1", ground_truth=[{"hotel.book": TRUTH}])
    (case,) = read_questions(write_rows("q.jsonl", row))
    arguments = {k: v for k, v in ({"city": "NYC", "nights": 2} | changes).items() if v is not ...}
    schemas = {tool.name: tool.schema for tool in case.build_tools()}
    score = score_calls(case, Run((Action("hotel_book", arguments),)), schemas)
    assert (score.correct, score.failure) == (not failure, failure)


def test_bfcl_files_are_read_unmodified(cli, model, mode):
    model.script = [make_call("hotel_book", city="NYC", nights=2)]
    system = {"role": "system", "content": "You work at a travel desk."}
    rows = build_bfcl_row("live_simple_0-0-0", system), build_bfcl_row("irrelevance_3")
    write_rows("BFCL.json", *rows, build_bfcl_row("live_relevance_1-1-0"))
    truth = {"id": "live_simple_0-0-0", "ground_truth": [{"hotel.book": TRUTH}]}
    write_rows("possible_answer/BFCL.json", truth)
    summary = json.loads(cli("eval", "BFCL.json", "--mode", mode, "--json").stdout)
    assert [(m["set"], m["right"], m["failures"]) for m in summary["by_set"]] == [
        ("irrelevance", 0, {"extra call": 1}),
        ("live_relevance", 1, {}),
        ("live_simple", 1, {}),
    ]
    has_system_prompt = [
        "travel desk" in request["messages"][0]["content"] for request in model.requests
    ]
    assert has_system_prompt == [True, False, False]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (build_bfcl_row("simple_python_1"), "possible_answer"),
        (build_bfcl_row("simple_java_1", ground_truth=[]), "single-turn Python"),
        (build_bfcl_row("multi_turn_base_1", question=[[], []]), "single-turn Python"),
        (build_bfcl_row("simple_python_1", function=[{}]), "incomplete"),
    ],
)
def test_unsupported_bfcl_row_is_rejected(row, message):
    with pytest.raises(ReactAgentError, match=message):
        read_questions(write_rows("q.json", row))
