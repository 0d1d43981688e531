import itertools
import json
import threading
import time

import pytest

from react_agent import Agent, tool
from react_agent.events import Action, Notice, Observation, Reply
from tests.support.mock_server import (
    MockResponse,
    ModelServer,
    build_error_response,
    build_json_response,
    format_chunk,
    make_call,
    reject_tools_with_reasoning,
    stream_deltas,
)

KEY = "sk-very-secret-key"


def repeat_chunk(chunk, delay=0.0):
    while True:
        time.sleep(delay)
        yield chunk


def yield_then_block(*chunks):
    yield from chunks
    threading.Event().wait(30)


@pytest.mark.parametrize(
    ("reply", "expected", "request_count"),
    [
        (
            lambda _: build_error_response(401, f"Incorrect API key: {KEY}"),
            "REACT_AGENT_API_KEY",
            1,
        ),
        (lambda _: build_error_response(404, "The model `m` does not exist"), "given with -m", 1),
        (lambda _: MockResponse("<html>Not found</html>", 404), "--base-url", 1),
        (
            lambda _: build_error_response(429, "No money", type="insufficient_quota"),
            "Add credit",
            1,
        ),
        (lambda _: build_error_response(429, "Slow down", {"Retry-After": "900"}), "Wait 900 s", 1),
        (lambda _: build_error_response(503, "Busy"), "Try again later", 4),
        (
            lambda _: MockResponse([{"error": {"message": "Gemini error"}}], 400),
            "Gemini error",
            1,
        ),
        (lambda _: build_error_response(200, "No credit", code=402), "Add credit", 1),
        (lambda _: MockResponse("<!DOCTYPE html><p>Sign in"), "a web page", 1),
        (
            lambda _: MockResponse(
                iter([format_chunk(error={"code": 502, "message": "Upstream"})])
            ),
            "Upstream",
            4,
        ),
        (lambda _: MockResponse(iter(["data: {oops\n\n"])), "not a chat completion", 1),
        (
            lambda _: MockResponse(iter([format_chunk({"content": "Answer: The first ha"})])),
            "incomplete reply",
            4,
        ),
        (
            lambda _: MockResponse(yield_then_block(format_chunk({"content": "Answer: The"}))),
            "sent nothing for",
            1,
        ),
        (lambda _: MockResponse(repeat_chunk("x" * 10**6), 400), "s. Set --max-tokens", 1),
        (lambda _: MockResponse(repeat_chunk(": ping\n\n", 0.05)), "sent nothing for", 1),
        (
            lambda _: MockResponse(repeat_chunk(format_chunk({"content": "la " * 9000}))),
            "without ending",
            1,
        ),
        (
            lambda _: MockResponse(repeat_chunk(format_chunk({"content": "la "}), 0.01)),
            "did not end",
            1,
        ),
        (
            lambda _: MockResponse(stream_deltas([{"content": "Answer: A"}], "content_filter")),
            "content filter",
            1,
        ),
    ],
)
def test_error_message_is_one_line_with_fix(agent, model, reply, expected, request_count):
    run = agent(
        reply, api_key=KEY, timeout=1 if "nothing" in expected or "not end" in expected else 60
    ).run("?")
    assert (run.status, run.answer) == ("error", "")
    assert expected in run.finish.reason
    assert "\n" not in run.finish.reason
    assert KEY not in json.dumps(run.to_dict())
    assert len(model.requests) == request_count


def test_connection_error_hides_url_password(mode):
    with ModelServer() as closed:
        pass
    run = Agent("m", f"http://user:hunter2@127.0.0.1:{closed.server_port}/v1", mode=mode).run("?")
    assert "Check that it is running" in run.finish.reason
    assert "hunter2" not in json.dumps(run.to_dict())


