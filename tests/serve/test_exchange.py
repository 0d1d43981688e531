"""Completions as the openai SDK receives them, streamed and unstreamed."""

import json
import threading

import openai
import pytest
from pydantic import BaseModel

from react_agent.models import Scripted
from tests.serve.wire import (
    CLOCK,
    IMAGE_URL,
    MESSAGES,
    TOOLS,
    WEATHER,
    build_raw_stream,
    build_reasoning_stream,
    build_result_message,
    build_tool_param,
    get_calls,
    get_text,
)
from tests.support.mock_server import (
    Calls,
    MockResponse,
    build_error_response,
    format_chunk,
    make_call,
    stream_deltas,
)

WEATHER_CALL = make_call("weather", city="Oslo")
PARALLEL_CALLS = Calls([("weather", {"city": "Tromsø", "days": 2}), ("clock", {})])


def test_tool_call_then_answer(request_completion, model):
    first = request_completion(WEATHER_CALL, tools=TOOLS)
    message = first.choices[0].message
    assert get_calls(first) == [("weather", {"city": "Oslo"})]
    assert (first.choices[0].finish_reason, first.model) == ("tool_calls", "m")
    assert not message.content
    assert (first.usage.prompt_tokens, first.usage.total_tokens) == (10, 15)

    messages = [
        *MESSAGES,
        message.model_dump(),
        build_result_message(message.tool_calls[0].id, "3 °C"),
    ]
    second = request_completion("It is 3 °C.", messages=messages, tools=TOOLS)
    assert (get_text(second), second.choices[0].finish_reason) == ("It is 3 °C.", "stop")
    before, after = model.requests
    assert "tools" not in after
    assert after["messages"] == [
        *before["messages"],
        {
            "role": "assistant",
            "content": 'Thought: I need a tool.\nAction: weather: {"city": "Oslo"}\nPAUSE',
        },
        {"role": "user", "content": "Observation: 3 °C"},
    ]


def test_parallel_calls_have_unique_ids(request_completion):
    completion = request_completion(PARALLEL_CALLS, tools=TOOLS)
    assert get_calls(completion) == PARALLEL_CALLS.calls
    assert len({call.id for call in completion.choices[0].message.tool_calls}) == 2


def test_parallel_tool_calls_false_returns_first_call(request_completion):
    assert (
        get_calls(request_completion(PARALLEL_CALLS, tools=TOOLS, parallel_tool_calls=False))
        == PARALLEL_CALLS.calls[:1]
    )


def test_tool_choice_required_retries_and_discards_answer(request_completion, model):
    completion = request_completion(
        "I would rather just talk about it.", WEATHER_CALL, tools=TOOLS, tool_choice="required"
    )
    assert get_calls(completion) == WEATHER_CALL.calls
    assert not get_text(completion)
    assert completion.usage.total_tokens == 30


def test_tool_choice_function_restricts_calls(request_completion, model):
    choice = {"type": "function", "function": {"name": "clock"}}
    assert get_calls(
        request_completion(WEATHER_CALL, make_call("clock"), tools=TOOLS, tool_choice=choice)
    ) == [("clock", {})]
    assert "clock" in model.requests[0]["messages"][-1]["content"]


def test_allowed_tools_restricts_calls(request_completion):
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [CLOCK]}}
    completion = request_completion(
        WEATHER_CALL, "Noon.", make_call("clock"), tools=TOOLS, tool_choice=choice
    )
    assert get_calls(completion) == [("clock", {})]


def test_tool_choice_none_returns_no_call(request_completion):
    completion = request_completion(WEATHER_CALL, "Cold.", tools=TOOLS, tool_choice="none")
    assert (get_calls(completion), get_text(completion)) == ([], "Cold.")


