import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from react_agent.cli import evaluation_output as output
from react_agent.cli import options as shared
from react_agent.cli.config import RunConfig, pass_config
from react_agent.display import console
from react_agent.display.progress import show_progress
from react_agent.settings import MODES, CommonConfig, EndpointLayer

if TYPE_CHECKING:
    from react_agent.evaluation import Scorer, Summary

MAX_JOBS, MAX_REPEATS = 256, 1000
FAIL_UNDER_EXIT_CODE = 4
_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
_result_options = shared.combine_options(
    click.option("--scorer", type=_INPUT, help="Score answers with this file's score(case, run)."),
    click.option("--judge", metavar="MODEL", help="Let this model accept paraphrases."),
    click.option("--judge-base-url", metavar="URL", help="The judge's server, if it differs."),
    click.option(
        "--fail-under",
        type=click.FloatRange(0, 1),
        metavar="FRACTION",
        help=f"Exit with {FAIL_UNDER_EXIT_CODE} if an accuracy is below this, such as 0.9.",
    ),
    click.option("--report", type=_OUTPUT, help="Where to write the HTML report."),
    click.option("--csv", type=_OUTPUT, help="Also write a line for each run to this file."),
    click.option("--details", is_flag=True, help="Print every measure, pair and mistake."),
    shared.json_option,
)
_run_options = shared.combine_options(
    click.option("-m", "--model", "models", multiple=True, help=f"{shared.MODEL_HELP} Repeatable."),
    click.option("--variants", type=_INPUT, help="A TOML file of named columns to compare."),
    click.option("--out", type=_OUTPUT, help="The log; the same command resumes it if unfinished."),
    click.option("--fresh", is_flag=True, help="Start again rather than resume."),
    click.option(
        "--repeat", type=click.IntRange(1, MAX_REPEATS), default=1, help="Runs of each question."
    ),
    click.option("-j", "--jobs", type=click.IntRange(1, MAX_JOBS), default=1, help="Runs at once."),
    click.option("--limit", type=click.IntRange(1), help="Ask only the first N questions."),
    _result_options,
    shared.server_options,
    shared.loop_options,
    shared.budget_options,
    shared.tool_options,
    shared.prompt_options,
)


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(output.OutputConfig):
    """The flags of `eval`, `compare` and `report` that are not part of RunConfig."""

    scorer: Path | None
    judge: str | None
    judge_base_url: str | None
    fail_under: float | None
    models: tuple[str, ...] = ()
    variants: Path | None = None
    fresh: bool = False
    repeat: int = 1
    jobs: int = 1
    limit: int | None = None

    def __post_init__(self) -> None:
        if math.isnan(self.fail_under or 0):
            raise click.UsageError("--fail-under must be between 0 and 1, got nan.")
        if self.scorer and self.judge:
            raise click.UsageError("Give --scorer or --judge, not both.")
        if self.judge_base_url and not self.judge:
            raise click.UsageError("--judge-base-url needs --judge.")


@click.command("eval")
@click.argument("file", type=_INPUT)
@shared.mode_option
@_run_options
@pass_config
def eval_command(file: Path, config: RunConfig, **flags: Any) -> int:
    """Score one mode on a file of questions.

    FILE is JSONL, JSON, CSV or TSV. Each row has "question", with "answer", "expected_calls" or
    both, and optionally "id", "aliases", "set" and "tools". BFCL's files work as they are.
    """
    options = EvaluationOptions(**flags)
    return _run_evaluation(file, config, (), options, with_report=bool(options.variants))


@click.command("compare")
@click.argument("file", type=_INPUT, required=False)
@click.option(
    "--mode",
    "modes",
    type=click.Choice([*MODES, "bare"]),
    multiple=True,
    help="Compare only these modes. Repeatable.",
)
@_run_options
@pass_config
def compare_command(
    file: Path | None, modes: tuple[str, ...], config: RunConfig, **flags: Any
) -> int:
    """Compare text, native and the bare model, or your own variants, on the same questions.

    FILE is as for eval. Without it, the bundled questions are asked.
    """
    from react_agent.evaluation.datasets import BUNDLED

    options = EvaluationOptions(**flags)
    modes = modes or (() if options.variants else (*MODES, "bare"))
    return _run_evaluation(file or BUNDLED, config, modes, options, with_report=True)


