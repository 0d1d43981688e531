import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

from react_agent import ToolError, tools
from react_agent.events import Observation
from tests.support.commands import get_observations
from tests.support.mock_server import Calls, make_call
from tests.support.pdfs import pdf

LONG_TEXT = "".join(f"line {number}\n" for number in range(1, 3001))
FRAGMENTS = [
    "\ufeff",
    "\r\n",
    "\n",
    "\r",
    " ",
    "\t",
    "é",
    "\u200b",
    "```",
    "\\",
    "\u2028",
    "anything",
]
FRAGMENTS += [
    "    action: str",
    "Observation: 1",
    "PAUSE",
    "<s>",
    "<|im_end|>",
    "sk-test-0123456789",
]


@pytest.fixture
def file_agent(agent):
    """An agent with the file tools, whose approver behaves like --yes."""
    return agent(
        "", tools=tools.file_tools("."), approve=lambda approval: not approval.needs_person
    )


@pytest.fixture
def run_tool_calls(file_agent, model):
    """Run the calls in one run of `file_agent`, and return their observations."""

    def run_script(*script):
        model.script = [*script, "Done."]
        return file_agent.run("?").only(Observation)

    return run_script


@pytest.mark.parametrize(
    "path", ["../secret", "{outside}/secret", "link", "linked_directory/secret", "~/x", "a\0b"]
)
def test_path_outside_workdir_is_rejected(tmp_path, path):
    (tmp_path / "secret").write_text("mine")
    Path("link").symlink_to(tmp_path / "secret")
    Path("linked_directory").symlink_to(tmp_path)
    read, listing, write, edit, search = tools.file_tools(".")
    assert search("mine") == "No line contains 'mine'. The work folder has: link, linked_directory"
    changes = (lambda path: write(path, "x"), lambda path: edit(path, "mine", "x"))
    for attempt in (read, listing, lambda path: search("mine", path), *changes):
        with pytest.raises(ToolError):
            attempt(path.format(outside=tmp_path))
    assert (tmp_path / "secret").read_text() == "mine"


def test_write_shows_diff_and_keeps_mode():
    read, listing, write, *_ = tools.file_tools(".")
    write("d/a.sh", "one\ntwo\n")
    Path("d/a.sh").chmod(0o750)
    assert "-two\n+2" in write.confirm("d/a.sh", "one\n2\n").details
    write("d/a.sh", "x" * 7000)
    assert Path("d/a.sh").stat().st_mode & 0o777 == 0o750
    assert listing("d") == "a.sh"
    assert '"start": 6000' in read("d/a.sh")
    assert read("d/a.sh", 6000) == "x" * 1000


def test_write_is_denied_without_terminal_and_run_continues(cli, model, mode):
    model.script = [make_call("write_file", path="a", content="x"), "I could not."]
    result = cli("ask", "?", "-T", "write_file", "--mode", mode, "--json", stdin="y\n")
    assert "did not allow" in get_observations(result)[0]
    assert "--yes" in result.stderr
    assert not Path("a").exists()


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
@example("".join(FRAGMENTS))
def test_round_trip_is_byte_exact(file_agent, model, monkeypatch, text):
    assume(not re.search(r"[\r\f][A-Za-z]", text))  # in JSON this is ambiguous, and is retried
    monkeypatch.setenv("HF_TOKEN", FRAGMENTS[-1])
    Path("a").write_bytes(text.encode())
    model.script, results = [make_call("read_file", path="a")], []
    for event in file_agent.stream("?"):
        if isinstance(event, Observation):
            results.append(event)
            copies = [make_call("write_file", path=name, content=results[0].text) for name in "ab"]
            model.script = [[*copies, "Done."][len(results) - 1]]
    assert [event.error for event in results] == [None] * 3
    assert FRAGMENTS[-1] not in str(model.requests[-1])
    assert Path("a").read_bytes() == Path("b").read_bytes() == text.encode()
    Path("b").unlink()


