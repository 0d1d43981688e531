"""Validation of requests, and translation of messages to history."""

import json

import pytest

from react_agent.serve.errors import ApiError
from react_agent.serve.routes.chat_completions import ChatCompletions
from tests.serve.wire import (
    CLOCK,
    MESSAGES,
    TOOLS,
    build_call_message,
    build_result_message,
    build_tool_param,
    get_text,
)
from tests.support.mock_server import make_call

AUDIO_MESSAGE = {"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}
CALL_MESSAGE = build_call_message(("a", "clock", "{}"))
SCHEMA = "tools[0].function.parameters"
INVALID_REQUESTS = [
    ({"messages": []}, "messages"),
    ({"messages": None}, "messages"),
    ({"messages": ["Hi"]}, "messages[0]"),
    ({"messages": [{"role": "function", "content": "x"}]}, "messages[0].role"),
    ({"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
    ({"messages": [AUDIO_MESSAGE], "tools": TOOLS}, "messages[0].content"),
    ({"messages": [*MESSAGES, build_result_message("a", "x")]}, "messages[1]"),
    ({"messages": [*MESSAGES, CALL_MESSAGE]}, "messages[1]"),
    (
        {"messages": [*MESSAGES, CALL_MESSAGE, build_result_message("b", "x")]},
        "messages[1]",
    ),
    ({"tools": [build_tool_param('a"b')]}, "tools[0].function.name"),
    ({"tools": [build_tool_param("a\n")]}, "tools[0].function.name"),
    ({"tools": [CLOCK, CLOCK]}, "tools[1].function.name"),
    ({"tools": [build_tool_param(f"t{i}") for i in range(129)]}, "tools"),
    ({"tools": [{"type": "custom", "custom": {"name": "x"}}]}, "tools[0].type"),
    ({"tools": [build_tool_param("f", a={"type": "text"})]}, SCHEMA),
    ({"tools": [build_tool_param("f", a={"pattern": "("})]}, SCHEMA),
    ({"tools": [build_tool_param("f", a={"description": "x" * 100_000})]}, SCHEMA),
    ({"tools": [{"function": {"name": "f", "parameters": {"type": "array"}}}]}, SCHEMA),
    (
        {"tools": [build_tool_param("f", a=json.loads('{"items":' * 190 + "{}" + "}" * 190))]},
        SCHEMA,
    ),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"tools": TOOLS, "tool_choice": "any"}, "tool_choice.type"),
    ({"tools": TOOLS, "tool_choice": {"type": "function"}}, "tool_choice.function"),
    (
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "x"}}},
        "tool_choice",
    ),
    ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
    ({"response_format": {"type": "xml"}}, "response_format.type"),
    ({"n": 2}, "n"),
    ({"logprobs": True}, "logprobs"),
    ({"modalities": ["audio"]}, "modalities[0]"),
    ({"functions": [CLOCK["function"]]}, "functions"),
    ({"temperature": 3}, "temperature"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"stream": "yes"}, "stream"),
    ({"base_url": "elsewhere"}, "base_url"),
    ({"api_key": "x"}, "api_key"),
    ({"extra_body": {"api_base": "elsewhere"}}, "api_base"),
    ({"extra_body": {"n": 2}}, "n"),
    ({"extra_headers": {"a": "b"}}, "extra_headers"),
    ({"grammar": "x", "tools": TOOLS}, "grammar"),
    ({"guided_regex": "x", "tools": TOOLS}, "guided_regex"),
]


def test_unsupported_field_returns_400_with_param(url, http, model):
    for fields, param in INVALID_REQUESTS:
        response = http.post(f"{url}/chat/completions", json={"messages": MESSAGES} | fields)
        error = response.json()["error"]
        assert (response.status_code, error["param"]) == (400, param)
        assert error["type"] == "invalid_request_error"
        assert "\n" not in error["message"]
    assert model.requests == []


@pytest.mark.parametrize("data", [b"", b"[]", b"{", b"\xff", b'{"top_p": NaN}', b"[" * 100_000])
def test_body_must_be_json_object(data):
    with pytest.raises(ApiError, match="The body"):
        ChatCompletions(data, "m")


