"""`react-agent serve` beside LiteLLM's proxy, in front of one instant model on loopback."""

import argparse
import asyncio
import json
import os
import sys
import time
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import psutil
from common import HERE, SCRATCH, peer_python
from serve_common import SERVE, run_server

CLIENTS = 32
OPEN_STREAMS = 200
KEY = "sk-benchmark-0123456789abcdef"
APIS = {"Chat": "chat/completions", "Responses": "responses", "Messages": "messages"}
# Each task's title, and a substring of its expected response.
TASKS = {
    "call": ("Short, a call", b"Oslo"),
    "answer": ("Short, a streamed answer", b"word49"),
    "large call": ("50 kB, a call", b"Oslo"),
}
SENTENCE = "The forecast covers wind, rain and temperature for each hour of the day. "
PROPERTIES = {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 1}}


def build_functions(is_large):
    extra = {f"option{n}": {"type": "string", "description": SENTENCE} for n in range(8 * is_large)}
    schema = {"type": "object", "properties": PROPERTIES | extra, "required": ["city"]}
    names = ["weather", *(f"tool{number}" for number in range(19 if is_large else 4))]
    description = SENTENCE * (6 if is_large else 1)
    return [{"name": name, "description": description, "parameters": schema} for name in names]


def build_body(api, task):
    is_large = task.startswith("large")
    functions, system = build_functions(is_large), SENTENCE * (80 if is_large else 1)
    history = [{"role": role, "content": SENTENCE * 9} for role in ("user", "assistant")]
    messages = [*history * 10 * is_large, {"role": "user", "content": task}]
    body = {"model": "m", "stream": not task.endswith("call")}
    if api == "Chat":
        tools = [{"type": "function", "function": function} for function in functions]
        return body | {
            "messages": [{"role": "system", "content": system}, *messages],
            "tools": tools,
        }
    if api == "Responses":
        tools = [{"type": "function"} | function for function in functions]
        return body | {"instructions": system, "input": messages, "tools": tools}
    for function in functions:
        function["input_schema"] = function.pop("parameters")
    return body | {"system": system, "messages": messages, "tools": functions, "max_tokens": 999}


def encode_request(api, task):
    body = json.dumps(build_body(api, task))
    return (
        f"POST /v1/{APIS[api]} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


async def run_client(port, data, expected, seconds):
    """Send sequential requests and return their latencies. httpx would add too much overhead."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
    latencies, end = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < end or not latencies:
        writer.write(data)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        if size := head.partition(b"content-length:")[2]:
            body = await reader.readexactly(int(size.split()[0]))
        else:
            body = await reader.readuntil(b"\r\n0\r\n\r\n")
        latencies.append(time.perf_counter() - started)
        if not head.startswith(b"http/1.1 200") or expected not in body:
            sys.exit(f"Unexpected response: {head + body[:500]}")
    writer.close()
    return latencies


def list_process_tree(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def get_cpu_seconds(process):
    return sum(sum(member.cpu_times()[:2]) for member in list_process_tree(process))


async def measure_round(process, port, api, task, seconds):
    client = partial(run_client, port, encode_request(api, task), TASKS[task][1], seconds)
    latency = median(await client())
    cpu, started = get_cpu_seconds(process), time.perf_counter()
    latencies = await asyncio.gather(*(client() for _ in range(CLIENTS)))
    request_count, elapsed = sum(map(len, latencies)), time.perf_counter() - started
    return (
        latency * 1000,
        request_count / elapsed,
        (get_cpu_seconds(process) - cpu) / request_count * 1000,
    )


async def measure_memory_megabytes(process, port):
    async def open_stream():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(encode_request("Chat", "hold"))
        await reader.readuntil(b"word40")
        return writer

    async with asyncio.timeout(120):
        writers = await asyncio.gather(*(open_stream() for _ in range(OPEN_STREAMS)))
    size = sum(member.memory_info().rss for member in list_process_tree(process))
    for writer in writers:
        writer.close()
    return size / 1e6


def build_litellm_command(url):
    """One worker on loopback, with no database, and no telemetry or remote fetches."""
    for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS"):
        os.environ[f"LITELLM_LOCAL_{name}"] = "True"
    os.environ |= {"LITELLM_LOCAL_POLICY_TEMPLATES": "True", "LITELLM_LOG": "ERROR"}
    os.environ |= {"LITELLM_MODE": "PRODUCTION", "LITELLM_MASTER_KEY": KEY}
    model = {"model": "openai/m", "api_base": url, "api_key": "none"}
    model["use_chat_completions_api"] = True  # the only API that the model's server has
    config = {
        "model_list": [{"model_name": "m", "litellm_params": model}],
        "litellm_settings": {
            "telemetry": False,
            "use_chat_completions_url_for_anthropic_messages": True,
        },
    }
    (file := SCRATCH / "litellm.yaml").write_text(json.dumps(config))
    command = Path(peer_python("litellm")).with_name("litellm")
    return command, "--config", file, "--host", "127.0.0.1"


def format_pair(ours, theirs):
    return f"{ours:.3g} / {theirs:.3g} ({max(ours, theirs) / min(ours, theirs):.1f}x)"


async def compare_servers(direct, ours, theirs, seconds, round_count):
    print("Each cell is react-agent / LiteLLM.\n")
    print("| API | Request | Added latency, ms | Requests a second | CPU a request, ms |")
    print("|---|---|---|---|---|")
    for api, (task, (title, expected)) in product(APIS, TASKS.items()):
        for _, port in (ours, theirs):  # warm up
            await run_client(port, encode_request(api, task), expected, seconds)
        baseline = await run_client(direct[1], encode_request("Chat", task), expected, seconds / 4)
        # Interleave the servers, so that load spikes affect both.
        rounds = [
            [await measure_round(*server, api, task, seconds) for server in (ours, theirs)]
            for _ in range(round_count)
        ]
        medians = (map(median, zip(*metrics, strict=True)) for metrics in zip(*rounds, strict=True))
        latencies, rates, cpu_times = zip(*medians, strict=True)
        added = [latency - median(baseline) * 1000 for latency in latencies]
        cells = [api, title, *(format_pair(*pair) for pair in (added, rates, cpu_times))]
        print(f"| {' | '.join(cells)} |", flush=True)
    sizes = [await measure_memory_megabytes(*server) for server in (ours, theirs)]
    print(f"\nMemory with {OPEN_STREAMS} open streams, MB: {format_pair(*sizes)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="of each measurement (1)")
    parser.add_argument("--rounds", type=int, default=5, help="for each median (5)")
    options = parser.parse_args()
    os.environ["REACT_AGENT_SERVE_KEY"] = KEY
    with ExitStack() as stack:
        direct = stack.enter_context(run_server(sys.executable, HERE / "serve_upstream.py"))
        url = f"http://127.0.0.1:{direct[1]}/v1"
        ours = stack.enter_context(run_server(*SERVE, "-m", "m", "--base-url", url))
        theirs = stack.enter_context(run_server(*build_litellm_command(url)))
        asyncio.run(compare_servers(direct, ours, theirs, options.seconds, options.rounds))


if __name__ == "__main__":
    main()
