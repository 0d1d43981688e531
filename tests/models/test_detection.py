"""Provider detection, and what follows from it, against the bodies that each server documents."""

import asyncio
import itertools
import json
import time

import pytest
from click.testing import CliRunner

from react_agent import Agent
from react_agent.agent import sync
from react_agent.cli.config import RunConfig
from react_agent.cli.inspection import prompt_command
from react_agent.cli.variants import build_variant_agents
from react_agent.errors import ImageInputError, ReactAgentError
from react_agent.events import Notice, Reply, Sent
from react_agent.models import Request, providers
from react_agent.models.endpoint import probes, repetition, tokens
from react_agent.models.endpoint.repetition import LoopDetector
from tests.support.mock_server import (
    MockResponse,
    ModelServer,
    build_completion,
    build_error_response,
    format_chunk,
    stream_deltas,
)

STANDARD_FIELDS = {"model", "messages", "temperature", "stream", "stream_options", "stop"}


def list_model(owner, name="m", **fields):
    return {"/v1/models": {"data": [{"id": name, "owned_by": owner, **fields}]}}


def build_llama_pages(parameter_count=3 * 10**9, context_tokens=8192):
    return list_model("llamacpp", meta={"n_ctx": context_tokens, "n_params": parameter_count})


OLLAMA = list_model("library", "m:latest") | {
    "/api/version": {"version": "0.24.0"},
    "/api/show": {"model_info": {"general.parameter_count": 3 * 10**9}, "capabilities": ["tools"]},
    "/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]},
}
LM_STUDIO = list_model("organization_owner") | {
    "/api/version": {"error": "Unexpected endpoint"},
    "/api/v1/models": {
        "models": [
            {
                "key": "m",
                "params_string": "4B",
                "max_context_length": 131072,
                "loaded_instances": [{"config": {"context_length": 6000}}],
            }
        ]
    },
}


def has_examples(body):
    return len(body["messages"]) > 10


@pytest.mark.parametrize(
    ("pages", "name", "context_tokens", "field", "max_tokens"),
    [
        (build_llama_pages(), "m", 8192, "grammar", 1024),
        (list_model("vllm", "a/m-3B", max_model_len=9000), None, 9000, "structured_outputs", 1024),
        (list_model("sglang", max_model_len=9000), "m-3b", 9000, "ebnf", 1024),
        (OLLAMA, "m", 4096, None, 1024),
        (LM_STUDIO, "m", 6000, None, 4096),
        (list_model("someone") | {"/api/version": {"error": "?"}}, "m:3b", 0, None, 4096),
    ],
)
def test_small_model_gets_examples_and_its_servers_grammar_field(
    model, pages, name, context_tokens, field, max_tokens
):
    model.pages = pages
    agent = Agent(name, model.base_url)
    assert agent.run("Hi").answer == "Hello"
    body = model.requests[-1]
    assert has_examples(body)
    assert (agent.model.context_tokens, body.pop("max_tokens")) == (context_tokens, max_tokens)
    if field:
        grammar = body.pop(field)
        assert "root ::=" in (grammar["grammar"] if field == "structured_outputs" else grammar)
        assert body.pop("chat_template_kwargs") == {"enable_thinking": False}
    assert body.keys() == STANDARD_FIELDS


@pytest.mark.parametrize(
    ("parameter_count", "profile", "is_small"),
    [
        (9_999_999_999, "auto", True),
        (10**10, "auto", False),
        (10**10, "small", True),
        (10**9, "plain", False),
    ],
)
def test_reported_size_overrides_name_and_flag_overrides_both(
    model, parameter_count, profile, is_small
):
    model.pages = build_llama_pages(parameter_count)
    Agent("m-3b", model.base_url, profile=profile).run("Hi")
    assert has_examples(body := model.requests[-1]) == is_small
    assert (body.keys() == STANDARD_FIELDS) != is_small


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("llama3.2:3b-instruct-q4_K_M", 3),
        ("Qwen/Qwen2.5-0.5B-Instruct", 0.5),
        ("qwen3:30b-a3b", 30),
        ("mixtral:8x7b", 56),
        ("smollm2:135m", 0.135),
        ("glm-4-9b-chat-1m", 9),
        ("qwen-turbo-1m", 0),
        ("team-3b/large-4bit", 0),
        ("gpt-4o-mini", 0),
        ("ft:gpt-4o:org::AbC7b", 0),
    ],
)
def test_size_is_parsed_from_name(name, billions):
    assert providers.parse_parameter_count(name) == round(billions * 1e9)


