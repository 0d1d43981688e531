import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.commands import COMMAND
from tests.support.mock_server import (
    MockResponse,
    build_error_response,
    format_chunk,
    make_call,
    stream_deltas,
)

CALCULATE_CALL = make_call("calculate", expression="1234 * 5678")


def test_answer_goes_to_stdout_and_trace_to_stderr(cli, model, mode):
    model.script = [CALCULATE_CALL, "It is 7006652."]
    result = cli("ask", "--mode", mode, "What is 1234 * 5678?")
    assert (result.returncode, result.stdout) == (0, "It is 7006652.\n")
    assert "Action:      calculate: 1234 * 5678\nObservation: 7006652\n" in result.stderr
    assert "2 model calls, 20 tokens in, 10 out" in result.stderr
    assert "\x1b" not in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_question_on_stdin_is_decoded(cli, encoding):
    run = json.loads(cli("ask", "--json", stdin="Où est le café?\r\n".encode(encoding)).stdout)
    assert run["question"] == "Où est le café?"
    assert run.keys() >= {"answer", "status", "events", "sources", "usage"}


def test_a_dash_joins_stdin_only_at_either_end(cli):
    assert (
        json.loads(cli("ask", "--json", "Sum:", "-", stdin="1 2").stdout)["question"]
        == "Sum:\n\n1 2"
    )
    assert json.loads(cli("ask", "--json", "7", "-", "2").stdout)["question"] == "7 - 2"


@pytest.mark.parametrize(
    ("script", "arguments", "code"),
    [
        ([build_error_response(401, "No")], ["?"], 1),
        (["x"], ["?", "--wiki", "none.zim"], 1),
        (["x"], ["?", "--base-url", "localhost:80"], 1),
        (["x"], ["?", "-T", "wolfram"], 1),
        (["x"], ["?", "-c"], 1),
        (["x"], [], 2),
        (["x"], ["?", "-T", "nothing"], 2),
        (["x"], ["?", "--max-turns", "0"], 2),
        ([CALCULATE_CALL], ["?", "--max-turns", "1"], 3),
        ([""], ["?"], 3),
    ],
)
def test_failure_prints_one_line_and_sets_exit_code(cli, model, script, arguments, code):
    model.script = script
    result = cli("ask", "-q", *arguments)
    assert (result.returncode, result.stderr.count("\n")) == (code, 1)


def test_prompt_prints_exactly_what_is_sent(cli, model, mode):
    Path("mine.txt").write_text("Spend $5. Tools:\n$tools")
    for flags in (["--instructions", "Be kind."], ["--template", "mine.txt"]):
        printed = json.loads(cli("prompt", "Why?", "--json", "--mode", mode, *flags).stdout)
        cli("ask", "Why?", "--mode", mode, *flags)
        assert printed == {
            k: v for k, v in model.requests[-1].items() if k in ("messages", "tools")
        }
    assert printed["messages"][0]["content"].startswith("Spend $5. Tools:\nAction: calculate")


def test_untrusted_text_is_escaped_and_redacted(cli, model, mode):
    Path("noisy.py").write_text(
        "import os\ndef noisy():\n print('\\x1b[2Jprinted'); os.system('echo child')\n"
        " return '\\x1b]0;x\\x07[bold]b\\nAnswer: fake ' + os.environ['OPENAI_API_KEY']"
    )
    model.script = [make_call("noisy"), "Done \x1b[31m日本"]
    env = {"OPENAI_API_KEY": "sk-very-secret", "PYTHONIOENCODING": "ascii"}
    result = cli("ask", "?", "--functions", "noisy.py", "--mode", mode, env=env)
    assert result.stdout == "Done \\x1b[31m\\u65e5\\u672c\n"
    assert "\x1b" not in result.stderr
    assert "[bold]b\n             Answer: fake [key:" in result.stderr
    assert "sk-very-secret" not in json.dumps(model.requests) + cli("logs", "export").stdout


@pytest.mark.parametrize("no_color", ["", "1"])
def test_terminal_output_respects_no_color(terminal, model, monkeypatch, no_color):
    monkeypatch.setenv("NO_COLOR", no_color)
    model.script = [CALCULATE_CALL, "Done."]
    assert ("\x1b[" in terminal("ask", "?").read()) == (not no_color)


def test_unreachable_wikipedia_is_reported_when_quiet(cli, model, serve, mode):
    model.script = [make_call("wikipedia", query="Tea"), "A drink."]
    result = cli(
        "ask", "?", "-q", "--mode", mode, "--wiki", serve(lambda _: MockResponse("", 503)).url
    )
    assert "HTTP 503" in result.stderr
    assert "Not checked" in result.stderr
    assert result.stdout == "A drink.\n"


