"""Generated files contain a marker, and only files with that marker may be overwritten."""

from pathlib import Path

from react_agent.errors import ReactAgentError


def is_replaceable(path: Path, marker: bytes) -> bool:
    """Return whether `path` is absent, empty, or a generated file with `marker`."""
    if not path.is_file():
        return not path.is_dir()
    with path.open("rb") as file:
        header = file.read(2000)
    return not header or (marker in header and not header.startswith(b"{"))


def require_replaceable(path: Path, marker: bytes) -> None:
    if not is_replaceable(path, marker):
        raise ReactAgentError(f"That would overwrite {path}. Name another file.")
