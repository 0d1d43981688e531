"""Run the benchmarks of docs/benchmarks.md, one at a time."""

import argparse
from pathlib import Path

import accuracy
import conversations
import overhead
import peers
import report_page
import scale
import service
import tasks
from common import OUT


def compare_modes(questions, default_modes):
    accuracy.compare_modes(
        questions, arguments.wiki, arguments.modes or default_modes, arguments.limit
    )


def run_task_set(name):
    prefix = f"{name}-{arguments.half}"
    for mode in arguments.modes or ["text"]:
        flags = [f"--log={OUT}/{prefix}-{mode}.log.jsonl", f"--wiki={arguments.wiki}"]
        conversations.main([prefix, f"--mode={mode}", *flags])


# Each needs a wiki, and the file of the option named here.
WITH_MODEL = {
    "calls": ("calls", lambda: compare_modes(arguments.calls, ["text", "native"])),
    "chains": ("wiki", lambda: run_task_set("chains")),
    "everyday": ("wiki", lambda: run_task_set("everyday")),
    "writes": ("wiki", lambda: run_task_set("writes")),
    "modes": ("questions", lambda: compare_modes(arguments.questions, ["text", "native", "bare"])),
    "tasks": ("wiki", lambda: tasks.main(arguments.wiki)),
    "peers": (
        "questions",
        lambda: peers.main(arguments.questions, arguments.wiki, arguments.seconds, arguments.limit),
    ),
    "prefix": (
        "questions",
        lambda: accuracy.measure_prompt_cache(arguments.questions, arguments.wiki),
    ),
}
WITHOUT_MODEL = {
    "overhead": overhead.main,
    "service": service.main,
    "scale": scale.main,
    "report": report_page.main,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--questions", type=Path, help="a question file")
parser.add_argument("--calls", type=Path, help="rows of BFCL, with their ground truth")
parser.add_argument("--wiki", type=Path, help="a ZIM file that covers the questions")
parser.add_argument("--only", nargs="+", choices=[*WITHOUT_MODEL, *WITH_MODEL])
parser.add_argument("--modes", nargs="+", choices=["text", "native", "bare"])
parser.add_argument("--limit", type=int, help="use only this many leading questions")
parser.add_argument(
    "--half", choices=["tune", "report"], default="report", help="a task set's split"
)
parser.add_argument("--seconds", type=int, default=300, help="a peer's timeout per question")
arguments = parser.parse_args()
available = [
    n for n, (file, _) in WITH_MODEL.items() if arguments.wiki and getattr(arguments, file)
]
selected = arguments.only or [*WITHOUT_MODEL, *available]
for name in WITH_MODEL.keys() & set(selected) - set(available):
    parser.error(f"{name} needs --" + " and --".join({"wiki", WITH_MODEL[name][0]}))
for name in selected:
    print(f"\n## {name}\n", flush=True)
    if name in WITH_MODEL:
        WITH_MODEL[name][1]()
    else:
        WITHOUT_MODEL[name]()
