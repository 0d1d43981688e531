import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent.protocols.tool_calls.literals import read_value
from tests.support.parsing import (
    RETRY,
    build_tools,
    expect_call,
    format_test_id,
    parse_json_call,
    parse_reply,
)

STRING = {"type": "string"}
TEXTS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=8,
)


@given(VALUES, st.booleans(), st.sampled_from([None, 2]))
def test_json_parsing_matches_standard_library(value, ensure_ascii, indent):
    source = json.dumps(value, ensure_ascii=ensure_ascii, indent=indent)
    assert json.dumps(read_value(source)) == json.dumps(value)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{'a': (1, 2,), b: None,}", {"a": [1, 2], "b": None}),
        ('{a: """x "y"\nz""", b: r"\\n"}', {"a": 'x "y"\nz', "b": "\\n"}),
        ("{city: La Paz, days: 2}", {"city": "La Paz", "days": 2}),
        ('{a:<q>"x"\\n<q>}', {"a": '"x"\\n'}),
    ],
)
def test_lenient_syntax(source, value):
    assert read_value(source) == value


@pytest.mark.parametrize(
    "source",
    [
        '{"a": b}',
        '{"a": 1 + 2}',
        '{"a": NaN}',
        "[1 2]",
        '{"a"}',
        "[a: 1]",
        "{a: Paris, France}",
        "",
    ],
)
def test_invalid_literal_raises(source):
    with pytest.raises(ValueError, match="it "):
        read_value(source)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"data\archive\2024.csv", r"data\archive\2024.csv"),
        (r"\alpha = \frac{\pi}{2}", r"\alpha = \frac{\pi}{2}"),
        (r"\b\d+\b", r"\b\d+\b"),
        (r"C:\\new\\table", r"C:\new\table"),
        (r"a\tb\r\n\tnext\f\n", "a\tb\r\n\tnext\f\n"),
        (r"\u0008\ud83d\ude00\/", "\b😀/"),
        (r"\frac{1}{2}", None),
        (r"\bword\b", None),
        (r"3 \times 4", None),
        (r"2\times3", None),
        (r"$\nu$", None),
        (r"old\report.txt", None),
        (r"C:\temp\new.txt", None),
        (r"C:\Work\notes", None),
        (r"print('it\'s')", None),
    ],
    ids=format_test_id,
)
def test_backslash_is_kept_or_retried(mode, source, expected):
    actual = parse_json_call(mode, "use", f'{{"value": "{source}"}}', build_tools(STRING))
    assert actual == (expect_call("use", value=expected) if expected else RETRY)


def test_newline_escape_after_dollar_is_distinguished_from_latex():
    for text, expected in (
        (r"$x$\nand so", expect_call("use", value="$x$\nand so")),
        (r"$\nu_1$", RETRY),
    ):
        assert (
            parse_reply(f'Action: use: {{"value": "{text}"}}', tools=build_tools(STRING))
            == expected
        )
