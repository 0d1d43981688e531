"""A disk cache of JSON values with a lifetime in seconds. Any I/O error is a cache miss."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from react_agent.utils import paths

DAY = 24 * 3600


@dataclass(frozen=True)
class Cache:
    name: str
    lifetime: float = DAY

    def get(self, key: str) -> Any:
        with suppress(OSError, ValueError):
            if not self._is_expired(path := self._get_entry_path(key)):
                return json.loads(path.read_bytes())
        return None

    def put(self, key: str, value: Any) -> None:
        path = self._get_entry_path(key)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A partial write is not valid JSON, so it reads as a miss.
            path.write_text(json.dumps(value))
            if path.name.startswith("0"):  # evict on one write in sixteen
                for expired in filter(self._is_expired, path.parent.iterdir()):
                    expired.unlink()

    def _is_expired(self, path: Path) -> bool:
        return time.time() - path.stat().st_mtime > self.lifetime

    def _get_entry_path(self, key: str) -> Path:
        digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()
        return paths.get_cache_directory() / self.name / digest