def test_rewrite_keeps_bom_and_line_ends(run_tool_calls):
    Path("a.csv").write_bytes(b"\xef\xbb\xbfa,b\r\n1,2\r\n")
    run_tool_calls(
        make_call("read_file", path="a.csv"),
        make_call("write_file", path="a.csv", content="a,b\n3,4\n"),
    )
    assert Path("a.csv").read_bytes() == b"\xef\xbb\xbfa,b\r\n3,4\r\n"
    run_tool_calls(make_call("edit_file", path="a.csv", old="b\n3", new="b\n5,6\n7"))
    assert Path("a.csv").read_bytes() == b"\xef\xbb\xbfa,b\r\n5,6\r\n7,4\r\n"


@pytest.mark.parametrize(
    "reads",
    [
        [make_call("read_file", path="a")],
        [
            make_call("read_file", path="a"),
            make_call("read_file", path="a", start=len(LONG_TEXT) - 99),
        ],
        [make_call("search_files", text="line 2999")],
        [make_call("edit_file", path="a", old="line 2999", new="line 2999")],
    ],
)
def test_partially_read_file_is_not_replaced(run_tool_calls, reads):
    Path("a").write_text(LONG_TEXT)
    write = make_call("write_file", path="a", content="line 1\n")
    assert "only part" in run_tool_calls(*reads, write)[-1].text
    assert run_tool_calls(write, write)[-1].error == "refused"
    assert Path("a").read_text() == LONG_TEXT


def test_concurrent_runs_do_not_share_reads(file_agent, model):
    Path("a").write_text(LONG_TEXT[:9000])
    first, rest = make_call("read_file", path="a"), make_call("read_file", path="a", start=6000)
    model.script = [first]
    partial_reader = file_agent.stream("?")
    next(event for event in partial_reader if isinstance(event, Observation))
    model.script = [first, rest]
    full_reader = file_agent.stream("?")
    for _ in "12":
        next(event for event in full_reader if isinstance(event, Observation))
    for run, left in ((partial_reader, LONG_TEXT[:9000]), (full_reader, "x")):
        model.script = [make_call("write_file", path="a", content="x"), "Done."]
        list(run)
        assert Path("a").read_text() == left


READ, WRITE = ("read_file", {"path": "a"}), ("write_file", {"path": "a", "content": "tea"})


@pytest.mark.parametrize("calls", [[WRITE], [READ, WRITE], [WRITE, WRITE]])
def test_yes_flag_does_not_replace_unread_file(run_tool_calls, calls):
    Path("a").write_text("milk\neggs\n")
    assert "Read it first" in run_tool_calls(Calls(calls))[calls.index(WRITE)].text
    assert run_tool_calls(Calls([WRITE]), Calls([WRITE]))[-1].error == "refused"
    assert Path("a").read_text() == "milk\neggs\n"


def test_user_can_approve_replacing_unread_file(agent):
    Path("a").write_text("milk")
    script = Calls([WRITE]), Calls([WRITE]), "Done."
    agent(*script, tools=tools.file_tools("."), approve=lambda _: True).run("?")
    assert Path("a").read_text() == "tea"


def test_file_created_during_approval_is_not_replaced(agent):
    def approve(approval):
        return Path("a").write_text("milk") > 0

    agent(Calls([WRITE]), "Done.", tools=tools.file_tools("."), approve=approve).run("?")
    assert Path("a").read_text() == "milk"


def test_read_counts_only_in_its_own_conversation(file_agent, model):
    Path("a").write_text("milk")
    conversation = file_agent.conversation()
    model.script = [Calls([READ]), "Milk."]
    conversation.run("Read it")
    for caller, expected in ((file_agent, "milk"), (conversation, "tea")):
        model.script = [Calls([WRITE]), "Done."]
        caller.run("Replace it")
        assert Path("a").read_text() == expected


