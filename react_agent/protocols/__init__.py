"""Tool-calling protocols, one per mode: each renders requests and parses replies."""

from react_agent.protocols.base import Protocol, RenderCache, ToolChoice
from react_agent.protocols.native import BareProtocol, NativeProtocol
from react_agent.protocols.step import Step
from react_agent.protocols.text.parser import parse
from react_agent.protocols.text.protocol import TextProtocol

__all__ = [
    "PROTOCOLS",
    "NativeProtocol",
    "Protocol",
    "RenderCache",
    "Step",
    "TextProtocol",
    "ToolChoice",
    "parse",
]

PROTOCOLS = {cls.mode: cls for cls in (TextProtocol, NativeProtocol, BareProtocol)}
