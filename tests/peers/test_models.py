"""The example decoder, on Loadstone's models, against transformers."""

import json
import subprocess

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from safetensors.torch import load_file, save_file

from random_models import LINEAR, LLAMA3, multimodal_gemma, random_model, written_config

PROMPT = [5, 17, 3, 60, 41, 8, 8, 29, 1, 52, 33, 12]  # Longer than every window here.
SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
WINDOWED = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
GEMMA = {
    "head_dim": 16,
    "sliding_window": 4,
    "sliding_window_pattern": 2,
    "query_pre_attn_scalar": 20,
}
EXPERTS = {"num_experts": 11, "num_experts_per_tok": 3, "moe_intermediate_size": 24}
OLD_YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}

ARCHITECTURES = {
    "llama": {"model_type": "llama", **SIZES},
    "qwen2": {"model_type": "qwen2", **SIZES, **WINDOWED},
    "qwen3": {"model_type": "qwen3", **SIZES, **WINDOWED, "head_dim": 16},
    "qwen3_moe": {"model_type": "qwen3_moe", **SIZES, **EXPERTS, "norm_topk_prob": True},
    "gemma3": {"model_type": "gemma3_text", **SIZES, **GEMMA},
    "gemma3-multimodal": multimodal_gemma(
        {"model_type": "gemma3_text", **SIZES, **GEMMA, "rope_scaling": LINEAR}
    ),
}
# As older tools wrote them, with everything else left to the defaults.
SPARSE_CONFIGS = {
    **ARCHITECTURES,
    "llama3-rope": {**ARCHITECTURES["llama"], "rope_theta": 5e3, "rope_scaling": LLAMA3},
    "llama-biases": {**ARCHITECTURES["llama"], "attention_bias": True, "mlp_bias": True},
    "llama-own-heads": {**ARCHITECTURES["llama"], "num_key_value_heads": None, "head_dim": 6},
    "qwen2-window-off": {"model_type": "qwen2", **SIZES, "sliding_window": 4},
    "qwen3-yarn": {"model_type": "qwen3", **SIZES, "rope_theta": 1e3, "rope_scaling": OLD_YARN},
    "qwen3-yarn-context": {
        "model_type": "qwen3",
        **SIZES,
        "original_max_position_embeddings": 32,
        "rope_parameters": {**OLD_YARN, "rope_theta": 1e3},
        "rope_scaling": {},
    },
    "qwen3-biases": {"model_type": "qwen3", **SIZES, "attention_bias": True, "rms_norm_eps": 0.1},
    "qwen3_moe-dense-layer": {**ARCHITECTURES["qwen3_moe"], "mlp_only_layers": [1], "head_dim": 16},
    "qwen3_moe-sparse-step": {
        "model_type": "qwen3_moe",
        **SIZES,
        **EXPERTS,
        "decoder_sparse_step": 2,
    },
    "qwen3_moe-window": {**ARCHITECTURES["qwen3_moe"], **WINDOWED},
    "gemma3-defaults": {"model_type": "gemma3_text", **SIZES, "num_hidden_layers": 7},
    "gemma3-thetas": {
        **ARCHITECTURES["gemma3"],
        "rope_theta": 300.0,
        "rope_local_base_freq": 50.0,
        "rope_scaling": LINEAR,
        "final_logit_softcapping": 2.0,
        "attn_logit_softcapping": 1.0,
        "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
    },
}


def model_in(folder, settings):
    return random_model(written_config(folder, settings), 0.2)


@pytest.fixture
def decode(program):
    def run(folder, tokens, *arguments):
        command = [program.with_name("loadstone-decode"), folder, *arguments, "--tokens"]
        command.append(",".join(map(str, tokens)))
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, result.stderr
        return [int(token) for token in result.stdout.split(",") if token]

    return run


@pytest.fixture
def assert_same_logits(decode, tmp_path_factory):
    def check(model, folder):
        out = tmp_path_factory.mktemp("logits") / "logits.safetensors"
        decode(folder, PROMPT, "--logits", out)
        with torch.no_grad():
            expected = model(input_ids=torch.tensor([PROMPT])).logits[0]
        assert expected.std() > 0.1
        torch.testing.assert_close(load_file(out)["logits"], expected, atol=1e-4, rtol=0)

    return check


def greedy(model, tokens, count):
    tokens = list(tokens)
    with torch.no_grad():
        for _ in range(count):
            tokens.append(int(model(input_ids=torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens[-count:]


@pytest.mark.parametrize("shard_size", ["1GB", "30KB"], ids=["single", "sharded"])
@pytest.mark.parametrize("tied", [True, False], ids=["tied", "untied"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_logits_match(cli, assert_same_logits, tmp_path, name, tied, shard_size):
    model = model_in(tmp_path, {**ARCHITECTURES[name], "tie_word_embeddings": tied})
    assert (model.lm_head.weight is model.get_input_embeddings().weight) == tied
    model.save_pretrained(tmp_path, max_shard_size=shard_size)
    assert (tmp_path / "model.safetensors").exists() == (shard_size == "1GB")
    assert_same_logits(model, tmp_path)

    def detected():
        return json.loads(cli("inspect", "--json", tmp_path).stdout).get("architecture")

    family = name.removesuffix("-multimodal")
    assert detected() == family
    (tmp_path / "config.json").unlink()
    assert detected() == (None if name == "qwen3_moe" else family)  # OLMoE has the same names.


@pytest.mark.parametrize("name", SPARSE_CONFIGS)
def test_older_and_newer_configs_mean_the_same(assert_same_logits, tmp_path, name):
    model = model_in(tmp_path, SPARSE_CONFIGS[name])
    model.save_pretrained(tmp_path)
    assert "rope_parameters" in (tmp_path / "config.json").read_text()
    assert_same_logits(model, tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(SPARSE_CONFIGS[name]))
    assert_same_logits(model, tmp_path)


def test_multimodal_names_as_transformers_has_them_in_memory(assert_same_logits, tmp_path):
    model = model_in(tmp_path, ARCHITECTURES["gemma3-multimodal"])
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert "model.language_model.norm.weight" in state
    save_file(state, tmp_path / "model.safetensors")
    assert_same_logits(model, tmp_path)


@pytest.mark.parametrize("name", ["gemma3", "qwen3"])
def test_caches_give_the_tokens_of_a_full_pass(decode, tmp_path, name):
    model = model_in(tmp_path, {**ARCHITECTURES[name], "tie_word_embeddings": False})
    model.save_pretrained(tmp_path)
    expected = greedy(model, PROMPT[:2], 16)
    assert len(set(expected)) > 3
    assert decode(tmp_path, PROMPT[:2], "--generate", "16") == expected


def test_a_real_model_gives_the_same_greedy_tokens(decode):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        folder = snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"{name} cannot be downloaded: {error}")
    prompt = transformers.AutoTokenizer.from_pretrained(folder)("A lodestone is a").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert decode(folder, prompt, "--generate", "20") == greedy(model, prompt, 20)
