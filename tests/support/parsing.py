"""The tools that the case files assume, and helpers that parse a reply into their format."""

import json
from typing import Literal

from react_agent import Tool
from react_agent.events import Reply
from react_agent.protocols import NativeProtocol, TextProtocol
from react_agent.tools.spec import ToolSpec
from tests.support import CASES

RETRY = {"retry": True}


def calculate(expression: str): ...
def wikipedia(query: str): ...
def weather(location: str, unit: Literal["celsius", "fahrenheit"] = "celsius", days: int = 1): ...
def write_file(path: str, content: str): ...
def run_code(code: str, language: Literal["python", "sh"] = "python"): ...


def index_by_name(*tools):
    tools = (tool if hasattr(tool, "schema") else Tool(tool) for tool in tools)
    return {tool.name: tool for tool in tools}


UNMARKED = index_by_name(calculate, wikipedia, weather, write_file, run_code)
TOOLS = UNMARKED | index_by_name(
    Tool(write_file, multiline=["content"]), Tool(run_code, multiline=["code"])
)


def load_cases(name):
    lines = (CASES / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def parse_reply(text, finish_reason="stop", tools=TOOLS, mode="text", tool_calls=()):
    protocol = (TextProtocol if mode == "text" else NativeProtocol)(tools)
    step = protocol.read(Reply(text, finish_reason, tool_calls=tool_calls))
    assert step.reply.text + step.reply.discarded == text
    assert bool(step.actions) + (step.answer is not None) + bool(step.problem) == 1
    if step.answer is not None:
        return {"answer": step.answer}
    if step.problem or any(action.problem for action in step.actions):
        return RETRY
    return {"calls": [{"tool": a.tool, "arguments": a.arguments} for a in step.actions]}


def parse_json_call(mode, name, arguments, tools=TOOLS):
    """Parse a call to `name` in `mode`. `arguments` is JSON text."""
    if mode == "text":
        return parse_reply(f"Action: {name}: {arguments}\nPAUSE", tools=tools)
    tool_call = {"id": "1", "function": {"name": name, "arguments": arguments}}
    return parse_reply("", tools=tools, mode=mode, tool_calls=(tool_call,))


def expect_call(name, /, **arguments):
    return {"calls": [{"tool": name, "arguments": arguments}]}


def format_test_id(value):
    return repr(value)[:50] if isinstance(value, str) else ""


def build_tools(schema, required=True, name="value", **options):
    """Build a toolset whose only tool, `use`, has one parameter with `schema`."""
    parameters = {"type": "object", "properties": {name: schema}, "required": [name] * required}
    return index_by_name(ToolSpec("use", "", parameters, **options))
