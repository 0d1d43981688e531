"""Run every question on every variant and log the scores, or score a log again."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from itertools import permutations, product
from pathlib import Path
from typing import Any, NamedTuple

from react_agent._version import __version__
from react_agent.agent import sync
from react_agent.errors import ModelError, ReactAgentError
from react_agent.evaluation import variants
from react_agent.evaluation.cases import Case
from react_agent.evaluation.log import (
    Row,
    RunKey,
    SampleRecord,
    deserialize_case,
    get_log_stem,
    read_log,
    read_rows,
    serialize_case,
)
from react_agent.evaluation.log.writer import (
    LogWriter,
    create_with_log_permissions,
    find_unused_path,
    open_log,
    select_resume_inputs,
)
from react_agent.evaluation.scorers import Judge, Scorer, calls, can_score_answer, describe_scorer
from react_agent.evaluation.summary import Summary, summarise
from react_agent.events import Event, Notice, Run, Sent
from react_agent.utils.fingerprint import compute_fingerprint
from react_agent.utils.progress import progress_listener, track_progress

# Consecutive errors that stop a variant, before and after its first scored run.
MAX_INITIAL_ERRORS, MAX_CONSECUTIVE_ERRORS = 3, 10


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    reused: int = 0  # how many of `done` come from a resumed log


class _Task(NamedTuple):
    case: Case
    column: str
    repeat: int

    @property
    def key(self) -> RunKey:
        return self.case.id, self.column, self.repeat


_ProgressQueue = asyncio.Queue[Progress | Notice | BaseException | None]


class Evaluation:
    """Iterate over it, or call `run` or `arun`. The same arguments resume an unfinished log.

    `agents` is a list, or a dict that names each one's column. "{digest}" in the name of `log`
    stands for a digest of the inputs. `inputs` holds anything else that affects the results,
    such as a database's version: a log resumes only if that is unchanged too.
    """

    def __init__(
        self,
        agents: variants.Agents,
        cases: Sequence[Case],
        log: str | Path,
        jobs: int = 1,
        *,
        repeats: int = 1,
        limit: int | None = None,
        scorer: Scorer | None = None,
        fresh: bool = False,
        inputs: Mapping[str, Any] | None = None,
    ) -> None:
        for name, value in {"jobs": jobs, "repeats": repeats, "limit": limit}.items():
            if value is not None and value < 1:
                raise ReactAgentError(f"{name} must be at least 1, got {value}.")
        self._agents, self._cases = variants.name_variants(agents), list(cases)[:limit]
        self._jobs, self._repeats, self._scorer, self._fresh = jobs, repeats, scorer, fresh
        self._validate_cases()
        self.log = Path(log)
        self.settings: dict[str, Any] = {  # The columns are known once the models are ready.
            "columns": [],
            "repeats": repeats,
            "scorer": describe_scorer(scorer),
            "questions": compute_fingerprint(
                [compute_fingerprint(serialize_case(item)) for item in cases]
            ),
            "inputs": {name: compute_fingerprint(value) for name, value in (inputs or {}).items()},
            "react_agent": __version__,
        }
        self.results: list[SampleRecord] = []
        self.reused = 0
        self.abandoned: dict[str, str] = {}  # the error, by column name
        self._error_counts: Counter[str] = Counter()
        self._has_answered: set[str] = set()

    def run(self) -> Summary:
        return sync.run_sync(self.arun)

    async def arun(self) -> Summary:
        """Raise ModelError if a variant was stopped and no run was scored."""
        async for _ in self:
            pass
        if self.abandoned and all(record.error for record in self.results):
            raise ModelError(next(iter(self.abandoned.values())))
        return summarise(self.settings, self.results)

    def __iter__(self) -> Iterator[Progress | Notice]:
        return sync.iterate_sync(self.__aiter__())

    async def __aiter__(self) -> AsyncGenerator[Progress | Notice]:
        async for notice in self._prepare_models():
            yield notice
        if len(self.abandoned) == len(self._agents):
            return  # Leave an existing log unchanged.
        tasks = {task.key: task for task in self._schedule_tasks()}
        digest = compute_fingerprint(select_resume_inputs(self.settings))
        self.log = self.log.with_name(self.log.name.replace("{digest}", digest[:6]))
        run_counts = Counter(task.column for task in tasks.values())
        self.settings["planned"] = len(tasks)
        self.settings["planned_runs"] = {name: run_counts[name] for name in self._agents}
        update_row = None if self._fresh else partial(self._rescore_row, tasks)
        async with open_log(self.log, self.settings, tasks, update_row) as log:
            self.results, self.reused = log.records, len(log.records)
            for record in self.results:
                tasks.pop(record.key, None)
            if log.backup:
                reason = "Leaving out runs past the limit" if self.reused else "Starting again"
                yield Notice(f"{reason}. The earlier log is now {log.backup.name}.")
            total = self.reused + len(tasks)
            yield Progress(self.reused, total, self.reused)
            # A server may reject tools with reasoning. Run native first, so all modes adapt.
            native = {name for name, item in self._agents.items() if item.protocol.mode == "native"}
            first_tasks = {t.column: t for t in reversed(tasks.values()) if t.column in native}
            other_tasks = [
                task for task in tasks.values() if task is not first_tasks.get(task.column)
            ]
            for batch in (list(first_tasks.values()), other_tasks):
                async with aclosing(self._run_tasks(batch, log, total)) as progress_queue:
                    async for item in progress_queue:
                        yield item

    def _validate_cases(self) -> None:
        """Reject a case that no run could pass, before any model call."""
        if self._cases and not any(self._schedule_tasks()):
            raise ReactAgentError(
                "The questions only check calls, and the bare model has no tools. "
                "Use the mode text or native."
            )
        agent_schemas = {
            n: t.schema for a in self._agents.values() for n, t in a.toolbox.tools.items()
        }
        has_tools = any(agent.protocol.mode != "bare" for agent in self._agents.values())
        case_ids = set()
        for case in self._cases:
            try:
                if case.id in case_ids:
                    raise ValueError("the id is used twice.")
                case_ids.add(case.id)
                if not (case.has_target or self._scorer):
                    raise ValueError("it has no answer and no expected_calls.")
                if case.expected_calls and has_tools and not case.rules:
                    calls.validate_expected_calls(case.expected_calls)
                    calls.validate_against_schemas(case, case.get_schemas(agent_schemas))
            except ValueError as error:
                raise ReactAgentError(f"Question {case.id} cannot be scored: {error}") from None

    async def _prepare_models(self) -> AsyncGenerator[Notice]:
        """Start the models, so that start-up time is not counted in the first run."""
        if self._repeats > 1 and not any(a.settings.temperature for a in self._agents.values()):
            yield Notice("At temperature 0, repeats will hardly differ. Consider raising it.")
        self.abandoned.clear()
        self._error_counts.clear()
        for name, agent in self._agents.items():
            # A case with its own tools has its own opening, and never sends the agent's.
            first_agent = variants.configure_agent(agent, self._cases[0]) if self._cases else agent
            try:
                async for notice in agent.model.prepare(first_agent.protocol.opening):
                    yield notice
            except ModelError as error:
                self.abandoned[name] = str(error)
        self.settings["columns"] = [
            await variants.describe_variant(*item) for item in self._agents.items()
        ]

    def _schedule_tasks(self) -> Iterator[_Task]:
        """Rotate the order of the variants, so that caching and drift favour none.

        The bare model skips the cases that only check calls.
        """
        names = list(self._agents)
        rotations = (names[i:] + names[:i] for i in range(len(names)))
        orders = list(permutations(names) if len(names) <= 3 else rotations)
        for repeat, (index, case) in product(range(self._repeats), enumerate(self._cases)):
            for name in orders[(index + repeat) % len(orders)]:
                is_bare = self._agents[name].protocol.mode == "bare"
                if not is_bare or can_score_answer(case, self._scorer):
                    yield _Task(case, name, repeat + 1)

    async def _run_tasks(
        self, tasks: list[_Task], log: LogWriter, total: int
    ) -> AsyncGenerator[Progress | Notice]:
        # The bounded queue pauses the workers when the caller stops iterating.
        pending, progress_queue = iter(tasks), _ProgressQueue(1)

        async def run_worker() -> None:
            try:
                for task in pending:
                    if task.column not in self.abandoned:
                        log.append(await self._run_task(task, progress_queue))
                        await progress_queue.put(Progress(len(log.records), total, self.reused))
            except Exception as error:
                await progress_queue.put(error)
            await progress_queue.put(None)

        workers = [asyncio.create_task(run_worker()) for _ in tasks[: self._jobs]]
        try:
            for _ in workers:
                while (item := await progress_queue.get()) is not None:
                    if isinstance(item, BaseException):
                        raise item
                    yield item
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _run_task(self, task: _Task, progress_queue: _ProgressQueue) -> Row:
        events: list[Event] = []
        async with aclosing(variants.stream_case(task.case, self._agents[task.column])) as stream:
            async for event in stream:
                if isinstance(event, Notice):
                    await progress_queue.put(event)
                if not isinstance(event, Sent):  # The header has the prompt, once.
                    events.append(event)
        column = self._get_column(task.column)
        run = Run(tuple(events))
        outcome = await variants.compute_outcome(task.case, run, column, self._scorer)
        self._record_error(task.column, outcome["error"])
        variant = {"column": task.column, "model": column["model"], "mode": column["mode"]}
        return (
            serialize_case(task.case)
            | variant
            | {"repeat": task.repeat}
            | outcome
            | variants.serialize_run(run)
        )

    async def _rescore_row(
        self, tasks: Mapping[RunKey, _Task], row: Row, log_settings: dict[str, Any]
    ) -> Row | None:
        """Return a logged row with a current score, or None if the run itself failed."""
        # No version covers the modules and data that a user's scorer reads, so it always runs.
        is_versioned = self._scorer is None or isinstance(self._scorer, Judge)
        if is_versioned and log_settings["scorer"] == self.settings["scorer"] and not row["error"]:
            return row
        if variants.find_outage(run := Run.from_events(row["events"])):
            return None
        case, name, _ = tasks[row["id"], row["column"], row["repeat"]]
        return row | await variants.compute_outcome(case, run, self._get_column(name), self._scorer)

    def _get_column(self, name: str) -> dict[str, Any]:
        columns: list[dict[str, Any]] = self.settings["columns"]
        return next(column for column in columns if column["name"] == name)

    def _record_error(self, name: str, error: str) -> None:
        self._error_counts[name] = self._error_counts[name] + 1 if error else 0
        if not error:
            self._has_answered.add(name)
        if self._error_counts[name] >= (
            MAX_CONSECUTIVE_ERRORS if name in self._has_answered else MAX_INITIAL_ERRORS
        ):
            self.abandoned[name] = error


def rescore(log: str | Path, scorer: Scorer | None = None) -> Path:
    """Write a new log beside `log`, and return its path. With no scorer, today's rules apply."""
    return sync.run_sync(lambda: arescore(log, scorer))


