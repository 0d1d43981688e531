"""Make the loop stop, whatever the model does.

Start from your loop in exercise_loop.py, and add two guards:
1. Call the model at most `max_turns` times.
2. Give up as soon as the same call has had the same result three times.

Return the model's answer, or None if a guard stopped the run.
"""

from react_agent.exercises.types import TextModel, Tools
from react_agent.protocols import parse


def run(question: str, model: TextModel, tools: Tools, max_turns: int) -> str | None:
    messages = [{"role": "user", "content": f"Question: {question}"}]
    # Your code goes here.
    history = []
    for _ in range(max_turns):
        parsed = parse(reply := model(messages), tools)
        if not parsed.calls:
            return parsed.answer
        tool, argument = parsed.calls[0].tool, parsed.calls[0].text
        history.append((tool, argument, result := tools[tool](argument)))
        if history.count(history[-1]) == 3:
            break
        messages += [
            {"role": "assistant", "content": reply[: parsed.end]},
            {"role": "user", "content": f"Observation: {result}"},
        ]
    return None
