"""Run react-agent with text-mode replies held to a JSON schema, for a server with no grammar.

    model_server.py PATH/TO/ollama benchmarks/json_replies.py eval calls.jsonl --wiki pages.zim

The examples are the product's, rewritten as JSON. Compare with the same command without this
script. Only a first reply is supported, which is all that BFCL scores.
"""

import json
from dataclasses import replace

from react_agent.cli import main
from react_agent.events import Reply
from react_agent.protocols import PROTOCOLS, TextProtocol, parse

SYSTEM_PROMPT = (
    'You are a helpful assistant. Reply in JSON, with "thought" and then either "calls", to use '
    'tools, or "answer". If no tool can do it, say so. The first exchanges below are only examples.'
)


def build_object_schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def convert_message(message):
    if message["role"] != "assistant":
        return message | ({"content": SYSTEM_PROMPT} if message["role"] == "system" else {})
    names = [line.split(": ")[1] for line in message["content"].split("\n") if "Action: " in line]
    parsed = parse(message["content"], names)
    calls = [{"tool": call.tool, "arguments": call.named} for call in parsed.calls]
    outcome = {"calls": calls} if calls else {"answer": parsed.answer}
    return message | {"content": json.dumps({"thought": parsed.thought, **outcome})}


class JsonProtocol(TextProtocol):
    def _finalize_request(self, request, history, choice):
        text = {"type": "string"}
        calls = [
            build_object_schema(tool={"const": tool.name}, arguments=tool.schema)
            for tool in self.tools.values()
        ]
        array = {"type": "array", "items": {"anyOf": calls}, "minItems": 1}
        variants = [build_object_schema(thought=text, calls=array)]
        variants.append(build_object_schema(thought=text, answer=text))
        schema = {"name": "reply", "schema": {"anyOf": variants}}
        return replace(
            request,
            messages=list(map(convert_message, request.messages)),
            options={"response_format": {"type": "json_schema", "json_schema": schema}},
        )

    def _parse_reply(self, reply: Reply):
        if reply.text.startswith("{") and reply.finish_reason == "stop":
            value = json.loads(reply.text)
            calls = value.get("calls", ())
            lines = [f"Action: {call['tool']}: {json.dumps(call['arguments'])}" for call in calls]
            ending = "\n".join(lines) or f"Answer: {value['answer']}"
            reply = replace(reply, text=f"Thought: {value['thought']}\n{ending}")
        return super()._parse_reply(reply)


if __name__ == "__main__":
    PROTOCOLS["text"] = JsonProtocol
    main()
