"""HTTP for tools: one shared client, and a timeout and size limit for every response."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from react_agent._version import __version__
from react_agent.errors import ToolUnavailableError

if TYPE_CHECKING:
    import httpx

TIMEOUT = 15.0
MAX_BYTES = 20_000_000


@dataclass(frozen=True)
class Response:
    service: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    def parse_json(self) -> dict[str, Any]:
        """Return the body as a JSON object. Raise ToolUnavailableError if it is not one."""
        if self.status != 200:
            raise ToolUnavailableError(
                f"{self.service} answered with HTTP {self.status}. Check its address, or try later."
            )
        try:
            return dict(json.loads(self.body))
        except ValueError, TypeError, RecursionError:
            raise ToolUnavailableError(
                f"{self.service} did not answer with JSON. Check its address and your proxy."
            ) from None


def build_user_agent(contact: str = "") -> str:
    import httpx

    contact = f" ({contact.encode('ascii', 'replace').decode()})" if contact else ""
    return f"react-agent/{__version__}{contact} httpx/{httpx.__version__}"


@cache
def _get_client() -> httpx.Client:
    import httpx

    return httpx.Client(headers={"User-Agent": build_user_agent()}, follow_redirects=True)


def get(
    service: str, url: str, params: Mapping[str, Any], headers: Mapping[str, str] | None = None
) -> Response:
    import httpx

    deadline = time.monotonic() + TIMEOUT
    body = bytearray()
    try:
        # Merging encodes the query again, which would break a signed URL.
        target = httpx.URL(url).copy_merge_params(params) if params else url
        with _get_client().stream("GET", target, headers=headers, timeout=TIMEOUT) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("")
                if len(body) > MAX_BYTES:
                    raise ToolUnavailableError(f"{service} sent over {MAX_BYTES // 10**6} MB.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # The exception's message may quote a header that contains an API key.
        raise ToolUnavailableError(
            f"{service} could not be reached ({type(error).__name__}). Check the network."
        ) from None
    return Response(service, response.status_code, response.headers, bytes(body))
