"""Run questions through the async API of the framework NAME, in that framework's venv.

Usage: async_peer_runner.py NAME BASE_URL COUNT CONCURRENCY
Prints the wall and CPU seconds for COUNT questions of three turns each.
"""

import asyncio
import json
import os
import sys
import time

NAME, BASE_URL, COUNT, CONCURRENCY = sys.argv[1:]
os.environ.update(OPENAI_API_KEY="none", OTEL_SDK_DISABLED="true", PYDANTIC_AI_NO_BANNER="1")
QUESTION = "Use 2 calls"


async def calculate(expression: str) -> str:
    """Do exact arithmetic, such as 4 * 7 / 3."""
    return f"result of {expression}"


def build_react_agent():
    from react_agent import Agent

    agent = Agent("m", BASE_URL, [calculate])
    return lambda: agent.arun(QUESTION), "answer"


def build_pydanticai():
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=BASE_URL))
    agent = Agent(model, tools=[calculate])
    return lambda: agent.run(QUESTION), "output"


def build_openaiagents():
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=BASE_URL))
    agent = agents.Agent("Assistant", model=model, tools=[agents.function_tool(calculate)])
    return lambda: agents.Runner.run(agent, QUESTION), "final_output"


async def main():
    run_question, answer_attribute = globals()[f"build_{NAME.replace('-', '_')}"]()
    await run_question()  # warm-up
    start_time, start_cpu = time.perf_counter(), time.process_time()
    for _ in range(int(COUNT) // int(CONCURRENCY)):
        results = await asyncio.gather(*(run_question() for _ in range(int(CONCURRENCY))))
        assert all(getattr(result, answer_attribute) == "Done" for result in results), results[0]
    seconds, cpu = time.perf_counter() - start_time, time.process_time() - start_cpu
    print(json.dumps({"seconds": seconds, "cpu": cpu}))


asyncio.run(main())
