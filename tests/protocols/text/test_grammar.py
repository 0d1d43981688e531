"""What the grammar accepts in llguidance. benchmarks/grammar.py checks the other engines."""

import json
import re
from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from react_agent.events import Reply
from react_agent.history import ModelTurn, ToolCall, ToolResult, UserTurn
from react_agent.models.profiles import SMALL_MODEL
from react_agent.protocols import PROTOCOLS, ToolChoice
from react_agent.protocols.preamble import render_primer
from react_agent.protocols.text.grammar import build_reply_grammar
from react_agent.schema import build_validator
from react_agent.tools import Tool, calculate
from react_agent.tools.spec import ToolSpec
from tests.support.gbnf import matches_grammar


def build_spec(name, required, multiline=(), /, **properties):
    schema = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(name, "", schema, multiline)


UNPRIMED = replace(SMALL_MODEL, thought_template=None)
TEXT = {"type": "string"}
TOOLS = [
    build_spec("find", ["words"], words=TEXT),
    build_spec("light", ["state"], state={"type": "string", "enum": ["on", 'o"ff']}),
    build_spec("ping", []),
    build_spec("run", ["program"], ["program"], program=TEXT, language=TEXT),
    build_spec(
        "book",
        ["city"],
        note={"type": ["string", "null"]},
        city=TEXT,
        nights={"type": "integer", "maximum": 9},
        guests={"type": "array", "items": {"properties": {"age": {"type": "number"}}}},
        extras={"type": "object"},
    ),
]


def format_reply(*actions):
    return "Thought: Go.\n" + "".join(f"Action: {action}\n" for action in actions) + "PAUSE"


@pytest.mark.parametrize(
    "action",
    [
        "find: x = 1; y",
        "find:\n```\nx = 1\ny\n```",
        'find: {"words": "two\\nlines"}',
        'light: {"state": "o\\"ff"}',
        "ping: {}",
        "run:\n```python\nprint(1)\n\nprint(2)\n```",
        'book: {"city": "Århus"}',
        'book: {"note": null, "city": "", "guests": [{"age": 1.5}, {}], "extras": {"a": [true]}}',
    ],
)
def test_valid_call_matches_grammar_and_parses(action):
    reply = format_reply(action, "ping: {}")
    assert matches_grammar(build_reply_grammar(TOOLS), reply)
    step = PROTOCOLS["text"]({tool.name: tool for tool in TOOLS}).read(Reply(reply))
    assert [action.problem for action in step.actions] == ["", ""]


@pytest.mark.parametrize(
    "action",
    [
        "search: x",
        "find: {words}",
        "light: dim",
        'light: {"state": "dim"}',
        'ping: {"host": 1}',
        "book: Oslo",
        'book: {"nights": 2}',
        'book: {"city": "Oslo", "city": "Bergen"}',
        'book: {"city": "Oslo", "nights": "2"}',
        'book: {"city": "Oslo", "nights": 2.5}',
        'book: {"city": "Oslo", "guests": [{"name": "A"}]}',
        'book: {"city": "Oslo",}',
    ],
)
def test_grammar_rejects_unknown_tool_or_invalid_argument(action):
    assert not matches_grammar(build_reply_grammar(TOOLS), format_reply(action))


def test_grammar_leaves_numeric_bounds_to_validation():
    assert matches_grammar(
        build_reply_grammar(TOOLS), format_reply('book: {"city": "Oslo", "nights": 14}')
    )


