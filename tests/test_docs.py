"""The manual's examples run, and print what their `# =>` lines show."""

import json
import re
import shlex

import pytest

from tests.support import ROOT
from tests.support.mock_server import make_call

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def respond_from_tool_results(request):
    """Call the tool that an example is about, then answer with what it really returned."""
    contents = [message["content"] for message in request["messages"]]
    system, last = contents[0], contents[-1]
    if not last.startswith("Observation: "):
        if "Action: stock" in system and "bolts" in last:
            return make_call("stock", item="bolts")
        if "Action: price" in system:
            return make_call("price", item="box")
        if "Action: multiply" in system:
            return make_call("multiply", a=6, b=7)
        if factors := re.search(
            r"ordered: (\d+).*holds (\d+)|(\d+) (?:\*|times) (\d+)", last, re.S
        ):
            return make_call("calculate", expression="*".join(filter(None, factors.groups())))
        if "Action: calculate" in system and "17% of 2,340" in last:
            return make_call("calculate", expression="17% * 2,340")
        return "Hello."
    result = last.removeprefix("Observation: ")
    if "Action: stock" in contents[-2]:
        return make_call("calculate", expression=f"{result} * 7")
    if "JSON schema" in system:
        return f'{{"item": "bolts", "dollars": {result}}}'
    return f"${result}" if "$" in contents[1] else result


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_print_what_is_shown(cli, model, page, capsys):
    model.script = [respond_from_tool_results]
    namespace = {"__name__": "__main__"}
    for source in read_code_blocks(page, "python"):
        exec(source, namespace)
        shown = "".join(re.findall(r"^ *# => (.*\n)", source, re.M))
        pattern = ".+?".join(map(re.escape, shown.strip().split("...")))
        output = capsys.readouterr().out.strip()
        assert re.fullmatch(pattern, output, re.S), f"{output}\n\nis not the output of:\n\n{source}"


def test_notebook_runs():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=120)
    assert "ra-observation" in json.dumps(notebook.cells)


def test_readme_commands_run(cli, model):
    model.script = [respond_from_tool_results]
    lines = "".join(read_code_blocks(PAGES[0], "sh")).replace("\\\n", "").splitlines()
    outputs = []
    for line in (line for line in lines if line.startswith("react-agent")):
        # The documented server is replaced by the mock server.
        words = shlex.split(line, comments=True)[1:]
        words = [model.base_url if word.startswith("http://") else word for word in words]
        result = cli(*words, stdin="Answer: 42\n" if {"chat", "human"} & set(words) else "")
        assert result.returncode == 0, line
        outputs.append(result.stdout)
    assert "397.8\n" in outputs
