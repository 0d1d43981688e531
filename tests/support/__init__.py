"""Helpers that several test files share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases"
FORMATS = ROOT / "tests" / "formats"
