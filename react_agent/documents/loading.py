"""Load a path or a URL as a Document."""

import re
from email.message import Message
from pathlib import Path

from react_agent.errors import ReactAgentError, ToolUnavailableError
from react_agent.readers import MAX_FILE_BYTES, Document, load_bytes
from react_agent.tools.builtin import web
from react_agent.utils.progress import report_progress
from react_agent.utils.redaction import register_url_secrets, strip_credentials
from react_agent.utils.text import shorten_text

__all__ = ["load", "load_bytes"]


def load(source: str | Path) -> Document:
    if isinstance(source, str) and re.match(r"https?://", source, re.IGNORECASE):
        return _fetch_url(source)
    path = Path(source).expanduser()
    if path.is_dir():
        raise ReactAgentError(f"{source} is a directory. Name its files, or add -T search_files.")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ReactAgentError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    return load_bytes(str(source), data)


def _fetch_url(url: str) -> Document:
    # The name goes to the model, so it omits the parts that may hold a password or a token.
    name = shorten_text(strip_credentials(url))
    register_url_secrets(url)
    report_progress(f"Downloading {shorten_text(name, 50)}")
    try:
        response = web.get(name, url, {})
    except ToolUnavailableError as error:
        raise ReactAgentError(str(error)) from None
    if response.status != 200:
        raise ReactAgentError(
            f"{name} answered with HTTP {response.status}. Check the address, or save the page."
        )
    headers = Message()
    headers["content-type"] = response.headers.get("content-type", "")
    return load_bytes(
        name, response.body, headers.get_content_type(), headers.get_content_charset("")
    )
