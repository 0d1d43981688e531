"""Self-contained HTML for runs. Every value is escaped by the templates."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from react_agent.display import trace
from react_agent.display.story import AUTHORS, Story
from react_agent.events import Run
from react_agent.utils.redaction import redact_secrets

if TYPE_CHECKING:
    import jinja2

GENERATOR_TAG = b'<meta name="generator" content="react-agent">'
_TEMPLATE_DIRECTORY = Path(__file__).with_name("pages")


@cache
def _get_environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(trace=trace, read_asset=_read_asset, compute_digest=_compute_digest)
    return environment


def _read_asset(name: str) -> str:
    return (_TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8")


def _compute_digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def load_template(name: str) -> jinja2.Template:
    return _get_environment().get_template(name)


def render_trace(run: Run) -> str:
    """Render `run` as an HTML fragment, for notebooks."""
    return redact_secrets(load_template("notebook.html").render(run=run))


def render_story_page(title: str, stories: Sequence[Story]) -> str:
    """Render a page that steps through lessons or a saved run. Several get a table of contents."""
    template = load_template("story.html")
    return redact_secrets(template.render(title=title, stories=stories, authors=AUTHORS))
