"""Run the CLI in a subprocess."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "react_agent"]


def run_cli(*arguments, stdin="", env=None):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin if isinstance(stdin, bytes) else stdin.encode(),
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=900,
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    return result


def get_observations(result):
    """Return the text of each observation in the `result` of `ask --json`."""
    assert result.returncode == 0, result.stderr
    events = json.loads(result.stdout)["events"]
    return [event["text"] for event in events if event["type"] == "observation"]
