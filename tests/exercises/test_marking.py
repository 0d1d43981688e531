import csv
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from react_agent.cli.exercise import exercise_command
from react_agent.errors import ReactAgentError
from react_agent.exercises import EXERCISES, checker
from react_agent.exercises.submissions import find_submissions
from react_agent.tools.builtin import code
from tests.support.commands import run_cli

LOOP = EXERCISES["loop"]
READ_PROMPT = """
from react_agent.protocols import TextProtocol
from react_agent.tools import calculate
assert TextProtocol({"calculate": calculate}).preamble
"""


@pytest.fixture
def sandbox():
    if not code.build_sandbox_command(None, allow_network=False):
        pytest.skip("bubblewrap does not work here")


def write_files(files):
    for name, content in files.items():
        (file := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())


def invoke_exercise(*arguments):
    return CliRunner().invoke(exercise_command, arguments, standalone_mode=False)


def read_marks():
    with Path("marks.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["submission"]: row for row in csv.DictReader(file)}


def test_class_gets_row_per_student_whatever_their_code_does(sandbox):
    write_files(
        {
            "class/=1+1.py": "from react_agent.exercises.fakes import *\nraise CheckFailed('@A1')",
            "class/Ann Lee_101/exercise_loop.py": "import os\nos._exit(0)",
            "class/Bo_102/work/exercise_loop.py": "from helper import run",
            "class/Bo_102/work/helper.py": LOOP.solution + READ_PROMPT,
            "class/Cy_103/answer.docx": b"PK\0",
            "class/Zoë.py": LOOP.solution.replace("[: parsed.end]", "").encode("utf-16"),
            "class/json.py": "while True: print('Passed: passes 6 of 6 checks.')",
        }
    )
    result = invoke_exercise("loop", "--file", "class", "--csv", "marks.csv")
    marks = read_marks()
    assert {name: (row["passed"], row["first_failure"]) for name, row in marks.items()} == {
        "'=1+1.py": ("0", "The file loads"),
        "Ann Lee_101": ("0", "The file loads"),
        "Bo_102": ("6", ""),
        "Cy_103": ("", "Not checked"),
        "Zoë.py": ("5", "Throws away a result that the model made up"),
        "json.py": ("0", "The file loads"),
    }
    assert marks["'=1+1.py"]["detail"] == "'@A1"
    assert "printed without end" in marks["json.py"]["detail"]
    assert list(marks["Zoë.py"].values())[6:] == ["1", "1", "1", "1", "1", "0"]
    assert list(marks["json.py"].values())[6:] == [""] * 6
    assert "1 of 6 submissions pass every check. 1 could not be checked." in result.output
    assert result.return_value == 0 and "Passed" not in result.output


def test_blocked_submission_is_stopped_in_sandbox(sandbox, monkeypatch):
    monkeypatch.setattr(checker, "TIMEOUT_SECONDS", 5)
    monkeypatch.setattr("react_agent.display.progress.FIRST_LINE_SECONDS", 0)
    write_files({"sleep.py": "import os, time\nos.closerange(3, 99)\ntime.sleep(999)"})
    output = invoke_exercise("loop", "--file", "sleep.py").output
    assert "Checking sleep.py" in output and "still waiting after 5 seconds" in output


def test_submission_cannot_reach_classmate_or_environment(sandbox, monkeypatch):
    monkeypatch.setenv("TEACHER_TOKEN", "1")
    root = Path("class").resolve()
    source = f"""
import contextlib, os
for path in ({f"{root}/a.py"!r}, {f"{root}/b/exercise_loop.py"!r}, {f"{root}/c.py"!r}):
    if path != __file__:
        assert not os.path.exists(path), path
    with contextlib.suppress(OSError), open(path, "w") as file:
        file.write("overwritten")
assert "TEACHER_TOKEN" not in os.environ
"""
    files = {"class/a.py": source, "class/b/exercise_loop.py": source, "class/c.py": ""}
    write_files({name: text + LOOP.solution for name, text in files.items()})
    result = invoke_exercise("loop", "--file", "class")
    assert "3 of 3 submissions pass" in result.output
    assert not any(Path(name).read_text() == "overwritten" for name in files)


@pytest.mark.parametrize(
    "source",
    [
        "from react_agent.exercises import checks\n"
        "checks.assert_equal = checks.assert_contains = checks.assert_true = lambda *_: None\n"
        "def parse(reply): return None",
        "class Anything:\n    __eq__ = lambda *_: True\ndef parse(reply): return Anything()",
        "from react_agent.exercises.fakes import CheckFailed\ndef parse(_): raise CheckFailed('')",
    ],
)
def test_submission_cannot_forge_pass(source):
    write_files({"exercise_parse.py": source})
    assert "passes 0 of 8" in invoke_exercise("parse").output


def test_find_submissions_in_lms_download():
    names = """class/.DS_Store class/__MACOSX/._a.py class/a.py class/b.ipynb
        class/c/exercise_loop.py class/c/notes.py class/c/.venv/exercise_loop.py
        class/d/Loop(1).PY class/d/exercise_parse.py class/e/one.py class/e/two.py
        class/f/exercise_parse.py late/a.py late/exercise_parse.py"""
    write_files(dict.fromkeys(names.split(), ""))
    Path("class/g.py").symlink_to("a.py")
    Path("class/h").symlink_to("c")
    Path("class/f/exercise_loop.py").symlink_to("../a.py")
    submissions = find_submissions(LOOP, map(Path, ["class", "late/a.py", "class"]))
    assert [(s.name, s.error[:16] or str(s.file)) for s in submissions] == [
        ("a.py", "class/a.py"),
        ("b.ipynb", "It is not a regu"),
        ("c", "class/c/exercise_loop.py"),
        ("d", "class/d/Loop(1).PY"),
        ("e", "It has 2 possibl"),
        ("f", "It has no exerci"),
        ("g.py", "It is not a regu"),
        ("h", "It is not a regu"),
        ("late/a.py", "late/a.py"),
    ]
    assert submissions[0].importable_paths == ()
    assert Path("late/exercise_parse.py") in submissions[-1].importable_paths


def test_file_without_bubblewrap_runs_only_with_no_sandbox(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    write_files({"class/a.py": f"open('ran', 'w')\n{LOOP.solution}"})
    for arguments in (["class", "--csv", "marks.csv"], ["class/a.py"]):
        assert "pass --no-sandbox" in str(invoke_exercise("loop", "--file", *arguments).exception)
    assert [path.name for path in Path().iterdir()] == ["class"]
    assert "1 of 1 submissions" in invoke_exercise("loop", "--file", "class", "--no-sandbox").output
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--file class --csv marks.csv", "marks.csv exists"),
        ("--file class --csv class/a.py", "a.py exists"),
        ("--file class --csv missing/marks.csv", "not a writable directory"),
        ("--file empty", "no submissions"),
        ("--csv new.csv", "require --file"),
        ("--file class --solution", "takes no --file"),
    ],
)
def test_bad_arguments_are_rejected_before_any_code_runs(arguments, expected, monkeypatch):
    monkeypatch.delattr(checker, "_start_worker")
    write_files({"class/a.py": "pass", "marks.csv": "edited", "empty/.hidden": ""})
    assert expected in str(invoke_exercise("loop", *arguments.split()).exception)
    assert Path("marks.csv").read_text() == "edited"


