from hypothesis import given
from hypothesis import strategies as st

from react_agent.retrieval.ranking import build_excerpts, rank_passages


def test_passage_with_new_term_ranks_above_duplicate():
    passages = ["Hello.", "Red fox.", "Red fox.", "A hen.", "A hen."]
    assert list(rank_passages(passages, {"red": 1, "fox": 0.5, "hen": 1}))[:2] == [1, 3]


@given(st.lists(st.sampled_from(["fox", "red hen", "cat"]), min_size=1), st.integers(0, 40))
def test_excerpts_contain_each_passage_once(texts, budget):
    passages = [f"{text} {number}" for number, text in enumerate(texts)]
    words = " ".join(build_excerpts(passages, {"hen": 1}, budget)).split()
    assert sorted(int(word) for word in words if word.isdigit()) == list(range(len(texts)))
