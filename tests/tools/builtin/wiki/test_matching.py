from hypothesis import given
from hypothesis import strategies as st

from react_agent.tools.builtin.wiki.matching import (
    extract_keywords,
    extract_names,
    list_candidate_titles,
)


@given(st.text(" aB#+*.?|\"(),'s♯湖", max_size=30))
def test_query_parsing_accepts_any_text(query):
    assert list_candidate_titles(query)[0] == query
    assert all(extract_names(query))
    assert all(word in query for word in extract_keywords(query))
