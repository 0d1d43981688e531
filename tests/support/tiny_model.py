"""A GGUF model with random weights, which real servers load and run in milliseconds."""

import re
import string

import gguf
import numpy as np

from tests.support import ROOT

EMBEDDING_SIZE = 32
CHAT_TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}>{{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def build_vocabulary():
    """Return every prefix of the prompts' words, so that a word is about one token."""
    text = "".join(file.read_text() for file in sorted((ROOT / "prompts").glob("*.txt")))
    words = re.findall(r"▁?[A-Za-z]+", text.replace(" ", "▁"))
    prefixes = {word[:end] for word in words for end in range(1, len(word) + 1)}
    return sorted(prefixes | {*string.ascii_letters, *string.digits, *string.punctuation, "▁"})


def write_tiny_model(path):
    vocabulary = build_vocabulary()
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *vocabulary]
    types = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(32768)
    writer.add_block_count(1)
    writer.add_embedding_length(EMBEDDING_SIZE)
    writer.add_feed_forward_length(EMBEDDING_SIZE)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([float(token.startswith("▁")) for token in tokens])
    writer.add_token_types(types + [gguf.TokenType.NORMAL] * len(vocabulary))
    writer.add_chat_template(CHAT_TEMPLATE)
    layers = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    shapes = dict.fromkeys(("token_embd", "output"), (len(tokens), EMBEDDING_SIZE))
    shapes |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (EMBEDDING_SIZE,))
    shapes |= {f"blk.0.{name}": (EMBEDDING_SIZE, EMBEDDING_SIZE) for name in layers}
    generator = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = generator.normal(scale=0.3, size=shape).astype(np.float32)
        if name == "output":
            weights[: len(types)] = 0  # so that it writes only valid UTF-8, and never stops
        writer.add_tensor(f"{name}.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
