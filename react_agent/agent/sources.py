"""Select the sources that an answer draws on."""

import re
from collections import defaultdict
from collections.abc import Sequence

from react_agent.events import Action, Event, Observation, Source
from react_agent.retrieval.tokenizer import extract_terms


def select_sources(question: str, events: Sequence[Event], answer: str) -> tuple[Source, ...]:
    """Keep a source that `question` or `answer` names, or that supplied a term of `answer`.

    A term of a later call counts too: one page may only lead to the next.
    """
    observations = [event for event in events if isinstance(event, Observation) and event.sources]
    if not observations:
        return ()
    question_terms, answer_terms = _extract_terms(question), _extract_terms(answer)
    named_terms = question_terms | answer_terms
    call_terms: set[str] = set()
    supplied_terms: dict[frozenset[str], set[Source]] = defaultdict(set)
    for event in reversed(events):
        if isinstance(event, Action):
            call_terms |= _extract_terms(" ".join(map(str, event.arguments.values())))
        elif isinstance(event, Observation):
            for source in event.sources:
                terms = _extract_terms(event.passages.get(source.url, event.text)) - question_terms
                # Prefixed, so that the later call's own page does not cover them.
                link_terms = {f"call:{term}" for term in terms & call_terms}
                supplied_terms[terms & answer_terms | link_terms].add(source)
    selected: set[Source] = set()
    covered_terms: set[str] = set()
    # A page that only repeats what a better one supplied is not used.
    for terms, sources in sorted(supplied_terms.items(), key=lambda item: -len(item[0])):
        selected |= sources if terms - covered_terms else set()
        covered_terms |= terms
    # A service's result may be paraphrased entirely, so its call shows what it is about.
    actions = (event for event in events if isinstance(event, Action))
    results = (event for event in events if isinstance(event, Observation) and event.tool)
    for action, result in zip(actions, results, strict=False):
        subject = str(next(iter(action.arguments.values()), ""))
        if result.sources and not result.passages and _extract_terms(subject) & question_terms:
            selected.update(result.sources)
    return tuple(
        source
        for source in dict.fromkeys(source for event in observations for source in event.sources)
        if source in selected or _extract_terms(source.title.partition(" (")[0]) <= named_terms
    )


def _extract_terms(text: str) -> frozenset[str]:
    """Keep each figure as one term, so that 2.1 does not match 1,083."""
    return extract_terms(re.sub(r"(?<=\d)[.,](?=\d)", "", text))
