import json
from itertools import permutations
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent import ReactAgentError, Tool
from react_agent.evaluation import Case, Evaluation, read_rows
from react_agent.evaluation.scorers import patterns
from react_agent.evaluation.scorers.calls import score_calls
from react_agent.events import Action, Observation, Run
from tests.support.mock_server import Calls, make_call


def refund(order: str, amount: float, reason: Literal["other", "late", "x"] = "other"):
    """Refund an order."""
    return "Refunded."


def find_order(order: str):
    """Look up an order."""
    return "It was delivered."


def build_expected_call(tool="refund", **arguments):
    return {"tool": tool, "arguments": arguments}


REFUND = build_expected_call(order="A1", amount=49.99)
CORRECT_CALL = make_call("refund", order="A1", amount=49.99)
PING = {
    "type": "function",
    "function": {
        "name": "ping",
        "parameters": {"type": "object", "properties": {"host": {"type": "string"}}},
    },
}


def evaluate_case(agent, **case):
    evaluation = Evaluation([agent], [Case("1", "Refund A1.", **case)], "log.jsonl")
    evaluation.run()
    (row,) = read_rows(evaluation.results)
    return row


@pytest.mark.parametrize(
    ("script", "expected", "failure", "detail"),
    [
        ([CORRECT_CALL], [REFUND], "", ""),
        ([make_call("refund", order="WRONG", amount=49999)], [REFUND], "wrong argument", '"WRONG"'),
        (
            [make_call("refund", order="a1", amount=49.99)],
            [REFUND],
            "wrong argument",
            'Expected "A1"',
        ),
        ([], [REFUND], "no call", 'refund(order="A1", amount=49.99)'),
        ([make_call("find_order", order="A1")], [REFUND], "wrong tool", "find_order, not refund"),
        ([make_call("made_up", order="A1")], [REFUND], "wrong tool", "made_up"),
        ([make_call("refund", order="A1")], [REFUND], "missing argument", "no amount"),
        ([CORRECT_CALL, CORRECT_CALL], [REFUND], "extra call", "refund"),
        ([CORRECT_CALL], [], "extra call", "refund"),
        ([], [], "", ""),
        (
            [CORRECT_CALL],
            [REFUND, build_expected_call("find_order", order="A1")],
            "missing call",
            "find_order",
        ),
        ([make_call("refund", order="A1"), CORRECT_CALL], [REFUND], "", ""),
        ([make_call("refund", order="A1", amount=49.99, reason="other")], [REFUND], "", ""),
        (
            [make_call("refund", order="A1", amount=49.99, reason="x")],
            [REFUND],
            "wrong argument",
            "x",
        ),
        ([CORRECT_CALL], [build_expected_call(order="A1", amount=49.99, reason="other")], "", ""),
        (
            [CORRECT_CALL],
            [build_expected_call(order="A1", amount=49.99, reason="late")],
            "missing argument",
            "late",
        ),
        (
            [CORRECT_CALL],
            [build_expected_call(order="A1", amount=49.99, reason={"$optional": "late"})],
            "",
            "",
        ),
        (
            [CORRECT_CALL],
            [build_expected_call(order={"$one_of": ["B", "A1"]}, amount={"$any": True})],
            "",
            "",
        ),
        ([CORRECT_CALL], [{"tool": "refund"}, {"tool": "find_order", "optional": True}], "", ""),
        (
            [make_call("find_order", order="A1"), CORRECT_CALL],
            [REFUND, {"tool": "find_order", "optional": True}],
            "",
            "",
        ),
    ],
)
def test_calls_are_scored_before_answer(agent, script, expected, failure, detail):
    refund_agent = agent(*script, "Done.", tools=[refund, find_order])
    row = evaluate_case(refund_agent, answer="done", expected_calls=expected)
    assert (row["correct"], row["failure"]) == (not failure, failure)
    assert detail in row["detail"]


def refund_known_order(order: str, amount: float):
    """Refund an order."""
    if not order.startswith("A"):
        raise ValueError("There is no such order.")
    return "Refunded."