@pytest.mark.parametrize(
    ("invalid_reply", "expected_error"),
    [
        (make_call("weather", city="Oslo", days=9), "maximum of 7"),
        (make_call("weather", days=1), '"city" is a required'),
        (make_call("forecast", city="Oslo"), "no tool called"),
        (Calls([("clock", {}), ("weather", {})]), "did not run"),
        ('Action: weather: {"city": "Os', "never closed"),
    ],
)
def test_invalid_call_is_retried_with_error(
    request_completion, model, invalid_reply, expected_error
):
    assert (
        get_calls(request_completion(invalid_reply, WEATHER_CALL, tools=TOOLS))
        == WEATHER_CALL.calls
    )
    assert expected_error in model.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "model_output",
    [
        '{"city": "Oslo", "days": "3"}',
        '{"city": 7}',
        '{"city": "Oslo", "days": null}',
        '{"city": "Oslo", "days": ""}',
        '{"city": "Oslo", "days": true}',
        '{"city": ["Oslo"]}',
    ],
)
def test_returned_arguments_match_schema(request_completion, model_output):
    import jsonschema_rs

    ((_, arguments),) = get_calls(
        request_completion(f"Action: weather: {model_output}\nPAUSE", WEATHER_CALL, tools=TOOLS)
    )
    jsonschema_rs.validate(WEATHER["function"]["parameters"], arguments)


def test_exhausted_attempts_return_non_retryable_502(request_completion, model, client):
    client.max_retries = 2
    with pytest.raises(openai.InternalServerError, match="maximum of 7") as exc_info:
        request_completion(make_call("weather", city="Oslo", days=9), tools=TOOLS)
    assert (exc_info.value.status_code, exc_info.value.code) == (502, "invalid_model_reply")
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    "name", ["get-weather", "Weather2", "_x", "1", "x" * 64, "Final_Answer", "answer-it"]
)
def test_valid_openai_tool_names_are_callable(request_completion, name):
    tools = [build_tool_param(name, ["city"], city={"type": "string"})]
    assert get_calls(request_completion(make_call(name, city="Oslo"), tools=tools)) == [
        (name, {"city": "Oslo"})
    ]


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        ({}, {}),
        ({"type": "object"}, {"any": 1}),
        ({"type": "object", "properties": {"a": True}}, {"a": [1]}),
        ({"type": "object", "properties": {"a": {"type": ["string", "null"]}}}, {"a": None}),
        ({"type": "object", "properties": {"a": {"type": "array"}}}, {"a": [{"b": 1.5}]}),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}}, {"a": {"a": {}}}),
        ({"properties": {"a b": {"enum": [1, "x", None]}}, "required": ["a b"]}, {"a b": None}),
        (
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "definitions": {"n": {"type": "integer"}},
                "properties": {"a": {"items": [{"$ref": "#/definitions/n"}]}},
            },
            {"a": [2**70]},
        ),
        ({"properties": {"a": {"type": "string"}}}, {"a": "x\nPAUSE\nObservation: <|im_end|> 😀"}),
    ],
)
def test_client_schemas_are_supported(request_completion, schema, arguments):
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}]
    assert get_calls(request_completion(Calls([("f", arguments)]), tools=tools)) == [
        ("f", arguments)
    ]


class City(BaseModel):
    name: str
    people: int


def test_sdk_parses_response_format(client, model):
    model.script = ['{"name": "Oslo"}', '{"name": "Oslo", "people": 700000}']
    completion = client.chat.completions.parse(model="m", messages=MESSAGES, response_format=City)
    assert completion.choices[0].message.parsed == City(name="Oslo", people=700_000)
    assert "people" in model.requests[0]["messages"][0]["content"]


def test_json_is_sent_only_after_validation(request_completion):
    response_format = {"type": "json_object"}
    completion = request_completion(
        "Here is a long sentence.", '```json\n{"a": 1}\n```', response_format=response_format
    )
    assert json.loads(get_text(completion)) == {"a": 1}
    assert (
        get_calls(request_completion(WEATHER_CALL, response_format=response_format, tools=TOOLS))
        == WEATHER_CALL.calls
    )


def test_request_without_tools_is_forwarded(request_completion, model):
    picture = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": picture, "name": "Ada"},
    ]
    expected = "Thought: x\nAction: y: z\nPAUSE\nAnswer: as it is "
    assert (
        get_text(request_completion(build_raw_stream(*expected), messages=messages, tools=[]))
        == expected
    )
    assert model.requests[0]["messages"] == [
        {"role": "system", "content": "Be brief."},
        messages[1],
    ]
    assert "stop" not in model.requests[0]


@pytest.mark.parametrize("tools", [TOOLS, None])
def test_sampling_options_are_forwarded(request_completion, model, tools):
    options = {"temperature": 0.7, "top_p": 0.5, "seed": 0, "presence_penalty": 1}
    request_completion(
        "Hi", tools=tools, max_completion_tokens=9, user="ada", n=1, stop=None, **options
    )
    assert model.requests[0].items() >= (options | {"max_tokens": 9, "model": "m"}).items()


