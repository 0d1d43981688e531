"""Score a run's tool calls against the expected calls, and classify the failure."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from react_agent.evaluation.cases import Case, Schemas, Score
from react_agent.evaluation.scorers import patterns
from react_agent.events import Action, Observation, Reply, Run

_Call = dict[str, Any]
_Attempt = tuple[Action, Observation]
ANY_CALL = [{"tool": "*"}]  # what BFCL's relevance set expects
_CORRECT = Score(correct=True, needless_calls=0)
# Keywords that can declare arguments outside `properties`.
_MORE_PROPERTIES = frozenset({"patternProperties", "allOf", "anyOf", "oneOf", "$ref"})


def validate_expected_calls(calls: Any) -> None:
    """Raise ValueError unless `calls` is a well-formed value of `expected_calls`."""
    usage = 'expected_calls must look like [{"tool": "name", "arguments": {...}}].'
    if not isinstance(calls, list | tuple) or not all(isinstance(call, dict) for call in calls):
        raise ValueError(usage)
    for call in calls:
        for key in sorted(call.keys() - {"tool", "arguments", "optional"}):
            raise ValueError(f"a call has no {key!r}: {usage}")
        values = call.get("tool"), call.get("arguments", {}), call.get("optional", False)
        if tuple(map(type, values)) != (str, dict, bool):
            raise ValueError(usage)
        for pattern in call.get("arguments", {}).values():
            patterns.validate_pattern(pattern)


def validate_against_schemas(case: Case, schemas: Schemas) -> None:
    """Raise ValueError if `case` expects a tool, argument or value that `schemas` rule out."""
    for call in () if case.rules else case.expected_calls or ():
        if (schema := schemas.get(call["tool"])) is None:
            names = ", ".join(schemas) or "none"
            raise ValueError(f"there is no tool {call['tool']!r} (the tools are: {names}).")
        properties = schema.get("properties", {})
        allows_extra = schema.get("additionalProperties", False) is not False  # {} allows any
        is_open = allows_extra or not _MORE_PROPERTIES.isdisjoint(schema)
        for name, pattern in call.get("arguments", {}).items():
            if properties and name not in properties and not is_open:
                raise ValueError(f"{call['tool']} takes {', '.join(properties)}, not {name!r}.")
            if isinstance(part := properties.get(name), dict):
                _validate_strings(
                    f"{call['tool']}'s {name}", patterns.list_alternatives(pattern), part
                )


def _validate_strings(argument: str, options: list[Any], schema: dict[str, Any]) -> None:
    for text in (option for option in options if isinstance(option, str)):
        if text not in schema.get("enum", [text]):
            raise ValueError(f"{argument} is one of {schema['enum']}, not {text!r}.")
        if schema.get("type") in ("number", "integer", "boolean"):
            raise ValueError(
                f"{argument} is not a string. Write {text!r} as a plain {schema['type']}."
            )


def score_calls(
    case: Case, run: Run, schemas: Schemas, read_only_tools: Collection[str] = ()
) -> Score:
    """Score the calls of `run`, which may come in any order and over any number of turns.

    Every required call must be made, and every write must be expected. Other calls are cost.
    """
    expected = sorted(case.expected_calls or (), key=lambda call: call.get("optional", False))
    if not (attempts := _pair_observations(run)):
        return replace(_score_no_calls(case, run), needless_calls=0)
    if expected == ANY_CALL:
        return _CORRECT

    def find_mismatches(call: _Call, action: Action) -> list[Score]:
        return _find_mismatches(
            call, action, schemas.get(action.tool, {}), uses_bfcl_rules=case.rules == "bfcl"
        )

    actions = [action for action, _ in attempts]
    # An invalid call was not executed, and a later turn may correct it, if there is one.
    valid = [
        i for i, a in enumerate(actions) if not (a.problem and case.tools is None and expected)
    ]
    candidates = [
        [i for i in valid if actions[i].tool == c["tool"] and not find_mismatches(c, actions[i])]
        for c in expected
    ]
    fitting = set().union(*candidates)
    writes = [
        i
        for i in valid
        if not expected  # An empty list forbids every call.
        or not (actions[i].tool in read_only_tools or _is_ineffective(attempts, i, fitting))
    ]
    # If one matching covers the required calls and another covers the writes, then a single
    # matching covers both (the Mendelsohn-Dulmage theorem).
    unmatched = [expected[index] for index in _find_unmatched(candidates)]
    calls_by_write = [[j for j, fits in enumerate(candidates) if i in fits] for i in writes]
    unexpected = [actions[writes[index]] for index in _find_unmatched(calls_by_write)]
    missing = [call for call in unmatched if not call.get("optional")]
    # Only these can have been meant as a missing call.
    substitutes = unexpected + [action for i, action in enumerate(actions) if i not in fitting]
    near_misses = [
        mismatches
        for call in unmatched
        for action in (unexpected if call.get("optional") else substitutes)
        if action.tool == call["tool"] and (mismatches := find_mismatches(call, action))
    ]
    if near_misses:
        score = min(near_misses, key=len)[0]
    elif missing:
        score = _score_missing_call(missing[0], substitutes, read_only_tools)
    elif unexpected:
        score = _score_extra_call(case, unexpected[0])
    else:
        score = _CORRECT
    matched_count = len(expected) - len(unmatched)
    return replace(score, needless_calls=len(valid) - matched_count - len(unexpected))


def _pair_observations(run: Run) -> list[_Attempt]:
    """Return each action with its observation, which is empty if the run ended before it."""
    actions, observations, unanswered = list[Action](), {}, deque[int]()
    for event in run.events:
        if isinstance(event, Reply):
            unanswered.clear()
        elif isinstance(event, Action):
            unanswered.append(len(actions))
            actions.append(event)
        elif isinstance(event, Observation) and unanswered:
            observations[unanswered.popleft()] = event
    return [(action, observations.get(i, Observation(""))) for i, action in enumerate(actions)]


def _is_ineffective(attempts: list[_Attempt], index: int, fitting: set[int]) -> bool:
    """Whether the write at `index` changed nothing, and is not held against the run.

    `fitting` holds the indexes of the attempts that fit an expected call.
    """
    action, observation = attempts[index]
    if observation.error in ("tool", "unavailable"):  # The run must go on to an expected call.
        return index <= max(fitting, default=-1)
    if observation.error == "refused":  # With --yes the first request would have run, once.
        return any(
            (a.tool, a.arguments) == (action.tool, action.arguments) for a, _ in attempts[:index]
        )
    return observation.skip_reason == "duplicate"


def _score_missing_call(
    call: _Call, substitutes: list[Action], read_only_tools: Collection[str]
) -> Score:
    for action in substitutes:
        # A read may prepare a write, so it is not taken for the wrong choice of tool.
        if action.tool not in read_only_tools or call["tool"] in read_only_tools:
            detail = f"It called {action.tool}, not {call['tool']}."
            return Score(failure="wrong tool", detail=detail)
    return Score(failure="missing call", detail=f"It did not call {_format_call(call)}.")


def _score_extra_call(case: Case, action: Action) -> Score:
    call = _format_call({"tool": action.tool, "arguments": action.arguments})
    detail = f"It should not have called {call}."
    if case.expected_calls and not case.rules:
        detail = f"It made an extra call to {call}, a tool that is not marked read_only."
    return Score(failure="extra call", detail=detail)


def _score_no_calls(case: Case, run: Run) -> Score:
    required = [call for call in case.expected_calls or () if not call.get("optional")]
    format_errors = [
        observation.text for observation in run.only(Observation) if observation.error == "format"
    ]
    # BFCL takes a reply that it cannot read for one with no call.
    if not required and (case.rules == "bfcl" or not format_errors or run.status == "answered"):
        return _CORRECT
    if format_errors:
        return Score(failure="unreadable", detail=format_errors[0])
    return Score(failure="no call", detail=f"It did not call {_format_call(required[0])}.")


def _find_mismatches(
    call: _Call, action: Action, schema: dict[str, Any], uses_bfcl_rules: bool
) -> list[Score]:
    """Return a failed Score for each argument of `action` that does not match `call`."""
    actual, properties = action.arguments, schema.get("properties", {})
    if action.problem and not actual and call.get("arguments"):
        return [Score(failure="unreadable", detail=action.problem)]
    expected = call.get("arguments", {name: {patterns.ANY: True} for name in actual})
    mismatches = []
    for name in dict.fromkeys([*expected, *actual]):
        part = properties[name] if isinstance(properties.get(name), dict) else {}
        # Passing an argument's default is equivalent to omitting it.
        default = [part["default"]] if "default" in part and not uses_bfcl_rules else []
        pattern = expected.get(name, {patterns.ONE_OF: default})
        if name not in actual:
            if not patterns.is_optional(pattern) and not any(
                patterns.match_pattern(value, pattern) for value in default
            ):
                detail = (
                    f"{action.tool} got no {name}. Expected {patterns.format_pattern(pattern)}."
                )
                mismatches.append(Score(failure="missing argument", detail=detail))
            continue
        if patterns.is_optional(pattern):
            pattern = {patterns.OPTIONAL: {patterns.ONE_OF: [pattern, *default]}}
        value = actual[name]
        if not (
            patterns.match_bfcl_argument(value, pattern, part)
            if uses_bfcl_rules
            else patterns.match_pattern(value, pattern)
        ):
            got = f"{action.tool} got {name}={patterns.format_pattern(value)}."
            detail = f"{got} Expected {patterns.format_pattern(pattern)}."
            mismatches.append(Score(failure="wrong argument", detail=detail))
    if action.problem and not mismatches and not uses_bfcl_rules:
        mismatches.append(Score(failure="wrong argument", detail=action.problem))
    return mismatches


def _find_unmatched(candidates: Sequence[Sequence[int]]) -> list[int]:
    """Return the indexes of `candidates` that a maximum bipartite matching leaves out.

    `candidates` lists the possible partners of each index. An earlier index has priority.
    """
    paired: dict[int, int] = {}

    def augment(index: int, visited: set[int]) -> bool:
        for partner in sorted(candidates[index], key=paired.__contains__):
            if partner not in visited:
                visited.add(partner)
                if partner not in paired or augment(paired[partner], visited):
                    paired[partner] = index
                    return True
        return False

    return [index for index in range(len(candidates)) if not augment(index, set())]


def _format_call(call: _Call) -> str:
    arguments = call.get("arguments", {}).items()
    return f"{call['tool']}({', '.join(f'{k}={patterns.format_pattern(v)}' for k, v in arguments)})"
