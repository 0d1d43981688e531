import pytest

from react_agent import ReactAgentError
from react_agent.settings import load_settings


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        ("model = ", "line 1"),
        ("modle = 'x'", "Unknown setting modle"),
        ("max_turns = 'many'", "an integer"),
        ("mode = 'chat'", "text or native"),
        ("[[endpoints]]\nurl = 'x'", "Unknown setting url"),
    ],
)
def test_invalid_config_file_reports_cause(cli, home, config, expected_message):
    (home / "config.toml").write_text(config + "\n")
    result = cli("ask", "?")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert expected_message in result.stderr


def test_precedence_is_flags_then_variables_then_file(cli, model, home):
    (home / "config.toml").write_text("temperature = 0.1\nmax_tokens = 1\nreasoning_effort = 'low'")
    cli(
        "ask",
        "?",
        "--max-tokens",
        "3",
        env={"REACT_AGENT_TEMPERATURE": "0.2", "REACT_AGENT_MAX_TOKENS": "2"},
    )
    assert (
        model.requests[0].items()
        >= {"temperature": 0.2, "max_tokens": 3, "reasoning_effort": "low"}.items()
    )


@pytest.mark.parametrize("name", ["max_total_tokens", "seed"])
@pytest.mark.parametrize("value", ["10.000", "1e3", "true", '"10.000"'])
def test_integer_setting_rejects_other_types(home, monkeypatch, name, value):
    (home / "config.toml").write_text(f"{name} = {value}")
    with pytest.raises(ReactAgentError, match=f"{name} in .* to an integer"):
        load_settings()
    (home / "config.toml").unlink()
    monkeypatch.setenv(f"REACT_AGENT_{name.upper()}", value)
    with pytest.raises(ReactAgentError, match=f"{name.upper()} to an integer"):
        load_settings()


def test_range_error_names_parameter_and_value():
    with pytest.raises(ReactAgentError, match=r"temperature must be between 0 and 2, got 3\.5"):
        load_settings(temperature=3.5)


def test_type_error_shows_a_number_but_never_a_credential():
    with pytest.raises(ReactAgentError, match="max_turns to an integer, not 'many'"):
        load_settings(max_turns="many")
    with pytest.raises(ReactAgentError, match=r"api_key to a string, not list\.$"):
        load_settings(api_key=["sk-secret"])
