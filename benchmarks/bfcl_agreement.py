"""Compare our BFCL scorer with BFCL's own checker, on correct calls and on mutated ones.

pip download --no-deps bfcl-eval && unzip bfcl_eval-*.whl -d bfcl
python benchmarks/bfcl_agreement.py bfcl/bfcl_eval
"""

import json
import random
import runpy
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import MagicMock

from react_agent.evaluation import read_questions
from react_agent.evaluation.scorers.calls import score_calls
from react_agent.events import Action, Run

SETS = ("simple_python", "multiple", "parallel", "parallel_multiple")
LIVE_SETS = ("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple")
TRIALS = 10
rng = random.Random(0)


def load_bfcl_checker(package):
    """Load only the checker, because the rest of `package` imports every provider's SDK."""
    converters = "eval_checker.ast_eval.type_convertor"
    for name in (
        *("constants.enums", "constants.model_config", "constants.type_mappings"),
        *(f"{converters}.java_type_converter", f"{converters}.js_type_converter"),
    ):
        sys.modules[f"bfcl_eval.{name}"] = MagicMock()
    module = runpy.run_path(package / "eval_checker/ast_eval/ast_checker.py")
    return module["ast_checker"], module["Language"].PYTHON


def build_correct_value(ground_truth):
    if isinstance(ground_truth, list):
        return list(map(build_correct_value, ground_truth))
    if not isinstance(ground_truth, dict):
        return ground_truth
    sampled = {
        k: rng.choice(v or [""]) if isinstance(v, list) else v for k, v in ground_truth.items()
    }
    return {key: build_correct_value(value) for key, value in sampled.items() if value != ""}


def mutate_value(value):
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        copy = value.copy()
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.2:
            del copy[key]
        else:
            copy[key] = mutate_value(value[key])
        return copy
    if isinstance(value, dict):
        return value | {"other": 1}
    if isinstance(value, str):
        return rng.choice([value.upper(), value.replace(" ", "_"), value + "s", "", [value], 1])
    if type(value) in (int, float):
        return rng.choice([float(value), int(value), value + 1, str(value), None, True])
    return rng.choice([not value, str(value), None, []])


def main(package):
    check, python = load_bfcl_checker(package)
    counts = Counter()
    for name in (*SETS, *LIVE_SETS):
        file = package / f"data/BFCL_v4_{name}.json"
        rows = map(json.loads, file.read_text().splitlines())
        ground_truth_lines = (file.parent / "possible_answer" / file.name).read_text().splitlines()
        for case, row, line in zip(read_questions(file), rows, ground_truth_lines, strict=True):
            ground_truth = json.loads(line)["ground_truth"]
            schemas = {tool.name: tool.schema for tool in case.build_tools()}
            for trial in range(TRIALS):
                calls = [
                    (k.replace(".", "_"), build_correct_value(v))
                    for c in ground_truth
                    for k, v in c.items()
                ]
                if trial > 1:
                    calls[0] = calls[0][0], mutate_value(calls[0][1])
                if trial == TRIALS - 1:
                    calls = rng.choice([calls[1:], calls + calls[:1]])
                rng.shuffle(calls)
                bfcl_calls = [{tool: arguments} for tool, arguments in calls]
                result = check(row["function"], bfcl_calls, ground_truth, python, name, "model")
                expected = result["valid"]
                actual = score_calls(case, Run(tuple(Action(*call) for call in calls)), schemas)
                counts[expected, actual.correct] += 1
                if expected != actual.correct:
                    print(
                        case.id, f"BFCL says {expected}:", bfcl_calls, ground_truth, file=sys.stderr
                    )
    print(
        f"{counts.total():,} replies: both correct {counts[True, True]:,}, both incorrect "
        f"{counts[False, False]:,}, correct only for us {counts[False, True]}, "
        f"correct only for BFCL {counts[True, False]}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