def test_invalid_certificate_file_is_reported(model, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such/file")
    run = Agent("m", model.base_url.replace("http", "https")).run("?")
    assert "certificate variables" in run.finish.reason


def test_rate_limit_is_retried_with_notice(agent):
    response = MockResponse(
        stream_deltas([{"content": "Hi"}]), headers={"x-ratelimit-remaining-requests": "9"}
    )
    run = agent(build_error_response(429, "Slow down", {"retry-after-ms": "30"}), response).run("?")
    assert run.answer == "Hi"
    assert run.only(Notice)[0].text.endswith("HTTP 429. Trying again in 0.03 s.")
    assert run.only(Reply)[0].rate_limits == {"x-ratelimit-remaining-requests": "9"}


@pytest.mark.parametrize(
    "reply",
    [
        lambda _: build_json_response(content="Hi"),
        lambda _: build_json_response(
            content=[{"type": "thinking", "thinking": "x"}, {"type": "text", "text": "Hi"}]
        ),
        lambda _: build_json_response(content=None, refusal="Hi"),
        lambda _: MockResponse(
            stream_deltas(
                [{"content": None, "reasoning": "Action: calculate: 1"}, {"content": "Hi"}]
            )
        ),
        lambda _: MockResponse(
            stream_deltas([{"reasoning_content": "PAUSE\n"}, {"content": "Hi"}])
        ),
        lambda _: MockResponse(stream_deltas([{"content": "<think>\nPAUSE\n</think>Hi"}])),
        lambda _: MockResponse(
            itertools.chain(
                [format_chunk(choices=[]), format_chunk(choices=[{}])],
                stream_deltas([{"content": "Hi"}]),
            )
        ),
        lambda _: MockResponse(iter([format_chunk({"content": "Hi"}), "data: [DONE]\n\n"])),
        lambda _: MockResponse(yield_then_block(*stream_deltas([{"content": "Hi"}]))),
    ],
)
def test_response_formats_are_parsed(agent, reply):
    run = agent(reply).run("?")
    assert (run.status, run.answer, run.only(Action)) == ("answered", "Hi", [])


def test_connection_is_reused(agent, model):
    agent(make_call("calculate", expression="1"), "1").run("?")
    assert len({received.port for received in model.received if received.body}) == 1


def test_unsupported_fields_are_adapted_and_cached(agent, model):
    def reject_optional_fields(request):
        for name in ("stop", "temperature", "max_tokens"):
            if name in request:
                return build_error_response(400, "Unsupported parameter.", param=name)
        if "stream_options" in request:
            return MockResponse(
                {"detail": [{"loc": ["body", "stream_options"], "msg": "extra"}]}, 422
            )
        if request["messages"][0]["role"] == "system":
            return build_error_response(500, "System role not supported")
        return MockResponse(stream_deltas([{"content": "Hi"}]))

    assert (
        agent(reject_optional_fields, max_tokens=50, instructions="Be kind.").run("?").answer
        == "Hi"
    )
    assert model.requests[-1]["max_completion_tokens"] == 50
    assert "Be kind." in model.requests[-1]["messages"][0]["content"]
    model.received.clear()
    assert agent(reject_optional_fields, max_tokens=50).run("?").answer == "Hi"
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "make_remainder", [lambda: repeat_chunk(format_chunk({"content": "\nmore"})), yield_then_block]
)
def test_reading_stops_once_the_action_is_complete(model, make_remainder):
    action = [
        format_chunk({"content": chunk}) for chunk in ("Action: calculate: 2+", "2\nPAU", "SE")
    ]
    model.script = [MockResponse(itertools.chain(action, make_remainder())), "4"]
    run = Agent("m", model.base_url, timeout=20).run("?")
    assert (run.answer, run.only(Observation)[0].text) == ("4", "4")
    assert run.usage.estimated


@pytest.mark.parametrize(
    "template",
    ["Action: save:\n```\n{}\n```\nPAUSE", "<think>\n{}\n</think>Action: save: {{'text': {!r}}}"],
)
def test_stop_sequence_in_argument_or_reasoning_does_not_truncate(model, template):
    content, saved = "a\nPAUSE\nObservation: b", []
    save = tool(lambda text: saved.append(text), name="save")
    model.script = [template.format(content, content)] * 2 + ["done"]
    assert Agent("m", model.base_url, [save]).run("?").answer == "done"
    assert saved == [content]


