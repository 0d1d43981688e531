"""Tools for any chat model, through Thought / Action / PAUSE / Observation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from react_agent._version import __version__
from react_agent.errors import ReactAgentError, ToolError
from react_agent.events import Approval, Denial, Run

if TYPE_CHECKING:
    from react_agent.agent.agent import Agent, Conversation
    from react_agent.tools import Tool, tool

__all__ = [
    "Agent",
    "Approval",
    "Conversation",
    "Denial",
    "ReactAgentError",
    "Run",
    "Tool",
    "ToolError",
    "__version__",
    "tool",
]

_MODULES = {
    "Agent": "agent.agent",
    "Conversation": "agent.agent",
    "Tool": "tools",
    "tool": "tools",
}


def _render_run_html(run: Run) -> str:
    from react_agent.display.html import render_trace

    return render_trace(run)


# Jupyter looks for this method. It is attached here because `events` must not import `display`.
Run._repr_html_ = _render_run_html  # type: ignore[attr-defined]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts before any of it is needed.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
