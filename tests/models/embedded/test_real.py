"""The real model, on the jobs that the docs promise. In CI, the first test downloads it.

Reading a new set of tools takes about half a minute, so the tests share as few sets as they can.
"""

import datetime
import json
import os
import re

import pytest

from react_agent import Agent
from react_agent.events import Action, Observation, Reply
from react_agent.protocols.text.grammar import build_reply_grammar
from react_agent.tools import calculate
from react_agent.utils import paths
from tests.support import ROOT
from tests.support.commands import run_cli
from tests.support.mock_server import MockResponse
from tests.support.pages import write_zim

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") and not list(paths.get_models_directory().glob("*SmolLM3-3B.gguf")),
    reason="the embedded model is not downloaded: run 'make ask' once",
)


def test_real_arithmetic_goes_through_the_calculator(mode):
    run = Agent(mode=mode).run("What is 1234 * 5678?")
    assert "7006652" in run.answer.replace(",", "")
    assert [observation.text for observation in run.only(Observation)] == ["7006652"]


def test_real_greeting_uses_cached_prompt_and_no_tool_or_network(serve):
    Agent().run("Hi")
    no_hub = serve(lambda _: MockResponse("no", 500))
    run = json.loads(run_cli("ask", "--json", "Hello!", env={"HF_ENDPOINT": no_hub.url}).stdout)
    assert run["answer"].startswith(("Hello", "Hi"))
    assert not {"notice", "action"} & {event["type"] for event in run["events"]}
    assert run["usage"]["prompt_tokens"] - run["usage"]["cached_tokens"] < 50
    assert not no_hub.received


def test_real_sequential_lookups_report_sources(tmp_path):
    agent = Agent(wiki=write_zim(tmp_path / "pages.zim"))
    run = agent.run("In which town was the teacher of the sculptor Petra Voll born?")
    assert "Harnau" in run.answer
    assert [source.title for source in run.sources] == ["Petra Voll", "Anton Brisk"]


def test_real_model_knows_the_year():
    assert str(datetime.date.today().year) in Agent().run("What year is it?").answer


def test_real_model_gets_the_readme_example_right():
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    exec(example, names := {})
    assert "stock" in [action.tool for action in names["run"].only(Action)]
    assert "$42" in names["run"].answer


def test_real_model_uses_id_from_previous_result():
    def find_pet(name: str) -> str:
        """Get a pet's record number."""
        return "record 6204"

    def last_visit(record: int) -> str:
        """The month of the last visit in a record."""
        return "October" if record == 6204 else "No such record."

    # With calculate, the prompt shares its saved prefix with the README example's.
    run = Agent(tools=[calculate, find_pet, last_visit]).run("When did Biscuit last come in?")
    assert [action.tool for action in run.only(Action)] == ["find_pet", "last_visit"]
    assert "October" in run.answer


def test_real_model_thinks_only_when_asked():
    def get_reasoning(**options):
        run = Agent(mode="bare", tools=[], max_tokens=12, **options).run("Is 7 prime?")
        return run.only(Reply)[0].reasoning

    assert not get_reasoning()
    assert get_reasoning(reasoning_effort="low")


@pytest.fixture
def engine():
    agent = Agent(mode="bare", tools=[], max_tokens=1)
    agent.run("Hi")
    return agent.model.engine


def complete_prompt(engine, prompt, **options):
    """Return the engine's completion of `prompt`, with no chat template."""
    import httpx

    reply = httpx.post(
        f"{engine.base_url}/completions",
        headers={"Authorization": f"Bearer {engine.key}"},
        json={"prompt": prompt, "temperature": 0, **options},
        timeout=120,
    )
    return reply.json()["choices"][0]["text"]


def test_real_server_requires_api_key(engine):
    import httpx

    assert engine.base_url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{engine.base_url}/chat/completions", json={}).status_code == 401


def test_real_repetition_penalty_ends_loop_but_allows_copying(engine):
    passage = (
        "The harbour opened in 1874, when the town had barely four hundred people. Within ten "
        "years the herring trade had tripled that number, and a railway followed in 1891. After "
        "the first war the fleet shrank, and the sheds along the quay were let to boat builders, "
        "two of whom still work there today."
    )
    assert passage in Agent(mode="bare", tools=[]).run(f"Repeat this exactly:\n{passage}").answer
    assert complete_prompt(engine, "1/3 = 0." + "333" * 70, max_tokens=20).strip("3")


def test_real_grammar_limits_thought_length(engine):
    text = complete_prompt(
        engine,
        "Think.\n",
        grammar=build_reply_grammar([calculate], may_answer=False),
        logit_bias=[[" international", 100]],
        max_tokens=50,
    )
    assert 480 < text.index("\n") < 520
