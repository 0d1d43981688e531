import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent.events import Reply
from react_agent.history import ToolResult, UserTurn
from react_agent.protocols import NativeProtocol, TextProtocol
from tests.support.parsing import (
    RETRY,
    TOOLS,
    UNMARKED,
    expect_call,
    format_test_id,
    index_by_name,
    load_cases,
    parse_reply,
)

DIALECTS = load_cases("dialects")
OSLO = '{"name": "weather", "arguments": {"location": "Oslo"}}'
LIMA = OSLO.replace("Oslo", "Lima")
BOTH_CALLS = {
    "calls": [
        *expect_call("weather", location="Oslo")["calls"],
        *expect_call("weather", location="Lima")["calls"],
    ]
}


def list_accepted_results(case):
    return [case["expect"], RETRY] if case.get("or_retry") else [case["expect"]]


@pytest.mark.parametrize("tools", [TOOLS, UNMARKED], ids=["marked", "unmarked"])
@pytest.mark.parametrize("case", DIALECTS, ids=lambda case: case["id"])
def test_case_file(case, tools):
    assert parse_reply(case["reply"], tools=tools) in list_accepted_results(case)


@pytest.mark.parametrize("case", DIALECTS, ids=lambda case: case["id"])
def test_case_file_in_native_mode(case):
    reply = case["reply"].replace("Answer: ", "") if "answer" in case["expect"] else case["reply"]
    assert parse_reply(reply, mode="native") in list_accepted_results(case)


@pytest.mark.parametrize(
    "case", [case for case in DIALECTS if case["kind"] == "own-syntax"], ids=lambda case: case["id"]
)
def test_chat_template_syntax_runs_without_retry(case, mode):
    assert parse_reply(case["reply"], mode=mode) == case["expect"]


@pytest.mark.parametrize(
    "reply",
    [
        f"<tool_call>{OSLO}</tool_call>\n<tool_call>{LIMA}</tool_call>",
        f"<tool_call>{OSLO}</tool_call>\nAnd the other.\n<tool_call>{LIMA}</tool_call>",
        f"{OSLO}; {LIMA}",
        f"Let me check. [{OSLO}, {LIMA}]",
        f"Action: {OSLO}\nAction: {LIMA}\nPAUSE",
        f"Let me look.\n```json\n[{OSLO}, {LIMA}]\n```",
        '[weather(location="Oslo"), weather(location="Lima")]',
        'Action: [weather(location="Oslo"), weather(location="Lima")]',
        '```tool_code\nprint(api.weather("Oslo"))\nprint(api.weather("Lima"))\n```',
        '[TOOL_CALLS]weather[ARGS]{"location": "Oslo"}'
        '[TOOL_CALLS]weather[ARGS]{"location": "Lima"}',
        '<x:tool_call>\n<invoke name="weather"><p name="location">Oslo</p></invoke>\n'
        '<invoke name="weather"><p name="location">Lima</p></invoke>\n</x:tool_call>',
        f"<tool_call>[{OSLO}, {LIMA}]</tool_call>\n<tool_response>Rain</tool_response>{OSLO}",
        f"<tool_call>[{OSLO}, {LIMA}]</tool_call>\nObservation: Rain\nAnswer: Wet.",
    ],
    ids=format_test_id,
)
def test_all_calls_are_parsed_and_fabricated_results_discarded(reply, mode):
    assert parse_reply(reply, mode=mode) == BOTH_CALLS


@pytest.mark.parametrize(
    "reply",
    [
        '<tool_call>{"name": "weather", "arguments": {"location": "Os',
        '{"name": "weather", "arguments": {"location": "Os',
        'weather(location="Os',
        "weather(location=city)",
        "calculate(2 + 2)",
        "<tool_call>\nweather in Oslo please\n</tool_call>",
        "One moment. <tool_call>",
        "<function=weather><parameter=location>Os",
        "<function=weather><parameter=location>A</parameter>B</parameter></function>",
        "<function=weather><parameter=location>A</parameter><parameter=wind>1</parameter>",
        '<invoke name="book"><parameter name="guests">2</parameter></invoke>',
        '{"name": "book", "arguments": {"guests": 2}}',
        f'<tool_call>{OSLO}</tool_call>\n<tool_call>{{"name": "weather", "argum',
        f"<tool_call>{OSLO}</tool_call>\n<function=book><parameter=guests>2</parameter></function>",
        '{"name": "weather", "arguments": {"location": "Oslo"}, "days": 3}',
        'weather(location="Oslo")\nIt is sunny there.',
        'Call it like this:\n```python\nweather(location="Oslo")\n```',
        '<|a|>call tool="weather"<|b|>argument key="location"<|b|>Oslo<|c|>',
        "wikipedia: Lake Baikal",
        "Tool: weather\nInput: Oslo",
        f"It goes like this: {OSLO}",
        "Acción: wikipedia: Lago Baikal",
        f'<tool_call>[{OSLO}, "Lima"]</tool_call>',
        "<tool_call>weather location: A <b>B</b></tool_call>",
        "<function=weather><location>A</location><location>B</location></function>",
    ],
    ids=format_test_id,
)
def test_malformed_or_ambiguous_attempt_is_retried(reply, mode):
    assert parse_reply(reply, mode=mode) == RETRY


