"""scripts/setup-venv, on a PATH that has only stand-in interpreters and installers."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT

VERSION = (ROOT / ".python-version").read_text().strip()
# Reports its version to the script's check, and creates a venv whose pip records its arguments.
FAKE_PYTHON = """#!/bin/sh
case "$*" in
*version_info*) case "$2" in *"'{version}'"*) ;; *) exit 1 ;; esac ;;
"-m venv "*)
    for venv; do :; done
    [ "$3" = --clear ] && rm -r "$venv"
    mkdir -p "$venv/bin" && cp "$0" "$venv/bin/python" && : >"$venv/pyvenv.cfg"
    printf '#!/bin/sh\\necho "pip $*"' >"$venv/bin/pip" && chmod +x "$venv/bin/pip" ;;
esac
"""


def write_executable(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(0o755)


@pytest.fixture
def run_setup():
    shutil.copytree(ROOT / "scripts", "scripts")
    for name in (".python-version", "setup.cfg"):
        shutil.copy(ROOT / name, name)
    write_executable("bin/python3", FAKE_PYTHON.format(version="3.99"))
    for name in ("dirname", "cmp", "cp", "mkdir", "rm", "chmod"):
        Path("bin", name).symlink_to(shutil.which(name))
    command, env = ["scripts/setup-venv", ".venv", "local"], {"PATH": str(Path("bin").resolve())}
    return lambda: subprocess.run(command, env=env, capture_output=True, text=True)


def test_missing_python_is_one_line(run_setup):
    result = run_setup()
    assert result.returncode == 1
    assert result.stderr.startswith(f"Python {VERSION} was not found")
    assert result.stderr.count("\n") == 1


def test_venv_of_another_version_is_rebuilt_once(run_setup):
    subprocess.run(["bin/python3", "-m", "venv", ".venv"], check=True)
    shutil.copy("setup.cfg", ".venv/.installed-local")
    write_executable(f"bin/python{VERSION}", FAKE_PYTHON.format(version=VERSION))
    assert run_setup().stdout == "pip install --quiet --editable .[local]\n"
    assert f"'{VERSION}'" in Path(".venv/bin/python").read_text()
    assert run_setup().stdout == ""


@pytest.mark.parametrize("installer", ["micromamba", "uv"])
def test_missing_python_is_downloaded(run_setup, installer):
    write_executable("download", FAKE_PYTHON.format(version=VERSION))
    script = "#!/bin/sh\nmkdir -p .python/new/bin && cp download .python/new/bin/python3"
    write_executable(f"bin/{installer}", script)
    assert run_setup().returncode == 0
    assert f"'{VERSION}'" in Path(".venv/bin/python").read_text()
