import subprocess
import sys

import pytest

from react_agent.errors import ToolUnavailableError
from react_agent.tools.builtin.wiki import rate_limit

ACQUIRE_FIVE_SLOTS = """
from react_agent.tools.builtin.wiki import rate_limit
rate_limit.time.time = lambda: 100.0
rate_limit.wait_with_warning = print
for _ in range(5):
    rate_limit.RateLimiter("api", 60).acquire_slot(10)
"""


@pytest.fixture
def sleep_durations(monkeypatch):
    durations = []
    monkeypatch.setattr(rate_limit.time, "time", lambda: 100.0)
    monkeypatch.setattr(rate_limit.time, "sleep", durations.append)
    return durations


def test_processes_share_one_limit():
    command = [sys.executable, "-c", ACQUIRE_FIVE_SLOTS]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    sleep_durations = [
        float(line) for process in running for line in process.communicate()[0].split()
    ]
    assert sorted(sleep_durations) == [0] * 10 + [60] * 5


def test_wait_logs_warning_and_long_queue_raises(sleep_durations, caplog):
    api = rate_limit.RateLimiter("api", 60)
    for _ in range(3):
        api.acquire_slot(1)
    assert sleep_durations == [0, 60, 120]
    assert "Waiting 60 s" in caplog.text
    with pytest.raises(ToolUnavailableError, match="REACT_AGENT_CONTACT"):
        api.acquire_slot(1)


def test_rate_limit_applies_in_process_if_cache_is_unwritable(sleep_durations, home):
    (home / "cache").write_text("A file blocks the cache directory.")
    api = rate_limit.RateLimiter("api", 60)
    api.acquire_slot(1)
    api.acquire_slot(1)
    assert sleep_durations == [0, 60]
