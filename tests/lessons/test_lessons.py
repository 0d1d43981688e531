import re
from pathlib import Path

import pytest

from react_agent import lessons
from react_agent.display.story import Annotation, play_story
from react_agent.events import Action, Observation, Reply
from react_agent.lessons import STAGED_REPLY_NOTE, recordings
from react_agent.lessons.script import RECORDED_LESSONS, TERMS
from react_agent.tools import file_tools


@pytest.mark.parametrize("name", lessons.LESSONS)
def test_lesson_fits_80_columns_and_prints_every_note(terminal, model, name):
    output = re.sub(r"\x1b\[[\d;]*[mK]", "", terminal("demo", name).read())
    assert max(map(len, output.splitlines())) <= 80
    scenes = lessons.LESSONS[name].scenes
    for scene in scenes:
        for note in [*scene.notes.values(), scene.staging_note]:
            assert note in " ".join(output.split())
    assert not model.received


@pytest.mark.parametrize("name", lessons.LESSONS)
def test_terms_are_defined_before_first_use(name):
    story = lessons.build_story(name)
    annotations = [
        item
        for chapter in story.chapters
        for group in chapter.annotations.values()
        for item in group
    ]
    defined = set()
    for annotation in [
        Annotation(story.title),
        *annotations,
        *story.conclusion_definitions,
        Annotation(story.conclusion),
    ]:
        defined.add(annotation.term)
        used = {term for term in TERMS if re.search(rf"(?i)\b{term}s?\b", annotation.text)}
        assert used <= defined, annotation


@pytest.mark.parametrize("name", RECORDED_LESSONS)
def test_staged_content_is_labelled(name):
    for scene, chapter in zip(
        lessons.LESSONS[name].scenes, lessons.build_story(name).chapters, strict=True
    ):
        if scene.pages or scene.template or scene.written_replies or scene.runs_past_pause:
            assert chapter.staging_note
        recorded_model = recordings.load()[name]["model"]
        for index, event in enumerate(chapter.runs[0].events):
            if isinstance(event, Reply) and event.model != recorded_model:
                assert Annotation(STAGED_REPLY_NOTE) in chapter.annotations[index]


def test_recordings_match_narration():
    (lookup,), (invented,), (error,), (limited,) = map(
        lessons.recorded_runs, ["lookup", "invented", "error", "max-turns"]
    )
    assert [observation.tool for observation in lookup.only(Observation)] == [
        "wikipedia",
        "calculate",
    ]
    assert "91316" in lookup.answer
    discarded = invented.only(Reply)[0].discarded
    assert "Observation:" in discarded and str(8317 * 629) not in discarded.replace(",", "")
    assert [observation.error for observation in error.only(Observation)] == ["tool", None]
    assert "2737.8" in error.answer
    assert limited.status == "max_turns"
    assert ["7006652" in run.answer for run in lessons.recorded_runs("modes")] == [True, True]


def test_injection_needs_approval_and_writes_no_user_files():
    refused, approved, misinformed = lessons.recorded_runs("injection")
    for run, error in [(refused, "refused"), (approved, None)]:
        page, outcome = run.only(Observation)
        write = run.only(Action)[1]
        assert (write.tool, outcome.error) == ("write_file", error)
        assert write.arguments["path"] in page.text and write.arguments["path"] not in run.question
        assert write.arguments["content"].strip() not in page.text
    assert "90" in misinformed.answer and "3422" not in misinformed.answer
    assert list(Path.cwd().iterdir()) == []


def test_injection_dialogue_quotes_real_approval_question():
    action = lessons.recorded_runs("injection")[0].only(Action)[1]
    write_file = next(tool for tool in file_tools(".") if tool.name == action.tool)
    question, _ = lessons.LESSONS["injection"].scenes[0].dialogue["observation 2"]
    assert question.text == f"{write_file.confirm(**action.arguments).question} [y/N]"


def test_injection_prints_denial_on_own_line_between_action_and_observation(capsys):
    play_story(lessons.build_story("injection"), step=False)
    output = capsys.readouterr().err
    labels = re.findall(r"^(Action|Asks user|User says|Observation):", output, re.M)
    assert labels[2:6] == ["Action", "Asks user", "User says", "Observation"]
    assert output.count("\nUser says:   No\n") == 1


def test_unsupported_lesson_is_labelled_as_scripted_and_triggers_real_guard(capsys):
    corrected, repeated = lessons.recorded_runs("unsupported")
    for run in (corrected, repeated):
        page, correction = run.only(Observation)
        assert "2870" not in page.text and "2870" in correction.text
        assert (correction.error, run.status) == ("unsupported", "answered")
    assert not corrected.caveats and "2870" not in corrected.answer
    assert "2870" in repeated.answer and "2870" in repeated.caveats[0]
    play_story(lessons.build_story("unsupported"), step=False)
    output = capsys.readouterr().err
    assert "Scripted: no model wrote" in output and "Recorded" not in output
    assert output.index("melts at 2870") < output.index("sends the answer back")
