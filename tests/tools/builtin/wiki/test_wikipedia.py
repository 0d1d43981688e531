"""One set of pages, written for these tests, through a ZIM file and through a real MediaWiki."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from xml.sax.saxutils import escape

import pytest

from react_agent import Agent, ReactAgentError, ToolError
from react_agent.errors import ToolUnavailableError
from react_agent.events import Observation
from react_agent.tools import make_wikipedia
from react_agent.tools.builtin import web
from react_agent.tools.builtin.wiki import mediawiki
from react_agent.tools.builtin.wiki import zim as zim_module
from react_agent.tools.context import CallContext, call_context
from tests.support.mock_server import MockResponse, make_call
from tests.support.pages import FILLER, PAGES, REDIRECTS, write_zim

MEDIAWIKI = Path("/usr/share/mediawiki")
BASIC_AUTH = "Basic Ym86aHVudGVyMg=="  # bo:hunter2
TEA_WITHOUT_SERVER = {"query": {"pages": [{"title": "Tea", "ns": 0}]}}


@pytest.fixture(scope="module")
def zim(tmp_path_factory):
    return write_zim(tmp_path_factory.mktemp("zim") / "pages.zim")


@pytest.fixture(scope="module")
def real_mediawiki(tmp_path_factory):
    if not (shutil.which("php") and MEDIAWIKI.is_dir()):
        pytest.skip("MediaWiki is not installed: apt-get install mediawiki php-sqlite3 php-cli")
    directory = tmp_path_factory.mktemp("mediawiki")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    install = f"""--dbtype sqlite --dbpath {directory} --dbname wiki --confpath {directory}
        --server http://{address} --scriptpath= --pass {secrets.token_hex()}
        --extensions TextExtracts,ParserFunctions,Cite TestWiki Admin"""
    subprocess.run(["php", MEDIAWIKI / "maintenance/install.php", *install.split()], check=True)
    env = os.environ | {"MW_CONFIG_FILE": str(directory / "LocalSettings.php")}
    texts = PAGES | {title: f"#REDIRECT [[{target}]]" for title, target in REDIRECTS.items()}
    pages = "".join(
        f"<page><title>{escape(title)}</title><ns>0</ns><revision>"
        "<timestamp>2020-01-01T00:00:00Z</timestamp>"
        "<contributor><username>Admin</username></contributor><model>wikitext</model>"
        f"<format>text/x-wiki</format><text>{escape(text)}</text></revision></page>"
        for title, text in texts.items()
    )
    schema = 'xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11"'
    dump = f"<mediawiki {schema}>{pages}</mediawiki>"
    subprocess.run(
        ["php", MEDIAWIKI / "maintenance/importDump.php"], input=dump.encode(), env=env, check=True
    )
    command = ["php", "-q", "-S", address, "-t", MEDIAWIKI]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE) as server:
        server.stderr.readline()  # it is listening once it prints its first line
        yield f"http://{address}/api.php"
        server.kill()


@pytest.fixture(params=["zim", "real_mediawiki"])
def wiki(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def run_lookup(wiki):
    def call_tool(query, question="", budget=600):
        token = call_context.set(CallContext(question, budget))
        try:
            return make_wikipedia(wiki)(query)
        finally:
            call_context.reset(token)

    return call_tool


@pytest.mark.parametrize("query", ["Lake Orvane", "lake orvane", "Orvane Water"])
def test_exact_title_or_redirect_ranks_first(run_lookup, query):
    text = run_lookup(query)
    assert text.startswith("[Lake Orvane] Lake Orvane is a lake in Tessaly. It holds 10^4 fish. ")
    assert text.sources[0].url.endswith("Lake_Orvane")


@pytest.mark.parametrize(
    ("query", "question", "fact"),
    [
        ("How deep is Lake Orvane?", "", "Max. depth: 412 m, 1,352 ft."),
        ("Lake Orvane", "Who painted the lighthouse?", "crimson by Dr. Ilse Marrow."),
        ("who is the sculptor petra voll, please", "", "[Petra Voll]"),
        ("Lake Orvane | lighthouse", "", "crimson by Dr. Ilse Marrow."),
        ("Anton Brisk", "Which sculptor studied under this teacher?", "[Petra Voll]"),
        ("Quill", "", "Quill (ship); Quill (band)"),
        ("青山湖", "", "青山湖是一个湖。"),
    ],
)
def test_fact_is_found_within_budget(run_lookup, query, question, fact):
    assert fact in (text := run_lookup(query, question))
    assert len(text) < 900


@pytest.mark.parametrize("query", ["zzzqqq", 'a|b "&action=edit#', "???", " "])
def test_no_hit_suggests_another_query(run_lookup, query):
    with pytest.raises(ToolError, match=r"Try just the name|Give a name"):
        run_lookup(query)


@pytest.mark.parametrize(
    ("query", "title"),
    [
        *((t, t) for t in ("C", "C++", "Halt", "Halt!", "ORCA", "Orca", "Who Goes Home?")),
        ("Salt/Pepper & 50%", "Salt/Pepper & 50%"),
        ("who goes home", "Who Goes Home?"),
        ("orca", "Orca"),
        ("c++", "C++"),
        ("What is C++?", "C++"),
        ('"Petra Voll"', "Petra Voll"),
        *((q, "C Sharp (programming language)") for q in ("C#", "c#", "C♯", "C# language")),
    ],
)
def test_title_match_respects_symbols_and_case(run_lookup, query, title):
    text = run_lookup(query)
    assert text.startswith(f"[{title}] ")
    assert [source.title for source in text.sources] == [title]


def test_zim_title_may_hold_number_sign(tmp_path):
    pages = PAGES | {"C#": "<p>C# has its own page here.</p>"}
    text = make_wikipedia(write_zim(tmp_path / "sharp.zim", pages=pages))("C#")
    assert text == "[C#] C# has its own page here."
    assert text.sources[0].url == "https://wiki.example/wiki/C%23"


@pytest.mark.parametrize(
    "query",
    [
        "Petra Vollmer",
        "petra vollmer",
        "Petra Brisk",
        "Anton Voll sculptor",
        "F#",
        "F++",
        "Lake Ix",
    ],
)
def test_partial_title_match_returns_no_text(run_lookup, query):
    with pytest.raises(ToolError, match="No page matches"):
        run_lookup(query, "Did the sculptor Petra Voll see Lake Orvane?")


def test_partial_title_match_lists_similar_titles(zim):
    with pytest.raises(ToolError, match=r"Other pages: Petra Voll\.$"):
        make_wikipedia(zim)("Petra Vollmer")


@pytest.mark.parametrize(
    ("query", "title"), [("Ilse Marrow", "Lake Orvane"), ("Petra Voll (skier)", "Petra Voll")]
)
def test_inexact_title_match_is_labelled(run_lookup, query, title):
    assert run_lookup(query).startswith(
        f"No page has exactly that title. The closest is:\n[{title}]"
    )


def test_failed_lookup_gives_run_no_sources(agent, wiki):
    script = make_call("wikipedia", query="Jon Fictive"), "I did not find him."
    assert not agent(*script, wiki=wiki).run("Did Jon Fictive know Petra Voll?").sources


def test_zim_lookup_appends_relevant_mentioned_page(agent, zim):
    def get_sources(question):
        run = agent(make_call("wikipedia", query="Petra Voll"), "Done.", wiki=zim).run(question)
        return [source.title for source in run.only(Observation)[0].sources]

    assert get_sources("In which town was Petra Voll's teacher born?") == [
        "Petra Voll",
        "Anton Brisk",
    ]
    assert get_sources("Who is Petra Voll?") == ["Petra Voll"]


@pytest.mark.parametrize("budget", [300, 2000])
def test_size_of_excerpt_comes_from_profile(run_lookup, budget):
    assert (
        0.8 * budget < len(run_lookup("Lake Orvane", budget=budget).splitlines()[0]) < budget + 30
    )


def test_pagination_returns_each_sentence_once(run_lookup):
    texts = [run_lookup("Lake Orvane | depth", budget=3000)]
    while more := re.search(r"\(More: (.*)\)$", texts[-1]):
        texts.append(run_lookup(more[1], budget=3000))
    assert "412 m" in texts[0]
    assert sorted(map(int, re.findall(r"Ledger (\d+)", "".join(texts)))) == list(range(200))
    with pytest.raises(ToolError, match="has no part"):
        run_lookup(f"Lake Orvane | part {len(texts) + 1}", budget=3000)


def test_topic_syntax_works_in_bare_action_input(model, zim):
    model.script = ["Action: wikipedia: Lake Orvane | lighthouse", "Answer: Crimson."]
    events = Agent("m", model.base_url, mode="text", wiki=zim).stream("Tell me more.")
    assert ["crimson" in e.text for e in events if e.type == "observation"] == [True]


def test_words_are_stemmed_in_language_of_wiki(tmp_path):
    pages = {"Lake Orvane": f"<p>Ein See.</p>{FILLER}<p>Dort stehen drei Häuser.</p>"}
    zim = write_zim(tmp_path / "de.zim", pages=pages, language="deu")
    assert "drei Häuser" in make_wikipedia(zim)("Lake Orvane | Haus")


@pytest.mark.parametrize(
    "query", ["Orvane Water", "How deep is Lake Orvane?", "Ilse Marrow", "zzz"]
)
def test_live_lookup_is_one_api_request_plus_page_reads(real_mediawiki, monkeypatch, query):
    urls, get = [], web.get
    monkeypatch.setattr(
        web, "get", lambda name, url, *rest: urls.append(url) or get(name, url, *rest)
    )
    with suppress(ToolError):
        make_wikipedia(real_mediawiki)(query)
    page = real_mediawiki.replace("api.php", "index.php/Lake_Orvane")
    assert urls == [real_mediawiki, *[page] * (query != "zzz")]


def test_run_lists_its_sources(agent, wiki):
    run = agent(make_call("wikipedia", query="Petra Voll"), "A sculptor.", wiki=wiki).run("Who?")
    assert [source.title for source in run.sources] == ["Petra Voll"]


def test_zim_with_no_index_still_finds_titles(tmp_path):
    wikipedia = make_wikipedia(write_zim(tmp_path / "plain.zim", index=False))
    assert "sculptor" in wikipedia("Who is Petra Voll?")


def test_corrupt_or_missing_zim_error_names_file(zim, tmp_path):
    (truncated := tmp_path / "cut.zim").write_bytes(zim.read_bytes()[:2000])
    with pytest.raises(ReactAgentError, match="Download it again"):
        make_wikipedia(truncated)
    with pytest.raises(ReactAgentError, match="There is no file"):
        make_wikipedia(tmp_path / "none.zim")


def test_corrupt_zim_cluster_raises_tool_unavailable(zim, tmp_path):
    data = bytearray(zim.read_bytes())
    start = data.index(b"\x28\xb5\x2f\xfd")  # the first compressed cluster
    data[start : start + 64] = bytes(64)
    (corrupt := tmp_path / "damaged.zim").write_bytes(data)
    with pytest.raises((ReactAgentError, ToolUnavailableError), match="Download it again"):
        make_wikipedia(corrupt)("Lake Orvane")


def respond_with_page(request, html="<p>Tea is a drink.</p>"):
    site = {"server": "//wiki.invalid", "articlepath": "/wiki/$1", "lang": "en"}
    body = {"query": {"general": site, "pages": [{"title": "Tea", "ns": 0}]}}
    menus = "<ul><li>Log in</li></ul>"
    return MockResponse(body if request.query else f'{menus}<div id="mw-content-text">{html}</div>')


def test_requests_are_identified_cached_and_never_carry_question(serve):
    server = serve(respond_with_page)
    token = call_context.set(CallContext("My Secret Plan", 600))
    for _ in range(2):
        assert (
            make_wikipedia(server.url, contact="me@example.org")("Tea") == "[Tea] Tea is a drink."
        )
    call_context.reset(token)
    assert len(server.received) == 2
    assert "Secret" not in str(server.received)
    assert (
        server.received[0]
        .headers["user-agent"]
        .startswith("react-agent/0.1.0 (me@example.org) httpx/")
    )


def test_rate_limited_request_is_retried(serve):
    error_responses = [
        MockResponse("slow", 429, {"Retry-After": "0"}),
        MockResponse(
            {"error": {"code": "maxlag"}},
            200,
            {"Retry-After": "0", "MediaWiki-API-Error": "maxlag"},
        ),
    ]
    server = serve(
        lambda request: error_responses.pop() if error_responses else respond_with_page(request)
    )
    assert "drink" in make_wikipedia(server.url)("Tea")


@pytest.mark.parametrize(
    ("contact", "limit"),
    [("", 10), ("Sam", 10), ("me@example.org", 200), ("https://a.example", 200)],
)
def test_wikimedia_rate_limit_depends_on_contact(serve, monkeypatch, contact, limit):
    limits = []
    monkeypatch.setattr(mediawiki, "_WIKIMEDIA", ("127.0.0.1",))
    monkeypatch.setattr(
        mediawiki.RateLimiter, "acquire_slot", lambda _, limit: limits.append(limit)
    )
    make_wikipedia(serve(respond_with_page).url, contact)("Tea")
    assert limits == [limit, mediawiki.PAGES_PER_SECOND]


def stream_slowly():
    while True:
        time.sleep(0.05)
        yield " "


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (MockResponse("Forbidden", 403), "REACT_AGENT_CONTACT"),
        (MockResponse("Slow", 429, {"Retry-After": "3600"}), "HTTP 429"),
        (MockResponse("Oops", 500), "HTTP 500"),
        (MockResponse({"error": {"code": "readapidenied", "info": "Log in"}}), "Log in"),
        (MockResponse("<html>"), "did not answer with JSON"),
        (MockResponse(stream_slowly()), "ReadTimeout"),
        (MockResponse(iter(lambda: " " * 10**6, None)), "sent over 20 MB"),
    ],
)
def test_request_failure_raises_tool_unavailable(serve, monkeypatch, reply, expected):
    monkeypatch.setattr(web, "TIMEOUT", 0.3 if "Timeout" in expected else 30)
    with pytest.raises(ToolUnavailableError, match=expected):
        make_wikipedia(serve(lambda _: reply).url)("Tea")


def test_huge_page_gives_small_observation(serve):
    html = "".join(f"<p>Sentence number {n}.</p>" for n in range(50_000)) + f"<p>{'x ' * 10**5}</p>"
    server = serve(lambda request: respond_with_page(request, html))
    assert len(make_wikipedia(server.url, budget=600)("Tea | x")) < 900


@pytest.mark.parametrize("scheme", ["http", "HTTP"])
def test_wiki_password_is_sent_but_not_in_sources_or_cache_keys(serve, monkeypatch, scheme):
    keys = []
    monkeypatch.setattr(mediawiki.Cache, "put", lambda _, key, value: keys.append(key))
    server = serve(
        lambda request: MockResponse(TEA_WITHOUT_SERVER if request.query else "<p>A drink.")
    )
    result = make_wikipedia(server.url.replace("http://", f"{scheme}://bo:hunter2@"))("Tea")
    assert [request.headers["authorization"] for request in server.received] == [BASIC_AUTH] * 2
    assert result.sources[0].url.endswith("/wiki/Tea")
    assert len(keys) == 2 and "hunter2" not in f"{keys} {result.sources}"


@pytest.mark.parametrize(
    "url",
    [
        "htp://bo:hunter2@127.0.0.1/api.php",
        "bo:hunter2@127.0.0.1/api.php",
        "http://bo:hunter2/x@127.0.0.1/api.php",
        "http://bo:[hunter2]@127.0.0.1/api.php",
    ],
)
def test_malformed_wiki_url_is_rejected_without_its_password(url):
    with pytest.raises(ReactAgentError, match="wiki URL") as raised:
        make_wikipedia(url)
    assert "hunter2" not in str(raised.value)


def test_zim_without_libzim_on_python_3_15_names_version_to_use(monkeypatch):
    monkeypatch.setitem(sys.modules, "libzim", None)
    monkeypatch.setattr(zim_module, "sys", SimpleNamespace(version_info=(3, 15)))
    with pytest.raises(ReactAgentError, match=r"no build for Python 3\.15.* on Python 3\.14"):
        make_wikipedia("pages.zim")
