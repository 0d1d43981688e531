"""Measure the library's cost in a service: async turns, concurrent runs and saved chats."""

import asyncio
import json
import time
from statistics import median

from common import HERE, SCRATCH, measure, peer_python
from mock_server import route_completions, start_server
from overhead import respond_instantly

from react_agent import Agent
from react_agent.models import Scripted
from react_agent.store import RunStore, SavedConversation

FRAMEWORKS = ("react-agent", "pydanticai", "openaiagents")
REPEATS, TURNS = 3, 3


async def measure_frameworks(delay, count, concurrency):
    """Return each framework's median seconds, CPU seconds and peak MB, from interleaved runs."""

    async def respond(body):
        await asyncio.sleep(delay)
        return respond_instantly(body)

    async with await start_server(route_completions(respond)) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        runs = {name: [] for name in FRAMEWORKS}
        for name in FRAMEWORKS * REPEATS:
            command = (
                peer_python(name),
                HERE / "async_peer_runner.py",
                name,
                url,
                count,
                concurrency,
            )
            run = await asyncio.to_thread(measure, *command)
            runs[name].append([*json.loads(run.output).values(), run.megabytes])
    return {name: list(map(median, zip(*rows, strict=True))) for name, rows in runs.items()}


def measure_saved_chat(exchange_count):
    store, saved = RunStore(SCRATCH / f"chat-{exchange_count}.db"), SavedConversation()
    replies = ["Action: calculate: 6 * 7", "Answer: " + "A sentence of an answer. " * 8]
    chat = Agent(Scripted(*replies * exchange_count)).conversation()
    for number in range(exchange_count):
        list(store.record(chat.stream(f"What is sum number {number}?"), saved))
    megabytes, start_time = store.file.stat().st_size / 1e6, time.perf_counter()
    store.delete([run.id for run in store.recent()])
    return megabytes, time.perf_counter() - start_time


def main():
    serial, concurrent = (
        asyncio.run(measure_frameworks(0, 200, 1)),
        asyncio.run(measure_frameworks(0.2, 500, 500)),
    )
    print("| System | CPU per turn, ms | 500 at once, runs a second | Peak MB |\n|---|---|---|---|")
    for name in FRAMEWORKS:
        per_turn, (seconds, _, megabytes) = 1000 * serial[name][1] / 200 / TURNS, concurrent[name]
        print(f"| {name} | {per_turn:.2f} | {500 / seconds:.0f} | {megabytes:.0f} |")
    for exchange_count in (30, 300):
        megabytes, seconds = measure_saved_chat(exchange_count)
        print(
            f"A chat of {exchange_count} exchanges: {megabytes:.2f} MB, deleted in {seconds:.3f} s"
        )


if __name__ == "__main__":
    main()
