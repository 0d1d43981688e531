import inspect
import json
from pathlib import Path

import pytest

from react_agent import Agent
from react_agent.cli.ask import ask_command
from react_agent.cli.config import RunConfig, get_field_names
from react_agent.cli.resume import restore_config, serialize_setup
from react_agent.cli.variants import read_variants
from react_agent.settings import CommonConfig


@pytest.mark.parametrize("name", get_field_names(CommonConfig))
def test_common_field_is_a_flag_and_an_agent_keyword(name):
    assert name in [parameter.name for parameter in ask_command.params]
    assert name in inspect.signature(Agent).parameters


def test_merge_overrides_only_set_fields_even_with_default_values():
    Path("v.toml").write_text("[a]\ntemperature = 0\nyes = false")
    base_config = RunConfig().update(temperature=1.0, yes=True, max_turns=3)
    merged = base_config.merge(read_variants(Path("v.toml"))["a"].config)
    assert merged.get_values(RunConfig) == {"temperature": 0, "yes": False, "max_turns": 3}


def test_setup_keeps_its_stored_keys_and_restores_only_set_fields(model):
    agent = Agent("m", model.base_url)
    config = RunConfig().update(seed=0, max_turns=3, max_seconds=9.0, yes=True)
    setup = json.loads(json.dumps(serialize_setup(config, agent)))
    assert setup.keys() >= {
        *("instructions", "template", "wiki", "workdir", "no_default_tools", "max_turns"),
        *("temperature", "max_tokens", "reasoning_effort", "timeout", "seed", "model"),
        *("tool", "functions", "mcp", "code", "mcp_left_out", "wiki_has_credentials"),
    }
    restored = restore_config(RunConfig().update(max_turns=8), setup, agent.run("?"))
    assert (restored.seed, restored.max_turns, restored.base_url) == (0, 8, model.base_url)
    assert not restored.fields_set & {"temperature", "max_seconds", "yes"}
