"""The tools that the reply case files assume, and a loader for such a file."""

import json
from pathlib import Path
from typing import Literal

from react_agent import Tool
from react_agent.protocols import NativeProtocol, TextProtocol


def calculate(expression: str): ...
def wikipedia(query: str): ...
def weather(location: str, unit: Literal["celsius", "fahrenheit"] = "celsius", days: int = 1): ...
def write_file(path: str, content: str): ...
def run_code(code: str, language: Literal["python", "sh"] = "python"): ...


_TOOLS = [
    *map(Tool, (calculate, wikipedia, weather)),
    Tool(write_file, multiline=["content"]),
    Tool(run_code, multiline=["code"]),
]
PROTOCOLS = [cls({tool.name: tool for tool in _TOOLS}) for cls in (TextProtocol, NativeProtocol)]


def read_column(paths, key):
    lines = (line for path in paths for line in Path(path).read_text("utf-8").splitlines())
    return [json.loads(line)[key] for line in lines]
