"""The grammar of a Thought that follows a template: each step decides what may come next."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

from react_agent.models.profiles import ThoughtTemplate
from react_agent.protocols.text.gbnf import Rules, format_literal, join_alternatives, join_sequence
from react_agent.tools.spec import ToolSpec

MAX_ACTIONS = 12
_MAX_SOURCE_DEPTH = 2  # an input's source may itself need a source
_MAX_LISTED_OPTIONS = 10  # each costs about five tokens in every call
# `step` comes from the grammar that this one is part of.
_SHARED_RULES = r"""
and ::= "," | ","? " and"
remark ::= ([^()\n] | aside){0,300}
aside ::= "(" [^()\n]{0,100} ")"
sentence ::= ([^.\n] | [0-9] "." [0-9]){1,200}
clause ::= ([^.,\n] | [0-9] [.,] [0-9]){1,200}
period ::= ".\n"
"""


class ThoughtRules(Rules):
    """`answer` and `actions` are the rules for the text after those labels, the latter by tool."""

    def __init__(
        self,
        template: ThoughtTemplate,
        answer: str,
        actions: Mapping[str, str],
        has_instructions: bool,
    ) -> None:
        super().__init__("outline")
        self._template, self._actions, self._has_instructions = template, actions, has_instructions
        self._at_hand = join_alternatives(*map(format_literal, template.at_hand))
        self._lacking = format_literal(template.lacking)
        self._answer = join_sequence('"Answer: "', answer)
        # With more sentences to write, the model argues with itself instead of deciding.
        facts = format_literal(f". {template.facts}")
        argument = self.add_rule(f"{format_literal(template.rules)} sentence ({facts} clause)?")
        self._allowed, self._forbidden, self._unknown = (
            self.add_rule(f"{argument} {format_literal(f'{text}\n')}") for text in template.verdicts
        )
        # With no count first, the model stops after one call, or adds one too many.
        before, _, after = map(format_literal, f"{template.several_calls}\n".partition("$count"))
        self._one_call = format_literal(f"{template.one_call}\n")
        self._several_calls = self.add_rule(f"{before} ([2-9] | [1-9] [0-9]) {after}")

    def __str__(self) -> str:
        return super().__str__() + _SHARED_RULES

    def build_thought(
        self, tools: Collection[ToolSpec], example_tools: Collection[str], follows_results: bool
    ) -> str:
        """Return the rule for a whole reply after its first label."""
        template = self._template
        # Tools with examples list no inputs: for a formula, the model would copy in the question.
        inputs = [
            self._build_required_line((), "step")
            if tool.name in example_tools
            else self._build_input_lines(tool)
            for tool in tools
        ]
        # A verdict covers one tool, so no other that needs one may follow. No other tool at all
        # may follow a source: the model would add the call whose input is still missing.
        unchecked = [self._actions[tool.name] for tool in tools if not self._needs_verdict(tool)]
        others = self.add_rule(join_alternatives(*unchecked)) if unchecked else ""
        source_level = template.source, [self._build_calls(tool, "") for tool in tools]
        top_level = template.tool, [self._build_calls(tool, others) for tool in tools]
        plans = [""] * len(tools)
        for prefix, calls in (*[source_level] * _MAX_SOURCE_DEPTH, top_level):
            sources = _build_complements(tuple(plans), self) if any(plans) else plans
            plans = [
                self._build_plan(prefix, *parts)
                for parts in zip(tools, inputs, calls, sources, strict=True)
            ]
        if not follows_results:
            return f"{_build_line(template.goal_prefix)} {join_alternatives(*plans)}"
        lines = f"{_build_line(template.learned)} {_build_line(template.remaining)}"
        return f"{lines} {join_alternatives(self._answer, *plans)}"

    def _needs_verdict(self, tool: ToolSpec) -> bool:
        return self._has_instructions and not tool.read_only

    def _build_calls(self, tool: ToolSpec, others: str) -> dict[str, str]:
        """Map each count line to its Actions: one of `tool`, then more of it or of `others`."""
        first = self._actions[tool.name]
        is_included = others and not self._needs_verdict(tool)
        later = self.add_rule(
            f'"Action: " {join_alternatives(others, "" if is_included else first)}'
        )
        several = self.add_rule(f'"Action: " {first} {later}{{1,{MAX_ACTIONS - 1}}} "PAUSE"')
        return {self._one_call: f'"Action: " {first} "PAUSE"', self._several_calls: several}

    def _build_plan(
        self,
        prefix: str,
        tool: ToolSpec,
        inputs: tuple[str, str],
        actions: dict[str, str],
        sources: str,
    ) -> str:
        """Return the rule from naming `tool` to the end. `sources` is the same for other tools."""
        complete, incomplete = inputs
        # If allowed to call a tool with an input marked as missing, the model fabricates it. If
        # allowed to answer at once, it asks the user for what another tool would give.
        fallback = sources or self._answer
        missing = join_sequence(incomplete, _build_line(self._template.missing), fallback)
        continuations = []
        for count, calls in actions.items():
            if self._needs_verdict(tool):
                calls = join_alternatives(
                    f"{self._allowed} {calls}",
                    join_sequence(self._forbidden, self._answer),
                    join_sequence(self._unknown, fallback),
                )
            continuations.append(f"{count} {join_alternatives(f'{complete} {calls}', missing)}")
        line = _build_line(f"{prefix} {tool.name},")
        return self.add_rule(f"{line} {join_alternatives(self._answer, *continuations)}")

    def _build_input_lines(self, tool: ToolSpec) -> tuple[str, str]:
        """Return the rules for the inputs: with all required ones available, and with some not."""
        required = tool.required
        optional = [name for name in tool.parameters if name not in required]
        if not 0 < len(optional) <= _MAX_LISTED_OPTIONS:
            return self._build_required_line(required, "step")
        either = f"({self._at_hand} remark | {self._lacking})"
        items = " and ".join(f'{format_literal(f" {name} (")} {either} ")"' for name in optional)
        options = self.add_rule(f"{format_literal(self._template.options)} {items} period")
        if not required:
            return options, ""
        complete, incomplete = self._build_required_line(required, "period")
        return f"{complete} {options}", incomplete

    def _build_required_line(self, inputs: Sequence[str], ending: str) -> tuple[str, str]:
        complete = unconstrained = ending  # what may follow, built from the last input backwards
        incomplete = conjunction = ""
        for name in reversed(inputs):
            available, missing = (
                f'{format_literal(f" {name} (")} {prefix} remark ")" {conjunction}'
                for prefix in (self._at_hand, self._lacking)
            )
            complete = self.add_rule(f"{available} {complete}")
            incomplete = self.add_rule(
                join_alternatives(
                    f"{missing} {unconstrained}", join_sequence(available, incomplete)
                )
            )
            unconstrained = self.add_rule(
                f"{join_alternatives(available, missing)} {unconstrained}"
            )
            conjunction = "and"
        prefix = format_literal(self._template.inputs)
        return f"{prefix} {complete}", join_sequence(prefix, incomplete)


def _build_complements(options: tuple[str, ...], rules: Rules) -> list[str]:
    """For each of `options`, return a rule that matches any of the others.

    They share a binary tree of unions, so their total size is linear. A chain of unions would
    exceed llama.cpp's depth limit of 256 rules.
    """

    @cache
    def build_union(group: tuple[str, ...]) -> str:
        if not (middle := len(group) // 2):
            return group[0]
        return rules.add_rule(f"{build_union(group[:middle])} | {build_union(group[middle:])}")

    def build_group(group: tuple[str, ...], outside: str) -> list[str]:
        if not (middle := len(group) // 2):
            return [outside]
        left, right = group[:middle], group[middle:]
        return [
            *build_group(left, rules.add_rule(join_alternatives(outside, build_union(right)))),
            *build_group(right, rules.add_rule(join_alternatives(outside, build_union(left)))),
        ]

    return build_group(options, "")


def _build_line(prefix: str) -> str:
    return f"{format_literal(prefix)} step"
