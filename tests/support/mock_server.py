"""Mock servers on loopback, for a model and for the tools' services."""

import json
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class RecordedRequest:
    path: str
    query: dict
    headers: dict
    body: dict
    port: int


@dataclass
class MockResponse:
    """A raw response. An iterable body is streamed chunk by chunk."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, respond: Callable[[RecordedRequest], MockResponse]):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.received = respond, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        super().__exit__(*exc_info)

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):  # tests disconnect clients deliberately
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        data = self.rfile.read(size := int(self.headers.get("content-length", 0)))
        if len(data) < size:
            raise ConnectionError("the client was killed")
        body = json.loads(data or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = RecordedRequest(
            url.path, dict(parse_qsl(url.query)), headers, body, self.client_address[1]
        )
        self.server.received.append(request)
        response = self.server.respond(request)
        content, content_type = response.body, "text/event-stream"
        if isinstance(content, dict | list):
            content, content_type = json.dumps(content), "application/json"
        elif isinstance(content, str):
            content_type = "text/html"
        self.send_response(response.status)
        for name, value in (
            {"Content-Type": content_type, "Transfer-Encoding": "chunked"} | response.headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in filter(None, [content] if isinstance(content, str) else content):
            data = chunk.encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


def format_chunk(delta=None, finish=None, **extra):
    choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    return f"data: {json.dumps(chunk | {'choices': choices} | extra)}\n\n"


USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def stream_deltas(deltas: Iterable[dict], finish="stop", usage=USAGE):
    yield from map(format_chunk, deltas)
    yield format_chunk(finish=finish) + format_chunk(choices=[], usage=usage) + "data: [DONE]\n\n"


def build_json_response(**message):
    return MockResponse({"choices": [{"message": message, "finish_reason": "stop"}]})


def build_error_response(status, message, headers=None, **details):
    return MockResponse({"error": {"message": message, **details}}, status, headers or {})


@dataclass
class Calls:
    """Tool calls, written in whichever protocol the request uses."""

    calls: list


def make_call(name, /, **arguments):
    return Calls([(name, arguments)])


def build_completion(request: dict, reply, chunk_size=7) -> MockResponse:
    """`reply` is a MockResponse, Calls, an answer, or a raw completion if it has a label."""
    if isinstance(reply, MockResponse):
        return reply
    is_native = "tools" in request or request["messages"][0]["role"] != "system"
    if isinstance(reply, Calls) and is_native:
        deltas = []
        for index, (name, arguments) in enumerate(reply.calls):
            text = json.dumps(arguments)
            call_header = {"id": f"call{len(request['messages'])}_{index}", "type": "function"}
            fragments = [call_header | {"function": {"name": name, "arguments": text[:3]}}]
            fragments.append({"function": {"arguments": text[3:]}})
            deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
        return MockResponse(stream_deltas(deltas, "tool_calls"))
    if isinstance(reply, Calls):
        actions = "".join(f"Action: {name}: {json.dumps(values)}\n" for name, values in reply.calls)
        reply = f"Thought: I need a tool.\n{actions}PAUSE"
    elif (
        not is_native
        and reply
        and not reply.startswith(("Thought:", "Action:", "Answer:", "<think>"))
    ):
        reply = f"Answer: {reply}"
    for stop in request.get("stop", ()):
        reply = reply.partition(stop)[0]
    return MockResponse(
        stream_deltas(
            {"content": reply[i : i + chunk_size]} for i in range(0, len(reply), chunk_size)
        )
    )


class ModelServer(Server):
    """Returns the replies in `script` in order, and then repeats the last one.

    A reply may be a function of the request's body.
    """

    def __init__(self, *script):
        super().__init__(self._respond)
        self.script, self.pages = list(script), {}
        self.base_url = f"{self.url}/v1"

    @property
    def requests(self):
        return [request.body for request in self.received if request.body]

    def _respond(self, request):
        if request.path != "/v1/chat/completions":
            return (
                MockResponse(self.pages[request.path])
                if request.path in self.pages
                else MockResponse("no", 404)
            )
        reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return build_completion(request.body, reply(request.body) if callable(reply) else reply)


def reject_tools_with_reasoning(request):
    if "tools" in request and request.get("reasoning_effort") != "none":
        return build_error_response(
            400, "Function tools with reasoning_effort are not supported", param="reasoning_effort"
        )
    return "Hi"
