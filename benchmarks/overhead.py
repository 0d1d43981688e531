"""Measure each framework's CPU time per cold start and per turn, against a mock model."""

import json
import re
import time
from pathlib import Path
from statistics import median

from common import HERE, PEERS, REACT_AGENT, SCRATCH, measure, peer_python
from mock_server import encode_completion, encode_reply, serve_model

from react_agent import Agent, tool

REPEATS = 5


def respond_instantly(request):
    """Request as many calculator calls as the question specifies, in each framework's format."""
    prompt = json.dumps(request["messages"])
    call_count = max(map(int, re.findall(r"(\d+)\+777", prompt)), default=0)
    is_finished = call_count >= int(re.search(r"Use (\d+) calls", prompt)[1])
    arguments = json.dumps({"expression": (expression := f"{call_count + 1}+777")})
    message = {"role": "assistant", "content": "Done"}
    if "tools" in request:
        name = "final_answer" if is_finished else "calculate"
        function = {"name": name, "arguments": '{"answer": "Done"}' if is_finished else arguments}
        if name in json.dumps(request["tools"]):
            calls = [{"index": 0, "id": f"c{call_count}", "type": "function", "function": function}]
            message = {"role": "assistant", "content": None, "tool_calls": calls}
    elif "<next_thought>" in prompt:
        name, tool_input = (
            ("submit", {"answer": "Done"}) if is_finished else ("calculate", json.loads(arguments))
        )
        calls = json.dumps({"tool_calls": [{"name": name, "args": tool_input}]})
        fields = {"next_thought": "Go on.", "tool_calls": calls}
        message["content"] = "\n".join(
            f"<{key}>\n{value}\n</{key}>" for key, value in fields.items()
        )
    elif is_finished:
        message["content"] = (
            f"Thought: I know.\n{'Final ' * ('Final Answer' in prompt)}Answer: Done"
        )
    elif "PAUSE" in prompt:
        message["content"] = f"Thought: Go on.\nAction: calculate: {expression}\nPAUSE"
    else:
        tool_input = expression if "Final Answer" in prompt else arguments
        message["content"] = f"Thought: Go on.\nAction: calculate\nAction Input: {tool_input}"
    return encode_completion(message, request.get("stream"))


def build_cold_start_commands(url):
    question = "Use 1 calls"
    model = {"model_id": "m", "model_name": "m", "api_base": url, "supports_tools": True}
    (SCRATCH / "extra-openai-models.yaml").write_text(json.dumps([model]))
    function = "def calculate(expression: str) -> str:\n    'Calculate.'\n    return expression"
    llm = Path(peer_python("llm")).with_name("llm")
    return {
        "react-agent": [REACT_AGENT, "ask", "-m", "m", "--base-url", url, question],
        **{
            name: [peer_python(name), HERE / "peer_runner.py", name, url, "-", 8, question]
            for name in PEERS
        },
        "llm": [llm, "-m", "m", "--functions", function, question],
    }


def measure_cpu_per_turn(name, url, turn_count, question_count, env=None):
    questions = [f"Use {turn_count - 1} calls"] * (question_count + 1)
    output = measure(
        peer_python(name),
        HERE / "peer_runner.py",
        name,
        url,
        "-",
        turn_count + 1,
        *questions,
        env=env,
    ).output
    rows = [json.loads(line) for line in output.splitlines()][1:]  # the first is a warm-up
    assert all(row["answer"].endswith("Done") for row in rows), (name, rows[0])
    return 1000 * median(row["cpu"] for row in rows) / turn_count


def time_parallel_calls(count):
    sleep_tool = tool(lambda number: time.sleep(0.2), name="sleep", read_only=True)
    calls = [("sleep", {"number": number}) for number in range(count)]

    def respond(body):
        has_results = len(body["messages"]) > 2
        return encode_reply(body, "Done") if has_results else encode_reply(body, calls=calls)

    with serve_model(respond) as url:
        agent = Agent("m", f"{url}/v1", [sleep_tool])
        return median(agent.run("?").seconds for _ in range(REPEATS))


def main():
    with serve_model(respond_instantly) as root_url:
        url = f"{root_url}/v1"
        commands = build_cold_start_commands(url)
        cold_start_times = {name: [] for name in commands}
        for _ in range(REPEATS):  # interleaved, so that system load affects all equally
            for name, command in commands.items():
                run = measure(*command, env={"LLM_USER_PATH": str(SCRATCH)})
                assert "Done" in run.output, (name, run.output)
                cold_start_times[name].append(run.cpu)
        print("| System | Cold CPU, s | CPU per turn, ms |\n|---|---|---|")
        for name, times in cold_start_times.items():
            turn_cpu = measure_cpu_per_turn(name, url, 3, 60)
            print(f"| {name} | {median(times):.2f} | {turn_cpu:.2f} |", flush=True)
        sdk_env = {"OPENAI_BASE_URL": url}
        cpu = median(measure(*commands["react-agent"], env=sdk_env).cpu for _ in range(REPEATS))
        sdk_turn_cpu = measure_cpu_per_turn("react-agent", url, 3, 60, sdk_env)
        print(f"| react-agent, through the openai SDK | {cpu:.2f} | {sdk_turn_cpu:.2f} |")
        for turn_count in (10, 100):
            cpu = measure_cpu_per_turn("react-agent", url, turn_count, 7)
            print(f"CPU per turn over {turn_count} turns: {cpu:.2f} ms")
    ratio = time_parallel_calls(3) / time_parallel_calls(1)
    print(f"Three 200 ms calls take {ratio:.2f} times as long as one")


if __name__ == "__main__":
    main()
