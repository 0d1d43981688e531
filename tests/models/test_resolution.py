from pathlib import Path

import pytest

from react_agent import Agent, ReactAgentError
from react_agent.events import Notice, Reply
from react_agent.models import choose_model
from react_agent.models.embedded.model import Embedded
from react_agent.settings import EndpointLayer, load_settings
from tests.support.mock_server import ModelServer, build_error_response, make_call

KEY = "sk-very-secret-key"


def test_openai_variables_go_only_to_openai_base_url(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    monkeypatch.setenv("OPENAI_ADMIN_KEY", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: {KEY}\nX-Secret: {KEY}")
    Agent("m", model.base_url, mode="native").run("?")
    assert KEY not in str(model.received)
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    Agent("org/m").run("?")
    assert model.received[-1].headers["authorization"] == f"Bearer {KEY}"


def test_configured_key_is_sent_only_to_its_url(model, home):
    (home / "config.toml").write_text(
        f'base_url = "{model.base_url}"\napi_key = "{KEY}"\nmodel = "m"'
    )
    with ModelServer("Hi") as other:
        Agent(base_url=other.base_url).run("?")
    Agent().run("?")
    assert KEY not in str(other.received)
    assert model.received[-1].headers["authorization"] == f"Bearer {KEY}"


def test_default_model_depends_on_openai_key(monkeypatch):
    assert isinstance(choose_model(load_settings()), Embedded)
    with pytest.raises(ReactAgentError, match="--base-url"):
        Agent("llama3")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    selected = choose_model(load_settings())
    assert (selected.name, selected.reasoning_effort) == ("gpt-6-luna", "none")
    assert isinstance(choose_model(load_settings(model="owner/repo-GGUF")), Embedded)


def test_failover_uses_and_records_next_endpoint(model, home, mode, closing):
    exhausted = closing(
        ModelServer(build_error_response(429, "No money", type="insufficient_quota"))
    )
    table = '[[endpoints]]\nmodel = "{}"\nbase_url = "{}"\n'
    config = (
        table.format("a", exhausted.base_url)
        + f'api_key = "{KEY}"\n'
        + table.format("b", model.base_url)
    )
    (home / "config.toml").write_text(config)
    model.script = [make_call("calculate", expression="1"), "Hi"]
    run = Agent(mode=mode).run("?")
    assert [reply.model for reply in run.only(Reply)] == ["b", "b"]
    assert "Switching to b" in run.only(Notice)[0].text
    assert len(exhausted.requests) == 1
    assert KEY not in str(model.received)


def format_entry(model, base_url, api_key=""):
    return f'[[endpoints]]\nmodel = "{model}"\nbase_url = "{base_url}"\napi_key = "{api_key}"\n'


def get_last_key(server):
    return server.received[-1].headers.get("authorization", "").removeprefix("Bearer ")


@pytest.mark.parametrize("name", ["local", "my.gguf", "models/MY.GGUF"])
def test_embedded_model_ignores_inherited_base_url(model, home, monkeypatch, name):
    (home / "config.toml").write_text(f'base_url = "{model.base_url}"')
    assert isinstance(Agent(name).model, Embedded)
    assert Agent(name, model.base_url).model.endpoint == model.base_url
    command_settings = load_settings(model="m", base_url=model.base_url)
    assert isinstance(choose_model(command_settings, override=EndpointLayer(name)), Embedded)
    monkeypatch.setenv("REACT_AGENT_MODEL", name)
    assert isinstance(Agent().model, Embedded)


def test_listed_model_keeps_own_url_and_key(model, home, closing):
    default = closing(ModelServer("Hi"))
    config = f'base_url = "{default.base_url}"\napi_key = "{KEY}"\n'
    config += format_entry("a", model.base_url, "key-of-a-1") + format_entry("b", model.base_url)
    (home / "config.toml").write_text(config)
    for name, expected in (("a", "key-of-a-1"), ("b", "")):
        Agent(name).run("?")
        assert get_last_key(model) == expected
    assert default.received == []
    Agent("a", default.base_url).run("?")
    assert get_last_key(default) == KEY


def test_endpoints_with_one_url_keep_their_own_keys(model, home):
    keys = {"a": "key-of-a-1", "b": "key-of-b-2"}
    config = "".join(format_entry(name, model.base_url, key) for name, key in keys.items())
    (home / "config.toml").write_text(config)
    model.script = [build_error_response(429, "No money", type="insufficient_quota"), "Hi"]
    Agent().run("?")
    for name in keys:
        Agent(name).run("?")
        Agent(name, model.base_url + "/").run("?")
    assert len(model.requests) == 6
    for request in filter(lambda request: request.body, model.received):
        assert request.headers["authorization"] == f"Bearer {keys[request.body['model']]}"
    with pytest.raises(ReactAgentError, match="different keys"):
        Agent("c", model.base_url)


def test_variants_and_judge_resolve_listed_models(cli, model, home, closing):
    listed = closing(ModelServer("Hello", "SAME"))
    config = format_entry("a", listed.base_url, "key-of-a-1")
    (home / "config.toml").write_text(config + format_entry("j", listed.base_url, "key-of-j-2"))
    Path("q.csv").write_text("question,answer\nGreet me.,Hi")
    Path("v.toml").write_text('[first]\nmodel = "a"')
    cli("eval", "q.csv", "--variants", "v.toml", "--judge", "j", "--base-url", model.base_url)
    assert model.requests == []
    sent = [(r.body["model"], r.headers["authorization"]) for r in listed.received if r.body]
    assert sent == [("a", "Bearer key-of-a-1"), ("j", "Bearer key-of-j-2")]


def test_unused_credentials_are_masked(cli, model, home):
    secrets = ["top-level-key-1", "hunter2", "key-in-variable-3", "p%40ss-4", "wiki-pw-5"]
    (home / "config.toml").write_text(
        f'base_url = "http://bo:{secrets[3]}@127.0.0.1:1/v1"\napi_key = "{secrets[0]}"\n'
        f'wiki = "http://bo:{secrets[4]}@127.0.0.1:1/api.php"\n'
        + format_entry("a", "http://127.0.0.1:1/v1", secrets[1])
        + 'api_key_env = "KEY_A"'
    )
    Path("notes.txt").write_text(f"Keys: {' '.join(secrets)}")
    model.script = [make_call("read_file", path="notes.txt"), "ok"]
    result = cli("ask", "?", "-T", "read_file", "-f", "notes.txt", env={"KEY_A": secrets[2]})
    outputs = f"{model.received} {result.stderr} {(home / 'runs.db').read_bytes()}"
    assert "Keys: [key:" in model.requests[-1]["messages"][-1]["content"]
    assert [secret for secret in secrets if secret in outputs] == []
