"""A tiny random model of every family, and of each variant that takes another path.

A new family adds a row to `MODELS`. Sizes differ from each other, and there are more than ten
layers and experts, so that a wrong axis or the order of names shows.
"""

import json
from dataclasses import dataclass, field, replace

import torch
import transformers
from safetensors.torch import load_file, save_file

from llama_cpp_support import save_byte_level
from random_models import LLAMA3, VISION, YARN, written_config

VOCABULARY = 640
PROMPT = [(37 * position + 5) % 600 for position in range(40)]
PLAIN = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 12,
    "num_attention_heads": 6,
    "max_position_embeddings": 1024,
    "pad_token_id": 1,
    "bos_token_id": 600,
    "eos_token_id": 601,
}
GROUPED = {**PLAIN, "num_key_value_heads": 2, "rms_norm_eps": 1e-4, "rope_theta": 5000.0}
WIDE_HEADS = {**GROUPED, "head_dim": 32}
EXPERTS = {"num_experts_per_tok": 3, "moe_intermediate_size": 64}
LOCAL_EXPERTS = {"num_local_experts": 11, "num_experts_per_tok": 3, "intermediate_size": 64}
SHARED_EXPERT = {**EXPERTS, "num_experts": 11, "shared_expert_intermediate_size": 128}
GROUPS = {"n_routed_experts": 12, "n_group": 3, "topk_group": 2, "routed_scaling_factor": 1.5}
DEEPSEEK_EXPERTS = {**EXPERTS, **GROUPS, "n_shared_experts": 2, "first_k_dense_replace": 2}
LATENT = {
    **GROUPED,
    **DEEPSEEK_EXPERTS,
    "rms_norm_eps": 1e-6,
    "num_key_value_heads": 6,
    "kv_lora_rank": 32,
    "q_lora_rank": 64,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 8,
    "v_head_dim": 16,
}
DELTA_NET = {
    **WIDE_HEADS,
    "rms_norm_eps": 1e-6,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_conv_kernel_dim": 3,
}
QWEN3_5_ROPE = {
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 5000.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
    }
}
GEMMA = {**WIDE_HEADS, "query_pre_attn_scalar": 32, "sliding_window": 8}
GEMMA4 = {
    **PLAIN,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 8,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 9.0,
}
GRANITE = {
    **GROUPED,
    "attention_multiplier": 0.2,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.3,
}
SCALED_YARN = {**YARN, "mscale": 0.8, "mscale_all_dim": 0.8}
LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1.0, 1.1, 1.3, 1.7, 2.0, 2.5],
    "long_factor": [1.5, 2.0, 3.0, 5.0, 7.0, 9.0],
}
QWEN_TOWER = {"depth": 2, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2}
ONE_LABEL = {"id2label": {"0": "relevance"}}
NO_PADDING = {"pad_token_id": 1, "cls_token_id": 600, "sep_token_id": 601}

TEXT = transformers.AutoModelForCausalLM
MULTIMODAL = transformers.AutoModelForImageTextToText
BODY = transformers.AutoModel
CLASSIFIER = transformers.AutoModelForSequenceClassification


@dataclass(frozen=True)
class Model:
    family: str
    model_type: str
    settings: dict
    auto_class: type = TEXT
    tower: dict = field(default_factory=dict)
    """What a multimodal config has beside its `text_config`."""
    pooling: str = ""
    """One of sentence-transformers' modes."""
    dense_sizes: tuple = ()
    warns: str = ""
    """A part of the only warning that converting it gives."""

    @property
    def config(self):
        if not self.tower:
            return {"model_type": self.model_type, **self.settings}
        return {"model_type": self.model_type, "text_config": self.settings, **self.tower}

    @property
    def gives_logits(self):
        return self.auto_class in (TEXT, MULTIMODAL)


def multimodal(family, model_type, text, **tower):
    return Model(family, model_type, text, MULTIMODAL, tower, warns="vision tower")


def ropes(**parameters):
    return {**WIDE_HEADS, "rope_parameters": {"rope_theta": 5000.0, **parameters}}


