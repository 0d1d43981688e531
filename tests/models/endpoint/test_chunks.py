import pytest

from react_agent.models.endpoint.chunks import ChunkAccumulator

FIRST, SECOND = '{"a": 1}', '{"a": 2}'


def accumulate_calls(fragments):
    """Return each call's name and arguments, given (index, id, name, arguments) fragments."""
    accumulator = ChunkAccumulator()
    for index, call_id, name, arguments in fragments:
        call = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
        accumulator.add_chunk({"choices": [{"delta": {"tool_calls": [call]}}]})
    calls = accumulator.build_reply({"messages": []}, 0, "m", "").tool_calls
    assert len({call["id"] for call in calls}) == len(calls)
    return [tuple(call["function"].values()) for call in calls]


@pytest.mark.parametrize(
    "fragments",
    [
        [(0, "a1", "f", ""), (0, "a2", None, FIRST)],
        [(0, "a1", "f", ""), (1, None, None, FIRST)],
        [(0, "a1", "f", ""), (1, "a2", "", FIRST[:3]), (2, "a3", "", FIRST[3:])],
        [(0, "a1", "f", ""), (None, None, None, FIRST)],
        [(0, "a1", "f", ""), (0, None, "f", FIRST[:3]), (0, None, "f", FIRST[3:])],
        [(0, "a1", "f", FIRST[:3]), (0, "a2", "f", FIRST[3:])],
        [(0, "a1", None, FIRST), (0, None, "f", "")],
        [(0, "a1", "f", FIRST), (1, None, None, "")],
    ],
)
def test_fragments_of_one_call_are_merged(fragments):
    assert accumulate_calls(fragments) == [("f", FIRST)]


@pytest.mark.parametrize(
    "fragments",
    [
        [(0, "a", "f", FIRST), (0, "b", "f", SECOND)],
        [(None, None, "f", FIRST), (None, None, "f", SECOND)],
        [(0, "a", "f", FIRST), (1, "a", "f", ""), (1, "a", None, SECOND)],
        [(0, "a", "f", ""), (1, "b", "f", ""), (0, "c", None, FIRST), (1, "d", None, SECOND)],
        [(0, "a", "f", ""), (0, "b", "f", ""), (0, "a", None, FIRST), (0, "b", None, SECOND)],
        [(0, "a", "f", ""), (1, None, None, FIRST), (2, "b", "f", ""), (3, None, None, SECOND)],
        [(0, "a", "f", FIRST), (1, "b", None, ""), (1, None, "f", SECOND)],
    ],
)
def test_fragments_of_two_calls_stay_separate(fragments):
    assert accumulate_calls(fragments) == [("f", FIRST), ("f", SECOND)]