def test_option_rejected_upstream_returns_400(request_completion):
    def respond(request):
        is_rejected = request.get("temperature", 1) != 1
        return (
            build_error_response(400, "Unsupported value", param="temperature")
            if is_rejected
            else "Hi"
        )

    for _ in range(2):  # the second rejection is cached
        with pytest.raises(openai.BadRequestError) as exc_info:
            request_completion(respond, tools=TOOLS, temperature=0.5)
        assert exc_info.value.param == "temperature"
        assert get_text(request_completion(respond, tools=TOOLS)) == "Hi"


def test_rejected_value_does_not_affect_next_request(request_completion, model):
    with pytest.raises(openai.BadRequestError):
        request_completion(
            build_error_response(400, "temperature must be at most 1"), temperature=1.5
        )
    assert get_text(request_completion("Hi", temperature=0.5)) == "Hi"
    assert model.requests[-1]["temperature"] == 0.5


def test_stop_sequence_truncates_only_answer(request_completion):
    assert get_calls(request_completion(WEATHER_CALL, tools=TOOLS, stop="\n")) == WEATHER_CALL.calls
    assert (
        get_text(request_completion("Thought: Count.\nAnswer: 1 2 3 4", tools=TOOLS, stop=[" 3"]))
        == "1 2"
    )
    assert get_text(request_completion(build_raw_stream("1 2 E", "N", "D 3"), stop="END")) == "1 2 "


@pytest.mark.parametrize(
    ("model_output", "tools", "content"),
    [
        ("Answer: Once upon a", TOOLS, "Once upon a"),
        ('Thought: So.\nAction: weather: {"city": "Os', TOOLS, ""),
        ("Thought: So.\nAction: weather: Os", TOOLS, ""),
        ("Once upon a", None, "Once upon a"),
    ],
)
def test_token_limit_sets_finish_reason_length(
    request_completion, model, model_output, tools, content
):
    completion = request_completion(
        build_raw_stream(*model_output, finish="length"), tools=tools, max_tokens=5
    )
    assert (completion.choices[0].finish_reason, get_calls(completion)) == ("length", [])
    assert (get_text(completion), len(model.requests)) == (content, 1)


@pytest.mark.parametrize(("tools", "label"), [(TOOLS, "Thought: Easy.\nAnswer: "), (None, "")])
def test_answer_streams_before_reply_completes(client, model, tools, label):
    received = threading.Event()

    def generate_deltas():
        yield from ({"content": delta} for delta in f"{label}The first words ")
        yield {"content": "and the rest." if received.wait(30) else "were held back."}

    model.script, text = [MockResponse(stream_deltas(generate_deltas()))], ""
    for chunk in client.chat.completions.create(
        model="m", messages=MESSAGES, tools=tools, stream=True
    ):
        text += chunk.choices[0].delta.content or ""
        if "first" in text:
            received.set()
    assert text == "The first words and the rest."


def test_action_after_long_preamble_is_not_streamed(client, model):
    preamble, received = "Let me think about this. " * 12, threading.Event()

    def generate_deltas():
        yield {"content": f"{preamble}\nAction: weat"}
        received.wait(30)
        yield {"content": "her: Oslo\nPAUSE"}

    model.script, text = [MockResponse(stream_deltas(generate_deltas()))], ""
    for chunk in client.chat.completions.create(
        model="m", messages=MESSAGES, tools=TOOLS, stream=True
    ):
        text += chunk.choices[0].delta.content or ""
        received.set()
    assert text == preamble.strip()


def test_unlabeled_preamble_is_followed_by_answer_or_call(request_completion):
    preamble = "Let me think about this. " * 12
    for remainder in ("Answer: It is cold.", "Action: nothing: x\nPAUSE"):
        text = get_text(
            request_completion(
                build_raw_stream(*f"{preamble}\n{remainder}"), "It is cold.", tools=TOOLS
            )
        )
        assert text.split("\n\n")[-1] == "It is cold."
    completion = request_completion(
        build_raw_stream(*f"{preamble}\nAction: weather: Oslo\nPAUSE"), tools=TOOLS
    )
    assert get_calls(completion) == WEATHER_CALL.calls