@pytest.mark.parametrize(
    "listing",
    [
        "<html>",
        [1, 2],
        {"data": "x"},
        {"data": [None, {"id": [], "owned_by": {}}]},
        {"data": [{"owned_by": "llamacpp", "meta": {"n_ctx": "x", "n_params": None}}]},
    ],
)
def test_malformed_probe_response_does_not_fail_run(model, listing):
    model.pages["/v1/models"] = listing
    assert Agent("m", model.base_url).run("Hi").answer == "Hello"
    assert model.requests[-1].keys() == STANDARD_FIELDS


def test_slow_probe_does_not_fail_run(serve, monkeypatch):
    def respond(request):
        time.sleep(0 if request.body else 1)
        return build_completion(request.body, "Hi") if request.body else MockResponse(OLLAMA)

    monkeypatch.setattr(probes, "PROBE_TIMEOUT", 0.05)
    assert Agent("m", serve(respond).url).run("Hi").answer == "Hi"


def test_concurrent_runs_share_one_probe(model):
    async def run_all(agent):
        await asyncio.gather(*(agent.arun("Hi") for _ in range(5)))

    asyncio.run(run_all(Agent("m", model.base_url)))
    assert [request.path for request in model.received if not request.body] == ["/v1/models"]


def test_hosted_api_is_not_probed(monkeypatch):
    monkeypatch.setattr(probes, "detect_provider", None)
    agent = Agent("llama-3.1-8b-instant", "https://api.groq.com/openai/v1")
    sync.run_sync(agent.model.resolve)
    assert agent.model.profile.examples
    assert not providers.is_hosted("http://notgroq.com/v1")


@pytest.mark.parametrize(
    "keywords",
    [
        {"reasoning_effort": "low"},
        {"extra_body": {"chat_template_kwargs": {"enable_thinking": True}}},
    ],
)
def test_requested_reasoning_disables_grammar(model, keywords):
    model.pages = build_llama_pages()
    Agent("m", model.base_url, **keywords).run("Hi")
    assert "grammar" not in (body := model.requests[-1])
    assert body.get("chat_template_kwargs") != {"enable_thinking": False}
    assert body["max_tokens"] == 4096


@pytest.mark.parametrize(
    "build_failure",
    [
        lambda: build_error_response(400, "Failed to initialize samplers"),
        lambda: MockResponse(stream_deltas([{"reasoning_content": "Answer: Hi"}])),
    ],
)
def test_grammar_is_dropped_if_refused_or_applied_to_reasoning(model, build_failure):
    model.pages = build_llama_pages()
    model.script = [lambda body: build_failure() if "grammar" in body else "Hi"]
    assert Agent("m", model.base_url).run("Hi").answer == "Hi"
    assert len(model.requests) == 2


def test_each_failover_endpoint_gets_its_own_profile(model, closing, home):
    fallback = closing(ModelServer("Hi"))
    fallback.pages = build_llama_pages()
    model.script = [build_error_response(402, "No credit")]
    entries = (
        f'[[endpoints]]\nmodel = "m"\nbase_url = "{s.base_url}"\n' for s in (model, fallback)
    )
    (home / "config.toml").write_text("".join(entries))
    assert Agent().run("Hi").answer == "Hi"
    assert not has_examples(model.requests[-1])
    assert has_examples(fallback.requests[-1])
    assert "grammar" in fallback.requests[-1]


@pytest.mark.parametrize("text", ["word " * 5000, "7" * 5000, "漢字" * 2500])
def test_prompt_that_ollama_would_truncate_is_never_sent(model, text):
    model.pages = OLLAMA
    run = Agent("m", model.base_url, context_tokens=100_000).run(text)
    assert "OLLAMA_CONTEXT_LENGTH" in run.finish.reason
    assert not run.only(Sent)
    assert "/v1/chat/completions" not in [request.path for request in model.received]


def test_history_is_fitted_to_stated_context(model):
    conversation = Agent("m", model.base_url, context_tokens=1000).conversation()
    for index in range(8):
        assert conversation.run(f"Question {index}: {'word ' * 200}").answer == "Hello"
    assert len(model.requests) == 8
    assert max(len(json.dumps(body["messages"]).split()) for body in model.requests) < 1000
    assert "Question 6" in str(model.requests[-1])


def test_examples_outlast_history_and_a_refused_question(model):
    model.pages = OLLAMA
    conversation = Agent("m", model.base_url).conversation()
    assert conversation.run("7" * 3700).status == "error"
    for index in range(6):
        assert conversation.run(f"Question {index}: {'word ' * 400}").answer == "Hello"
    bodies = [body for body in model.requests if "stream_options" in body]
    assert [has_examples(body) for body in bodies] == [True] * 6


