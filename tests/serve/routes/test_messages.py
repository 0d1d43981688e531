"""The Messages API, validated against the anthropic SDK's types."""

import re

import anthropic
import pytest
from anthropic.types import ErrorResponse, Message, ModelInfo, RawMessageStreamEvent
from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from pydantic import BaseModel, TypeAdapter

from react_agent.serve.routes.fields import _REFUSED_FIELDS, IGNORED_FIELDS
from react_agent.serve.routes.messages import MessagesRequest
from tests.serve.wire import (
    CITY_SCHEMA,
    CLAUDE_CODE_REQUEST,
    IMAGE_URL,
    MESSAGES,
    build_raw_stream,
    build_reasoning_stream,
    parse_events,
)
from tests.support.mock_server import Calls, build_error_response, make_call

TOOLS = [
    {"name": "weather", "input_schema": CITY_SCHEMA},
    {"name": "clock", "input_schema": {"type": "object"}},
]
PARALLEL_CALLS = Calls([("clock", {}), ("weather", {"city": "Tromsø"})])
THINKING = {"type": "adaptive"}
EVENT = TypeAdapter(RawMessageStreamEvent)


@pytest.fixture(params=["unstreamed", "streamed"])
def create_message(request, anthropic_client, model):
    def create_message(*script, messages=MESSAGES, **fields):
        model.script = list(script)
        fields |= {"model": "any", "max_tokens": 99, "messages": messages}
        if request.param == "unstreamed":
            return Message.model_validate(anthropic_client.messages.create(**fields).to_dict())
        with anthropic_client.messages.stream(**fields) as stream:
            return Message.model_validate(stream.get_final_message().to_dict())

    return create_message


def get_calls(message):
    return [(block.name, block.input) for block in message.content if block.type == "tool_use"]


@pytest.mark.parametrize("fields", [{}, {"thinking": THINKING}])
def test_two_step_tool_loop(create_message, model, fields):
    messages, fields = list(MESSAGES), fields | {"tools": TOOLS, "system": "Be brief."}
    for step in (PARALLEL_CALLS, make_call("clock")):
        message = create_message(step, messages=messages, **fields)
        assert (get_calls(message), message.stop_reason) == (step.calls, "tool_use")
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": call.name}
            for call in reversed(message.content[1:])
        ]
        messages += [{"role": "assistant", "content": message.content}]
        messages += [{"role": "user", "content": results}]
    message = create_message("Cold.", messages=messages, **fields)
    assert ([block.text for block in message.content], message.stop_reason) == (
        ["Cold."],
        "end_turn",
    )
    assert (message.usage.input_tokens, message.usage.output_tokens) == (10, 5)
    system, _, calls, results, *_ = [m["content"] for m in model.requests[-1]["messages"]]
    assert system.endswith("Be brief.")
    assert calls.startswith("Thought: I need a tool.\nAction: clock: {}\nAction: weather:")
    assert results == "Observation: clock\nObservation: weather"


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "any"}, ["clock", "weather"]),
        ({"type": "any", "disable_parallel_tool_use": True}, ["clock"]),
        ({"type": "tool", "name": "weather"}, ["weather"]),
    ],
)
def test_forced_call_is_the_only_content(create_message, choice, expected):
    script = ("No.", PARALLEL_CALLS, make_call("weather", city="Oslo"))
    message = create_message(*script, tools=TOOLS, tool_choice=choice)
    assert [block.name for block in message.content] == expected


def test_reasoning_is_returned_only_if_thinking_is_enabled(create_message):
    reply = build_reasoning_stream("Two and two.", "4")
    thinking, text = create_message(reply, thinking=THINKING).content
    assert (thinking.thinking, text.text) == ("Two and two.", "4")
    assert [block.text for block in create_message(reply).content] == ["4"]


def test_stop_reasons(create_message, model):
    message = create_message(build_raw_stream("1 2 E", "ND", " 3"), stop_sequences=["X", "END"])
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "END")
    assert (message.content[0].text, "stop" in model.requests[0]) == ("1 2 ", False)
    assert create_message(build_raw_stream("Once", finish="length")).stop_reason == "max_tokens"


@pytest.mark.parametrize("stream", [False, True])
def test_tool_runner_falls_back_from_server_side_thread(anthropic_client, model, stream):
    @anthropic.beta_tool
    def clock() -> str:
        """Get the time."""
        return "Noon"

    model.script = [make_call("clock"), "It is noon."]
    runner = anthropic_client.beta.messages.tool_runner(
        model="m", max_tokens=99, messages=MESSAGES, tools=[clock], stream=stream
    )
    assert runner.until_done().content[0].text == "It is noon."
    assert model.requests[-1]["messages"][-1]["content"] == "Observation: Noon"


