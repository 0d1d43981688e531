from pathlib import Path

import pytest

from tests.support.mock_server import make_call


@pytest.mark.parametrize("response", ["y", "n", ""])
def test_terminal_approval_prompt_controls_write(terminal, model, response):
    model.script = [make_call("write_file", path="a", content="safe\x1b[2K\r[red]x"), "Finished."]
    child = terminal("ask", "?", "-T", "write_file")
    child.expect_exact(r"| safe\x1b[2K\r[red]x")
    child.expect_exact("Create a? [y/N]")
    child.sendline(response)
    child.expect("Finished.")
    assert Path("a").exists() == (response == "y")
