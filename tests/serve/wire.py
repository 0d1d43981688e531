"""Builders and accessors for requests and responses."""

import json

from tests.support.mock_server import MockResponse, stream_deltas

MESSAGES = [{"role": "user", "content": "Hi"}]


def build_tool_param(name, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


WEATHER = build_tool_param(
    "weather", ["city"], city={"type": "string"}, days={"type": "integer", "maximum": 7}
)
CLOCK = {"type": "function", "function": {"name": "clock", "description": "The time."}}
TOOLS = [WEATHER, CLOCK]


def build_raw_stream(*deltas, finish="stop"):
    """Stream exactly `deltas`, without adding a label."""
    return MockResponse(tuple(stream_deltas(({"content": delta} for delta in deltas), finish)))


def build_call_message(*calls):
    """Build an assistant message from (id, name, arguments) tuples."""
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def build_result_message(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def get_calls(completion):
    calls = completion.choices[0].message.tool_calls or ()
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def get_text(completion):
    return completion.choices[0].message.content


def build_reasoning_stream(reasoning, text):
    return MockResponse(tuple(stream_deltas([{"reasoning_content": reasoning}, {"content": text}])))


def parse_events(text):
    """Return the data of each named server-sent event, whose name must equal its type."""
    events = []
    for block in text.removesuffix("\n\n").split("\n\n"):
        name, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


IMAGE_URL = "data:image/png;base64,AAAA"
CITY_SCHEMA = WEATHER["function"]["parameters"]
CODEX_REQUEST = {
    "model": "unknown",
    "input": [
        {
            "type": "message",
            "role": "developer",
            "content": [{"type": "input_text", "text": "One"}],
        },
        {
            "type": "message",
            "role": "developer",
            "content": [{"type": "input_text", "text": "Two"}],
        },
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Context"}]},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Task"}]},
        {"type": "reasoning", "summary": [{"text": "Plan"}], "encrypted_content": None},
        {"type": "function_call", "call_id": "a", "namespace": "sky", "name": "weather"},
        {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "+x"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Applied"},
        {
            "type": "function_call_output",
            "call_id": "a",
            "output": [{"type": "input_image", "image_url": IMAGE_URL}],
        },
    ],
    "tools": [
        {"type": "function", "name": "weather", "strict": False, "parameters": CITY_SCHEMA},
        {"type": "web_search"},
        {
            "type": "namespace",
            "name": "sky",
            "description": "Forecasts.",
            "tools": [{"type": "function", "name": "weather", "parameters": CITY_SCHEMA}],
        },
        {
            "type": "custom",
            "name": "patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "start: HUNK"},
        },
    ],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "reasoning": {"summary": "auto"},
    "store": False,
    "stream": True,
    "include": ["reasoning.encrypted_content"],
    "prompt_cache_key": "key",
    "client_metadata": {"session": "1"},
}
CLAUDE_CODE_REQUEST = {
    "model": "unknown",
    "max_tokens": 32000,
    "system": [
        {"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cch=1a2b3;"},
        {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
    ],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Task"}]},
        {"role": "system", "content": "Reminder"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Plan", "signature": "x"},
                {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "Offline", "is_error": True},
                {"type": "document", "title": "Notes", "source": {"type": "text", "data": "Rain"}},
                {
                    "type": "image",
                    "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
                },
            ],
        },
    ],
    "tools": [
        {"name": "weather", "input_schema": CITY_SCHEMA, "defer_loading": True},
        {"type": "web_search_20250305", "name": "web_search"},
    ],
    "thinking": {"type": "adaptive", "display": "omitted"},
    "output_config": {"effort": "high"},
    "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    "metadata": {"user_id": "1"},
    "stream": True,
}
