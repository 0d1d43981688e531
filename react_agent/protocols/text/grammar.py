"""The text protocol as a GBNF grammar, so that a constrained model cannot write anything else."""

from collections.abc import Collection, Mapping
from typing import Any

from react_agent.models.profiles import ThoughtTemplate
from react_agent.protocols.signature import takes_plain_text
from react_agent.protocols.text.gbnf import (
    JsonRules,
    format_literal,
    join_alternatives,
    join_sequence,
)
from react_agent.protocols.text.thought_grammar import MAX_ACTIONS, ThoughtRules
from react_agent.tools.spec import ToolSpec

# A thought's lines are limited in number and length, which bounds repetition loops.
# `more` is the start of any line that is not a label. The next label belongs to the Thought's
# lexeme (see gbnf.py), since only the whole label shows that the Thought has ended.
# Without "Action: None", a model that has nothing to call after that label must name a tool.
_RULES = r"""
text ::= [^\x00]+
thought ::= "Thought: " step (more step){0,13}
thought-to-answer ::= (thought ("Action: " [Nn] "one\n")?)? "Answer: "
thought-to-action ::= thought "Action: "
more ::= "\n"? (
    [^APT\n] | "A" [^cn\n] | "Ac" [^t\n] | "An" [^s\n] | "P" [^A\n]
    | "T" [^h\n] | "Th" [^o\n] | "Tho" [^u\n])
step ::= [^\n]{1,500} "\n"
line ::= [^{ \n] [^\n]{0,1000}
block ::= "\n```" [a-z]* "\n" (("`"? "`"? [^`\n] [^\n]*)? "\n")+ "```"
end-action ::= "\n" ("\x00" end-action)?
"""


def build_reply_grammar(
    tools: Collection[ToolSpec],
    may_answer: bool = True,
    output: Mapping[str, Any] | None = None,
    template: ThoughtTemplate | None = None,
    follows_results: bool = False,
    example_tools: Collection[str] = (),
    has_instructions: bool = False,
) -> str:
    """Build the grammar of a Thought, then an Answer or Actions that match `tools`' schemas.

    With `output`, the Answer is JSON that matches that schema. The Thought follows `template`,
    if any. `example_tools` names the tools with few-shot examples.
    """
    rules = JsonRules()
    answer = ""  # this rule and those of `actions` omit the label
    if may_answer or not tools:
        answer = "text" if output is None else rules.add_schema(output)
    actions = {tool.name: rules.add_rule(_build_action_rule(tool, rules)) for tool in tools}
    if not template or not (tools or follows_results):
        action = rules.add_rule(join_alternatives(*actions.values())) if actions else ""
        others = f'("Action: " {action}){{0,{MAX_ACTIONS - 1}}}'
        root = join_alternatives(
            join_sequence("thought-to-answer", answer),
            join_sequence("thought-to-action", action, others, '"PAUSE"'),
        )
        return f"root ::= {root}{_RULES}{rules}"
    thought_rules = ThoughtRules(template, answer, actions, has_instructions)
    thought = thought_rules.build_thought(tools, example_tools, follows_results)
    return f'root ::= "Thought: " {thought}{_RULES}{rules}{thought_rules}'


def _build_action_rule(tool: ToolSpec, rules: JsonRules) -> str:
    inputs = [f'" " {rules.add_schema(tool.validator.coercion_schema)}']
    if takes_plain_text(tool):
        inputs += ['" " line', "block"]
    elif len(tool.required) == 1 and tool.required[0] in tool.multiline:
        inputs.append("block")
    return f"{format_literal(f'{tool.name}:')} {join_alternatives(*inputs)} end-action"
