"""Match a text against a GBNF grammar with llguidance."""

from functools import lru_cache

from llguidance import LLMatcher, LLTokenizer, grammar_from

_TOKENIZER = LLTokenizer("byte")


@lru_cache(maxsize=8)
def _compile_matcher(grammar):
    matcher = LLMatcher(_TOKENIZER, grammar_from("gbnf", grammar), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher


def matches_grammar(grammar, text):
    matcher, tokens = _compile_matcher(grammar).deep_copy(), list(text.encode())
    consumed_count = matcher.try_consume_tokens(tokens)
    assert not matcher.is_error(), matcher.get_error()
    return consumed_count == len(tokens) and matcher.is_accepting()