READ, OTHER_READ = (make_call("find_order", order=order) for order in ("A1", "A2"))
FAILED_WRITE, OTHER_WRITE = (make_call("refund", order=o, amount=49.99) for o in ("1", "A2"))
FIND = build_expected_call("find_order", order="A1")


@pytest.mark.parametrize(
    ("script", "expected", "failure", "needless_calls"),
    [
        ([READ, READ, CORRECT_CALL], [FIND, REFUND], "", 1),
        ([OTHER_READ, READ, CORRECT_CALL, READ], [REFUND], "", 3),
        ([FAILED_WRITE, CORRECT_CALL], [REFUND], "", 1),
        ([make_call("refund"), FAILED_WRITE, CORRECT_CALL], [REFUND], "", 1),
        ([READ], [REFUND | {"optional": True}], "", 1),
        ([READ, FAILED_WRITE], [FIND], "extra call", 0),
        ([READ, CORRECT_CALL, CORRECT_CALL], [REFUND], "extra call", 1),
        ([OTHER_WRITE, CORRECT_CALL], [REFUND], "extra call", 0),
        ([READ], [], "extra call", 0),
        ([READ], [REFUND], "missing call", 1),
        ([READ, READ], [FIND, REFUND], "missing call", 1),
        ([OTHER_READ], [REFUND, FIND | {"optional": True}], "missing call", 1),
        ([OTHER_READ], [FIND], "wrong argument", 1),
        ([FAILED_WRITE], [REFUND], "wrong argument", 0),
        ([CORRECT_CALL], [FIND], "wrong tool", 0),
    ],
)
def test_unexpected_write_is_wrong_and_needless_call_is_cost(
    agent, script, expected, failure, needless_calls
):
    tools = [Tool(refund_known_order, name="refund"), Tool(find_order, read_only=True)]
    row = evaluate_case(agent(*script, "Done.", tools=tools), expected_calls=expected)
    assert (row["failure"], row["needless_calls"]) == (failure, needless_calls)


@pytest.mark.parametrize("is_approved", [True, False])
@pytest.mark.parametrize(("first", "failure"), [(CORRECT_CALL, ""), (OTHER_WRITE, "extra call")])
def test_approval_does_not_change_score(agent, is_approved, first, failure):
    options = {"tools": [Tool(refund, confirm=True)], "approve": lambda approval: is_approved}
    row = evaluate_case(agent(first, CORRECT_CALL, "Done.", **options), expected_calls=[REFUND])
    assert row["failure"] == failure


@pytest.mark.parametrize(
    ("tool", "rules", "failure"),
    [
        (PING, "", "extra call"),
        (PING | {"read_only": True}, "", ""),
        (PING["function"] | {"read_only": True}, "", ""),
        (PING, "bfcl", "extra call"),
    ],
)
def test_tool_of_a_case_is_a_write_unless_marked(agent, model, tool, rules, failure):
    calls = Calls([("ping", {"host": "a"}), ("ping", {"host": "b"})])
    ping_agent = agent(calls, tools=[Tool(find_order, name="ping", read_only=True)])
    expected = [build_expected_call("ping", host="a")]
    row = evaluate_case(ping_agent, tools=[tool], expected_calls=expected, rules=rules)
    assert row["failure"] == failure
    assert "read_only" not in json.dumps(model.requests)


def test_failed_attempt_does_not_displace_a_successful_write():
    expected = [build_expected_call(order={"$one_of": ["A", "B"]}), build_expected_call(order="A")]
    for attempts in permutations([("A", "tool"), ("A", None), ("B", None)]):
        events = [
            event
            for order, error in attempts
            for event in (Action("refund", {"order": order}), Observation("", "refund", error))
        ]
        score = score_calls(Case("1", "?", expected_calls=expected), Run(tuple(events)), {})
        assert (score.correct, score.needless_calls) == (True, 1)


def test_correct_calls_with_wrong_answer_fail(agent):
    row = evaluate_case(
        agent(CORRECT_CALL, "Sorry.", tools=[refund]), answer="done", expected_calls=[REFUND]
    )
    assert row["failure"] == "wrong answer"