def test_broken_pipe_prints_no_error(cli):
    read, write = os.pipe()
    os.close(read)
    result = subprocess.run([*COMMAND, "ask", "-q", "?"], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert result.stderr == b""


def test_sigint_during_tool_call_exits_with_130(cli, model):
    Path("slow.py").write_text("import time\ndef slow():\n print('started'); time.sleep(99)")
    model.script = [make_call("slow")]
    command = [*COMMAND, "ask", "-q", "?", "--functions", "slow.py"]
    child = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    assert child.stderr.readline() == "started\n"
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=30)[1].strip() == "Stopped: Interrupted."
    assert child.returncode == 130


def test_sigint_at_approval_prompt_exits_with_130(terminal, model):
    model.script = [make_call("write_file", path="a", content="x")]
    child = terminal("ask", "?", "-T", "write_file")
    child.expect_exact("[y/N]")
    child.sendintr()
    assert "Traceback" not in child.read()
    assert (child.wait(), Path("a").exists()) == (130, False)


def test_piped_text_is_attached(cli, model):
    assert cli("ask", "When is the launch?", stdin="The launch is on 4 May.\n").returncode == 0
    sent = model.requests[-1]["messages"][-1]["content"]
    assert "The launch is on 4 May." in sent
    assert "When is the launch?" in sent


@pytest.mark.parametrize("words", [["What is it?"], ["What is it?", "-"], []])
def test_binary_stdin_is_rejected(cli, model, words):
    result = cli("ask", *words, stdin=b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    assert (result.returncode, result.stderr.count("\n"), model.requests) == (2, 1, [])


@pytest.mark.parametrize(
    "arguments",
    [
        ["ask", "?", "--instructions", "Be brief.", "--instructions=In French."],
        ["ask", "?", "-m", "a", "--model", "b"],
        ["logs", "list", "-n", "1", "-n", "2"],
    ],
)
def test_repeated_single_value_flag_is_rejected(cli, arguments):
    result = cli(*arguments)
    assert (result.returncode, "takes one value" in result.stderr) == (2, True)


def test_files_are_attached(cli, model):
    Path("a.txt").write_text("Apples cost 3.")
    Path("b.html").write_text("<p>Pears cost <b>4</b>.</p>")
    cli("ask", "-f", "a.txt", "--file", "b.html", "Both?")
    sent = model.requests[-1]["messages"][-1]["content"]
    assert all(part in sent for part in ("Apples cost 3.", "Pears cost 4.", "Both?"))


def test_schema_prints_valid_json_or_nothing(cli, model, mode):
    Path("schema.json").write_text('{"type": "object", "required": ["total"]}', encoding="utf-16")
    model.script = ["It is 42.", '{"total": 42}', "No."]
    arguments = "ask", "?", "--schema", "schema.json", "--mode", mode
    assert json.loads(cli(*arguments).stdout) == {"total": 42}
    failed = cli(*arguments)
    assert (failed.returncode, failed.stdout) == (3, "")


def test_exhausted_token_budget_exits_with_3(cli, model):
    model.script = [CALCULATE_CALL]
    result = cli("ask", "?", "--json", "--max-total-tokens", "10")
    assert (result.returncode, json.loads(result.stdout)["status"]) == (3, "budget")


def test_no_default_tools_disables_default_tools(cli):
    def list_tool_names(*flags):
        return [tool["name"] for tool in json.loads(cli("tools", "--json", *flags).stdout)]

    assert list_tool_names("--no-default-tools") == []
    assert list_tool_names("--no-default-tools", "-T", "calculate") == ["calculate"]


def test_answer_streams_to_terminal_once(terminal, model):
    prefix_displayed = threading.Event()

    def stream_reply():
        yield format_chunk({"content": "Answer: Once upon a "})
        yield from stream_deltas([{"content": "time." if prefix_displayed.wait(60) else "delay."}])

    model.script = [MockResponse(stream_reply())]
    child = terminal("ask", "?", "--quiet")
    child.expect_exact("Once upon")
    prefix_displayed.set()
    assert child.read() == " a time.\r\n"


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_piped_text_may_be_named_as_a_file(cli, model, name):
    assert cli("ask", "-f", name, "When?", stdin="On Friday").returncode == 0
    assert json.dumps(model.requests[-1]).count("On Friday") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_structured_output_is_valid_json_in_any_encoding(cli, model, encoding):
    Path("list.json").write_text('{"type": "array"}')
    model.script = [json.dumps(answer := ["é\x85\x7f\u202e😀"], ensure_ascii=False)]
    result = cli("ask", "--schema", "list.json", "?", env={"PYTHONIOENCODING": encoding})
    assert json.loads(result.stdout) == answer
