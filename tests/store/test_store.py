import json
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from react_agent import Agent, ReactAgentError, Run
from react_agent.cli.logs import logs_command
from react_agent.cli.replay import replay_command
from react_agent.cli.resume import load_conversation, print_last_exchange
from react_agent.documents import Document, attach
from react_agent.models import Scripted
from react_agent.store import RunStore, SavedConversation, formats
from react_agent.store.search import compile_query
from tests.support import FORMATS
from tests.support.commands import COMMAND
from tests.support.mock_server import make_call

CALCULATE_CALL = make_call("calculate", expression="1234 * 5678")


def test_unwritable_home_still_answers(cli, home):
    (home / "file").touch()
    result = cli("ask", "?", env={"REACT_AGENT_HOME": str(home / "file" / "below")})
    assert (result.returncode, result.stdout) == (0, "Hello\n")
    assert "not being saved" in result.stderr


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)]
)
def test_interrupted_run_keeps_saved_events(cli, model, mode, home, signal_number, exit_code):
    waiting = threading.Event()
    model.script = [CALCULATE_CALL, lambda _: waiting.set() or threading.Event().wait(30) or "late"]
    child = subprocess.Popen(
        [*COMMAND, "ask", "?", "--mode", mode], stderr=subprocess.PIPE, text=True
    )
    assert waiting.wait(60)
    assert RunStore().recent()[0].status == "running"
    child.send_signal(signal_number)
    assert "Traceback" not in child.communicate()[1]
    assert child.returncode == exit_code
    assert RunStore().load().status == RunStore().recent()[0].status == "interrupted"
    assert [file.name for file in home.glob("runs.db*")] == ["runs.db"]
    assert "Observation: 7006652" in cli("logs", "show").stdout
    model.script = ["Yes."]
    assert "was interrupted" in cli("ask", "-c", "Sure?").stderr
    assert "7006652" in json.dumps(model.requests[-1])


def test_unfinished_format_2_run_is_not_continued(home):
    with closing(sqlite3.connect(home / "runs.db")) as database, database:
        database.executescript((FORMATS / "runs-2.sql").read_text("utf-8"))
        database.execute("UPDATE runs SET folder = ''")
        database.execute("DELETE FROM events WHERE run = 6 AND event ->> 'type' = 'finish'")
    assert RunStore().load_latest_conversation()[1].question == "How many kettles?"


@pytest.mark.parametrize(
    "arguments",
    [
        ("logs", "list", "-n", "9" * 20),
        ("logs", "show", "9" * 20),
        ("logs", "delete", "1e0"),
        ("replay", "²"),
    ],
)
def test_invalid_number_prints_one_error_line(cli, home, arguments):
    record_chat(1, home / "runs.db")
    result = cli(*arguments)
    assert (result.returncode > 0, result.stderr.count("\n")) == (True, 1)


def test_continue_then_list_export_and_delete(cli, model, mode, home):
    model.script = [CALCULATE_CALL, "It is 7006652.", "Yes."]
    cli("ask", "My private sum?", "--mode", mode)
    cli("ask", "-c", "Sure?")
    assert "My private sum?" in json.dumps(model.requests[-1])
    assert json.loads(cli("logs", "export", "--messages").stdout) == [
        model.requests[-1]["messages"]
    ]
    cli("ask", "Unsaved", "--no-save")
    assert [line.split()[-1] for line in cli("logs").stdout.splitlines()] == ["Sure?", "sum?"]
    assert (home / "runs.db").stat().st_mode & 0o077 == 0
    assert cli("logs", "delete", "1", "9").returncode == 1
    assert len(RunStore().recent()) == 2
    cli("logs", "delete", "--all")
    assert b"private" not in (home / "runs.db").read_bytes()


def test_processes_save_concurrently(cli):
    list(ThreadPoolExecutor(4).map(lambda n: cli("ask", f"q{n}"), range(4)))
    saved = [RunStore().load(run.id) for run in RunStore().recent()]
    assert sorted((run.question, run.answer) for run in saved) == [
        (f"q{n}", "Hello") for n in range(4)
    ]


def test_format_1_runs_load_without_loss(cli, home):
    with sqlite3.connect(home / "runs.db") as database:
        database.executescript((FORMATS / "runs-1.sql").read_text())
        stored = [json.loads(text) for (text,) in database.execute("SELECT event FROM events")]
    for original, loaded in zip(
        stored, json.loads(cli("logs", "export").stdout)["events"], strict=True
    ):
        assert loaded.items() >= original.items()
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer react-agent" in cli("logs").stderr


def record_run(question, answer):
    agent = Agent(Scripted(f"Answer: {answer}"), tools=[])
    return Run(tuple(RunStore().record(agent.stream(question))))


def run_replay(*arguments):
    return CliRunner().invoke(replay_command, arguments, catch_exceptions=False).output


def run_logs(*arguments):
    return CliRunner().invoke(logs_command, arguments, catch_exceptions=False).output


@pytest.mark.parametrize(
    ("text", "matching", "other"),
    [
        ("Où est le CAFÉ?", ["cafe", "Café!", "cafe\u0301", "CAFE ou", '"le café"'], ["cafe tea"]),
        ("Straße in Łódź, Tromsø", ["strasse", "lodz tromso"], ["street"]),
        ("Привет, МИР", ["мир привет"], ["пока"]),
        ("東京タワーの高さは?", ["タワー", "東京 高さ"], ["京都"]),
        ("Don\u2019t e-mail me", ["don't", "dont", "email", "e mail"], ["mails"]),
        ("A well known fact", ["well-known"], ["known-well"]),
        ("17% of $2,340.50", ["2340", "2,340.50", "17%", "17 % of", "%"], ["34050", "_", "17.2"]),
        ("2 + 2 in C++", ["2+2", "c++"], ["c#", "3+2"]),
        ("Cats like 🐟", ["🐟", "cat"], ["c++", "🐈", "' OR 1=1 --", ".*", "("]),
    ],
)
def test_query_ignores_case_accents_punctuation_and_order(text, matching, other):
    assert [query for query in matching + other if compile_query(query)(text)] == matching