@pytest.mark.parametrize("expected", [[REFUND], []])
def test_unparsable_reply_is_not_scored_as_no_call(agent, expected):
    assert (
        evaluate_case(agent("", tools=[refund]), expected_calls=expected)["failure"] == "unreadable"
    )


def test_case_with_tools_stops_at_first_reply_without_executing(agent, model):
    executed_hosts = []

    def ping(host: str):
        executed_hosts.append(host)

    both = Calls([("ping", {"host": "b"}), ("ping", {"host": "a"})])
    expected = [build_expected_call("ping", host="a"), build_expected_call("ping", host="b")]
    row = evaluate_case(agent(both, tools=[ping, refund]), tools=[PING], expected_calls=expected)
    assert (row["correct"], row["status"], executed_hosts) == (True, "first_reply", [])
    (request,) = model.requests
    assert "ping" in json.dumps(request) and "Refund an order" not in json.dumps(request)
    assert "observation" not in [event["type"] for event in row["events"]]


def test_calls_match_in_any_order():
    expected = [
        build_expected_call(order={"$one_of": ["A", "B"]}),
        build_expected_call(order="A"),
        build_expected_call(order="C"),
    ]
    for orders in permutations("ABC"):
        run = Run(tuple(Action("refund", {"order": order}) for order in orders))
        assert score_calls(Case("1", "?", expected_calls=expected), run, {}).correct


@pytest.mark.parametrize(
    ("value", "pattern", "expected"),
    [
        (5, 5.0, True),
        ("5.50", 5.5, True),
        (1042, "1042", True),
        ("é", "e\u0301", True),
        (7, "007", False),
        (True, 1, False),
        (1, True, False),
        (None, "None", False),
        ("sNaN", 1, False),
        (2**53 + 1, 2**53, False),
        ([1, 2], [2, 1], False),
        ({"a": 1}, {"a": 1, "b": {"$optional": 2}}, True),
        ({"a": 1, "c": 1}, {"a": 1}, False),
        ([{"a": 2}], [{"a": {"$one_of": [1, 2]}}], True),
    ],
)
def test_match_pattern(value, pattern, expected):
    assert patterns.match_pattern(value, pattern) is expected


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=5,
)


@given(_JSON, _JSON)
def test_value_matches_one_of_pattern_that_contains_it(value, other):
    assert patterns.match_pattern(value, {"$one_of": [other, value]})


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        (build_expected_call("refnud"), "no tool 'refnud'"),
        (build_expected_call(ordre="A1"), "not 'ordre'"),
        (build_expected_call(amount="4.50"), "as a plain number"),
        (build_expected_call(reason="Late"), "not 'Late'"),
    ],
)
def test_impossible_expected_call_is_rejected_before_any_request(agent, model, expected, message):
    with pytest.raises(ReactAgentError, match=message):
        evaluate_case(agent("Hi", tools=[refund]), expected_calls=[expected])
    assert not model.requests


def test_compare_reports_call_failures_by_mode(cli, model):
    def reply(request):
        if len(request["messages"]) == 1 or "Refunded" in request["messages"][-1]["content"]:
            return "Done."
        return (
            CORRECT_CALL if "tools" in request else make_call("refund", order="WRONG", amount=49999)
        )

    model.script = [reply]
    Path("desk.py").write_text("def refund(order: str, amount: float):\n    return 'Refunded.'")
    row = {"question": "Refund A1.", "answer": "done", "expected_calls": [REFUND]}
    Path("q.jsonl").write_text(json.dumps(row))
    stdout = cli("compare", "q.jsonl", "--functions", "desk.py", "--details").stdout
    assert stdout.startswith("native led text by 100 points (100% to 0%)")
    assert stdout.count("native led text") == 1
    assert "text: wrong argument 1; a caveat on 0 of 1 wrong answers\n" in stdout
    assert 'Question 1, text: wrong argument. refund got order="WRONG". Expected "A1".' in stdout
