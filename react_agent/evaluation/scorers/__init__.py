"""Score a run: its calls by the rules, then its answer by the rules, a judge or a function."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any, cast

from react_agent.agent.agent import Agent
from react_agent.errors import ReactAgentError
from react_agent.evaluation.cases import Case, Score
from react_agent.evaluation.scorers.answers import RULES_VERSION, is_number, score
from react_agent.evaluation.scorers.calls import score_calls
from react_agent.events import Action, Run
from react_agent.models import Model
from react_agent.utils.fingerprint import compute_fingerprint
from react_agent.utils.paths import read_prompt_file
from react_agent.utils.text import shorten_text
from react_agent.utils.threads import run_on_caller_thread

Scorer = Callable[[Case, Run], Score | bool | Awaitable[Score | bool]]
_MAX_JUDGED_CHARACTERS = 8000
_VERDICT = re.compile(r"\W*(?:verdict\W*)?(same|different)\W*", re.IGNORECASE)


class ScoringError(Exception):
    """The scorer returned no verdict. The run is logged as not scored."""


def rules(case: Case, run: Run) -> Score:
    """The built-in scorer of answers."""
    return score(run.answer, case.accepted, case.question) if case.answer else Score(correct=True)


def can_score_answer(case: Case, scorer: Scorer | None) -> bool:
    """Whether the answer to `case` is scored, and not only its calls."""
    needs_answer = scorer in (None, rules) or getattr(scorer, "needs_expected_answer", False)
    return bool(case.answer) or not needs_answer


async def score_run(case: Case, run: Run, column: dict[str, Any], scorer: Scorer | None) -> Score:
    """Score the calls, then the answer: both must be correct. `column` is from the log header."""
    is_answer_scored = can_score_answer(case, scorer)
    scorer = scorer if is_answer_scored else None
    # A salvaged tool result is not the model's answer, even if it holds the right words.
    has_answer = bool(run.answer) and not run.finish.salvaged
    stopped_at_call = case.tools is not None and bool(run.only(Action))
    if case.answer and not has_answer:
        answer_score = Score(False, False, 0.0, "no answer", run.finish.reason)
    elif scorer and not (has_answer or stopped_at_call):
        answer_score = Score(failure="no answer", detail=run.finish.reason)
    else:
        answer_score = rules(case, run)
    # The bare model has no tools, so only its answer counts.
    if case.expected_calls is None or (column["mode"] == "bare" and is_answer_scored):
        call_score = Score(True)
    else:
        schemas = case.get_schemas(column.get("schemas", {}))
        read_only_tools = case.get_read_only_tools(column.get("read_only_tools", ()))
        call_score = score_calls(case, run, schemas, read_only_tools)
    if not call_score.correct:
        verdict = call_score
    elif scorer and answer_score.failure != "no answer":
        verdict = await _call_scorer(scorer, case, run)
    else:
        verdict = answer_score
    failure = "" if verdict.correct else verdict.failure or "wrong answer"
    return replace(
        answer_score,
        correct=verdict.correct,
        failure=failure,
        detail=verdict.detail,
        needless_calls=call_score.needless_calls,
    )


async def _call_scorer(scorer: Scorer, case: Case, run: Run) -> Score:
    try:
        verdict = await run_on_caller_thread(scorer, case, run)
    except ScoringError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {shorten_text(str(error))}"
        raise ScoringError(f"The scorer failed on question {case.id} ({cause}).") from error
    if isinstance(verdict, Score):
        return Score(bool(verdict.correct), None, None, str(verdict.failure), str(verdict.detail))
    if verdict not in (True, False):
        raise ScoringError(f"The scorer gave {shorten_text(repr(verdict), 40)}, not True or False.")
    return Score(bool(verdict))


def load_scorer(file: str | Path) -> Scorer:
    """Return the function `score(case, run)` of a Python file."""
    from react_agent.tools.functions import load_module

    function: Any = getattr(load_module(file), "score", None)
    try:
        inspect.signature(function).bind("case", "run")
    except TypeError:
        raise ReactAgentError(f"{file} has no function score(case, run). Add one.") from None
    return cast("Scorer", function)


def describe_scorer(scorer: Scorer | None) -> dict[str, str]:
    """Return the name and version to log. A function's version is its code's fingerprint."""
    if scorer is None:
        return {"name": "rules", "version": RULES_VERSION}
    name = getattr(scorer, "__name__", type(scorer).__name__)
    if inspect.isfunction(scorer):
        name = f"{Path(scorer.__code__.co_filename).name}:{name}"
    version = getattr(scorer, "version", None) or fingerprint_function(scorer)
    return {"name": name, "version": f"{version}, rules {RULES_VERSION}"}


def fingerprint_function(function: Any) -> str:
    """Fingerprint the file that defines `function` or, with no file, its bytecode."""
    while hasattr(function := inspect.unwrap(function), "func"):  # through a partial
        function = function.func
    definition = function if inspect.isroutine(function) else type(function)
    code = getattr(definition, "__code__", None)
    source = code.co_code + repr([code.co_consts, code.co_names]).encode() if code else b""
    with suppress(OSError, TypeError):
        source = Path(inspect.getfile(definition)).read_bytes()
    return compute_fingerprint(source)


class Judge:
    """A scorer that asks a model about answers that the rules reject, except numbers."""

    needs_expected_answer = True  # Rows with only expected_calls are not judged.

    def __init__(self, model: str | Model, base_url: str | None = None) -> None:
        self._agent = Agent(model, base_url, tools=[], mode="bare", temperature=0)
        self._prompt = read_prompt_file("judge.txt")
        self.__name__ = f"judge {self._agent.model.name} {self._agent.model.endpoint}".strip()
        self.version = compute_fingerprint(self._prompt.encode())

    async def __call__(self, case: Case, run: Run) -> Score:
        rule_score = rules(case, run)
        if rule_score.correct or all(map(is_number, case.accepted)):
            return rule_score
        if len(run.answer) > _MAX_JUDGED_CHARACTERS:
            return Score(
                detail=f"An answer over {_MAX_JUDGED_CHARACTERS:,} characters is not judged."
            )
        # As one line of JSON, the answer cannot close its quotes or start a line of its own.
        record = {
            "question": shorten_text(case.question, _MAX_JUDGED_CHARACTERS),
            "references": case.accepted,
            "answer": run.answer,
        }
        line = json.dumps(record, ensure_ascii=False)
        line = re.sub("[<\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)
        judge_run = await self._agent.arun(Template(self._prompt).substitute(record=line))
        if judge_run.status == "error":
            raise ScoringError(f"The judge failed: {judge_run.finish.reason}")
        lines = judge_run.answer.splitlines()
        verdicts = {match[1].lower() for line in lines if (match := _VERDICT.fullmatch(line))}
        if len(verdicts) != 1:
            excerpt = shorten_text(judge_run.answer, 60)
            raise ScoringError(f"The judge gave no verdict ({excerpt!r}). Try a stronger model.")
        is_same = verdicts == {"same"}
        return Score(is_same, detail=f"The judge {'accepted' if is_same else 'rejected'} it.")
