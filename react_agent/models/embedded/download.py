"""Download a GGUF file from Hugging Face, or convert it from a checkpoint, on first use."""

import io
import re
import shutil
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hub
from filelock import FileLock, Timeout
from huggingface_hub import errors
from tqdm import tqdm

from react_agent.errors import ModelError
from react_agent.events import Notice
from react_agent.models.embedded import convert
from react_agent.models.profiles import DEFAULT_MODEL
from react_agent.utils.progress import report_progress
from react_agent.utils.text import shorten_text

PUBLISHED_GGUF = "ggml-org/SmolLM3-3B-GGUF"
PROGRESS_INTERVAL = 0.5
_CHECKPOINT = re.compile(r"(config|tokenizer|tokenizer_config)\.json|model[^/]*\.safetensors")
_CONVERTED_BYTES = 2_100_000_000
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q4_0", "q4", "q5", "q8", "")


def download_model(model: str, target: Path) -> Generator[Notice]:
    """Create the GGUF file `target`. Downloads are kept for a retry until it is complete."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # This generator may be resumed on another thread.
        lock = FileLock(target.with_suffix(".lock"), thread_local=False)
        try:
            acquired_lock = lock.acquire(blocking=False)
        except Timeout:
            yield Notice(f"Waiting for another process that is fetching {model}.")
            report_progress("Waiting for the other download")
            acquired_lock = lock.acquire()
        with acquired_lock:
            if not target.exists():
                directory = target.with_suffix(".partial")
                download = _download_default if model == DEFAULT_MODEL else _download_gguf
                (yield from download(model, directory)).replace(target)
                shutil.rmtree(directory)
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled) as error:
        cause = shorten_text(" ".join(str(error).partition("\n")[0].split()))
        raise ModelError(
            f"Could not download {model} from Hugging Face ({cause or type(error).__name__}). "
            "Check its name and the network, then run this again."
        ) from None
    except OSError as error:
        raise ModelError(
            f"Could not store {model} in {target.parent}: {shorten_text(str(error))}. "
            "Free some space or set REACT_AGENT_MODELS_DIR, then run this again."
        ) from None


def _download_default(model: str, directory: Path) -> Generator[Notice, None, Path]:
    try:
        return (yield from _download_gguf(PUBLISHED_GGUF, directory))
    except Exception as error:
        if not _is_access_denied(error):
            raise
    names = filter(_CHECKPOINT.fullmatch, _list_files(model))
    yield Notice(f"Hugging Face refused {PUBLISHED_GGUF}, so it is built from its makers' weights.")
    yield from _download_files(model, names, directory, reserved_bytes=_CONVERTED_BYTES)
    yield Notice(f"Converting it to {_CONVERTED_BYTES / 1e9} GB, which takes about a minute.")
    convert.convert_checkpoint(directory, converted := directory / "converted.gguf")
    return converted


def _download_gguf(model: str, directory: Path) -> Generator[Notice, None, Path]:
    repository, _, quantization = model.partition(":")
    names = [
        name
        for name in sorted(_list_files(repository), key=len)
        if name.endswith(".gguf") and not re.search(r"mmproj|-of-\d+", name)
    ]
    for substring in [quantization.lower()] if quantization else _PREFERRED_QUANTIZATIONS:
        if matches := [name for name in names if substring in name.lower()]:
            yield from _download_files(repository, matches[:1], directory)
            return directory / matches[0]
    raise ModelError(
        f"{model} has no matching single-file GGUF. Name a GGUF repository, "
        "or give --base-url if a server has this model."
    )


def _list_files(repository: str) -> list[str]:
    return [file.rfilename for file in hub.HfApi().model_info(repository).siblings or ()]


def _download_files(
    repository: str, names: Iterable[str], directory: Path, reserved_bytes: int = 0
) -> Generator[Notice]:
    """Download `names` to `directory`, unless less than `reserved_bytes` would remain free."""
    sizes = {
        name: hub.get_hf_file_metadata(hub.hf_hub_url(repository, name)).size or 0 for name in names
    }
    missing = {name: size for name, size in sizes.items() if not (directory / name).exists()}
    required_bytes, free_bytes = (
        sum(missing.values()) + reserved_bytes,
        shutil.disk_usage(directory.parent).free,
    )
    if free_bytes < required_bytes:
        raise OSError(
            f"it needs {required_bytes / 1e9:.1f} GB and {free_bytes / 1e9:.1f} GB is free"
        )
    total_bytes = sum(sizes.values())
    completed_bytes = total_bytes - sum(missing.values())
    yield Notice(
        f"First use: downloading {total_bytes / 1e9:.1f} GB from {repository} on Hugging Face "
        f"to {directory.parent}."
    )
    for name, size in missing.items():
        for received in _download_file(repository, name, directory):
            completed_mb = (completed_bytes + received) // 10**6
            report_progress("Downloading the model", completed_mb, total_bytes // 10**6, "MB")
        completed_bytes += size


def _download_file(repository: str, name: str, directory: Path) -> Iterator[int]:
    """Download one file, and yield the received byte count every PROGRESS_INTERVAL seconds."""
    bars: list[Any] = []
    future: Future[object] = Future()

    class HiddenBar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})
            bars.append(self)

    def run_download() -> None:
        try:
            future.set_result(
                hub.hf_hub_download(repository, name, local_dir=directory, tqdm_class=HiddenBar)
            )
        except RuntimeError as error:  # hf_xet has no error types of its own
            future.set_exception(httpx2.TransportError(str(error)))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_download, daemon=True).start()  # a daemon does not delay Ctrl-C
    while wait([future], PROGRESS_INTERVAL).not_done:
        yield max((int(bar.n) for bar in bars), default=0)
    future.result()


def _is_access_denied(error: BaseException | None) -> bool:
    """Return whether `error` or its cause is HTTP 401, 403 or 404, and so not transient."""
    if isinstance(error, errors.HfHubHTTPError):
        return error.response.status_code in (401, 403, 404)
    return error is not None and _is_access_denied(error.__cause__)
