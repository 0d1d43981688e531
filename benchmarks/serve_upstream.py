"""An instant model server that takes little CPU from the proxies in front of it.

The last word of the request selects the response: "call" calls a tool, "answer" writes 50 deltas,
and "hold" writes them and leaves the stream open.
"""

import asyncio
import sys

from mock_server import (
    encode_completion,
    encode_response,
    encode_stream,
    format_chunk,
    route_completions,
    start_server,
)

WORDS = [{"content": f"word{number} "} for number in range(50)]
ARGUMENTS = '{"city": "Oslo", "days": 2}'
ACTION = {"content": f"Thought: I need the forecast.\nAction: weather: {ARGUMENTS}\nPAUSE"}
FUNCTION = {"name": "weather", "arguments": ARGUMENTS}
CALL = {"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": FUNCTION}]}
LABEL = {"content": "Answer: "}


def encode_open_stream(deltas):
    return encode_response(map(format_chunk, deltas), "text/event-stream", is_complete=False)


# By the task, and by whether the request has native tools.
RESPONSES = {
    ("call", True): encode_completion({"role": "assistant"} | CALL, is_streamed=False),
    ("call", False): encode_stream([ACTION]),
    ("answer", True): encode_stream(WORDS),
    ("answer", False): encode_stream([LABEL, *WORDS]),
    ("hold", True): encode_open_stream(WORDS),
    ("hold", False): encode_open_stream([LABEL, *WORDS]),
}


def select_response(body):
    return RESPONSES[body["messages"][-1]["content"].split()[-1], "tools" in body]


async def main(port):
    server = await start_server(route_completions(select_response), port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[-1])))