def test_sdk_parses_output_format(anthropic_client, model):
    class City(BaseModel):
        people: int

    model.script = ["{}", '{"people": 7}']
    message = anthropic_client.messages.parse(
        model="m", max_tokens=99, messages=MESSAGES, output_format=City
    )
    assert message.parsed_output.people == 7


def test_claude_code_request(start_server, http, model):
    model.script = [make_call("weather", city="Oslo")]
    url, headers = start_server(), {"anthropic-version": "2023-06-01", "anthropic-beta": "a,b"}
    response = http.post(f"{url}/messages?beta=true", json=CLAUDE_CODE_REQUEST, headers=headers)
    events = [EVENT.validate_python(event) for event in parse_events(response.text)]
    blocks = [event.content_block.type for event in events if event.type == "content_block_start"]
    assert blocks == ["thinking", "tool_use"]
    assert [event.index for event in events if event.type == "content_block_stop"] == [0, 1]
    (request,) = model.requests
    system, question, call, result = (message["content"] for message in request["messages"])
    assert system.endswith("Be brief.")
    assert "billing" not in system
    assert "web_search" not in system
    assert (question, call[:14]) == ("Question: Task\n\nReminder", "Thought: Plan\n")
    assert result == [
        {"type": "text", "text": "Observation: Error: Offline\n\nQuestion: Notes\nRain"},
        {"type": "image_url", "image_url": {"url": IMAGE_URL}},
    ]
    assert request["reasoning_effort"] == "high"
    assert not request.keys() & {"thinking", "metadata", "context_management"}


@pytest.mark.parametrize(
    ("upstream_message", "expected"),
    [
        (
            "maximum context length is 8192 tokens. You sent 9000 tokens",
            "9000 tokens > 8192 maximum",
        ),
        (
            "request (9000 tokens) exceeds the context size (8192 tokens)",
            "9000 tokens > 8192 maximum",
        ),
        ("context window exceeded", "The model's context is full"),
    ],
)
def test_overflow_is_worded_for_compaction(create_message, upstream_message, expected):
    with pytest.raises(anthropic.BadRequestError) as exc_info:
        create_message(build_error_response(400, upstream_message))
    error = ErrorResponse.model_validate(exc_info.value.body).error
    assert error.message.startswith(f"prompt is too long: {expected}")


def test_errors_have_anthropic_shape(url, http):
    for response, error_type in [
        (http.post(f"{url}/messages", json={}), "invalid_request_error"),
        (http.post(f"{url}/messages/count_tokens", content=b"{"), "invalid_request_error"),
        (http.post(f"{url}/messages", headers={"host": "a.example"}), "permission_error"),
        (http.post(f"{url}/v1/messages"), "not_found_error"),
        (http.get(f"{url}/files", headers={"anthropic-version": "2026-10-21"}), "not_found_error"),
    ]:
        assert ErrorResponse.model_validate(response.json()).error.type == error_type


def test_count_tokens_includes_tools_and_text_but_not_image_bytes(anthropic_client, model):
    def count_tokens(content, **fields):
        messages = [{"role": "user", "content": content}]
        count = anthropic_client.messages.count_tokens(model="m", messages=messages, **fields)
        return count.input_tokens

    source = {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}
    assert 0 < count_tokens("Hi") < count_tokens("Hi", tools=TOOLS) < count_tokens("word " * 1000)
    assert count_tokens([{"type": "image", "source": source}]) < 2000
    assert model.requests == []


def test_model_is_listed(anthropic_client):
    (model,) = anthropic_client.models.list()
    assert ModelInfo.model_validate(model.to_dict()).id == "m"


def test_no_sdk_parameter_is_forwarded_untranslated():
    handled = {*MessagesRequest.model_fields, *IGNORED_FIELDS, *_REFUSED_FIELDS}
    assert MessageCreateParamsBase.__annotations__.keys() <= handled


def test_overflow_of_known_context_is_reported_before_the_request(start_server, http, model):
    body = {"messages": [{"role": "user", "content": "word " * 9000}], "stream": True}
    response = http.post(f"{start_server(context_tokens=4096)}/messages", json=body)
    assert (response.status_code, model.requests) == (400, [])
    message = response.json()["error"]["message"]
    assert re.match(r"prompt is too long: \d{4,5} tokens > 4096 maximum", message)
