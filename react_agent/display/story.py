"""Annotated runs, as a lesson or a replay shows them, and their playback in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

from react_agent.display import console, stepping, trace
from react_agent.display.terminal import COLOURS, TerminalTrace
from react_agent.events import Notice, Observation, Reply, Run

RUNNING_NOTE = "This run is still in progress."
AUTHORS: dict[trace.Author, str] = {
    "user": "The person who asks the question.",
    "model": "A language model. It reads text and writes text, and can do nothing else.",
    "program": "Ordinary code. It passes text to the model, and does all that really happens.",
}


@dataclass(frozen=True)
class Annotation:
    text: str
    term: str = ""  # set if `text` is the definition of this term
    line: trace.Line | None = None  # shown instead of `text`: a step that no event records


@dataclass(frozen=True)
class Chapter:
    """One run, event by event, or several runs side by side, row by row.

    `annotations` are keyed by the index of the event or row that they precede.
    """

    runs: Sequence[Run]
    heading: str = ""
    staging_note: str = ""
    annotations: dict[int, list[Annotation]] = field(default_factory=dict)

    @property
    def is_side_by_side(self) -> bool:
        return len(self.runs) > 1

    @property
    def rows(self) -> list[tuple[trace.Line | None, ...]]:
        return list(zip_longest(*map(trace.build_wire_lines, self.runs)))


@dataclass(frozen=True)
class Story:
    title: str
    chapters: Sequence[Chapter]
    credit: str = ""
    conclusion: str = ""
    conclusion_definitions: Sequence[Annotation] = ()


def play_run(
    run: Run,
    step: bool = False,
    raw: bool = False,
    annotations: Mapping[int, Sequence[Annotation]] | None = None,
    is_running: bool = False,
) -> None:
    """Print `run`. `raw` adds each unparsed reply, and `step` also waits for Enter after it."""
    trace = (
        stepping.SteppingTrace(step, transcript=True)
        if step or raw
        else TerminalTrace(transcript=True)
    )
    for index, event in enumerate(run.events):
        _print_annotations((annotations or {}).get(index, ()))
        trace.show(event)
        match run.events[index : index + 2]:
            case Reply(text=text), Observation(error="unsupported") if not (step or raw):
                console.print_labelled("Reply", text, COLOURS["answer"])  # no other line has it
    if run.events[-1] is not run.finish:  # A killed or running run has saved no Finish.
        trace.show(Notice(RUNNING_NOTE) if is_running else run.finish)
    trace.conclude(run, None)


def play_story(story: Story, step: bool) -> None:
    console.print_message(f"Lesson: {story.title}", bold=True)
    console.print_message(story.credit, dim=True)
    _print_annotations(
        [Annotation(description, author.title()) for author, description in AUTHORS.items()]
    )
    for chapter in story.chapters:
        if chapter.heading:
            stepping.print_heading(chapter.heading)
        if chapter.staging_note:
            console.print_message(f"Staged: {chapter.staging_note}", dim=True)
        if chapter.is_side_by_side:
            _play_side_by_side(chapter, step)
        else:
            (run,) = chapter.runs
            has_discarded = any(reply.discarded.strip() for reply in run.only(Reply))
            play_run(run, step, has_discarded, chapter.annotations)
    _print_annotations(story.conclusion_definitions)
    console.print_message(f"\n{story.conclusion}\n", bold=True)


def _play_side_by_side(chapter: Chapter, step: bool) -> None:
    from rich.table import Table

    for index, row in enumerate(chapter.rows):
        _print_annotations(chapter.annotations.get(index, ()))
        table = Table(expand=True)
        for run, line in zip(chapter.runs, row, strict=True):
            heading = f"{run.mode} mode" + (f", by the {line.author}" if line else "")
            table.add_column(heading, ratio=1, overflow="fold")
        cells = (f"[{line.label}]\n{line.text}" if line else "" for line in row)
        table.add_row(*map(console.sanitize_text, cells))
        console.create_rich_console(stderr=True, columns=console.get_terminal_width() or 80).print(
            table
        )
        if step:
            stepping.wait_for_enter()


def _print_annotations(annotations: Iterable[Annotation]) -> None:
    for line, group in groupby(annotations, lambda annotation: annotation.line):
        if line:
            console.print_labelled(line.label, line.text, COLOURS[line.type])
        else:
            texts = (f"{item.term} = {item.text}" if item.term else item.text for item in group)
            console.print_message("\n".join(["", *texts, ""]), italic=True)
