"""A valid request of each API, with one value replaced, is rendered or gets an ApiError."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent.models import Model
from react_agent.models.profiles import SMALL_MODEL
from react_agent.serve.errors import ApiError
from react_agent.serve.exchange import count_input_tokens
from react_agent.serve.routes.chat_completions import ChatCompletions
from react_agent.serve.routes.messages import Messages
from react_agent.serve.routes.responses import Responses
from tests.serve.wire import (
    CLAUDE_CODE_REQUEST,
    CODEX_REQUEST,
    build_call_message,
    build_result_message,
    build_tool_param,
)

CHAT_REQUEST = {
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        build_call_message(("a", "clock", "{}")),
        build_result_message("a", ""),
    ],
    "tools": [
        build_tool_param(
            "f", ["a"], a={"type": "array", "items": {"enum": [1]}, "description": "x"}
        )
    ],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}},
    "stop": ["x"],
}
KEYWORDS = [
    "type",
    "text",
    "$ref",
    "$schema",
    "$id",
    "$defs",
    "#",
    "anyOf",
    "properties",
    "user",
    "content",
    "source",
    "",
]
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, *KEYWORDS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=4,
)


def iter_containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_containers(item)


@pytest.mark.parametrize(
    ("wire_format", "valid_request"),
    [(ChatCompletions, CHAT_REQUEST), (Responses, CODEX_REQUEST), (Messages, CLAUDE_CODE_REQUEST)],
)
@given(data=st.data(), value=VALUES)
def test_mutated_request_is_rendered_or_rejected(wire_format, valid_request, data, value):
    request, model = json.loads(json.dumps(valid_request)), Model()
    model.profile = SMALL_MODEL
    container = data.draw(st.sampled_from(list(iter_containers(request))))
    keys = [*container, *KEYWORDS] if isinstance(container, dict) else range(len(container))
    container[data.draw(st.sampled_from(keys))] = value
    with suppress(ApiError):
        assert count_input_tokens(model, wire_format(json.dumps(request).encode(), "m").exchange)
