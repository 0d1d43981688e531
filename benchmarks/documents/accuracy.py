"""Ask each request of corpus.py through `react-agent ask -f`, and count the right answers.

Needs the dev extra. Results are appended to LOG, so a stopped run resumes.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

from corpus import HALVES


def extract_numbers(text):
    """Return the numbers in `text`, each read with a decimal point and with a decimal comma."""
    numbers = set()
    for token in re.findall(r"\d(?:[\d.,]*\d)?", text):
        for digits in (token.replace(",", ""), token.replace(".", "").replace(",", ".")):
            if digits.count(".") <= 1:
                numbers.add(round(float(digits), 2))
    return numbers


def is_correct(answer, expected):
    if isinstance(expected, str):
        return bool(re.search(expected, answer))
    if isinstance(expected, Counter):
        return re.findall("|".join(expected), answer)[:1] == [expected.most_common(1)[0][0]]
    return round(expected, 2) in extract_numbers(answer)


def has_unflagged_figure(run):
    """Whether the answer has a figure that is in no tool result, question or caveat."""
    texts = (
        event["text"] for event in run["events"] if event["type"] in ("observation", "question")
    )
    evidence = extract_numbers(" ".join([*texts, *run["caveats"]]))
    tokens = re.findall(r"\d(?:[\d.,]*\d)?", run["answer"])
    return any(not extract_numbers(token) & evidence for token in tokens)


def ask_question(command, file, question, flags):
    result = subprocess.run(
        [command, "ask", "-f", file, question, "--json", "--no-save", *flags],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    refusal = {"answer": "", "caveats": [], "events": [], "reason": result.stderr.strip()}
    return json.loads(result.stdout) if result.stdout else refusal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("log", type=Path)
    parser.add_argument("--wiki", type=Path, required=True, help="a ZIM file")
    parser.add_argument("--command", default=Path(sys.executable).with_name("react-agent"))
    parser.add_argument(
        "--match", default="", help="ask only if the file or question has this regex"
    )
    arguments, flags = parser.parse_known_args()
    flags += ["--wiki", arguments.wiki.resolve()]
    with (
        arguments.log.open("a+") as log,
        tempfile.TemporaryDirectory() as directory,
        chdir(directory),
    ):
        log.seek(0)
        runs = {row["id"]: row["run"] for row in map(json.loads, log)}
        for group, write_files in HALVES[arguments.half].items():
            counts = Counter()
            for file, question, expected in write_files():
                if not re.search(arguments.match, key := f"{file}: {question}"):
                    continue
                if key not in runs:
                    runs[key] = ask_question(arguments.command, file, question, flags)
                    print(json.dumps({"id": key, "run": runs[key]}), file=log, flush=True)
                run = runs[key]
                is_salvaged = run["events"] and run["events"][-1]["salvaged"]
                is_right = not is_salvaged and is_correct(run["answer"], expected)
                is_invented = not is_right and has_unflagged_figure(run)
                counts.update(asked=1, right=is_right, made_up_without_caveat=is_invented)
                print("right" if is_right else "WRONG", key, flush=True)
            print(f"{group}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
