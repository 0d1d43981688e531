import sys
from contextlib import redirect_stderr
from pathlib import Path

import click

from react_agent.cli import options as shared
from react_agent.cli.replay import html_option, write_page
from react_agent.display import console


@click.command("demo")
@click.argument("name", required=False)
@shared.step_option
@html_option
def demo_command(name: str | None, step: bool, html: Path | None) -> None:
    """Play a lesson on how agents work, with no model or network.

    With no NAME it plays the first lesson, and --html writes the whole course.
    """
    from react_agent import lessons
    from react_agent.display.story import play_story

    if html and name is None:
        return write_page(html, lessons.COURSE_TITLE, lessons.build_course())
    names = list(lessons.LESSONS)
    name = names[0] if name is None else name
    if name not in lessons.LESSONS:
        raise click.UsageError(
            f"Unknown lesson NAME {name!r}. Choose from: {', '.join(lessons.LESSONS)}."
        )
    story = lessons.build_story(name)
    if html:
        return write_page(html, story.title, [story])
    with redirect_stderr(sys.stdout):
        play_story(story, step)
        if name == names[0]:
            console.print_message(
                "Play another with 'react-agent demo NAME'; add --step to go slowly:"
            )
            for other in names[1:]:
                console.print_message(f"  {other:<13}{lessons.LESSONS[other].title}")
        elif remaining := names[names.index(name) + 1 :]:
            console.print_message(f"Next: react-agent demo {remaining[0]}")
        else:
            console.print_message(
                'Next, be the model yourself: react-agent ask -m human "What is 6 * 7?"'
            )
            console.print_message("Or write the loop yourself: react-agent exercise")
    return None
