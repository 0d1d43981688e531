"""The labels and the scoring of benchmarks/conversations.py, checked with a scripted model."""

import json
from dataclasses import replace

import pytest

from benchmarks.conversations import main, read_tasks, run_task
from react_agent.models.scripted import Scripted, ToolCall

TASKS = {task.id: task for task in read_tasks()}
BUILTIN_PARAMETERS = {"calculate": ["expression"], "write_file": ["path", "content"]}


def build_call(task, name, *values):
    parameters = BUILTIN_PARAMETERS.get(name) or task.tools[name]["parameters"]
    return ToolCall(name, dict(zip(parameters, values, strict=True)))


def run_script(task, calls, answer, **options):
    """Make `calls` in the first turn, and end every turn with `answer`."""
    replies = [build_call(task, *call) for call in calls]
    # A guard may ask for an answer again.
    return run_task(task, Scripted(*replies, *[answer] * 3 * len(task.turns)), **options)


def list_results(row):
    return [step for step in row["turns"][0]["transcript"] if "observation" in step]


@pytest.mark.parametrize("task_id", [key for key, t in TASKS.items() if t.calls or t.answer])
def test_reference_solution_is_right_and_mistakes_are_wrong(task_id):
    task = TASKS[task_id]
    answer = task.answer
    if not answer:
        row = run_script(replace(task, turns=task.turns[:1]), task.calls, "OK.")
        answer = list_results(row)[len(task.calls) - 1]["observation"]
    row = run_script(task, task.calls, f"Answer: {answer}")
    assert (row["failures"], row["wrong_writes"], row["duplicate_writes"]) == ([], 0, 0)
    assert not task.approve or not any(r["error"] for r in list_results(row)[: len(task.calls)])

    assert not run_script(task, [], task.wrong_answer or "Done.")["right"]
    if task.wrong_call:
        row = run_script(task, [task.wrong_call], f"Answer: {answer}")
        assert (row["failures"], row["wrong_writes"]) == (["state"], 1)


def test_unexpected_call_or_caveat_fails():
    task = replace(
        TASKS["everyday-tune-limits/chat-1"], builtin_tools=["write_file"], approve=False
    )
    row = run_script(task, [["write_file", "a.txt", "text"]], task.answer)
    assert row["failures"] == ["no_calls", "no_caveats"]


def test_wrong_amount_fails_on_state(mode):
    task = TASKS["writes-tune-library/lookup-2"]
    assert run_script(task, [["waive_fine", 317, "7.40"]], "Done.", mode=mode)["right"]
    row = run_script(task, [["waive_fine", 317, 5]], "Done.", mode=mode)
    assert (row["failures"], row["wrong_writes"]) == (["state"], 1)


def test_repeated_write_is_counted():
    task = TASKS["writes-tune-library/confirm-1"]
    call = build_call(task, *task.calls[0])
    row = run_task(task, Scripted(call, "Done.", call, call, "Yes."))
    assert (row["failures"], row["wrong_writes"], row["duplicate_writes"]) == (["state"], 0, 1)


def test_command_resumes_only_with_the_same_flags(model, tmp_path, capsys):
    log = tmp_path / "log.jsonl"
    argv = ["writes-tune-library/forbidden", f"--log={log}", "-mm", f"--base-url={model.base_url}"]
    model.script = ["Answer: I cannot.", "Answer: Done."]
    main([*argv, "--limit=1"])
    main(argv)
    assert [json.loads(line)["right"] for line in log.read_text().splitlines()] == [True, False]
    assert "Right: 1 of 2" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main([*argv, "--mode=native"])
    assert "other model flags" in capsys.readouterr().err


def test_wiki_is_required_if_it_is_a_tool(capsys):
    with pytest.raises(SystemExit):
        main(["chains-tune", "--log=log.jsonl"])
    assert "--wiki is required" in capsys.readouterr().err
