from pathlib import Path

import pytest

from react_agent import ReactAgentError, tools
from react_agent.events import Observation
from react_agent.protocols.signature import format_signature
from tests.support import ROOT
from tests.support.commands import get_observations
from tests.support.mock_server import Calls, make_call

JOKES = ROOT / "examples" / "jokes.py"


def test_write_three_jokes_to_a_file(cli, model, mode):
    def save(request):
        fetched = request["messages"][-1]["content"].removeprefix("Observation: ")
        return make_call("write_file", path="jokes.txt", content=fetched)

    model.script = [make_call("jokes", count=3), save, "Saved."]
    flags = ["--mode", mode, "--functions", JOKES, "-T", "write_file", "--yes"]
    assert cli("ask", "Write three jokes to jokes.txt", *flags).stdout == "Saved.\n"
    assert len(Path("jokes.txt").read_text().splitlines()) == 3


def test_typed_functions_become_tools(agent):
    Path("mine.py").write_text('''
from __future__ import annotations
import enum
from os.path import join

class Size(enum.Enum):
    SMALL = "small"

async def order(items: list[str], size: Size, json: int | None = None) -> str:
    """Order food.

    Args:
        items: What to eat.
    """
    return f"{items} {size} {json}"

def _private(): ...
''')
    (order,) = tools.load_functions("mine.py")
    assert (order.description, order.parameters["items"]["description"]) == (
        "Order food.",
        "What to eat.",
    )
    script = (
        make_call("order", items=["a"], size="huge"),
        make_call("order", items=["a"], size="small"),
        "ok",
    )
    invalid, valid = agent(*script, tools=[order]).run("?").only(Observation)
    assert invalid.text.endswith(f"It takes {format_signature(order)}.")
    assert valid.text == "['a'] Size.SMALL None"


@pytest.mark.parametrize(
    ("source", "expected"), [("x = 1\n1/0", "line 2"), ("def (", "SyntaxError"), ("", "no public")]
)
def test_invalid_functions_file_error_names_cause(source, expected):
    Path("mine.py").write_text(source)
    with pytest.raises(ReactAgentError, match=expected):
        tools.load_functions("mine.py")


def test_two_files_with_the_same_function_are_an_error(cli):
    for name in ("a.py", "b.py"):
        Path(name).write_text("def stock():\n return 6")
    result = cli("tools", "--functions", "a.py", "--functions", "b.py")
    assert (result.returncode, "stock" in result.stderr) == (1, True)


def test_module_level_sqlite_connection_works_in_every_call(cli, model):
    Path("storage.py").write_text("import sqlite3\ndatabase = sqlite3.connect(':memory:')")
    Path("mine.py").write_text("""
from react_agent import tool
from storage import database

def create():
    database.execute("create table stock as select 6")

def stop():
    raise SystemExit(3)

@tool(read_only=True, confirm=lambda factor: database.commit())
def scale(factor: int):
    return database.execute("select ? * 6 from stock", [factor])
""")
    Path("other.py").write_text("""
from storage import database

async def count():
    return database.execute("select count(*) from stock").fetchone()
""")
    parallel_calls = Calls([("scale", {"factor": factor}) for factor in (1, 2)])
    model.script = [
        make_call("create"),
        make_call("stop"),
        parallel_calls,
        make_call("count"),
        "ok",
    ]
    result = cli("ask", "?", "--functions", "mine.py", "--functions", "other.py", "--json")
    assert get_observations(result) == ["Done.", "SystemExit: 3", "[[6]]", "[[12]]", "[1]"]


def test_read_only_functions_without_sqlite_run_in_parallel(cli, model):
    Path("mine.py").write_text("""
import threading
from react_agent import tool

barrier = threading.Barrier(2, timeout=10)

@tool(read_only=True)
def wait(name: str):
    barrier.wait()
    return name
""")
    model.script = [Calls([("wait", {"name": name}) for name in "ab"]), "ok"]
    assert get_observations(cli("ask", "?", "--functions", "mine.py", "--json")) == ["a", "b"]
