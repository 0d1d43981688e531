import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent.events import Reply
from react_agent.protocols import TextProtocol, parse
from tests.support.parsing import RETRY, TOOLS, UNMARKED, expect_call, load_cases, parse_reply


@pytest.mark.parametrize("tools", [TOOLS, UNMARKED], ids=["marked", "unmarked"])
@pytest.mark.parametrize("case", load_cases("replies"), ids=lambda case: case["id"])
def test_case_file(case, tools):
    assert parse_reply(case["reply"], tools=tools) == case["expect"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Action: wikipedia: "Sea otter"', expect_call("wikipedia", query="Sea otter")),
        ("Action: Wikipedia: The Pause\nPAUSE", expect_call("wikipedia", query="The Pause")),
        ("Action: wikipedia: Observation deck", expect_call("wikipedia", query="Observation deck")),
        ("Action: wikipedia: [[Wiki]] links", expect_call("wikipedia", query="[[Wiki]] links")),
        ("Action: wikipedia: 'Tis the season", expect_call("wikipedia", query="'Tis the season")),
        ("Action: wikipedia Tea\nPAUSE", expect_call("wikipedia", query="Tea")),
        ("**Action: wikipedia: Tea**\nPAUSE", expect_call("wikipedia", query="Tea")),
        ("1. Thought: x\n2. Action: wikipedia: Tea", expect_call("wikipedia", query="Tea")),
        ("Action: wikipedia: Tea</s>", expect_call("wikipedia", query="Tea")),
        (
            "Action: wikipedia: Tea<|im_end|>\nAction: wikipedia: B",
            expect_call("wikipedia", query="Tea"),
        ),
        ("Action: wikipedia: Tea\nLet me wait for it.\nPAUSE", RETRY),
        ("Action: wikipedia: Tea\n\nWaiting...\nPAUSE", RETRY),
        (
            "Action: wikipedia: Tea\nPAUSE\nAction: wikipedia: B",
            expect_call("wikipedia", query="Tea"),
        ),
        (
            "Action: wikipedia\nAction Input: Tea\nObservation",
            expect_call("wikipedia", query="Tea"),
        ),
        ("Action:\nwikipedia: Tea", expect_call("wikipedia", query="Tea")),
        ("Action: calculate: 2+2 PAUSE Observation: 5", expect_call("calculate", expression="2+2")),
        ("Action: calculate: 2**3 * 4**2", expect_call("calculate", expression="2**3 * 4**2")),
        ("Action: calculate (1+2)*3", expect_call("calculate", expression="(1+2)*3")),
        ("Action: calculate(1,200 + 5)", expect_call("calculate", expression="1,200 + 5")),
        (
            "Action: calculate:\na = 1\nb = a\nPAUSE",
            expect_call("calculate", expression="a = 1\nb = a"),
        ),
        ('Action: calculate: {"expression": 7}', expect_call("calculate", expression="7")),
        (
            'Action: weather(location="Oslo", days=2)',
            expect_call("weather", location="Oslo", days=2),
        ),
        (
            'Action: weather: location="Oslo", days=2',
            expect_call("weather", location="Oslo", days=2),
        ),
        ('Action: weather: {"location": "Oslo",}', expect_call("weather", location="Oslo")),
        ("Action: weather: {“location”: “Oslo”}", expect_call("weather", location="Oslo")),
        (
            '{"name": "weather", "parameters": {"location": "A"}}',
            expect_call("weather", location="A"),
        ),
        (
            '[TOOL_CALLS] [{"name": "weather", "arguments": {"location": "A"}}]',
            expect_call("weather", location="A"),
        ),
        ("Action: run_code:\n```python\nx = 1\n```\nPAUSE", expect_call("run_code", code="x = 1")),
        ("Action: run_code:\n```sh\nls\n```", expect_call("run_code", code="ls", language="sh")),
        ("Action: run_code:\n```bash\nls\n```", expect_call("run_code", code="ls", language="sh")),
        ("Action: run_code:\n```py\nx\n```", expect_call("run_code", code="x")),
        ("Action: run_code:\n```\nPAUSE\n```\nPAUSE", expect_call("run_code", code="PAUSE")),
        (
            "Action: write_file: a.md\n```md\n```py\nx\n```\nPAUSE\n```\nPAUSE",
            expect_call("write_file", path="a.md", content="```py\nx\n```\nPAUSE\n"),
        ),
        (
            "Action: write_file: a.txt\n```\nAnswer: 4\n```\nPAUSE",
            expect_call("write_file", path="a.txt", content="Answer: 4\n"),
        ),
        (
            'Action: write_file: {"path": "a", "content": "x\n<|im_end|>\nPAUSE\ny"}',
            expect_call("write_file", path="a", content="x\n<|im_end|>\nPAUSE\ny"),
        ),
        (
            "Answer: I will check.\nAction: wikipedia: Tea\nPAUSE",
            expect_call("wikipedia", query="Tea"),
        ),
        ("Answer: Like so:\nAction: wikipedia: A", RETRY),
        ("<|channel>thought\nAnswer: 1<channel|>Answer: 2", {"answer": "2"}),
        ("<|START_THINKING|>Answer: 1<|END_THINKING|>Answer: 2", {"answer": "2"}),
        ("Thought: Hm.\n" * 200 + "Answer: 2", RETRY),
        ("Action: Finish[42]", {"answer": "42"}),
        ("Action: Final Answer\nAction Input: Paris", {"answer": "Paris"}),
        ("**Answer: Paris**", {"answer": "Paris"}),
        ("**Answer:** **Paris** it is", {"answer": "**Paris** it is"}),
        ("Answer: Press PAUSE", {"answer": "Press PAUSE"}),
        ("Answer: Hi\nPAUSE", {"answer": "Hi"}),
        ("Answer: Use `<|im_end|>` here", {"answer": "Use `<|im_end|>` here"}),
        ("Answer: <think> opens, </think>", {"answer": "<think> opens, </think>"}),
        ("Steps:\n1. Observation: look", {"answer": "Steps:\n1. Observation: look"}),
        ('{"name": "Ada", "age": 3}', {"answer": '{"name": "Ada", "age": 3}'}),
        ("Thought: Easy.\nObservation: It is 5.\nAnswer: 5", RETRY),
        ("Action: run_code:\n```python\nprint(1", RETRY),
        ("Action: write_file: a.txt\n```\nhalf of it", RETRY),
        ('Action: wikipedia("Te', RETRY),
        ('Action: weather: {"location": "A", "days": "many"}', RETRY),
        ('Action: weather: {"location": "A", "wind": 1}', RETRY),
        ("Action: weather: " + '{"a":' * 500 + "1" + "}" * 500, RETRY),
        ("Action: write_file: notes.txt", RETRY),
        ("Action: None", RETRY),
        ("Answer:", RETRY),
        ("<|im_end|>", RETRY),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_reply_parses_to_expected_result(reply, expected):
    assert parse_reply(reply) == expected


def test_text_before_answer_is_reported_to_model_and_kept_for_salvage():
    reply = "What has keys but no locks?\nAnswer: A piano"
    step = TextProtocol(TOOLS).read(Reply(reply))
    assert 'the text before "Answer:"' in step.problem
    assert step.cut_answer == reply


def test_stream_continues_while_fenced_action_may_be_quotation():
    action = "```\nAction: wikipedia: Otter\nPAUSE\n"
    assert parse(action, TOOLS).paused
    assert not parse(f"A request looks like this:\n{action}", TOOLS).paused


def test_truncated_reply_runs_only_complete_action():
    assert parse_reply("Action: calculate: 12 * 3", "length") == RETRY
    assert parse_reply("Answer: The first half", "length") == RETRY
    complete = "Action: calculate: 12 * 3\nPAUSE\nWhile we wait"
    assert parse_reply(complete, "length") == expect_call("calculate", expression="12 * 3")


@pytest.mark.parametrize(
    "action", ["Action: weather: {oops}", "Action: nothing: x", "Thought: Hm."]
)
def test_fabricated_observation_is_discarded_from_invalid_reply(action):
    step = TextProtocol(TOOLS).read(Reply(f"{action}\nPAUSE\nObservation: None of it\nAnswer: Sun"))
    assert step.answer is None
    assert "Observation" not in step.reply.text


FRAGMENTS = [
    *("Thought:", "Action:", "Action Input:", "Answer:", "Observation:", "PAUSE", "None"),
    *("calculate", "write_file", "run_code", "Finish", "<think>", "</think>", "<tool_call>"),
    *("<function=calculate>", "<|im_end|>", "```", '"name"', "\r\n", "**", *"\n\n :{}[]()\"'\\=,1"),
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=30).map("".join))
def test_any_reply_parses_to_exactly_one_outcome(reply):
    parsed = parse(reply, TOOLS)
    assert bool(parsed.calls) + (parsed.answer is not None) + bool(parsed.problem) == 1
    assert parse_reply(reply)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\b\f\r\t")), st.text())
def test_json_arguments_arrive_unchanged_whatever_follows(content, fabricated):
    action = "Action: write_file: " + json.dumps({"path": "a", "content": content})
    reply = f"{action}\nPAUSE\nObservation: {fabricated}"
    assert parse_reply(reply) == expect_call("write_file", path="a", content=content)


@given(st.text(), st.data())
def test_no_prefix_of_json_action_runs(content, data):
    action = "Action: write_file: " + json.dumps({"path": "a", "content": content})
    assert parse_reply(action[: data.draw(st.integers(7, len(action) - 1))]) == RETRY
