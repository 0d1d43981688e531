from pathlib import Path

import pytest

from react_agent.exercises import EXERCISES, checker
from react_agent.exercises.submissions import Submission
from tests.support.commands import run_cli


def check_source(name, source):
    Path("submission.py").write_bytes(source if isinstance(source, bytes) else source.encode())
    return checker.check_submission(EXERCISES[name], Submission("", Path("submission.py")), False)


def get_failures(report):
    return {result.title: result.failure for result in report.results if result.failure}


def build_loop_source(body):
    return f"import os, sys, time\ndef run(question, model, tools):\n    {body}\n"


@pytest.mark.parametrize("name", EXERCISES)
def test_solution_passes_all_checks_and_starter_fails_all(name):
    solution_report = check_source(name, EXERCISES[name].solution)
    assert (get_failures(solution_report), solution_report.passed_count) == (
        {},
        solution_report.check_count,
    )
    starter_report = check_source(name, EXERCISES[name].starter)
    assert len(get_failures(starter_report)) == starter_report.check_count
    assert all(
        "not written yet" in result.failure and result.hint for result in starter_report.results
    )


MUTATIONS = [
    ("parse", '.partition(":")', '.rpartition(":")', "Keeps a colon in the input"),
    ("parse", '"\\n".join(lines[index:])', "line", "Keeps every line of an answer"),
    ("parse", 'line.startswith("Action:")', '"Action:" in line', "Takes a label only at"),
    ("parse", " if argument.strip() else {}", "", "Gives {} for an Action with no input"),
    ("loop", "reply[: parsed.end]", "reply", "Throws away a result"),
    ("loop", 'f"Observation: {result}"', "result", "Sends the result back"),
    ("loop", '"role": "assistant"', '"role": "user"', "Reminds the model"),
    ("loop", "while True", "for _ in range(2)", "Goes round"),
    ("errors", "except Exception", "except ZeroDivisionError", "Reports a tool's exception"),
    ("errors", "{', '.join(tools)}", "others", "Tells the model which tools"),
    ("errors", "if parsed.problem", "if False", "Reports a reply that cannot"),
    ("approval", "name in READ_ONLY or", 'name != "write_file" or', "Asks about a tool"),
    ("approval", "name in READ_ONLY or", "", "Runs a read-only tool"),
    ("approval", " with {given}", "", "Shows the user"),
    ("approval", '?"):', '?") or True:', "Writes nothing"),
    ("guards", "range(max_turns)", "range(max_turns + 1)", "Stops after max_turns"),
    ("guards", "range(max_turns)", "range(max_turns - 1)", "Accepts an answer on the last"),
    ("guards", "history.count(", "history[-3:].count(", "Notices two calls"),
    ("guards", "== 3", "== 2", "Gives up on a call"),
    (
        "guards",
        "history.count(history[-1])",
        "[s[:2] for s in history].count(history[-1][:2])",
        "Lets a call",
    ),
    ("native", 'in reply["tool_calls"]', 'in reply["tool_calls"][:1]', "Answers every call"),
    ("native", 'call["id"]', '"call_1"', "Sends back the call"),
    ("native", '.get("tool_calls")', '["content"] is None', "Goes on while"),
]


@pytest.mark.parametrize(("name", "original", "replacement", "check"), MUTATIONS)
def test_mutated_solution_fails_matching_check(name, original, replacement, check):
    solution = EXERCISES[name].solution
    assert original in solution
    report = check_source(name, solution.replace(original, replacement))
    assert any(title.startswith(check) for title in get_failures(report))
    assert report.passed_count


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (build_loop_source("return {}['x']"), "crashed at line 3. KeyError: 'x'"),
        (build_loop_source("return run(question, model, tools)"), "RecursionError"),
        (build_loop_source("sys.exit(0)"), "crashed at line 3. SystemExit"),
        (build_loop_source("os._exit(0)"), "ended Python itself"),
        (build_loop_source("return input()"), "EOFError"),
        (build_loop_source("return bytearray(2**31)"), "MemoryError"),
        (build_loop_source("model(question)"), "takes a list of dicts"),
        (build_loop_source("while True: model([dict(role='user', content='')])"), "called 2 times"),
        (build_loop_source("while True: pass"), "never ended, and was stopped at line 3"),
        (
            build_loop_source("while True:\n        try: model(0)\n        except: pass"),
            "never ended",
        ),
        (build_loop_source("while True: print('again' * 99)"), "printed without end"),
        (build_loop_source("while True: tools['roll']('')"), "over 100 calls"),
        (build_loop_source("return 'Paris', 1"), "was ('Paris', 1), but"),
        (build_loop_source("return 'x' * 10**7"), "malformed or huge value"),
        (build_loop_source("a = []; a.append(a); return a"), "Circular reference"),
        (build_loop_source("tools['calculate'](text='1')"), "crashed at line 3. TypeError"),
        ("while True: pass", "never ended, and was stopped at line 1"),
        ("\ndef run(:", "cannot read line 2"),
        ("", "no function run()"),
    ],
)
def test_checker_reports_crash_exit_and_infinite_loop(source, expected):
    report = check_source("loop", source)
    assert not report.passed_count
    assert expected in report.results[0].failure and report.results[0].hint


def test_blocked_submission_times_out(monkeypatch):
    monkeypatch.setattr(checker, "TIMEOUT_SECONDS", 8)
    assert (
        "still waiting"
        in check_source("loop", build_loop_source("time.sleep(999)")).results[0].failure
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_submission_with_windows_encoding_and_newlines_passes(encoding):
    source = f"# Zoë\n{EXERCISES['parse'].solution}".replace("\n", "\r\n")
    assert get_failures(check_source("parse", source.encode(encoding))) == {}


def test_local_file_does_not_shadow_standard_module():
    Path("json.py").write_text("raise SystemExit")
    assert get_failures(check_source("parse", EXERCISES["parse"].solution)) == {}


def test_command_writes_starter_then_checks_without_overwriting():
    assert all(name in run_cli("exercise").stdout for name in EXERCISES)
    assert "Wrote exercise_loop.py" in run_cli("exercise", "loop").stdout
    file = Path("exercise_loop.py")
    file.write_text(
        source := file.read_text().replace("raise NotImplementedError", "print('\\x1b')")
    )
    result = run_cli("exercise", "loop")
    assert (result.returncode, result.stdout.count("Hint:")) == (1, 6)
    assert "You printed: \\x1b" in result.stdout
    Path("mine.py").write_text(run_cli("exercise", "loop", "--solution").stdout)
    result = run_cli("exercise", "loop", "--file", "mine.py", "--no-sandbox")
    assert result.returncode == 0 and "passes 6 of 6" in result.stdout
    assert file.read_text() == source


def test_unknown_exercise_is_usage_error():
    result = run_cli("exercise", "lop")
    assert result.returncode == 2 and "Choose from: parse, loop" in result.stderr
