import itertools
from pathlib import Path

import pytest

from react_agent import lessons
from react_agent.display.html import render_story_page
from react_agent.display.story import Chapter, Story
from react_agent.events import Finish, Observation, Question, Reply, Run
from react_agent.lessons.script import TERMS
from tests.support.browser import PHONE, clipped, contrast, luminance, style
from tests.support.commands import run_cli

# A fold that is taller than the viewport starts at its top.
FOLD_IS_IN_VIEW = """(fold) => {
  const { top, bottom } = fold.parentElement.getBoundingClientRect();
  const navTop = document.querySelector("nav").getBoundingClientRect().top;
  return fold.open && top >= 0 && (bottom <= navTop || top < 20);
}"""


@pytest.fixture
def open_story(page):
    def open_page(story):
        story = lessons.build_story(story) if isinstance(story, str) else story
        Path("story.html").write_text(render_story_page(story.title, [story]), encoding="utf-8")
        page.goto("about:blank")
        page.goto(Path("story.html").resolve().as_uri())

    return open_page


def get_step(page):
    return int(page.inner_text("#position").split("/")[0])


def get_authors(page):
    """Return the (author, label) pairs on the page."""
    lines = page.locator(".ra-line:has(.ra-label)").all()
    return {tuple(line.locator("> b").all_text_contents()) for line in lines}


def test_lines_show_author_in_distinct_colours(open_story, page):
    open_story("lookup")
    page.keyboard.press("End")
    assert get_authors(page) == {
        ("user", "Question"),
        ("program", "Sends"),
        ("model", "Writes"),
        ("model", "Thought"),
        ("model", "Action"),
        ("program", "Observation"),
        ("model", "Answer"),
    }
    badges = [
        page.locator(f".ra-{line_type} .ra-who")
        for line_type in ("question", "action", "observation")
    ]
    assert len({style(badge, "backgroundColor") for badge in badges}) == 3
    for badge in badges:
        assert contrast(style(badge, "color"), style(badge, "backgroundColor")) > 4.5
        assert style(badge, "fontSize") == style(page.locator("body"), "fontSize")


def test_program_and_user_lines_are_not_attributed_to_model(open_story, page):
    events = (
        Question("Why?"),
        Reply("Actoin: oops"),
        Observation("Unreadable.", error="format", note="Try again."),
        Observation("5", edited=True),
        Finish("max_turns", "5", "Out of turns.", salvaged=True, caveats=("Not checked.",)),
    )
    open_story(Story("Why?", [Chapter([Run(events)])]))
    page.keyboard.press("End")
    by_program = {label for author, label in get_authors(page) if author == "program"}
    assert by_program == {"Observation", "Added", "Stopped", "Caveat", "Best so far"}
    assert ("user", "Edited") in get_authors(page)
    assert page.get_by_text("Actoin: oops").is_visible()


def test_title_and_conclusion_are_steps_in_large_font(open_story, page):
    open_story("loop")
    assert page.inner_text(".current h1") == page.title() == "The basic loop"
    assert page.locator(".ra-question").is_hidden()
    page.keyboard.press("End")
    assert page.inner_text(".current") == lessons.LESSONS["loop"].conclusion
    conclusion, thought = (
        style(page.locator(part), "fontSize") for part in (".conclusion", ".ra-thought")
    )
    assert float(conclusion[:-2]) > float(thought[:-2])


def test_modes_render_side_by_side_with_headings(open_story, page):
    open_story("modes")
    page.keyboard.press("End")
    row = page.locator(".sides:has(.ra-reply)").first
    text, native = row.locator("> div").all()
    assert row.locator("h3").all_inner_texts() == ["Text mode", "Native mode"]
    assert text.bounding_box()["y"] == native.bounding_box()["y"]
    assert "Action: calculate" in text.inner_text() and "tool_calls" not in text.inner_text()
    assert "tool_calls" in native.inner_text()


def test_space_activates_focused_control(open_story, page):
    open_story("loop")
    for _ in range(4):
        page.keyboard.press("Space")
    page.keyboard.press("Shift+Space")
    page.focus("#back")
    page.keyboard.press("Space")
    assert get_step(page) == 3
    page.keyboard.press("ArrowRight")
    page.focus(".current summary")
    page.keyboard.press("Space")
    assert (get_step(page), page.locator(".current [open]").count()) == (4, 1)


