import threading

import anthropic
import httpx
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from react_agent.models import choose_model
from react_agent.settings import load_settings

pytest.importorskip("uvicorn")

from react_agent.serve import app
from react_agent.serve.access import Access
from react_agent.serve.app import App
from react_agent.serve.server import create_server, get_base_url, listen


@pytest.fixture(autouse=True)
def disable_keep_alives(monkeypatch):
    """Otherwise the load on the machine would decide whether an error has its own status."""
    monkeypatch.setattr(app, "HEADER_DELAY_SECONDS", 600)


@pytest.fixture
def log():
    return []


@pytest.fixture
def start_server(model, log):
    """Start the server on loopback, with the mock server as upstream, and return its URL."""
    servers = []

    def start_server(access=None, served_model=None, **settings):
        listener, _ = listen("127.0.0.1", 0, "")
        served_model = served_model or choose_model(
            load_settings(model="m", base_url=model.base_url, **settings)
        )
        server = create_server(App(served_model, access or Access(), log.append))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        servers.append((server, thread))
        url = get_base_url(listener)
        thread.start()
        start_server.server = server
        return url

    yield start_server
    for server, thread in servers:
        server.should_exit = server.force_exit = True
        thread.join(30)


@pytest.fixture
def url(start_server):
    return start_server()


@pytest.fixture
def client(url, closing):
    return closing(openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=60))


@pytest.fixture
def anthropic_client(url, closing):
    base_url = url.removesuffix("/v1")
    return closing(
        anthropic.Anthropic(base_url=base_url, api_key="none", max_retries=0, timeout=60)
    )


@pytest.fixture(scope="session")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(params=["unstreamed", "streamed"])
def request_completion(request, client, model):
    """Set the mock server's script, and return the completion that the SDK accumulates."""

    def request_completion(*script, messages=({"role": "user", "content": "Hi"},), **fields):
        model.script = list(script)
        create = client.chat.completions.create
        if request.param == "unstreamed":
            return create(model="any", messages=messages, **fields)
        state = ChatCompletionStreamState()
        usage = {"include_usage": True}
        for chunk in create(
            model="any", messages=messages, stream=True, stream_options=usage, **fields
        ):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    return request_completion
