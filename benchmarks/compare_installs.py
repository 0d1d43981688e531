"""Count the instructions of a cold start and of a turn, in each install of react-agent.

Usage: compare_installs.py VENV VENV...

Needs valgrind. Unlike CPU time, the counts repeat on a busy machine.
"""

import re
import sys
from pathlib import Path

from common import HERE, SCRATCH, measure
from mock_server import serve_model
from overhead import respond_instantly

QUESTION_COUNT, TURN_COUNT = 30, 3


def count_instructions(venv, *arguments):
    # -P keeps the current directory, which may be another checkout, off the path.
    command = [Path(venv, "bin/python"), "-P", *arguments]
    # Each install may have another format of runs.db.
    env = {"REACT_AGENT_HOME": str(SCRATCH / str(hash(venv))), "PYTHONDONTWRITEBYTECODE": ""}
    measure(*command, env=env)  # creates the bytecode and the database
    profile = SCRATCH / "cachegrind.out"
    measure(
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        f"--cachegrind-out-file={profile}",
        *command,
        env=env,
    )
    return int(re.search(r"summary: (\d+)", profile.read_text())[1])


with serve_model(respond_instantly) as root_url:
    url, question = f"{root_url}/v1", f"Use {TURN_COUNT - 1} calls"
    ask = ["-m", "react_agent", "ask", "-m", "m", "--base-url", url, "Use 1 calls"]
    runner = [HERE / "peer_runner.py", "react-agent", url, "-", 8, question]
    for venv in sys.argv[1:]:
        cold_start = count_instructions(venv, *ask)
        one, many = (
            count_instructions(venv, *runner, *[question] * n) for n in (0, QUESTION_COUNT)
        )
        turn = (many - one) / QUESTION_COUNT / TURN_COUNT
        print(f"{venv}: cold start {cold_start / 1e6:,.0f} M, turn {turn / 1e6:.2f} M", flush=True)
