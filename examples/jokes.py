"""A tool of your own, backed by a small database.

react-agent ask --functions examples/jokes.py -T write_file "Write three jokes to jokes.txt"
"""

import sqlite3
from contextlib import closing

from react_agent import ToolError

_JOKES = [
    ("My calculator and I split up. It said I was only after one thing: results.",),
    ("I asked the agent to stop and think. It has been on PAUSE ever since.",),
    ("The encyclopedia quit its job. Everyone kept asking it for references.",),
    ("My loop went to therapy. It finally found some closure.",),
    ("The regex had no friends: it was too greedy to be a good match.",),
]


def jokes(count: int = 1) -> str:
    """Fetch jokes from our database."""
    if not 1 <= count <= len(_JOKES):
        raise ToolError(f"count must be from 1 to {len(_JOKES)}.")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE jokes (text TEXT)")
        database.executemany("INSERT INTO jokes VALUES (?)", _JOKES)
        rows = database.execute("SELECT text FROM jokes LIMIT ?", (count,))
        return "\n".join(text for (text,) in rows)