@given(st.text(), st.data())
def test_any_word_of_a_text_finds_it(text, data):
    assert compile_query(data.draw(st.sampled_from(text.split() or [""])))(text)


def test_search_reads_question_and_answer_before_limit():
    for question, answer in ("Capital of Mali?", "Bamako"), ("Of Peru?", "Lima"), ("Tea?", "No"):
        record_run(question, answer)

    def find_ids(*arguments):
        return [run["id"] for run in json.loads(run_logs("list", "--json", *arguments))]

    assert find_ids("--search", "bamako capital") == [1]
    assert find_ids("--search", "of") == [2, 1]
    assert find_ids("--search", "of", "-n", "1") == [2]
    assert find_ids("--search", "answered") == []
    assert run_logs("list", "--search", "Oslo") == "No saved run matches.\n"


@pytest.mark.parametrize(
    ("name", "search"), [("chats-1.sql", "twice 84"), ("runs-2.sql", "twice twelve")]
)
def test_old_formats_are_listed_and_searched(home, name, search):
    with closing(sqlite3.connect(home / "runs.db")) as database:
        database.executescript((FORMATS / name).read_text("utf-8"))
    assert {run.question for run in RunStore().recent(search=search)} == {"Twice that?"}


@pytest.mark.parametrize("paragraph_count", [1, 5000])
def test_title_and_last_exchange_omit_documents(capsys, paragraph_count):
    text = "Who signed?\n\nBe brief."
    question, _ = attach(text, [Document("lease", "The rent is due.\n\n" * paragraph_count)])
    print_last_exchange(record_run(question, "Bo did."))
    lines = capsys.readouterr().err.splitlines()
    assert (lines[0], lines[-1]) == ("Question:    Who signed? Be brief.", "Answer:      Bo did.")
    assert [run.question for run in RunStore().recent()] == [text]
    assert RunStore().recent(search="rent") == []
    run_replay("--html", "run.html")
    assert ">Who signed? Be brief.</h1>" in Path("run.html").read_text("utf-8")


def test_run_in_progress_is_shown_as_running_and_not_continued():
    events = RunStore().record(Agent(Scripted("Answer: Yes."), tools=[]).stream("Slow one?"))
    with closing(events):
        next(events)
        assert " running " in run_logs()
        for output in run_logs("show"), run_replay():
            assert "Slow one?\nNote:        This run is still in progress.\n" in output
            assert "Stopped" not in output
        run_replay("--html", "run.html")
        assert "still in progress" in Path("run.html").read_text("utf-8")
        assert json.loads(run_logs("export"))["status"] == "running"
        with pytest.raises(ReactAgentError, match="is still running"):
            load_conversation(RunStore())
    assert " interrupted " in run_logs() and "did not finish" in run_replay()


def record_chat(exchange_count, file):
    store, saved = RunStore(file), SavedConversation()
    chat = Agent(Scripted(*["Answer: " + "A long answer. " * 20] * exchange_count)).conversation()
    runs = [
        Run(tuple(store.record(chat.stream(f"Ask {n}?"), saved))) for n in range(exchange_count)
    ]
    return store, runs


def test_storage_is_linear_in_chat_length(tmp_path):
    short, long = (record_chat(n, tmp_path / f"{n}.db")[0].file.stat().st_size for n in (10, 100))
    assert long < 10 * short


def test_delete_keeps_only_items_of_remaining_runs(tmp_path):
    store, runs = record_chat(4, tmp_path / "runs.db")
    store.delete([1, 2, 4])
    assert store.load(3) == runs[2]
    assert b"Ask 3?" not in store.file.read_bytes()


@pytest.fixture
def format_1_chats(home):
    """Two conversations of two runs each, one in each mode, as release 0.1.0 saved them."""
    with closing(sqlite3.connect(home / "runs.db")) as database:
        database.executescript((FORMATS / "chats-1.sql").read_text())
        query = "SELECT run, event FROM events ORDER BY run, position"
        return [(run, json.loads(text)) for run, text in database.execute(query)]


def test_chats_saved_in_format_1_keep_every_request(format_1_chats):
    loaded = [event for run in range(1, 5) for event in RunStore().load(run).to_dict()["events"]]
    for (_, original), event in zip(format_1_chats, json.loads(json.dumps(loaded)), strict=True):
        assert event.items() >= original.items()


@pytest.mark.parametrize("run", [2, 4], ids=["from text", "from native"])
def test_chat_saved_in_format_1_continues_in_either_mode(format_1_chats, agent, model, run):
    agent("Yes.").conversation(after=RunStore().load(run)).run("Sure?")
    sent = [str(message["content"]) for message in model.requests[-1]["messages"][1:]]
    expected_texts = [
        "My sum?",
        "",
        "42",
        "It is 42.",
        "Twice that?",
        "",
        "84",
        "It is 84.",
        "Sure?",
    ]
    assert all(part in message for part, message in zip(expected_texts, sent, strict=True))


def test_failed_migration_changes_nothing(format_1_chats, home, monkeypatch):
    original = (home / "runs.db").read_bytes()
    monkeypatch.setattr(formats, "write_event", lambda database, *_: database.execute("fail"))
    with pytest.raises(ReactAgentError):
        RunStore().recent()
    assert (home / "runs.db").read_bytes() == original
