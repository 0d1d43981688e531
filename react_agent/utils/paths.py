"""The locations of settings, saved runs, caches and prompts."""

import os
from functools import cache
from pathlib import Path

import platformdirs

APP = "react-agent"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def _get_home() -> Path | None:
    home = os.environ.get("REACT_AGENT_HOME")
    return Path(home).expanduser() if home else None


def get_config_path() -> Path:
    return (_get_home() or platformdirs.user_config_path(APP)) / "config.toml"


def get_runs_path() -> Path:
    return (_get_home() or platformdirs.user_data_path(APP)) / "runs.db"


def get_mask_key_path() -> Path:
    """The name extends the database's, so the file tools protect both files alike."""
    return get_runs_path().with_suffix(".db.key")


def get_cache_directory() -> Path:
    """Cached entries reveal the user's questions, so they follow REACT_AGENT_HOME."""
    return (_get_home() or platformdirs.user_cache_path(APP)) / "cache"


def get_models_directory() -> Path:
    """Return REACT_AGENT_MODELS_DIR, or the user cache. Ignores REACT_AGENT_HOME."""
    directory = os.environ.get("REACT_AGENT_MODELS_DIR")
    return (
        Path(directory).expanduser() if directory else platformdirs.user_cache_path(APP) / "models"
    )


@cache
def read_prompt_file(name: str) -> str:
    # A wheel has them inside the package; a checkout has them beside it.
    packaged = _PACKAGE_DIRECTORY / "prompts"
    directory = packaged if packaged.is_dir() else _PACKAGE_DIRECTORY.parent / "prompts"
    return (directory / name).read_text(encoding="utf-8").strip()
