import ast
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "react_agent"


def normalize_name(name):
    return name.lower().replace("_", "-")


def iter_imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_imported_library_is_declared():
    requirements = re.findall(
        r"^ +([\w.-]+)|^math = ([\w.-]+)", (ROOT / "setup.cfg").read_text(), re.M
    )
    declared = {normalize_name("".join(names)) for names in requirements}
    modules = {
        name.partition(".")[0] for file in PACKAGE.rglob("*.py") for name in iter_imports(file)
    }
    distributions = packages_distributions()
    for module in modules - sys.stdlib_module_names - {"react_agent"}:
        assert declared & set(map(normalize_name, distributions.get(module, [module]))), module


def test_one_module_imports_openai():
    importers = {
        file.name
        for file in PACKAGE.rglob("*.py")
        for name in iter_imports(file)
        if name.partition(".")[0] == "openai"
    }
    assert importers == {"transport.py"}


def test_the_wheel_has_every_file_and_works_outside_the_checkout(tmp_path):
    pytest.importorskip("build")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "out", "build", "dist")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    wanted = [f.relative_to(source) for f in (source / "react_agent").rglob("*") if f.is_file()]
    wanted += [Path("react_agent/prompts", file.name) for file in (source / "prompts").iterdir()]
    assert [file for file in wanted if not (site / file).exists()] == []
    code = "import react_agent.cli as cli; print(cli.__file__); cli.main()"
    shown = subprocess.check_output([sys.executable, "-c", code, "prompt"], cwd=site, text=True)
    assert shown.startswith(str(site))
    assert "PAUSE" in shown
