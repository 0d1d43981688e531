import re
import shlex
from pathlib import Path

import pytest

from react_agent.exercises import EXERCISES
from react_agent.lessons import LESSONS
from react_agent.tools.builtin.code import build_sandbox_command
from tests.support import ROOT
from tests.support.commands import run_cli

PAGE = (ROOT / "docs" / "teaching.md").read_text("utf-8")


def test_documented_commands_run_without_model():
    if not build_sandbox_command(None, allow_network=False):
        pytest.skip("bubblewrap does not work here")
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.M | re.S)).splitlines()
    stdin_by_mode = {
        mode: "\n".join(re.findall("`(.*?)`", cells)) + "\n"
        for mode, cells in re.findall(r"^\| (Text|Native) \|(.*)", PAGE, re.M)
    }
    Path("submissions").mkdir()
    Path("submissions/ada.py").write_text(EXERCISES["loop"].starter, "utf-8")
    exit_codes = []
    for line in lines:
        command = shlex.split(line, comments=True)[1:]
        result = run_cli(*command, stdin=stdin_by_mode["Native" if "native" in command else "Text"])
        exit_codes.append(result.returncode)
        if "human" in command:
            assert "Observation: 391" in result.stderr and result.stdout == "391\n"
    assert exit_codes == [0, 0, 0, 0, 0, 1, 0, 0]  # The starter fails; a marked class exits 0.
    assert '"ada.py","submissions/ada.py","0","6"' in Path("marks.csv").read_text("utf-8")


def test_page_lists_all_lessons_and_exercises_and_plan_totals_45_minutes():
    assert re.findall(r"^\| `([\w-]+)` \|", PAGE, re.M) == [*LESSONS, *EXERCISES]
    assert sum(map(int, re.findall(r"^\| (\d+) \|", PAGE, re.M))) == 45
