import json
import re
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from react_agent.evaluation import read_log
from tests.support import FORMATS
from tests.support.commands import COMMAND
from tests.support.logs import build_column, build_row, write_log
from tests.support.mock_server import build_error_response, make_call, reject_tools_with_reasoning


def parse_operand(request):
    return int(re.findall(r"Double (\d+)", json.dumps(request["messages"]))[-1])


def respond_with_double(request):
    """Answer correctly with tools; without them, only for 0 and 1."""
    number, last = parse_operand(request), request["messages"][-1]["content"]
    if len(request["messages"]) == 1:
        return str(2 * number if number < 2 else -1)
    return (
        make_call("calculate", expression=f"{number}*2") if "Double" in last else last.split()[-1]
    )


@pytest.fixture
def questions(model):
    model.script = [respond_with_double]
    rows = [
        f"Double {n} <img src=x onerror=alert(1)>,{2 * n},{'odd' if n % 2 else 'even'}"
        for n in range(12)
    ]
    Path("q.csv").write_text("\n".join(["question,answer,set", *rows]))
    return "q.csv"


def count_logged_runs():
    return Counter((result.id, result.mode) for result in read_log("log.jsonl")[1])


def test_compare_rotates_order_and_prints_verdict(cli, model, questions):
    summary = json.loads(cli("compare", questions, "--out", "log.jsonl", "--json").stdout)
    metrics = [
        (m["mode"], m["right"], m["model_calls"], m["tool_calls"]) for m in summary["overall"]
    ]
    assert metrics == [("text", 12, 24, 12), ("native", 12, 24, 12), ("bare", 2, 12, 0)]
    verdicts = [d["verdict"] for d in summary["differences"]]
    assert verdicts == ["too few questions to tell", "text is better", "native is better"]
    assert len(summary["by_set"]) == 6
    bare = [request for request in model.requests if len(request["messages"]) == 1]
    assert bare[0]["messages"][0]["content"].startswith("Double 0") and "tools" not in bare[0]
    first_modes = {result.id: result.mode for result in reversed(read_log("log.jsonl")[1])}
    assert min(Counter(first_modes.values()).values()) >= 3
    assert json.loads(cli("report", "log.jsonl", "--json").stdout) == summary


def test_all_modes_get_same_reasoning_effort(cli, model, questions):
    model.script = [reject_tools_with_reasoning]
    cli("compare", questions, "--limit", "2", "--jobs", "4")
    assert {request.get("reasoning_effort") for request in model.requests[1:]} == {"none"}


def test_terminal_shows_progress_bar_and_table(terminal, model, questions):
    is_bar_shown = threading.Event()
    model.script = [lambda request: is_bar_shown.wait(60) and respond_with_double(request)]
    child = terminal("compare", questions, "--limit", "2")
    child.expect("0 of 6 runs")
    is_bar_shown.set()
    assert "95% interval" in child.read()


def test_eval_compares_several_models(cli, questions):
    table = cli("eval", questions, "-m", "a", "-m", "b", "--limit", "2").stdout
    assert "a text and b text tied" in table


def test_errors_are_counted_separately_and_retried(cli, model, questions):
    model.script = [
        lambda request: (
            build_error_response(400, "Odd")
            if parse_operand(request) == 5
            else respond_with_double(request)
        )
    ]
    first = cli("eval", questions, "--out", "log.jsonl", "--json")
    (metrics,) = json.loads(first.stdout)["overall"]
    assert (first.returncode, metrics["errors"], metrics["questions"], metrics["accuracy"]) == (
        1,
        1,
        11,
        1,
    )
    model.script, model.received = [respond_with_double], []
    assert cli("eval", questions, "--out", "log.jsonl").returncode == 0
    assert set(map(parse_operand, model.requests)) == {5}
    assert list(count_logged_runs().values()) == [1] * 12


def test_server_without_tool_support_is_not_scored(cli, model, questions):
    model.pages["/props"] = {"chat_template_caps": {"supports_tools": False}}
    result = cli("compare", questions, "--out", "log.jsonl")
    assert result.returncode == 1
    assert "--mode text" in result.stderr
    assert {mode for _, mode in count_logged_runs()} == {"text", "bare"}


def test_variant_stops_after_consecutive_server_errors(cli, model, questions):
    model.script = [build_error_response(401, "No")]
    result = cli("eval", questions)
    assert (result.returncode, len(model.requests), result.stderr.count("\n")) == (1, 3, 1)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_same_command_resumes_after_signal(cli, model, questions, signal_number):
    is_blocked = threading.Event()
    model.script = [
        lambda r: (
            is_blocked.set() or threading.Event().wait(30) or "late"
            if parse_operand(r) > 6
            else respond_with_double(r)
        )
    ]
    command = ["compare", questions, "--out", "log.jsonl", "--jobs", "3"]
    child = subprocess.Popen([*COMMAND, *command])
    assert is_blocked.wait(60)
    assert "Another run" in cli(*command).stderr
    child.send_signal(signal_number)
    assert child.wait(20) in (130, -9)
    with Path("log.jsonl").open("a") as log:
        log.write('{"id": "8", "mo')
    model.script, model.received = [respond_with_double], []
    assert cli(*command).returncode == 0
    assert list(count_logged_runs().values()) == [1] * 36
    assert min(map(parse_operand, model.requests)) > 3


def test_log_is_not_mixed_or_overwritten(cli, questions):
    cli("eval", questions, "--out", "log.jsonl", "--limit", "1")
    before = Path("log.jsonl").read_bytes()
    assert "(max_turns)" in cli("eval", questions, "--out", "log.jsonl", "--max-turns", "3").stderr
    Path("other.csv").write_text("question,answer\nDouble 9,18")
    assert "(questions)" in cli("eval", "other.csv", "--out", "log.jsonl").stderr
    assert "not an evaluation log" in cli("eval", questions, "--out", "other.csv").stderr
    assert "overwrite" in cli("report", "log.jsonl", "--report", "log.jsonl").stderr
    assert Path("log.jsonl").read_bytes() == before


def test_report_reads_format_1(cli):
    log = FORMATS / "log-1.jsonl"
    summary = json.loads(cli("report", log, "--json", "--report", "r.html").stdout)
    assert [metrics["questions"] for metrics in summary["overall"]] == [1, 1, 1]
    assert "What is tea?" in Path("r.html").read_text()


def test_report_renders_in_browser(cli, questions, page):
    cli("compare", questions, "--report", "r.html")
    page.goto(Path("r.html").resolve().as_uri())
    assert (page.locator("body > .chart .dot").count(), page.locator("img").count()) == (3, 0)
    page.select_option("#show", label="Some right, some wrong")
    assert page.inner_text("#count") == "10 of 12"
    page.click("#grid .row")
    page.wait_for_selector(".details .sides")
    assert page.locator(".ra-trace").count() == 3


def test_wiki_password_is_not_in_log_or_report(cli, model, questions):
    wiki = model.base_url.replace("//", "//bo:s3cr3t@") + "/api.php"
    cli("compare", questions, "--limit", "1", "--wiki", wiki, "--out", "new.jsonl")
    old_log = write_log(
        "old.jsonl", [build_row(1, "text", True)], [build_column("text", wiki=wiki)]
    )
    cli("report", old_log)
    for name in ("new.jsonl", "new.html", "old.html"):
        text = Path(name).read_text()
        assert "/api.php" in text and "s3cr3t" not in text
