"""Text that a model copies from an observation into a call reaches the tool unchanged."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st

from react_agent.history import ModelTurn, ToolCall, ToolResult, UserTurn
from react_agent.protocols import NativeProtocol, TextProtocol
from tests.support.parsing import RETRY, TOOLS, expect_call, parse_json_call, parse_reply

FRAGMENTS = [
    *("\ufeff", "\u200b", "\r\n", "\n", "\n", "\r", "\t", "\f", "\b", "    action: str", "PAUSE"),
    *("Observation: ", "Answer: ", "Action: calculate: 1", "<s>", "</s>", "<\u200bs>", "[INST]"),
    *("<|im_end|>", "<think>", "</think>", "<tool_call>", "```", "````", "~~~", "\\", "\\n", '"'),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), min_size=1, max_size=14).map(
    "".join
)
FENCED = re.compile(r"\n(`{3,})\n(.*?)(?:\1|\n\1\n\(no line end after the last line\))", re.DOTALL)


def render_observation(text, mode):
    protocol = (TextProtocol if mode == "text" else NativeProtocol)(TOOLS)
    model_turn = ModelTurn("", (ToolCall("wikipedia", {"query": "a"}),))
    request = protocol.render([UserTurn("Copy it."), model_turn, ToolResult(text)])
    content = request.messages[-1]["content"]
    return content.removeprefix("Observation: ") if mode == "text" else content


@given(TEXTS, st.sampled_from(["text", "native"]), st.booleans())
def test_observation_round_trips_through_json_argument(text, mode, ensure_ascii):
    observation = render_observation(text, mode)
    if (
        mode == "text"
        and (fenced := FENCED.fullmatch(observation))
        and observation.count("\n") > text.count("\n")
    ):
        observation = fenced[2]
    source = json.dumps({"path": "a", "content": observation}, ensure_ascii=ensure_ascii)
    actual = parse_json_call(mode, "write_file", source)
    if actual == RETRY:  # an ambiguous escape such as \b: use \uXXXX, as the error advises
        codes = {"b": "u0008", "f": "u000c", "r": "u000d", "t": "u0009", "n": "u000a"}
        source = re.sub(r"\\(.)", lambda escape: "\\" + codes.get(escape[1], escape[1]), source)
        actual = parse_json_call(mode, "write_file", source)
    assert actual == expect_call("write_file", path="a", content=text)


@given(TEXTS)
def test_fenced_observation_round_trips_through_block_argument(text):
    text = f"Answer: 1\n{text}\n"
    reply = f"Action: write_file: a{render_observation(text, 'text')}\nPAUSE"
    assert parse_reply(reply) == expect_call("write_file", path="a", content=text)
