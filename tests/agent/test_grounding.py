import pytest
from hypothesis import given
from hypothesis import strategies as st

from react_agent import Agent, ToolError, tool
from react_agent.agent.grounding import find_unsupported
from react_agent.agent.sources import select_sources
from react_agent.documents import attach, load_bytes
from react_agent.events import Action, AnswerPiece, Observation, Run, Source
from react_agent.history import ModelTurn, ToolCall, ToolResult, UserTurn
from react_agent.protocols import TextProtocol
from react_agent.tools import Sourced, calculate
from tests.support.mock_server import build_error_response, make_call

PAGES = {
    "Ilse Marn": "Ilse Marn (born 1931-04-02 in Graz) is an Italian architect of 14 towers.",
    "Quarry Tower": "It was designed by Ilse Marn.",
    "Cheese": "Cheese is an Italian food.",
}
QUESTION = "Where was Ilse Marn born?"
LOOKUP = make_call("look_up", title="Ilse Marn")
PROTOCOL = TextProtocol({"calculate": calculate}, instructions="You work for Acme, since 1990.")


@tool(read_only=True)
def look_up(title: str) -> str:
    if title not in PAGES:
        raise ToolError(f"No page matches {title!r}.")
    passages = {f"https://wiki.test/{name}": PAGES[name] for name in (title, "Cheese")}
    sources = (Source(url.rpartition("/")[2], url) for url in passages)
    return Sourced("\n".join(passages.values()), *sources, passages=passages)


def find_after_lookup(answer, question=QUESTION, result=PAGES["Ilse Marn"]):
    call = ModelTurn("She is from Vienna.", (ToolCall("look_up", {"title": "Ilse Marn"}),))
    history = [UserTurn(question), call, ToolResult(result)]
    return find_unsupported(answer, history, PROTOCOL).items


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("She was born in Vienna.", ("Vienna",)),  # only the Thought has it
        ("She was born in **San Telmo**, Italy.", ("San Telmo",)),
        ("Ilse Marn was born in Graz in 1932.", ("1932",)),
        ("She was born in Győr-Moson and built 41 towers.", ("41", "Győr-Moson")),
        ("She was born in Graz on Thursday, April 2, 1931. Marn's towers number 14.", ()),
        ("## Key Facts\n\n1. **Place Of Birth:** Graz\n2. Towers: fourteen", ()),
        ("I work for Acme, founded in 1990, and she was born in Graz.", ()),
        ("Die Architektin wurde in der Steiermark geboren.", ()),
        ("Use `range(99)`:\n```python\nfor Item in range(77): pass\n```", ()),
        ("Vienna", ("Vienna",)),
        ("**San Telmo**.", ("San Telmo",)),
        ("Graz.", ()),
        ("Birthplace: Graz", ()),
        ("Unknown", ()),
        ("**Found it.** Certainly she was born in Graz (See the page) — Thanks!", ()),
        ("### Summary of Findings\nShe was born in Graz.", ()),
        ("She was born in the 1930s, in the 20th century: https://wiki.test/?id=9981", ()),
        ("She has 3 professions.", ()),
    ],
)
def test_names_and_figures_are_checked_against_results(answer, expected):
    assert find_after_lookup(answer) == expected


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("It is £48 in São Paulo.", r'{"price": "\u00a348", "city": "S\u00e3o Paulo"}'),
        ("It is in Recife.", r'{"cities": "Natal\nRecife"}'),
        (r"It is $1.6 \times 10^{-19}$ C.", "1.602e-19"),
        ("It is in Oslo.", "site42Oslo"),
        ("It is in Iran.", "An Iranian city."),
        ("It is 21 °C (70 °F).", '{"temp_c": 21}'),
        ("It is 6,650 km (about 4,130 miles).", "Length: 6650 km"),
        ("It takes 9h 45m.", '{"duration_min": 585}'),
    ],
)
def test_restated_result_is_supported(answer, result):
    assert find_after_lookup(answer, result=result) == ()


def test_single_word_is_a_name_only_if_the_question_asks_for_one():
    assert find_after_lookup("Correct.", "Is she an architect?") == ()
    assert find_after_lookup("Yes.", "Is she the one who built it?") == ()