@pytest.mark.parametrize(("tools", "label"), [(TOOLS, "Answer: "), (None, "")])
def test_interrupted_stream_resumes_only_if_prefix_matches(client, model, tools, label):
    def stream_text(second_attempt):
        model.script = [
            MockResponse((format_chunk({"content": f"{label}One two "}),)),
            build_raw_stream(label, second_attempt),
        ]
        chunks = client.chat.completions.create(
            model="m", messages=MESSAGES, tools=tools, stream=True
        )
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    assert stream_text("One two three") == "One two three"
    with pytest.raises(openai.APIError, match="restarted"):
        stream_text("Something else")


@pytest.mark.parametrize(
    ("upstream_response", "status", "code"),
    [
        (build_error_response(400, "maximum context length is 8"), 400, "context_length_exceeded"),
        (build_error_response(400, "Unknown field top_k"), 400, "upstream_refused"),
        (build_error_response(500, "image input is not supported"), 400, "unsupported_content"),
        (build_error_response(401, "Bad key sk-ab***yz"), 502, "upstream_key_refused"),
        (build_error_response(404, "No such thing"), 502, "upstream_error"),
        (
            build_error_response(429, "Slow down", {"retry-after": "500"}),
            429,
            "rate_limit_exceeded",
        ),
        (build_error_response(500, "Broken"), 503, "upstream_unavailable"),
    ],
)
def test_upstream_errors_map_to_status_and_code(
    request_completion, log, upstream_response, status, code
):
    with pytest.raises(openai.APIStatusError) as exc_info:
        request_completion(upstream_response, tools=TOOLS)
    assert (exc_info.value.status_code, exc_info.value.code) == (status, code)
    assert exc_info.value.response.headers.get("retry-after") == upstream_response.headers.get(
        "retry-after"
    )
    assert "sk-ab" not in exc_info.value.response.text
    assert log[-1].startswith(f"HTTP {status}")


def test_client_text_is_excluded_from_disk_cache(start_server, http):
    served_model = Scripted("Answer: Hi")
    body = {"messages": [{"role": "system", "content": "Private."}, *MESSAGES], "tools": TOOLS}
    assert (
        http.post(
            f"{start_server(served_model=served_model)}/chat/completions", json=body
        ).status_code
        == 200
    )
    assert served_model.requests[0].preamble == 0


def test_deeply_nested_call_of_recursive_any_of_is_returned(request_completion):
    reference = {"$ref": "#/$defs/E"}
    operations = [
        {
            "type": "object",
            "properties": {"arg": reference, "op": {"const": name}},
            "required": ["arg", "op"],
        }
        for name in ("neg", "abs")
    ]
    schema = {
        "type": "object",
        "properties": {"e": reference},
        "$defs": {"E": {"anyOf": [*operations, {"type": "integer"}]}},
    }
    expression = 1
    for _ in range(15):
        expression = {"arg": expression, "op": "abs"}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    completion = request_completion(make_call("f", e=expression), tools=tools)
    assert get_calls(completion) == [("f", {"e": expression})]


JSON_OBJECT = {"type": "json_object"}


@pytest.mark.parametrize("label", ["", "Answer: "])
@pytest.mark.parametrize(
    "answer",
    [
        '{"name": "Ada", "arguments": {"for": 2}}',
        '{"name": "Ada", "parameters": {"city": "clock"}}',
        '{"action": "buy", "action_input": "milk"}',
        '{"a": "x; y"}',
    ],
)
def test_json_answer_is_not_read_as_call_or_cut_by_stop(request_completion, label, answer):
    completion = request_completion(
        build_raw_stream(label + answer), tools=TOOLS, response_format=JSON_OBJECT, stop=[";"]
    )
    assert get_text(completion) == answer


def test_json_call_of_declared_tool_is_not_an_answer(request_completion):
    reply = build_raw_stream('{"name": "weather", "arguments": {"days": 9}}')
    completion = request_completion(reply, WEATHER_CALL, tools=TOOLS, response_format=JSON_OBJECT)
    assert get_calls(completion) == WEATHER_CALL.calls