def test_definitions_may_be_recursive():
    node = {"properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
    tool = build_spec("tree", [], top={"$ref": "#/$defs/node"}, a={"$ref": "#/$defs/a"})
    tool.schema["$defs"] = {"node": node, "a": {"anyOf": [{"$ref": "#/$defs/a"}, TEXT]}}
    grammar = build_reply_grammar([tool])
    assert matches_grammar(
        grammar, format_reply('tree: {"top": {"kids": [{"kids": [{}]}]}, "a": ""}')
    )
    assert not matches_grammar(grammar, format_reply('tree: {"top": {"kids": [{"kids": [1]}]}}'))


@settings(max_examples=40)
@given(st.dictionaries(st.text(max_size=4), st.tuples(st.booleans(), st.booleans()), max_size=4))
def test_object_is_allowed_exactly_if_it_has_required_fields(fields):
    required = [name for name, (is_required, _) in fields.items() if is_required]
    schema = {"properties": {name: {"type": "integer"} for name in fields}, "required": required}
    arguments = {name: 1 for name, (_, is_given) in fields.items() if is_given}
    reply = format_reply(f"f: {json.dumps(arguments, ensure_ascii=False)}")
    grammar = build_reply_grammar([ToolSpec("f", "", schema)])
    assert matches_grammar(grammar, reply) == (set(required) <= set(arguments))


@pytest.mark.parametrize(
    ("choice", "allowed"),
    [
        (ToolChoice(), [True, True, True]),
        (ToolChoice(may_call=False), [True, False, False]),
        (ToolChoice(may_answer=False), [False, True, True]),
        (ToolChoice(may_answer=False, tool="ping"), [False, False, True]),
    ],
)
def test_grammar_enforces_tool_choice(choice, allowed):
    protocol = PROTOCOLS["text"]({tool.name: tool for tool in TOOLS}, profile=UNPRIMED)
    grammar = protocol.render([UserTurn("?")], choice).grammar
    replies = ["Thought: Done.\nAnswer: Yes.", format_reply("find: x"), format_reply("ping: {}")]
    assert [matches_grammar(grammar, reply) for reply in replies] == allowed


@pytest.mark.parametrize("choice", [ToolChoice(), ToolChoice(may_call=False)])
def test_answer_must_match_output_schema(choice):
    output = build_validator({"properties": {"total": {"type": "number"}}, "required": ["total"]})
    protocol = PROTOCOLS["text"]({"ping": TOOLS[2]}, profile=UNPRIMED, output=output)
    grammar = protocol.render([UserTurn("?")], choice).grammar
    assert matches_grammar(grammar, 'Thought: Done.\nAnswer: {"total": 4.5}')
    assert not matches_grammar(grammar, "Thought: Done.\nAnswer: The total is 4.5.")


QUESTION_HISTORY = [UserTurn("?")]
RESULT_HISTORY = [*QUESTION_HISTORY, ModelTurn("", (ToolCall("ping", {}),)), ToolResult("pong")]
PLAN = "Thought: The user wants x.\nThe closest tool is {}, so it fits.\n".format
NEXT = "The closest tool is {}, so it fits.\n".format
SOURCE = "The closest source is {}, so it fits.\n".format
REVIEW = "Thought: I called x.\nLeft to do: y.\n"
ONE, TWO = "That takes 1 call.\n", "That takes 2 calls.\n"
PING, TRIP = "Action: ping: {}\n", 'Action: trip: {"start": "A", "end": "B"}\n'
PING_PLAN = f"{ONE}It needs nothing.\n"
INPUTS_AVAILABLE = (
    "It needs start (given: A (north)) and end (to be composed).\nIt may take via (not given)"
)
INPUT_MISSING = f"{PLAN('trip')}{ONE}It needs start (given: A), end (not given).\nMissing: end"
CUSTOM_TOOLS = [TOOLS[2], build_spec("trip", ["start", "end"], start=TEXT, end=TEXT, via=TEXT)]


def build_primed_protocol(tools=CUSTOM_TOOLS, **options):
    return PROTOCOLS["text"]({tool.name: tool for tool in tools}, profile=SMALL_MODEL, **options)


@pytest.mark.parametrize(
    ("history", "reply", "is_allowed"),
    [
        (QUESTION_HISTORY, f"{PLAN('ping')}Answer: No.", True),
        (QUESTION_HISTORY, f"{PLAN('pong')}Answer: No.", False),
        (QUESTION_HISTORY, "Answer: No.", False),
        (QUESTION_HISTORY, f"{PLAN('ping')}{ONE}It needs nothing.\n{PING}PAUSE", True),
        (QUESTION_HISTORY, f"{PLAN('trip')}{TWO}{INPUTS_AVAILABLE}.\n{TRIP}{PING}PAUSE", True),
        (QUESTION_HISTORY, f"{PLAN('trip')}{ONE}{INPUTS_AVAILABLE}.\n{TRIP * 2}PAUSE", False),
        (QUESTION_HISTORY, f"{PLAN('trip')}{TWO}{INPUTS_AVAILABLE}.\n{TRIP}PAUSE", False),
        (QUESTION_HISTORY, f"{PLAN('trip')}{INPUTS_AVAILABLE}.\n{TRIP}PAUSE", False),
        (QUESTION_HISTORY, f"{PLAN('trip')}{ONE}It needs start (given: A).\n{TRIP}PAUSE", False),
        (RESULT_HISTORY, f"{REVIEW}Answer: Yes.", True),
        (QUESTION_HISTORY, f"{PLAN('ping')}{ONE}It needs nothing.\n{TRIP}PAUSE", False),
        (RESULT_HISTORY, f"{REVIEW}{NEXT('ping')}{TWO}It needs nothing.\n{PING}{TRIP}PAUSE", True),
        (RESULT_HISTORY, f"{REVIEW}{PING}PAUSE", False),
        (RESULT_HISTORY, "Answer: Yes.", False),
    ],
)
def test_grammar_enforces_thought_template(history, reply, is_allowed):
    assert matches_grammar(build_primed_protocol().render(history).grammar, reply) == is_allowed
    if is_allowed:
        assert not build_primed_protocol().read(Reply(reply)).problem


@pytest.mark.parametrize(
    ("ending", "is_allowed"),
    [
        (".\nAnswer: Where to?", False),
        (f".\n{SOURCE('ping')}Answer: Where to?", True),
        (f".\n{SOURCE('ping')}{PING_PLAN}{PING}PAUSE", True),
        (f", which I can guess.\n{PING}PAUSE", False),
        (f".\n{SOURCE('trip')}{ONE}{INPUTS_AVAILABLE}.\n{TRIP}PAUSE", False),
        (f".\n{SOURCE('ping')}{PING_PLAN}{PING}{TRIP}PAUSE", False),
        (f".\n{SOURCE('ping')}{TWO}It needs nothing.\n{PING}{TRIP}PAUSE", False),
        (f".\n{SOURCE('ping')}{TWO}It needs nothing.\n{PING}{PING}PAUSE", True),
    ],
)
def test_grammar_rejects_call_with_input_marked_missing(ending, is_allowed):
    assert (
        matches_grammar(
            build_primed_protocol().render(QUESTION_HISTORY).grammar, INPUT_MISSING + ending
        )
        == is_allowed
    )


def test_optional_input_is_listed_and_does_not_block_call():
    plan = f"{PLAN('trip')}{ONE}{INPUTS_AVAILABLE}.\n"
    grammar = build_primed_protocol().render(QUESTION_HISTORY).grammar
    assert matches_grammar(grammar, f"{plan}{TRIP}PAUSE")
    assert matches_grammar(grammar, plan.replace("not given", "given: C") + f"{TRIP}PAUSE")
    assert not matches_grammar(grammar, plan.partition("It may")[0] + f"{TRIP}PAUSE")
    assert not matches_grammar(grammar, f"{plan}Missing: via.\nAnswer: By which way?")


def test_thought_need_not_list_inputs_of_tool_with_examples():
    grammar = build_primed_protocol([calculate, *CUSTOM_TOOLS]).render(QUESTION_HISTORY).grammar
    assert matches_grammar(
        grammar, f"{PLAN('calculate')}{ONE}It needs a sum.\nAction: calculate: 1\nPAUSE"
    )


@pytest.mark.parametrize(
    ("choice", "allowed"),
    [
        (ToolChoice(), [True, True, True]),
        (ToolChoice(may_call=False), [True, False, False]),
        (ToolChoice(may_answer=False), [False, True, True]),
        (ToolChoice(may_answer=False, tool="trip"), [False, False, True]),
    ],
)
def test_template_grammar_enforces_tool_choice_and_output_schema(choice, allowed):
    protocol = build_primed_protocol(output=build_validator({"type": "integer"}))
    first = [
        f"{PLAN('ping')}Answer: 4",
        f"{INPUT_MISSING}.\n{SOURCE('ping')}{PING_PLAN}{PING}PAUSE",
        f"{PLAN('trip')}{ONE}{INPUTS_AVAILABLE}.\n{TRIP}PAUSE",
    ]
    later = [
        f"{REVIEW}Answer: 4",
        f"{REVIEW}{NEXT('ping')}{PING_PLAN}{PING}PAUSE",
        f"{REVIEW}{NEXT('trip')}{ONE}{INPUTS_AVAILABLE}.\n{TRIP}PAUSE",
    ]
    for history, replies in ((QUESTION_HISTORY, first), (RESULT_HISTORY, later)):
        grammar = protocol.render(history, choice).grammar
        assert [matches_grammar(grammar, reply) for reply in replies] == allowed
        assert not matches_grammar(grammar, f"{replies[0]} or so")


def test_primer_replies_match_template_grammar():
    template = SMALL_MODEL.thought_template
    messages = [message["content"] for message in render_primer(template, {}, "")]
    for prompt, reply in zip(messages[::2], messages[1::2], strict=False):
        if listed := re.findall(r"(?m)^(\w+): .*\n  Input: (.*)", prompt):
            has_instructions = template.instructions_heading in prompt
            tools = [
                build_spec(
                    name,
                    re.findall(r'"(\w+)":', inputs),
                    **dict.fromkeys(re.findall(r'"(\w+)"\??:', inputs), True),
                )
                for name, inputs in listed
            ]
        grammar = build_reply_grammar(
            [replace(tool, read_only=tool.name == "inspect_bed") for tool in tools],
            template=template,
            follows_results=prompt.startswith("Observation:"),
            has_instructions=has_instructions,
        )
        assert matches_grammar(grammar, reply), reply


def test_instructions_follow_tool_list():
    request = build_primed_protocol(instructions="Never ping.").render(QUESTION_HISTORY)
    assert request.lead_in.endswith("\n\nRules:\nNever ping.\n\n")
    assert request.messages[: request.preamble] == build_primed_protocol().preamble[:-1]


@pytest.mark.parametrize(
    ("verdict", "allowed"),
    [
        ("", [False, False, False]),
        ("The rules say x, so it is allowed.\n", [True, False, False]),
        ("The rules say x, so it is not allowed.\n", [False, True, False]),
        ("The rules say x, so I must look it up.\n", [False, False, True]),
    ],
)
def test_verdict_on_instructions_decides_whether_a_write_may_follow(verdict, allowed):
    tools = [replace(CUSTOM_TOOLS[0], read_only=True), CUSTOM_TOOLS[1]]
    grammar = build_primed_protocol(tools, instructions="x").render(QUESTION_HISTORY).grammar
    plan = f"{PLAN('trip')}{ONE}{INPUTS_AVAILABLE}.\n{verdict}"
    endings = f"{TRIP}PAUSE", "Answer: No.", f"{SOURCE('ping')}{PING_PLAN}{PING}PAUSE"
    assert [matches_grammar(grammar, plan + ending) for ending in endings] == allowed


def test_write_cannot_follow_a_read_without_a_verdict():
    tools = [replace(CUSTOM_TOOLS[0], read_only=True), CUSTOM_TOOLS[1]]
    grammar = build_primed_protocol(tools, instructions="x").render(QUESTION_HISTORY).grammar
    plan = f"{PLAN('ping')}{TWO}It needs nothing.\n{PING}"
    assert matches_grammar(grammar, f"{plan}{PING}PAUSE")
    assert not matches_grammar(grammar, f"{plan}{TRIP}PAUSE")


def test_chain_of_sources_is_bounded():
    grammar = build_primed_protocol(build_numbered_tools(3)).render(QUESTION_HISTORY).grammar
    missing = f"{ONE}It needs a (not given).\nMissing: a.\n"
    chain = f"{PLAN('t0x')}{missing}{SOURCE('t1x')}{missing}{SOURCE('t2x')}{missing}"
    assert matches_grammar(grammar, f"{chain}Answer: Which a?")
    assert not matches_grammar(grammar, f"{chain}{SOURCE('t0x')}Answer: Which a?")


def test_only_tool_with_missing_input_leads_to_answer():
    grammar = build_primed_protocol(CUSTOM_TOOLS[1:]).render(QUESTION_HISTORY).grammar
    assert matches_grammar(grammar, f"{INPUT_MISSING}.\nAnswer: Where to?")


def test_model_may_answer_after_action_label():
    reply = "Thought: I know it.\nAction: None\nAnswer: Yes."
    assert matches_grammar(build_reply_grammar(TOOLS), reply)
    assert PROTOCOLS["text"]({"find": TOOLS[0]}).read(Reply(reply)).answer == "Yes."


@pytest.mark.parametrize("line", ["Act two.", "Answers vary.", "Thought: again.", "PAUSE here."])
def test_thought_line_cannot_start_like_label(line):
    assert not matches_grammar(build_reply_grammar(TOOLS), f"Thought: Go.\n{line}\nAnswer: Yes.")


@pytest.mark.parametrize("ending", ["Answer: Yes.", f"{PING}PAUSE"])
def test_thought_has_up_to_14_lines(ending):
    grammar = build_reply_grammar(TOOLS)
    lines = "Thought: Go.\nAnd then\n\nAccept it.\nThose too.\n" + "Plan it.\n" * 10
    assert matches_grammar(grammar, lines + ending)
    assert not matches_grammar(grammar, f"{lines}One more.\n{ending}")


@pytest.mark.parametrize("value", ['{"a": 1}', '{"b": {}}', "[1]", '[1, {"a": []}]'])
def test_variants_with_and_without_recursion_may_share_prefix(value):
    closed = {"properties": {"a": {"type": "integer"}}}
    variants = [closed, {"type": "object"}, {"items": {"type": "integer"}}, {"type": "array"}]
    grammar = build_reply_grammar([build_spec("f", [], x={"anyOf": variants}, y={}, z=TEXT)])
    assert matches_grammar(grammar, format_reply(f'f: {{"x": {value}, "y": 1, "z": ""}}'))


@pytest.mark.parametrize(
    ("value", "is_allowed"),
    [("3.10", True), ('"-3.10"', True), ("3", True), ('"$3"', False), ('"1,000"', False)],
)
def test_decimal_must_be_number(value, is_allowed):
    def pay(amounts: list[Decimal | None]): ...

    grammar = build_reply_grammar([Tool(pay)])
    assert (
        matches_grammar(grammar, format_reply(f'pay: {{"amounts": [null, {value}]}}')) == is_allowed
    )
    protocol = PROTOCOLS["text"]({}, profile=UNPRIMED, output=build_validator(Decimal))
    assert (
        matches_grammar(protocol.render(QUESTION_HISTORY).grammar, f"Answer: {value}") == is_allowed
    )


def build_numbered_tools(count):
    return [build_spec(f"t{index}x", ["a"], a={"type": "integer"}) for index in range(count)]


@pytest.mark.parametrize("tool_count", [2, 7])
def test_any_other_tool_may_be_source_of_missing_input(tool_count):
    grammar = (
        build_primed_protocol(build_numbered_tools(tool_count)).render(QUESTION_HISTORY).grammar
    )
    for first in range(tool_count):
        plan = f"{PLAN(f't{first}x')}{ONE}It needs a (not given).\nMissing: a.\n"
        for second in range(tool_count):
            source = f"{SOURCE(f't{second}x')}{ONE}It needs a (given: 1).\n"
            reply = f'{plan}{source}Action: t{second}x: {{"a": 1}}\nPAUSE'
            assert matches_grammar(grammar, reply) == (first != second)


def test_grammar_size_is_linear_in_tool_count():
    protocols = (build_primed_protocol(build_numbered_tools(count)) for count in (50, 200))
    small, large = (len(protocol.render(QUESTION_HISTORY).grammar) for protocol in protocols)
    assert large < 4.4 * small
