"""The `wolfram` tool, on Wolfram|Alpha's LLM API. Its terms forbid caching."""

import os
from urllib.parse import urlencode

from react_agent.errors import ReactAgentError, ToolError, ToolUnavailableError
from react_agent.events import Source
from react_agent.tools.builtin import web
from react_agent.tools.definition import Sourced, Tool
from react_agent.utils.redaction import redact_secrets, register_secret

API_URL = "https://www.wolframalpha.com/api/v1/llm-api"
MAX_CHARACTERS = 1500


def make_wolfram(appid: str = "", url: str = "") -> Tool:
    if not (appid := appid or os.environ.get("WOLFRAM_ALPHA_APPID", "").strip()):
        raise ReactAgentError(
            "The wolfram tool needs an AppID. Set WOLFRAM_ALPHA_APPID, or use -T solve instead."
        )
    register_secret(appid)
    url = url or os.environ.get("REACT_AGENT_WOLFRAM_URL") or API_URL

    def wolfram(query: str) -> str:
        """Ask Wolfram|Alpha about maths, science, units or data."""
        # In a header, not the URL, which HTTP libraries write to logs.
        headers = {"Authorization": f"Bearer {appid}"}
        response = web.get(
            "Wolfram|Alpha", url, {"input": query, "maxchars": MAX_CHARACTERS}, headers
        )
        text = redact_secrets(response.body[:20_000].decode(errors="replace").strip())
        if response.status in (400, 501):
            raise ToolError(f"Wolfram|Alpha did not understand that. Reword it. {text}")
        if response.status in (401, 403):
            raise ToolUnavailableError(
                "Wolfram|Alpha refused the AppID. Check WOLFRAM_ALPHA_APPID."
            )
        if response.status != 200 or text[:15].lower().startswith(("<!doctype", "<html")):
            raise ToolUnavailableError(
                f"Wolfram|Alpha gave no result (HTTP {response.status}). Try later."
            )
        link = f"https://www.wolframalpha.com/input?{urlencode({'i': query})}"
        return Sourced(text, Source("Wolfram|Alpha", link))

    return Tool(wolfram, read_only=True)
