"""Folders of very small models. Each begins with the file that its target is about."""

import io
import json
import tempfile
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import sentencepiece
import tokenizers
import torch
import transformers

from file_seeds import Seeds, bundle, counting

Json = dict[str, Any]

LLAMA: Json = {
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 4,
    "hidden_size": 4,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
}
UP = "model.layers.0.mlp.up_proj"


def text(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def make_model(config: Json) -> Any:
    settings = json.loads(text(config))  # transformers changes what it is given.
    return transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(**settings)
    )


def model_files(config: Json, replaced: dict[str, torch.Tensor] | None = None) -> dict[str, bytes]:
    weights = dict(make_model(config).named_parameters()) | (replaced or {})
    return {"config.json": text(config), "model.safetensors": safetensors.torch.save(weights)}


def model_config_seeds() -> Seeds:
    scaling = {"factor": 4.0, "original_max_position_embeddings": 16}
    llama3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **scaling}
    yarn = {"rope_type": "yarn", "beta_fast": 32.0, "mscale": 1.0, "rope_theta": 1e6, **scaling}
    window = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 0}
    gemma = {"query_pre_attn_scalar": 2, "sliding_window_pattern": 2, "rope_local_base_freq": 1e4}
    fp8 = {"quant_method": "fp8", "weight_block_size": [2, 2]}
    in_fp8 = {
        f"{UP}.weight": counting(4, 4, dtype=torch.float8_e4m3fn),
        f"{UP}.weight_scale_inv": counting(2, 2),
    }
    down = "model.layers.0.mlp.down_proj"
    mlx = {"group_size": 64, "bits": 8, down: {"group_size": 32, "bits": 4, "mode": "affine"}}
    in_mlx = {
        f"{down}.weight": counting(4, 8, dtype=torch.uint32),
        f"{down}.scales": counting(4, 2),
        f"{down}.biases": counting(4, 2),
    }
    folders = {
        "llama": model_files(LLAMA | {"rope_scaling": llama3, "attention_bias": True}),
        "qwen2": model_files(LLAMA | window | {"model_type": "qwen2", "rope_parameters": yarn}),
        "qwen3": model_files(LLAMA | {"model_type": "qwen3", "layer_types": ["full_attention"]}),
        "gemma3": model_files(LLAMA | gemma | {"model_type": "gemma3_text"}),
        "fp8": model_files(LLAMA | {"quantization_config": fp8}, in_fp8),
        "mlx": model_files(LLAMA | {"intermediate_size": 64, "quantization": mlx}, in_mlx),
    }
    return {name: bundle(files) for name, files in folders.items()}


def adapter_config_seeds() -> Seeds:
    def by_peft(**options: Any) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as folder:
            adapted = peft.get_peft_model(make_model(LLAMA), peft.LoraConfig(r=2, **options))
            adapted.save_pretrained(folder, save_embedding_layers=False)
            config = json.loads(Path(folder, "adapter_config.json").read_text())
            weights = Path(folder, "adapter_model.safetensors").read_bytes()
        return {"adapter_config.json": text(config), "adapter_model.safetensors": weights}

    factors = {f"{UP}.lora_a": counting(4, 2), f"{UP}.lora_b": counting(2, 4)}
    mlx = {"fine_tune_type": "lora", "lora_parameters": {"rank": 2, "scale": 2.0, "keys": []}}
    patterns = {"rank_pattern": {"q_proj": 1}, "alpha_pattern": {r".*\.v_proj": 3}}
    adapters = {
        "peft": by_peft(target_modules=["q_proj", "v_proj"], layers_to_transform=[0], **patterns),
        "peft-dora": by_peft(
            target_modules=".*(up_proj|embed_tokens)", use_dora=True, modules_to_save=["norm"]
        ),
        "mlx-lm": {
            "adapter_config.json": text(mlx),
            "adapters.safetensors": safetensors.torch.save(factors),
        },
    }
    return {name: bundle(files | model_files(LLAMA)) for name, files in adapters.items()}


def tokenizer_seeds() -> Seeds:
    lines = ["the lodestone points north", "so does the needle"]
    model = model_files(LLAMA | {"vocab_size": 300})
    settings = {
        "bos_token": "<s>",
        "eos_token": {"content": "</s>"},
        "add_bos_token": True,
        "added_tokens_decoder": {"299": {"content": "<turn>", "special": True}},
        "chat_template": [{"name": "default", "template": "{{ messages }}"}],
    }
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=pieces,
        vocab_size=280,
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    byte_level = tokenizers.ByteLevelBPETokenizer()
    byte_level.train_from_iterator(lines, 264, 1, False, ["<s>", "</s>"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer.model").write_bytes(pieces.getvalue())
        converted = transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True)
    files = {
        "sentencepiece": {"tokenizer.model": pieces.getvalue()},
        "byte-level": {"tokenizer.json": byte_level.to_str().encode()},
        "metaspace": {"tokenizer.json": converted.backend_tokenizer.to_str().encode()},
    }
    configured = {"tokenizer_config.json": text(settings)}
    seeds = {name: first | configured for name, first in files.items()} | other_tokenizers()
    return {name: bundle(first | model) for name, first in seeds.items()}


def other_tokenizers() -> dict[str, dict[str, bytes]]:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "lode", "##stone"]
    word_piece = tokenizers.BertWordPieceTokenizer({word: i for i, word in enumerate(words)})
    unigram = tokenizers.Tokenizer(
        tokenizers.models.Unigram([("<unk>", 0.0), ("</s>", 0.0), ("\u2581a", -1.5)], unk_id=0)
    )
    unigram.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    # A trie of one empty node, and one empty text.
    character_map = {"type": "Precompiled", "precompiled_charsmap": "BAAAAAAAAAAA"}
    unigram_json = json.loads(unigram.to_str()) | {"normalizer": character_map}
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["abba baab"]),
        model_writer=pieces,
        vocab_size=6,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    return {
        "word-piece": {"tokenizer.json": word_piece.to_str().encode()},
        "unigram": {"tokenizer.json": text(unigram_json)},
        "xlm-roberta": {"sentencepiece.bpe.model": pieces.getvalue()},
        "vocab-txt": {"vocab.txt": "\n".join(words).encode()},
        "merges-txt": {
            "merges.txt": b"#version: 0.2\na b\n",
            "vocab.json": text({"a": 0, "b": 1, "ab": 2, "<|endoftext|>": 3}),
        },
        "tiktoken": {
            "tiktoken.model": b"YQ== 0\nYg== 1\nYWI= 2\n",
            "tokenizer_config.json": text({"tokenizer_class": "TikTokenTokenizer"}),
        },
    }
