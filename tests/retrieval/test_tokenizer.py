import pytest

from react_agent.retrieval.tokenizer import extract_terms


@pytest.mark.parametrize(
    ("first", "second", "language"),
    [
        ("painted", "Paintings", "en"),
        ("deep", "depth", "eng"),
        ("Dvořák", "dvorak", "en"),
        ("Häuser", "Haus", "de"),
        ("chevaux", "cheval", "fra"),
        ("книги", "книгой", "ru"),
        ("湖", "湖。", "zh"),
    ],
)
def test_forms_of_one_word_share_stem(first, second, language):
    assert extract_terms(first, language) == extract_terms(second, language) != set()


@pytest.mark.parametrize(
    "pair", ["international internal", "university universe", "C C#", "C C++", "net .NET", "B B*"]
)
def test_distinct_words_have_distinct_stems(pair):
    assert len(extract_terms(pair)) == 2