async def arescore(log: str | Path, scorer: Scorer | None = None) -> Path:
    header, records = read_log(log := Path(log))
    settings = header["settings"] | {"scorer": describe_scorer(scorer)}
    columns = {column["name"]: column for column in settings["columns"]}
    output_path = find_unused_path(log.with_name(f"{get_log_stem(log)}-rescored.log.jsonl"))
    create_with_log_permissions(output_path, [log])
    error_count = 0  # consecutive scorer errors
    try:
        async with open_log(output_path, settings) as writer:
            for row in read_rows(track_progress(records, "Scoring again", "runs")):
                case, run = deserialize_case(row), Run.from_events(row["events"])
                if not (case.has_target or scorer):
                    raise ReactAgentError(f"Question {case.id} has no answer. Give --scorer.")
                column = columns[row["column"]]
                with progress_listener.set(None):  # A judge's reports would replace the count.
                    outcome = await variants.compute_outcome(case, run, column, scorer)
                writer.append(row | outcome)
                if not variants.find_outage(run):
                    error_count = error_count + 1 if outcome["error"] else 0
                if error_count >= MAX_CONSECUTIVE_ERRORS:
                    raise ReactAgentError(outcome["error"])
    except BaseException:
        output_path.unlink()  # A partial log would look like an evaluation of fewer questions.
        raise
    return output_path
