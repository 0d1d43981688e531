"""What the user should know about a run before trusting its answer."""

import json
from collections import deque
from collections.abc import Hashable, Mapping

from react_agent.agent.grounding import Unsupported
from react_agent.events import Action, Event, Finish, Observation, Reply
from react_agent.history import ModelTurn, UserTurn
from react_agent.retrieval.excerpts import iter_document_caveats
from react_agent.tools import Tool
from react_agent.utils.text import shorten_text

FORCED_ANSWER = "A limit forced this answer, so it may be incomplete or wrong."
_MAX_TARGET_CHARACTERS = 60


def list_answer_caveats(finish: Finish, unsupported: Unsupported) -> list[str]:
    """Return what the model did not see of its documents, and how it came to its answer."""
    if not finish.answer:
        return []
    turns = [turn for turn in finish.history if not isinstance(turn, ModelTurn)]
    question_index = max(index for index, turn in enumerate(turns) if isinstance(turn, UserTurn))
    run_start = sum(len(turn.excerpts) for turn in turns[:question_index])
    excerpts = (excerpt for turn in turns for excerpt in turn.excerpts)
    caveats = list(iter_document_caveats(excerpts, run_start))
    if unsupported.items and unsupported.answer == finish.answer:
        caveats.append(unsupported.caveat)
    return caveats if finish.status == "answered" else [*caveats, FORCED_ANSWER]


class CaveatTracker:
    """Derives caveats from the events of one run."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools = tools
        self._caveats: dict[Hashable, str] = {}  # a later success removes the ones under its keys
        self._unanswered: deque[Action] = deque()

    @property
    def caveats(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._caveats.values()))

    def record_event(self, event: Event) -> None:
        if isinstance(event, Reply):
            self._unanswered.clear()
        elif isinstance(event, Action):
            self._unanswered.append(event)
        elif isinstance(event, Observation) and self._unanswered:
            self._record_result(event)
            self._record_write(self._unanswered.popleft(), event)

    def _record_result(self, observation: Observation) -> None:
        name, caveats = observation.tool, list(observation.caveats)
        if observation.error == "unfinished":
            caveats.append(
                f"A call to {name} did not finish, and may or may not have taken effect."
            )
        self._caveats |= {caveat: caveat for caveat in caveats}
        if observation.error == "unavailable":  # the model may still cite it as a source
            self._caveats[name] = f"Not checked: {name} could not be reached."
        elif not (observation.error or observation.skip_reason):
            self._caveats.pop(name, None)

    def _record_write(self, action: Action, observation: Observation) -> None:
        """A model may report a failed write as done.

        Only a success with equal arguments clears the caveat: any other call may have a different
        purpose, such as a second edit of the same file.
        """
        name, tool = action.tool, self._tools.get(action.tool)
        if observation.skip_reason == "duplicate":
            return
        if (tool.read_only if tool else action.problem) or observation.error == "unfinished":
            return
        key = name, json.dumps(action.arguments, sort_keys=True, default=str)
        if not observation.error:
            self._caveats.pop(key, None)
            return
        first_parameter = list(tool.parameters if tool else ())[:1]
        target = "".join(f"{item}={action.arguments.get(item)!r}" for item in first_parameter)
        call = f"{name} ({shorten_text(target, _MAX_TARGET_CHARACTERS)})" if target else name
        if observation.error == "format":
            self._caveats[key] = f"A call to {name} was invalid, and was not run."
        elif observation.error == "unavailable":
            self._caveats[key] = self._caveats[name]
        elif observation.error == "refused":
            cause = "not approved" if observation.skip_reason == "denied" else "refused"
            self._caveats[key] = f"A call to {call} was {cause}, and was not run."
        else:
            self._caveats[key] = f"A call to {call} failed."
