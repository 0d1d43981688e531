"""Measure the CPU time and peak memory of loading each format at 1x and 10x the size.

Usage: python -m benchmarks.documents.loading [SUFFIX...]

Each load runs in a new process, after a tiny file has imported the format's library.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.documents import writers
from react_agent.documents import load

MAX_RATIO = 12
REPEAT_COUNT = 3
SENTENCE = "The tenant pays the rent for the café on the first day of each month. "


def build_rows(row_count):
    rows = ([f"Item {i}", f"Region {i % 7}", i % 97, i * 0.25] for i in range(row_count))
    return [["Item", "Region", "Quantity", "Amount"], *rows]


def build_blocks(section_count):
    table = [list(map(str, row)) for row in build_rows(3)]
    sections = ([f"# Section {i}", SENTENCE * 8, table] for i in range(section_count))
    return [block for section in sections for block in section]


def write_html(path, section_count):
    table = "<table>" + "<tr><td>Item<td>10<sup>2</sup><td>3" * 4 + "</table>"
    section = f"<h2>Section</h2><ol><li>{SENTENCE * 4}<li>{SENTENCE * 4}</ol>{table}"
    path.write_text(section * section_count)


FORMATS = {  # the size at 1x, in lines, sections or rows, and the function that writes it
    "txt": (10_000, lambda path, size: path.write_text(f"{SENTENCE}\n" * size)),
    "html": (300, write_html),
    "pdf": (50, lambda path, size: writers.write_pdf(path, build_blocks(size))),
    "docx": (50, lambda path, size: writers.write_docx(path, build_blocks(size))),
    "csv": (5000, lambda path, size: writers.write_csv(path, build_rows(size))),
    "xlsx": (2000, lambda path, size: writers.write_xlsx(path, {"Sales": build_rows(size)})),
    "xls": (2000, lambda path, size: writers.write_xls(path, build_rows(size))),
    "ods": (1000, lambda path, size: writers.write_ods(path, build_rows(size))),
}


def measure_load(warmup_path, path):
    """Return the lowest CPU time in seconds, and the process's peak memory in MB (Linux only)."""
    load(warmup_path)
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.process_time()
        load(path)
        durations.append(time.process_time() - start_time)
    # ru_maxrss would include the parent's peak, which survives exec.
    peak_kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return min(durations), int(peak_kilobytes) / 1000


def main(suffixes):
    print("| Format | Size at 10x | Seconds, 1x and 10x | Ratio | Peak MB, 1x and 10x | Ratio |")
    print("|---|---|---|---|---|---|")
    ratios = []
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        for suffix in suffixes:
            base_size, write_file = FORMATS[suffix]
            sizes = (2, base_size, 10 * base_size)
            paths = [Path(directory, f"sample{size}.{suffix}") for size in sizes]
            for path, size in zip(paths, sizes, strict=True):
                write_file(path, size)
            small, large = (pool.submit(measure_load, paths[0], p).result() for p in paths[1:])
            ratios += [large[0] / small[0], large[1] / small[1]]
            print(
                f"| {suffix} | {sizes[2]:,} | {small[0]:.3f}, {large[0]:.2f} | {ratios[-2]:.1f} "
                f"| {small[1]:.0f}, {large[1]:.0f} | {ratios[-1]:.1f} |",
                flush=True,
            )
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or FORMATS))
