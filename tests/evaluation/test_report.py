from pathlib import Path

import pytest

from react_agent.evaluation import read_log, summarise, write_report
from react_agent.events import Finish, Observation, Question, Reply, serialize_event
from tests.support import FORMATS
from tests.support.browser import PHONE, clipped, contrast, luminance, style
from tests.support.logs import build_column, build_row, write_log

# The questions, of twelve, that each column got right.
CORRECT_IDS = {"text": {0, 1, 2, 3}, "native": {2, 3, 4, 5, 6, 7, 8}, "bare": {9}}
QUESTIONS = {
    0: "Is Huernia a plant?",
    1: "Where was Frédéric born, in Łódź?",
    2: "Is Huernia rare?",
    3: "Don’t send A-1001 ($1,000) to Mill Lane.",
}


def build_three_columns():
    return [
        build_row(
            n,
            name,
            n in correct,
            set=("hotpotqa", "popqa")[n > 1],
            question=QUESTIONS.get(n, f"Q{n}?"),
        )
        for n in range(12)
        for name, correct in CORRECT_IDS.items()
    ]


@pytest.fixture
def open_report(page):
    def write_and_open(rows):
        write_report(rows if isinstance(rows, Path) else write_log("log.jsonl", rows), "r.html")
        page.goto(Path("r.html").resolve().as_uri())

    return write_and_open


def get_grid_ids(page, count=None):
    """The ids in the grid, once it has `count` rows."""
    rows = page.locator("#grid .row")
    if count is not None:
        page.wait_for_function(
            "(n) => document.querySelectorAll('#grid .row').length == n", arg=count
        )
    return rows.evaluate_all("(rows) => rows.map((row) => Number(row.value))")


def open_question(page, number):
    page.click(f"#grid .row[value='{number}']")
    page.wait_for_selector(".details .sides")
    return page.locator(".details")


def test_verdict_links_filter_wins_and_losses(open_report, page):
    open_report(build_three_columns())
    header, results = read_log("log.jsonl")
    assert (
        page.inner_text("body > :first-child > h1")
        == summarise(header["settings"], results).verdict
    )
    page.fill("#search", "Huernia")
    page.click(".lead >> text=native won 5")
    assert get_grid_ids(page, 5) == [4, 5, 6, 7, 8]
    assert page.locator("#show option:checked").inner_text() == "native beat text"
    page.click(".lead >> text=text won 2")
    assert get_grid_ids(page, 2) == [0, 1]
    page.click("#pairs summary")
    page.locator("#pairs >> text=bare won 1").first.click()
    assert get_grid_ids(page, 1) == [9]
    assert open_question(page, 9).locator("h4").all_inner_texts()[:2] == [
        "bare: right",
        "native: wrong answer",
    ]


def test_repeats_share_one_row_and_errors_are_not_compared(open_report, page):
    correct_counts = {(0, "a"): 2, (0, "b"): 1, (1, "a"): 3, (1, "b"): 3, (2, "a"): 3}
    rows = [
        build_row(number, name, repeat <= correct, repeat=repeat)
        for (number, name), correct in correct_counts.items()
        for repeat in (1, 2, 3)
    ]
    open_report(
        [
            *rows,
            build_row(2, "b", False, error="The server is down.", failure=""),
            build_row(3, "a", False),
            *(build_row(n, name, True) for n in range(4, 44) for name in "ab"),  # to rank both
        ]
    )
    marks = ["2/3", "1/3", "✓ 3/3", "✓ 3/3", "✓ 3/3", "!", "✗", "–"]
    assert page.locator(".mark").all_inner_texts()[:8] == marks
    for label, expected in [
        ("a beat b", [0]),
        ("b beat a", []),
        ("Some right, some wrong", [0]),
        ("Never right", [3]),
        ("a: wrong answer", [0, 3]),
        ("b: not scored", [2]),
    ]:
        page.select_option("#show", label=label)
        assert get_grid_ids(page) == expected, label
    assert "The server is down." in open_question(page, 2).inner_text()


