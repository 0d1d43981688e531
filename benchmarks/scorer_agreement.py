"""Measure the agreement of the rule-based scorer with human labels.

    python benchmarks/scorer_agreement.py FILE.jsonl

Each row has `question`, `expected` (a list), `answer`, and a human label in `correct`.
The rules were developed on one half of the questions, and the other half is held out.
"""

import json
import sys
import time
import zlib
from pathlib import Path

from react_agent.evaluation import score
from react_agent.evaluation.statistics import compute_wilson_interval


def score_by_rules(row):
    return score(row["answer"], row["expected"], row["question"]).correct


def score_by_substring(row):
    return any(gold.casefold() in row["answer"].casefold() for gold in row["expected"])


def print_agreement(name, rows, scorer):
    pairs = [(scorer(row), row["correct"]) for row in rows]
    agreement_count = sum(predicted == label for predicted, label in pairs)
    low, high = compute_wilson_interval(agreement_count, len(rows))
    false_positives, false_negatives = pairs.count((True, False)), pairs.count((False, True))
    print(
        f"| {name} | {len(rows):,} | {agreement_count / len(rows):.1%} ({low:.1%}-{high:.1%}) "
        f"| {false_positives / len(rows):.1%} | {false_negatives / len(rows):.1%} |"
    )


def main(file):
    rows = list(map(json.loads, Path(file).read_text("utf-8").splitlines()))
    splits = [[r for r in rows if zlib.crc32(r["question"].encode()) % 2 == n] for n in (0, 1)]
    print("| Scorer | Answers | Agreement | Falsely right | Falsely wrong |\n|---|---|---|---|---|")
    start_time = time.process_time()
    print_agreement("The rules", rows, score_by_rules)
    seconds = time.process_time() - start_time
    print_agreement("On the half used to develop them", splits[0], score_by_rules)
    print_agreement("On the other half", splits[1], score_by_rules)
    print_agreement("A substring test", rows, score_by_substring)
    print(f"{1000 * seconds / len(rows):.2f} ms of CPU an answer")


if __name__ == "__main__":
    main(sys.argv[1])
