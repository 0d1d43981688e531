"""Routes, access, limits, and client disconnects."""

import json
import socket
import threading
from urllib.parse import urlsplit

import anthropic
import openai
import pytest

from react_agent.errors import ReactAgentError
from react_agent.models import Model
from react_agent.protocols import TextProtocol
from react_agent.serve import app
from react_agent.serve.access import Access
from tests.serve.wire import MESSAGES, TOOLS, build_raw_stream, get_text, parse_events
from tests.support.mock_server import MockResponse, build_error_response, format_chunk

BODY = {"messages": MESSAGES, "tools": TOOLS}


def test_model_is_listed(client):
    assert [model.id for model in client.models.list()] == ["m"]
    assert client.models.retrieve("m").id == "m"


def test_unknown_path_and_method_return_openai_errors(client, url, http):
    with pytest.raises(openai.NotFoundError, match="Use /v1/chat/completions"):
        client.embeddings.create(model="m", input="Hi")
    response = http.get(f"{url}/chat/completions")
    assert (response.status_code, response.json()["error"]["code"]) == (405, "method_not_allowed")


def test_server_sent_event_format(url, http):
    response = http.post(f"{url}/chat/completions", json=BODY | {"stream": True})
    *events, done, remainder = response.text.split("\n\n")
    chunks = [json.loads(text.removeprefix("data: ")) for text in events]
    assert response.headers["content-type"].startswith("text/event-stream")
    assert (done, remainder, len({chunk["id"] for chunk in chunks})) == ("data: [DONE]", "", 1)
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
    assert chunks[-1]["choices"][0]["finish_reason"] == "stop"


def test_foreign_host_and_origin_return_403(url, http, model):
    def get_status(**headers):
        return http.post(f"{url}/chat/completions", json=BODY, headers=headers).status_code

    for host in (
        "a.example",
        "localhost.a.example",
        "host.docker.internal.a.example",
        "127.0.0.1.a.example:80",
        "[",
        "",
    ):
        assert get_status(host=host) == 403
    for origin in ("https://a.example", "null", "http://localhost:1", ""):
        assert get_status(origin=origin) == 403
    assert model.requests == []
    for host in ("localhost:8800", "LOCALHOST", "[::1]:8800", "host.docker.internal:8800"):
        assert get_status(host=host) == 200
    assert get_status(origin=url.removesuffix("/v1")) == 200


def test_non_loopback_address_requires_key_and_accepts_any_host(start_server, http):
    with pytest.raises(ReactAgentError, match="REACT_AGENT_SERVE_KEY"):
        Access("0.0.0.0")
    url = start_server(Access("0.0.0.0", "sesame"))  # policy only: the socket is on loopback

    def get_status(**headers):
        return http.get(f"{url}/models", headers={"host": "a.example"} | headers).status_code

    assert (
        get_status()
        == get_status(authorization="Bearer other")
        == get_status(authorization="sesame")
        == 401
    )
    assert get_status(authorization="Bearer sesame") == 200
    assert get_status(**{"x-api-key": "sesame"}) == 200
    assert get_status(**{"x-api-key": "other"}) == 401
    assert get_status(authorization="Bearer sesame", origin="https://b.example") == 403


def test_client_and_upstream_keys_do_not_leak(start_server, http, model):
    url = start_server(Access(key="client-key-123"), api_key="upstream-key-456")
    model.script = [build_error_response(400, "No credit on upstream-key-456")]
    headers = {"authorization": "Bearer client-key-123"}
    response = http.post(f"{url}/chat/completions", json=BODY, headers=headers)
    assert "No credit on [key]" in response.text
    assert model.received[-1].headers["authorization"] == "Bearer upstream-key-456"
    assert "client-key" not in str(model.received)


def test_oversized_body_returns_413(url, http, monkeypatch):
    data = json.dumps({"messages": [{"role": "user", "content": "x" * 300_000}]}).encode()
    assert http.post(f"{url}/chat/completions", content=data).status_code == 200
    monkeypatch.setattr(app, "MAX_BODY_BYTES", len(data) - 1)
    for content in (data, iter([data[:99], data[99:]])):  # with and without a declared length
        assert http.post(f"{url}/chat/completions", content=content).status_code == 413


def send_raw_request(url, body, missing_byte_count=0):
    """Send a request without its last `missing_byte_count` bytes, and return the socket."""
    data = json.dumps(body)
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}"
    connection.sendall(f"{head}\r\n\r\n{data[: len(data) - missing_byte_count]}".encode())
    return connection


def test_body_timeout_returns_408(url, monkeypatch):
    monkeypatch.setattr(app, "BODY_TIMEOUT_SECONDS", 0.01)
    with send_raw_request(url, BODY, missing_byte_count=1) as connection:
        assert connection.recv(99).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model_output", ["", "Thought: Hm", "Answer: Some words "])