def test_stop_sequence_in_answer_does_not_truncate(model):
    model.script = [answer := "It goes:\nAction: calculate: 1\nPAUSE\nObservation: 1\nThat is all."]
    assert Agent("m", model.base_url).run("?").answer == answer


def test_ollama_prompt_truncation_is_detected(agent):
    def respond(_):
        return MockResponse(stream_deltas([{"content": "Hi"}], usage={"prompt_tokens": 4096}))

    run = agent(respond).run("word " * 9000)
    assert run.status == "error"
    assert "OLLAMA_CONTEXT_LENGTH" in run.finish.reason


def build_call_delta(arguments, **fields):
    return {"tool_calls": [{"function": {"name": "calculate", "arguments": arguments}, **fields}]}


@pytest.mark.parametrize("fields", [{}, {"index": 0}, {"index": 0, "id": ""}])
def test_gemini_calls_without_an_index_keep_their_signature(model, fields):
    signature = {"google": {"thought_signature": "abc"}}
    deltas = [
        {"content": "Let me see."},
        build_call_delta('{"expression": "1+1"}', **{"id": "a", **fields}, extra_content=signature),
        build_call_delta('{"expression": "2+2"}', **{"id": "b", **fields}),
    ]
    model.script = [MockResponse(stream_deltas(deltas)), "ok"]
    Agent("m", model.base_url, mode="native").run("?")
    assistant_message, first, second = model.requests[-1]["messages"][-3:]
    assert assistant_message["content"] == "Let me see."
    assert assistant_message["tool_calls"][0]["extra_content"] == signature
    assert [c["id"] for c in assistant_message["tool_calls"]] == [
        first["tool_call_id"],
        second["tool_call_id"],
    ]
    assert first["tool_call_id"] != second["tool_call_id"]
    assert (first["content"], second["content"]) == ("2", "4")


