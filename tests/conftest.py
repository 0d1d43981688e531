import os
import re
import shutil
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from react_agent import Agent
from react_agent.models.endpoint import client as endpoint
from react_agent.utils import redaction
from tests.support.commands import COMMAND, run_cli
from tests.support.mock_server import MockResponse, ModelServer, Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=300, database=None
)
settings.load_profile("seeded")
# Without cached bytecode, each of several hundred subprocesses compiles the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# httpcore2 raises OverflowError for a connect timeout of over 24 days.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"
# A shell's background job ignores Ctrl-C, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def empty_wiki():
    with Server(lambda _: MockResponse({})) as server:
        yield server.url


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, empty_wiki):
    """Each test has its own settings, saved runs and work folder, and no keys."""
    for name in list(os.environ):
        if re.match("OPENAI_|WOLFRAM_|REACT_AGENT_(?!MODELS_DIR)|.*_COLOR$", name):
            monkeypatch.delenv(name)
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("REACT_AGENT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("REACT_AGENT_WIKI", empty_wiki)  # no test may reach Wikipedia
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(endpoint, "RETRY_WAITS", (0.01, 0.01, 0.01))
    monkeypatch.setattr(redaction, "_known", set())
    return tmp_path / "home"


@pytest.fixture(params=["text", "native"])
def mode(request):
    return request.param


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def serve(closing):
    return lambda respond: closing(Server(respond))


@pytest.fixture
def model(closing):
    return closing(ModelServer("Hello"))


@pytest.fixture
def agent(model, mode):
    """Makes an Agent in each mode, whose model follows a script."""

    def make(*script, **options):
        model.script = list(script)
        return Agent("m", model.base_url, mode=mode, **options)

    return make


@pytest.fixture
def cli(model, monkeypatch):
    """Runs the real command against the scripted model."""
    monkeypatch.setenv("REACT_AGENT_BASE_URL", model.base_url)
    monkeypatch.setenv("REACT_AGENT_MODEL", "m")
    return run_cli


@pytest.fixture
def terminal(cli, closing):
    """Runs the real command in a pseudo-terminal of 80 columns."""
    pexpect = pytest.importorskip("pexpect")

    def spawn(*arguments):
        env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        return closing(
            pexpect.spawn(
                COMMAND[0], [*COMMAND[1:], *arguments], env=env, encoding="utf-8", timeout=60
            )
        )

    return spawn


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        problems = []
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith("file:") or problems.append(request)
        )
        yield page
        browser.close()
    assert problems == []