def test_disconnect_cancels_upstream_request_and_releases_slot(
    client, url, model, monkeypatch, stream, model_output
):
    monkeypatch.setattr(app, "MAX_OPEN_REQUESTS", 1)
    started, ended = threading.Event(), threading.Event()

    def stream_forever():
        try:
            yield format_chunk({"content": model_output})
            started.set()
            while not ended.wait(0.01):
                yield ": ping\n\n"
        finally:
            ended.set()

    model.script = [lambda _: MockResponse(stream_forever()), "Hi"]
    with send_raw_request(url, BODY | {"stream": stream}):
        assert started.wait(30)
        with pytest.raises(openai.RateLimitError, match="limit"):
            client.chat.completions.create(model="m", **BODY)
    assert ended.wait(30)
    assert get_text(client.chat.completions.create(model="m", **BODY)) == "Hi"


def test_shutdown_ends_open_stream_with_error(client, start_server, model):
    finished = threading.Event()

    def stream_until_finished():
        yield format_chunk({"content": "Answer: Some words "})
        finished.wait(30)

    model.script = [MockResponse(stream_until_finished())]
    chunks = client.chat.completions.create(model="m", stream=True, **BODY)
    start_server.server.config.timeout_graceful_shutdown, start_server.server.should_exit = (
        0.01,
        True,
    )
    with pytest.raises(openai.APIError, match="The server is stopping"):
        list(chunks)
    finished.set()


def test_internal_error_returns_openai_error(start_server, http):
    response = http.post(f"{start_server(served_model=Model())}/chat/completions", json=BODY)
    assert (response.status_code, response.json()["error"]["type"]) == (500, "server_error")


@pytest.mark.parametrize(
    ("path", "body", "keep_alive"),
    [
        ("chat/completions", BODY, '"delta":{"content":""}'),
        ("responses", {"input": "Hi"}, "event: response.in_progress"),
        ("messages", {"messages": MESSAGES}, "event: ping"),
    ],
)
def test_keep_alives_precede_slow_reply(url, http, model, monkeypatch, path, body, keep_alive):
    monkeypatch.setattr(app, "HEADER_DELAY_SECONDS", 0)
    monkeypatch.setattr(app, "KEEP_ALIVE_SECONDS", 0.01)
    received, text = threading.Event(), ""
    model.script = [lambda _: build_raw_stream("Alive" if received.wait(30) else "Silent")]
    with http.stream("POST", f"{url}/{path}", json=body | {"stream": True}) as response:
        for chunk in response.iter_text():
            if (text := text + chunk).count(keep_alive) >= 3:
                received.set()
    assert "Alive" in text
    assert http.post(f"{url}/{path}", json=body | {"stream": True, "n": 2}).status_code == 400


def test_error_after_keep_alive_is_an_event(
    client, anthropic_client, url, http, model, monkeypatch
):
    monkeypatch.setattr(app, "HEADER_DELAY_SECONDS", 0)
    model.script = [build_error_response(404, "No such thing")]
    with pytest.raises(openai.APIError, match="No such thing"):
        list(client.chat.completions.create(model="m", messages=MESSAGES, stream=True))
    with pytest.raises(anthropic.APIError, match="No such thing"):
        list(
            anthropic_client.messages.create(
                model="m", max_tokens=9, messages=MESSAGES, stream=True
            )
        )
    events = parse_events(http.post(f"{url}/responses", json={"input": "Hi", "stream": True}).text)
    assert [event["type"] for event in events[-2:]] == ["error", "response.failed"]


def test_allowed_origin_passes_preflight_and_can_read_errors(start_server, http):
    url = start_server(Access(key="sesame", origins=["HTTPS://App.example:443/"]))
    origin = {"origin": "https://app.example"}
    preflight = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,x-stainless-os",
        "access-control-request-private-network": "true",
    }
    response = http.options(f"{url}/responses", headers=origin | preflight)
    assert response.is_success
    assert "x-stainless-os" in response.headers["access-control-allow-headers"]
    for key, status in (("sesame", 200), ("other", 401)):
        headers = origin | {"x-api-key": key}
        response = http.post(f"{url}/chat/completions", json=BODY, headers=headers)
        assert response.status_code == status
        assert response.headers["access-control-allow-origin"] == origin["origin"]
    for headers in ({"origin": "https://app.example:1"}, origin | {"host": "a.example"}):
        response = http.options(f"{url}/responses", headers=headers | preflight)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("origin", ["*", "null", "localhost:3000", "http://a.example/app", ""])
def test_invalid_origin_is_rejected(origin):
    with pytest.raises(ReactAgentError, match="--allow-origin"):
        Access(origins=[origin])


def test_large_request_is_rendered_off_the_event_loop(url, http, monkeypatch):
    render, started, released = TextProtocol.render, threading.Event(), threading.Event()

    def render_after_release(self, history, *arguments):
        if len(history[0].text) > 2:
            started.set()
            assert released.wait(30)
        return render(self, history, *arguments)

    monkeypatch.setattr(TextProtocol, "render", render_after_release)
    large_body = BODY | {"messages": [{"role": "user", "content": "x" * 300_000}]}
    with send_raw_request(url, large_body) as connection:
        assert started.wait(30)
        assert http.post(f"{url}/chat/completions", json=BODY).status_code == 200
        released.set()
        assert connection.recv(99).startswith(b"HTTP/1.1 200")
