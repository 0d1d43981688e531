"""Ask a server which program it is, and about one of its models.

Probes are judged by their bodies: LM Studio answers unknown paths with HTTP 200.
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from react_agent.models.providers import (
    LLAMA_CPP,
    LM_STUDIO,
    OLLAMA,
    SGLANG,
    UNKNOWN,
    VLLM,
    ProviderCapabilities,
    parse_parameter_count,
)

if TYPE_CHECKING:
    from react_agent.models.endpoint.transport import Transport

PROBE_TIMEOUT = 2.0
_BY_OWNER = {"llamacpp": LLAMA_CPP, "vllm": VLLM, "sglang": SGLANG, "organization_owner": LM_STUDIO}


async def detect_provider(
    transport: Transport, model: str, load: bool
) -> ProviderCapabilities | None:
    """Return the server's capabilities for `model`, or None if it does not respond.

    Ollama reports a context size only for a loaded model, so `load` has it load `model`.
    """
    if (listing := await transport.fetch_json("/models", timeout=PROBE_TIMEOUT)) is None:
        return None
    entries = _get_objects(listing, "data")
    # llama-server serves its one model under any name.
    entry = entries[0] if len(entries) == 1 else _find_entry(entries, "id", model)
    model = model or _get_field(entry, str, "id")
    owner = _get_field(entry or next(iter(entries), {}), str, "owned_by")
    provider = replace(_BY_OWNER.get(owner, UNKNOWN), model=model)
    if provider.name == LM_STUDIO.name:
        return await _describe_lm_studio(transport, provider)
    if provider.name != UNKNOWN.name:
        modalities = _get_field(entry, list, "architecture", "input_modalities")
        return replace(
            provider,
            context_tokens=_get_field(entry, int, "meta", "n_ctx")
            or _get_field(entry, int, "max_model_len"),
            parameter_count=_get_field(entry, int, "meta", "n_params"),
            supports_images="image" in modalities if modalities else None,
        )
    if entries:  # Ollama's `owned_by` is the model's namespace, which may be any name
        if (version := await _probe_root(transport, "/api/version")) is None:
            return None
        if version.keys() == {"version"}:
            return await _describe_ollama(transport, model, load)
    return provider


async def _describe_ollama(transport: Transport, model: str, load: bool) -> ProviderCapabilities:
    details = await _probe_root(transport, "/api/show", {"model": model})
    if load and details and details.keys().isdisjoint(("error", "remote_host")):
        # With no prompt, this only loads. It also reloads a model that another client resized.
        await transport.fetch_json("/api/generate", {"model": model}, from_root=True)
    loaded = _get_objects(await _probe_root(transport, "/api/ps"), "models")
    entry = _find_entry(loaded, "name", model) or _find_entry(loaded, "name", f"{model}:latest")
    features = _get_field(details, list, "capabilities")
    return replace(
        OLLAMA,
        model=model,
        context_tokens=_get_field(entry, int, "context_length"),
        parameter_count=_get_field(details, int, "model_info", "general.parameter_count")
        or parse_parameter_count(_get_field(details, str, "details", "parameter_size")),
        supports_images="vision" in features if features else None,
        supports_reasoning="thinking" in features if features else None,
    )


async def exceeds_ollama_context(
    transport: Transport, body: dict[str, Any], think: bool | None
) -> bool:
    """Have Ollama count the prompt of `body`. Only its own API can be told not to truncate.

    A prompt that fits stays in its cache, so this costs about one token.
    """
    request = {
        "model": body["model"],
        "messages": [_convert_ollama_message(message) for message in body["messages"]],
        "tools": body.get("tools"),
        "think": think,
        "truncate": False,
        "stream": False,
        "options": {"num_predict": 1},
    }
    response = await transport.fetch_json("/api/chat", request, from_root=True)
    return "context length" in _get_field(response, str, "error")


def _convert_ollama_message(message: dict[str, Any]) -> dict[str, Any]:
    content, calls = message.get("content") or "", []
    if isinstance(content, list):
        content = "".join(_get_field(part, str, "text") for part in content)
    for call in _get_objects(message, "tool_calls"):
        with suppress(ValueError):
            arguments = json.loads(_get_field(call, str, "function", "arguments"))
            calls.append(call | {"function": call["function"] | {"arguments": arguments}})
    return message | {"content": content, "tool_calls": calls}


async def _describe_lm_studio(
    transport: Transport, provider: ProviderCapabilities
) -> ProviderCapabilities:
    models = _get_objects(await _probe_root(transport, "/api/v1/models"), "models")
    entry = _find_entry(models, "key", provider.model)
    instance = next(iter(_get_objects(entry, "loaded_instances")), {})
    return replace(
        provider,
        context_tokens=_get_field(instance, int, "config", "context_length"),
        parameter_count=parse_parameter_count(_get_field(entry, str, "params_string")),
        supports_images=_get_field(entry, dict, "capabilities").get("vision"),
    )


async def _probe_root(
    transport: Transport, path: str, body: dict[str, Any] | None = None
) -> dict[str, Any] | None:
    return await transport.fetch_json(path, body, from_root=True, timeout=PROBE_TIMEOUT)


def _get_field[T](value: Any, expected_type: type[T], *path: str) -> T:
    """Return the value at `path`, or an empty `expected_type` if it is missing or mistyped."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, expected_type) else expected_type()


def _get_objects(value: Any, key: str) -> list[dict[str, Any]]:
    return [item for item in _get_field(value, list, key) if isinstance(item, dict)]


def _find_entry(entries: list[dict[str, Any]], key: str, name: str) -> dict[str, Any]:
    return next((item for item in entries if str(item.get(key)).lower() == name.lower()), {})
