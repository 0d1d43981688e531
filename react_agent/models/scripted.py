"""A model with predefined replies, for lessons and tests."""

import json

from react_agent.errors import ModelError
from react_agent.events import Reply
from react_agent.history import ToolCall as ToolCall
from react_agent.models.base import Completion, Model, Request


class Scripted(Model):
    """Returns `replies` in order, and records its `requests`.

    A ToolCall, or a list of them, is written in the protocol of the request that it answers.
    """

    name = "scripted"

    def __init__(self, *replies: str | ToolCall | list[ToolCall] | Reply) -> None:
        self._replies = iter(replies)
        self.requests: list[Request] = []

    async def stream(self, request: Request) -> Completion:
        self.requests.append(request)
        if (reply := next(self._replies, None)) is None:
            raise ModelError("The scripted model has no replies left. Give it another.")
        if isinstance(reply, ToolCall | list):
            yield self._write_calls(reply if isinstance(reply, list) else [reply], request)
        else:
            yield Reply(reply, model=self.name) if isinstance(reply, str) else reply

    def _write_calls(self, calls: list[ToolCall], request: Request) -> Reply:
        functions = [
            {"name": call.tool, "arguments": json.dumps(call.arguments, default=str)}
            for call in calls
        ]
        if not request.tools:
            actions = "".join(f"Action: {f['name']}: {f['arguments']}\n" for f in functions)
            return Reply(f"{actions}PAUSE", model=self.name)
        id_prefix = f"call_{len(request.messages)}"
        tool_calls = tuple(
            {"id": call.id or f"{id_prefix}_{index}", "type": "function", "function": function}
            for index, (call, function) in enumerate(zip(calls, functions, strict=True))
        )
        return Reply("", "tool_calls", model=self.name, tool_calls=tool_calls)
