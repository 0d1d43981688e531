"""The messages before the question: system prompt, few-shot examples and primer."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from string import Template

from react_agent.events import Message, Reply
from react_agent.history import History, ModelTurn, ToolResult, Turn, UserTurn
from react_agent.models.profiles import ThoughtTemplate
from react_agent.protocols.escaping import escape_tokens
from react_agent.protocols.signature import format_signature, format_usage
from react_agent.protocols.step import Step
from react_agent.tools.spec import ToolSpec
from react_agent.utils.paths import read_prompt_file

EXAMPLES_FOLLOW = "The first exchanges below are only examples, and are not from this user."
_ROLE = re.compile(r"^\[(user|assistant)\]$", re.MULTILINE)
_REPLY_START = re.compile(r"\n(?=Thought:|Action:|Answer:)")
_OBSERVATIONS = re.compile(rf"(\nObservation: .*?){_REPLY_START.pattern}", re.DOTALL)


def build_system_prompt(
    mode: str, tools: Mapping[str, ToolSpec], custom_template: str, lists_tools: bool = True
) -> str:
    template = Template(custom_template or read_prompt_file(f"{mode}.txt"))
    tool_list = _format_tool_list(tools) if lists_tools else ""
    if tools and tool_list and not custom_template:
        tool_list = f"Tools:\n{tool_list}"
    return template.safe_substitute(tools=tool_list, tool_names=", ".join(tools)).strip()


def render_primer(
    template: ThoughtTemplate, tools: Mapping[str, ToolSpec], instructions: str
) -> list[Message]:
    """Return exchanges on fictitious tools, then a user message with `tools` and `instructions`.

    Before the examples, a small model ignores instructions, and they defeat the prefix cache.
    """
    _, *parts = _ROLE.split(read_prompt_file(template.file))
    entries = (f"{t.name}: {t.description}\n  Input: {format_signature(t)}" for t in tools.values())
    tool_list = escape_tokens("\n".join(entries))
    if instructions:
        tool_list += f"\n\n{template.instructions_heading}\n{instructions}"
    return [
        {"role": role, "content": Template(text.strip()).safe_substitute(tools=tool_list)}
        for role, text in zip(parts[::2], parts[1::2], strict=True)
    ]


def _format_tool_list(tools: Mapping[str, ToolSpec]) -> str:
    lines = (
        f"Action: {t.name}: {format_usage(t)}\n  {t.description}".rstrip() for t in tools.values()
    )
    return escape_tokens("\n".join(lines)) or "You have no tools."


def load_examples(
    file: str, tools: Mapping[str, ToolSpec], parse_reply: Callable[[Reply], Step]
) -> History:
    """Load the few-shot examples in `file`, except those that call a disabled tool."""
    texts = f"\n\n{read_prompt_file(file)}".split("\n\nQuestion: ")[1:] if file else []
    examples = [_parse_example(text, parse_reply) for text in texts]
    if tools.keys() <= get_called_tools(all_turns := list(chain(*examples))):
        return all_turns
    # An example with no call claims that no tool applies, which may be false of a custom tool.
    # One example per tool leaves room for the primer in a context of 4,096 tokens.
    turns: list[Turn] = []
    for example in examples:
        if get_called_tools(example) - get_called_tools(turns):
            turns += example
    return turns


def get_called_tools(history: History) -> set[str]:
    return {call.tool for turn in history if isinstance(turn, ModelTurn) for call in turn.calls}


def split_parallel_calls(examples: History) -> History:
    """Return `examples` with each call in a separate turn."""
    turns: list[Turn] = []
    pending_turns: list[ModelTurn] = []
    for turn in examples:
        if isinstance(turn, ModelTurn) and turn.calls:
            first, *others = turn.calls
            pending_turns = [ModelTurn(turn.text, (first,)), *(ModelTurn("", (c,)) for c in others)]
        else:
            turns += [pending_turns.pop(0), turn] if pending_turns else [turn]
    return turns


def _parse_example(example: str, parse_reply: Callable[[Reply], Step]) -> list[Turn]:
    question, rest = _REPLY_START.split(example, maxsplit=1)
    turns: list[Turn] = [UserTurn(question)]
    parts = [*_OBSERVATIONS.split(rest), ""]
    for reply, observation in zip(parts[::2], parts[1::2], strict=True):
        step = parse_reply(Reply(reply))
        if any(action.problem for action in step.actions):
            return []
        turns += [step.turn, *_parse_observations(observation)]
    return turns


def _parse_observations(block: str) -> Iterator[ToolResult]:
    """Yield the results in `block`. One that starts with [Title] is a lookup."""
    for text in block.split("\nObservation: ")[1:]:
        yield ToolResult(text, is_lookup=text.startswith("["))
