"""Mock servers that behave as each provider is documented or reported to."""

import json

import pytest
from pydantic import BaseModel

from react_agent import Agent
from react_agent.events import Notice, Observation
from react_agent.models.endpoint.quirks import inline_tool_references
from tests.support.mock_server import (
    Calls,
    MockResponse,
    ModelServer,
    build_error_response,
    format_chunk,
    make_call,
    stream_deltas,
)

FUNCTION = {"name": "calculate", "arguments": '{"expression": "6 * 7"}'}
CALL = {"tool_calls": [{"index": 0, "id": "a", "function": FUNCTION}]}


def run_native(model, *script, **options):
    model.script = list(script)
    return Agent("m", model.base_url, mode="native", **options).run("?")


def get_call_messages(request):
    return [message for message in request["messages"] if message.get("tool_calls")]


def get_results(run):
    return [observation.text for observation in run.only(Observation)]


def test_deepseek_gets_reasoning_with_every_earlier_call(model):
    def respond_as_deepseek(request):
        if not all("reasoning_content" in message for message in get_call_messages(request)):
            return build_error_response(
                400, "The `reasoning_content` in the thinking mode must be passed back."
            )
        if request["messages"][-1]["role"] == "tool":
            return "42"
        return MockResponse(
            stream_deltas([{"reasoning_content": "Multi"}, {"reasoning_content": "ply."}, CALL])
        )

    model.script = [respond_as_deepseek]
    conversation = Agent("m", model.base_url, reasoning_effort="high", mode="native").conversation()
    assert conversation.run("?").answer == "42"
    assert get_call_messages(model.requests[-1])[-1]["reasoning_content"] == "Multiply."

    # A call that another model made has no reasoning.
    model.script = [make_call("calculate", expression="1"), respond_as_deepseek]
    assert conversation.run("?").answer == "42"
    assert model.requests[-1]["reasoning_effort"] == "high"


def test_openrouter_receives_merged_reasoning_details(model):
    text = {"type": "reasoning.text", "index": 0}
    encrypted = {"type": "reasoning.encrypted", "index": 0, "data": "abc"}
    details = [text | {"text": "Multi"}, text | {"text": "ply.", "signature": "s"}, encrypted]
    deltas = [{"reasoning": "x", "reasoning_details": [detail]} for detail in details]
    run_native(model, MockResponse(stream_deltas([*deltas, CALL])), "42")
    merged = text | {"text": "Multiply.", "signature": "s"}
    assert get_call_messages(model.requests[-1])[-1]["reasoning_details"] == [merged, encrypted]


def test_reasoning_is_omitted_if_server_rejects_it(model):
    def reject_reasoning(request):
        if "reasoning" in get_call_messages(request)[-1]:
            return build_error_response(400, "messages.2: property 'reasoning' is unsupported")
        return "42"

    assert (
        run_native(
            model, MockResponse(stream_deltas([{"reasoning": "Hm."}, CALL])), reject_reasoning
        ).answer
        == "42"
    )


def test_a_native_call_in_text_mode_is_used(model):
    model.script = [MockResponse(stream_deltas([{"reasoning": "Hm."}, CALL], "tool_calls")), "42"]
    run = Agent("m", model.base_url).run("?")
    assistant_message = model.requests[-1]["messages"][-2]
    assert (run.answer, get_results(run)) == ("42", ["42"])
    assert assistant_message == {
        "role": "assistant",
        "content": f"Action: calculate: {FUNCTION['arguments']}\nPAUSE",
    }


def build_groq_error(generation, in_stream):
    details = {"code": "tool_use_failed", "failed_generation": generation}
    if in_stream:
        return MockResponse(
            iter([format_chunk(error={"message": "Failed to call a function.", **details})])
        )
    return build_error_response(400, "Tool choice is none, but model called a tool", **details)


