"""Coverage-guided fuzzing. Needs `pip install atheris`.

Usage: fuzz.py parser|calculator SECONDS CASES.jsonl...
"""

import json
import sys
import time
from contextlib import suppress

import atheris
from common import OUT, SCRATCH

with atheris.instrument_imports(include=["react_agent"]):
    from reply_cases import PROTOCOLS, read_column

    from react_agent import ToolError
    from react_agent.events import Reply
    from react_agent.tools import calculate


def fuzz_parser(text):
    for protocol in PROTOCOLS:
        step = protocol.read(Reply(text))
        assert step.reply.text + step.reply.discarded == text
        assert bool(step.actions) + (step.answer is not None) + bool(step.problem) == 1
        values = [step.answer, *(action.arguments for action in step.actions)]
        json.dumps(values, ensure_ascii=False, allow_nan=False).encode()


def fuzz_calculator(text):
    start_time = time.thread_time()
    with suppress(ToolError):
        assert calculate(text)
    assert time.thread_time() - start_time < 1


target, seconds, *case_files = sys.argv[1:]
for index, seed in enumerate(read_column(case_files, "reply" if target == "parser" else "input")):
    (SCRATCH / str(index)).write_text(seed, "utf-8")
flags = [f"-max_total_time={seconds}", "-timeout=20", "-max_len=2000", f"-artifact_prefix={OUT}/"]
atheris.Setup(
    [sys.argv[0], str(SCRATCH), *flags],
    lambda data: globals()[f"fuzz_{target}"](data.decode(errors="ignore")),
)
atheris.Fuzz()
