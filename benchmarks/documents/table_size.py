"""Time `react-agent ask -f` on the same question over 200 and 100,000 rows.

Usage: table_size.py WIKI.zim
"""

import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from accuracy import ask_question, is_correct
from corpus import generate_rows, sum_by
from writers import write_csv

command, flags = (
    Path(sys.executable).with_name("react-agent"),
    ["--wiki", Path(sys.argv[1]).resolve()],
)
with tempfile.TemporaryDirectory() as directory, chdir(directory):
    for row_count in (200, 100_000):
        rows = generate_rows(row_count, ["Ely", "Bath", "Rye"], ["Tea", "Jam"], 50)
        write_csv("orders.csv", [["date", "town", "item", "units", "amount"], *rows])
        start_time = time.perf_counter()
        run = ask_question(command, "orders.csv", "What is the total amount for Bath?", flags)
        seconds = time.perf_counter() - start_time
        is_right = is_correct(run["answer"], sum_by(rows, 1)["Bath"])
        print(f"{row_count:,} rows: {seconds:.1f} s, right: {is_right}, usage: {run['usage']}")