@pytest.mark.parametrize("in_stream", [False, True])
def test_call_rejected_by_groq_is_parsed_or_retried(agent, in_stream):
    run = agent(
        build_groq_error("Sure thing", in_stream),
        build_groq_error(json.dumps(FUNCTION), in_stream),
        "42",
    ).run("?")
    assert [observation.error for observation in run.only(Observation)] == ["format", None]
    assert (run.answer, get_results(run)[1]) == ("42", "42")


def test_parallel_calls_are_split_for_single_call_template(model):
    def respond_as_llama(request):
        if any(len(message["tool_calls"]) > 1 for message in get_call_messages(request)):
            return build_error_response(500, "This model only supports single tool-calls at once!")
        return "done" if request["messages"][-1]["role"] == "tool" else parallel_calls

    parallel_calls = Calls([("calculate", {"expression": "1"}), ("calculate", {"expression": "2"})])
    assert run_native(model, respond_as_llama).answer == "done"
    first, one, second, two = model.requests[-1]["messages"][-4:]
    assert (one["content"], one["tool_call_id"]) == ("1", first["tool_calls"][0]["id"])
    assert (two["content"], two["tool_call_id"]) == ("2", second["tool_calls"][0]["id"])


def test_call_text_is_removed_if_template_rejects_it(model):
    def respond_as_mistral(request):
        if any(message["content"] for message in get_call_messages(request)):
            return build_error_response(
                400, "Assistant message must have either content or tool_calls, not both."
            )
        return "42"

    assert (
        run_native(
            model, MockResponse(stream_deltas([{"content": "Hm."}, CALL])), respond_as_mistral
        ).answer
        == "42"
    )


@pytest.mark.parametrize(
    ("message", "lacks_tools"),
    [
        ("registry/m does not support tools", True),
        ("No endpoints found that support tool use.", True),
        ("`tool calling` is not supported with this model", True),
        ("Function calling is not enabled for models/gemma", True),
        ("tools param requires --jinja flag", True),
        ("Unrecognized request argument supplied: tools", True),
        ("Jinja Exception: tool calls with an empty name are not supported", False),
        ("Parallel tool calls are not supported", False),
        ('Unknown name "const" at tools[0].function_declarations[0]', False),
    ],
)
def test_missing_tool_support_is_classified(model, message, lacks_tools):
    reason = run_native(model, build_error_response(400, message)).finish.reason
    assert ("cannot do function calling" in reason) == lacks_tools
    assert message.rstrip(".") in reason


def test_template_error_is_reported_without_retry(model):
    run = run_native(
        model, build_error_response(500, "Jinja Exception: Tool call IDs should be 9 long")
    )
    assert "chat template of m refused" in run.finish.reason
    assert len(model.requests) == 1


def test_gemini_retry_delay_is_used(agent):
    details = [{"@type": "google.rpc.QuotaFailure"}, {"retryDelay": "0.04s"}]
    limited = MockResponse([{"error": {"code": 429, "message": "Quota", "details": details}}], 429)
    assert agent(limited, "Hi").run("?").only(Notice)[0].text.endswith("again in 0.04 s.")


def build_openrouter_error(raw):
    return build_error_response(400, "Provider returned error", code=400, metadata={"raw": raw})


def test_openrouter_nested_error_is_reported_and_handled(agent, model):
    assert "Images only" in agent(build_openrouter_error("Images only")).run("?").finish.reason
    inner = json.dumps({"error": {"message": "Unsupported value.", "param": "temperature"}})
    assert agent(build_openrouter_error(inner), "Hi").run("?").answer == "Hi"
    assert "temperature" not in model.requests[-1]


def test_anthropic_low_balance_is_a_quota_error(agent):
    empty = build_error_response(
        400, "Your credit balance is too low.", type="invalid_request_error"
    )
    assert "Add credit" in agent(empty).run("?").finish.reason


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "abort"])
def test_unknown_finish_reason_is_an_error(agent, reason):
    run = agent(
        lambda _: MockResponse(stream_deltas([{"content": "Answer: The first"}], reason))
    ).run("?")
    assert (run.status, run.answer) == ("error", "")
    assert reason in run.finish.reason


