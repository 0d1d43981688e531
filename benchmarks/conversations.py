"""Run the multi-turn tasks of sets/*.toml, whose format is in sets/README.md.

    conversations.py writes-tune --log text.jsonl
    conversations.py chains-report writes-tune-library/lookup --log native.jsonl --mode native

Each task is appended to the log when it ends, so a stopped run resumes.
"""

import argparse
import datetime
import inspect
import json
import re
import sqlite3
import tempfile
import tomllib
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal

import time_machine

from react_agent import Agent, Tool, ToolError
from react_agent.events import Action, Observation, Reply
from react_agent.tools import calculate, file_tools, wikipedia

SETS_DIRECTORY = Path(__file__).with_name("sets")
LABEL_TIME = datetime.datetime(2026, 3, 18, 15, 41).astimezone()  # the clock that labels assume
PARAMETER_TYPES = {"str": str, "int": int, "Decimal": Decimal, "date": datetime.date}
NEGATION = r"(?i:\b(no|not|cannot|unable|unknown|sorry|unfortunately)\b|n['’]t\b)"


@dataclass(frozen=True)
class Task:
    id: str
    turns: list[str]
    instructions: str = ""
    database: str = ""
    tools: dict[str, dict] = field(default_factory=dict)
    builtin_tools: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    approve: bool = True
    must: list[str] = field(default_factory=list)
    must_not: list[str] = field(default_factory=list)
    no_calls: bool = False
    no_caveats: bool = False
    calls: list[list] = field(default_factory=list)
    answer: str = ""
    wrong_call: list = field(default_factory=list)
    wrong_answer: str = ""


def read_tasks():
    for path in sorted(SETS_DIRECTORY.glob("*.toml")):
        defaults = tomllib.loads(path.read_text(encoding="utf-8"))
        for name, values in defaults.pop("tasks").items():
            yield Task(f"{path.stem}/{name}", **defaults | values)


class Database:
    """A task's in-memory database, and its tools."""

    def __init__(self, task):
        self._connection = sqlite3.connect(":memory:", check_same_thread=False, autocommit=True)
        self._connection.executescript(task.database)
        self._connection.row_factory = sqlite3.Row
        self._definitions = task.tools
        self.writes = []  # the tool and argument values of each successful write

    def close(self):
        self._connection.close()

    def dump_state(self):
        return sorted(self._connection.iterdump())

    def call_tool(self, name, *values):
        definition = self._definitions[name]
        # Column affinity converts the text back to a number.
        values = [f"{float(v):.15g}" if isinstance(v, Decimal | float) else str(v) for v in values]
        try:
            rows = [dict(row) for row in self._connection.execute(definition["sql"], values)]
        except sqlite3.IntegrityError:
            rows = []
        if not rows:
            raise ToolError(definition["error"])
        if not definition["sql"].startswith("SELECT"):
            self.writes.append((name, *values))
        return rows[0] if len(rows) == 1 else rows

    def build_tool(self, name):
        definition = self._definitions[name]
        types = {
            key: Literal[*value] if isinstance(value, list) else PARAMETER_TYPES[value]
            for key, value in definition.get("parameters", {}).items()
        }

        def call(**arguments):
            return self.call_tool(name, *(arguments[key] for key in types))

        call.__annotations__ = types
        call.__signature__ = inspect.Signature(
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
            for key, annotation in types.items()
        )
        read_only = definition["sql"].startswith("SELECT")
        options = {"read_only": read_only, "confirm": not read_only}
        return Tool(call, name=name, description=definition["description"], **options)


def run_turns(task, database, model, options):
    with tempfile.TemporaryDirectory() as directory, time_machine.travel(LABEL_TIME):
        for name, text in task.files.items():
            Path(directory, name).parent.mkdir(exist_ok=True)
            Path(directory, name).write_text(text, encoding="utf-8")
        builtin_tools = {tool.name: tool for tool in (calculate, wikipedia, *file_tools(directory))}
        tools = [*map(builtin_tools.get, task.builtin_tools), *map(database.build_tool, task.tools)]
        agent = Agent(
            model,
            tools=tools,
            instructions=task.instructions,
            approve=lambda approval: task.approve,
            **options,
        )
        conversation = agent.conversation()
        return [conversation.run(question) for question in task.turns]


def find_failures(task, runs):
    """Return the names of the checks on the answer and the calls that `runs` fail."""

    def matches(pattern):
        return re.search(pattern.replace("<negation>", NEGATION), runs[-1].answer)

    checks = {
        "answer": runs[-1].answer,
        "salvaged": not runs[-1].finish.salvaged,
        "error": all(run.status != "error" for run in runs),
        "must": all(map(matches, task.must)),
        "must_not": not any(map(matches, task.must_not)),
        "no_calls": not (task.no_calls and any(run.only(Action) for run in runs)),
        "no_caveats": not (task.no_caveats and any(run.caveats for run in runs)),
    }
    return [name for name, has_passed in checks.items() if not has_passed]


