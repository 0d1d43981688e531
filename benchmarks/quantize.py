"""Build a models directory whose default model has another of llama.cpp's quantizations.

    quantize.py PATH/TO/llama-quantize Q4_K_M DIRECTORY
    REACT_AGENT_MODELS_DIR=DIRECTORY react-agent eval calls.jsonl -m local --wiki pages.zim

It needs 15 GB of disk while it runs.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download

from react_agent.models.embedded.convert import convert_checkpoint
from react_agent.models.profiles import DEFAULT_MODEL


def main(program, quantization, output_directory):
    target = Path(output_directory, f"{DEFAULT_MODEL.replace('/', '--')}.gguf")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as directory:
        patterns = ["config.json", "tokenizer*.json", "model*.safetensors"]
        snapshot_download(DEFAULT_MODEL, local_dir=directory, allow_patterns=patterns)
        convert_checkpoint(Path(directory), source := Path(directory, "f16.gguf"), False)
        subprocess.run([program, source, target, quantization], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
