"""A zero-latency HTTP server on loopback, and builders for chat completion responses."""

import asyncio
import inspect
import json
import threading
from contextlib import contextmanager, suppress
from http import HTTPStatus
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
_COMPLETION = {"id": "c", "created": 0, "model": "m"}


def encode_response(chunks, content_type, status=200, headers="", is_complete=True):
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {content_type}\r\n"
    head += f"{headers}Transfer-Encoding: chunked\r\n\r\n"
    body = b"".join(b"%x\r\n%s\r\n" % (len(data), data) for data in map(str.encode, chunks) if data)
    return head.encode() + body + b"0\r\n\r\n" * is_complete


def encode_json(value, status=200, headers=""):
    return encode_response([json.dumps(value)], "application/json", status, headers)


def format_chunk(delta, finish_reason=None, **fields):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    chunk = _COMPLETION | {"object": "chat.completion.chunk", "choices": choices} | fields
    return f"data: {json.dumps(chunk)}\n\n"


def encode_stream(deltas, finish_reason="stop"):
    final_chunks = format_chunk({}, finish_reason) + format_chunk({}, choices=[], usage=USAGE)
    chunks = [*map(format_chunk, deltas), f"{final_chunks}data: [DONE]\n\n"]
    return encode_response(chunks, "text/event-stream")


def encode_completion(message, is_streamed):
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    if is_streamed:
        return encode_stream([message], finish_reason)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    fields = {"object": "chat.completion", "choices": [choice], "usage": USAGE}
    return encode_json(_COMPLETION | fields)


def encode_reply(body, answer="", calls=()):
    """Return `answer`, or `calls` as (name, arguments), in the protocol of the request `body`."""
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    if "tools" not in body:
        actions = "".join(f"Action: {f['name']}: {f['arguments']}\n" for f in functions)
        message = {"content": f"{actions}PAUSE" if calls else f"Answer: {answer}"}
    elif calls:
        tool_calls = [
            {"index": index, "id": f"c{index}", "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
        message = {"content": None, "tool_calls": tool_calls}
    else:
        message = {"content": answer}
    return encode_completion({"role": "assistant"} | message, body.get("stream"))


async def start_server(respond, port=0):
    """Serve `respond(request)`, which returns a response's bytes and may be async.

    `request` has `path`, `query` and the JSON `body`.
    """

    async def handle_connection(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                url = urlsplit(head.split(b" ", 2)[1].decode())
                size = int((head.lower().partition(b"content-length:")[2] or b"0").split()[0])
                body = json.loads(await reader.readexactly(size) or b"{}")
                query = dict(parse_qsl(url.query))
                response = respond(SimpleNamespace(path=url.path, query=query, body=body))
                writer.write(await response if inspect.isawaitable(response) else response)
        writer.close()

    return await asyncio.start_server(handle_connection, "127.0.0.1", port, backlog=1024)


def route_completions(respond):
    """Pass the body of each chat completion request to `respond`. Other paths get a 404."""
    not_found = encode_json({"error": "not found"}, 404)
    return lambda request: respond(request.body) if "messages" in request.body else not_found


@contextmanager
def serve_in_thread(respond):
    """Yield the URL of a server that runs until the block ends."""
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start_server(respond))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(server.close)


def serve_model(respond):
    return serve_in_thread(route_completions(respond))
