"""Writes small models of the released families, and PEFT adapters for them, without Loadstone.

Every parameter is random and the sizes differ, so that a swap of two tensors or axes shows. Rows
divide by 256, as K-quants need. With 11 layers, the order of names is not that of numbers.
"""

import json
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

import tiny_tokenizers

SIZES = {
    "vocab_size": 320,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 12,
    "num_key_value_heads": 3,
    "head_dim": 64,
    "max_position_embeddings": 640,
    "rms_norm_eps": 3e-5,
    "rope_theta": 50_000.0,
}
FAMILY_SETTINGS = {
    "llama": {"model_type": "llama", "architectures": ["LlamaForCausalLM"]},
    "qwen2": {
        "model_type": "qwen2",
        "architectures": ["Qwen2ForCausalLM"],
        # llama.cpp needs Qwen2's heads to fill the hidden size.
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 32,
    },
    "qwen3": {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]},
    "gemma3": {
        "model_type": "gemma3_text",
        "architectures": ["Gemma3ForCausalLM"],
        "query_pre_attn_scalar": 64,
        "sliding_window": 48,
        "sliding_window_pattern": 6,
        "rope_local_base_freq": 7_000.0,
    },
}
LORA_RANK = 5


@dataclass(frozen=True)
class Model:
    family: str
    tied: bool
    layers: int = 2
    dtype: type = ml_dtypes.bfloat16
    settings: dict = field(default_factory=dict)
    text_prefix: str = "model."
    head_prefix: str = ""
    vision_prefix: str | None = None  # A multimodal model has one.

    @property
    def text_config(self):
        chosen = {"num_hidden_layers": self.layers, "tie_word_embeddings": self.tied}
        return SIZES | FAMILY_SETTINGS[self.family] | chosen | self.settings

    @property
    def config(self):
        stored = {"torch_dtype": np.dtype(self.dtype).name}
        if self.vision_prefix is None:
            return self.text_config | stored
        return stored | {
            "model_type": "gemma3",
            "architectures": ["Gemma3ForConditionalGeneration"],
            "tie_word_embeddings": self.tied,
            "text_config": self.text_config,
            "vision_config": {"model_type": "siglip_vision_model", "hidden_size": 128},
        }


def projection_shapes(config):
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    return {
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }


def has_bias(model, projection):
    if projection.startswith("mlp."):
        return model.settings.get("mlp_bias", False)
    if model.family == "qwen2":
        return projection != "self_attn.o_proj"
    return model.settings.get("attention_bias", False)


def layer_shapes(model):
    config = model.text_config
    shapes = {}
    for projection, shape in projection_shapes(config).items():
        shapes[f"{projection}.weight"] = shape
        if has_bias(model, projection):
            shapes[f"{projection}.bias"] = shape[:1]
    norms = ["input", "post_attention"]
    if model.family == "gemma3":
        norms += ["pre_feedforward", "post_feedforward"]
    shapes |= {f"{norm}_layernorm.weight": (config["hidden_size"],) for norm in norms}
    if model.family in ("qwen3", "gemma3"):
        shapes |= {f"self_attn.{side}_norm.weight": (config["head_dim"],) for side in "qk"}
    return shapes


def model_shapes(model):
    vocabulary, hidden = model.text_config["vocab_size"], model.text_config["hidden_size"]
    text = {"embed_tokens.weight": (vocabulary, hidden), "norm.weight": (hidden,)}
    for layer in range(model.layers):
        text |= {f"layers.{layer}.{name}": shape for name, shape in layer_shapes(model).items()}
    shapes = {model.text_prefix + name: shape for name, shape in text.items()}
    if not model.tied:
        shapes[f"{model.head_prefix}lm_head.weight"] = (vocabulary, hidden)
    if (prefix := model.vision_prefix) is not None:
        shapes[f"{prefix}vision_tower.vision_model.encoder.layers.0.mlp.fc1.weight"] = (96, 128)
        shapes[f"{prefix}multi_modal_projector.mm_input_projection_weight"] = (128, hidden)
    return shapes


def write_folder(folder, weights_name, shapes, dtype, json_files):
    folder.mkdir()
    generator = np.random.default_rng(list(weights_name.encode()))
    tensors = {
        name: (generator.standard_normal(shape, np.float32) / 8).astype(dtype)
        for name, shape in shapes.items()
    }
    save_file(tensors, folder / weights_name, {"format": "pt"})
    for name, content in json_files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def write_model(folder, model):
    byte_level = model.family.startswith("qwen")
    tokenizer = tiny_tokenizers.byte_level() if byte_level else tiny_tokenizers.sentencepiece()
    files = {
        "config.json": model.config,
        "generation_config.json": {"eos_token_id": [2, 0]},
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {
            "bos_token": "<s>",
            "eos_token": "</s>",
            "chat_template": "{{ messages }}",
        },
    }
    return write_folder(folder, "model.safetensors", model_shapes(model), model.dtype, files)


def write_adapter(folder, model):
    """A LoRA of every projection."""
    projections = projection_shapes(model.text_config)
    shapes = {}
    for layer in range(model.layers):
        for projection, (rows, columns) in projections.items():
            module = f"base_model.model.{model.text_prefix}layers.{layer}.{projection}"
            shapes[f"{module}.lora_A.weight"] = (LORA_RANK, columns)
            shapes[f"{module}.lora_B.weight"] = (rows, LORA_RANK)
    config = {
        "peft_type": "LORA",
        "r": LORA_RANK,
        "lora_alpha": 7,
        "target_modules": [projection.partition(".")[2] for projection in projections],
    }
    files = {"adapter_config.json": config}
    return write_folder(folder, "adapter_model.safetensors", shapes, np.float32, files)
