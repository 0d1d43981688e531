"""Stop sequences, restarts and batching."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from react_agent.events import Notice, Partial, Reply
from react_agent.serve.stream_buffer import StreamBuffer, batch_deltas

TEXT = st.text("ab.", max_size=4)


@given(st.lists(TEXT), st.lists(TEXT, max_size=3), st.integers(0, 9))
def test_streamed_text_equals_unstreamed_text(deltas, stop, interruption_index):
    buffer = StreamBuffer(stop)
    sent = [buffer.add_delta(delta) for delta in deltas[:interruption_index]]
    sent += [buffer.add_delta(delta, restart=index == 0) for index, delta in enumerate(deltas)]
    answer = "".join(deltas)
    end = min((answer.find(word) for word in stop if word and word in answer), default=len(answer))
    assert (
        "".join(sent) + buffer.flush_answer(answer)
        == StreamBuffer(stop).flush_answer(answer)
        == answer[:end]
    )


def test_queued_deltas_merge_within_one_attempt():
    async def generate_events():
        for item in (Partial("a", True), Partial("b"), Partial("c", True), Notice("n")):
            yield item
        for _ in range(1000):
            yield Partial("d")
        yield Reply("done")

    async def collect_events():
        return [item async for item in batch_deltas(generate_events())]

    first, second, notice, *deltas, reply = asyncio.run(collect_events())
    assert (first, second, notice) == (Partial("ab", True), Partial("c", True), Notice("n"))
    assert ("".join(delta.text for delta in deltas), reply) == ("d" * 1000, Reply("done"))
    assert len(deltas) < 10
