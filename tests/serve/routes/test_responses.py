"""The Responses API, validated against the openai SDK's types."""

import json

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import BaseModel, TypeAdapter

from react_agent.serve.routes.fields import _REFUSED_FIELDS, IGNORED_FIELDS
from react_agent.serve.routes.responses import ResponsesRequest
from tests.serve.wire import (
    CODEX_REQUEST,
    IMAGE_URL,
    TOOLS,
    build_raw_stream,
    build_reasoning_stream,
    parse_events,
)
from tests.support.mock_server import Calls, build_error_response, make_call

FUNCTIONS = [{"type": "function", "strict": True} | tool["function"] for tool in TOOLS]
EVENT = TypeAdapter(ResponseStreamEvent)


@pytest.fixture(params=["unstreamed", "streamed"])
def create_response(request, client, model):
    def create_response(*script, input="Hi", **fields):
        model.script = list(script)
        fields |= {"model": "any", "input": input}
        if request.param == "unstreamed":
            return Response.model_validate(client.responses.create(**fields).to_dict())
        events = list(client.responses.create(stream=True, **fields))
        events = [EVENT.validate_python(event.to_dict()) for event in events]
        assert [event.sequence_number for event in events] == list(range(len(events)))
        response = events[-1].response
        assert [e.item for e in events if e.type == "response.output_item.done"] == response.output
        deltas = (event.delta for event in events if event.type == "response.output_text.delta")
        assert "".join(deltas) == response.output_text
        return response

    return create_response


def get_calls(response):
    calls = (item for item in response.output if item.type == "function_call")
    return [(call.name, json.loads(call.arguments)) for call in calls]


def test_two_step_tool_loop(create_response, model):
    items = [{"role": "user", "content": "Hi"}]
    steps = [Calls([("clock", {}), ("weather", {"city": "Tromsø"})]), make_call("clock")]
    for step in steps:
        response = create_response(step, input=items, tools=FUNCTIONS, instructions="Be brief.")
        assert get_calls(response) == step.calls
        items += [item.to_dict() for item in response.output]
        for call in reversed(response.output[1:]):
            items += [
                {"type": "function_call_output", "call_id": call.call_id, "output": call.name}
            ]
    response = create_response("Cold.", input=items, tools=FUNCTIONS, instructions="Be brief.")
    assert (response.status, response.output_text) == ("completed", "Cold.")
    assert (response.usage.input_tokens, response.usage.total_tokens) == (10, 15)
    system, _, calls, results, *_ = [m["content"] for m in model.requests[-1]["messages"]]
    assert system.endswith("Be brief.")
    assert calls.startswith("Thought: I need a tool.\nAction: clock: {}\nAction: weather:")
    assert results == "Observation: clock\nObservation: weather"


@pytest.mark.parametrize("ending", ["Answer: Cold.", "Thought: So.\nAction: clock: {}\nPAUSE"])
def test_sdk_accumulator_accepts_stream(client, model, ending):
    model.script = [build_raw_stream(*f"{'Let me think about this. ' * 12}\n{ending}"), "Cold."]
    with client.responses.stream(model="m", input="Hi", tools=FUNCTIONS) as stream:
        last_item = stream.get_final_response().output[-1]
    assert last_item.type == ("message" if "Answer" in ending else "function_call")


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "clock"},
        {
            "type": "allowed_tools",
            "mode": "required",
            "tools": [{"type": "function", "name": "clock"}],
        },
    ],
)
def test_tool_choice_restricts_calls(create_response, choice):
    script = ("No.", make_call("weather", city="Oslo"), make_call("clock"))
    assert get_calls(create_response(*script, tools=FUNCTIONS, tool_choice=choice)) == [
        ("clock", {})
    ]


def test_sdk_parses_text_format(client, model):
    class City(BaseModel):
        people: int

    model.script = ["{}", '{"people": 7}']
    assert client.responses.parse(model="m", input="Hi", text_format=City).output_parsed.people == 7
    assert model.requests[0]["response_format"]["json_schema"]["name"] == "City"


