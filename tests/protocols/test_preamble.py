import json
import re
from itertools import chain

import pytest

from react_agent import Agent, tool
from react_agent.events import Source
from react_agent.history import ModelTurn, ToolCall, ToolResult, UserTurn
from react_agent.models import Scripted
from react_agent.models.profiles import DEFAULT_PROFILE, SMALL_MODEL, SMOLLM3
from react_agent.protocols import PROTOCOLS
from react_agent.protocols.preamble import load_examples
from react_agent.tools import (
    Sourced,
    calculate,
    file_tools,
    make_run_code,
    solve,
    weather,
    wikipedia,
)
from react_agent.tools.spec import ToolSpec
from react_agent.utils.paths import read_prompt_file
from tests.support.mock_server import make_call

PAGE = tool(lambda: Sourced("330 m", Source("Tower", "")), name="page")


def get_message_after_lookup(question):
    model = Scripted("Action: page", "Answer: ok")
    model.profile = SMALL_MODEL
    Agent(model, tools=[PAGE, calculate]).run(question)
    return model.requests[-1].messages[-1]["content"]


@pytest.mark.parametrize(
    "question", ["Who divided Berlin?", "Its height times 3?", "a " * 400 + "?"]
)
def test_small_profile_repeats_only_question_after_lookup(question):
    assert get_message_after_lookup(question) == f"Observation: 330 m\n\nQuestion: {question}"


def test_reminder_is_omitted_for_long_question():
    assert get_message_after_lookup("a " * 5000 + "?") == "Observation: 330 m"


def test_default_profile_has_no_reminder(agent, model):
    agent(make_call("page"), "ok", tools=[PAGE]).run("How tall?")
    assert model.requests[-1]["messages"][-1]["content"].removeprefix("Observation: ") == "330 m"


def test_prompt_mentions_only_enabled_tools(mode):
    model = Scripted()
    model.profile = SMALL_MODEL
    request = Agent(model, tools=[calculate], mode=mode).protocol.opening
    prompt = json.dumps([request.messages, request.tools])
    assert "calculate" in prompt
    assert "wikipedia" not in prompt.lower()


def render_messages(mode, tools, history=(), profile=SMALL_MODEL, **options):
    protocol = PROTOCOLS[mode]({tool.name: tool for tool in tools}, profile=profile)
    return protocol.render(history, **options).messages


@pytest.mark.parametrize(
    ("tools", "error", "is_repeated"),
    [
        ([calculate], None, False),
        ([calculate], "tool", True),
        ([calculate, PAGE], None, True),
        ([calculate, PAGE], "refused", False),
        ([calculate, PAGE], "unfinished", False),
    ],
)
def test_reminder_depends_on_tools_and_error_type(mode, tools, error, is_repeated):
    model_turn = ModelTurn("", (ToolCall("calculate", {"expression": "1"}),))
    last = render_messages(
        mode, tools, [UserTurn("How many?"), model_turn, ToolResult("1", error)]
    )[-1]
    assert last["content"].endswith("Question: How many?") == is_repeated


def test_tool_without_examples_adds_primer_and_trailing_tool_list():
    *examples, tool_list = render_messages("text", [PAGE, calculate])
    replies = [message["content"] for message in examples if message["role"] == "assistant"]
    assert {reply.count("Action:") for reply in replies} == {0, 1, 2}
    assert tool_list["content"].startswith("Tools:\npage:")
    assert "page:" not in json.dumps(examples)  # so that they are cached for any tools


def test_tool_list_is_cacheable_prefix_of_first_question():
    protocol = PROTOCOLS["text"]({"page": PAGE}, profile=SMALL_MODEL)
    request = protocol.render([UserTurn("One?"), ModelTurn("Yes"), UserTurn("Two?")])
    roles = [message["role"] for message in request.messages[1:]]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
    assert request.messages[request.preamble]["content"] == f"{request.lead_in}Question: One?"
    assert request.lead_in == protocol.opening.lead_in
    assert request.lead_in.startswith("Tools:\npage:")


def test_primer_is_omitted_if_all_tools_have_examples():
    assert "Action: calculate" in render_messages("text", [calculate])[0]["content"]


def test_custom_tool_removes_examples_without_calls(mode):
    assert "cannot open links" in json.dumps(render_messages(mode, [calculate]))
    assert "cannot open links" not in json.dumps(render_messages(mode, [calculate, PAGE]))


def test_system_prompt_lists_tools_without_examples():
    (system,) = render_messages("text", [PAGE], examples=False)
    assert "Action: page" in system["content"]
    assert "example" not in system["content"]


def test_default_profile_preamble_is_one_system_message(mode):
    (system,) = render_messages(mode, [PAGE, calculate], profile=DEFAULT_PROFILE)
    assert "example" not in system["content"]


def test_all_example_calls_pass_validation():
    files = [t for t in file_tools() if t.name in ("read_file", "write_file", "search_files")]
    tools = [calculate, wikipedia, weather, solve, make_run_code("."), *files]
    for name, parameter in (("read_document", "query"), ("query_table", "sql")):
        tools.append(ToolSpec(name, "", {"properties": {parameter: {"type": "string"}}}))
    protocol = PROTOCOLS["text"]({tool.name: tool for tool in tools})
    examples = load_examples(SMALL_MODEL.examples, protocol.tools, protocol.read)
    source = re.findall("^Question: ", read_prompt_file(SMALL_MODEL.examples), re.MULTILINE)
    assert sum(isinstance(turn, UserTurn) for turn in examples) == len(source)


@pytest.mark.parametrize(("profile", "max_calls"), [(SMALL_MODEL, 1), (SMOLLM3, 2)])
def test_native_examples_have_parallel_calls_only_if_profile_supports_them(profile, max_calls):
    messages = render_messages("native", [wikipedia], profile=profile)
    calls = [message.get("tool_calls", []) for message in messages]
    assert max(map(len, calls)) == max_calls
    results = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert [call["id"] for call in chain(*calls)] == results


def test_date_follows_preamble_and_repeats_only_on_change(mode):
    dates = ["2024-02-28", "2024-02-28", "2024-02-29", ""]
    history = [turn for date in dates for turn in (UserTurn("Hi", date), ModelTurn("Hello"))]
    prompt = render_messages(mode, [calculate], history)[
        len(render_messages(mode, [calculate])) :: 2
    ]
    assert [message["content"].rpartition("\n")[0] for message in prompt] == [
        "(Today is Wednesday, 2024-02-28.)",
        "",
        "(Today is Thursday, 2024-02-29.)",
        "",
    ]


def test_bare_mode_sends_only_question():
    assert render_messages("bare", [], [UserTurn("Hi", "2024-02-28")]) == [
        {"role": "user", "content": "Hi"}
    ]
