"""Run four assistant tasks through the CLI, with no hints. The weather service is a mock."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from xml.etree import ElementTree

from common import HERE, OUT, REACT_AGENT, Log
from mock_server import encode_json, serve_in_thread

JOKES = HERE.parent / "examples" / "jokes.py"


def respond_as_open_meteo(request):
    """It is 3 degrees everywhere. The high is 8 in Seattle and 30 in Miami."""
    if request.path == "/search":
        name = request.query["name"]
        if not (latitude := {"Seattle": 47, "Miami": 25}.get(name)):
            return encode_json({})
        return encode_json({"results": [{"name": name, "latitude": latitude, "longitude": 0}]})
    high = 55 - int(request.query["latitude"])
    daily = {"time": ["2027-01-02"], "temperature_2m_max": [high], "temperature_2m_min": [None]}
    return encode_json({"current": {"temperature_2m": 3, "weather_code": 63}, "daily": daily})


def has_saved_three_jokes(run):
    lines = re.findall(r"\w.{20,}", Path("jokes.txt").read_text())
    return len(lines) == 3 and all(line[-20:] in JOKES.read_text() for line in lines)


def has_both_highs(run):
    return re.search(r"\b8 ?(°|degrees).*\b30 ?(°|degrees)", run["answer"], re.DOTALL)


def has_svg_shapes(run):
    tags = (part.tag.rpartition("}")[2] for part in ElementTree.parse("rocket.svg").iter())
    return sum(tag in ("path", "polygon", "rect", "circle", "ellipse") for tag in tags) >= 2


def has_both_ranges(run):
    return re.search(r"< ?-14\b", run["answer"]) and re.search(r"> ?-3\b", run["answer"])


TASKS = {
    "Write three jokes to jokes.txt": (
        ["--functions", JOKES, "-T", "write_file"],
        has_saved_three_jokes,
    ),
    "How hot will it be today in Seattle? And in Miami?": (["-T", "weather"], has_both_highs),
    "Draw a rocket and save it to rocket.svg": (["-T", "run_code"], has_svg_shapes),
    "Solve (2x+10)(x+3) < (3x+9)(x+8)": (["-T", "solve"], has_both_ranges),
}


def main(wiki):
    log, wiki = Log(OUT / "tasks.jsonl"), wiki.resolve()
    with serve_in_thread(respond_as_open_meteo) as weather_url:
        env = {
            "REACT_AGENT_GEOCODING_URL": f"{weather_url}/search",
            "REACT_AGENT_FORECAST_URL": f"{weather_url}/forecast",
        }
        for task, (flags, check) in TASKS.items():
            if task not in log.rows:
                with tempfile.TemporaryDirectory() as directory, chdir(directory):
                    command = [REACT_AGENT, "ask", task, *flags, "--wiki", wiki, "-y", "--json"]
                    null_streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                    process = subprocess.run(
                        command, stdout=subprocess.PIPE, env=os.environ | env, **null_streams
                    )
                    run, is_done = json.loads(process.stdout), False
                    with suppress(OSError, ElementTree.ParseError):
                        is_done = bool(check(run))
                log.add(task, {"done": is_done, "run": run})
            print("done  " if log.rows[task]["done"] else "FAILED", task, flush=True)
