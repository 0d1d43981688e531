"""The serve command, and the manual's example."""

import signal
import socket
import subprocess

import openai

from tests.serve.wire import MESSAGES, TOOLS, get_calls
from tests.support import ROOT
from tests.support.commands import COMMAND
from tests.support.mock_server import make_call
from tests.test_docs import read_code_blocks


def test_command_serves_until_sigint(cli, model, monkeypatch, home):
    monkeypatch.setenv("REACT_AGENT_SERVE_KEY", "sesame")
    model.script = [make_call("clock")]
    command = [*COMMAND, "serve", "--port", "0", "--temperature", "0.5"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            banner, _, url = server.stderr.readline().strip().partition(" at ")
            assert (banner, url.startswith("http://127.0.0.1:")) == ("Serving m", True)
            with openai.OpenAI(base_url=url, api_key="sesame") as client:
                completion = client.chat.completions.create(
                    model="m", messages=MESSAGES, tools=TOOLS
                )
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stderr.read().strip(), server.wait()) == ("", 130)
    assert get_calls(completion) == [("clock", {})]
    assert model.requests[0]["temperature"] == 0.5
    assert [file for file in home.rglob("*") if file.is_file()] == []


def test_port_in_use_is_reported(cli, model):
    result = cli("serve", "--port", model.server_port)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "--port" in result.stderr


def test_own_address_is_rejected_as_upstream(cli):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    result = cli("serve", "--port", port, "--base-url", f"http://localhost:{port}/v1")
    assert (result.returncode, "this server itself" in result.stderr) == (1, True)


def test_documented_example_runs(url, model, capsys):
    (example,) = read_code_blocks(ROOT / "docs" / "serve.md", "py")
    model.script = [
        make_call("stock", item="kettle"),
        lambda request: request["messages"][-1]["content"][-2:],
    ]
    exec(example.replace("http://127.0.0.1:8800/v1", url), {})
    assert capsys.readouterr().out == "42\n"