@pytest.mark.parametrize(("tools", "label"), [(FUNCTIONS, "Answer: "), ([], "")])
def test_reasoning_precedes_message(create_response, tools, label):
    response = create_response(build_reasoning_stream("Two and two.", f"{label}4"), tools=tools)
    reasoning, message = response.output
    assert (reasoning.summary[0].text, message.content[0].text) == ("Two and two.", "4")


def test_token_limit_makes_response_incomplete(create_response, model):
    response = create_response(build_raw_stream("Once", finish="length"), max_output_tokens=16)
    assert (response.status, response.output_text) == ("incomplete", "Once")
    assert response.incomplete_details.reason == "max_output_tokens"
    assert model.requests[0]["max_tokens"] == 16


def test_codex_request(url, http, model):
    patch = "*** Begin\n+x\n"
    model.script = [Calls([("sky__weather", {"city": "Oslo"}), ("patch", {"input": patch})])]
    events = parse_events(http.post(f"{url}/responses", json=CODEX_REQUEST).text)
    *_, last_event = map(EVENT.validate_python, events)
    _, call, freeform_call = last_event.response.output
    assert (call.namespace, call.name) == ("sky", "weather")
    assert (freeform_call.type, freeform_call.input) == ("custom_tool_call", patch)
    (request,) = model.requests
    system, question, calls, results = (message["content"] for message in request["messages"])
    assert system.endswith("One\n\nTwo")
    assert ("start: HUNK" in system, "web_search" in system) == (True, False)
    assert question == "Question: Context\n\nTask"
    assert calls.startswith("Thought: Plan\nAction: sky__weather: {}\nAction: patch:")
    assert {"type": "image_url", "image_url": {"url": IMAGE_URL}} in results
    assert not request.keys() & {"store", "include", "reasoning", "client_metadata"}


def test_streamed_overflow_is_a_failed_response(url, http, client, model):
    model.script = [build_error_response(400, "maximum context length is 8")]
    *_, failure = parse_events(http.post(f"{url}/responses", json=CODEX_REQUEST).text)
    assert failure["type"] == "response.failed"
    assert failure["response"]["error"]["code"] == "context_length_exceeded"
    with pytest.raises(openai.APIError, match="context"):
        list(client.responses.create(model="m", input="Hi", stream=True))


def test_returned_summary_is_a_thought_and_its_reference_is_skipped(create_response, model):
    items = [
        {"role": "user", "content": "Hi"},
        {"type": "item_reference", "id": "rs_1"},
        {"role": "assistant", "content": "<think>\nPlan\n</think>"},
        {"type": "function_call", "call_id": "a", "name": "clock", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "Noon"},
    ]
    create_response("Noon.", input=items, tools=FUNCTIONS)
    assert model.requests[0]["messages"][2]["content"] == "Thought: Plan\nAction: clock: {}\nPAUSE"


def test_stateful_and_invalid_requests_return_400(url, http, model):
    result = {"type": "function_call_output", "call_id": "a", "output": ""}
    stored_image = {"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}
    for fields, param, advice in [
        ({"previous_response_id": "r", "input": [result]}, "previous_response_id", "Session"),
        ({"conversation": "c"}, "conversation", "Session"),
        ({"background": True}, "background", "stream"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]", "openai.store"),
        ({"input": [{"id": "msg_1"}]}, "input[0]", "openai.store"),
        ({"input": [result]}, "input[0]", "whole conversation"),
        ({"input": [{"type": "compaction"}]}, "input[0].type", "messages"),
        ({"input": [stored_image]}, "input[0].content[0]", "no files"),
        ({"input": []}, "input", "required"),
        ({"messages": [{"role": "user"}]}, "messages", "another API"),
        ({"tools": [{"type": "function"}]}, "tools[0].name", "required"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type", "function"),
    ]:
        response = http.post(f"{url}/responses", json={"input": "Hi", "stream": True} | fields)
        error = response.json()["error"]
        assert (response.status_code, error["param"]) == (400, param)
        assert advice in error["message"]
    assert model.requests == []


def test_no_sdk_parameter_is_forwarded_untranslated():
    handled = {*ResponsesRequest.model_fields, *IGNORED_FIELDS, *_REFUSED_FIELDS}
    assert ResponseCreateParamsBase.__annotations__.keys() <= handled
