import pytest

from react_agent.protocols.signature import format_usage
from react_agent.tools.spec import ToolSpec


def format_properties(definitions=None, **properties):
    schema = {"properties": properties, "required": list(properties)[:1], "$defs": definitions}
    return format_usage(ToolSpec("f", "", schema if definitions else schema | {"$defs": {}}))


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "string", "format": "date", "title": "X"}, '<x> (format "date")'),
        ({"type": "string", "enum": ["a", "é"]}, '{"x": "a"|"é"}'),
        ({"type": "integer", "minimum": 0, "default": 3}, '{"x": integer (minimum 0; default 3)}'),
        ({"type": ["number", "null"], "description": "In\n km."}, '{"x": number|null (In km)}'),
        ({"anyOf": [{"pattern": "^A"}, {"type": "null"}]}, '{"x": any (pattern "^A")|null}'),
        (
            {
                "type": "array",
                "maxItems": 2,
                "items": {"properties": {"y": {"description": "Why"}}},
            },
            '{"x": [{"y"?: any (Why)}, ...] (maxItems 2)}',
        ),
        (
            {"type": "object", "additionalProperties": {"type": "number"}},
            '{"x": object (additionalProperties {"type": "number"})}',
        ),
        (True, '{"x": any}'),
    ],
)
def test_signature_includes_all_constraints(schema, text):
    assert format_properties(x=schema) == text


def test_definition_is_expanded_once():
    node = {"$ref": "#/$defs/Node"}
    text = format_properties({"Node": {"properties": {"next": node}}}, first=node, last=node)
    assert text == '{"first": Node={"next"?: Node}, "last"?: Node}'
