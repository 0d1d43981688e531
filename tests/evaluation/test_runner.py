import asyncio
import json
import stat
import threading
from pathlib import Path

import pytest

from react_agent import Agent, ReactAgentError
from react_agent.errors import ToolUnavailableError
from react_agent.evaluation import (
    Case,
    Evaluation,
    Progress,
    read_log,
    read_rows,
    rescore,
    summarise,
    write_report,
)
from react_agent.events import Notice
from react_agent.models import Scripted
from react_agent.utils.progress import progress_listener, report_progress
from tests.support.mock_server import ModelServer, build_error_response, make_call

CASES = [Case(str(n), f"Say {n}.", "yes") for n in range(4)]


@pytest.fixture
def make_agent(model):
    model.script = ["Yes."]
    return lambda **options: Agent("m", model.base_url, **{"tools": []} | options)


def interrupt_evaluation(evaluation, after=1):
    """Leave an unfinished log."""
    for progress in (running := iter(evaluation)):
        if progress.done >= after:
            running.close()


def test_finished_log_is_backed_up_and_rerun(make_agent, model):
    assert Evaluation([make_agent()], CASES, "log.jsonl").run().overall[0].right == 4
    before, model.script = Path("log.jsonl").read_bytes(), ["No."]
    assert Evaluation([make_agent()], CASES, "log.jsonl").run().overall[0].right == 0
    assert Path("log-1.jsonl").read_bytes() == before


def test_resume_runs_only_missing_cases_and_keeps_permissions(make_agent, model):
    Evaluation([make_agent()], CASES, "log.jsonl", limit=1).run()
    Path("log.jsonl").chmod(0o600)
    assert next(iter(Evaluation([make_agent()], CASES, "log.jsonl"))) == Progress(1, 4, reused=1)
    Evaluation([make_agent()], CASES, "log.jsonl").run()
    assert (len(model.requests), len(read_log("log.jsonl")[1])) == (4, 4)
    Evaluation([make_agent()], CASES, "log.jsonl", fresh=True).run()
    assert {stat.S_IMODE(log.stat().st_mode) for log in Path().iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("change", "input_name"),
    [
        ({"cases": [*CASES, Case("9", "Another?", "yes")]}, "questions"),
        ({"repeats": 2}, "repeats"),
        ({"scorer": lambda case, run: True}, "scorer"),
        ({"inputs": {"database": 2}}, "database"),
        ({"agent": {"instructions": "Be brief."}}, "instructions"),
        ({"agent": {"seed": 1}}, "seed"),
        ({"served": "other.gguf"}, "served_model"),
    ],
)
def test_resume_with_changed_inputs_is_rejected(make_agent, model, change, input_name):
    model.pages["/v1/models"] = {"data": [{"id": "first.gguf", "created": 1}]}
    interrupt_evaluation(Evaluation([make_agent()], CASES, "log.jsonl"))
    before, change = Path("log.jsonl").read_bytes(), dict(change)
    model.pages["/v1/models"] = {"data": [{"id": change.pop("served", "first.gguf"), "created": 2}]}
    agents, cases = [make_agent(**change.pop("agent", {}))], change.pop("cases", CASES)
    with pytest.raises(ReactAgentError, match=rf"other inputs \({input_name}[,)]"):
        Evaluation(agents, cases, "log.jsonl", **change).run()
    assert Path("log.jsonl").read_bytes() == before
    assert Evaluation(agents, cases, "log.jsonl", fresh=True, **change).run().overall[0].right


@pytest.mark.parametrize("change", ["nothing", "functions", "import", "--yes", "--workdir"])
def test_command_resumes_only_with_same_inputs(cli, model, change):
    Path("q.csv").write_text("question,answer\na,yes\nb,yes")
    Path("prices.py").write_text("PRICE = 1")
    Path("desk.py").write_text("import prices\ndef price():\n    return prices.PRICE")
    command = ["eval", "q.csv", "--functions", "desk.py"]
    cli(*command, "--limit", "1")
    if file := {"functions": "desk.py", "import": "prices.py"}.get(change):
        Path(file).write_text(Path(file).read_text() + " + 1")
    flags = {"--yes": ["--yes"], "--workdir": ["--workdir", ".."]}.get(change, [])
    stderr = cli(*command, *flags).stderr
    resumed = change == "nothing"
    assert ("1 of 2 rows reused" in stderr, len(model.requests)) == (resumed, 2 if resumed else 3)


