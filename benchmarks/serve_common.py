"""Server processes, and the peers of the benchmarks of `react-agent serve`."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
from common import PEERS, SCRATCH

PEERS |= {
    "litellm": ["litellm[proxy]==1.116.0"],
    "anthropic": ["anthropic==2.25.0"],
    "langchain-agents": ["langchain==1.7.2", "langchain-openai==1.8.11"],
}
SERVE = [sys.executable, "-m", "react_agent", "serve"]


@contextmanager
def run_server(*command, port=None, health_path="/", env=None, timeout=180):
    """Yield the process and its port once it responds. Without `port`, add a free one as --port."""
    if port is None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command += ("--port", port)
    arguments = list(map(str, command))
    with tempfile.TemporaryFile("w+") as log, httpx.Client(trust_env=False) as client:
        process = subprocess.Popen(arguments, stdout=log, stderr=log, cwd=SCRATCH, env=env)
        try:
            deadline = time.monotonic() + timeout
            while not _is_ready(client, f"http://127.0.0.1:{port}{health_path}"):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{arguments[:4]} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.05)
            yield process, port
        finally:
            process.terminate()  # lets Ollama stop its worker
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()


def _is_ready(client, url):
    try:
        return client.get(url).status_code != 503  # llama-server, while it loads the model
    except httpx.TransportError:
        return False