def test_hard_linked_file_is_not_changed(run_tool_calls):
    Path("a").write_text("red")
    Path("b").hardlink_to("a")
    edit = make_call("edit_file", path="a", old="red", new="blue")
    _, *changes = run_tool_calls(Calls([READ]), edit, Calls([WRITE]))
    assert ["hard link" in change.text for change in changes] == [True, True]
    assert Path("a").samefile("b") and Path("a").read_text() == "red"


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("one\ntwo\r\nthree\n", "two\nthree", "2\n3", "one\n2\r\n3\n"),
        ("one\ntwo\r\n", "two", "2\n3", "one\n2\r\n3\r\n"),
        ("a\r\nb", "\nb", "", "a"),
        ("a\rb\r", "a\nb", "1\n2", "1\r2\r"),
        ("\ufeffa,b", "\ufeffa", "c", "\ufeffc,b"),
        ("cafe\u0301 e\u0301", "caf\xe9", "bar", "bar e\u0301"),
        ("caf\xe9", "cafe\u0301", "bar", "bar"),
        ("cafe\u0301 cafe", "cafe", "bar", "cafe\u0301 bar"),
    ],
)
def test_edit_matches_any_line_end_or_normal_form_and_keeps_rest(text, old, new, expected):
    Path("a").write_bytes(text.encode())
    tools.file_tools(".")[3]("a", old, new)
    assert Path("a").read_bytes() == expected.encode()


@pytest.mark.parametrize(
    ("text", "old", "message"),
    [
        ("a\nb a\r\nb", "a\nb", "more than once"),
        ("5\xa0km", "5 km", "NO-BREAK SPACE"),
        ("it\u2019s", "it's", "RIGHT SINGLE QUOTATION MARK"),
        ("\u1112\u1161\u11ab", "\ud558", "no such passage"),
    ],
)
def test_ambiguous_or_lookalike_passage_is_rejected(text, old, message):
    Path("a").write_bytes(text.encode())
    with pytest.raises(ToolError, match=message):
        tools.file_tools(".")[3]("a", old, "x")


def test_decomposed_hangul_matches_composed_text():
    Path("a").write_bytes("\ud55c".encode())
    tools.file_tools(".")[3]("a", "\u1112\u1161\u11ab", "x")
    assert Path("a").read_text() == "x"


def test_file_that_changed_since_it_was_read_is_read_again(run_tool_calls):
    Path("a").write_text("old")
    read, write = make_call("read_file", path="a"), make_call("write_file", path="a", content="new")

    def modify_file(request):
        Path("a").write_text("the user's")
        return write

    assert "has changed" in run_tool_calls(read, modify_file)[-1].text
    assert run_tool_calls(write, write)[-1].error == "refused"
    assert Path("a").read_text() == "the user's"
    run_tool_calls(read, write)
    assert Path("a").read_text() == "new"


def test_edit_changes_one_passage_and_shows_it():
    Path("a").write_text(LONG_TEXT)
    edit = tools.file_tools(".")[3]
    details = edit.confirm("a", "line 2500\n", "new\n").details
    assert " line 2499\n-line 2500\n+new\n line 2501" in details and len(details) < 200
    for old, message in (
        ("line 25", "more than once"),
        ("line 0", "no such passage"),
        ("", "empty"),
    ):
        with pytest.raises(ToolError, match=message):
            edit("a", old, "x")
    edit("a", "line 2500\n", "new\n")
    assert Path("a").read_text() == LONG_TEXT.replace("line 2500\n", "new\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_file_in_another_encoding_is_read_but_never_rewritten(run_tool_calls, encoding):
    Path("a").write_text("café au lait", encoding)
    read, *changes = run_tool_calls(
        make_call("read_file", path="a"),
        make_call("write_file", path="a", content="café noir"),
        make_call("edit_file", path="a", old="au lait", new="noir"),
    )
    assert read.text == "café au lait"
    assert ["not UTF-8" in change.text for change in changes] == [True, True]
    assert Path("a").read_text(encoding) == "café au lait"


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "app/.ENV.local",
        ".aws/config",
        "link",
        "hard_link",
        "values",
        "linked_directory/config",
    ],
)
def test_yes_flag_does_not_approve_secret_file_or_link(run_tool_calls, model, secret_files, path):
    results = run_tool_calls(
        make_call("read_file", path=path),
        make_call("search_files", text="PASSWORD", path=path),
        make_call("edit_file", path=path, old="PASSWORD=x", new=""),
        make_call("write_file", path=path, content=""),
        make_call("search_files", text="PASSWORD"),
    )
    assert [event.error for event in results] == ["refused"] * 4 + [None]
    assert results[-1].text.startswith(
        ".env.example:1: PASSWORD=\n[Not searched: 5 file(s) that may"
    )
    assert "hunter2" not in str(model.requests)
    assert Path(path).read_text() == "PASSWORD=hunter2"


