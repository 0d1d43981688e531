"""Find the Action or the Answer in a model's reply.

A reply that asks for a tool looks like this:

    Thought: I will multiply.
    Action: calculate: 6 * 7
    PAUSE

Return {"tool": "calculate", "input": "6 * 7"} for it.
Return {"answer": "42"} for "Answer: 42". An answer runs to the end of the reply.
A label counts only at the start of a line, and the first Action or Answer decides.
If the reply has neither, or its Action has no input, return {}.
"""


def parse(reply: str) -> dict[str, str]:
    # Your code goes here.
    lines = reply.splitlines()
    for index, line in enumerate(lines):
        if line.startswith("Answer:"):
            return {"answer": "\n".join(lines[index:]).removeprefix("Answer:").strip()}
        if line.startswith("Action:"):
            tool, _, argument = line.removeprefix("Action:").partition(":")
            return {"tool": tool.strip(), "input": argument.strip()} if argument.strip() else {}
    return {}
