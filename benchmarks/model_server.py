"""Start llama-server or Ollama on loopback with the embedded model's file, and run a command on it.

    model_server.py PATH/TO/llama-server eval calls.jsonl --wiki pages.zim --mode native
    model_server.py PATH/TO/ollama eval calls.jsonl --wiki pages.zim --profile plain

The arguments after the program go to react-agent, or to a script if the first is one, followed by
-m and --base-url. The server uses the CPUs that this process may use. Run `make ask` once
first, to get the model.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from common import HERE, OUT, REACT_AGENT, SCRATCH
from serve_common import run_server

from react_agent.utils.paths import get_models_directory

MODEL_NAME = "smollm3"
# Fixed, because an evaluation log resumes only on the same URL.
PORTS = {"llama-server": 18080, "ollama": 18434}
THREAD_COUNT = os.process_cpu_count()


@contextmanager
def run_llama_server(program, weights, port):
    command = [program, "--model", weights, "--alias", MODEL_NAME, "--port", port]
    command += ["--chat-template-file", HERE.parent / "prompts/smollm3.jinja", "--reasoning", "off"]
    command += ["--ctx-size", 8192, "--parallel", 1, "--threads", THREAD_COUNT]
    with run_server(*command, port=port, health_path="/health"):
        yield


@contextmanager
def run_ollama(program, weights, port):
    env = os.environ | {
        "HOME": str(SCRATCH),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(OUT / "ollama"),
        "OLLAMA_NO_CLOUD": "1",
    }
    template = (HERE / "smollm3.gotmpl").read_text()
    (modelfile := SCRATCH / "Modelfile").write_text(
        f'FROM {weights}\nTEMPLATE """{template}"""\nPARAMETER num_thread {THREAD_COUNT}\n'
    )
    with run_server(program, "serve", port=port, env=env):
        create = [program, "create", MODEL_NAME, "--file", modelfile]
        subprocess.run(create, env=env, check=True, capture_output=True)
        yield


def main(program, *arguments):
    program = Path(shutil.which(program) or program).absolute()  # the server has another cwd
    name = program.name
    weights = next(get_models_directory().glob("*SmolLM3-3B.gguf")).resolve()
    with (run_ollama if name == "ollama" else run_llama_server)(program, weights, PORTS[name]):
        flags = ["-m", MODEL_NAME, "--base-url", f"http://127.0.0.1:{PORTS[name]}/v1"]
        command = sys.executable if arguments[0].endswith(".py") else REACT_AGENT
        return subprocess.run([command, *arguments, *flags]).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
