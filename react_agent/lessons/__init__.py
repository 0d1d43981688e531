"""Lessons: replies recorded from a real model, replayed through the real loop and narrated."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from react_agent.display import trace
from react_agent.display.story import Annotation, Chapter, Story
from react_agent.events import Run
from react_agent.lessons import recordings
from react_agent.lessons.script import LESSONS, TERMS, Scene

__all__ = ["COURSE_TITLE", "LESSONS", "build_course", "build_story", "recorded_runs"]

COURSE_TITLE = "How agents work"
STAGED_REPLY_NOTE = "Staged: the next reply was written for this lesson, not by the model."


def recorded_runs(name: str) -> list[Run]:
    return [run for runs in recordings.replay_lesson(name) for run in runs]


def build_course() -> list[Story]:
    """Return every lesson, with each term defined only in the first one that uses it."""
    undefined_terms = dict(TERMS)
    return [build_story(name, undefined_terms) for name in LESSONS]


def build_story(name: str, undefined_terms: dict[str, str] | None = None) -> Story:
    """Attach a lesson's notes to its events, and define each term before its first use."""
    lesson = LESSONS[name]
    undefined_terms = dict(TERMS) if undefined_terms is None else undefined_terms
    chapters = [
        _build_chapter(scene, runs, undefined_terms)
        for scene, runs in zip(lesson.scenes, recordings.replay_lesson(name), strict=True)
    ]
    credit = "Scripted: no model wrote these replies."
    if lesson.is_recorded:
        credit = f"Recorded from {recordings.load()[name]['model']}."
    definitions = list(_pop_definitions(lesson.conclusion, undefined_terms))
    return Story(lesson.title, chapters, credit, lesson.conclusion, definitions)


def _build_chapter(scene: Scene, runs: Sequence[Run], undefined_terms: dict[str, str]) -> Chapter:
    chapter = Chapter(runs, scene.heading, scene.staging_note)
    staged_notes = {f"reply {turn}": STAGED_REPLY_NOTE for turn in scene.written_replies}
    counts: Counter[str] = Counter()
    for index, (step_type, labels) in enumerate(_list_steps(chapter)):
        counts[step_type] += 1
        key = f"{step_type} {counts[step_type]}"
        annotations = chapter.annotations[index] = [
            Annotation("", line=line) for line in scene.dialogue.get(key, ())
        ]
        for note in filter(None, [scene.notes.get(key), staged_notes.get(key)]):
            annotations += [*_pop_definitions(note, undefined_terms), Annotation(note)]
        annotations += _pop_definitions(labels, undefined_terms)
    return chapter


def _list_steps(chapter: Chapter) -> list[tuple[str, str]]:
    """Return the type of each event or row, and its text that may contain terms."""
    if chapter.is_side_by_side:
        rows = ([line for line in row if line] for row in chapter.rows)
        return [(row[0].type, " ".join(f"{r.label} {r.text}" for r in row)) for row in rows]
    return [
        (event.type, " ".join(line.label for line in trace.build_trace_lines(event)))
        for event in chapter.runs[0].events
    ]


def _pop_definitions(text: str, undefined_terms: dict[str, str]) -> Iterator[Annotation]:
    """Remove and yield the `undefined_terms` in `text`, each after the terms it depends on."""
    for term in TERMS:
        if term in undefined_terms and re.search(rf"\b{term}s?\b", text, re.IGNORECASE):
            definition = undefined_terms.pop(term)
            yield from _pop_definitions(definition, undefined_terms)
            yield Annotation(definition, term)