MODELS = {
    "llama": Model("llama", "llama", {**WIDE_HEADS, "rope_scaling": LLAMA3}),
    "qwen2": Model("qwen2", "qwen2", GROUPED),
    "qwen3": Model("qwen3", "qwen3", WIDE_HEADS),
    "gemma3": Model("gemma3", "gemma3_text", GEMMA),
    "mistral": Model("mistral", "mistral", {**WIDE_HEADS, "sliding_window": None}),
    "mistral-window": Model(
        "mistral", "mistral", {**WIDE_HEADS, "sliding_window": 64}, warns="sliding_window"
    ),
    "ministral": Model(
        "ministral",
        "ministral",
        {
            **WIDE_HEADS,
            "sliding_window": 64,
            "layer_types": ["full_attention", "sliding_attention", "sliding_attention"] * 4,
        },
        warns="sliding_window",
    ),
    "mistral3": multimodal(
        "mistral3",
        "mistral3",
        {**WIDE_HEADS, "model_type": "mistral", "sliding_window": None},
        vision_config={**VISION, "model_type": "pixtral", "head_dim": 8},
        tie_word_embeddings=False,
    ),
    "ministral3": Model(
        "ministral3",
        "ministral3",
        ropes(
            **SCALED_YARN | {"original_max_position_embeddings": 16},
            beta_fast=4.0,
            llama_4_scaling_beta=0.3,
        ),
    ),
    "gemma2": Model(
        "gemma2", "gemma2", {**GEMMA, "attn_logit_softcapping": 3.0, "final_logit_softcapping": 5.0}
    ),
    "gemma2-uncapped": Model(
        "gemma2",
        "gemma2",
        {**GEMMA, "attn_logit_softcapping": None, "final_logit_softcapping": None},
    ),
    "gemma4": Model("gemma4", "gemma4_text", GEMMA4),
    "gemma4-shared": Model(
        "gemma4",
        "gemma4_text",
        {
            **GEMMA4,
            "hidden_size_per_layer_input": 24,
            "num_kv_shared_layers": 6,
            "use_double_wide_mlp": True,
        },
    ),
    "gemma4-experts": Model(
        "gemma4",
        "gemma4_text",
        {
            **GEMMA4,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 11,
            "top_k_experts": 3,
            "moe_intermediate_size": 64,
        },
    ),
    "phi3": Model("phi3", "phi3", {**GROUPED, "original_max_position_embeddings": 1024}),
    "phi4-mini": Model(
        "phi3",
        "phi3",
        {
            **GROUPED,
            "tie_word_embeddings": True,
            "partial_rotary_factor": 0.75,
            "original_max_position_embeddings": 32,  # So that both take the long factors.
            "rope_scaling": LONG_ROPE,
        },
    ),
    "granite": Model("granite", "granite", {**GRANITE, "attention_bias": True, "mlp_bias": True}),
    "olmo2": Model("olmo2", "olmo2", {**GROUPED, "tie_word_embeddings": True}),
    "olmo3": Model(
        "olmo3",
        "olmo3",
        {
            **GROUPED,
            "rope_theta": 500000.0,
            "sliding_window": 8,
            "rope_scaling": {**YARN, "attention_factor": 1.3},
        },
    ),
    "smollm3": Model("smollm3", "smollm3", GROUPED),
    "glm4": Model("glm4", "glm4", WIDE_HEADS),
    "gpt2": Model(
        "gpt2",
        "gpt2",
        {"vocab_size": VOCABULARY, "n_embd": 96, "n_layer": 12, "n_head": 6, "n_positions": 300},
    ),
    "gpt_neox": Model("gpt_neox", "gpt_neox", {**PLAIN, "rotary_pct": 0.5, "rotary_emb_base": 500}),
    "gpt_neox-serial": Model("gpt_neox", "gpt_neox", {**PLAIN, "use_parallel_residual": False}),
    "mixtral": Model("mixtral", "mixtral", {**WIDE_HEADS, **LOCAL_EXPERTS}),
    "qwen2_moe": Model("qwen2_moe", "qwen2_moe", {**GROUPED, **SHARED_EXPERT}),
    "qwen3_moe": Model(
        "qwen3_moe",
        "qwen3_moe",
        {**WIDE_HEADS, **EXPERTS, "num_experts": 11, "norm_topk_prob": True},
    ),
    "granitemoe": Model("granitemoe", "granitemoe", {**GRANITE, **LOCAL_EXPERTS}),
    "glm4_moe": Model(
        "glm4_moe",
        "glm4_moe",
        {**WIDE_HEADS, **DEEPSEEK_EXPERTS, "attention_bias": True, "use_qk_norm": True},
    ),
    "deepseek_v2": Model(
        "deepseek_v2", "deepseek_v2", {**LATENT, "q_lora_rank": None, "rope_scaling": SCALED_YARN}
    ),
    "deepseek_v3": Model("deepseek_v3", "deepseek_v3", {**LATENT, "rope_scaling": SCALED_YARN}),
    "gpt_oss": Model(
        "gpt_oss",
        "gpt_oss",
        {**WIDE_HEADS, **LOCAL_EXPERTS, "sliding_window": 8, "rope_scaling": YARN},
    ),
    "llama4": Model(
        "llama4",
        "llama4_text",
        {
            **WIDE_HEADS,
            **LOCAL_EXPERTS,
            "num_experts_per_tok": 1,
            "intermediate_size_mlp": 160,
            "interleave_moe_layer_step": 2,
            "rope_scaling": LLAMA3,
        },
    ),
    "qwen3_next": Model("qwen3_next", "qwen3_next", {**DELTA_NET, **SHARED_EXPERT}),
    "qwen3_5": Model(
        "qwen3_5", "qwen3_5_text", {**DELTA_NET, **QWEN3_5_ROPE, "full_attention_interval": 3}
    ),
    "qwen3_5_moe": Model(
        "qwen3_5_moe", "qwen3_5_moe_text", {**DELTA_NET, **QWEN3_5_ROPE, **SHARED_EXPERT}
    ),
    "lfm2": Model(
        "lfm2", "lfm2", {**GROUPED, "full_attn_idxs": [2, 5, 6, 10], "block_multiple_of": 32}
    ),
    "mamba2": Model(
        "mamba2",
        "mamba2",
        {
            "vocab_size": VOCABULARY,
            "hidden_size": 96,
            "num_hidden_layers": 12,
            "num_heads": 12,
            "head_dim": 16,
            "n_groups": 2,
            "state_size": 32,
            "conv_kernel": 3,
            "chunk_size": 16,
        },
    ),
    "bert": Model("bert", "bert", PLAIN, BODY),
    "bert-mean": Model("bert", "bert", PLAIN, BODY, pooling="mean_tokens"),
    "bert-ranker": Model("bert", "bert", PLAIN | ONE_LABEL, CLASSIFIER, warns="token type"),
    "xlm-roberta": Model(
        "xlm-roberta", "xlm-roberta", {**PLAIN, "type_vocab_size": 1}, BODY, pooling="cls_token"
    ),
    "xlm-roberta-ranker": Model(
        "xlm-roberta", "xlm-roberta", {**PLAIN, "type_vocab_size": 1, "num_labels": 3}, CLASSIFIER
    ),
    "modernbert": Model(
        "modernbert",
        "modernbert",
        {**PLAIN, **NO_PADDING, "local_attention": 8, "local_rope_theta": 300.0},
        BODY,
    ),
    "modernbert-ranker": Model(
        "modernbert",
        "modernbert",
        {**PLAIN, **NO_PADDING, "classifier_pooling": "mean", "num_labels": 3},
        CLASSIFIER,
    ),
    "embeddinggemma": Model(
        "embeddinggemma",
        "gemma3_text",
        {**GEMMA, "use_bidirectional_attention": True},
        BODY,
        pooling="mean_tokens",
        dense_sizes=(192, 96),
    ),
    "qwen3-embedding": Model("qwen3", "qwen3", WIDE_HEADS, BODY, pooling="lasttoken"),
    "qwen3-ranker": Model("qwen3", "qwen3", {**WIDE_HEADS, "num_labels": 3}, CLASSIFIER),
    "smolvlm": multimodal(
        "smolvlm",
        "idefics3",
        {**GROUPED, "model_type": "llama"},
        vision_config={**VISION, "model_type": "idefics3_vision"},
        pad_token_id=1,
    ),
    "qwen2_5_vl": multimodal(
        "qwen2_5_vl",
        "qwen2_5_vl",
        {
            **GROUPED,
            "rms_norm_eps": 1e-6,
            "rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]},
        },
        vision_config={**QWEN_TOWER, "out_hidden_size": 96, "fullatt_block_indexes": [1]},
    ),
    "qwen3_vl": multimodal(
        "qwen3_vl",
        "qwen3_vl",
        ropes(rope_type="default", mrope_section=[6, 5, 5]),
        vision_config={**QWEN_TOWER, "out_hidden_size": 96, "deepstack_visual_indexes": [0]},
    ),
}


