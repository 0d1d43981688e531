"""The checks and limits that continue or end a run, and the outcome that it reports."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from react_agent.agent.grounding import Unsupported, find_unsupported
from react_agent.agent.transcript import Transcript
from react_agent.events import Action, Event, Finish, Observation, Reply, Status
from react_agent.protocols import Protocol, Step, ToolChoice
from react_agent.settings import Settings
from react_agent.tools.context import TokenBudget

MAX_CONSECUTIVE_FORMAT_ERRORS = 3
MAX_IDENTICAL_TURNS = 3
_REPEAT_HINT = "You made this call before, with the same result. Try something else, or answer."


class Guards:
    def __init__(self, settings: Settings, parent_budget: TokenBudget | None = None) -> None:
        self._settings = settings
        self.deadline = time.monotonic() + (settings.max_seconds or math.inf)
        self.token_budget = TokenBudget(settings.max_total_tokens, parent_budget)
        self.final_step: Step | None = None  # the step that has the answer
        self.paused_step: Step | None = None  # the step that a resumed run starts in
        self._turn_count = self._format_error_count = self._identical_turn_count = 0
        self.unsupported = Unsupported()  # of the latest answer
        self._has_made_calls = self._has_rejected_answer = False
        self._turn_observations: list[Observation] = []
        self._call_counts: Counter[str] = Counter()
        self._fallback_answer = ""

    def restore(self, events: Sequence[Event], elapsed_seconds: float) -> None:
        """Count the `events` of a paused run as if they had just happened."""
        step = Step(Reply(""))
        for event in events:
            match event:
                case Reply():
                    step = Step(event)
                case Action():
                    step = replace(step, actions=(*step.actions, event))
                case Observation():
                    self.record_observation(step, event)
            if isinstance(event, Reply | Observation):
                self.token_budget.add_tokens(event.usage.total_tokens)
        self._has_made_calls = True
        self.deadline -= elapsed_seconds
        self.paused_step = step

    @property
    def should_stop(self) -> bool:
        has_too_many_errors = self._format_error_count >= MAX_CONSECUTIVE_FORMAT_ERRORS
        return has_too_many_errors or bool(self._describe_exhausted_budget())

    @property
    def tool_choice(self) -> ToolChoice:
        return ToolChoice(may_call=not self._is_last_turn)

    @property
    def _is_last_turn(self) -> bool:
        is_repeating = self._identical_turn_count >= MAX_IDENTICAL_TURNS
        return is_repeating or self._turn_count + 1 >= self._settings.max_turns

    def check_answer(self, step: Step, protocol: Protocol, transcript: Transcript) -> Step:
        """Turn a run's first unsupported answer into a problem, if turns remain to check it.

        It stands if the run ends before the next reply.
        """
        self.final_step = None if step.answer is None else step
        if step.answer is None or not protocol.checks_answers:
            return step
        self.unsupported = find_unsupported(step.answer, transcript.history, protocol)
        has_turns_left = not self._is_last_turn and self._turn_count + 2 < self._settings.max_turns
        if self._has_rejected_answer or not (self.unsupported.items and has_turns_left):
            return step
        problem = self.unsupported.correction
        return replace(
            step, answer=None, problem=problem, error="unsupported", cut_answer=step.answer
        )

    def record_step(self, step: Step) -> bool:
        """Record a parsed reply, and return whether it ends the run."""
        self.token_budget.add_tokens(step.reply.usage.total_tokens)
        self._has_made_calls |= bool(step.actions)
        self._fallback_answer = step.cut_answer or self._fallback_answer
        return step.answer is not None or self._is_last_turn or self.should_stop

    def record_observation(self, step: Step, observation: Observation) -> Observation:
        """Record one result of `step`. The last result of a repeated turn gains a hint."""
        if not (observation.error or observation.skip_reason):
            self._fallback_answer = observation.text
        self._turn_observations.append(observation)
        if len(self._turn_observations) < len(step.actions):
            return observation
        self._record_turn(step, self._turn_observations)
        self._turn_observations = []
        if self._identical_turn_count > 1:
            return replace(observation, note=f"{observation.note} {_REPEAT_HINT}".lstrip())
        return observation

    def build_finish(self) -> Finish:
        status, reason = self._get_status_and_reason()
        if (step := self.final_step) is None:
            return Finish(status, self._fallback_answer, reason, salvaged=True)
        return Finish(status, step.answer or "", reason, output=step.output)

    def _record_turn(self, step: Step, observations: list[Observation]) -> None:
        self._turn_count += 1
        if all(observation.error == "format" for observation in observations):
            self._format_error_count += 1
            self._identical_turn_count = 0
            return
        if observations[0].error == "unsupported":
            self._has_rejected_answer = True
            self._format_error_count = self._identical_turn_count = 0
            return
        # The result is part of the key: a dice roll, or a test after a fix, is not a repeat.
        keys = {
            f"{action.tool} {sorted(action.arguments.items())} {observation.text}"
            for action, observation in zip(step.actions, observations, strict=True)
        }
        self._call_counts.update(keys)
        self._format_error_count = 0
        self._identical_turn_count = min(self._call_counts[key] for key in keys)

    def _describe_exhausted_budget(self) -> str:
        if budget := self.token_budget.find_exhausted():
            return f"The budget of {budget.limit:,} tokens was spent (--max-total-tokens)."
        if time.monotonic() >= self.deadline:
            return f"The budget of {self._settings.max_seconds:g} s was spent (--max-seconds)."
        return ""

    def _get_status_and_reason(self) -> tuple[Status, str]:
        if self.final_step is None and (reason := self._describe_exhausted_budget()):
            return "budget", reason
        if self._format_error_count >= MAX_CONSECUTIVE_FORMAT_ERRORS:
            return "unreadable", "The model kept breaking the format. Try another model or mode."
        if self._identical_turn_count >= MAX_IDENTICAL_TURNS:
            return "max_turns", "The model kept repeating a call. Try rewording the question."
        # An answer counts as forced only if the limit ended the model's use of tools.
        if self._is_last_turn and (self._has_made_calls or self.final_step is None):
            max_turns = self._settings.max_turns
            return "max_turns", f"The limit of {max_turns} turns was reached (--max-turns)."
        return "answered", ""