def test_search_ignores_accents_and_combines_with_set_filter(open_report, page):
    open_report(build_three_columns())
    for query, expected in [
        ("hotpotqa Huernia", [0]),
        ("  RARE huernia", [2]),
        ("lodz frederic", [1]),
        ("“Huernia”, rare!", [2]),
        ("born? (Łódź) -", [1]),
        ("a1001 dont 1000", [3]),
        ("A-1001 don't €1,000", [3]),
        ("Mill-Lane", [3]),
        ("A-1002", []),
        ("Huérnia", [0, 2]),
    ]:
        page.fill("#search", query)
        assert get_grid_ids(page) == expected, query
    page.select_option("#set", "popqa")
    assert (get_grid_ids(page), page.inner_text("#count")) == ([2], "1 of 12")


def test_view_state_is_stored_in_url(open_report, page):
    open_report(build_three_columns())
    page.select_option("#show", label="native beat bare")
    page.select_option("#set", "popqa")
    page.locator("#search").press_sequentially("is hue")
    open_question(page, 2)
    url = page.url
    page.go_back()
    page.wait_for_selector(".details", state="detached")
    page.go_back()
    assert get_grid_ids(page, 7) == [2, 3, 4, 5, 6, 7, 8]
    assert (page.input_value("#search"), page.input_value("#set")) == ("", "popqa")
    page.goto("about:blank")
    page.goto(url)
    assert (get_grid_ids(page), page.input_value("#search")) == ([2], "is hue")
    assert page.inner_text(".details .asked") == QUESTIONS[2]


def test_traces_show_raw_reply_and_expected_values(open_report, page):
    events = [
        Question("?"),
        Reply("Action: refund: 7\nPAUSE", discarded="\nObservation: made up"),
        Observation("Refunded.", note="[cut short]"),
        Finish("answered", "Done.", caveats=("Not checked.",)),
    ]
    case_fields = {
        "expected": ["Paris", "City of Light"],
        "expected_calls": [{"tool": "refund", "arguments": {"order": 8}}],
    }
    wrong = {
        "failure": "wrong argument",
        "detail": "order was 7.",
        "events": serialize_event(events),
    }
    open_report(
        [
            build_row(0, "text", False, **case_fields, **wrong),
            build_row(0, "native", True, **case_fields),
        ]
    )
    details = open_question(page, 0)
    text, native = details.locator("[data-column]").all()
    assert text.bounding_box()["y"] == native.bounding_box()["y"]
    assert details.locator(".accepted").all_inner_texts() == case_fields["expected"]
    assert '"order": 8' in details.inner_text()
    assert text.locator(".ra-discarded").inner_text().strip() == "Observation: made up"
    for query in ("wrong argument", "order was 7.", "Action: refund: 7"):
        assert query in text.inner_text()
    for query in ("[cut short]", "Not checked."):
        assert text.locator(".ra-by-program", has_text=query).is_visible()
    page.keyboard.press("Enter")
    assert not details.count()


def test_long_list_is_paginated_and_linkable(open_report, page):
    open_report([build_row(number, "text", True) for number in range(450)])
    assert get_grid_ids(page) == list(range(200))
    page.click("#next")
    page.click("#next")
    assert get_grid_ids(page) == list(range(400, 450))
    open_question(page, 420)
    page.click("#grid .row[value='420']")
    assert page.inner_text("#page") == "Page 3 of 3"
    page.goto(f"{page.url.split('#')[0]}#open=333")
    assert page.inner_text(".details .asked") == "Question 333?"


def wait_until_focused_and_visible(page, selector):
    page.wait_for_selector(f"{selector}:focus")
    box = page.locator(selector).bounding_box()
    assert -1 < box["y"] < page.viewport_size["height"] - box["height"]


def test_link_pasted_into_open_tab_scrolls_to_question(open_report, page):
    page.set_viewport_size(PHONE)
    open_report([build_row(number, "text", True) for number in range(230)])
    for number in (150, 229, 229):
        page.evaluate("scrollTo(0, 0); document.activeElement.blur()")
        page.evaluate("(hash) => location.assign(hash)", f"#open={number}")
        wait_until_focused_and_visible(page, f"#grid .row[value='{number}']")
        assert page.locator(".details .asked").bounding_box()["y"] < PHONE["height"] - 40


def test_keyboard_continues_in_list_after_link_and_paging(open_report, page):
    open_report([build_row(n, name, name == "a") for n in range(250) for name in "ab"])
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    wait_until_focused_and_visible(page, "#questions-title")
    for key in ("Tab", "Tab", "Tab", "Enter"):  # Show, search, the first row
        page.keyboard.press(key)
    assert page.inner_text(".details .asked") == "Question 0?"
    page.press("#next", "Enter")
    wait_until_focused_and_visible(page, "#questions-title")


