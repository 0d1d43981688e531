"""Run examples/service.py through a deferred refund, on the model that the environment selects.

python benchmarks/shop.py [QUESTION]

The server pauses on the refund and is killed. Two new processes then each get the approval at the
same time. The exit code is 0 if the database holds one refund. Read the answer to judge it.
"""

import os
import secrets
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parents[1]
QUESTION = "My kettle arrived broken. Please refund $49.90 for order 1042."
EXPECTED_REFUNDS = [(1042, 4990)]  # order id and cents
MANAGER_KEY = secrets.token_hex()


@contextmanager
def start_server(database_path):
    """Yield a client for a new server process. Requests queue until it has started."""
    environment = os.environ | {"SHOP_DATABASE": database_path, "SHOP_MANAGER_KEY": MANAGER_KEY}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/customers"
        command = [sys.executable, "-m", "uvicorn", "examples.service:app", "--log-level=warning"]
        process = subprocess.Popen(
            [*command, f"--fd={listener.fileno()}"],
            cwd=ROOT,
            env=environment,
            pass_fds=[listener.fileno()],
            process_group=0,
        )
    try:
        with httpx.Client(base_url=url, timeout=900, trust_env=False) as client:
            client.get("/bo")
            yield client
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # includes an embedded model's worker
        process.wait()


def post_json(client, action, body):
    headers = {"Authorization": f"Bearer {MANAGER_KEY}"} if action == "approve" else {}
    start_time = time.perf_counter()
    response = client.post(f"/bo/{action}", json=body, headers=headers)
    seconds = time.perf_counter() - start_time
    print(f"{action}: HTTP {response.status_code} in {seconds:.1f} s: {response.text}", flush=True)
    return response


def read_refunds(database_path):
    with closing(sqlite3.connect(database_path)) as database:
        return database.execute("SELECT order_id, cents FROM refunds").fetchall()


def run_scenario(question, database_path):
    """Return the failure, if any."""
    with start_server(database_path) as client:
        response = post_json(client, "ask", {"question": question})
    if not (pending := response.raise_for_status().json()["pending"]):
        return "The run did not pause."
    if read_refunds(database_path):
        return "A refund was made before its approval."
    decisions = {call["call_id"]: True for call in pending}
    with start_server(database_path) as first, start_server(database_path) as second:
        with ThreadPoolExecutor() as pool:
            responses = pool.map(lambda c: post_json(c, "approve", decisions), (first, second))
        status_codes = sorted(response.status_code for response in responses)
        outcome = second.get("/bo").json()
    refunds = read_refunds(database_path)
    print(f"Refunds: {refunds}\nCaveats: {outcome['caveats']}\nAnswer: {outcome['answer']}")
    actual = status_codes, refunds, outcome["status"]
    expected = [200, 409], EXPECTED_REFUNDS, "answered"
    return None if actual == expected else f"Expected {expected}, got {actual}."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(run_scenario(" ".join(sys.argv[1:]) or QUESTION, f"{directory}/shop.db"))