def test_agents_with_same_mode_get_numbered_columns(make_agent, closing):
    other_server_agent = Agent("m", closing(ModelServer("No.")).base_url, tools=[])
    agents = [make_agent(), make_agent(instructions="Be brief."), other_server_agent]
    overall = Evaluation(agents, CASES, "log.jsonl").run().overall
    assert [(m.name, m.right, m.runs) for m in overall] == [
        ("text (1)", 4, 4),
        ("text (2)", 4, 4),
        ("text (3)", 0, 4),
    ]


def test_repeats_are_logged_separately_and_counted_once(make_agent, model):
    model.script = ["Yes."] * 8 + ["No."]
    evaluation = Evaluation({"mine": make_agent()}, CASES, "log.jsonl", repeats=3)
    (metrics,) = evaluation.run().overall
    assert (metrics.name, metrics.questions, metrics.runs, metrics.right) == ("mine", 4, 12, 8)
    assert {result.repeat for result in evaluation.results if not result.correct} == {3}


def test_bare_model_skips_cases_that_only_check_calls(make_agent, model):
    def ping():
        return "pong"

    cases = [
        Case("calls", "Ping.", expected_calls=[{"tool": "ping"}]),
        Case("no calls", "Thanks.", expected_calls=[]),
        Case("both", "Is it up?", "yes", expected_calls=[{"tool": "ping"}]),
    ]
    agents = [make_agent(tools=[ping]), make_agent(mode="bare")]
    summary = Evaluation(agents, cases, "log.jsonl", limit=2).run()
    assert ([m.name for m in summary.overall], len(summary.notes)) == (["text"], 1)
    summary = (resumed := Evaluation(agents, cases, "log.jsonl")).run()
    assert [(r.id, r.correct) for r in resumed.results if r.mode == "bare"] == [("both", True)]
    assert (resumed.reused, len(model.requests), summary.unscored) == (2, 4, {})
    header, results = read_log(rescore("log.jsonl"))
    assert summarise(header["settings"], results) == summary
    scored_by_user = Evaluation(agents, cases, "own.jsonl", scorer=lambda case, run: True).run()
    assert (scored_by_user.overall[1].runs, scored_by_user.notes) == (3, [])
    assert Evaluation(agents[1:], cases, "bare.jsonl").run().overall[0].right == 1
    with pytest.raises(ReactAgentError, match="only check calls"):
        Evaluation(agents[1:], cases[:2], "bare.jsonl")


def test_model_is_prepared_with_tools_of_first_case():
    prepared_requests = []

    class RecordingModel(Scripted):
        async def prepare(self, request):
            prepared_requests.append(request)
            yield Notice("Ready.")

    case = Case("1", "Thanks.", expected_calls=[], tools=[{"name": "ping"}])
    Evaluation([Agent(RecordingModel("Bye."), mode="native")], [case], "log.jsonl").run()
    assert [tool["function"]["name"] for tool in prepared_requests[0].tools] == ["ping"]


def test_log_records_sent_options(make_agent, model):
    def reject_temperature(request):
        is_refused = "temperature" in request and request["reasoning_effort"] != "none"
        return (
            build_error_response(400, "Unsupported value", param="temperature")
            if is_refused
            else "Yes."
        )

    model.script, logged = [reject_temperature], []
    for effort in ("high", "none"):
        Evaluation([make_agent(reasoning_effort=effort)], CASES[:1], f"{effort}.jsonl").run()
        header, results = read_log(f"{effort}.jsonl")
        (row,) = read_rows(results)
        logged.append((row["options"], header["settings"]["columns"][0]["temperature"]))
        assert model.requests[-1].get("temperature") == row["options"][0].get("temperature")
    assert logged == [
        ([{"reasoning_effort": "high"}], "not sent"),
        ([{"reasoning_effort": "none", "temperature": 0}], 0),
    ]


