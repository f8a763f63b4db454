"""Tiny models of each decoder family, and a Megatron forward pass over their shards."""

import torch
import transformers
from torch.nn import functional

from random_models import random_model

FAMILIES = {
    "llama": "Llama",
    "qwen2": "Qwen2",
    "qwen3": "Qwen3",
    "qwen3_moe": "Qwen3Moe",
    "gemma3": "Gemma3Text",
}
TOKENS = torch.tensor([[1, 100, 37, 64, 5, 90]])


def tiny_model(architecture, **settings):
    """No weight is 0 or 1, and the vocabulary divides among no number of ranks."""
    sizes = {"vocab_size": 101, "hidden_size": 32, "intermediate_size": 50, "head_dim": 8}
    heads = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = getattr(transformers, f"{FAMILIES[architecture]}Config")(**sizes | heads | settings)
    return random_model(config, 0.3, 0.3)


def megatron_logits(config, shards, ranks, world_size, summed):
    """Of a Llama or a Qwen, from the `shards` of these `ranks`. `summed` adds up the whole world's.

    Each rank finds its heads from its own shapes alone.
    """
    length, size = TOKENS.shape[1], config.head_dim
    per_rank = -(-config.vocab_size // world_size)
    angles = torch.outer(
        torch.arange(length),
        config.rope_parameters["rope_theta"] ** -(torch.arange(0, size, 2) / size),
    ).repeat(1, 2)

    def norm(x, name, weights=shards[0]):
        return functional.rms_norm(x, x.shape[-1:], weights[f"{name}.weight"], config.rms_norm_eps)

    def project(weights, x, name):
        return functional.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def heads(weights, x, layer, kind):
        y = project(weights, x, f"{layer}.self_attn.{kind}_proj")
        y = y.view(length, y.shape[-1] // size, size).transpose(0, 1)
        if f"{layer}.self_attn.{kind}_norm.weight" in weights:
            y = norm(y, f"{layer}.self_attn.{kind}_norm", weights)
        turned = torch.cat([-y[..., size // 2 :], y[..., : size // 2]], -1)
        return y if kind == "v" else y * angles.cos() + turned * angles.sin()

    def attend(weights, x, layer):
        q, k, v = (heads(weights, x, layer, kind) for kind in "qkv")
        if len(q):
            q = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return q.transpose(0, 1).flatten(1)

    def expand(weights, x, layer):
        gate, up = (project(weights, x, f"{layer}.mlp.{kind}_proj") for kind in ("gate", "up"))
        return functional.silu(gate) * up

    def reduce(inputs, name):
        total = summed(sum(x @ w[f"{name}.weight"].T for x, w in zip(inputs, shards, strict=True)))
        return total + shards[0].get(f"{name}.bias", 0)

    def placed(rows, rank):
        after = config.vocab_size - rank * per_rank - len(rows)
        return functional.pad(rows, (0, 0, rank * per_rank, after))

    embedding = "model.embed_tokens.weight"
    owners = list(zip(shards, ranks, strict=True))
    x = summed(sum(placed(w[embedding], rank)[TOKENS[0]] for w, rank in owners))
    for layer in (f"model.layers.{i}" for i in range(config.num_hidden_layers)):
        y = norm(x, f"{layer}.input_layernorm")
        x = x + reduce([attend(w, y, layer) for w in shards], f"{layer}.self_attn.o_proj")
        y = norm(x, f"{layer}.post_attention_layernorm")
        x = x + reduce([expand(w, y, layer) for w in shards], f"{layer}.mlp.down_proj")
    x = norm(x, "model.norm")
    return summed(
        sum(placed(w.get("lm_head.weight", w[embedding]) @ x.T, rank) for w, rank in owners)
    ).T[None]
