"""Make a model's next try differ from a failed reply that it has repeated."""

from collections.abc import Mapping

from react_agent.events import find_last_calls
from react_agent.history import History, ToolResult
from react_agent.tools.spec import ToolSpec


def select_retry_history(history: History, tools: Mapping[str, ToolSpec]) -> History | None:
    """If the last two turns are the same failed reads, return `history` without them.

    The first error is shown as it is, since it may say what to change. A model that then repeats
    the calls copies whatever it sees.
    """
    latest = _find_failed_turn(history, tools)
    previous = latest and _find_failed_turn(history[: latest[0]], tools)
    return history[: previous[0]] if latest and previous and previous[1] == latest[1] else None


def _find_failed_turn(
    history: History, tools: Mapping[str, ToolSpec]
) -> tuple[int, list[object]] | None:
    """Return the index and the calls of the last model turn, if all were reads that failed."""
    calls, result_count = find_last_calls(history)
    index = len(history) - result_count - 1
    errors = {
        turn.error
        for turn in history[index + 1 :]
        if isinstance(turn, ToolResult) and not turn.skip_reason
    }
    has_write = any(call.tool in tools and not tools[call.tool].read_only for call in calls)
    if not (calls and errors) or has_write or not errors <= {"tool", "format"}:
        return None
    return index, [(call.tool, call.arguments) for call in calls]
