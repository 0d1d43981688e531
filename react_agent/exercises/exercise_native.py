"""Write the loop again for native mode, in which the server has already parsed the reply.

model(messages) now returns a whole message. One that asks for tools looks like this:

    {"role": "assistant", "content": None, "tool_calls": [
        {"id": "call_1", "type": "function",
         "function": {"name": "calculate", "arguments": '{"expression": "6 * 7"}'}}]}

The arguments are JSON text, and tools["calculate"](expression="6 * 7") runs the tool.
Add the model's message to the list as it is, then one message for each of its calls:

    {"role": "tool", "tool_call_id": "call_1", "content": "42"}

A message with no "tool_calls" is the answer. Return its content.
"""

import json

from react_agent.exercises.types import NativeModel, Tools


def run(question: str, model: NativeModel, tools: Tools) -> str:
    messages = [{"role": "user", "content": question}]
    # Your code goes here.
    while (reply := model(messages)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            function = call["function"]
            result = tools[function["name"]](**json.loads(function["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return str(reply["content"])
