import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent import Tool
from react_agent.protocols import parse
from react_agent.tools.spec import ToolSpec
from tests.support.parsing import (
    RETRY,
    TOOLS,
    UNMARKED,
    build_tools,
    expect_call,
    format_test_id,
    index_by_name,
    parse_json_call,
    parse_reply,
)

STRING = {"type": "string"}


@pytest.mark.parametrize("name", ["text", "reply", "query"])
def test_bare_input_loses_no_line_for_any_parameter_name(name):
    text = "Thanks for the report.\nWe will not refund this order."
    marked, unmarked = (build_tools(STRING, name=name, multiline=m) for m in ([name], []))
    assert parse_reply(f"Action: use: {text}\nPAUSE", tools=marked) == expect_call(
        "use", **{name: text}
    )
    assert parse_reply(f"Action: use: {text}\nPAUSE", tools=unmarked) == RETRY


@given(st.lists(st.text("ab AZ.,!1=-", max_size=12), max_size=5), st.booleans())
def test_bare_input_is_bound_unchanged_or_retried(lines, is_marked):
    text = "\n".join(["First", *lines]).strip()
    actual = parse_reply(
        f"Action: use: {text}\nPAUSE", tools=build_tools(STRING, multiline=["value"] * is_marked)
    )
    assert actual in [expect_call("use", value=text), *[RETRY] * (not is_marked)]


@pytest.mark.parametrize(
    "text",
    [
        "Please press PAUSE",
        "My Observation: it is blue",
        "Input: a cable",
        "Directions\nObservatory",
        "It was <s>ten</s>",
        "Qwen ends a turn with <|im_end|> every time",
        "if x:\n    y()",
        "value = 1\nprint(value)",
    ],
    ids=format_test_id,
)
def test_bare_text_that_resembles_protocol_is_kept(text):
    tools = build_tools(STRING, multiline=["value"])
    assert parse_reply(f"Action: use: {text}\nPAUSE", tools=tools) == expect_call("use", value=text)


@pytest.mark.parametrize(
    "reply",
    [
        "Action: run_code: class Step:\n    action: str\nPAUSE",
        "Action: run_code: x = 1\nanswer: int = 2\nPAUSE",
        "Action: wikipedia: see\n```\nthis\n```\nPAUSE",
        'Action: weather: {"location": "A"}\n```\nmore\n```\nPAUSE',
        'Action: weather: {"location": "A"} {"location": "B"}',
        'Action: weather: {"location": "A"}\nweather: {"location": "B"}',
        'Action: weather: {"location": "A"}, "days": 2',
        'Action: weather: {"location": "A", "location": "B"}',
        'Action: weather:\n```json\n{"city": "A"}\n```',
        'Action: weather: Oslo\nAction Input: {"days": 3}',
        "Action: weather: Oslo, days=3",
        'Action: weather: "Oslo", 3',
        'Action: weather: json {"location": "Oslo"}',
        'Action: weather: [{"location": "Oslo"}]',
        "Action: weather with location Oslo",
        "Action: wikipedia\nLet me see.\nPAUSE",
        "Action: wikipedia: Tea\nwikipedia: Coffee",
        "Action: wikipedia: Tea Action: wikipedia: Coffee",
        "Action: wikipedia: Quiz\nAnswer: 4\nPAUSE",
        "Action: wikipedia: Notes\nThought: none\nPAUSE",
        "Action: weather location: Oslo wind: 3",
        "Action: weather location: Oslo location: Lima",
        "Action: wikipedia(Tea",
        'Action: weather("Oslo", location="Lima")',
        "Action: calculate(1 + 2) * 3",
        "Action: wikipedia[A], wikipedia[B]",
        "Action: wikipedia: Tea</tool_call>",
        "Action: run_code: ```print(1)\nprint(2)\n```",
        "Action: write_file: a.md\n```\nA\n```\nB\n```\nPAUSE",
        "Action: write_file: a.md\n```\nA\n```\nAnswer: 4\n```\nB\n```\nPAUSE",
        "Action: write_file: a.md\n```\nA\n```\nAction: calculate: 1\nPAUSE\n```\n```\nPAUSE",
        "Action: run_code:\n```javascript\nlet x\n```",
    ],
    ids=format_test_id,
)
@pytest.mark.parametrize("tools", [TOOLS, UNMARKED], ids=["marked", "unmarked"])
def test_input_with_no_matching_parameter_is_retried(reply, tools):
    if tools is UNMARKED and reply.startswith("Action: run_code: ") and "```" not in reply:
        reply = reply.replace("run_code: ", "run_code: import os\n")
    assert parse_reply(reply, tools=tools) == RETRY


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ("<location>Oslo</location><days>2</days>", "Oslo"),
        ('location: "La Paz" days: 2', "La Paz"),
        ('location="a days=3", days=2', "a days=3"),
    ],
)
def test_pairs_bind_by_key(text, location):
    expected = expect_call("weather", location=location, days=2)
    assert parse_reply(f"Action: weather: {text}") == expected


