"""Run questions through the framework NAME, in its venv, configured as its docs recommend.

Usage: peer_runner.py NAME BASE_URL TOOLS_URL MAX_TURNS QUESTION...
Prints a JSON line for each question. With TOOLS_URL "-" the tools are stubs.
PEER_SETTINGS may hold JSON with `timeout` per question, `max_tokens` and tool `descriptions`.
"""

import json
import os
import signal
import sys
import tempfile
import time

NAME, BASE_URL, TOOLS_URL, TURNS, *QUESTIONS = sys.argv[1:]
SETTINGS = json.loads(os.environ.get("PEER_SETTINGS", "{}"))
MAX_TURNS, MAX_TOKENS, TIMEOUT = int(TURNS), SETTINGS.get("max_tokens", 256), 900
KEY = os.environ.setdefault("OPENAI_API_KEY", "none")
STATE_DIRECTORY = tempfile.TemporaryDirectory()
os.environ.update(
    dict.fromkeys(["DO_NOT_TRACK", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"], "1"),
    **dict.fromkeys(["LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"], "false"),
    **dict.fromkeys(["OTEL_SDK_DISABLED", "LITELLM_LOCAL_MODEL_COST_MAP"], "true"),
    **dict.fromkeys(
        ["DSPY_CACHEDIR", "LLAMA_INDEX_CACHE_DIR", "LLM_USER_PATH"], STATE_DIRECTORY.name
    ),
    PYDANTIC_AI_NO_BANNER="1",
)


def call_tool(name, text):
    if TOOLS_URL == "-":
        return f"result of {text}"
    from urllib.parse import urlencode
    from urllib.request import urlopen

    with urlopen(f"{TOOLS_URL}/{name}?{urlencode({'input': text})}") as response:
        return response.read().decode()


def calculate(expression: str) -> str:
    """Do exact arithmetic, such as 4 * 7 / 3.

    Args:
        expression: What to calculate.
    """
    return call_tool("calculate", expression)


def wikipedia(query: str) -> str:
    """Look up facts about a person, place, thing or event.

    Args:
        query: What to look up.
    """
    return call_tool("wikipedia", query)


TOOLS = [calculate, wikipedia]
for function in TOOLS:
    summary, _, arguments = function.__doc__.partition("\n")
    function.__doc__ = (
        f"{SETTINGS.get('descriptions', {}).get(function.__name__, summary)}\n{arguments}"
    )


def build_react_agent():
    from react_agent import Agent

    agent = Agent("m", BASE_URL, TOOLS, max_turns=MAX_TURNS)
    return lambda question: agent.run(question).answer


def build_langchain():
    import inspect
    import re
    import textwrap

    from langchain_classic.agents import AgentExecutor, create_react_agent
    from langchain_core.prompts import PromptTemplate
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    # The standard ReAct prompt, which LangChain prints in this function's documentation.
    template = re.search(r"template = '''(.*?)'''", inspect.getdoc(create_react_agent), re.S)[1]
    first, _, rest = template.partition("\n")
    prompt = PromptTemplate.from_template(f"{first}\n{textwrap.dedent(rest)}")
    model = ChatOpenAI(
        model="m", base_url=BASE_URL, temperature=0, max_tokens=MAX_TOKENS, timeout=TIMEOUT
    )
    tools = [tool(function, parse_docstring=True) for function in TOOLS]
    executor = AgentExecutor(
        agent=create_react_agent(model, tools, prompt),
        tools=tools,
        handle_parsing_errors=True,
        max_iterations=MAX_TURNS,
    )
    return lambda question: executor.invoke({"input": question})["output"]


def build_llamaindex():
    import asyncio

    from llama_index.core.agent.workflow import ReActAgent
    from llama_index.llms.openai_like import OpenAILike

    model = OpenAILike(
        model="m",
        api_base=BASE_URL,
        api_key=KEY,
        is_chat_model=True,
        context_window=8192,
        temperature=0,
        max_tokens=MAX_TOKENS,
        timeout=TIMEOUT,
    )
    agent, event_loop = ReActAgent(tools=TOOLS, llm=model), asyncio.new_event_loop()

    async def run_question(question):
        # max_iterations raises on the last reply even if it is the answer, hence the + 1.
        return await agent.run(question, max_iterations=MAX_TURNS + 1)

    return lambda question: event_loop.run_until_complete(run_question(question))


def build_smolagents():
    from smolagents import CodeAgent, LogLevel, OpenAIModel, ToolCallingAgent, tool

    model = OpenAIModel(
        "m", BASE_URL, KEY, client_kwargs={"timeout": TIMEOUT}, temperature=0, max_tokens=MAX_TOKENS
    )
    # CodeAgent is the one it recommends; ToolCallingAgent is the cheaper one to run.
    agent_class = ToolCallingAgent if TOOLS_URL == "-" else CodeAgent
    return agent_class(
        [*map(tool, TOOLS)], model, max_steps=MAX_TURNS, verbosity_level=LogLevel.OFF
    ).run


def build_dspy():
    import dspy

    sampling = {"temperature": 0, "max_tokens": MAX_TOKENS, "timeout": TIMEOUT}
    dspy.configure(
        lm=dspy.LM("openai/m", "chat", api_base=BASE_URL, api_key=KEY, cache=False, **sampling)
    )
    agent = dspy.ReAct("question -> answer", tools=TOOLS, max_iters=MAX_TURNS)
    return lambda question: agent(question=question).answer


def build_pydanticai():
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=BASE_URL)), tools=TOOLS)
    limits = UsageLimits(request_limit=MAX_TURNS)
    return lambda question: agent.run_sync(question, usage_limits=limits).output


def build_openaiagents():
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=BASE_URL))
    agent = agents.Agent("Assistant", model=model, tools=[*map(agents.function_tool, TOOLS)])
    return lambda question: (
        agents.Runner.run_sync(agent, question, max_turns=MAX_TURNS).final_output
    )


def build_llm():
    from llm.default_plugins.openai_models import Chat

    model = Chat("m", key=KEY, api_base=BASE_URL, supports_tools=True)
    return lambda question: model.chain(question, tools=TOOLS).text()


run_question = globals()[f"build_{NAME.replace('-', '_')}"]()
for question in QUESTIONS:
    start_time, start_cpu = time.perf_counter(), time.process_time()
    signal.alarm(SETTINGS.get("timeout", 0))  # SIGALRM terminates this process.
    try:
        row = {"answer": str(run_question(question)), "error": ""}
    except Exception as error:
        row = {"answer": "", "error": f"{type(error).__name__}: {error}"[:300]}
    signal.alarm(0)
    row |= {"seconds": time.perf_counter() - start_time, "cpu": time.process_time() - start_cpu}
    print(json.dumps(row), flush=True)
