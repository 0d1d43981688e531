"""Match valid and invalid replies against the reply grammar in each engine, and time it.

    python benchmarks/grammar.py [--xgrammar PYTHON] [--llama-cpp PROGRAM]

PYTHON is an interpreter with xgrammar, which needs torch. PROGRAM is llama.cpp's
test-gbnf-validator. Times are CPU times. Exits with status 1 if an engine misclassifies a reply.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from llguidance import LLMatcher, LLTokenizer, grammar_from

from react_agent.models.profiles import SMALL_MODEL
from react_agent.protocols.text.grammar import build_reply_grammar
from react_agent.tools.spec import ToolSpec

TEXT = {"type": "string"}
PARAMETERS = {
    "city": TEXT,
    "extras": {"type": "object"},
    "amount": {"type": "string", "format": "decimal"},
    "days": {"type": "array", "items": {"enum": [1, 12, 'a"b']}},
}
ALLOWED, FORBIDDEN = (f"The rules say x, so it is {end}.\n" for end in ("allowed", "not allowed"))
XGRAMMAR_SCRIPT = """
import json, sys, time, xgrammar
compiler = xgrammar.GrammarCompiler(
    xgrammar.TokenizerInfo([bytes([byte]) for byte in range(256)], stop_token_ids=[0])
)
def matches(compiled, reply):
    matcher = xgrammar.GrammarMatcher(compiled)
    return matcher.accept_string(reply) and matcher.accept_token(0)
results = []
for grammar, replies in json.load(open(sys.argv[1])):
    start = time.process_time()
    compiled = compiler.compile_grammar(grammar)
    results.append(([matches(compiled, reply) for reply in replies], time.process_time() - start))
