"""Real clients, unmodified, each doing a task of two steps through `react-agent serve`.

The answer cannot be guessed, and the second call needs the result of the first.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
from common import OUT, SCRATCH, peer_python
from mock_server import encode_stream, serve_model
from serve_common import SERVE, run_server

QUESTION = "Which city does the customer who placed order 1042 live in?"
# Calls that the model made in one reply show the same time.
FUNCTIONS = '''
import time


def find_order(order_number: int) -> str:
    """Get an order's item and the id of the customer who placed it."""
    result = "A kettle, placed by customer C-77." if order_number == 1042 else "No such order."
    print(f"  {time.strftime('%X')} find_order({order_number!r}) -> {result}", flush=True)
    return result


def find_customer(customer_id: str) -> str:
    """Get a customer's name and home city from their id."""
    result = "Mara Lind, of Uppsala." if customer_id == "C-77" else "No such customer."
    print(f"  {time.strftime('%X')} find_customer({customer_id!r}) -> {result}", flush=True)
    return result
'''
OPENAI_AGENTS = """
from agents import Agent, Runner, function_tool

tools = [function_tool(find_order), function_tool(find_customer)]
agent = Agent("assistant", model="m", tools=tools)
print(Runner.run_sync(agent, question).final_output)
"""
PYDANTIC_AI = """
from pydantic_ai import Agent

print(Agent("openai:m", tools=[find_order, find_customer]).run_sync(question).output)
"""
ANTHROPIC = """
from anthropic import Anthropic, beta_tool

runner = Anthropic().beta.messages.tool_runner(
    model="m",
    max_tokens=1024,
    tools=[beta_tool(find_order), beta_tool(find_customer)],
    messages=[{"role": "user", "content": question}],
    stream=True,
)
print(runner.until_done().content[0].text)
"""
VERCEL_PACKAGES = ["ai@7.1.27", "@ai-sdk/openai@4.0.145", "zod@4.7.4"]
VERCEL = """
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

function logCall(call, result) {
  console.log(`  ${new Date().toTimeString().slice(0, 8)} ${call} -> ${result}`);
  return result;
}
const tools = {
  find_order: tool({
    description: "Get an order's item and the id of the customer who placed it.",
    inputSchema: z.object({ order_number: z.int() }),
    execute: ({ order_number: number }) =>
      logCall(
        `find_order(${number})`,
        number === 1042 ? "A kettle, placed by customer C-77." : "No such order.",
      ),
  }),
  find_customer: tool({
    description: "Get a customer's name and home city from their id.",
    inputSchema: z.object({ customer_id: z.string() }),
    execute: ({ customer_id: id }) =>
      logCall(
        `find_customer('${id}')`,
        id === "C-77" ? "Mara Lind, of Uppsala." : "No such customer.",
      ),
  }),
};
const prompt = process.argv.at(-1);
console.log(await streamText({ model: openai("m"), tools, prompt, stopWhen: stepCountIs(8) }).text);
"""
LANGCHAIN = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="m")
agent = create_agent(model, [find_order, find_customer])
print(agent.invoke({"messages": [("user", question)]})["messages"][-1].content)
"""


def build_python_command(peer, source):
    return [peer_python(peer), "-c", f"question = {QUESTION!r}\n{FUNCTIONS}\n{source}"]


def build_llm_command():
    llm = Path(peer_python("llm")).with_name("llm")
    return [llm, "-m", "m", "--functions", FUNCTIONS, QUESTION]


def build_vercel_command():
    directory = OUT / "venvs" / "vercel"
    if not (directory / "ready").exists():
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", directory]
        subprocess.run([*install, *VERCEL_PACKAGES], check=True)
        (directory / "ready").touch()
    (script := directory / "client.mjs").write_text(VERCEL)
    return ["node", script, QUESTION]


COMMAND_BUILDERS = {
    "openai-agents": partial(build_python_command, "openaiagents", OPENAI_AGENTS),
    "anthropic": partial(build_python_command, "anthropic", ANTHROPIC),
    "pydantic-ai": partial(build_python_command, "pydanticai", PYDANTIC_AI),
    "vercel": build_vercel_command,
    "langchain": partial(build_python_command, "langchain-agents", LANGCHAIN),
    "llm": build_llm_command,
}


def create_environment(url):
    """Return variables that select the server, disable tracing, and give a temporary home."""
    home = Path(tempfile.mkdtemp(dir=SCRATCH))
    model = {"model_id": "m", "model_name": "m", "api_base": url, "supports_tools": True}
    (home / "extra-openai-models.yaml").write_text(json.dumps([model]))
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LLM_USER_PATH": str(home),
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": "none",
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "none",
        "OPENAI_AGENTS_DISABLE_TRACING": "true",
        "LANGSMITH_TRACING": "false",
        "OTEL_SDK_DISABLED": "true",
        "DO_NOT_TRACK": "1",
    }


def respond_from_script(request):
    """Reply as a model without function calling, with a Thought for the client to send back."""
    last = request["messages"][-1]["content"]
    action = 'find_customer: {"customer_id": "C-77"}' if "C-77" in last else "find_order: 1042"
    text = f"Thought: I need a lookup.\nAction: {action}\nPAUSE"
    return encode_stream([{"content": "Answer: In Uppsala." if "Uppsala" in last else text}])


def run_client(name, url, seconds):
    command = COMMAND_BUILDERS[name]()
    print(f"{name}:", flush=True)
    started = time.perf_counter()
    try:
        process = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=seconds,
            env=create_environment(url),
        )
    except subprocess.TimeoutExpired as error:
        print(f"{(error.stdout or b'').decode()}FAILED: no answer in {seconds:g} s\n")
        return False
    answer = process.stdout.rpartition("-> Mara Lind, of Uppsala.")
    passed = not process.returncode and bool(answer[1]) and "Uppsala" in answer[2]
    print(process.stdout.rstrip(), process.stderr[-1000:] if process.returncode else "")
    print(
        f"{'passed' if passed else 'FAILED'} in {time.perf_counter() - started:.0f} s\n", flush=True
    )
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scripted", action="store_true", help="instead of the embedded model")
    parser.add_argument("--seconds", type=float, default=600, help="timeout for each client (600)")
    parser.add_argument(
        "--client", action="append", choices=COMMAND_BUILDERS, help="repeatable (default: all)"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        model = ["-m", "local"]
        if options.scripted:
            model = [
                "-m",
                "m",
                "--base-url",
                stack.enter_context(serve_model(respond_from_script)) + "/v1",
            ]
        url = f"http://127.0.0.1:{stack.enter_context(run_server(*SERVE, *model))[1]}/v1"
        (served,) = httpx.get(f"{url}/models", timeout=None, trust_env=False).json()["data"]
        print(f"{served['id']}: {QUESTION}\n")
        passed = [
            run_client(name, url, options.seconds) for name in options.client or COMMAND_BUILDERS
        ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
