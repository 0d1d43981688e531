"""Per-model tuning, as data. The default profile has no examples and no grammar."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"  # of the embedded engine; its profile is SMOLLM3
SMALL_PARAMETER_LIMIT = 10_000_000_000  # `auto` selects the small profile below this


@dataclass(frozen=True)
class ThoughtTemplate:
    """Few-shot examples with fictional tools, and the format of their Thoughts.

    Unless noted, a field is a line prefix, which the grammar enforces.
    """

    file: str  # in prompts/
    instructions_heading: str  # precedes the instructions, which follow the tool list
    goal_prefix: str  # the first line after a question
    learned: str  # the first line after results
    remaining: str  # the second
    tool: str  # precedes the name of one tool
    one_call: str  # a complete line
    several_calls: str  # likewise, with $count
    inputs: str  # precedes that tool's required inputs, each with a remark in brackets
    options: str  # likewise for its optional inputs
    at_hand: tuple[str, ...]  # prefixes of the remark on an available input
    lacking: str  # prefix of the remark on an unavailable input
    missing: str  # a further line, if a required input is unavailable
    source: str  # as `tool`, for another tool that may give what is missing
    rules: str  # a line before a write, if there are instructions
    facts: str  # starts its second and last sentence, if any
    verdicts: tuple[str, str, str]  # its possible endings: call, refuse, or use a source


@dataclass(frozen=True)
class Profile:
    examples: str = ""  # a file of few-shot examples in prompts/
    thought_template: ThoughtTemplate | None = None  # used if one of the tools has no example
    parallel_calls: bool = False  # whether its chat template supports several calls per message
    # Follows a lookup, an error, and any result if a tool has no example. It may use $question.
    reminder: str = ""
    grammar: bool = False  # whether replies are constrained by a GBNF grammar
    sampling: Mapping[str, Any] = field(default_factory=dict)  # fields of each request
    retry_sampling: Mapping[str, Any] = field(default_factory=dict)  # after a failed read twice
    lookup_budget: int = 2000  # approximate maximum characters per excerpt
    chat_template: str = ""  # a file in prompts/ that replaces the model's own
    max_tokens: int = 0  # the default limit of a reply; 0 is the server's
    max_reasoning_tokens: int = 0  # the same, if the model may reason first


DEFAULT_PROFILE = Profile()

SMALL_MODEL = Profile(
    examples="examples.txt",
    # Unconstrained, a small model calls the most similar tool and invents missing arguments.
    thought_template=ThoughtTemplate(
        "primer.txt",
        instructions_heading="Rules:",
        goal_prefix="The user wants",
        tool="The closest tool is",
        inputs="It needs",
        options="It may take",
        at_hand=("given", "to be composed"),
        lacking="not given",
        missing="Missing:",
        source="The closest source is",
        rules="The rules",
        facts="Here",
        verdicts=(", so it is allowed.", ", so it is not allowed.", ", so I must look it up."),
        # After "Now I know" it repeats a write, and after "I have now" it invents a success.
        learned="I called",
        remaining="Left to do:",
        one_call="That takes 1 call.",
        several_calls="That takes $count calls.",
    ),
    # Without it, the model reports the latest result or error, and forgets what it was asked.
    reminder="Question: $question",
    grammar=True,
    # At temperature 0 it repeats a failed reply verbatim. The seed keeps runs reproducible.
    retry_sampling={"temperature": 0.7, "seed": 1},
    # Longer excerpts seldom contain more answers, and on a CPU every token read costs time.
    lookup_budget=600,
    max_tokens=1024,
    max_reasoning_tokens=4096,
)
"""`--profile small`."""

SMOLLM3 = replace(SMALL_MODEL, chat_template="smollm3.jinja", parallel_calls=True)


def select_profile(choice: str, reported_count: int, named_count: int) -> tuple[Profile, str]:
    """Return the profile and the reason for it, given the parameter counts (0 is unknown)."""
    if choice != "auto":
        return SMALL_MODEL if choice == "small" else DEFAULT_PROFILE, f"{choice}, as configured"
    if not (count := reported_count or named_count):
        return DEFAULT_PROFILE, "plain, because the model's size is unknown"
    source = "the server reports" if reported_count else "the model's name says"
    reason = f"because {source} {count / 1e9:.3g} billion parameters"
    if count < SMALL_PARAMETER_LIMIT:
        return SMALL_MODEL, f"small, {reason}"
    return DEFAULT_PROFILE, f"plain, {reason}"
