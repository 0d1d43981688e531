import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent import Agent
from react_agent.events import Partial, Reply
from react_agent.models import Scripted
from react_agent.protocols.answer_stream import AnswerStream
from tests.support.mock_server import MockResponse, format_chunk, make_call, stream_deltas

PROTOCOL = Agent(Scripted()).protocol


def stream_answer(reply, chunk_size):
    answer = AnswerStream(PROTOCOL)
    deltas = [
        answer.feed(Partial(reply[i : i + chunk_size], i == 0))
        for i in range(0, len(reply), chunk_size)
    ]
    return list(filter(None, [*deltas, answer.finish(PROTOCOL.read(Reply(reply)).answer or "")]))


@pytest.mark.parametrize("chunk_size", [1, 2, 5])
@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Thought: Easy.\nAnswer: One\n\ntwo [1] <b>", "One\n\ntwo [1] <b>"),
        ("**Answer:** It is **4**.\nPAUSE", "It is **4**."),
        ("Answer: 你好，世界<|im_end|>junk", "你好，世界"),
        ("<think>Answer: no</think>\nAnswer: yes indeed", "yes indeed"),
        ("**Answer: 2 ** 3 = 8**", "2 ** 3 = 8"),
        ("Answer:\n    a = 1\n    b = 2", "    a = 1\n    b = 2"),
        ("What has keys but no locks?\nAnswer: A piano", ""),
        ("<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>Answer: 4", "4"),
        ("Let me see.\nAction: calculate: 1\nPAUSE\nObservation: 1\nAnswer: 1", ""),
    ],
)
def test_deltas_have_no_labels_and_never_restart(reply, answer, chunk_size):
    deltas = stream_answer(reply, chunk_size)
    assert "".join(delta.text for delta in deltas) == answer
    assert not any(delta.restart for delta in deltas)


PARTS = ["Answer:", "Action: calculate: 1", "Thought:", "PAUSE", "\n", " ", "word", "```", "**"]


@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join), st.integers(1, 9))
def test_deltas_since_last_restart_concatenate_to_answer(reply, chunk_size):
    joined = ""
    for delta in stream_answer(reply, chunk_size):
        joined = delta.text if delta.restart else joined + delta.text
    assert joined == (PROTOCOL.read(Reply(reply)).answer or "")


def test_answer_streams_before_its_reply_ends(agent, mode):
    chunk_received, start = threading.Event(), "Tea is a drink. " * 20

    def reply():
        yield format_chunk({"content": "Answer: " * (mode == "text") + start})
        yield from stream_deltas([{"content": "Yes." if chunk_received.wait(30) else "Too late."}])

    deltas = []
    script = make_call("calculate", expression="1"), MockResponse(reply())
    for event in agent(*script).stream("?", partial=True):
        if event.type == "answer_piece":
            deltas.append(event.text)
            chunk_received.set()
    assert "".join(deltas) == event.answer == f"{start}Yes."


def test_text_before_native_call_is_not_streamed_as_answer(model):
    function = {"name": "calculate", "arguments": '{"expression": "6 * 7"}'}
    deltas = [{"content": "Let me work that out."}, {"tool_calls": [{"function": function}]}]
    model.script = [MockResponse(stream_deltas(deltas, "tool_calls")), "42"]
    events = Agent("m", model.base_url, mode="native").stream("?", partial=True)
    assert [event.text for event in events if event.type == "answer_piece"] == ["42"]
