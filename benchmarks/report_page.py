"""Measure the time to write a report, and to open and filter it in Chromium."""

import random
import shutil
import time
from statistics import median

from common import REACT_AGENT, SCRATCH, measure
from playwright.sync_api import sync_playwright

from react_agent import Agent, Tool
from react_agent.evaluation import Case, Evaluation
from react_agent.models import Scripted

ACCURACY_BY_VARIANT = {"text": 0.6, "native": 0.55, "bare": 0.3}
REPEATS = 5
WAIT_FOR_PAINT = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_log(count):
    """Log runs of one lookup each. Their words are random, so they compress worse than prose."""
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdefghijklmnopqrstuvwxyzé", k=6)) for _ in range(20_000)]

    def generate_text(word_count):
        return " ".join(generator.choices(words, k=word_count))

    def generate_replies(accuracy):
        for case in cases:
            yield f"Thought: {generate_text(12)}\nAction: wikipedia: {generate_text(2)}\nPAUSE"
            yield f"Answer: {case.answer * (generator.random() < accuracy)} {generate_text(8)}"

    async def wikipedia(query: str):
        return generate_text(85)

    cases = [Case(str(n), f"{generate_text(15)}?", generate_text(2)) for n in range(count)]
    agents = {
        name: Agent(Scripted(*generate_replies(accuracy)), tools=[Tool(wikipedia)])
        for name, accuracy in ACCURACY_BY_VARIANT.items()
    }
    Evaluation(agents, cases, log := SCRATCH / f"{count}.jsonl").run()
    return log


def time_page_actions(browser, report):
    """Return the seconds from each action to the next painted frame, in a new tab."""
    page = browser.new_page()
    actions = {
        "open": lambda: (page.goto(report.as_uri()), page.wait_for_selector("#grid .row")),
        "first search": lambda: page.fill("#search", "abe"),
        "wins of a pair": lambda: (
            page.click(".lead a"),
            page.wait_for_function("() => document.getElementById('show').selectedIndex > 0"),
        ),
        "open a question": lambda: (page.click("#grid .row"), page.wait_for_selector(".sides")),
    }
    seconds = {}
    for name, run_action in actions.items():
        start_time = time.perf_counter()
        run_action()
        page.evaluate(WAIT_FOR_PAINT)
        seconds[name] = time.perf_counter() - start_time
    page.close()
    return seconds


def main():
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for count in (100, 10_000):
            log = write_log(count)
            report = log.with_suffix(".html")
            generation = measure(REACT_AGENT, "report", log, "--report", report)
            timings = [time_page_actions(browser, report) for _ in range(REPEATS)]
            times = (f"{name} {median(v[name] for v in timings):.2f} s" for name in timings[0])
            print(
                f"{count:,} questions, {len(ACCURACY_BY_VARIANT)} variants: written in "
                f"{generation.cpu:.1f} s of CPU, {report.stat().st_size / 1e6:.1f} MB; "
                f"{', '.join(times)}"
            )


if __name__ == "__main__":
    main()
