"""SHA-256 fingerprints, which show whether an input changed between two commands."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any


def compute_fingerprint(value: Any) -> str:
    """Return 12 hex digits that identify `value`: bytes as they are, anything else as JSON."""
    if not isinstance(value, bytes):
        value = json.dumps(value, sort_keys=True, default=str).encode()
    return hashlib.sha256(value).hexdigest()[:12]


def hash_files(paths: Iterable[str | Path]) -> dict[str, str]:
    """Return the full SHA-256 of each readable file, by path. Saved runs store this mapping."""
    digests = {}
    for path in paths:
        with suppress(OSError), Path(path).open("rb") as file:
            digests[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