def test_page_down_scrolls_open_details_before_stepping(open_story, page):
    open_story("lookup")
    while not page.locator(".current summary").count():
        page.keyboard.press("PageDown")
    page.click(".current summary")
    start, last_block, bottoms = get_step(page), page.locator(".current pre").last, []
    while get_step(page) == start:
        box = last_block.bounding_box()
        bottoms.append(box["y"] + box["height"])
        page.keyboard.press("PageDown")
    nav_bar = page.locator("nav").bounding_box()["y"]
    assert bottoms[0] > nav_bar >= bottoms[-1]
    assert all(0 < above - below < nav_bar for above, below in itertools.pairwise(bottoms))


def test_step_is_stored_in_url_fragment(open_story, page):
    open_story("loop")
    for _ in range(4):
        page.click("#next")
    page.reload()
    assert get_step(page) == 5 and page.url.endswith("#step=5")
    for fragment, expected in [("2", 2), ("oops", 1), ("999", page.locator(".ra-step").count())]:
        page.goto(f"{page.url.split('#')[0]}#step={fragment}")
        page.wait_for_url(f"**#step={expected}")
        assert get_step(page) == expected


def test_print_shows_all_steps_on_white_in_dark_mode(open_story, page):
    open_story("lookup")
    body = page.locator("body")
    page.emulate_media(color_scheme="dark")
    assert luminance(style(body, "backgroundColor")) < 0.05
    assert contrast(style(body, "color"), style(body, "backgroundColor")) > 7
    page.emulate_media(media="print")
    assert luminance(style(body, "backgroundColor")) == 1
    assert page.locator(".ra-step:visible").count() == page.locator(".ra-step").count() > 10
    assert page.locator("nav").is_hidden()


def test_lessons_fit_phone_viewport(open_story, page):
    page.set_viewport_size(PHONE)
    for name in lessons.LESSONS:
        open_story(name)
        nav_bar = page.locator("nav").bounding_box()
        assert nav_bar["height"] < 60
        for _ in range(page.locator(".ra-step").count()):
            assert 0 <= page.locator(".current").bounding_box()["y"] < nav_bar["y"], (
                name,
                get_step(page),
            )
            page.keyboard.press("ArrowRight")
        page.evaluate("document.querySelectorAll('details').forEach((node) => node.open = true)")
        assert clipped(page) == [], name


def test_opened_fold_scrolls_into_view_and_does_not_trap_space(open_story, page):
    open_story("lookup")
    for viewport, input_device in [(page.viewport_size, "mouse"), (PHONE, "key")]:
        page.set_viewport_size(viewport)
        page.reload()
        page.keyboard.press("End")
        while not page.locator(".current summary").count():
            page.keyboard.press("ArrowLeft")
        start, fold = get_step(page), page.locator(".current details")
        if input_device == "key":
            page.keyboard.press("Tab")
            page.keyboard.press("Space")
        else:
            page.click(".current summary")
        page.wait_for_function(FOLD_IS_IN_VIEW, arg=fold.element_handle())
        for _ in range(3):
            page.keyboard.press("Space")
        assert get_step(page) > start and page.locator(".ra-by-program [open]").count() == 1


def test_course_page_has_contents_and_one_glossary_and_works_by_keyboard(page):
    assert run_cli("demo", "--html", "course.html").returncode == 0
    source = Path("course.html").read_text("utf-8")
    assert [source.count(f"<dfn>{term}</dfn>") for term in TERMS] == [1] * len(TERMS)
    page.set_viewport_size(PHONE)
    page.goto(Path("course.html").resolve().as_uri())
    titles = [lesson.title for lesson in lessons.LESSONS.values()]
    assert page.locator(".contents a").all_inner_texts() == titles
    assert clipped(page) == []
    for key in ["Tab", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    page.wait_for_selector("#lesson-3.current")
    assert page.locator("h1:visible").all_inner_texts() == [f"3. {titles[2]}"]
    step = get_step(page)
    for key in ["Tab", "Tab", "Tab", "Tab", "Enter", "ArrowRight"]:
        page.keyboard.press(key)
    assert page.locator("#glossary dfn:visible").all_inner_texts() == sorted(TERMS, key=str.lower)
    assert (get_step(page), clipped(page)) == (step, [])
    for key in ["Escape", "ArrowLeft"]:
        page.keyboard.press(key)
    assert page.inner_text(".current") == lessons.LESSONS["lookup"].conclusion
    page.emulate_media(media="print")
    assert page.locator("h1:visible").count() == len(titles) + 1
    assert page.locator("dfn:visible").count() == len(TERMS)
    denial = page.locator(".ra-by-user", has_text="User says")
    assert denial.locator(".ra-text").inner_text() == "No"