def test_jobs_run_concurrently_on_caller_loop(make_agent, model):
    model.script = [
        lambda r: "Yes." if "met" in json.dumps(r["messages"][-1]) else make_call("meet")
    ]

    async def main():
        barrier, threads = asyncio.Barrier(4), set()

        async def meet():
            threads.add(threading.current_thread())
            await barrier.wait()
            return "We met."

        summary = await Evaluation([make_agent(tools=[meet])], CASES, "log.jsonl", jobs=4).arun()
        return summary.overall[0].tool_calls, threads

    assert asyncio.run(main()) == (4, {threading.current_thread()})


def test_cancellation_stops_workers_and_releases_lock(make_agent, model):
    async def main():
        started = asyncio.Event()

        async def hang():
            started.set()
            await asyncio.Event().wait()

        agent, model.script = make_agent(tools=[hang]), ["Yes.", make_call("hang"), "Yes."]
        running = asyncio.create_task(Evaluation([agent], CASES, "log.jsonl").arun())
        await started.wait()
        running.cancel()
        await asyncio.wait([running])
        assert len(model.requests) == 2
        await (resumed := Evaluation([agent], CASES, "log.jsonl")).arun()
        return resumed.reused, len(resumed.results)

    assert asyncio.run(main()) == (1, 4)


def test_server_failure_raises_error(make_agent, model):
    agent, model.script = make_agent(), [build_error_response(401, "No")]
    with pytest.raises(ReactAgentError, match="key"):
        Evaluation([agent], CASES, "log.jsonl").run()


def test_resume_with_limit_scores_only_rows_within_limit(make_agent, model):
    model.script = [build_error_response(400, "Odd"), "No.", "Yes.", "Yes.", "No."]
    Evaluation([make_agent()], CASES, "log.jsonl").run()
    for reused_count in (1, 0):
        evaluation = Evaluation([make_agent()], CASES, "log.jsonl", limit=2)
        (metrics,) = evaluation.run().overall
        assert (metrics.right, metrics.runs, evaluation.reused) == (0, 2, reused_count)
        assert len(read_log("log.jsonl")[1]) == 2
    assert len(read_log("log-1.jsonl")[1]) == 4


@pytest.mark.parametrize(("call_count", "right", "errors"), [(1, 0, 1), (2, 1, 0)])
def test_outage_ends_when_tool_succeeds(make_agent, model, call_count, right, errors):
    failures = [ToolUnavailableError("Down.")]

    def ping():
        if failures:
            raise failures.pop()
        return "pong"

    agent, model.script = make_agent(tools=[ping]), [*[make_call("ping")] * call_count, "Yes."]
    case = Case("1", "Is it up?", "yes", expected_calls=[{"tool": "ping"}])
    (metrics,) = Evaluation([agent], [case], "log.jsonl").run().overall
    assert (metrics.right, metrics.errors) == (right, errors)


def test_skipped_repeat_does_not_end_outage():
    def ping():
        raise ToolUnavailableError("Down.")

    model = Scripted("Action: ping: {}\nAction: ping: {}\nPAUSE", "Answer: No.")
    evaluation = Evaluation([Agent(model, tools=[ping])], [Case("1", "Up?", "yes")], "log.jsonl")
    assert evaluation.run().overall[0].errors == 1


def test_rescore_and_write_report_report_progress():
    agent = Agent(Scripted("Answer: Yes.", "Answer: No."), tools=[])
    Evaluation([agent], [Case("1", "Up?", "yes"), Case("2", "Down?", "no")], "log.jsonl").run()
    with progress_listener.set((reports := []).append):
        rescore("log.jsonl", lambda *_: report_progress("Writing") or True)
        write_report("log.jsonl", "report.html")
    activities = ("Scoring again", "runs"), ("Writing the report", "questions")
    assert reports == [(name, index, 2, unit) for name, unit in activities for index in range(2)]


@pytest.mark.parametrize("additional", [True, {}, {"type": "string"}])
def test_expected_call_may_use_additional_properties(make_agent, model, additional):
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    tool = {"name": "tag", "parameters": schema | {"additionalProperties": additional}}
    arguments = {"id": 1, "colour": "red"}
    case = Case("1", "Tag.", expected_calls=[{"tool": "tag", "arguments": arguments}], tools=[tool])
    agent, model.script = make_agent(), [make_call("tag", **arguments)]
    assert Evaluation([agent], [case], "log.jsonl").run().overall[0].right == 1
