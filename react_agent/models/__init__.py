"""The model interface, its implementations, and model selection."""

from dataclasses import replace

from react_agent.models.base import Completion, Model, Request
from react_agent.models.embedded.model import Embedded
from react_agent.models.endpoint.client import Endpoint
from react_agent.models.failover import Failover
from react_agent.models.resolution import OPENAI_URL, ResolvedEndpoint, resolve_endpoints
from react_agent.models.scripted import Scripted
from react_agent.settings import EndpointLayer, Settings

__all__ = ["Completion", "Failover", "Model", "Request", "Scripted", "choose_model"]

OPENAI_MODEL = "gpt-6-luna"


def choose_model(
    settings: Settings, fall_over: bool = True, override: EndpointLayer | None = None
) -> Model:
    """Build the model that `settings` select. Nothing is started or contacted yet."""
    first, *fallbacks = resolve_endpoints(settings, override)
    model = _build_model(first, settings)
    if not (fall_over and fallbacks):
        return model
    # `extra_headers` may contain credentials; omit them for fallback endpoints.
    settings = replace(settings, extra_headers={})
    return Failover([model, *(_build_model(endpoint, settings) for endpoint in fallbacks)])


def _build_model(endpoint: ResolvedEndpoint, settings: Settings) -> Model:
    if not endpoint.base_url:
        return Embedded(endpoint.model, settings)
    if endpoint.base_url == OPENAI_URL and not endpoint.model:
        endpoint = replace(endpoint, model=OPENAI_MODEL)
        settings = replace(settings, reasoning_effort=settings.reasoning_effort or "none")
    return Endpoint(endpoint, settings)
