from pathlib import Path

import pytest


@pytest.fixture
def secret_files():
    """Create files with secret names, and symlinks and hard links to them."""
    for name in (".env", "app/.ENV.local", ".aws/config", "values"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("PASSWORD=hunter2")
    Path(".env.example").write_text("PASSWORD=")
    Path("link").symlink_to(".env")
    Path("linked_directory").symlink_to(".aws")
    Path("hard_link").hardlink_to(".env")
    Path("app/.env").symlink_to("../values")
