"""Makes models with Qwen3's names and shapes, and seeded random BF16 weights.

Run as a script, it makes tiny-model/ beside it again. The safetensors package writes the file,
so that it owes nothing to Loadstone.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from string import ascii_letters

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file


@dataclass(frozen=True)
class Sizes:
    """Named as in config.json."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int


TINY = Sizes(
    vocab_size=128,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    head_dim=8,
)


def tensor_shapes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    hidden, inner = sizes.hidden_size, sizes.intermediate_size
    queries = sizes.num_attention_heads * sizes.head_dim
    keys = sizes.num_key_value_heads * sizes.head_dim
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "self_attn.q_norm": (sizes.head_dim,),
        "self_attn.k_norm": (sizes.head_dim,),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    shapes = {
        f"model.layers.{index}.{part}.weight": shape
        for index in range(sizes.num_hidden_layers)
        for part, shape in layer.items()
    }
    shapes["model.embed_tokens.weight"] = (sizes.vocab_size, hidden)
    shapes["model.norm.weight"] = (hidden,)
    return shapes


def write_weights(path: Path, sizes: Sizes) -> None:
    random = np.random.default_rng(0)
    weights = {
        name: (0.02 * random.standard_normal(shape, np.float32)).astype(ml_dtypes.bfloat16)
        for name, shape in tensor_shapes(sizes).items()
    }
    save_file(weights, path, metadata={"format": "pt"})


def write_config(path: Path, sizes: Sizes) -> None:
    config = {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "dtype": "bfloat16",
        "tie_word_embeddings": True,
        **asdict(sizes),
    }
    path.write_text(json.dumps(config, indent=2) + "\n")


def write_tokenizer(folder: Path, sizes: Sizes) -> None:
    """A byte-level BPE for ASCII text, whose merges join a space to a letter."""
    space, line_end, tab, end_of_text = "\u0120", "\u010a", "\u0109", "<|endoftext|>"
    characters = [*map(chr, range(33, 127)), space, line_end, tab]
    merges = [[space, letter] for letter in ascii_letters[: sizes.vocab_size - len(characters) - 1]]
    tokens = [*characters, *map("".join, merges), end_of_text]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": len(tokens) - 1, "content": end_of_text, "special": True, **plain}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": merges,
        },
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": end_of_text}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer) + "\n")
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    folder = Path(__file__).parent / "tiny-model"
    folder.mkdir(exist_ok=True)
    write_weights(folder / "model.safetensors", TINY)
    write_config(folder / "config.json", TINY)
    write_tokenizer(folder, TINY)
