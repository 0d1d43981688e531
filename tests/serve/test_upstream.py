"""The aiohttp transport reports failures as httpx2's own does, and reuses connections."""

import socket
import threading

import pytest

from react_agent.models import choose_model
from react_agent.settings import load_settings
from tests.serve.wire import MESSAGES
from tests.support.mock_server import MockResponse, format_chunk

BODY = {"messages": MESSAGES}


def test_connection_is_reused(url, http, model):
    for _ in range(3):
        assert http.post(f"{url}/chat/completions", json=BODY).is_success
    assert len({received.port for received in model.received[-3:]}) == 1


def test_url_credentials_become_basic_authorization(start_server, http, model):
    base_url = model.base_url.replace("//", "//ada:sesame@")
    url = start_server(served_model=choose_model(load_settings(model="m", base_url=base_url)))
    assert http.post(f"{url}/chat/completions", json=BODY).is_success
    assert model.received[-1].headers["authorization"] == "Basic YWRhOnNlc2FtZQ=="


def test_refused_connection_returns_503(start_server, http):
    with socket.socket() as reserved:  # bound, but not listening
        reserved.bind(("127.0.0.1", 0))
        base_url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        url = start_server(served_model=choose_model(load_settings(model="m", base_url=base_url)))
        response = http.post(f"{url}/chat/completions", json=BODY)
    assert (response.status_code, "could not be reached" in response.text) == (503, True)


@pytest.mark.parametrize(
    ("is_stalled", "expected"), [(True, "sent nothing for 0.5 s"), (False, "incomplete reply")]
)
def test_stalled_or_broken_stream_returns_503(start_server, http, model, is_stalled, expected):
    finished = threading.Event()

    def stream_one_chunk():
        yield format_chunk({"content": "One"})
        finished.wait(30 * is_stalled)
        raise ConnectionError

    model.script = [lambda _: MockResponse(stream_one_chunk())]
    url = start_server(timeout=0.5 if is_stalled else 30)
    response = http.post(f"{url}/chat/completions", json=BODY)
    finished.set()
    assert (response.status_code, expected in response.text) == (503, True)
