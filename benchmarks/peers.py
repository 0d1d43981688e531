"""Compare accuracy with other ReAct frameworks, under identical settings.

Each framework gets the same model server and tools, and the same limits on turns, tokens and time.
"""

import json
import os
import signal
import subprocess
from statistics import mean

from common import HERE, OUT, Log, peer_python
from mock_server import encode_response, serve_in_thread

from react_agent import Agent, ToolError
from react_agent.agent import sync
from react_agent.evaluation import read_questions, score
from react_agent.tools.context import CallContext, call_context

REACT_PEERS = ("langchain", "llamaindex", "smolagents", "dspy")
QUESTION_COUNT, MAX_TURNS = 16, 6
NO_ANSWER = ("", "Agent stopped due to iteration limit or time limit.")  # the second: LangChain


class PeerComparison:
    def __init__(self, wiki, timeout):
        self.agent = Agent(wiki=wiki, max_turns=MAX_TURNS, max_seconds=timeout)
        self.timeout, self.question = timeout, ""
        list(sync.iterate_sync(self.agent.model.prepare(self.agent.protocol.opening)))

    def call_tool(self, request):
        # With the same question and lookup_budget, every framework gets the same excerpt.
        call_context.set(CallContext(self.question, self.agent.model.profile.lookup_budget))
        tool = self.agent.toolbox.tools[request.path[1:]]
        try:
            text = str(tool(request.query.get("input", "")))
        except ToolError as error:
            text = f"Error: {error}"
        return encode_response([text], "text/plain; charset=utf-8")

    def run_question(self, name, question, tools_url):
        if name == "react-agent":
            run = self.agent.run(question)
            return {"answer": "" if run.finish.salvaged else run.answer, "seconds": run.seconds}
        self.question, engine = question, self.agent.model.engine
        descriptions = {name: tool.description for name, tool in self.agent.toolbox.tools.items()}
        max_tokens = self.agent.model.profile.max_tokens
        settings = {"timeout": self.timeout, "max_tokens": max_tokens, "descriptions": descriptions}
        command = [peer_python(name), HERE / "peer_runner.py", name, engine.base_url, tools_url]
        child = subprocess.run(
            [*command, str(MAX_TURNS), question],
            env=os.environ | {"OPENAI_API_KEY": engine.key, "PEER_SETTINGS": json.dumps(settings)},
            capture_output=True,
            text=True,
            check=False,
        )
        if child.returncode == -signal.SIGALRM:
            return {"answer": "", "seconds": self.timeout, "error": "timeout"}
        if child.returncode:
            raise SystemExit(f"{name} failed:\n{child.stderr[-2000:]}")
        return json.loads(child.stdout.splitlines()[-1])


def main(questions, wiki, timeout, limit):
    cases, comparison = (
        read_questions(questions)[: limit or QUESTION_COUNT],
        PeerComparison(wiki, timeout),
    )
    print("| System | Right | No answer | Out of time | Seconds a question |\n" + "|---" * 5 + "|")
    with serve_in_thread(comparison.call_tool) as tools_url:
        for name in ("react-agent", *REACT_PEERS):
            log = Log(OUT / f"{questions.stem}-{name}.jsonl")
            if pending_cases := [case for case in cases if case.id not in log.rows]:
                # A warm-up, so that the first evaluation of the system prompt is not timed.
                comparison.run_question(name, "What is 2 + 2?", tools_url)
            for case in pending_cases:
                log.add(case.id, comparison.run_question(name, case.question, tools_url))
            _print_row(name, [log.rows[case.id] for case in cases], cases, timeout)


def _print_row(name, rows, cases, timeout):
    correct_count = sum(
        score(row["answer"], case.accepted, case.question).correct
        for row, case in zip(rows, cases, strict=True)
    )
    unanswered_count = sum(row["answer"] in NO_ANSWER for row in rows)
    timeout_count = sum(row["seconds"] >= timeout for row in rows)
    seconds = mean(row["seconds"] for row in rows)
    counts = f"{correct_count}/{len(rows)} | {unanswered_count} | {timeout_count}"
    print(f"| {name} | {counts} | {seconds:.1f} |", flush=True)
