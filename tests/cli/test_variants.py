import json
from pathlib import Path

import pytest

from react_agent import ReactAgentError
from react_agent.cli.variants import read_variants
from react_agent.evaluation import read_log
from tests.support import ROOT
from tests.support.mock_server import ModelServer


def test_variants_override_prompt_model_server_mode_and_tools(cli, model, closing):
    other, third = closing(ModelServer("Bye")), closing(ModelServer("Bye"))
    Path("q.csv").write_text("question,answer\nGreet me.,Hello")
    Path("v.toml").write_text(f"""
        max-turns = 3
        [terse]
        instructions = "Be terse."
        tools = ["calculate"]
        ["big 1.5"]
        model = "big"
        mode = "native"
        base_url = "{other.base_url}"
        [keyed]
        base_url = "{third.base_url}"
        api_key_env = "THIRD_KEY"
    """)
    keys = {"REACT_AGENT_API_KEY": "usual-key-1", "THIRD_KEY": "third-key-3"}
    cli("compare", "q.csv", "--variants", "v.toml", "--out", "log.jsonl", env=keys)
    header, results = read_log("log.jsonl")
    assert {r.column: r.correct for r in results} == {"terse": 1, "big 1.5": 0, "keyed": 0}
    assert [column["max_turns"] for column in header["settings"]["columns"]] == [3, 3, 3]
    prompt = model.requests[0]["messages"][0]["content"]
    assert "Be terse." in prompt and "wikipedia" not in prompt
    assert (other.requests[0]["model"], len(other.requests[0]["tools"])) == ("big", 2)
    sent_headers = [
        str([request.headers for request in server.received]) for server in (model, other, third)
    ]
    assert [[key for key in keys.values() if key in headers] for headers in sent_headers] == [
        ["usual-key-1"],
        [],
        ["third-key-3"],
    ]
    assert "-key-" not in Path("log.jsonl").read_text()


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "defines no variants"),
        ("[[variant]]\nname = 'a'", "defines no variants"),
        ("[a", "not valid TOML"),
        ("[a]\ninstrucions = 'x'", r"\[a\]: there is no setting 'instrucions'"),
        ("[a]\nmode = 'txt'", "mode: 'txt' is not one of"),
        ("[a]\nmodel = ['x', 'y']", "one value"),
        ("[a]\nmax_turns = 2.5", "max_turns"),
        ("[a]\nfunctions = 'gone.py'", "does not exist"),
        ("[gpt-4.1]\nmode = 'text'", "in quotes"),
    ],
)
def test_invalid_variants_file_reports_cause(text, expected_message):
    Path("v.toml").write_text(text)
    with pytest.raises(ReactAgentError, match=expected_message):
        read_variants(Path("v.toml"))


def test_desk_example_runs_from_any_directory(cli):
    desk = ROOT / "examples" / "desk"
    result = cli(
        "compare", desk / "questions.jsonl", "--variants", desk / "variants.toml", "--json"
    )
    overall = json.loads(result.stdout)["overall"]
    assert [(f["name"], f["right"], f["failures"]) for f in overall] == [
        (name, 1, {"no call": 7}) for name in ("text", "native", "careful")
    ]