def test_duplicate_of_a_failed_call_does_not_support_its_arguments():
    calls = ModelTurn("", (ToolCall("look_up", {"title": "Vienna"}),) * 2)
    results = ToolResult("No page.", "tool"), ToolResult("Not run.", skip_reason="duplicate")
    history = [UserTurn(QUESTION), calls, *results]
    assert find_unsupported("She was born in Vienna.", history, PROTOCOL).items == ("Vienna",)


def test_translation_may_respell_names():
    result = "Le train pour Londres partira en retard."
    assert (
        find_after_lookup("The service to London will leave late.", "Translate it.", result) == ()
    )


@pytest.mark.parametrize(
    ("questions", "answer", "expected"),
    [
        (["Split $217.85 among 4.", "actually there were 5 of us"], "$54.91 each.", ("54.91",)),
        (["Split $217.85 among 4.", "make it five"], "$54.91 each.", ("54.91",)),
        (["What is 1200 * 17?"], "20400", ("20400",)),
        (["What is 17 times 3?"], "51", ("51",)),
        (["I had 7 pens and lost 2. How many are left?"], "4", ("4",)),
        (["Was kosten 3 Hefte zu 1,45 €?"], "4,45 €", ("4,45",)),
        (["I slept 5 hours and had 3 coffees. Advice?"], "Sleep 8 hours, and nap 20 minutes.", ()),
        (["Count from 1 to 10 in Python."], "for i in range(1, 11): print(i)", ()),
        (["What is half of 431?"], "215.5", ("215.5",)),
        (["Split $217.85 among 4.", "How many legs has a spider?"], "8", ()),
        (["Who won the 1998 final, and the 2002 one?"], "France 3-0, Brazil 2-0.", ()),
        (["Give 2 facts about Apollo 11."], "It had 3 astronauts, and took 8 days.", ()),
        (["Plan 3 days for 2 people."], "Start at 9:30, and walk 5 km. " * 12, ()),
        (["Print 1 to 10 in Python."], "```\nfor i in range(1, 11): print(i)\n```", ()),
        (["Say 'I have 2 cats and 3 dogs' in French."], "J'ai 2 chats et 3 chiens.", ()),
        (["What is the capital of Peru?"], "It is Lima, since 1535.", ()),
    ],
)
def test_without_evidence_only_mental_arithmetic_is_unsupported(questions, answer, expected):
    history = [turn for text in questions for turn in (ModelTurn("Yes."), UserTurn(text))][1:]
    assert find_unsupported(answer, history, PROTOCOL).items == expected
    assert find_unsupported(answer, history, TextProtocol({"look_up": look_up})).items == ()


@given(st.text(), st.text("aA Zz1.,:`\n%-"))
def test_answer_that_quotes_a_result_is_supported(noise, text):
    assert find_after_lookup(text, noise, text) == ()


def test_model_is_told_once_and_may_correct_itself(agent, model):
    run = agent(LOOKUP, "She was born in Vienna.", "She was born in Graz.", tools=[look_up]).run(
        QUESTION
    )
    assert (run.answer, run.status, run.caveats) == ("She was born in Graz.", "answered", [])
    assert "Nothing above supports Vienna." in list(run.requests())[-1][-1]["content"]


def test_remaining_claim_is_a_caveat_and_the_answer_is_unchanged(agent):
    answer = "She was born in Vienna."
    script = LOOKUP, answer, make_call("look_up", title="Vienna"), answer
    run = agent(*script, tools=[look_up]).run(QUESTION)
    assert (run.answer, run.status) == (answer, "answered")
    assert run.caveats == ["Not supported by any result, document or message: Vienna."]
    assert Run.from_events(run.to_dict()["events"]) == run


def test_follow_up_is_sent_to_the_calculator(agent):
    script = [make_call("calculate", expression=f"217.85 / {count}") for count in (4, 5)]
    conversation = agent(script[0], "$54.46", "$54.91", script[1], "$43.57").conversation()
    assert conversation.run("Split $217.85 among 4.").caveats == []
    run = conversation.run("actually there were 5 of us")
    assert (run.answer, run.caveats) == ("$43.57", [])
    assert run.only(Observation)[0].text == "You worked out 54.91 in your head. Use calculate."