@pytest.mark.parametrize("keywords", [{"profile": "tiny"}, {"context_tokens": 8}])
def test_invalid_setting_is_refused(keywords):
    with pytest.raises(ReactAgentError, match=f"{next(iter(keywords))} must be"):
        Agent(**keywords)


def test_prompt_command_shows_profile_and_loads_no_model(model):
    model.pages = OLLAMA
    result = CliRunner().invoke(prompt_command, ["-m", "m", "--base-url", model.base_url])
    assert "small, because the server reports 3 billion parameters; on Ollama" in result.stderr
    assert "4,096 tokens" in result.stderr
    assert result.stdout.count("[assistant]") > 5
    assert "/api/generate" not in [request.path for request in model.received]


def test_profile_is_a_variant_key(model, tmp_path):
    (file := tmp_path / "variants.toml").write_text(
        f'model = "m"\nbase_url = "{model.base_url}"\n'
        '[a]\nprofile = "small"\ncontext_tokens = 5000\n[b]\nprofile = "plain"\n'
    )
    agents, _ = build_variant_agents([RunConfig()], file)
    models = [agent.model for agent in agents.values()]
    assert [(bool(m.profile.examples), m.context_tokens) for m in models] == [
        (True, 5000),
        (False, 0),
    ]


def test_server_error_about_images_is_not_retried(model):
    model.script = [build_error_response(500, "image input is not supported - hint: mmproj")]
    request = Request([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}])
    with pytest.raises(ImageInputError, match="m cannot read images"):
        list(sync.iterate_sync(Agent("m", model.base_url).model.stream(request)))
    assert len(model.requests) == 1
    assert tokens.estimate_max_tokens(request) < 10


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
def test_endless_reply_is_stopped(model, field):
    loop = MockResponse(stream_deltas(itertools.repeat({field: "I should check that again. "})))
    model.script = [loop, "Hi"]
    run = Agent("m", model.base_url).run("Hi")
    assert run.answer == "Hi"
    assert run.only(Reply)[0].finish_reason == "length"
    assert "repeating" in run.only(Notice)[0].text


def find_loop_time(text, characters_per_second, monkeypatch, prompt="", role="user"):
    """Return the simulated second at which `text` is found to be a loop, or None."""
    detector, index = LoopDetector(Request([{"role": role, "content": prompt}])), 0
    monkeypatch.setattr(repetition, "monotonic", lambda: index / characters_per_second)
    for index in range(0, len(text), 4):
        if detector.add_text(text[index : index + 4]):
            return index / characters_per_second
    return None


@pytest.mark.parametrize("rate", [50, 400, 10**6])
@pytest.mark.parametrize(
    "unit", ["3", "\n", "Let me think. ", "Action: look_up: Oslo\nPAUSE\n" * 2]
)
def test_loop_is_detected_within_two_checks(unit, rate, monkeypatch):
    seconds = find_loop_time("Thought: I see. " + unit * 30_000, rate, monkeypatch)
    assert seconds <= 2.1 * repetition.CHECK_SECONDS


def test_long_repeated_passage_is_detected(monkeypatch):
    assert find_loop_time(" ".join(map(str, range(200))) * 20, 50, monkeypatch)


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("".join(f"| row {index} | 0 | 0 | 0 | yes |\n" for index in range(2000)), 50),
        ("".join(f"{index}. I will not talk in class.\n" for index in range(1000)), 50),
        ("".join(f"    assert f({index}) is None\n{'#' * 79}\n" for index in range(500)), 50),
        ("I will not talk in class.\n" * 100, 400),
        ("[0, 0, 0, 0, 0, 0, 0, 0, 0, 0],\n" * 10, 5),
    ],
    ids=["table", "list", "code", "lines", "matrix"],
)
def test_finite_repetition_is_not_a_loop(text, rate, monkeypatch):
    assert find_loop_time(text, rate, monkeypatch) is None


def test_copy_of_repetitive_prompt_is_not_a_loop(monkeypatch):
    text = "0,0,0\n" * 3000
    assert find_loop_time(text, 50, monkeypatch, prompt=f"Copy this: {text}") is None
    assert find_loop_time(text * 2, 50, monkeypatch, prompt=f"Copy this: {text}")
    assert find_loop_time(text, 50, monkeypatch, prompt=text, role="assistant") < 20


def test_stream_that_ollama_ends_for_repetition_is_not_retried(model):
    model.script = [MockResponse(itertools.repeat(format_chunk({"content": " no"}), 31)), "Hi"]
    run = Agent("m", model.base_url).run("Hi")
    assert [reply.finish_reason for reply in run.only(Reply)] == ["length", "stop"]
