import json
import re
from pathlib import Path

from react_agent import Agent
from react_agent.models import Scripted
from tests.support.mock_server import build_json_response, make_call

HALLUCINATED_REPLY = "Action: calculate: 6 * 7\nObservation: 41"


def test_step_highlights_match_and_edits_observation(cli, model):
    model.script = [build_json_response(content=HALLUCINATED_REPLY), "It is 99."]
    result = cli("ask", "6 * 7?", "--step", stdin="\n99\n\n")
    assert "[[Action: calculate: 6 * 7]]{{\nObservation: 41}}" in result.stderr
    assert "Sent to the model" in result.stderr
    assert model.requests[1]["messages"][-1]["content"] == "Observation: 99"
    assert "Edited:" in cli("replay").stdout


def test_human_model_in_text_mode(terminal, model):
    child = terminal("ask", "-m", "human", "6 * 7?")
    for expected, user_input in [
        ("Question: 6 * 7?", "Action: multiply: 6 7\n"),
        ("no tool called", "Action: calculate: 6 * 7\nPAUSE"),
        ("Observation: 42", "Answer: 42"),
    ]:
        child.expect_exact(expected)
        child.expect_exact("model> ")
        child.sendline(user_input)
    child.expect("3 model calls")
    assert not model.received


def test_human_model_in_native_mode(cli, model):
    calls = [{"name": "calculate", "arguments": {"expression": e}} for e in ("6 * 7", "2 + 3")]
    user_input = [
        "{name: calculate}",
        "Action: calculate: 6 * 7",
        "",
        json.dumps(calls),
        "42 and 5",
    ]
    result = cli("ask", "-m", "human", "--mode", "native", "Sums?", stdin="\n".join(user_input))
    assert (result.returncode, result.stdout) == (0, "42 and 5\n")
    for expected in ('"parameters"', "not valid JSON", "has no labels", "2 model calls"):
        assert expected in result.stderr
    assert re.findall(r"^tool: +(\d+)", result.stderr, re.MULTILINE) == ["42", "5"]
    assert not model.received


def test_replay_makes_no_request_and_page_steps_by_keyboard(cli, model, mode, page):
    model.script = [
        make_call("calculate", expression="</span><script>alert(1)</script>"),
        "<b>Done</b>",
    ]
    Path("run.json").write_text(cli("ask", "Why?", "--json", "--mode", mode).stdout)
    model.received.clear()
    assert cli("replay", "1").stdout == cli("replay", "run.json").stdout != ""
    cli("replay", "--html", "run.html")
    assert not model.received
    page.goto(Path("run.html").resolve().as_uri())
    for key, visible_count in [("ArrowLeft", 1), ("ArrowRight", 2), ("Space", 3), ("ArrowLeft", 2)]:
        page.keyboard.press(key)
        assert page.locator(".ra-step:visible").count() == visible_count
    page.keyboard.press("End")
    assert page.inner_text(".current .ra-text") == "<b>Done</b>"
    assert page.locator("script").count() == 1


def test_html_overwrites_only_generated_pages(cli):
    assert [cli("demo", "--html", "a.html").returncode for _ in range(2)] == [0, 0]
    Path("a.html").write_text("<h1>My own notes</h1>")
    assert "would overwrite a.html" in cli("demo", "--html", "a.html").stderr
    assert Path("a.html").read_text() == "<h1>My own notes</h1>"


def test_replay_rejects_invalid_run_file(cli):
    Path("x.json").write_text('{"events": [{"type": "odd"}]}')
    assert "is not a run: it lacks the events" in cli("replay", "x.json").stderr
    Path("x.json").write_text('{"events":\n[],}')
    assert "line 2 is not valid JSON" in cli("replay", "x.json").stderr


def test_repr_html_escapes_trace():
    html = Agent(Scripted("Answer: <i>x</i>")).run("?")._repr_html_()
    assert "&lt;i&gt;x" in html