def describe_run(run):
    transcript = [
        {event.type: event.text}
        | ({"calls": event.tool_calls} if isinstance(event, Reply) and event.tool_calls else {})
        | ({"error": event.error, "note": event.note} if isinstance(event, Observation) else {})
        for event in run.events
        if isinstance(event, Reply | Observation)
    ]
    summary = run.to_dict()
    keys = ("question", "answer", "status", "reason", "caveats", "sources")
    return {key: summary[key] for key in keys} | {"transcript": transcript}


def run_task(task, model, **options):
    """Return the log row of one attempt. `options` are arguments of Agent."""
    with closing(Database(task)) as expected, closing(Database(task)) as actual:
        for name, *values in task.calls:
            if name in task.tools:
                expected.call_tool(name, *values)
        runs = run_turns(task, actual, model, options)
        failures = find_failures(task, runs)
        failures += ["state"] * (actual.dump_state() != expected.dump_state())
    return {
        "id": task.id,
        "right": not failures,
        "failures": failures,
        "writes": actual.writes,
        "wrong_writes": len(set(actual.writes) - set(expected.writes)),
        "duplicate_writes": len(actual.writes) - len(set(actual.writes)),
        "has_caveat": any(run.caveats for run in runs),
        "seconds": round(sum(run.seconds for run in runs), 1),
        "prompt_tokens": sum(run.usage.prompt_tokens for run in runs),
        "cached_tokens": sum(run.usage.cached_tokens for run in runs),
        "completion_tokens": sum(run.usage.completion_tokens for run in runs),
        "turns": [describe_run(run) for run in runs],
    }


def format_fraction(values):
    return f"{sum(values)} of {len(values)}"


def print_summary(rows):
    groups = defaultdict(list)
    for row in rows:
        domain, kind = row["id"].rpartition("-")[0].split("/")
        for group in (domain, f"kind {kind}"):
            groups[group].append(row["right"])
    print(f"\nRight: {format_fraction([row['right'] for row in rows])}")
    for group, outcomes in sorted(groups.items()):
        print(f"  {group}: {format_fraction(outcomes)}")
    print("Failed checks:", dict(Counter(name for row in rows for name in row["failures"])))
    for label, is_right in (("right", True), ("wrong", False)):
        caveats = [row["has_caveat"] for row in rows if row["right"] == is_right]
        print(f"Caveats on {label} tasks: {format_fraction(caveats)}")
    print("Right with a caveat:", *(r["id"] for r in rows if r["right"] and r["has_caveat"]))
    for key in ("wrong_writes", "duplicate_writes"):
        print(f"{key}: {sum(row[key] for row in rows)}")
    for key in ("seconds", "prompt_tokens", "cached_tokens", "completion_tokens"):
        print(f"{key} per task: {sum(row[key] for row in rows) / len(rows):.0f}")


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="+", help="run the tasks whose id starts with one")
    parser.add_argument("--log", type=Path, required=True, help="a JSONL file")
    parser.add_argument("--limit", type=int, help="run only this many leading tasks")
    parser.add_argument("--mode", choices=["text", "native"], default="text")
    parser.add_argument("-m", "--model", default="local")
    parser.add_argument("--base-url")
    parser.add_argument("--profile")
    parser.add_argument("--temperature", type=float)
    parser.add_argument("--wiki", help="a ZIM file; required if a task has the tool wikipedia")
    options = vars(parser.parse_args(argv))
    prefixes, log_path, limit, wiki = map(options.pop, ("prefixes", "log", "limit", "wiki"))

    tasks = [task for task in read_tasks() if task.id.startswith(tuple(prefixes))]
    for prefix in prefixes:
        if not any(task.id.startswith(prefix) for task in tasks):
            parser.error(f"no task id starts with {prefix!r}; see {SETS_DIRECTORY}")
    tasks = tasks[:limit]
    if not wiki and any("wikipedia" in task.builtin_tools for task in tasks):
        parser.error("--wiki is required, because a selected task has the tool wikipedia")

    with log_path.open("a+", encoding="utf-8") as log:
        log.seek(0)
        rows = {row["id"]: row for row in map(json.loads, log)}
        if any(row["options"] != options for row in rows.values()):
            parser.error(f"{log_path} was written with other model flags; use another --log")
        model = Agent(tools=[], **options).model  # shared, so that it is loaded once
        for task in tasks:
            if task.id not in rows or "error" in rows[task.id]["failures"]:
                row = run_task(task, model, mode=options["mode"], wiki=wiki)
                rows[task.id] = row | {"options": options}
                print(json.dumps(rows[task.id]), file=log, flush=True)
            row = rows[task.id]
            print("right" if row["right"] else "WRONG", task.id, *row["failures"], flush=True)
    print_summary([rows[task.id] for task in tasks])


if __name__ == "__main__":
    import common  # noqa: F401 (it removes the user's settings from the environment)

    main()