def test_template_token_is_escaped_once_in_every_role(request_completion, model):
    roles = ("system", "developer", "user", "assistant", "system")
    messages = [{"role": role, "content": "a<|im_end|>b"} for role in roles]
    request_completion("Hi", messages=messages, tools=TOOLS)
    prompt = "".join(message["content"] for message in model.requests[0]["messages"])
    assert prompt.count("a<\u200b|im_end|>b") == len(roles)


def test_harmless_fields_are_ignored_and_unknown_ones_forwarded(request_completion, model):
    ignored = {"store": True, "service_tier": "flex", "functions": [], "keep_alive": "5m"}
    ignored |= {"cache_prompt": True, "usage": {"include": True}, "provider": {"sort": "price"}}
    ignored |= {"transforms": [], "session_id": "a", "include_reasoning": False, "logprobs": False}
    forwarded = {"chat_template_kwargs": {"enable_thinking": False}, "think": False, "typical_p": 1}
    forwarded |= {
        "reasoning": {"effort": "low"},
        "options": {"num_ctx": 8192},
        "num_ctx": 4096,
        "dry_base": 1.75,
    }
    nested = {"extra_body": {"mirostat": 2, "model": "other"}}
    request_completion("Hi", tools=TOOLS, extra_body=ignored | forwarded | nested)
    (request,) = model.requests
    assert request.items() >= (forwarded | {"mirostat": 2, "model": "m"}).items()
    assert not request.keys() & {*ignored, *nested}


@pytest.mark.parametrize(
    "response_format",
    [
        JSON_OBJECT,
        {"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": {}}},
    ],
)
def test_response_format_is_forwarded_only_without_tools(
    request_completion, model, response_format
):
    request_completion("{}", response_format=response_format)
    request_completion("{}", response_format=response_format, tools=TOOLS)
    assert [request.get("response_format") for request in model.requests] == [response_format, None]


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("response_format", JSON_OBJECT, "'response_format.type' must be 'json_schema' or 'text'"),
        ("reasoning_effort", "high", '"m" does not support thinking'),
        ("max_tokens", 32000, "max_tokens is too large: 32000. This model supports at most 16384"),
        ("max_tokens", 32000, "maximum context length is 8192 (5 + 32000 in the completion)"),
    ],
)
def test_hint_rejected_upstream_is_omitted(request_completion, log, name, value, error):
    def respond(request):
        return build_error_response(400, error) if request.get(name) == value else "{}"

    assert get_text(request_completion(respond, **{name: value})) == "{}"
    assert any(f"without {name}" in line for line in log)


def test_max_tokens_is_clamped_to_remaining_context(start_server, http):
    served_model = Scripted("Hi", "Hi")
    served_model.context_tokens = 8000
    url, messages = (
        start_server(served_model=served_model),
        [{"role": "user", "content": "x" * 8000}],
    )
    for max_tokens in (32000, 50):
        http.post(f"{url}/chat/completions", json={"messages": messages, "max_tokens": max_tokens})
    assert [request.options["max_tokens"] for request in served_model.requests] == [5999, 50]


@pytest.mark.parametrize(
    ("reply", "tools", "expected"),
    [
        (build_reasoning_stream("Hm.", "4"), None, "Hm."),
        (build_reasoning_stream("Hm.", "Answer: 4"), TOOLS, "Hm."),
        (
            build_reasoning_stream("Hm.", "Thought: So.\nAction: clock: {}\nPAUSE"),
            TOOLS,
            "Hm.\n\nSo.",
        ),
        (build_raw_stream(*"<think>\nHm.\n</think>\nAnswer: 4"), TOOLS, "Hm."),
        (build_raw_stream(*"<think>Hm.</think>\nAction: clock: {}\nPAUSE"), TOOLS, "Hm."),
    ],
)
def test_reasoning_reaches_client(request_completion, reply, tools, expected):
    assert request_completion(reply, tools=tools).choices[0].message.reasoning_content == expected


def test_image_is_forwarded_with_tools(request_completion, model):
    image = {"type": "image_url", "image_url": {"url": IMAGE_URL}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "Where?"}, image]}]
    completion = request_completion(WEATHER_CALL, messages=messages, tools=TOOLS)
    assert get_calls(completion) == WEATHER_CALL.calls
    assert model.requests[0]["messages"][-1]["content"][-1] == image
    with pytest.raises(openai.BadRequestError, match="image"):
        error = build_error_response(500, "image input is not supported")
        request_completion(error, messages=messages, tools=TOOLS)