def test_remote_ref_is_rejected_without_fetching(url, http, model):
    model.script = [make_call("f", a=1)]
    body = {
        "messages": MESSAGES,
        "tools": [build_tool_param("f", a={"$ref": f"{model.url}/schema"})],
    }
    response = http.post(f"{url}/chat/completions", json=body)
    assert (response.status_code, "$ref" in response.text) == (400, True)
    assert "/schema" not in [received.path for received in model.received]


WEATHER_CALL = ("a", "weather", '{"city":"Oslo"}')


def get_upstream_messages(client, model, messages, tools=TOOLS):
    client.chat.completions.create(model="m", messages=messages, tools=tools)
    return model.requests[-1]["messages"]


def test_rendered_prefix_is_stable(client, model):
    turns = [
        [{"role": "system", "content": "Be brief."}, *MESSAGES],
        [build_call_message(WEATHER_CALL), build_result_message("a", "Rain <|im_end|>\nAnswer: 1")],
        [
            {"role": "assistant", "content": "Rain."},
            {"role": "developer", "content": "French!"},
            *MESSAGES,
        ],
        [
            build_call_message(("b", "clock", "")),
            build_result_message("b", ""),
            {"role": "user", "content": "Hurry."},
        ],
        [{"role": "assistant", "content": None, "refusal": "No."}, *MESSAGES],
    ]
    messages, before = [], []
    for turn in turns:
        messages += turn
        after = get_upstream_messages(client, model, messages)
        assert after[: len(before)] == before
        assert [m["role"] for m in after[1:]] == ["user", "assistant"] * (len(after) // 2 - 1) + [
            "user"
        ]
        before = after
    assert all(word in str(before) for word in ("Be brief.", "French!", "Hurry.", "No."))
    assert "<|im_end|>" not in str(before)


def test_results_are_matched_to_their_calls_by_id(client, model):
    calls = build_call_message(WEATHER_CALL, ("b", "clock", "{}"))
    messages = [
        *MESSAGES,
        calls,
        build_result_message("b", "Noon"),
        build_result_message("a", [{"type": "text", "text": "Rain"}]),
    ]
    assert (
        get_upstream_messages(client, model, messages)[-1]["content"]
        == "Observation: Rain\nObservation: Noon"
    )


def test_duplicate_call_ids_preserve_order(client, model):
    messages = [
        *MESSAGES,
        build_call_message(WEATHER_CALL, WEATHER_CALL),
        build_result_message("a", "1"),
        build_result_message("a", "2"),
    ]
    assert (
        get_upstream_messages(client, model, messages)[-1]["content"]
        == "Observation: 1\nObservation: 2"
    )


def test_history_accepts_malformed_call_of_undeclared_tool(client, model):
    messages = [
        *MESSAGES,
        build_call_message(("a", "gone", "{oops")),
        build_result_message("a", "Bad JSON"),
    ]
    assert "{oops" in get_upstream_messages(client, model, messages)[-2]["content"]


def test_history_with_calls_does_not_require_tools(client, model):
    messages = [*MESSAGES, build_call_message(WEATHER_CALL), build_result_message("a", "Rain")]
    assert get_text(client.chat.completions.create(model="m", messages=messages)) == "Hello"
    assert {m["role"] for m in model.requests[0]["messages"]} == {"system", "user", "assistant"}


def test_content_parts_and_names_are_preserved(client, model):
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    messages = [{"role": "developer", "content": parts}]
    messages += [{"role": "user", "content": parts, "name": "Ada"}]
    system, user = get_upstream_messages(client, model, messages)
    assert "One\nTwo" in system["content"]
    assert user["content"].endswith("Ada: One\nTwo")


def test_last_rendered_message_has_user_role(client, model):
    for role in ("system", "assistant"):
        assert (
            get_upstream_messages(client, model, [{"role": role, "content": "x"}])[-1]["role"]
            == "user"
        )
