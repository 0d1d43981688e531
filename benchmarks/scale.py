"""Measure evaluation at scale and with injected errors, and the parser on long replies."""

import asyncio
import json
import random
import re
import subprocess
import time
import timeit
from collections import Counter

from common import REACT_AGENT, SCRATCH, measure
from mock_server import encode_json, encode_reply, encode_response, format_chunk, serve_model

from react_agent.evaluation import read_log
from react_agent.protocols import parse

LONG_REPLIES = {
    "a long answer": lambda n: "Answer: " + "Some words here.\n" * (n // 17),
    "a file in JSON": lambda n: "Action: save: " + json.dumps({"content": "PAUSE\n" * (n // 7)}),
    "a fenced block": lambda n: "Action: save:\n```\n" + "Answer: x\n" * (n // 10) + "```",
    "hidden reasoning": lambda n: f"<think>{'Hmm. ' * (n // 5)}</think>Answer: x",
    "labels only": lambda n: "Thought: x\n" * (n // 11),
    "spaces": lambda n: "Action: save" + " " * n + "x",
    "newlines": lambda n: "Action: save: x" + "\n" * n + "x",
    "quotes": lambda n: "Action: save: {" + "'\"\\" * (n // 3),
    "tags": lambda n: "<|a</s <think" * (n // 13),
    "XML": lambda n: "<tool_call><function=save>" + "<parameter=a>" * (n // 13),
}


def respond_with_double(request):
    last = request["messages"][-1]["content"]
    match = re.search(r"Double (\d+)", last)
    if match:
        return encode_reply(request, calls=[("calculate", {"expression": f"{match[1]}*2"})])
    return encode_reply(request, last.split()[-1])


async def respond_slowly(request):
    await asyncio.sleep(0.2)
    return respond_with_double(request)


def build_eval_command(url, count, jobs, name):
    questions = SCRATCH / f"{count}.csv"
    questions.write_text(
        "question,answer\n" + "".join(f"Double {n},{2 * n}\n" for n in range(count))
    )
    options = ["-m", "m", "--base-url", f"{url}/v1", "--jobs", str(jobs), "--json"]
    return [REACT_AGENT, "eval", questions, *options, "--out", SCRATCH / f"{name}.jsonl"]


def time_eval(url, count, jobs=1):
    run = measure(*build_eval_command(url, count, jobs, f"{count}-{jobs}"))
    assert json.loads(run.output)["overall"][0]["right"] == count
    return run


def measure_scaling():
    with serve_model(respond_with_double) as url:
        small, large = time_eval(url, 1000), time_eval(url, 10_000)
    print(
        f"1,000 questions: {small.seconds:.1f} s; 10,000: {large.seconds:.1f} s "
        f"({large.seconds / small.seconds:.1f} times) in {large.megabytes:.0f} MB"
    )


def measure_concurrency():
    with serve_model(respond_slowly) as url:
        serial, parallel = time_eval(url, 160), time_eval(url, 160, 16)
    ratio = serial.seconds / parallel.seconds
    print(f"--jobs 1: {serial.seconds:.1f} s; 16: {parallel.seconds:.1f} s ({ratio:.1f} times)")


def run_soak_test(mode, count=5000):
    rng, counts = random.Random(0), Counter()

    def respond_with_errors(request):
        counts["all"] += 1
        if rng.random() >= 0.1:
            return respond_with_double(request)
        counts["failed"] += 1
        truncated = encode_response([format_chunk({"content": "Answer: 1"})], "text/event-stream")
        failed = encode_json({"error": {"message": "Oops"}}, 500)
        throttled = encode_json({"error": {"message": "Slow"}}, 429, "Retry-After: 0\r\n")
        return rng.choice([failed, throttled, truncated])

    start_time = time.perf_counter()
    with serve_model(respond_with_errors) as url:
        command = [*build_eval_command(url, count, 32, mode), "--mode", mode]
        null_streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        for kill_threshold in (count // 2, count, count * 3 // 2):
            with subprocess.Popen(command, **null_streams) as child:
                while counts["all"] < kill_threshold and child.poll() is None:
                    time.sleep(0.01)
                child.kill()
            assert child.returncode == -9
        rerun_count = next(
            n for n in range(5) if subprocess.run(command, **null_streams).returncode == 0
        )
    results = read_log(SCRATCH / f"{mode}.jsonl")[1]
    assert len(results) == len({result.id for result in results}) == count
    print(
        f"Soak, {mode}: {count} logged once each, {sum(r.correct for r in results)} correct; "
        f"{counts['failed']} of {counts['all']} requests failed; 3 kills, "
        f"{rerun_count} further reruns; {time.perf_counter() - start_time:.0f} s"
    )


def measure_parser():
    def time_parsing(reply):
        return min(timeit.repeat(lambda: parse(reply, ["save"]), number=1, repeat=5))

    for name, build_reply in LONG_REPLIES.items():
        short, long = time_parsing(build_reply(10**5)), time_parsing(build_reply(10**6))
        print(f"Parsing 1 MB of {name}: {1000 * long:.1f} ms, {long / short:.1f} times 100 KB")


def main():
    measure_parser()
    measure_scaling()
    measure_concurrency()
    run_soak_test("text")
    run_soak_test("native")


if __name__ == "__main__":
    main()
