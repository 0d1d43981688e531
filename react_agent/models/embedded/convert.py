"""Convert SmolLM3's safetensors checkpoint to a 4-bit GGUF file, without torch."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy, which the checkpoint uses)
import numpy as np
from gguf import GGMLQuantizationType, TokenType
from numpy.typing import NDArray
from safetensors import safe_open

from react_agent.utils.progress import report_progress


def convert_checkpoint(checkpoint: Path, target: Path, is_quantized: bool = True) -> None:
    """Write the model in the directory `checkpoint` to the file `target`, at 4 or 16 bits."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "smollm3")
    _add_architecture_metadata(writer, config)
    _add_tokenizer_metadata(writer, checkpoint)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    for name, weights in _iter_tensors(checkpoint):
        if name.endswith("q_proj.weight"):
            weights = _interleave_rotary(weights, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weights = _interleave_rotary(weights, config["num_key_value_heads"])
        quantization = _select_quantization(name, weights, is_quantized)
        gguf_name = names.get_name(name, try_suffixes=[".weight"]) or name
        writer.add_tensor(
            gguf_name, gguf.quants.quantize(weights, quantization), raw_dtype=quantization
        )
    report_progress("Saving the model")
    with closing(writer):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _iter_tensors(checkpoint: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    shards = sorted(checkpoint.glob("*.safetensors"))
    completed_bytes, total_mb = 0, sum(shard.stat().st_size for shard in shards) // 10**6
    for shard in shards:
        with safe_open(shard, framework="numpy") as tensors:
            for name in tensors.keys():  # noqa: SIM118  (not a dict)
                report_progress("Converting the model", completed_bytes // 10**6, total_mb, "MB")
                weights = tensors.get_tensor(name)
                completed_bytes += weights.nbytes
                yield name, weights.astype(np.float32)


def _select_quantization(
    name: str, weights: NDArray[np.float32], is_quantized: bool
) -> GGMLQuantizationType:
    if weights.ndim == 1:
        return GGMLQuantizationType.F32
    if not is_quantized:
        return GGMLQuantizationType.F16
    # The embeddings are also the output layer, where rounding changes the selected token.
    # Attention is an eighth of the other weights, but causes half of their quantization error.
    is_sensitive = "embed_tokens" in name or "self_attn" in name
    return GGMLQuantizationType.Q8_0 if is_sensitive else GGMLQuantizationType.Q4_0


def _interleave_rotary(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    # transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs.
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _add_architecture_metadata(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer_metadata(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    added_tokens = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added_tokens}
    tokens = sorted(ids, key=ids.get)
    token_types = {
        token["content"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
        for token in added_tokens
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([token_types.get(token, TokenType.NORMAL) for token in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)
