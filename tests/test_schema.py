"""Every consumer of a JSON schema reads it in the same way."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from react_agent import Agent, ReactAgentError, Tool
from react_agent.models import Scripted
from react_agent.models.endpoint.quirks import inline_tool_references
from react_agent.protocols.signature import format_usage
from react_agent.protocols.text.gbnf import JsonRules
from react_agent.protocols.tool_calls.binding import bind_call
from react_agent.protocols.tool_calls.syntaxes import Call
from react_agent.schema import SchemaError, SchemaValidator
from react_agent.tools.spec import ToolSpec
from tests.support.gbnf import matches_grammar

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
POINT = {"type": "object", "properties": {"x": INTEGER}, "required": ["x"]}
REFERENCE = {"$ref": "#/$defs/P"}
CONTACT = {"email": STRING, "phone": STRING}
CONTACT_REQUIREMENTS = [{"required": ["email"]}, {"required": ["phone"]}]


def build_object(properties, **keywords):
    return {"type": "object", "properties": properties} | keywords


def bind_arguments(schema, arguments):
    return bind_call(Call("f", arguments), {"f": ToolSpec("f", "", schema)})


def matches_schema_grammar(schema, value):
    rules = JsonRules()
    return matches_grammar(f"root ::= {rules.add_schema(schema)}\n{rules}", json.dumps(value))


def inline_references(schema):
    return inline_tool_references({"function": {"parameters": schema}})["function"]["parameters"]


@pytest.mark.parametrize(
    "schema",
    [
        build_object({"at": {"allOf": [REFERENCE]}}, **{"$defs": {"P": POINT}}),
        build_object({"at": REFERENCE | {"$defs": {"P": POINT}}}),
        build_object({"at": REFERENCE | {"nullable": True}}, **{"$defs": {"P": POINT}}),
        build_object({"at": {"$ref": "#/definitions/a~1b%20c"}}, definitions={"a/b c": POINT}),
        build_object({"at": {"$ref": "#/components/P"}}, components={"P": POINT}),
        build_object({"at": {"$ref": "#p"}}, **{"$defs": {"P": POINT | {"$anchor": "p"}}}),
        build_object({"at": {"$ref": "urn:p"}}, **{"$defs": {"P": POINT | {"$id": "urn:p"}}}),
        build_object(
            {"at": REFERENCE | {"$id": "urn:at", "$defs": {"P": POINT}}}, **{"$defs": {"P": STRING}}
        ),
        {"$ref": "#/$defs/A", "$defs": {"A": build_object({"at": REFERENCE}), "P": POINT}},
        {"allOf": [build_object({"n": INTEGER}), build_object({"at": POINT})]},
    ],
)
def test_all_consumers_resolve_reference(schema):
    tool = ToolSpec("f", "", schema)
    assert "at" in tool.parameters
    assert '{"x": integer}' in format_usage(tool)
    action = bind_arguments(schema, {"at": {"x": "1"}})
    assert (action.arguments, action.problem) == ({"at": {"x": 1}}, "")
    assert bind_arguments(schema, {"at": {"x": "one"}}).problem
    assert matches_schema_grammar(schema, {"at": {"x": 1}})
    assert not matches_schema_grammar(schema, {"at": {"x": "1"}})
    inlined = json.dumps(inline_references(schema))
    assert "$ref" not in inlined
    assert '"x": {"type": "integer"}' in inlined


def test_nested_definitions_with_one_name_stay_distinct():
    first, second = (REFERENCE | {"$defs": {"P": target}} for target in (STRING, INTEGER))
    schema = build_object({"a": first, "b": second})
    assert format_usage(ToolSpec("f", "", schema)) == '{"a"?: P=string, "b"?: P2=integer}'
    assert bind_arguments(schema, {"a": 1, "b": "1"}).arguments == {"a": "1", "b": 1}


def test_data_that_looks_like_reference_is_unchanged():
    schema = build_object({"a": {"const": REFERENCE}}, **{"$defs": {"P": POINT}})
    assert inline_references(schema)["properties"]["a"] == {"const": REFERENCE}
    assert not bind_arguments(schema, {"a": REFERENCE}).problem


def test_unresolvable_reference_is_rejected_at_construction_and_never_fetched(model, tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    for reference in ("#/$defs/missing", f"{model.url}/schema", path.as_uri()):
        tool = Tool(lambda a: a, name="f", schema=build_object({"a": {"$ref": reference}}))
        with pytest.raises(ReactAgentError, match="leads nowhere"):
            Agent(Scripted(), tools=[tool])
    SchemaValidator({"$schema": f"{model.url}/dialect", "type": "string"})
    assert model.received == []


class Point(BaseModel):
    x: int


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (dict[str, Point], 'object (additionalProperties Point={"x": integer})'),
        (tuple[Point, Point], '[Point={"x": integer}, Point] (maxItems 2; minItems 2)'),
    ],
)
def test_signature_shows_models_inside_containers(annotation, expected):
    def plot(value: annotation): ...

    assert format_usage(Tool(plot)) == f'{{"value": {expected}}}'


@pytest.mark.parametrize(("keyword", "quantifier"), [("anyOf", "at least"), ("oneOf", "exactly")])
def test_alternative_requirements(keyword, quantifier):
    schema = build_object(CONTACT, **{keyword: CONTACT_REQUIREMENTS})
    note = f'{quantifier} one is required: "email", or "phone"'
    assert (
        format_usage(ToolSpec("f", "", schema))
        == f'{{"email"?: string, "phone"?: string}} ({note})'
    )
    assert [matches_schema_grammar(schema, value) for value in ({}, {"phone": "1"})] == [
        False,
        True,
    ]


WRAPPERS = [
    lambda inner: {"type": "array", "items": inner},
    lambda inner: {"prefixItems": [STRING, inner]},
    lambda inner: {"type": "object", "additionalProperties": inner},
    lambda inner: {"patternProperties": {"^a": inner}},
    lambda inner: {"dependentSchemas": {"a": inner}},
    lambda inner: {"if": {"required": ["a"]}, "then": inner},
    lambda inner: {"anyOf": [inner, {"type": "null"}]},
    lambda inner: {"oneOf": [STRING, inner]},
    lambda inner: {"allOf": [inner], "nullable": True},
    lambda inner: {"anyOf": CONTACT_REQUIREMENTS, "allOf": [inner]},
    lambda inner: {"$ref": f"#/$defs/D{len(str(inner))}", "$defs": {f"D{len(str(inner))}": inner}},
]


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(WRAPPERS), st.booleans()), min_size=1, max_size=5))
def test_signature_shows_every_property(layers):
    schema, names = build_object({"leaf": STRING}), ["leaf"]
    for index, (wrap, has_property) in enumerate(layers):
        schema = wrap(schema)
        if has_property:
            names.append(f"p{index}")
            schema.pop("type", None)
            schema |= {"properties": {names[-1]: INTEGER}, "required": names[-1:]}
    text = format_usage(ToolSpec("f", "", schema))
    assert [name for name in names if f'"{name}"' not in text] == []
    assert "$ref" not in text


@pytest.mark.parametrize("required", [[], ["due"]])
@pytest.mark.parametrize("inner", [STRING, {"type": "string", "enum": ["a"]}, {"allOf": [POINT]}])
def test_nullable_passes_null(inner, required):
    schema = build_object({"due": inner | {"nullable": True}}, required=required)
    action = bind_arguments(schema, {"due": None})
    assert (action.arguments, action.problem) == ({"due": None}, "")
    assert matches_schema_grammar(schema, {"due": None})


@pytest.mark.parametrize("extra", [{}, True])
def test_empty_schema_allows_additional_properties(extra):
    assert matches_schema_grammar(build_object({}, additionalProperties=extra), {"colour": "red"})


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"allOf": [{"type": "number"}, {"type": ["integer", "string"]}]}, 1, 1.5),
        ({"allOf": [{"items": {"type": ["integer", "null"]}}, {"items": INTEGER}]}, [1], [None]),
    ],
)
def test_all_of_intersects_types(schema, valid, invalid):
    assert matches_schema_grammar(schema, valid)
    assert not matches_schema_grammar(schema, invalid)


def test_coercion_follows_discriminator():
    variants = [
        build_object({"kind": {"const": type_name}, "value": {"type": type_name}})
        for type_name in ("string", "number")
    ]
    arguments = {"kind": "number", "value": 2}
    assert bind_arguments({"oneOf": variants}, arguments).arguments == arguments


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_deep_recursive_union_is_validated_without_enumerating_branches(keyword):
    operators = [build_object({"arg": REFERENCE, "op": {"const": op}}) for op in ("neg", "abs")]
    validator = SchemaValidator(REFERENCE | {"$defs": {"P": {keyword: [*operators, INTEGER]}}})
    valid, invalid = 1, "one"
    for _ in range(30):  # 2**30 paths
        valid, invalid = ({"arg": value, "op": "abs"} for value in (valid, invalid))
    assert validator.check(valid) == valid
    with pytest.raises(SchemaError, match="is not valid under"):
        validator.check(invalid)
