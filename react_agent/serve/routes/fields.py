"""The policy on request fields that a route does not declare: ignore, refuse or forward."""

import re
from typing import Any

from react_agent.serve.errors import ApiError
from react_agent.utils.text import shorten_text

IGNORED_FIELDS = {
    # Identity, storage and caching.
    *("model", "user", "user_profile_id", "workspace_id", "safety_identifier", "session_id"),
    *("metadata", "client_metadata", "litellm_metadata", "diagnostics", "store", "storage_routing"),
    *("cache_control", "cache_prompt", "keep_alive", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    # Routing and billing, which this server's operator chooses.
    *("service_tier", "speed", "inference_geo", "access_programs", "background_options", "betas"),
    *("provider", "models", "route", "fallbacks", "transforms", "plugins", "anthropic_version"),
    *("billing_policy", "fallback_credit_token", "server_timeout_minutes"),
    # Optional parts of a response.
    *("usage", "include", "include_reasoning", "stream_options", "function_call", "resumption"),
    # Hosted tools, and server-side trimming: an overflow is reported instead.
    *("web_search_options", "container", "mcp_servers", "max_tool_calls"),
    *("truncation", "context_management", "image"),
}
# These constrain the whole reply, which leaves no room for the text protocol.
CONSTRAINT_FIELD = re.compile(r"grammar|json_schema|format|structured_outputs|guided_\w+")

_STATELESS = "This server stores nothing, so send the whole conversation in input"
# Each is refused unless it is empty, false or 0.
_REFUSED_FIELDS = {
    "functions": "Use tools.",
    "previous_response_id": (
        f"{_STATELESS}. In openai-agents, use a Session or to_input_list(). In LangChain, set "
        "use_previous_response_id=False. In pydantic-ai, unset openai_previous_response_id."
    ),
    "conversation": f"{_STATELESS}. In openai-agents, use a local Session, not conversation_id.",
    "prompt": "This server stores no prompts, so send the text as a message.",
    "thread": "This server stores nothing, so send the whole conversation in messages.",
    "compaction": "Summarize the conversation in the client.",
    "background": "This server stores nothing. Use stream.",
    **dict.fromkeys(("logprobs", "top_logprobs", "audio", "moderation"), "Omit it."),
    # The fields of one API that would be misread in another.
    **dict.fromkeys(
        ("messages", "input", "system", "instructions", "stop", "response_format"),
        "It belongs to another API.",
    ),
}
# A proxy upstream might send its own credentials to a URL that the client names.
_CONNECTION_FIELD = re.compile(
    r"(?:.*_)?(?:url|endpoint|host|headers|credentials|provider|api_base|(?:api|access|secret)_key)"
    r"|user_config|chat_template"
)


def check_fields(fields: dict[str, Any]) -> None:
    """Raise for a refused field. The error omits its value, which may be a secret."""
    for name, value in fields.items():
        if value and name not in IGNORED_FIELDS and (advice := _get_refusal_advice(name)):
            param = shorten_text(name, 64)
            raise ApiError(f"{param} is not supported. {advice}", param, "unsupported_parameter")


def select_forwarded_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in fields.items()
        if name not in IGNORED_FIELDS and not _get_refusal_advice(name)
    }


def _get_refusal_advice(name: str) -> str:
    if _CONNECTION_FIELD.fullmatch(name):
        return "A client cannot configure the model's server."
    return _REFUSED_FIELDS.get(name, "")