@pytest.mark.parametrize(("reason", "answer"), [("eos", "A"), ("STOP", "A"), ("MAX_TOKENS", "B")])
def test_finish_reason_aliases_are_normalized(agent, reason, answer):
    assert (
        agent(MockResponse(stream_deltas([{"content": "A"}], reason)), "B").run("?").answer
        == answer
    )


class Seat(BaseModel):
    row: int


class Folder(BaseModel):
    folders: list[Folder]


def test_references_in_a_schema_are_inlined(model):
    def book(seat: Seat, others: list[Seat]): ...
    def tidy(top: Folder): ...

    run_native(model, "Hi", tools=[book, tidy])
    booking, tidying = (tool["function"]["parameters"] for tool in model.requests[0]["tools"])
    assert "$" not in json.dumps(booking)
    assert booking["properties"]["others"]["items"]["properties"]["row"]["type"] == "integer"
    assert "folders" in tidying["properties"]["top"]["properties"]
    assert "Folder" in tidying["$defs"]


def test_inlined_schema_size_is_bounded():
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = {"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": levels}
    assert len(json.dumps(inline_tool_references({"function": {"parameters": schema}}))) < 100_000


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions"])
@pytest.mark.parametrize("through_sdk", [False, True])
def test_a_base_url_keeps_its_query(model, monkeypatch, suffix, through_sdk):
    url = f"{model.base_url}{suffix}?api-version=preview"
    if through_sdk:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert Agent("m", url, mode="native").run("?").answer == "Hello"
    assert [received.query for received in model.received] == [{"api-version": "preview"}] * 3
    assert ("x-stainless-lang" in model.received[-1].headers) == through_sdk


def test_a_key_in_the_url_or_a_header_is_never_shown(model):
    in_url, in_header = "url-secret-123", "header-secret-456"
    model.script = [build_error_response(401, f"Neither {in_url} nor {in_header} is valid")]
    headers = {"Authorization": f"Token {in_header}"}
    run = Agent("m", f"{model.base_url}?key={in_url}", extra_headers=headers).run("?")
    assert "Neither [key] nor [key]" in run.finish.reason
    assert "secret-" not in json.dumps(run.to_dict())


@pytest.fixture
def openai_variables(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-team")


def test_openai_variables_reach_their_server_and_no_other(model, openai_variables, mode):
    Agent("m", mode=mode).run("?")
    with ModelServer("Hi") as other:
        Agent(base_url=other.base_url, api_key="its-own", mode=mode).run("?")
    sent = model.received[-1].headers
    assert sent["authorization"] == "Bearer private-API_KEY"
    assert (sent["openai-organization"], sent["x-team"]) == ("private-ORG_ID", "private-team")
    assert "ADMIN" not in str(model.received)
    assert {received.headers["authorization"] for received in other.received} == {"Bearer its-own"}
    assert "private" not in str(other.received)


def test_fallback_endpoint_receives_no_openai_variable(model, openai_variables, home):
    model.script = [build_error_response(402, "No credit")]
    with ModelServer("Hi") as other:
        table = '[[endpoints]]\nmodel = "m"\nbase_url = "{}"\n'
        (home / "config.toml").write_text(
            table.format(model.base_url) + table.format(other.base_url)
        )
        assert Agent().run("?").answer == "Hi"
    assert "private" in str(model.received)
    assert "private" not in str(other.received)


@pytest.mark.parametrize("through_sdk", [False, True])
def test_a_redirect_is_not_followed(model, monkeypatch, through_sdk):
    if through_sdk:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    with ModelServer("Hi") as other:
        model.script = [MockResponse("", 307, {"Location": f"{other.base_url}/chat/completions"})]
        assert "--base-url" in Agent("m", model.base_url, api_key="k").run("?").finish.reason
    assert other.received == []


def test_text_before_dropped_call_is_not_an_answer(model):
    model.script = [
        MockResponse(stream_deltas([{"content": "Let me work that out."}], "tool_calls")),
        "42",
    ]
    assert Agent("m", model.base_url, mode="native").run("?").answer == "42"
