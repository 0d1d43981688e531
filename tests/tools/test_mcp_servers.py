import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from react_agent import ToolError, tools
from react_agent.errors import ReactAgentError, ToolUnavailableError
from react_agent.events import Observation
from react_agent.tools.mcp_servers import server_config
from react_agent.utils import redaction
from tests.support import ROOT
from tests.support.commands import get_observations
from tests.support.mock_server import Calls, make_call

pytest.importorskip("mcp")
SCRIPT = str(ROOT / "tests/support/mcp_server.py")
MCP_SERVER = f"{sys.executable} {SCRIPT}"
TOKEN = "token-0123456789"


@pytest.fixture(scope="module")
def edge_case_tools():
    with tools.mcp_tools(f"{MCP_SERVER} odd", trusted=True) as loaded_tools:
        yield {tool.name: tool for tool in loaded_tools}


@pytest.fixture
def start_server(request):
    """Starts the server on loopback, and returns its process and port."""

    def start(transport, port=0):
        process = subprocess.Popen(
            [sys.executable, SCRIPT, transport, str(port)], stdout=subprocess.PIPE
        )
        request.addfinalizer(lambda: (process.kill(), process.communicate()))
        return process, int(process.stdout.readline())

    return start


def write_config(**servers):
    Path("my servers.json").write_text(json.dumps({"mcpServers": servers}), "utf-8-sig")
    return "my servers.json"


def test_mcp_tools_ask_unless_the_server_is_trusted(cli, model, mode, home):
    model.script = [make_call("math_add", a=2, b=3), "Done."] * 2
    ask = ("ask", "?", "--mcp", MCP_SERVER, "--mode", mode, "--json")
    assert "did not allow" in get_observations(cli(*ask))[0]
    (home / "config.toml").write_text(f"trusted_mcp = [{json.dumps(MCP_SERVER)}]")
    assert get_observations(cli(*ask)) == ["5"]


def test_mcp_failures_are_observations_and_keys_are_not_passed_on(agent, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    script = [make_call("variable", name=name) for name in ("MY_TOKEN", "GIVEN")]
    script += [make_call("math_add", a="two", b=3), make_call("crash"), make_call("crash")]
    script += [make_call("math_add", a=2, b=3), "ok"]
    with tools.mcp_tools(f"GIVEN=yes {MCP_SERVER}", trusted=True) as loaded_tools:
        results = agent(*script, tools=loaded_tools).run("?").only(Observation)
    inherited, passed, invalid, crashed, repeated, restarted = results
    assert (inherited.text, passed.text, restarted.text) == ("unset", "yes", "5")
    assert invalid.error and "integer" in invalid.text
    assert (crashed.error, repeated.error) == ("unfinished", "refused")
    assert Path("crashes").read_text() == "x"


@pytest.mark.parametrize(
    "server",
    ["no-such-program", f"{sys.executable} -c 'raise SystemExit(1)'", "", "'", "absent.json"],
)
def test_startup_failure_prints_one_error_line(cli, server):
    result = cli("tools", "--mcp", server)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)


def test_config_file_loads_servers_and_redacts_secrets(cli, model, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2-0123")
    entry = {"command": sys.executable, "args": [SCRIPT]}
    file = write_config(
        one=entry | {"env": {"KEY": "${MY_TOKEN}"}},
        two=entry | {"env": {"KEY": "written-0123", "FOLDER": str(ROOT), "N": "${ABSENT:-7}"}},
        off={"command": "no-such-program", "disabled": True},
    )
    model.script = [make_call(f"{server}_variable", name="KEY") for server in ("one", "two")]
    model.script += [*(make_call("two_variable", name=name) for name in ("FOLDER", "N")), "Done."]
    result = cli("ask", "?", "--mcp", file, "--yes", "--json")
    first, second, *plain = get_observations(result)
    assert first != second and first[:5] == second[:5] == "[key:"
    assert plain == [str(ROOT), "7"]
    assert "-0123" not in f"{model.requests} {result.stdout} {result.stderr}"


@pytest.mark.parametrize(("transport", "path"), [("http", "mcp"), ("sse", "sse")])
def test_http_server_receives_headers_and_reconnects(start_server, transport, path):
    process, port = start_server(transport)
    entry = {"type": transport, "url": f"http://127.0.0.1:{port}/{path}"}
    with pytest.raises(ReactAgentError, match="401"), tools.mcp_tools(write_config(web=entry)):
        pass
    file = write_config(web=entry | {"headers": {"Authorization": f"Bearer {TOKEN}"}})
    with tools.mcp_tools(file, trusted=True) as (add, _, crash):
        assert add(a=1, b=2) == "3"
        with pytest.raises(TimeoutError, match="no reply"):
            crash()
        process.wait()
        with pytest.raises(ToolUnavailableError, match="could not be reached"):
            add(a=1, b=2)
        start_server(transport, port)
        assert add(a=2, b=2) == "4"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, 'a "command" or a "url"'),
        ("hunter2", "dictionary"),
        ({"command": "x", "args": "hunter2"}, "args: .* list"),
        ({"command": "${ABSENT}"}, "set the variable ABSENT"),
        ({"url": "http://127.0.0.1", "headers": {"Key": "hunter2\nX: y"}}, "one line"),
    ],
)
def test_config_error_names_field_without_value(entry, message):
    with pytest.raises(ReactAgentError, match=f"server mine: .*{message}") as raised:
        server_config.read_servers(write_config(mine=entry))
    assert "hunter2" not in str(raised.value)