def test_page_opens_with_unscored_runs_then_verdict_of_each_model(open_report, page):
    columns = [build_column(f"{m} {mode}", m, mode) for m in "ab" for mode in ("text", "native")]
    events = serialize_event([Question("?"), Finish("answered", "no", caveats=("Not checked.",))])
    rows = [build_row(n, "a text", True, needless_calls=1) for n in range(8)]
    rows += [build_row(n, "a native", False, events=events) for n in range(8)]
    rows += [build_row(n, "b text", n < 4) for n in range(8)]
    rows += [build_row(n, "b native", n == 7, error="HTTP 500" * (n < 7)) for n in range(8)]
    open_report(write_log("log.jsonl", rows, columns))
    assert page.inner_text("header > :first-child").startswith("Only 1 of 8 runs of b native")
    first, second = page.locator("h1").all_inner_texts()
    assert first.startswith("a text beat a native") and second.startswith("b text scored 50%")
    lines = page.locator("body > .chart .variant").all_inner_texts()
    assert "8 needless calls" in lines[0] and "a caveat on 8 of 8 wrong answers" in lines[1]
    assert "Not ranked" in lines[3] and "%" not in lines[3]
    text = page.text_content("body")
    assert text.count(first) == 1 and "b native won" not in text and "b native beat" not in text
    page.set_viewport_size(PHONE)
    assert clipped(page) == []
    page.click("text=See the failed runs")
    assert get_grid_ids(page, 7) == list(range(7))


def test_untrusted_text_is_escaped(open_report, page):
    markup = "</script><img src=x onerror=alert(1)>\"'&winner=#%{} <!--"
    untrusted_fields = dict.fromkeys(("id", "set", "question", "answer", "detail"), markup)
    events = serialize_event([Question(markup), Reply(markup), Finish("answered", markup)])
    open_report(
        [
            build_row(0, markup, True, events=events, **untrusted_fields),
            build_row(0, "b", False, **untrusted_fields),
        ]
    )
    page.select_option("#set", markup)
    page.click(".lead a")
    page.wait_for_function("() => document.getElementById('show').selectedIndex > 0")
    page.click("#grid .row")
    assert page.inner_text(".details .ra-answer .ra-text") == markup
    assert not page.locator("img").count()


def test_layout_is_not_clipped_at_any_viewport(open_report, page):
    names = [f"some-lab/a-long-model-{size}B-Instruct {m}" for size in (3, 70) for m in CORRECT_IDS]
    case_fields = {"question": "Why " * 80 + "x" * 200, "set": "a set", "expected": ["y" * 200]}
    open_report([build_row(n, name, n % 2 == 0, **case_fields) for n in range(3) for name in names])
    open_question(page, 1)
    page.evaluate("document.querySelectorAll('details').forEach((fold) => fold.open = true)")
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        assert clipped(page) == []
        # Equal scores are where labels on a scatter plot would collide.
        lines = page.locator("body > .chart .variant").all()
        assert [line.locator("> b").inner_text() for line in lines] == names
        for line in lines:
            box, dot = line.bounding_box(), line.locator(".dot").bounding_box()
            assert box["y"] < dot["y"] < box["y"] + box["height"] - dot["height"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_contrast_in_both_colour_schemes(open_report, page, scheme):
    page.emulate_media(color_scheme=scheme)
    open_report(build_three_columns())
    background = style(page.locator("body"), "backgroundColor")
    assert (luminance(background) < 0.5) == (scheme == "dark")
    for selector in ("h1", "a", ".muted", ".mark.right", ".mark.wrong", "#grid .row"):
        assert contrast(style(page.locator(selector), "color"), background) > 4.5, selector


def test_report_renders_format_1(open_report, page):
    open_report(FORMATS / "log-1.jsonl")
    page.click("#grid .row")
    page.wait_for_selector(".details .sides")
    first = read_log(FORMATS / "log-1.jsonl")[1]
    assert page.locator(".details .ra-trace").count() == sum(r.id == first[0].id for r in first)


def test_report_renders_log_without_scored_runs(open_report, page):
    open_report([build_row(0, "text", False, error="The server is down.", failure="")])
    assert page.inner_text("h1") == "No question was scored."
    assert page.locator(".mark").all_inner_texts() == ["!"]
