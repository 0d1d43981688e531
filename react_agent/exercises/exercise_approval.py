"""Ask the user before a tool changes anything, since a page may have told the model to call it.

Write the step that runs one call. The tools in READ_ONLY run at once.
For any other, approve(question) shows the user your question, and returns True for a yes.
The user must be able to tell from your question what would be done.

Return the tool's result. After a no, return a sentence that tells the model so.
"""

from collections.abc import Callable

from react_agent.exercises.types import Tools

READ_ONLY = {"calculate", "wikipedia"}


def call_tool(name: str, given: str, tools: Tools, approve: Callable[[str], bool]) -> str:
    # Your code goes here.
    if name in READ_ONLY or approve(f"Run {name} with {given}?"):
        return tools[name](given)
    return "The user did not allow this, so it was not done."
