import datetime
import json
from decimal import Decimal

import pytest
from pydantic import BaseModel

from react_agent import Tool
from react_agent.events import Reply
from react_agent.protocols import TextProtocol
from tests.support.parsing import (
    RETRY,
    build_tools,
    expect_call,
    format_test_id,
    index_by_name,
    parse_json_call,
    parse_reply,
)

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
STRINGS, INTEGERS = ({"type": "array", "items": item} for item in (STRING, INTEGER))


@pytest.mark.parametrize(
    ("schema", "source", "expected"),
    [
        (STRINGS, "[3.9, 3.10]", ["3.9", "3.10"]),
        (STRING, "1.50", "1.50"),
        (STRING, "1e3", "1e3"),
        (STRING, "01234", "01234"),
        ({"enum": ["3.9", "3.10"]}, "3.10", "3.10"),
        ({"anyOf": [STRING, {"type": "null"}]}, "2.0", "2.0"),
        ({"type": ["string", "number"]}, "2.50", 2.5),
        (INTEGER, '"3"', 3),
        (INTEGER, "3.0", 3),
        ({"type": "boolean"}, '"false"', False),
        (STRINGS, '"[\\"a\\", 1.10]"', ["a", "1.10"]),
        ({"type": "object", "properties": {"n": INTEGER}}, '"{\\"n\\": \\"1\\"}"', {"n": 1}),
        (STRING, '"[1, 2]"', "[1, 2]"),
        ({}, '"3"', "3"),
        (True, "1.10", 1.1),
    ],
    ids=format_test_id,
)
def test_json_value_is_coerced_to_schema_type(mode, schema, source, expected):
    actual = parse_json_call(mode, "use", f'{{"value": {source}}}', build_tools(schema))
    assert json.dumps(actual) == json.dumps(expect_call("use", value=expected))


def test_coercion_resolves_references(mode):
    class Package(BaseModel):
        version: str
        size: int = 0

    def use(packages: list[Package] | None = None): ...

    actual = parse_json_call(
        mode, "use", '{"packages": [{"version": 1.20, "size": ""}]}', index_by_name(use)
    )
    assert actual == expect_call("use", packages=[{"version": "1.20"}])


@pytest.mark.parametrize(
    ("schema", "source", "expected"),
    [
        (STRINGS, "3.9, 3.10", ["3.9", "3.10"]),
        (STRINGS, "true, 007, St. John's", ["true", "007", "St. John's"]),
        (STRINGS, '"a, b", "c"', ["a, b", "c"]),
        (INTEGERS, "[1, 2]", [1, 2]),
        (INTEGERS, "100,200", [100, 200]),
        (INTEGERS, "1,500, 2,500", None),
        (INTEGERS, "1,000", None),
        (INTEGER, "12", 12),
        (INTEGER, "12 or 13", None),
    ],
    ids=format_test_id,
)
def test_bare_text_is_coerced_to_schema_type(schema, source, expected):
    actual = parse_reply(f"Action: use: {source}", tools=build_tools(schema))
    assert actual == (expect_call("use", value=expected) if expected else RETRY)


@pytest.mark.parametrize(
    ("schema", "source", "arguments"),
    [
        (INTEGER, '""', {}),
        (INTEGER, "null", {}),
        (STRING, "null", {}),
        ({"type": "string", "enum": ["a"]}, '""', {}),
        (STRING, '""', {"value": ""}),
        ({"type": ["integer", "null"]}, "null", {"value": None}),
        (INTEGER, "0", {"value": 0}),
    ],
    ids=format_test_id,
)
def test_empty_optional_value_means_its_default(mode, schema, source, arguments):
    actual = parse_json_call(
        mode, "use", f'{{"value": {source}}}', build_tools(schema, required=False)
    )
    assert actual == expect_call("use", **arguments)


class Seat(BaseModel):
    row: int
    side: str = "aisle"


@pytest.mark.parametrize(
    ("annotation", "source", "expected"),
    [
        (Decimal, "1.000000000000000001", Decimal("1.000000000000000001")),
        (int, "true", None),
        (datetime.datetime, "20270103", None),
        (datetime.date | None, '"86400"', None),
        (datetime.date, '"2027-01-03"', datetime.date(2027, 1, 3)),
        (Seat, '{"row": 1, "sdie": "window"}', None),
    ],
)
def test_validated_argument_is_exact_or_rejected(annotation, source, expected):
    def use(value: annotation):
        pass

    tool = Tool(use)
    (action,) = (
        TextProtocol({"use": tool}).read(Reply(f'Action: use: {{"value": {source}}}')).actions
    )
    assert (None if action.problem else tool.validate(action.arguments)["value"]) == expected
