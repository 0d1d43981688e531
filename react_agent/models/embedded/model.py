"""A model on llama.cpp's server inside this process, so that nothing outlives it."""

import asyncio
import hashlib
import json
import operator
import os
import re
import secrets
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from react_agent._version import __version__
from react_agent.errors import ModelError, require_extra
from react_agent.events import Notice
from react_agent.models.base import Completion, Model, Request
from react_agent.models.embedded.hardware import select_thread_count, validate_platform
from react_agent.models.endpoint.chunks import ChunkAccumulator
from react_agent.models.endpoint.client import Endpoint
from react_agent.models.endpoint.errors import APIRequestError
from react_agent.models.profiles import DEFAULT_MODEL, DEFAULT_PROFILE, SMALL_MODEL, SMOLLM3
from react_agent.models.providers import LLAMA_CPP
from react_agent.models.resolution import ResolvedEndpoint
from react_agent.settings import Settings
from react_agent.utils import paths
from react_agent.utils.paths import read_prompt_file
from react_agent.utils.progress import report_progress
from react_agent.utils.threads import run_in_thread

CONTEXT_TOKENS = 8192
MAX_SAVED_PREAMBLES = 4  # each takes about 60 kB a token


class Engine:
    """llama.cpp's server, on loopback with a random key. It has one slot: hold `lock` to use it."""

    def __init__(self, weights: Path, chat_template: str, context_tokens: int) -> None:
        import xllamacpp

        template = read_prompt_file(chat_template) if chat_template else ""
        self.key = secrets.token_urlsafe(24)
        self.lock = threading.Lock()
        self.loaded_preamble = ""
        self.preamble_directory = paths.get_models_directory() / "preambles"
        device_types = xllamacpp.ggml_backend_dev_type
        gpus = device_types.GGML_BACKEND_DEVICE_TYPE_GPU, device_types.GGML_BACKEND_DEVICE_TYPE_IGPU
        has_gpu = any(device["type"] in gpus for device in xllamacpp.get_device_info())
        stat = weights.stat()
        self.fingerprint = [
            str(weights),
            stat.st_size,
            stat.st_mtime,
            template,
            has_gpu,
            xllamacpp.__version__,
            __version__,
        ]
        params = xllamacpp.CommonParams()
        params.model.path = str(weights)
        params.chat_template = template
        params.api_keys = [self.key]
        params.n_ctx = context_tokens
        params.n_batch = params.n_ubatch  # progress is reported after each batch
        thread_count = select_thread_count(xllamacpp.GGML_DEFAULT_N_THREADS)
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = thread_count
        params.cache_ram_mib = 0  # preambles are restored from disk instead
        params.enable_reasoning = 0  # unless a request asks for it
        params.verbosity = -1
        params.ui = params.warmup = False
        params.fit_params = has_gpu  # offload as many layers as the GPU's memory takes
        if not has_gpu:  # on a CPU, flash attention generates slower
            params.flash_attn_type = 0
            params.cache_type_k = xllamacpp.ggml_type.GGML_TYPE_Q8_0
        _configure_repetition(params)
        with suppress(OSError):
            self.preamble_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            params.slot_save_path = f"{self.preamble_directory}{os.sep}"
        try:
            self._server = xllamacpp.Server(params)
        except RuntimeError:
            raise ModelError(
                f"llama.cpp could not load {weights} with a context of {context_tokens:,} tokens. "
                "If the file is damaged, delete it; if memory is short, lower --context-tokens."
            ) from None
        self.base_url = f"{self._server.listening_address}/v1"


