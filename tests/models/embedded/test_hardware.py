import pytest

from react_agent import Agent
from react_agent.models.embedded import hardware
from react_agent.models.embedded import model as embedded


def raise_os_error(name):
    raise OSError(name)


@pytest.mark.parametrize(
    ("flags", "expected"), [("avx fma f16c bmi2", "AVX2"), ("avx avx2 fma f16c bmi2", "libgomp1")]
)
def test_unsupported_platform_is_reported_before_download(flags, expected, tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text(f"flags\t: fpu {flags}\n")
    monkeypatch.setattr(hardware, "CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(hardware.sys, "platform", "linux")
    monkeypatch.setattr(hardware.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(hardware.ctypes, "CDLL", raise_os_error)
    monkeypatch.setattr(embedded, "find_weights", None)
    assert expected in Agent().run("Hi").finish.reason


@pytest.mark.parametrize(
    ("cgroups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 32),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("1:cpu:/docker/x", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 32),
    ],
)
def test_thread_count_respects_cpu_quota(cgroups, files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": cgroups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(hardware, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(hardware, "PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(hardware.os, "process_cpu_count", lambda: 64)
    assert hardware.select_thread_count(4) == expected
