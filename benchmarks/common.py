"""What the benchmarks share: the peers' venvs, result logs and process timing."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
OUT = HERE / "out"
OUT.mkdir(exist_ok=True)

REACT_AGENT = str(Path(sys.executable).with_name("react-agent"))
PEERS = {
    "langchain": ["langchain-classic==1.1.0", "langchain-openai"],
    "llamaindex": ["llama-index-core==0.14.26", "llama-index-llms-openai-like"],
    "smolagents": ["smolagents[openai]==1.26.0"],
    "dspy": ["dspy==3.5.1"],
    "pydanticai": ["pydantic-ai-slim[openai]==2.85.0"],
    "openaiagents": ["openai-agents==0.30.0"],
    "llm": ["llm==0.38"],
}

# The user's own settings and keys must not shape a measurement, nor be filled by one.
_home = tempfile.TemporaryDirectory()
for _name in list(os.environ):
    if (
        _name.startswith(("OPENAI_", "ANTHROPIC_", "REACT_AGENT_"))
        and _name != "REACT_AGENT_MODELS_DIR"
    ):
        del os.environ[_name]
os.environ["REACT_AGENT_HOME"] = _home.name
SCRATCH = Path(_home.name)


def peer_python(name):
    """The interpreter of a peer's own venv, which is made on first use."""
    if name == "react-agent":
        return sys.executable
    venv = OUT / "venvs" / name
    if not (venv / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", *PEERS[name]], check=True)
        (venv / "ready").touch()
    return str(venv / "bin/python")


class Log:
    """Rows by id, kept in a file as they come, so that a run that was stopped carries on."""

    def __init__(self, path):
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.rows = {row["id"]: row for row in map(json.loads, lines)}

    def add(self, key, row):
        self.rows[key] = {"id": key, **row}
        with self._path.open("a") as file:
            print(json.dumps(self.rows[key]), file=file)


@dataclass
class Measured:
    seconds: float
    cpu: float
    megabytes: float
    output: str


def measure(*command, env=None):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            env=os.environ | (env or {}),
        )
        _, status, used = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command[:3]} failed:\n{errors.read()[-2000:]}")
        return Measured(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, out.read())
