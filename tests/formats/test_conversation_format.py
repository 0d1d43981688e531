"""conversation-3.json was written by to_json() in format 3. Never edit it."""

import json
from contextlib import suppress
from decimal import Decimal

import pytest

from react_agent import ReactAgentError
from tests.agent.test_approval import Shop
from tests.support import FORMATS
from tests.test_stored_formats import assert_contains

TEXT = (FORMATS / "conversation-3.json").read_text("utf-8")


def test_format_3_keeps_every_field_and_resumes(mode):
    shop = Shop(mode)
    conversation = shop.make_agent("Refunded.").conversation(after=TEXT)
    assert_contains(json.loads(conversation.to_json())["events"], json.loads(TEXT)["events"])
    (approval,) = conversation.pending
    assert (approval.tool, approval.arguments["customer"]) == ("refund", "bo")
    assert conversation.resume({approval.call_id: True}).answer == "Refunded."
    assert shop.calls == [("refund", 7, Decimal("49.9"))]
    assert "My name is Bo." in str(shop.model.requests[0].messages)


def test_newer_format_is_refused():
    with pytest.raises(ReactAgentError, match="newer react-agent"):
        Shop("text").make_agent().conversation(after='{"version": 999}')


@pytest.mark.parametrize(
    "text",
    [
        *("", "null", "[]", "{}", "last", "[" * 100_000, TEXT[:-20], TEXT.encode()),
        '{"version": 3, "events": []}',
        '{"version": "3", "events": []}',
        '{"version": 3, "events": [{"type": "finish", "status": "answered"}]}',
        TEXT.replace('"index": 1', '"index": 0'),
        TEXT.replace('"status": "pending"', '"status": "answered"'),
    ],
    ids=lambda text: repr(text[:40]),
)
def test_damaged_text_is_refused(text):
    with pytest.raises(ReactAgentError, match=r"damaged|must be a Run"):
        Shop("text").make_agent().conversation(after=text)


def iter_mutations(value):
    """Yield copies of `value` in which one part is deleted or null."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if key in ("messages", "tools"):  # only displayed
                continue
            deleted = value.copy()
            del deleted[key]
            yield deleted
            for part in (None, *iter_mutations(value[key])):
                changed = value.copy()
                changed[key] = part
                yield changed


def test_mutated_text_is_refused_or_runs_only_the_approved_call():
    shop = Shop("text")
    agent = shop.make_agent()
    for document in iter_mutations(json.loads(TEXT)):
        shop.calls.clear()
        with suppress(ReactAgentError):
            conversation = agent.conversation(after=json.dumps(document))
            conversation.resume({approval.call_id: True for approval in conversation.pending})
            assert shop.calls == [("refund", 7, Decimal("49.9"))]
