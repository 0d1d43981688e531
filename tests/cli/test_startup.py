import pytest

from react_agent import __version__


@pytest.mark.parametrize("command", ["--help", "--version", "tools", "prompt", "demo"])
def test_light_commands_never_import_openai(cli, command):
    result = cli(command, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    assert " openai" not in result.stderr
    assert command != "--version" or __version__ in result.stdout


def test_default_ask_imports_no_optional_dependency(cli):
    imported = cli("ask", "?", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "httpx2" in imported
    assert not {
        "openai",
        "sympy",
        "mcp",
        "jinja2",
        "prompt_toolkit",
        "numpy",
        "libzim",
        "pydantic",
    } & set(imported)
