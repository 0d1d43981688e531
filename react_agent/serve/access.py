"""Access control: the Host, Origin and API key headers."""

import ipaddress
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit

from react_agent.errors import ReactAgentError
from react_agent.serve.errors import ApiError

KEY_VARIABLE = "REACT_AGENT_SERVE_KEY"
# The names under which a container reaches its host. Public DNS cannot resolve .internal.
_CONTAINER_HOSTS = ("host.docker.internal", "gateway.docker.internal", "host.containers.internal")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::\d+)?")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


@lru_cache(16)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass
class Access:
    """The access policy of a server that is bound to `address`."""

    address: str = "127.0.0.1"
    key: str = field(default="", repr=False)
    origins: Sequence[str] = ()  # the web origins that may send requests, or "*"

    def __post_init__(self) -> None:
        if not (self.key or is_loopback(self.address)):
            raise ReactAgentError(
                f"--host {self.address} is not a loopback address, so it requires an API key. "
                f"Set {KEY_VARIABLE}, or omit --host."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise ReactAgentError(f"{KEY_VARIABLE} must be printable ASCII.")
        self.origins = [self._normalize_origin(origin) for origin in self.origins]

    def _normalize_origin(self, origin: str) -> str:
        """Return `origin` as a browser sends it."""
        if origin == "*" and not self.key:
            raise ReactAgentError(
                f"--allow-origin '*' admits every web page, so it requires an API key. "
                f"Set {KEY_VARIABLE}, or name the origin."
            )
        normalized = _DEFAULT_PORT.sub(r"\1\2", origin.lower().removesuffix("/"))
        if origin != "*" and not _ORIGIN.fullmatch(normalized):
            raise ReactAgentError(
                "--allow-origin must be a scheme and a host with no path, such as "
                f"http://localhost:3000, got {origin!r}."
            )
        return normalized

    def check_source(self, headers: Mapping[str, str]) -> None:
        host = headers.get("host", "")
        hostname = _parse_hostname(host)
        # Prevents DNS rebinding. On other addresses, the required API key does.
        if is_loopback(self.address) and not (
            is_loopback(hostname) or hostname in _CONTAINER_HOSTS
        ):
            message = (
                f"The Host header must be a loopback name or host.docker.internal, got {host!r}."
            )
            raise ApiError(message, None, "foreign_host", 403)
        allowed_origins = (None, f"http://{host}", f"https://{host}", *self.origins)
        if (origin := headers.get("origin")) not in allowed_origins and "*" not in self.origins:
            message = f"The Origin {origin!r} is not allowed. Start the server with --allow-origin."
            raise ApiError(message, None, "foreign_origin", 403)

    def check_key(self, headers: Mapping[str, str]) -> None:
        if not self.key:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        keys = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        if not any(secrets.compare_digest(key.strip().encode(), self.key.encode()) for key in keys):
            message = f"The API key is invalid or missing. Use the server's {KEY_VARIABLE}."
            raise ApiError(message, None, "invalid_api_key", 401, {"www-authenticate": "Bearer"})


def _parse_hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
