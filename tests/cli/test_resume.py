import json
import os
import shlex
import sqlite3
import sys
import threading
from contextlib import closing as auto_close
from pathlib import Path

import pytest

from react_agent import Agent
from react_agent.models import Scripted
from react_agent.store import RunStore
from tests.support import FORMATS, ROOT
from tests.support.commands import get_observations, run_cli
from tests.support.mock_server import MockResponse, ModelServer, build_error_response, make_call

MCP_SERVER = ROOT / "tests" / "support" / "mcp_server.py"
FILLER = "Nothing happened today.\n" * 2000


@pytest.fixture
def default_server(closing, monkeypatch):
    """The server that a command with no flags would use."""
    server = closing(ModelServer("From the cloud"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hosted-123456")
    return server


@pytest.mark.parametrize(("flags", "name"), [([], "mine"), (["-m", "other"], "other")])
def test_continue_keeps_endpoint(model, default_server, flags, name):
    run_cli("ask", "-m", "mine", "--base-url", model.base_url, "My secret")
    assert run_cli("ask", "-c", *flags, "And?").stdout == "Hello\n"
    assert (default_server.received, model.requests[-1]["model"]) == ([], name)
    assert "My secret" in json.dumps(model.requests[-1])
    assert "authorization" not in model.received[-1].headers


def test_flags_override_saved_endpoint(model, default_server):
    run_cli("ask", "-m", "mine", "--base-url", model.base_url, "--temperature", "1", "First")
    run_cli("ask", "-c", "-m", "big", "--base-url", default_server.base_url, "Second")
    assert run_cli("ask", "-c", "Third").stdout == "From the cloud\n"
    assert "First" in json.dumps(default_server.requests[-1])
    assert default_server.requests[-1]["temperature"] == 0


def test_continue_restores_tools_and_instructions_but_not_permissions(cli, model):
    Path("mine.py").write_text("def stock():\n return 6")
    cli("ask", "?", "--functions", "mine.py", "-T", "write_file", "--instructions", "Rhyme.", "-y")
    model.script = [make_call("stock"), make_call("write_file", path="a", content="b"), "ok"]
    observations = get_observations(cli("ask", "-c", "--json", "-T", "list_files", "?"))
    assert (observations[0], Path("a").exists()) == ("6", False)
    assert all(word in str(model.requests[-1]["messages"][0]) for word in ("Rhyme.", "list_files"))


@pytest.mark.parametrize("modified_file", ["mine.py", "beside.py"])
def test_modified_functions_file_requires_flag(cli, modified_file):
    Path("beside.py").write_text("COUNT = 6\n")
    Path("mine.py").write_text("import beside\ndef stock():\n return beside.COUNT\n")
    cli("ask", "?", "--functions", "mine.py")
    Path(modified_file).write_text(Path(modified_file).read_text() + "open('ran', 'w')\n")
    result = cli("ask", "-c", "?")
    assert (result.returncode, Path("ran").exists()) == (1, False)
    assert "--functions mine.py" in result.stderr
    assert cli("ask", "-c", "--functions", "./mine.py", "?").returncode == 0
    assert Path("ran").exists()


@pytest.mark.parametrize("server_arguments", ["server.py", "-m server"])
def test_mcp_server_restarts_only_if_files_are_unchanged(cli, model, server_arguments):
    pytest.importorskip("mcp")
    Path("server.py").write_text(MCP_SERVER.read_text())
    cli("ask", "?", "--mcp", f"{shlex.quote(sys.executable)} {server_arguments}")
    cli("ask", "-c", "?")
    assert model.requests[1]["messages"][0] == model.requests[0]["messages"][0]
    Path("server.py").write_text("open('ran', 'w')")
    assert (cli("ask", "-c", "?").returncode, Path("ran").exists()) == (1, False)


def test_mcp_secret_is_not_saved(cli, home):
    pytest.importorskip("mcp")
    cli("ask", "?", "--mcp", f"PIN=swordfish {shlex.join([sys.executable, str(MCP_SERVER)])}")
    assert b"swordfish" not in (home / "runs.db").read_bytes()
    assert "Give --mcp again" in cli("ask", "-c", "?").stderr


def test_conversations_are_per_directory(cli, model, tmp_path):
    cli("ask", "At work")
    os.chdir(tmp_path)
    assert cli("ask", "-c", "?").returncode == 1
    cli("ask", "Elsewhere")
    os.chdir(tmp_path / "work")
    cli("ask", "-c", "?")
    sent = json.dumps(model.requests[-1])
    assert ("At work" in sent, "Elsewhere" in sent) == (True, False)


def test_reset_conversation_cannot_be_continued(cli, model):
    cli("ask", "First")
    cli("chat", "-c", stdin="Second\n/reset\n")
    assert cli("ask", "-c", "?").returncode == 1
    RunStore().delete(["last"])
    assert cli("ask", "-c", "?").returncode == 1
    cli("chat", stdin="Third\n/reset\nFourth\n")
    cli("ask", "-c", "?")
    sent = json.dumps(model.requests[-1])
    assert ("Third" in sent, "Fourth" in sent) == (False, True)


def read_after_continuing(cli, model, *flags, **arguments):
    model.script = [make_call("read_document", **arguments), "ok"]
    return get_observations(cli("ask", "-c", "--json", *flags, "?"))[0]


@pytest.mark.parametrize("source", ["pipe", "file", "url"])
def test_long_document_is_stored_until_its_runs_are_deleted(cli, model, serve, home, source):
    text = f"{FILLER}The code is 4711.\n{FILLER}"
    Path("log.txt").write_text(text)
    server = serve(lambda _: MockResponse(text, headers={"Content-Type": "text/plain"}))
    flags = {"pipe": [], "file": ["-f", "log.txt"], "url": ["-f", f"{server.url}/a?sig=s3cr3t99"]}
    cli("ask", *flags[source], "Anything?", stdin=text if source == "pipe" else "")
    Path("log.txt").unlink()
    cli("ask", "-c", "More?")
    RunStore().delete([1])
    assert "4711" in read_after_continuing(cli, model, query="code")
    assert len(server.received) == (source == "url")
    stored = (home / "runs.db").read_bytes()
    assert (b"s3cr3t99" in stored, stored.count(b"Nothing happened") < 5000) == (False, True)
    RunStore().delete([2, 3])
    assert b"Nothing happened" not in (home / "runs.db").read_bytes()


def test_stored_document_has_no_key(cli, home):
    cli("ask", "?", stdin=f"{FILLER * 2}hf_0123456789", env={"HF_TOKEN": "hf_0123456789"})
    assert b"hf_0123456789" not in (home / "runs.db").read_bytes()


def test_reset_clears_stored_documents(cli, model):
    cli("ask", "?", stdin=FILLER)
    cli("chat", "-c", stdin="/reset\nHi\n")
    cli("ask", "-c", "?")
    assert "read_document" not in json.dumps(model.requests[-2:])


def test_format_2_paged_files_are_loaded_once_then_stored(cli, model, home):
    script = (FORMATS / "runs-2.sql").read_text("utf-8").replace("/srv/shop", str(Path.cwd()))
    with auto_close(sqlite3.connect(home / "runs.db")) as database, database:
        database.executescript(script)
        setup = json.dumps({"paged_files": ["log.txt", "missing.txt"]})
        database.execute("UPDATE runs SET setup = ?", (setup,))
    Path("log.txt").write_text(f"{FILLER}The code is 4711.\n")
    result = cli("ask", "-c", "--base-url", model.base_url, "?")
    assert (result.returncode, "Cannot read missing.txt" in result.stderr) == (0, True)
    Path("log.txt").unlink()
    assert "4711" in read_after_continuing(cli, model, query="code")


@pytest.mark.parametrize("flags", [[], ["-c"]])
def test_continue_names_the_failed_run_and_the_continued_one(cli, model, flags):
    model.script = ["Oslo", build_error_response(400, "No"), "700,000"]
    cli("ask", "Capital of Norway?")
    cli("ask", *flags, "Capital of Mali?")
    assert (
        'The last run, "Capital of Mali?", failed. Continuing from "Capital of Norway?".'
        in cli("ask", "-c", "-q", "How many live there?").stderr
    )
    assert "Oslo" in json.dumps(model.requests[-1])
    assert cli("ask", "-c", "-q", "Sure?").stderr == ""


def test_wiki_password_is_not_saved_and_is_needed_again(cli, home, empty_wiki):
    wiki = empty_wiki.replace("//", "//bo:pw@") + "/api.php"
    cli("ask", "?", "--wiki", wiki)
    assert b"bo:" not in (home / "runs.db").read_bytes()
    assert "Give --wiki again" in cli("ask", "-c", "?").stderr
    assert cli("ask", "-c", "?", env={"REACT_AGENT_WIKI": wiki}).returncode == 0
    assert cli("ask", "-c", "?", "--wiki", wiki).returncode == 0


def test_continue_keeps_endpoint_without_a_reply(model, default_server):
    reply_released = threading.Event()
    model.script = [lambda _: reply_released.wait(30) and "Hello"]
    run_cli("ask", "-m", "mine", "--base-url", model.base_url, "--max-seconds", "0.2", "My secret")
    reply_released.set()
    assert (run_cli("ask", "-c", "And?").stdout, default_server.received) == ("Hello\n", [])


def test_continuing_custom_model_requires_model_flag(default_server):
    list(RunStore().record(Agent(Scripted("Answer: Hi")).stream("My secret")))
    assert ("-m" in run_cli("ask", "-c", "And?").stderr, default_server.received) == (True, [])
    assert run_cli("ask", "-c", "-m", "big", "And?").stdout == "From the cloud\n"


def test_second_pipe_is_added_and_part_numbers_stay(cli, model):
    cli("ask", "Anything?", stdin=f"The apple code is 1.\n{FILLER}")
    cli("ask", "-c", "Anything?", stdin=f"The pear code is 2.\n{FILLER}")
    assert "apple code" in read_after_continuing(cli, model, part=1)
    assert "pear code" in read_after_continuing(cli, model, query="pear")


def test_file_named_again_replaces_its_stored_text(cli, model):
    for code in (4711, 1234):
        Path("log.txt").write_text(f"{FILLER}The code is {code}.\n")
        cli("ask", *["-c"] * (code == 1234), "-f", "log.txt", "Anything?")
    observation = read_after_continuing(cli, model, query="code")
    assert ("4711" in observation, "1234" in observation) == (False, True)


def test_table_is_stored_with_keys_masked_and_replaced_when_named_again(cli, model, home):
    def query_after_continuing(*flags):
        model.script = [make_call("query_table", sql="SELECT sum(amount) FROM sales"), "ok"]
        return get_observations(cli("ask", "-c", "--json", *flags, "?"))[0]

    Path("sales.csv").write_text("item,amount\n" + "pen,7\n" * 100 + "hf_0123456789,1\n")
    result = cli("ask", "-f", "sales.csv", "Total?", env={"HF_TOKEN": "hf_0123456789"})
    assert "not based on a query of its 101 rows" in result.stderr
    assert b"hf_0123456789" not in (home / "runs.db").read_bytes()
    Path("sales.csv").write_text("item,amount\n" + "pen,9\n" * 100)
    assert "701" in query_after_continuing()
    assert "900" in query_after_continuing("-f", "sales.csv")