def test_key_after_multiline_value_is_retried():
    assert parse_reply("Action: write_file: content: see path: a.md\nPAUSE") == RETRY


@pytest.mark.parametrize("name", ["functions.weather", "weather<|channel|>commentary"])
def test_native_tool_name_is_stripped_of_namespace_and_token(name):
    actual = parse_json_call("native", name, '{"location": "Oslo"}')
    assert actual == expect_call("weather", location="Oslo")


def test_tool_with_no_parameters_takes_no_input():
    def now(): ...

    assert parse_reply("Action: now: none", tools=index_by_name(now)) == expect_call("now")
    assert parse_reply("Action: now: in Tokyo", tools=index_by_name(now)) == RETRY


@pytest.mark.parametrize(
    "text", ["Step one\nPause", "Now press PAUSE", "a\nAnswer:", "a\n```\nb\n```\nAnswer:"]
)
def test_stream_is_not_stopped_while_input_may_continue(text):
    assert not parse(f"Action: write_file: {text}", TOOLS).paused


@pytest.mark.parametrize(
    "content",
    [
        "one line\n",
        "",
        "a blank line follows\n\n",
        "Run:\n```\nmake\n```\nDone.\n",
        "```\nmake\n```\n",
        "1. Run:\n   ```\n   make\n   ```\n2. Done.\n",
        "```c++\nint x;\n```\n\n```py title=a.py\nx\n```\n",
        "````\n```\nx\n```\n````\n",
        "\ufeffa\r\nb\r\n",
        '{"path": "b"}\n',
    ],
    ids=format_test_id,
)
@pytest.mark.parametrize("head", ["a.md", '{"path": "a.md"}', 'path="a.md"', "path: a.md"])
@pytest.mark.parametrize("tools", [TOOLS, UNMARKED], ids=["marked", "unmarked"])
def test_block_after_first_argument_is_bound_unchanged(head, content, tools):
    reply = f"Action: write_file: {head}\n```markdown\n{content}```\nPAUSE"
    assert parse_reply(reply, tools=tools) == expect_call(
        "write_file", path="a.md", content=content
    )


def test_single_line_parameter_rejects_newline(mode):
    assert parse_json_call(mode, "write_file", r'{"path": "my\notes.txt", "content": ""}') == RETRY


def test_fence_language_binds_by_default_value_not_parameter_name():
    def run(program: str, interpreter: str = "python", language: str = "German"): ...

    tools = index_by_name(Tool(run))
    expected = expect_call("run", program="ls", interpreter="sh")
    assert parse_reply("Action: run:\n```bash\nls\n```", tools=tools) == expected


@pytest.mark.parametrize("end", ["", "\nPAUSE"])
def test_mixed_case_pause_line_in_input_is_retried(end):
    assert parse_reply(f"Action: use: play\nPause\nstop{end}", tools=build_tools(STRING)) == RETRY


@pytest.mark.parametrize("remark", ["PAUSA", "请稍等。", "Наблюдение: напиток"])
def test_remark_in_another_language_is_not_input(remark):
    assert parse_reply(f"Action: use: tea\n{remark}", tools=build_tools(STRING)) == RETRY


def test_tool_name_may_start_with_null():
    tools = index_by_name(ToolSpec("null-check", "", {"type": "object"}))
    assert parse_reply("Action: null-check: {}\nPAUSE", tools=tools) == expect_call("null-check")
