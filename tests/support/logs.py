"""Evaluation logs in the current format, made without running a model."""

import json
from pathlib import Path

from react_agent.evaluation.log import FORMAT, FORMAT_VERSION
from react_agent.events import Finish, Question, Reply, serialize_event


def build_column(name, model="scripted", mode="text", **overrides):
    return {
        "name": name,
        "model": model,
        "mode": mode,
        "endpoint": "",
        "tools": ["calculate"],
        "max_turns": 8,
        "temperature": 0.0,
        "max_tokens": 0,
        "reasoning_effort": "",
        "wiki": "en",
        "prompt": {"messages": [], "tools": []},
    } | overrides


def build_row(number, name, correct, **overrides):
    """Build the record of the variant `name` on question `number`."""
    question, answer = overrides.get("question", f"Question {number}?"), "yes" if correct else "no"
    return {
        "id": str(number),
        "set": "",
        "column": name,
        "model": "scripted",
        "mode": "text",
        "repeat": 1,
        "question": question,
        "expected": ["yes"],  # empty if only calls are expected
        "expected_calls": None,  # or [{"tool": ..., "arguments": {...}}]
        "tools": None,  # or the question's own, as OpenAI function schemas
        "answer": answer,
        "correct": correct,
        "failure": "" if correct else "wrong answer",  # or "no call", "wrong tool" and so on
        "detail": "",  # a sentence on the failure, such as which argument was wrong
        "exact_match": correct,
        "f1": float(correct),
        "status": "answered",  # "first_reply" if the run was stopped before its tools ran
        "error": "",
        "seconds": 1.0,
        "usage": {"prompt_tokens": 90, "completion_tokens": 10},
        "options": [{"temperature": 0.0}],  # each distinct set of sampling fields that was sent
        "model_calls": 1,
        "tool_calls": 0,
        "format_errors": 0,
        "events": serialize_event([Question(question), Reply(answer), Finish("answered", answer)]),
    } | overrides


def write_log(path, rows, columns=None, **settings):
    names = dict.fromkeys(row["column"] for row in rows)
    settings = {
        "columns": columns or list(map(build_column, names)),
        "repeats": max((row["repeat"] for row in rows), default=1),
        "scorer": {"name": "rules", "version": "2"},
    } | settings
    header = {"format": FORMAT, "version": FORMAT_VERSION, "settings": settings}
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in [header, *rows]))
    return Path(path)