def test_invalid_json_arguments_get_a_result_and_are_not_sent_back(model):
    model.script = [
        MockResponse(
            stream_deltas([build_call_delta('{"expression": "1', index=0, id="a")], "tool_calls")
        ),
        "ok",
    ]
    Agent("m", model.base_url, mode="native").run("?")
    assistant_message, result = model.requests[-1]["messages"][-2:]
    assert assistant_message["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "not a valid JSON" in result["content"]


def test_reasoning_is_turned_off_for_tools_unless_the_user_set_it(model):
    model.script = [reject_tools_with_reasoning]
    assert Agent("m", model.base_url, mode="native").run("?").answer == "Hi"
    run = Agent("m", model.base_url, mode="native", reasoning_effort="high").run("?")
    assert "--mode text" in run.finish.reason


@pytest.mark.parametrize("server_type", ["ollama", "vllm", "props", "proxy"])
def test_server_without_tool_support_suggests_text_mode(model, server_type):
    model.script = [
        {
            "ollama": build_error_response(400, "registry/m does not support tools"),
            "vllm": build_error_response(
                400, '"auto" tool choice requires --enable-auto-tool-choice'
            ),
        }.get(
            server_type,
            lambda _: MockResponse(
                itertools.chain([format_chunk(timings={})], stream_deltas([{"content": "Hi"}]))
            ),
        )
    ]
    if server_type == "props":
        model.pages["/props"] = {"chat_template_caps": {"supports_tools": False}}
    run = Agent("m", model.base_url, mode="native").run("?")
    assert run.status == "error"
    assert "--mode text" in run.finish.reason


def test_model_name_defaults_to_only_listed_model(model):
    model.pages["/v1/models"] = {"data": [{"id": "tiny"}]}
    Agent(base_url=model.base_url).run("?")
    assert model.requests[0]["model"] == "tiny"


@pytest.mark.parametrize(
    ("message", "details"),
    [
        ("temperature: range: 0..1", {}),
        ("Invalid 'temperature': decimal above maximum value.", {"param": "temperature"}),
        ("This model does not support temperature 1.5", {}),
        ("Unsupported value: 'temperature' does not support 1.5", {"param": "temperature"}),
        ("'max_tokens' or 'max_completion_tokens' is too large: 50", {"param": "max_tokens"}),
        ("seed must be positive", {"param": "seed"}),
        ("Unsupported content: {question}", {}),
    ],
)
def test_rejected_value_is_an_error_and_is_not_cached(agent, model, message, details):
    question = "Why stop if temperature is not supported in a system prompt?"
    options = {"temperature": 1.5, "max_tokens": 50, "seed": 7, "instructions": "Be kind."}
    error_response = build_error_response(400, message.format(question=question), **details)
    assert agent(error_response, "Hi", **options).run(question).status == "error"
    assert agent("Hi", **options).run(question).answer == "Hi"
    assert model.requests[0] == model.requests[1]


@pytest.mark.parametrize(
    "message",
    [
        "Unsupported value: 'temperature' does not support 0. Only the default (1) is supported.",
        "`temperature` is deprecated for this model.",
        "Unrecognized request arguments supplied: seed, temperature",
        'Unknown name "temperature": Cannot find field.',
        "temperature: Extra inputs are not permitted",
        "Argument not supported on this model: temperature",
    ],
)
def test_unsupported_field_is_cached_and_reported(agent, model, message):
    for script in ([build_error_response(400, message), "Hi"], ["Hi"]):
        run = agent(*script).run("What is the temperature?")
        assert "temperature" not in model.requests[-1]
        assert ["refused temperature=0" in notice.text for notice in run.only(Notice)] == [True]


def test_rejected_stop_value_is_omitted_for_one_request(model):
    model.script = [build_error_response(400, "stop: too many items"), "Hi"]
    agent = Agent("m", model.base_url)
    assert [agent.run("?").answer for _ in range(2)] == ["Hi", "Hi"]
    assert ["stop" in request for request in model.requests] == [True, False, True]


@pytest.mark.parametrize("text", ["", "Answer: The total is 12"])
@pytest.mark.parametrize(
    "error_lines",
    [
        'error: {"code":500,"message":"failed"}\n\n',
        "error: failed\r\n",
        'event: error\ndata: {"code":500,"message":"failed"}\n\n',
        "data: failed\nevent: error\n\n",
        'data: {"object":"error","message":"failed","code":500}\n\n',
        'data: {"choices":[{"error":{"message":"failed"}}]}\n\n',
        '{"error": {"message": "failed"}}\n',
    ],
)
def test_in_stream_error_fails_the_run(model, text, error_lines):
    chunks = [format_chunk({"content": text}), error_lines, "data: [DONE]\n\n"]
    model.script = [lambda _: MockResponse(iter(chunks))]
    run = Agent("m", model.base_url).run("?")
    assert (run.status, run.answer) == ("error", "")
    assert "failed" in run.finish.reason


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
def test_event_stream_is_parsed_at_any_chunk_boundary(model, newline, chunk_size):
    body = ': ping\n\ndata: {"choices":\ndata:[{"delta":{"content":"a\u2028error: b"}}]}\n\n'
    body = f"{body}data: [DONE]\n\n".replace("\n", newline)
    model.script = [MockResponse(map("".join, itertools.batched(body, chunk_size, strict=False)))]
    assert Agent("m", model.base_url).run("?").only(Reply)[0].text == "a\u2028error: b"


@pytest.mark.parametrize("through_sdk", [False, True])
def test_agents_with_different_settings_share_one_connection(model, monkeypatch, through_sdk):
    if through_sdk:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    for index in range(5):
        options = {"api_key": f"pool-key-{index}", "extra_headers": {"X-Request-Id": str(index)}}
        Agent("m", f"{model.base_url}?n={index}", timeout=60 + index, **options).run("?")
        headers = model.received[-1].headers
        assert headers["authorization"] == f"Bearer pool-key-{index}"
        assert headers["x-request-id"] == str(index)
    assert len({received.port for received in model.received}) == 1
