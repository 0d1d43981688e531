"""What this machine offers the embedded engine: instructions, libraries and CPUs."""

import ctypes
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from react_agent.errors import ModelError

CPU_INFO = Path("/proc/cpuinfo")
PROCESS_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
_REQUIRED_FLAGS = ("avx", "avx2", "fma", "f16c", "bmi2")


def validate_platform() -> None:
    """Raise if the Linux x86-64 wheel cannot run. A missing instruction would kill the process."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return
    with suppress(OSError):
        flags = set(CPU_INFO.read_text().split())
        if missing := [flag.upper() for flag in _REQUIRED_FLAGS if flag not in flags]:
            raise ModelError(
                f"The embedded model needs a CPU with {', '.join(missing)}, which this one lacks. "
                "In a virtual machine, pass the host's CPU through; otherwise give --base-url."
            )
    try:
        ctypes.CDLL("libgomp.so.1")
    except OSError:
        raise ModelError(
            "The embedded model needs the system library libgomp.so.1. "
            "Install libgomp1 (Debian, Ubuntu) or libgomp (Fedora)."
        ) from None


def select_thread_count(default_count: int) -> int:
    """Use the physical cores, within a container's CPU quota: more threads only add contention."""
    cpu_count = os.process_cpu_count() or 1
    quota = min(_iter_cpu_quotas(), default=math.inf)
    return max(1, int(min(cpu_count, max(default_count, cpu_count // 2), quota)))


def _iter_cpu_quotas() -> Iterator[float]:
    """Yield the quota, in CPUs, of this process's cgroup and of each ancestor that has one."""
    try:
        lines = PROCESS_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        # Version 2 names no controller.
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        path = Path(group.lstrip("/"))
        for ancestor in (path, *path.parents):
            directory = CGROUP_ROOT / controllers / ancestor
            with suppress(OSError, ValueError):  # no quota is "max" in version 2, and -1 in 1
                text = " ".join((directory / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period