def test_document_is_evidence_in_later_runs(agent):
    question, tools = attach("Rent?", [load_bytes("lease.txt", b"Rent: $900. Late fee: $45.")])
    conversation = agent("$900", "$50", "$50", tools=tools).conversation()
    assert conversation.run(question).caveats == []
    assert conversation.run("And the late fee?").caveats == [
        "Not supported by any result, document or message: 50."
    ]


def test_miscopied_query_result_is_unsupported(agent):
    table = load_bytes("fees.csv", b"item,amount\n" + b"pen,1234.5\n" * 61)
    question, tools = attach("Total?", [table])
    call = make_call("query_table", sql="SELECT sum(amount) FROM fees")
    run = agent(call, "7534.5", "75,304.50", tools=tools).run(question)
    assert (run.answer, run.caveats) == ("75,304.50", [])


@pytest.mark.parametrize("max_turns", [2, 3])
def test_without_spare_turns_there_is_only_the_caveat(agent, max_turns):
    run = agent(LOOKUP, "In 1932.", tools=[look_up], max_turns=max_turns).run(QUESTION)
    assert (run.answer, run.caveats[0][-5:]) == ("In 1932.", "1932.")


def test_rejected_answer_survives_a_model_error(agent):
    run = agent(LOOKUP, "In 1932.", build_error_response(400, "No"), tools=[look_up]).run(QUESTION)
    assert (run.status, run.answer, run.finish.salvaged) == ("answered", "In 1932.", False)
    assert "1932" in run.caveats[0]


def test_rejected_answer_stands_if_it_spent_the_budget(agent):
    run = agent("It is 51.", max_total_tokens=1).run("What is 17 * 3?")
    assert (run.status, run.answer) == ("answered", "It is 51.")
    assert run.caveats == ["Not supported by any calculation or message: 51."]


def test_streamed_answer_restarts_after_a_rejection(agent):
    text = ""
    replies = LOOKUP, "She was born in the year 1932.", "In 1931."
    for event in agent(*replies, tools=[look_up]).stream(QUESTION, partial=True):
        if isinstance(event, AnswerPiece):
            text = event.text if event.restart else text + event.text
    assert text == "In 1931."


def test_bare_model_is_not_checked(model):
    model.script = ["51"]
    run = Agent("m", model.base_url, mode="bare").run("What is 17 * 3?")
    assert (run.answer, run.caveats) == ("51", [])


def test_sources_are_the_pages_that_led_to_the_answer(agent):
    script = make_call("look_up", title="Quarry Tower"), LOOKUP, "The Italian was born in Graz."
    run = agent(*script, tools=[look_up]).run("Where was that tall building's designer born?")
    assert [source.title for source in run.sources] == ["Quarry Tower", "Ilse Marn"]
    assert [source["title"] for source in run.to_dict()["sources"]] == ["Quarry Tower", "Ilse Marn"]


def test_page_named_in_the_question_is_a_source_of_a_bare_yes(agent):
    run = agent(LOOKUP, "Yes.", tools=[look_up]).run("Is Ilse Marn an architect?")
    assert [source.title for source in run.sources] == ["Ilse Marn"]


def select_titles(question, pages, answer):
    events = []
    for title, text in pages.items():
        source = Source(title, f"https://wiki.test/{title}")
        events += Action("look_up", {"title": title}), Observation(text, sources=(source,))
    return [source.title for source in select_sources(question, events, answer)]


def test_page_that_led_to_a_page_named_in_the_answer_is_a_source():
    pages = {"Ilse Marn": "She is from Graz.", "Graz": "Graz is on the Mur."}
    assert select_titles("Marn's home river?", pages, "The Mur, in Graz.") == ["Ilse Marn", "Graz"]


def test_page_that_shares_only_a_digit_group_is_not_a_source():
    pages = {"Quarry Tower": "It is 1,083 ft tall.", "Graz": "It has 2,102,650 residents."}
    assert select_titles("Population of Graz?", pages, "2.1 million") == ["Graz"]
