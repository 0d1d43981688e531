"""The working directory that confines the file and code tools, and the secret files in it."""

import fnmatch
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from react_agent.errors import ReactAgentError, ToolError
from react_agent.utils import paths

_SECRET_NAMES = """
    .env .env[._~-]* *.env .envrc .dev.vars [._]netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd
    .git-credentials .vault-token .s3cfg .*_history .ssh .aws .azure .gnupg .kube .docker kubeconfig
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    *.tfstate *.tfstate.* *.tfvars secrets .secrets credentials *credentials.json token.json
    secret*.json secret*.yaml secret*.yml secrets.toml client_secret* service[-_]account*.json
    mcp.json .mcp.json claude_desktop_config.json wp-config.php"""
_SECRET_NAME_PATTERN = re.compile(
    "|".join(map(fnmatch.translate, _SECRET_NAMES.split())), re.IGNORECASE
)
_PUBLIC_SUFFIXES = (".example", ".sample", ".template", ".dist", ".pub")
# Generated or downloaded content, which is often most of a project's files.
GENERATED_NAMES = (".git", ".hg", ".svn", "node_modules", "__pycache__", "site-packages")


class Workdir:
    def __init__(self, directory: str | Path) -> None:
        self.root = Path(directory).expanduser().resolve()
        if not self.root.is_dir():
            raise ReactAgentError(f"No directory {directory}. Create it, or change --workdir.")

    def resolve(self, path: str) -> Path:
        """Resolve `path` and its symlinks. Raise ToolError if it is private or outside root."""
        try:
            if re.search(r"[\x00-\x1f]", path):  # most likely a backslash read as an escape
                raise ValueError
            target = (self.root / path).resolve()
        except ValueError, RuntimeError, OSError:
            raise ToolError(f"{path!r} is not a usable path. Write / between folders.") from None
        if path.startswith("~") or not target.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the work folder. Use a path such as notes.txt.")
        if any(target.is_relative_to(private) for private in self.list_private_paths()):
            raise ToolError(f"{path} holds the user's private settings, and is off limits.")
        return target

    def format_path(self, target: Path) -> str:
        """Return a relative POSIX path, even on Windows: a backslash is an escape in JSON."""
        return target.relative_to(self.root).as_posix()

    def list_private_paths(self) -> list[Path]:
        """Return the dot files, config and saved runs that lie under the root."""
        runs = paths.get_runs_path()  # SQLite keeps its latest changes in -wal and -shm files
        candidates = [
            *Path.home().glob(".*"),
            paths.get_config_path(),
            *runs.parent.glob(f"{runs.name}*"),
        ]
        resolved_paths = (path.resolve() for path in candidates if path.exists())
        return [path for path in resolved_paths if self.root in path.parents]

    def walk(self, root: Path) -> Iterator[os.DirEntry[str]]:
        """Walk `root` breadth-first, skipping symlinked, generated and private directories."""
        private = set(map(str, self.list_private_paths()))
        directories = [str(root)]
        for directory in directories:
            for entry in list_entries(directory):
                if entry.path not in private:
                    yield entry
                    if entry.is_dir(follow_symlinks=False) and entry.name not in GENERATED_NAMES:
                        directories.append(entry.path)


class Secrets:
    """The files in a Workdir that usually hold secrets, including links to them."""

    def __init__(self, directory: Workdir) -> None:
        self._workdir = directory
        secret_entries = (
            entry for entry in directory.walk(directory.root) if has_secret_name(entry.name)
        )
        resolved_paths = {Path(os.path.realpath(entry.path)) for entry in secret_entries}
        self._paths = {
            path
            for path in resolved_paths
            if directory.root in path.parents
            and not (path / "pyvenv.cfg").exists()  # A virtual environment is often called .env.
        }
        descendants = (Path(entry.path) for path in self._paths for entry in directory.walk(path))
        self._linked_inodes = set(
            filter(None, map(_get_shared_inode, [*self._paths, *descendants]))
        )

    def __contains__(self, target: Path) -> bool:
        """`target` is a resolved path, and need not exist."""
        return (
            has_secret_name(target.name)
            or target.match(".git/config")  # a remote's URL may hold a token
            or not self._paths.isdisjoint((target, *target.parents))
            or bool(self._linked_inodes and _get_shared_inode(target) in self._linked_inodes)
        )

    def list_paths(self) -> list[Path]:
        """Return every existing secret file or directory."""
        entries = self._workdir.walk(self._workdir.root) if self._linked_inodes else ()
        files = (Path(entry.path) for entry in entries if not entry.is_symlink())
        hard_links = (file for file in files if _get_shared_inode(file) in self._linked_inodes)
        return [path for path in {*self._paths, *hard_links} if path.exists()]


def has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME_PATTERN.match(name)) and not name.lower().endswith(_PUBLIC_SUFFIXES)


def list_entries(directory: str | Path) -> list[os.DirEntry[str]]:
    """Return the entries sorted by name, or [] if `directory` cannot be listed."""
    with suppress(OSError), os.scandir(directory) as scan:
        return sorted(scan, key=lambda entry: entry.name)
    return []


def _get_shared_inode(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        if (status := file.stat()).st_nlink > 1 and file.is_file():
            return status.st_dev, status.st_ino
    return None