def variant(name, **settings):
    return replace(MODELS[name], settings=MODELS[name].settings | settings)


def perturbed(model):
    """No value is left at 0 or 1, and a matrix keeps its outputs about as large as its inputs."""
    width = model.config.get_text_config().hidden_size
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            tensor.normal_(
                std=0.5 if "conv" in name.split(".")[-2] and tensor.dim() > 2 else width**-0.5
            )
        elif tensor.is_floating_point():
            tensor.add_(torch.randn_like(tensor), alpha=0.2)
    # Gemma 4 does not scale its scores. Its queries are small instead.
    for module in model.modules():
        if hasattr(module, "q_norm") and module.scaling == 1:
            module.q_norm.weight.data *= module.head_dim**-0.5
    return model


def save_sentence_modules(folder, model):
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    size = model.settings["hidden_size"]
    configs = [{"word_embedding_dimension": size, f"pooling_mode_{model.pooling}": True}]
    for outputs in model.dense_sizes:
        modules.append((f"{len(modules)}_Dense", "Dense"))
        configs.append({"bias": False, "activation_function": "torch.nn.modules.linear.Identity"})
        (folder / modules[-1][0]).mkdir()
        weight = torch.randn(outputs, size) / size**0.5
        save_file({"linear.weight": weight}, folder / modules[-1][0] / "model.safetensors")
        size = outputs
    for (path, _), config in zip(modules[1:], configs, strict=True):
        (folder / path).mkdir(exist_ok=True)
        (folder / path / "config.json").write_text(json.dumps(config))
    listed = [
        {"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules
    ]
    (folder / "modules.json").write_text(json.dumps(listed))


def save_random(folder, model):
    """Saves it as transformers does, with a tokenizer, and gives it."""
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    config = written_config(folder, model.config)
    made = model.auto_class.from_config(config, dtype=torch.float32, attn_implementation="eager")
    perturbed(made.eval()).save_pretrained(folder)
    save_byte_level(folder, "qwen35" if model.family.startswith("qwen3_5") else "qwen2")
    if model.pooling:
        save_sentence_modules(folder, model)
    return made


def load_back(folder, model):
    """What a folder from GGUF holds, which of a multimodal model is the text model."""
    auto_class = TEXT if model.gives_logits else model.auto_class
    loaded, report = auto_class.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    return loaded


POOLINGS = {
    "pooling_mode_mean_tokens": lambda states: states.mean(0),
    "pooling_mode_cls_token": lambda states: states[0],
    "pooling_mode_lasttoken": lambda states: states[-1],
}


def through_sentence_modules(folder, states):
    for module in json.loads((folder / "modules.json").read_text()):
        path = folder / module["path"]
        if module["type"].endswith("Pooling"):
            config = json.loads((path / "config.json").read_text())
            (pool,) = (pool for mode, pool in POOLINGS.items() if config.get(mode))
            states = pool(states)
        elif module["type"].endswith("Dense"):
            states = load_file(path / "model.safetensors")["linear.weight"] @ states
        elif module["type"].endswith("Normalize"):
            states = states / states.norm()
    return states


def results_of(loaded, folder, tokens=PROMPT):
    """The logits, or the vectors after any modules of sentence-transformers in the folder."""
    with torch.no_grad():
        output = loaded(input_ids=torch.tensor([tokens]))
    if "logits" in output:
        return output.logits[0]
    states = output.last_hidden_state[0]
    return (
        through_sentence_modules(folder, states) if (folder / "modules.json").exists() else states
    )


def assert_within(found, expected, share):
    """The largest error is at most that share of the values' deviation, or of a lone value."""
    size = expected.std() if expected.numel() > 1 else expected.abs().sum()
    error = (found.view(expected.shape) - expected).abs().max() / size
    assert error <= share, f"{error:.4f}"
