"""Write the loop: call the model, run its Action, send back the Observation, and repeat.

model(messages) returns the model's reply as text. The model already has its prompt.
`messages` is a list such as [{"role": "user", "content": "Question: What is 6 * 7?"}].
The model's own replies go in the list with the role "assistant".
A result goes in with the role "user", as "Observation: 42".

tools["calculate"]("6 * 7") runs a tool, and returns "42".

parse(reply, tools) reads a reply for you, and returns an object with:
    .answer          the answer, or None
    .calls[0].tool   the name of the tool that the model asked for
    .calls[0].text   its input
    .end             where the Action ends: anything in reply[end:] must be thrown away

Return the model's answer.
"""

from react_agent.exercises.types import TextModel, Tools
from react_agent.protocols import parse


def run(question: str, model: TextModel, tools: Tools) -> str:
    messages = [{"role": "user", "content": f"Question: {question}"}]
    # Your code goes here.
    while True:
        reply = model(messages)
        parsed = parse(reply, tools)
        if parsed.answer is not None:
            return parsed.answer
        call = parsed.calls[0]
        result = tools[call.tool](call.text)
        messages.append({"role": "assistant", "content": reply[: parsed.end]})
        messages.append({"role": "user", "content": f"Observation: {result}"})
