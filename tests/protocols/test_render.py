"""Rendering of images, and incremental rendering with a RenderCache."""

import pytest

from react_agent.history import ModelTurn, ToolCall, ToolResult, UserTurn
from react_agent.models.profiles import SMALL_MODEL
from react_agent.protocols import PROTOCOLS, RenderCache, ToolChoice
from react_agent.tools.spec import ToolSpec

TOOLS = {"look": ToolSpec("look", "Look.", {"type": "object", "properties": {}})}
URL = "data:image/png;base64,AAAA"
IMAGE = {"type": "image_url", "image_url": {"url": URL}}
CALLS = ModelTurn("", (ToolCall("look", {}, "a"), ToolCall("look", {}, "b")))
HISTORY = [UserTurn("?"), CALLS, ToolResult("one", images=(URL,)), ToolResult("two")]


def build_text_part(text):
    return {"type": "text", "text": text}


@pytest.mark.parametrize(("mode", "text"), [("text", "Question: Hi"), ("native", "Hi")])
def test_images_follow_text_of_question(mode, text):
    request = PROTOCOLS[mode](TOOLS).render([UserTurn("Hi", images=(URL, URL))])
    assert request.messages[-1]["content"] == [build_text_part(text), IMAGE, IMAGE]


def test_image_with_no_text_has_no_empty_text_part():
    request = PROTOCOLS["native"](TOOLS).render([UserTurn("", images=(URL,))])
    assert request.messages[-1]["content"] == [IMAGE]


def test_primer_and_tool_choice_surround_question_with_image():
    protocol, choice = PROTOCOLS["text"](TOOLS, profile=SMALL_MODEL), ToolChoice(may_call=False)
    plain = protocol.render([UserTurn("Hi")], choice).messages[-1]["content"]
    request = protocol.render([UserTurn("Hi", images=(URL,))], choice)
    before, image, after = request.messages[-1]["content"]
    assert (before["text"] + after["text"], image) == (plain, IMAGE)


def test_image_follows_its_observation():
    assert PROTOCOLS["text"](TOOLS).render(HISTORY).messages[-1]["content"] == [
        build_text_part("Observation: one"),
        IMAGE,
        build_text_part("\nObservation: two"),
    ]


def test_native_images_follow_all_tool_messages():
    assert PROTOCOLS["native"](TOOLS).render(HISTORY).messages[-3:] == [
        {"role": "tool", "tool_call_id": "a", "content": "one"},
        {"role": "tool", "tool_call_id": "b", "content": "two"},
        {"role": "user", "content": [build_text_part("Images from tool call a:"), IMAGE]},
    ]


def test_cache_never_changes_messages():
    longer = [*HISTORY, ModelTurn("Yes"), UserTurn("And?", "2026-05-04"), CALLS, *HISTORY[2:]]
    histories = [longer[:length] for length in (1, 4, 4, 6, 7, 9, 4)]
    histories.append([UserTurn("Edited"), *longer[1:]])
    text, native = (PROTOCOLS[mode](TOOLS, profile=SMALL_MODEL) for mode in ("text", "native"))
    cases = [(protocol, history) for protocol in (text, native) for history in histories]
    cases += [(text, histories[-1]), (text, HISTORY[:3]), (text, HISTORY)]
    cache = RenderCache()
    requests = [protocol.render(history, cache=cache) for protocol, history in cases]
    expected = [protocol.render(history).messages for protocol, history in cases]
    assert [request.messages for request in requests] == expected


def test_cached_turns_are_not_rendered_again():
    protocol, cache = PROTOCOLS["text"](TOOLS), RenderCache()
    first = protocol.render(HISTORY, cache=cache)
    second = protocol.render([*HISTORY, CALLS, *HISTORY[2:]], cache=cache)
    assert second.messages[3] is first.messages[3]
