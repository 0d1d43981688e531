"""Turn every mistake into an Observation, so that the model can try again.

In the last exercise's loop, one bad reply crashes the program. Write the step that cannot crash.
It is given a reply that is no answer, and returns the text to send back to the model.

parse(reply, tools) returns an object with:
    .problem         why the reply cannot be read, or ""
    .calls[0].tool   the name of the tool that the model asked for, which may not exist
    .calls[0].text   its input, on which the tool may raise an exception

Return "Observation: " and the result, or "Observation: Error: " and what went wrong.
"""

from react_agent.exercises.types import Tools
from react_agent.protocols import parse


def observe(reply: str, tools: Tools) -> str:
    parsed = parse(reply, tools)
    # Your code goes here.
    if parsed.problem:
        return f"Observation: Error: {parsed.problem}"
    call = parsed.calls[0]
    if call.tool not in tools:
        return f"Observation: Error: There is no {call.tool}. The tools are {', '.join(tools)}."
    try:
        return f"Observation: {tools[call.tool](call.text)}"
    except Exception as error:
        return f"Observation: Error: {error}"
