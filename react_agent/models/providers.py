"""What each server program supports, as data, and what a URL or a model name shows."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_HOSTED_DOMAINS = (
    "openai.com",
    "azure.com",
    "anthropic.com",
    "googleapis.com",
    "amazonaws.com",
    "openrouter.ai",
    "groq.com",
    "mistral.ai",
    "deepseek.com",
    "together.xyz",
    "together.ai",
    "fireworks.ai",
    "cerebras.ai",
    "x.ai",
    "cohere.ai",
    "perplexity.ai",
    "deepinfra.com",
    "huggingface.co",
    "ollama.com",
)
# Gemma writes its size as "e4b".
_SIZE = re.compile(
    r"(?<![a-z\d])(?<!\d\.)e?(?:(\d{1,3})x)?(\d{1,4}(?:\.\d+)?)([bm])(?![a-z\d])", re.IGNORECASE
)
_MIN_PARAMETER_COUNT = 50e6  # in a name, "1m" is a context size


@dataclass(frozen=True)
class ProviderCapabilities:
    name: str = "an unknown server"
    grammar_field: tuple[str, ...] = ()  # the path in a request body that takes GBNF
    rejects_overflow: bool = False  # whether it refuses an oversized prompt, rather than truncate
    context_fix: str = "Raise the server's context size and --context-tokens."
    streams_progress: bool = False  # whether it takes `return_progress`
    # Of the selected model. 0, "" and None are unknown.
    model: str = ""
    context_tokens: int = 0
    parameter_count: int = 0
    supports_images: bool | None = None
    supports_reasoning: bool | None = None


UNKNOWN = ProviderCapabilities()
HOSTED = ProviderCapabilities("a hosted API")
LLAMA_CPP = ProviderCapabilities(
    "llama-server",
    ("grammar",),
    True,
    "Restart llama-server with a larger --ctx-size.",
    streams_progress=True,
)
VLLM = ProviderCapabilities(
    "vLLM", ("structured_outputs", "grammar"), True, "Restart vLLM with a larger --max-model-len."
)
SGLANG = ProviderCapabilities(
    "SGLang", ("ebnf",), True, "Restart SGLang with a larger --context-length."
)
OLLAMA = ProviderCapabilities(
    "Ollama",
    context_fix="Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise the model's num_ctx.",
)
LM_STUDIO = ProviderCapabilities(
    "LM Studio", context_fix="Reload the model in LM Studio with a larger context length."
)


def is_hosted(base_url: str) -> bool:
    host = f".{urlsplit(base_url).hostname}"
    return any(host.endswith(f".{domain}") for domain in _HOSTED_DOMAINS)


def parse_parameter_count(text: str) -> int:
    """Return the largest size in a name such as `qwen3:30b-a3b` or `8x7B`, or 0 if it has none."""
    counts = (
        int(experts or 1) * float(number) * (1e9 if unit in "bB" else 1e6)
        for experts, number, unit in _SIZE.findall(text.rpartition("/")[2])
    )
    return round(max((count for count in counts if count >= _MIN_PARAMETER_COUNT), default=0))
