"""Resolve the settings to endpoints: which model, at which URL, with which key."""

import os
import re
from dataclasses import dataclass, field, replace

from react_agent.errors import ReactAgentError
from react_agent.settings import EndpointLayer, EndpointSettings, Settings
from react_agent.utils.redaction import strip_credentials

OPENAI_URL = "https://api.openai.com/v1"
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(?::[\w.-]+)?")


@dataclass(frozen=True)
class ResolvedEndpoint:
    model: str
    base_url: str = field(default="", repr=False)  # empty for the embedded engine
    api_key: str = field(default="", repr=False)
    is_openai: bool = False  # whether the OPENAI_* variables apply to it


def resolve_endpoints(
    settings: Settings, override: EndpointLayer | None = None
) -> list[ResolvedEndpoint]:
    """Return the endpoints in failover order. `override` is a variant's or the judge's layer."""
    layers = [*settings.endpoint_layers, override or EndpointLayer()]
    model, base_url, api_key, url_is_inherited = "", "", "", False
    for layer in layers:
        if layer.model is not None:
            model, url_is_inherited = layer.model, True
        if layer.base_url is not None:
            base_url, url_is_inherited = _normalize_url(layer.base_url), False
    # A key that is passed along with the request is for the endpoint that the request selects.
    if override:
        api_key = override.api_key
    elif settings.endpoint_layers:
        api_key = settings.endpoint_layers[-1].api_key

    if settings.endpoints and not (model or base_url):
        first, *fallbacks = (_resolve_entry(entry, settings) for entry in settings.endpoints)
        return [replace(first, api_key=api_key) if override and api_key else first, *fallbacks]

    entries = [entry for entry in settings.endpoints if entry.model == model]
    is_embedded = model == "local" or model.lower().endswith(".gguf")
    has_own_location = any(entry.base_url or _is_local_model(entry.model) for entry in entries)
    if url_is_inherited and model and (is_embedded or has_own_location):
        base_url = ""
    for entry in entries:
        if base_url in ("", _normalize_url(entry.base_url)):
            return [_resolve_entry(entry, settings, api_key)]
    if base_url or not is_embedded:
        api_key = api_key or _find_layer_key(base_url, settings)
        api_key = api_key or _find_entry_key(base_url, settings)
    return [_resolve_entry(EndpointSettings(model, base_url), settings, api_key)]


def _resolve_entry(
    entry: EndpointSettings, settings: Settings, api_key: str = ""
) -> ResolvedEndpoint:
    model, url = entry.model, _normalize_url(entry.base_url)
    api_key = api_key or entry.get_api_key() or _find_layer_key(url, settings)
    openai_url = _normalize_url(os.environ.get("OPENAI_BASE_URL", ""))
    openai_key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not url:
        # "owner/name" is a repository, unless OPENAI_BASE_URL is set and may serve such names.
        may_be_hosted = openai_url and "/" in model and not model.lower().endswith(".gguf")
        if _is_local_model(model) and not may_be_hosted:
            return ResolvedEndpoint(model)
        if not (api_key or openai_key or openai_url):
            if model:
                raise ReactAgentError(
                    f"No server is set for the model {model!r}. Give --base-url, or set "
                    "OPENAI_API_KEY, or leave out -m to use the embedded model."
                )
            return ResolvedEndpoint(model)
        url = openai_url or OPENAI_URL
    is_openai = url in (OPENAI_URL, openai_url)
    api_key = api_key or _find_layer_key(url, settings) or (openai_key if is_openai else "")
    return ResolvedEndpoint(model, url, api_key, is_openai)


def _find_layer_key(url: str, settings: Settings) -> str:
    """Return the top-level `api_key` that was set for `url`. An empty `url` means OpenAI."""
    api_key, layer_url = "", ""
    for index, layer in enumerate(settings.endpoint_layers):
        layer_url = layer.base_url or layer_url
        # REACT_AGENT_API_KEY with no configured URL is for the one that --base-url names.
        key_url = layer_url or (settings.base_url if index else "")
        if layer.api_key and _normalize_url(key_url) == url:
            api_key = layer.api_key
    return api_key


def _find_entry_key(url: str, settings: Settings) -> str:
    """Return the key for an unlisted model: the one that the [[endpoints]] at `url` share."""
    entries = (entry for entry in settings.endpoints if _normalize_url(entry.base_url) == url)
    api_keys = {entry.get_api_key() for entry in entries} - {""}
    if len(api_keys) > 1:
        raise ReactAgentError(
            f"The [[endpoints]] at {strip_credentials(url) or OPENAI_URL} have different keys. "
            "Select one with -m, or set REACT_AGENT_API_KEY."
        )
    return next(iter(api_keys), "")


def _is_local_model(model: str) -> bool:
    return model == "local" or model.lower().endswith(".gguf") or bool(_REPOSITORY.fullmatch(model))


def _normalize_url(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/chat/completions")