@pytest.mark.parametrize(
    "reply",
    [
        'You can call weather(location="Oslo") to find out.',
        'I would use `weather(location="Oslo")`',
        f"Qwen writes <tool_call>{OSLO}</tool_call> when it wants a forecast.",
        "Qwen puts its calls in <tool_call> tags, and Mistral writes [TOOL_CALLS] before them.",
        f"It looks like this:\n```\n<tool_call>{OSLO}</tool_call>\n```\nThe server parses it.",
        'Like this:\n```python\nweather(location="Oslo")\n```\nThat returns a forecast.',
        '```python\ndef calculate(expression):\n    return 1\n\ncalculate("2 + 2")\n```',
        "Try:\n```python\ncalculate(total)\n```",
        'My tools:\n- wikipedia(query="...")\n- weather(location="...")',
        "weather(location, days) gives a forecast.",
        "The weather (mostly rain) will calculate nothing.",
        "Trip notes\nweather: sunny\nfood: good",
        '{"weather": {"location": "Oslo", "temperature": 3}}',
        '{"name": "weather", "age": 3}',
        '{"name": "weather", "description": "Forecast.", "parameters": {"type": "object"}}',
        '<form action="/weather"><input name="location"></form>',
        "See [tool use](https://example.org/weather) and [function calling](https://example.org).",
        "In XML:\n<function>\n<name>f</name>\n</function>",
        'I have two tools.\n1. wikipedia(query="a")\n2. weather(location="b")',
        "analysis of the data shows a rise.",
    ],
    ids=format_test_id,
)
def test_mention_of_tool_stays_answer(reply, mode):
    assert parse_reply(reply, mode=mode) == {"answer": reply}


def test_marked_call_inside_answer_is_retried():
    assert parse_reply(f"Answer: I will check.\n<tool_call>{OSLO}</tool_call>") == RETRY
    assert parse_reply(f"Answer: {OSLO}") == {"answer": OSLO}


def test_call_nested_in_argument_never_runs():
    inner = "Action: calculate: 1 + 1\nPAUSE"
    outer = f"<function=write_file><parameter=path>a</parameter><parameter=content>\n{inner}\n"
    expected = expect_call("write_file", path="a", content=inner)
    assert parse_reply(f"{outer}</parameter></function>") == expected
    assert parse_reply(f"Action: write_file: a\n```\n<tool_call>{OSLO}</tool_call>\n") == RETRY


def test_tool_with_no_parameters_is_called_by_its_name_alone(mode):
    def now(): ...

    for reply in ("<tool_call>now</tool_call>", "<function=now>\n</function>", "[now()]"):
        assert parse_reply(reply, tools=index_by_name(now), mode=mode) == expect_call("now")
    for answer in ("now", "<b>now</b>", "Do it now (please)."):
        assert parse_reply(answer, tools=index_by_name(now), mode=mode) == {"answer": answer}


def test_arguments_may_be_json_encoded_string(mode):
    call = json.dumps({"name": "weather", "arguments": json.dumps({"location": "Oslo"})})
    assert parse_reply(call, mode=mode) == expect_call("weather", location="Oslo")


def test_call_object_after_tool_name_is_unwrapped(mode):
    assert parse_reply(f"Action: weather: {OSLO}", mode=mode) == expect_call(
        "weather", location="Oslo"
    )


def test_text_protocol_action_is_retried_in_native_mode():
    assert (
        parse_reply("Thought: Run it.\nAction: run_code:\n```\nx = 1\n```\nPAUSE", mode="native")
        == RETRY
    )


def test_with_no_tools_nothing_is_call():
    reply = f"<tool_call>{OSLO}</tool_call>"
    assert parse_reply(reply, tools={}, mode="native") == {"answer": reply}


@pytest.mark.parametrize("cls", [TextProtocol, NativeProtocol])
def test_history_renders_call_in_syntax_of_mode(cls):
    protocol = cls(TOOLS)
    step = protocol.read(Reply(f"I will look. <tool_call>{OSLO}</tool_call>"))
    message = protocol.render([UserTurn("Oslo?"), step.turn, ToolResult("Rain")]).messages[-2]
    assert step.thought == "I will look."
    assert "tool_call>" not in message["content"]
    assert "Oslo" in json.dumps(message)


FRAGMENTS = [
    *("weather", "location", "days", "<tool_call>", "</tool_call>", "<function=weather>", OSLO),
    *("<parameter=location>", "</parameter>", "<arg_key>", "</arg_key>", '<|"|>', "```", "Action:"),
    *("Answer:", '"name"', '"arguments"', "[TOOL_CALLS]", "word ", *"\n :{}[]()<>\"'`\\=,1"),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
def test_any_reply_parses_to_exactly_one_outcome(reply):
    assert parse_reply(reply)
    assert parse_reply(reply, mode="native")


@given(st.sampled_from([case for case in DIALECTS if case["kind"] == "own-syntax"]), st.data())
def test_truncated_call_never_binds_partial_value(case, data):
    actual = parse_reply(case["reply"][: data.draw(st.integers(1, len(case["reply"])))])
    assert "calls" not in actual or actual == case["expect"]
