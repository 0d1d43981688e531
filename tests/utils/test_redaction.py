import json

import pytest

from react_agent.events import Action, Observation
from react_agent.store import RunStore
from react_agent.utils import redaction
from tests.support.mock_server import make_call


@pytest.mark.parametrize("secret", ['pa"ss-w0rd-77', "pa\\ss-w0rd-77", "päss-w0rd-77"])
def test_json_escaped_secret_is_redacted(agent, model, home, secret):
    redaction.register_secret(secret)

    def settings():
        return {"password": secret}

    events = agent(make_call("settings"), "ok", tools=[settings]).stream("?")
    list(RunStore().record(events))
    assert "w0rd" not in json.dumps(model.requests)
    list(RunStore().record(agent("ok").stream(f"Is it {secret}?")))
    assert b"w0rd" not in (home / "runs.db").read_bytes()


def test_numeric_secret_does_not_corrupt_saved_run(agent):
    redaction.register_secret("123456789")

    def send(chat: int):
        return f"Sent to {chat}"

    list(
        RunStore().record(agent(make_call("send", chat=1234567890), "ok", tools=[send]).stream("?"))
    )
    run = RunStore().load("last")
    assert run.only(Action)[0].arguments == {"chat": 1234567890}
    assert "123456789" not in run.only(Observation)[0].text


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://bo:pw@host:81/api.php?key=1#top", "http://host:81/api.php"),
        ("HTTPS://bo:p%40ss@[::1]:81/v1", "HTTPS://[::1]:81/v1"),
        ("http://bo:p@ss@host/a", "http://host/a"),
        ("http://bo:p/s#s?@host/a", "http://host/a"),
        ("http://bo@example.org:pw@host/a", "http://host/a"),
        ("http://bo:pw@host/@ann", "http://host/@ann"),
        ("http://token@host", "http://host"),
        ("https://host:81/@ann", "https://host:81/@ann"),
        ("notes?.zim", "notes?.zim"),
    ],
)
def test_strip_credentials(url, expected):
    assert redaction.strip_credentials(url) == expected


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("TZ", "America/New_York", False),
        ("GIT_AUTHOR_NAME", "Ada Lovelace", False),
        ("KEYBOARD_LAYOUT", "us-international", False),
        ("TOKEN_URL", "https://example.org/oauth", False),
        ("api-version", "2024-10-21-preview", False),
        ("X-Request-Id", "123456789", False),
        ("MAX_TOKENS", "10000000", False),
        ("GITHUB_TOKEN", "abc", True),
        ("PGPASSWORD", "abc", True),
        ("DB_PASS", "abc", True),
        ("x-api-key", "abc", True),
        ("Authorization", "Bearer abc", True),
        ("GH", "ghp_a1B2c3D4e5F6g7H8i9", True),
    ],
)
def test_is_secret(name, value, expected):
    assert redaction.is_secret(name, value) is expected


@pytest.mark.parametrize(
    ("password", "text", "expected"),
    [
        ("pw", "http://bo:pw@host, pw and upward", "http://bo:[key]@host, pw and upward"),
        ("open", 'password = "open", open it', 'password = "[key]", open it'),
        ("12", "http://bo:12@host at 10:12", "http://bo:[key]@host at 10:12"),
        ("hunter2", "hunter2 and hunter22", "[key] and hunter22"),
        ("p%40ss", "p%40ss or p@ss", "[key] or [key]"),
        ("pw", "Basic Ym86cHc=", "Basic [key]"),
    ],
)
def test_short_url_password_is_redacted_without_changing_other_text(password, text, expected):
    redaction.register_url_secrets(f"http://bo:{password}@host/api.php")
    assert redaction.redact_secrets(text) == expected
    assert redaction.unmask_secrets(redaction.mask_secrets(text)) == text


def test_only_password_of_connection_string_is_redacted():
    url = "postgres://app:s3cret-pw@db/shop"
    redaction.register_named_secrets({"DATABASE_URL": url, "TZ": "America/New_York"})
    assert redaction.redact_secrets(f"{url} America/New_York") == (
        "postgres://app:[key]@db/shop America/New_York"
    )


WEAK_PASSWORD = "hunter2-hunter2"


def mask_in_new_process(monkeypatch, home):
    monkeypatch.setattr(redaction, "_mask_keys", {})
    monkeypatch.setenv("REACT_AGENT_HOME", str(home))
    redaction.register_secret(WEAK_PASSWORD)
    return redaction.mask_secrets(WEAK_PASSWORD)


def test_placeholder_is_stable_per_home_and_differs_between_homes(monkeypatch, home):
    homes = home, home, home / "other"
    first, second, other = (mask_in_new_process(monkeypatch, path) for path in homes)
    assert first == second != other
    assert (home / "runs.db.key").stat().st_mode & 0o777 == 0o600
    assert {path.name for path in home.iterdir()} == {"runs.db.key", "other"}


def test_mask_key_is_not_created_until_a_secret_is_masked(home):
    redaction.register_secret("ollama")
    assert redaction.mask_secrets("Install ollama.") == "Install ollama."
    assert redaction.unmask_secrets("[key:abc123]") == "[key:abc123]"
    assert redaction.redact_secrets("key=ollama") == "key=[key]"
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("subdirectory", ["", "runs.db.key/home"], ids=["empty key", "unwritable"])
def test_unusable_mask_key_falls_back_to_a_process_key(monkeypatch, home, subdirectory):
    (home / "runs.db.key").touch()
    first, second = (mask_in_new_process(monkeypatch, home / subdirectory) for _ in range(2))
    assert first != second
    assert redaction.unmask_secrets(second) == WEAK_PASSWORD