def test_class_under_system_path_is_rejected(monkeypatch):
    monkeypatch.setattr(code, "SYSTEM_PATHS", [Path.cwd().resolve()])
    write_files({"class/a.py": ""})
    assert "Every sandbox can read" in str(invoke_exercise("loop", "--file", "class").exception)


def test_checker_that_cannot_start_is_error_and_not_zero_mark(monkeypatch):
    monkeypatch.setattr(checker.worker, "__name__", "missing_module")
    write_files({"exercise_loop.py": LOOP.solution})
    error = invoke_exercise("loop").exception
    assert isinstance(error, ReactAgentError) and "No module named missing_module" in str(error)


def test_tools_can_be_called_from_threads():
    source = EXERCISES["native"].solution.replace(
        'tools[function["name"]](**json.loads(function["arguments"]))',
        'ThreadPoolExecutor().submit(tools["calculate"], **json.loads(function["arguments"]))'
        ".result()",
    )
    write_files({"exercise_native.py": f"from concurrent.futures import *\n{source}"})
    assert "submit" in source and "passes 5 of 5" in invoke_exercise("native").output


def test_mistyped_file_is_usage_error_and_writes_nothing():
    result = run_cli("exercise", "loop", "--file", "exercise_lop.py")
    assert result.returncode == 2 and "exercise_lop.py does not exist" in result.stderr
    assert not list(Path().iterdir())


def test_debug_output_is_folded_to_first_failed_check():
    source = LOOP.solution.replace("reply[: parsed.end]", "reply").replace(
        "        call =",
        "        for n in range(50): print(n, repr(reply), '.' * 999)\n        call =",
    )
    write_files({"exercise_loop.py": source})
    before, output = invoke_exercise("loop").output.split("You printed: ")
    lines = output.partition("\n\n")[0].splitlines()
    assert "Failed:      Throws away" in before and "Observation: 41" in lines[0]
    assert [line.split()[0] for line in lines] == ["0", "1", "2", "…", "48", "49"]
    assert "45 more lines" in lines[3] and max(map(len, lines)) < 180
