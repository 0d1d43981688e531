"""The wire format, on the embedded engine and on the real servers on PATH, with a tiny model."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from react_agent import Agent
from react_agent.agent import sync
from react_agent.errors import ImageInputError
from react_agent.events import Notice, Reply, Sent
from react_agent.models import Request
from react_agent.models.embedded import model as embedded
from react_agent.tools import Tool
from tests.support.tiny_model import write_tiny_model

CONTEXT_TOKENS = 4096
CONTEXT_FIXES = {
    "embedded": "--context-tokens",
    "llama-server": "--ctx-size",
    "ollama": "OLLAMA_CONTEXT_LENGTH",
}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture(autouse=True)
def models_directory(weights, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_MODELS_DIR", str(weights.parent))
    monkeypatch.setattr(embedded, "select_thread_count", lambda _: 1)


@contextmanager
def run_server(command, health_url, env=None):
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=env, **output) as process:
        try:
            deadline = time.monotonic() + 60
            while True:
                assert process.poll() is None
                assert time.monotonic() < deadline
                with suppress(httpx.TransportError):
                    if httpx.get(health_url, trust_env=False).is_success:
                        break
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module", params=CONTEXT_FIXES)
def server(request, weights):
    """The server's name, and the keywords of an Agent that uses it."""
    if (name := request.param) == "embedded":
        yield name, {"model": str(weights), "context_tokens": CONTEXT_TOKENS}
        return
    if not shutil.which(name):
        pytest.skip(f"{name} is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    keywords = {"model": "tiny", "base_url": f"{url}/v1"}
    if name == "llama-server":
        command = [name, "-m", weights, "--port", port, "-c", CONTEXT_TOKENS, "-np", 1, "-t", 1]
        with run_server(command, f"{url}/health"):
            yield name, keywords
        return
    env = os.environ | {
        "HOME": str(weights.parent),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(weights.parent / "ollama"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
    }
    (modelfile := weights.parent / "Modelfile").write_text(
        f'FROM {weights}\nPARAMETER num_thread 1\nTEMPLATE "'
        '{{ range .Messages }}<{{ .Role }}>{{ .Content }}\n{{ end }}<assistant>"\n'
    )
    with run_server([name, "serve"], f"{url}/api/version", env):
        command = [name, "create", "tiny", "-f", modelfile]
        subprocess.run(command, env=env, check=True, capture_output=True)
        yield name, keywords


def build_tool(name):
    return Tool(lambda city: city, name=name, description="Get the weather of a city.")


def stream_first_reply(agent):
    """Return the events of a run up to its first reply."""
    events = []
    for event in agent.stream("What is the weather in Oslo?"):
        events.append(event)
        if isinstance(event, Reply):
            break
    return events


def test_default_profile_is_small_with_grammar_where_supported(server):
    name, keywords = server
    agent = Agent(tools=[build_tool("get_weather")], max_tokens=30, **keywords)
    events = stream_first_reply(agent)
    assert agent.model.context_tokens == CONTEXT_TOKENS
    assert next(event for event in events if isinstance(event, Sent)).preamble > 10
    # Only a grammar makes random weights follow the protocol.
    assert events[-1].text.startswith("Thought: ") == (name != "ollama")
    assert events[-1].usage.prompt_tokens > 1000


# The second is underestimated: this model takes a token for each byte of it.
@pytest.mark.parametrize("question", ["the user " * CONTEXT_TOKENS, "é" * 2200], ids=["a", "b"])
def test_oversized_prompt_is_refused_with_the_fix(server, question):
    name, keywords = server
    run = Agent(tools=[], profile="plain", **keywords).run(question)
    assert run.status == "error"
    assert CONTEXT_FIXES[name] in run.finish.reason
    assert not run.only(Reply)


def test_image_is_refused_by_text_model(server):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    request = Request([{"role": "user", "content": [{"type": "text", "text": "?"}, image]}])
    with pytest.raises(ImageInputError, match="vision model"):
        list(sync.iterate_sync(Agent(**server[1]).model.stream(request)))


def test_new_engine_reuses_longest_saved_prefix(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_MODELS_DIR", str(tmp_path))
    monkeypatch.setattr(embedded, "_get_engine", embedded.Engine)  # as in a new process
    usages = []

    class RecordingAccumulator(embedded.ChunkAccumulator):
        def add_chunk(self, chunk):
            if chunk.get("choices", [{}])[0].get("finish_reason"):
                usages.append(chunk["timings"])
            return super().add_chunk(chunk)

    monkeypatch.setattr(embedded, "ChunkAccumulator", RecordingAccumulator)
    for name, instructions in [("first", ""), ("first", "Be brief."), ("second", "")]:
        tools = [build_tool(name)]
        stream_first_reply(
            Agent(str(weights), tools=tools, instructions=instructions, max_tokens=1)
        )
    first, *later = usages
    assert first["cache_n"] == 0
    assert [usage["cache_n"] > 1000 and usage["prompt_n"] < 100 for usage in later] == [True, True]

    events = stream_first_reply(Agent(str(weights), tools=[build_tool("first")], max_tokens=1))
    assert not any(isinstance(event, Notice) for event in events)
    assert events[-1].usage.prompt_tokens - events[-1].usage.cached_tokens < 100
