"""Measure the parser's speed, and its coverage of call syntaxes.

Usage: reading.py speed CASES.jsonl...
       reading.py syntaxes DIRECTORY (of chat templates, such as llama.cpp's models/templates)
"""

import json
import os
import sys
import time
import timeit
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

from jinja2.sandbox import SandboxedEnvironment
from reply_cases import PROTOCOLS, read_column

from react_agent.events import Reply

ARGUMENTS = {"location": "Ulan Bator", "days": 4}
# Each prefix is followed by each fragment, repeated.
PREFIXES = [
    *("", "Answer: ", "Action: weather: ", "Action: weather(", 'Action: weather: {"location": "'),
    *("Action: write_file: a\n```\n", "<tool_call>", "<function=weather>", 'weather("a")'),
]
FRAGMENTS = [
    *("word ", "a", " ", "\n", "`", "```\n", "`a` ", "<", "<a>", "<a></a>", '{"a": ', "\\", "1,"),
    *("weather ", "weather(", "weather<a>", "weather days: ", "days: 1 ", 'weather("a")\n'),
    *("<tool_call>", "<|a|>", "Action: weather: a\n", "Thought: a\n", '{"name": "weather"} '),
]


def time_parsing(text, repeat=1):
    def time_protocol(protocol):
        return min(
            timeit.repeat(
                lambda: protocol.read(Reply(text)), timer=time.process_time, number=1, repeat=repeat
            )
        )

    return max(map(time_protocol, PROTOCOLS))


def measure_speed(*case_files):
    case_times = [time_parsing(reply, 20) for reply in read_column(case_files, "reply")]
    print(f"Median of {len(case_times)} typical replies: {median(case_times) * 1e6:.0f} µs")
    rows = []
    for prefix in PREFIXES:
        for fragment in FRAGMENTS:
            small, large = (
                time_parsing(prefix + fragment * (n // len(fragment))) for n in (10_000, 100_000)
            )
            rows.append((large, large / small, prefix, fragment))
    print(f"Most growth among those over 10 ms: {max(r[1] for r in rows if r[0] > 0.01):.0f}x")
    print(f"The slowest of {len(rows)} repetitive replies of 100 kB, and the ratio to 10 kB:")
    for large, ratio, prefix, fragment in sorted(rows, reverse=True)[:5]:
        print(f"{large * 1000:7.0f} ms {ratio:5.0f}x  {prefix!r} + {fragment!r}")


def render_call(source, arguments):
    """Return the text that the chat template `source` renders for one tool call."""
    jinja = SandboxedEnvironment(
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.loopcontrols", "jinja2.ext.do"],
    )
    jinja.filters["tojson"] = lambda value, indent=None, **_: json.dumps(value, indent=indent)
    jinja.filters["from_json"] = json.loads
    jinja.globals |= {"strftime_now": str, "bos_token": "", "eos_token": ""}
    template = jinja.from_string(
        source.replace("{% generation %}", "").replace("{% endgeneration %}", "")
    )
    properties = {
        "location": {"type": "string", "description": "Where."},
        "days": {"type": "integer", "description": "How long."},
    }
    schema = {"type": "object", "properties": properties, "required": ["location"]}
    function = {"name": "weather", "description": "Forecast.", "parameters": schema}
    tools = [{"type": "function", "function": function}]
    call = {"id": "a1b2c3d4e", "type": "function"}
    call["function"] = {"name": "weather", "arguments": arguments}
    user_message = {"role": "user", "content": "QUESTION"}
    assistant_message = {"role": "assistant", "content": "", "tool_calls": [call]}
    prompt, transcript = (
        template.render(messages=messages, tools=tools, add_generation_prompt=is_prompt).rpartition(
            "QUESTION"
        )[2]
        for messages, is_prompt in (
            ([user_message], True),
            ([user_message, assistant_message], False),
        )
    )
    common_prefix = os.path.commonprefix([prompt, transcript])  # noqa: RUF071 (these are not paths)
    is_inside_token = common_prefix.rfind("<") > common_prefix.rfind(">")
    return transcript[common_prefix.rfind("<") if is_inside_token else len(common_prefix) :].strip()


def measure_syntax_coverage(directory):
    replies = {}
    for file in sorted(Path(directory).glob("*.jinja")):
        for arguments in (ARGUMENTS, json.dumps(ARGUMENTS)):
            with suppress(Exception):  # a template may take no tools, or need more variables
                if "Ulan" in (reply := render_call(file.read_text("utf-8"), arguments)):
                    replies.setdefault(reply, file.stem)
                    break
    for protocol in PROTOCOLS:
        counts = Counter()
        for reply, name in replies.items():
            step = protocol.read(Reply(reply))
            if step.problem or any(action.problem for action in step.actions):
                outcome = "retried"
            else:
                calls = [(action.tool, action.arguments) for action in step.actions]
                outcome = "ran" if calls == [("weather", ARGUMENTS)] else "misparsed"
            counts[outcome] += 1
            if outcome != "ran":
                print(f"  {outcome}: {name}")
        print(protocol.mode, dict(counts))


{"speed": measure_speed, "syntaxes": measure_syntax_coverage}[sys.argv[1]](*sys.argv[2:])
