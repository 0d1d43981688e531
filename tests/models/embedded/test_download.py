"""Fetching a model, through the real Hugging Face client, from a hub on loopback."""

import errno
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from react_agent.errors import ModelError
from react_agent.models.embedded.model import find_weights
from react_agent.models.profiles import DEFAULT_MODEL
from react_agent.utils.progress import progress_listener
from tests.support.commands import run_cli

client = pytest.importorskip("huggingface_hub")
convert = pytest.importorskip("react_agent.models.embedded.convert")
download = pytest.importorskip("react_agent.models.embedded.download")

CHECKPOINT = dict.fromkeys(["config.json", "model-1-of-2.safetensors", "README.md"], b"{}")


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.repositories`, where a number in place of the files is an HTTP status."""

    def do_GET(self):
        path = self.path.partition("?")[0].removeprefix("/api/models")
        repository, _, name = path[1:].partition("/resolve/main/")
        files = self.server.repositories.get(repository, 403)
        if isinstance(files, int):
            return self.send_error(files)
        listing = {"id": repository, "siblings": [{"rfilename": name} for name in files]}
        body = files[name] if name else json.dumps(listing).encode()
        self.send_response(200)
        for header in (("Content-Length", len(body)), ("ETag", "e"), ("X-Repo-Commit", "c" * 40)):
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:-1])
            time.sleep(self.server.delay if name else 0)
            self.wfile.write(body[-1:])

    do_HEAD = do_GET

    def log_message(self, *details):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.repositories, server.delay = {DEFAULT_MODEL: CHECKPOINT}, 0
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def models_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_MODELS_DIR", str(tmp_path / "models"))
    monkeypatch.setattr(download.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**11))
    return tmp_path / "models"


def fetch_model(name=DEFAULT_MODEL):
    return [notice.text for notice in find_weights(name)]


def read_stored_models(models_directory):
    return [file.read_text() for file in models_directory.rglob("*.gguf")]


def test_published_gguf_is_preferred(hub, models_directory):
    hub.repositories[download.PUBLISHED_GGUF] = {"m-f16.gguf": b"big", "m-Q4_K_M.gguf": b"small"}
    fetch_model()
    assert read_stored_models(models_directory) == ["small"]


def test_checkpoint_is_converted_if_gguf_is_forbidden(models_directory, monkeypatch):
    def list_inputs(directory, target):
        target.write_text(" ".join(sorted(f.name for f in directory.iterdir() if f.is_file())))

    monkeypatch.setattr(convert, "convert_checkpoint", list_inputs)
    assert "built from its makers' weights" in fetch_model()[0]
    assert read_stored_models(models_directory) == ["config.json model-1-of-2.safetensors"]
    assert not list(models_directory.rglob("*.safetensors"))


def test_server_error_does_not_start_checkpoint_download(hub):
    hub.repositories[download.PUBLISHED_GGUF] = 500
    with pytest.raises(ModelError, match=r"Could not download.*500"):
        fetch_model()


def test_progress_is_reported_in_megabytes(hub, monkeypatch):
    monkeypatch.setattr(download, "PROGRESS_INTERVAL", 0.05)
    hub.repositories["a/b"], hub.delay = {"m.gguf": bytes(15_000_000)}, 1
    with progress_listener.set((reports := []).append):
        assert len(fetch_model("a/b")) == 1
    assert reports[-1] in [("Downloading the model", n, 15, "MB") for n in range(1, 16)]


def test_conversion_reports_megabytes_across_shards(tmp_path):
    from safetensors.numpy import save_file

    for name in "ab":
        save_file({name: convert.np.zeros(10**6, "float16")}, tmp_path / f"{name}.safetensors")
    with progress_listener.set((reports := []).append):
        assert [name for name, _ in convert._iter_tensors(tmp_path)] == ["a", "b"]
    assert reports == [("Converting the model", done, 4, "MB") for done in (0, 2)]


def test_an_error_of_the_xet_downloader_is_one_line(hub, monkeypatch):
    def raise_xet_error(*_, **__):
        raise RuntimeError("CAS service error: 503 Service Unavailable\n  at client.rs:12")

    hub.repositories["a/b"] = {"m.gguf": b"m"}
    monkeypatch.setattr(client, "hf_hub_download", raise_xet_error)
    with pytest.raises(ModelError, match=r"\ACould not download a/b .*503 .* again\.\Z"):
        fetch_model("a/b")


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), ModelError)],
)
def test_failed_conversion_leaves_no_model_and_can_be_retried(
    models_directory, monkeypatch, error, expected_type
):
    def convert_partially(_, target):
        target.write_text("half")
        raise error

    monkeypatch.setattr(convert, "convert_checkpoint", convert_partially)
    with pytest.raises(expected_type):
        fetch_model()
    assert not list(models_directory.glob("*.gguf"))
    monkeypatch.setattr(convert, "convert_checkpoint", lambda _, target: target.write_text("whole"))
    monkeypatch.setattr(client, "hf_hub_download", None)  # what was downloaded is still there
    fetch_model()
    assert read_stored_models(models_directory) == ["whole"]
    assert fetch_model() == []


def test_free_space_is_checked_before_download(monkeypatch):
    monkeypatch.setattr(download.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(ModelError, match=r"needs 2\.1 GB and 1\.0 GB is free"):
        fetch_model()


def test_concurrent_downloads_convert_once(monkeypatch):
    conversions = []

    def convert_slowly(_, target):
        conversions.append(threading.Event().wait(0.3))
        target.write_text("whole")

    monkeypatch.setattr(convert, "convert_checkpoint", convert_slowly)
    list(ThreadPoolExecutor(2).map(lambda _: fetch_model(), range(2)))
    assert len(conversions) == 1


def test_quantization_is_selected_from_repository(hub, models_directory):
    hub.repositories["a/b"] = {f"m-{k}.gguf": k.encode() for k in ("F16", "Q4_K_M", "Q8_0")}
    fetch_model("a/b"), fetch_model("a/b:q8_0")
    assert (models_directory / "a--b.gguf").read_text() == "Q4_K_M"
    assert (models_directory / "a--b--q8_0.gguf").read_text() == "Q8_0"


def test_a_model_that_an_earlier_version_stored_is_found_by_name(models_directory):
    models_directory.mkdir()
    (models_directory / "HuggingFaceTB--SmolLM2-1.7B-Instruct.gguf").write_text("old")
    assert fetch_model("HuggingFaceTB/SmolLM2-1.7B-Instruct") == []


@pytest.mark.parametrize(
    ("model", "message"), [("a/b", "Could not download a/b"), ("bad.gguf", "could not load")]
)
def test_forbidden_download_or_corrupt_file_is_one_line(model, message):
    Path("bad.gguf").write_text("not a model")
    result = run_cli("ask", "?", "-m", model)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