def test_backslash_is_path_separator_on_windows(monkeypatch):
    monkeypatch.setattr(server_config, "sys", SimpleNamespace(platform="win32"))
    [server] = server_config.read_servers(r'"C:\My Tools\node.exe" C:\srv\a.js --config a.json')
    assert server.command == r"C:\My Tools\node.exe"
    assert server.args == [r"C:\srv\a.js", "--config", "a.json"]


def test_listing_paginates_and_assigns_unique_names(edge_case_tools):
    assert len(edge_case_tools) == 35 and "broken" not in edge_case_tools
    assert (edge_case_tools["a_b"](), edge_case_tools["a_b_2"]()) == ("a_b {}", "a.b {}")
    with tools.mcp_tools(MCP_SERVER, taken=["variable"]) as loaded_tools:
        assert [tool.name for tool in loaded_tools] == ["math_add", "mcp_variable", "crash"]


def test_unbounded_pagination_is_rejected(monkeypatch):
    monkeypatch.setattr("react_agent.tools.mcp_servers.server_connection.MAX_TOOLS", 50)
    server = f"CURSOR=endless {MCP_SERVER} odd"
    with pytest.raises(ReactAgentError, match="over 50 tools"), tools.mcp_tools(server):
        pass


def test_listing_stops_at_a_repeated_cursor():
    with tools.mcp_tools(f"CURSOR=same {MCP_SERVER} odd") as loaded_tools:
        assert [tool.name for tool in loaded_tools] == ["only"]


def test_ask_warns_about_a_skipped_tool_and_keeps_a_unicode_pattern(cli, model):
    model.script = [make_call("letters", name="Zoë"), "Done."]
    result = cli("ask", "?", "--mcp", f"{MCP_SERVER} odd", "--yes", "--json")
    assert get_observations(result) == ["letters {'name': 'Zoë'}"]
    assert result.stderr.count("is left out") == result.stderr.count("broken is left out") == 1


def test_only_secret_config_values_are_masked(monkeypatch):
    monkeypatch.setattr(redaction, "_known", set())
    monkeypatch.setenv("REGION", "europe-west1")
    secrets = [f"hunter2-{letter}123" for letter in "abcdef"]
    arguments = ["--token", secrets[0], f"--api-key={secrets[1]}", "--zone", "${REGION}"]
    arguments += ["--header", f"Authorization: Bearer {secrets[2]}"]
    env = {"TZ": "America/New_York", "DATABASE": f"postgres://bo:{secrets[3]}@localhost/shop"}
    headers = {"X-Api-Version": "2025-06-18", "X-Api-Key": secrets[4]}
    local = {"command": "server", "args": arguments, "env": env}
    server_config.read_servers(
        write_config(local=local, web={"url": "http://127.0.0.1", "headers": headers})
    )
    server_config.read_servers(f"http://bo:{secrets[5]}@127.0.0.1/mcp")
    public = "America/New_York europe-west1 2025-06-18"
    assert redaction.redact_secrets(" ".join([public, *secrets])) == public + " [key]" * len(
        secrets
    )


def test_arguments_are_converted_and_checked_by_the_schema(edge_case_tools, agent):
    script = make_call("echo", name=[1], count="3"), make_call("echo", count=2.5), "Done."
    converted, refused = agent(*script, tools=[edge_case_tools["echo"]]).run("?").only(Observation)
    assert converted.text == "echo {'name': [1], 'count': 3}"
    assert refused.error and "count" in refused.text


def build_text_part(text):
    return {"type": "text", "text": text}


@pytest.mark.parametrize(
    ("content", "data", "expected"),
    [
        ([], None, "Done."),
        ([], 0, "0"),
        ([], False, "false"),
        ([], {"result": []}, '{"result": []}'),
        ([build_text_part("Found.")], {"id": 7}, 'Found.\n{"id": 7}'),
        ([build_text_part('{"id":7}')], {"id": 7}, '{"id":7}'),
        (
            [{"type": "resource_link", "name": "a", "uri": "file:///a"}],
            None,
            "Link to a: file:///a",
        ),
        ([{"type": "resource", "resource": {"uri": "x:a", "text": "Hi"}}], None, "Hi"),
        (
            [{"type": "image", "data": "", "mimeType": "image/png"}],
            None,
            "[image image/png, not shown]",
        ),
    ],
)
def test_result_keeps_all_content(edge_case_tools, content, data, expected):
    assert (
        edge_case_tools["reply"](result={"content": content, "structuredContent": data}) == expected
    )


def test_error_result_raises_tool_error(edge_case_tools):
    with pytest.raises(ToolError, match="No such row"):
        edge_case_tools["reply"](
            result={"content": [build_text_part("No such row")], "isError": True}
        )


def test_unanswered_mutating_call_blocks_only_its_run(agent):
    with tools.mcp_tools(MCP_SERVER, trusted=True) as loaded_tools:
        parallel_calls = Calls([("crash", {}), ("math_add", {"a": 1, "b": 2})])
        run = agent(parallel_calls, make_call("crash"), "Sorry.", tools=loaded_tools).run("?")
        errors = [observation.error for observation in run.only(Observation)]
        assert errors == ["unfinished", "refused", "refused"]
        assert "may or may not have taken effect" in run.caveats[0]
        agent(make_call("crash"), "Sorry.", tools=loaded_tools).run("?")
    assert Path("crashes").read_text() == "xx"