def test_user_can_approve_reading_secret_file(agent, secret_files):
    script = make_call("read_file", path=".env"), "Done."
    run = agent(*script, tools=tools.file_tools("."), approve=lambda _: True).run("?")
    assert run.only(Observation)[0].text == "PASSWORD=hunter2"


def test_search_returns_lines_and_reports_skipped_files():
    read, *_, search = tools.file_tools(".")
    for name, text in {"d/a": LONG_TEXT, ".git/b": "line 2999", "c": "\0line 2999"}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    start = LONG_TEXT.index("line 2999")
    assert search("LINE 2999").splitlines() == [
        f'd/a:2999: line 2999 [read from "start": {start}]',
        "[Not searched: 1 binary, very large or unreadable file(s).]",
    ]
    assert read("d/a", start) == "line 2999\nline 3000\n"
    assert search("line", "d").endswith(
        "line 30\n[There are more. Give a longer phrase, or a path.]"
    )
    assert search("l.ne", "d/a") == "No line contains 'l.ne'."


def test_search_without_matches_returns_hint():
    Path("wifi.txt").write_text("Key: otter")
    search = tools.file_tools(".")[-1]
    assert search("wifi key") == (
        "No line contains 'wifi key'. Try just one of its words. The work folder has: wifi.txt"
    )


def test_missing_file_error_lists_directory():
    read = tools.file_tools(".")[0]
    Path("docs").mkdir()
    for name in ("notes.md", *map(str, range(99))):
        Path("docs", name).touch()
    with pytest.raises(ToolError, match=r"docs/ has: notes\.md, 0, 1, .*\[70 more\]"):
        read("docs/note.txt")
    with pytest.raises(ToolError, match="The work folder has: docs/"):
        read("doc/notes.md")


def test_git_remote_token_is_not_sent_to_model(run_tool_calls, model):
    Path(".git").mkdir()
    Path(".git/config").write_text("url = https://bo:hunter2@example.com/notes")
    run_tool_calls(
        make_call("read_file", path=".git/config"),
        make_call("search_files", text="url", path=".git"),
    )
    assert "hunter2" not in str(model.requests)


def test_write_to_directory_path_is_rejected(run_tool_calls):
    (results,) = run_tool_calls(make_call("write_file", path="notes/", content=""))
    assert (results.error, Path("notes").exists()) == ("tool", False)


def test_write_rejected_as_unread_succeeds_after_read(run_tool_calls):
    Path("a").write_text("milk")
    results = run_tool_calls(Calls([WRITE]), Calls([READ]), Calls([WRITE]))
    assert [result.error for result in results] == ["tool", None, None]
    assert Path("a").read_text() == "tea"


def test_converted_file_is_readable_but_never_changed():
    read, _, write, edit, search = (tool.function for tool in tools.file_tools("."))
    Path("a.pdf").write_bytes(data := pdf("Rent is 900"))
    assert read("a.pdf") == "[Page 1]\nRent is 900\n"
    assert search("rent") == "a.pdf:2: Rent is 900"
    for change in (lambda: write("a.pdf", "x"), lambda: edit("a.pdf", "900", "1")):
        with pytest.raises(ToolError, match="cannot be changed"):
            change()
    assert Path("a.pdf").read_bytes() == data
    Path("a.html").write_text(source := "<!DOCTYPE html><p hidden>x")
    assert read("a.html") == source


def test_unread_pages_are_reported_to_model_and_user(run_tool_calls):
    Path("a.pdf").write_bytes(pdf("Rent is 900", ""))
    (observation,) = run_tool_calls(make_call("read_file", path="a.pdf"))
    assert observation.caveats == (
        "a.pdf: these pages are blank or scanned, and were not read: 2.",
    )
    assert observation.caveats[0] in observation.text
