"""Measure accuracy on the embedded model, and the time saved by the prompt cache.

Each result is logged under out/ when it completes, so an interrupted run resumes.
"""

import shutil
import subprocess
from statistics import median

from common import OUT, REACT_AGENT, SCRATCH, measure

from react_agent import Agent
from react_agent.evaluation import Evaluation, Progress, read_questions
from react_agent.utils import paths


def compare_modes(questions, wiki, modes, limit):
    agents = [Agent(mode=mode, wiki=wiki, tools=[] if mode == "bare" else None) for mode in modes]
    log = OUT / f"{questions.stem}-{'-'.join(modes)}.log.jsonl"
    for event in Evaluation(agents, read_questions(questions), log, limit=limit):
        if isinstance(event, Progress):
            print(f"{event.done}/{event.total}", end="\r", flush=True)
    subprocess.run([REACT_AGENT, "report", log, "--details"], check=True)


def measure_prompt_cache(questions, wiki):
    """Time whole `ask` processes on new questions, with and without the prompt cache."""
    models = SCRATCH / "models"
    models.mkdir()
    for weights in paths.get_models_directory().glob("*.gguf"):
        (models / weights.name).symlink_to(weights)
    times = {"without": [], "with": []}
    for case in read_questions(questions)[:3]:
        shutil.rmtree(models / "preambles", ignore_errors=True)
        for condition in times:
            # The cache excludes the question, so repeating it gives the second process no gain.
            command = (REACT_AGENT, "ask", case.question, "--wiki", wiki)
            times[condition].append(
                measure(*command, env={"REACT_AGENT_MODELS_DIR": str(models)}).seconds
            )
    uncached, cached = median(times["without"]), median(times["with"])
    print(f"ask: {uncached:.1f} s without the prompt cache, {cached:.1f} s with it")
