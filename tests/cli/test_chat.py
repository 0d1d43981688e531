import json
import re
import threading
from pathlib import Path

import pytest

from react_agent.store import RunStore
from tests.support.mock_server import build_error_response, make_call


def test_chat_in_a_terminal(terminal, model):
    request_started = threading.Event()
    model.script = [
        "First.",
        lambda _: request_started.set() or threading.Event().wait(30) or "late",
        "Second.",
        "Third.",
    ]
    child = terminal("chat")

    def send_and_expect(keys, expected):
        child.expect_exact("\x1b[?2004h")  # the prompt is reading
        child.send(f"{keys}\r")
        child.expect_exact(expected)

    send_and_expect("I am Bo", "First.")
    send_and_expect("Slow one", "Waiting for the model")
    assert request_started.wait(60)
    child.sendintr()
    child.expect("Interrupted")
    send_and_expect("\x1b[A\x1b[A", "Second.")
    assert json.dumps(model.requests[-1]).count("I am Bo") == 2
    assert "Slow one" in json.dumps(model.requests[-1])
    send_and_expect("/tools", "wikipedia")
    send_and_expect("/help", "/reset")
    send_and_expect("/reset", "forgotten")
    send_and_expect("Who?", "Third.")
    assert "I am Bo" not in json.dumps(model.requests[-1])
    child.expect_exact("\x1b[?2004h")
    child.sendeof()
    child.read()
    assert child.wait() == 0


def test_continued_chat_shows_last_exchange(cli, model):
    model.script = ["Oslo.", "Bamako."]
    cli("chat", stdin="Capital of Norway?\nAnd Mali?\n")
    result = cli("chat", "-c")
    assert result.stderr.startswith("Question:    And Mali?\nAnswer:      Bamako.\n")
    assert result.stdout == ""


def get_saved_questions():
    return [run.question for run in reversed(RunStore().recent())]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_piped_lines_are_decoded(cli, encoding):
    assert cli("chat", stdin="café\r\nOù est-il?".encode(encoding)).returncode == 0
    assert get_saved_questions() == ["café", "Où est-il?"]


def test_piped_binary_data_is_rejected(cli, model):
    result = cli("chat", stdin=b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    assert (result.returncode, "binary" in result.stderr, model.requests) == (1, True, [])


def test_unknown_command_is_an_error_and_a_path_is_a_question(cli):
    commands = ["/reset now", "/model x", "/exit\t1", "/set-model", "/RESET", "/?"]
    questions = ["/etc/hosts is what?", "/etc is what?", "/2 means half?"]
    result = cli("chat", stdin="\n".join([*commands, *questions]))
    assert (result.returncode, result.stderr.count("/tools ")) == (2, len(commands))
    assert get_saved_questions() == questions


@pytest.mark.parametrize("first_line", ["Hi", "x" * 200_001], ids=["HTTP 400", "too long"])
def test_piped_chat_exits_with_1_if_any_line_failed(cli, model, first_line):
    model.script = [*[build_error_response(400, "No")] * (first_line == "Hi"), "Hello"]
    result = cli("chat", stdin=f"{first_line}\nAgain\n")
    assert (result.returncode, result.stdout) == (1, "Hello\n")


def test_document_is_named_when_trimmed_and_returns_for_a_larger_model(cli, model):
    def respond(request):
        if request["model"] == "m" and len(json.dumps(request["messages"])) > 8000:
            return build_error_response(
                400, "maximum context length exceeded", code="context_length_exceeded"
            )
        return "Yes. " * 100

    model.script = [respond]
    Path("lease.txt").write_text("The rent is due on Mondays.\n" * 170)
    result = cli("chat", "-f", "lease.txt", stdin="Is it so?\n" * 6)
    assert "Mondays" not in json.dumps(model.requests[-1])
    assert re.search(r"Caveat: .*lease\.txt", result.stderr)
    assert "Caveat" not in cli("ask", "-c", "-m", "big", "When?").stderr
    assert json.dumps(model.requests[-1]).count("Mondays") == 170


@pytest.mark.parametrize("commands", [["Pay Bo\nDid you pay?"], ["Pay Bo", "Did you pay?"]])
def test_completed_call_survives_a_failed_run(cli, model, commands):
    Path("bank.py").write_text("def pay():\n return 'receipt 4711'")
    model.script = [make_call("pay"), build_error_response(400, "No"), "Yes."]
    assert cli("chat", "--functions", "bank.py", stdin=commands[0]).returncode == 1
    for question in commands[1:]:
        assert '"Pay Bo", failed' in cli("ask", "-c", question).stderr
    sent = json.dumps(model.requests[-1])
    assert ("receipt 4711" in sent, "Did you pay?" in sent) == (True, True)


def test_document_is_sent_once_after_a_failed_first_question(cli, model):
    Path("lease.txt").write_text("The rent is due on Mondays.")
    model.script = [build_error_response(400, "No"), "Yes."]
    cli("chat", "-f", "lease.txt", stdin="When?\nWell?\n")
    assert json.dumps(model.requests[-1]).count("Mondays") == 1