@click.command("report")
@click.argument("logs", type=_INPUT, nargs=-1, required=True)
@click.option(
    "--rescore", "should_rescore", is_flag=True, help="Score the logged runs again, into a new log."
)
@_result_options
def report_command(logs: tuple[Path, ...], should_rescore: bool, **flags: Any) -> int:
    """Show the verdict and write the HTML report from one log, or several side by side.

    --scorer and --judge imply --rescore. The model under test is never called.
    """
    from react_agent.evaluation import read_log, rescore, summarise

    options = EvaluationOptions(**flags)
    output.validate_output_paths(options)
    paths, scorer = list(dict.fromkeys(logs)), _build_scorer(options, RunConfig())
    if scorer or should_rescore:
        with shared.redirect_stray_output(), show_progress("Reading the logs"):
            paths = [rescore(log, scorer) for log in paths]
        console.print_message(f"Scored again: {', '.join(map(str, paths))}")
    with show_progress("Reading the logs"):
        header, results = read_log(*paths)
    summary = summarise(header["settings"], results)
    output.print_summary(summary, results, options)
    output.write_outputs(paths, options, with_report=True)
    if errors := [record.error for record in results if record.error]:
        console.print_error(f"{len(errors):,} failed. First: {errors[0]}", label="Note")
    if summary.unscored and (scorer or options.fail_under is not None):
        return 1
    return _check_accuracy(summary, options.fail_under)


def _run_evaluation(
    file: Path,
    config: RunConfig,
    modes: Sequence[str | None],
    options: EvaluationOptions,
    with_report: bool,
) -> int:
    from react_agent.cli.variants import build_variant_agents
    from react_agent.evaluation import Evaluation, read_questions, summarise

    output.validate_output_paths(options)
    cases = read_questions(file, own_scorer=bool(options.scorer))
    scorer = _build_scorer(options, config)
    configs = [
        config.update(model=model, mode=mode)
        for model in dict.fromkeys(options.models or [None])
        for mode in dict.fromkeys(modes or [None])
    ]
    agents, inputs = build_variant_agents(configs, options.variants)
    evaluation = Evaluation(
        agents,
        cases,
        options.out or f"{file.stem}-{{digest}}.log.jsonl",
        options.jobs,
        repeats=options.repeat,
        limit=options.limit,
        scorer=scorer,
        fresh=options.fresh,
        inputs={"tools": inputs},
    )
    try:
        with shared.redirect_stray_output():
            output.run_with_progress(evaluation)
    except KeyboardInterrupt:
        command = "Without --fresh, the same" if options.fresh else "The same"
        console.print_message(f"Interrupted. {command} command resumes the evaluation.")
        return 130
    summary = summarise(evaluation.settings, evaluation.results)
    errors = [result.error for result in evaluation.results if result.error]
    if len(errors) < len(evaluation.results):
        output.print_summary(summary, evaluation.results, options)
        console.print_message(f"Log: {evaluation.log}")
        output.write_outputs([evaluation.log], options, with_report)
    for reason in dict.fromkeys(evaluation.abandoned.values()):
        stopped = [name for name, cause in evaluation.abandoned.items() if cause == reason]
        console.print_error(f"Stopped {', '.join(stopped)}: {reason}")
    if errors and not evaluation.abandoned:
        console.print_error(
            f"{len(errors)} failed; the same command retries them. First: {errors[0]}"
        )
    return 1 if errors or evaluation.abandoned else _check_accuracy(summary, options.fail_under)


def _build_scorer(options: EvaluationOptions, config: RunConfig) -> Scorer | None:
    from react_agent.cli.variants import build_model
    from react_agent.evaluation import Judge, load_scorer

    if options.judge:
        judge_config = RunConfig().update(
            base_url=config.get_values(CommonConfig).get("base_url"), temperature=0
        )
        return Judge(
            build_model(judge_config, EndpointLayer(options.judge, options.judge_base_url))
        )
    with shared.redirect_stray_output():
        return load_scorer(options.scorer) if options.scorer else None


def _check_accuracy(summary: Summary, threshold: float | None) -> int:
    failing = summary.below(threshold or 0)
    for metrics in failing:
        scored = f"{metrics.name} scored {metrics.accuracy or 0:.1%}"
        console.print_error(f"{scored}, which is under {threshold:.1%}.", label="Failed")
    return FAIL_UNDER_EXIT_CODE if failing else 0