def _configure_repetition(params: Any) -> None:
    """Enable n-gram speculation for copied text, and penalize a loop such as 0.3333..."""
    from xllamacpp import common_speculative_type

    # On a CPU, 16 tokens at once cost as much as 9 singly, so only a long match is worth drafting.
    params.speculative.types = [common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = 12, 15
    # Only a repeat that fills half the window is penalised. A quoted passage is further from its
    # source than that, so it is never penalized.
    params.sampling.dry_allowed_length, params.sampling.dry_penalty_last_n = 64, 128
    params.sampling.dry_multiplier = 1.0


_get_engine = cache(Engine)
_startup_lock = threading.Lock()


def find_weights(model: str) -> Generator[Notice, None, Path]:
    """Return the GGUF file for `model`: a path, or a repository `owner/name[:quantization]`."""
    if model.lower().endswith(".gguf") and ":" not in model[2:]:
        if not (file := Path(model).expanduser()).is_file():
            raise ModelError(f"There is no file {model}. Check the path given with -m.")
        return file
    target = paths.get_models_directory() / (re.sub(r"[/:]", "--", model) + ".gguf")
    if not target.exists():
        with require_extra("local", "The embedded model"):
            from react_agent.models.embedded.download import download_model
        yield from download_model(model, target)
    return target


class Embedded(Model):
    endpoint = "the embedded model"
    engine: Engine | None = None  # started on first use
    _client: Endpoint

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = DEFAULT_MODEL if name in ("", "local") else name
        profile = SMOLLM3 if self.name == DEFAULT_MODEL else SMALL_MODEL
        self.profile_reason = "small, as for any model on the embedded engine"
        if settings.profile == "plain":
            self.profile_reason = "plain, as configured"
            profile = replace(
                DEFAULT_PROFILE,
                chat_template=profile.chat_template,
                max_tokens=profile.max_tokens,
                max_reasoning_tokens=profile.max_reasoning_tokens,
            )
        self.profile = replace(profile, sampling=_build_thinking_field(settings.reasoning_effort))
        self.context_tokens = settings.context_tokens or CONTEXT_TOKENS
        self._settings = replace(settings, timeout=max(settings.timeout, 900))

    def prepare(self, request: Request) -> AsyncGenerator[Notice]:
        return self._run_in_slot(request, Endpoint.prepare)

    def stream(self, request: Request) -> Completion:
        if effort := request.options.get("reasoning_effort"):
            request = replace(request, options={**_build_thinking_field(effort), **request.options})
        return self._run_in_slot(request, Endpoint.stream)

    async def _run_in_slot[T](
        self, request: Request, method: Callable[[Endpoint, Request], AsyncGenerator[T]]
    ) -> AsyncGenerator[T | Notice]:
        """Start the engine if necessary, acquire its slot, and run `method` on its endpoint."""
        if self.engine is None:
            startup = self._start_engine()
            while notice := await run_in_thread(lambda: next(startup, None)):
                yield notice
        assert self.engine
        engine, endpoint = self.engine, self._client
        # Before minutes are spent on its preamble. Counting megabytes would block the event loop.
        await run_in_thread(lambda: endpoint.validate_size(request))
        # Callers may be on different event loops, so poll a threading.Lock.
        while not engine.lock.acquire(blocking=False):
            await asyncio.sleep(0.05)
        try:
            async for notice in _load_preamble(engine, endpoint, request):
                yield notice
            async with aclosing(method(endpoint, request)) as items:
                async for item in items:
                    yield item
        finally:
            engine.lock.release()

    def _start_engine(self) -> Generator[Notice]:
        validate_platform()
        with require_extra("local", "With no API key or --base-url, the embedded model"):
            import xllamacpp  # noqa: F401  (fail before a long download)
        weights = yield from find_weights(self.name)
        report_progress("Loading the model")
        with _startup_lock:
            engine = _get_engine(weights, self.profile.chat_template, self.context_tokens)
        provider = replace(
            LLAMA_CPP,
            context_fix="Raise --context-tokens.",
            context_tokens=self.context_tokens,
            supports_images=False,
        )
        config = ResolvedEndpoint(self.name, engine.base_url, engine.key)
        endpoint = Endpoint(config, self._settings, provider)
        endpoint.endpoint, endpoint.profile = self.endpoint, self.profile
        self._client, self.engine = endpoint, engine


def _build_thinking_field(effort: str) -> dict[str, Any]:
    return {"chat_template_kwargs": {"enable_thinking": effort not in ("", "none")}}


async def _load_preamble(
    engine: Engine, endpoint: Endpoint, request: Request
) -> AsyncGenerator[Notice]:
    """Load the preamble's KV cache: restore the longest saved prefix, compute the rest, and save.

    Each saved state NAME.bin has its key in NAME.json.
    """
    preamble = list(request.messages[: request.preamble])
    # The question is omitted, so that no user input is written to disk.
    messages = [*preamble, {"role": "user", "content": request.lead_in}]
    # Templates render the tools first, so the key's prefixes correspond to the prompt's.
    body = {**endpoint.profile.sampling, "tools": list(request.tools) or None, "messages": messages}
    header = json.dumps(engine.fingerprint)
    key, loaded_key = header + json.dumps(body), engine.loaded_preamble
    if key == loaded_key:
        return
    engine.loaded_preamble, directory = key, engine.preamble_directory
    if not preamble or not os.access(directory, os.W_OK):
        return

    async def post_json(path: str, body: dict[str, Any]) -> bool:
        response = await endpoint.transport.fetch_json(path, body, from_root=True)
        return response is not None and "error" not in response

    shared_length = max(len(header), _count_shared_characters(key, loaded_key))
    saved_length, saved_file = max(_iter_saved_prefixes(directory, key), default=(0, directory))
    restore = {"filename": saved_file.name}
    if saved_length > shared_length and await post_json("/slots/0?action=restore", restore):
        shared_length = saved_length
        saved_file.touch()
    if shared_length == len(key):
        return
    yield Notice("Reading the instructions. This is saved, so later questions start faster.")
    file = directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"
    temporary_file = file.with_suffix(f".{os.getpid()}")
    body |= {"max_tokens": 1, "stream": True, "return_progress": True}
    with suppress(OSError, APIRequestError, ModelError):
        async for _ in endpoint.transport.stream(body, ChunkAccumulator(), lambda _: False):
            pass
        if await post_json("/slots/0?action=save", {"filename": temporary_file.name}):
            temporary_file.replace(file).with_suffix(".json").write_text(key)
        temporary_file.unlink(missing_ok=True)
        states = [path for path in directory.iterdir() if path.suffix != ".json"]
        for stale_file in sorted(states, key=os.path.getmtime)[:-MAX_SAVED_PREAMBLES]:
            stale_file.unlink()
            stale_file.with_suffix(".json").unlink(missing_ok=True)


def _iter_saved_prefixes(directory: Path, key: str) -> Iterator[tuple[int, Path]]:
    """Yield each saved state, after the length of the prefix that its key shares with `key`."""
    for file in directory.glob("*.bin"):
        with suppress(OSError, ValueError):  # another process may evict it
            yield _count_shared_characters(key, file.with_suffix(".json").read_text()), file


def _count_shared_characters(first: str, second: str) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second, strict=False)))
