"""Measure how often a lookup's text contains the answer, with no model.

    python benchmarks/retrieval.py QUESTIONS.jsonl WIKI [BUDGET]

A row needs `question`, `answer` and `supporting_titles`. Each query style simulates one way
in which a model might search. A row with a `query` uses only that, and one whose `answer` is
null must match no page.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

from react_agent import ToolError
from react_agent.tools import make_wikipedia
from react_agent.tools.context import CallContext, call_context


def build_queries_by_style(row):
    if "query" in row:
        return {"as written": [row["query"]]}
    names = [title.partition(" (")[0] for title in row["supporting_titles"]]
    mentioned_names = [name for name in names if name.lower() in row["question"].lower()]
    return {
        "every page by name": names,
        "the same in lower case": [name.lower() for name in names],
        "names in the question": mentioned_names or [row["question"]],
        "the whole question": [row["question"]],
    }


def look_up(wikipedia, query):
    try:
        return wikipedia(query)
    except ToolError:
        return ""


def is_correct(row, text):
    if row["answer"] is None:
        return not text
    return any(
        answer.lower() in text.lower() for answer in [row["answer"], *row.get("aliases", [])]
    )


def main(questions, wiki, budget="600"):
    wikipedia, results = make_wikipedia(wiki, budget=int(budget)), defaultdict(list)
    for row in map(json.loads, Path(questions).read_text("utf-8").splitlines()):
        if row["answer"] in ("yes", "no") or not row.keys() & {"query", "supporting_titles"}:
            continue
        call_context.set(CallContext(row["question"]))
        for style, queries in build_queries_by_style(row).items():
            start_time = time.process_time()
            text = "\n".join(look_up(wikipedia, query) for query in queries)
            seconds = (time.process_time() - start_time) / len(queries)
            results[row["set"], style].append((is_correct(row, text), len(text), seconds))
    print("| Set | Queries | Right | Characters | CPU ms a lookup |\n|---|---|---|---|---|")
    for (name, style), rows in results.items():
        correct, sizes, seconds = zip(*rows, strict=True)
        metrics = f"{sum(correct)}/{len(rows)} | {mean(sizes):.0f} | {1000 * mean(seconds):.0f}"
        print(f"| {name} | {style} | {metrics} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