print(json.dumps(results))
"""


def build_tools(count):
    schema = {"type": "object", "properties": PARAMETERS, "required": ["city"]}
    tools = [ToolSpec(f"book_{index}_room", "", schema) for index in range(count - 1)]
    schema = {"type": "object", "properties": {"expr": TEXT}, "required": ["expr"]}
    return [*tools, ToolSpec("calc", "", schema)]


def list_samples():
    """Return, for each type of grammar, its options and whether each sample reply is valid."""
    book, calc = 'Action: book_1_room: {"city": "Århus"%s}\n', "Action: calc: 1 + 2\n"
    full_call = book % ', "extras": {"a": [null]}, "amount": "3.10", "days": [12, 1, "a\\"b"]'
    thought = "Thought: Go.\nAnd then\n\nAccept 東京.\n"
    select = "The closest tool is book_1_room, so it fits.\n"
    plan = f"Thought: The user wants a room.\n{select}"
    source, calc_inputs = "The closest source is calc, so it fits.\n", "It needs expr (given).\n"
    one, two = "That takes 1 call.\n", "That takes 2 calls.\n"
    inputs = "It needs city (given: Århus (north)).\n"
    inputs += "It may take extras (not given), amount (given: 3) and days (not given).\n"
    missing = f"{plan}{one}It needs city (not given).\nMissing: city"
    review = "Thought: I called it.\nLeft to do: nothing.\n"
    unconstrained = {
        "Answer: Yes.\nAction: none": True,
        f"{thought}Answer: 是": True,
        f"{thought}{full_call}{calc}PAUSE": True,
        f'{thought}Action: calc: {{"expr": "a\\nb"}}\nPAUSE': True,
        f"{thought}Action: calc:\n```python\nx = `1`\n\nx\n```\nPAUSE": True,
        f"{thought}{calc * 12}PAUSE": True,
        f"{thought}{calc * 13}PAUSE": False,
        f"{thought}{calc}": False,
        f"{calc}PAUSE": False,
        f"{thought}Thought: Again.\nAnswer: Yes.": False,
        f"Thought: {'a' * 501}\nAnswer: Yes.": False,
        f"{thought}Action: cal: 1\nPAUSE": False,
        f"{thought}{book % ', "amount": "$3"'}PAUSE": False,
        f"{thought}{book % ', "days": [2]'}PAUSE": False,
        f"{thought}{book % ', "nights": 2'}PAUSE": False,
    }
    after_question = {
        f"{plan}Answer: No.": True,
        f"{plan}{one}{inputs}{full_call}PAUSE": True,
        f"{plan}{two}{inputs}{full_call}{calc}PAUSE": True,
        f"{missing}.\n{source}Answer: Where?": True,
        f"{missing}.\n{source}{one}{calc_inputs}{calc}PAUSE": True,
        f"{missing}, which I can guess.\n{calc}PAUSE": False,
        f"{missing}.\nThe closest source is book_1_room, no.\nAnswer: No.": False,
        f"{plan}{two}{inputs}{full_call}PAUSE": False,
        "Answer: No.": False,
    }
    after_results = {
        f"{review}Answer: Yes.": True,
        f"{review}{select}{two}{inputs}{ALLOWED}{full_call * 2}PAUSE": True,
        f"{review}{select}{two}{inputs}{ALLOWED}{full_call}{calc}PAUSE": False,
        f"{review}{select}{one}{inputs}{FORBIDDEN}Answer: No.": True,
        f"{review}{select}{one}{inputs}{FORBIDDEN}{full_call}PAUSE": False,
        f"{review}{calc}PAUSE": False,
    }
    template = {"template": SMALL_MODEL.thought_template}
    return [
        ("free Thought", {}, unconstrained),
        ("after a question", template, after_question),
        (
            "after results",
            template | {"follows_results": True, "has_instructions": True},
            after_results,
        ),
    ]


def run_llguidance(cases, directory):
    tokenizer = LLTokenizer("byte")
    for grammar, replies in cases:
        start = time.process_time()
        compiled = LLMatcher(tokenizer, grammar_from("gbnf", grammar), log_level=0)
        matchers = ((compiled.deep_copy(), list(reply.encode())) for reply in replies)
        acceptances = [m.consume_tokens(tokens) and m.is_accepting() for m, tokens in matchers]
        yield acceptances, time.process_time() - start


def run_xgrammar(python, cases, directory):
    (path := directory / "cases.json").write_text(json.dumps(cases))
    return json.loads(subprocess.check_output([python, "-c", XGRAMMAR_SCRIPT, path]))


def run_llama_cpp(program, cases, directory):
    """The validator takes one reply, so the time includes one compilation per reply."""
    grammar_path, reply_path = directory / "grammar.gbnf", directory / "reply.txt"
    for grammar, replies in cases:
        grammar_path.write_text(grammar, encoding="utf-8")
        acceptances, start = [], sum(os.times()[2:4])
        for reply in replies:
            reply_path.write_text(reply, encoding="utf-8")
            acceptances.append(
                b"is valid" in subprocess.check_output([program, grammar_path, reply_path])
            )
        yield acceptances, sum(os.times()[2:4]) - start


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--xgrammar", metavar="PYTHON")
    parser.add_argument("--llama-cpp", metavar="PROGRAM")
    arguments = parser.parse_args()
    engines = {"llguidance": run_llguidance}
    if arguments.xgrammar:
        engines["xgrammar"] = partial(run_xgrammar, arguments.xgrammar)
    if arguments.llama_cpp:
        engines["llama.cpp"] = partial(run_llama_cpp, arguments.llama_cpp)

    rows, cases = [], []
    for name, options, samples in list_samples():
        for tool_count in (5, 50, 200):
            tools = build_tools(tool_count)
            for tool in tools:
                tool.validator  # noqa: B018 (An Agent builds it before any request.)
            start = time.process_time()
            grammar = build_reply_grammar(tools, **options)
            milliseconds = 1000 * (time.process_time() - start)
            rows.append([name, tool_count, len(grammar.encode()), f"{milliseconds:.1f}"])
            cases.append((grammar, samples))
    error_count = 0
    with tempfile.TemporaryDirectory() as directory:
        for engine, run in engines.items():
            results = run(cases, Path(directory))
            for row, (_, samples), (acceptances, seconds) in zip(rows, cases, results, strict=True):
                pairs = zip(samples.items(), acceptances, strict=True)
                mismatches = [
                    reply for (reply, expected), is_accepted in pairs if is_accepted != expected
                ]
                row.append(
                    f"{len(samples) - len(mismatches)}/{len(samples)} in {1000 * seconds:.0f} ms"
                )
                error_count += len(mismatches)
                for reply in mismatches:
                    print(f"{engine} misclassified {reply!r}", file=sys.stderr)
    header = ["Grammar", "Tools", "Bytes", "Build, ms", *engines]
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    return int(error_count > 0)


if __name__ == "__main__":
    sys.exit(main())
