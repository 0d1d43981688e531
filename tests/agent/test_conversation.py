import itertools
import json

from react_agent import Agent, tool
from react_agent.events import Notice
from tests.support.mock_server import build_error_response, make_call

CALCULATE_CALL = make_call("calculate", expression="6 * 7")


def test_conversation_keeps_history_until_reset(agent, model):
    chat = agent(CALCULATE_CALL, "It is 42.", "Yes.").conversation()
    chat.run("My sum?")
    chat.run("Sure?")
    previous, current = (request["messages"] for request in model.requests[-2:])
    assert current[: len(previous)] == previous
    assert current[-2]["content"].endswith("It is 42.")
    chat.reset()
    chat.run("Again?")
    assert "My sum?" not in json.dumps(model.requests[-1])


def test_conversation_can_change_mode(model):
    model.script = [CALCULATE_CALL, "It is 42.", "Yes."]
    first = Agent("m", model.base_url, mode="native").run("My sum?")
    Agent("m", model.base_url, mode="text").conversation(after=first).run("Sure?")
    messages = model.requests[-1]["messages"]
    assert all(
        message.keys() == {"role", "content"} and message["role"] != "tool" for message in messages
    )
    assert messages[-2]["content"] == "Answer: It is 42."


def test_compaction_removes_oldest_observations_and_emits_notice(agent, model):
    page = tool(lambda number: f"page {number} " + "word " * 1500, name="page")
    numbers = itertools.count(1)

    def respond(request):
        if len(text := json.dumps(request["messages"])) > 20_000:
            return build_error_response(400, "too long", code="context_length_exceeded")
        return "done" if "page 3" in text else make_call("page", number=next(numbers))

    run = agent(respond, tools=[page], instructions="Be kind.").run("My question")
    sent = json.dumps(model.requests[-1]["messages"])
    assert run.answer == "done"
    assert all(expected in sent for expected in ("Be kind.", "My question", "page 3"))
    assert "page 1" not in sent
    assert "oldest observations" in run.only(Notice)[0].text


def test_long_conversation_fits_small_context(agent, model):
    def respond(request):
        too_long = len(json.dumps(request["messages"])) > 7000
        return build_error_response(400, "exceeds the context size") if too_long else "word " * 200

    chat = agent(respond).conversation()
    assert {chat.run(f"Question {n}").status for n in range(12)} == {"answered"}
    assert "Question 10" in json.dumps(model.requests[-1])


def test_question_larger_than_context_is_an_error(agent):
    run = agent(build_error_response(400, "This model's maximum context length is 8 tokens")).run(
        "?"
    )
    assert run.status == "error"
    assert "Shorten the question" in run.finish.reason
