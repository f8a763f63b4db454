"""Checkpoints of the families as they are published, and models that cannot be made to run."""

import dataclasses
import json

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from family_models import (
    CLASSIFIER,
    MODELS,
    ONE_LABEL,
    PROMPT,
    assert_within,
    load_back,
    results_of,
    save_random,
    variant,
)
from llama_cpp_support import arrays_of, ask, dtypes_of, edit_json, metadata_of, needs_llama_cpp

pytestmark = needs_llama_cpp


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.gguf"


def weights_of(folder):
    return {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}


def add_weights(folder, more):
    save_file(weights_of(folder) | more, folder / "model.safetensors")


def assert_runs_as(file, loaded, folder, share=0.01):
    assert_within(ask(file, tokens=PROMPT).logits, results_of(loaded, folder), share)


@pytest.mark.parametrize("name", ["deepseek_v3", "qwen3"])
def test_fp8_converts_directly(cli, folder, file, name):
    save_random(folder, MODELS[name])
    weights, decoded = weights_of(folder), weights_of(folder)
    for key in [key for key, t in decoded.items() if t.dim() == 2 and "_proj" in key]:
        rows, columns = weights[key].shape
        scales = (1 + torch.rand(-(-rows // 32), -(-columns // 32))) / 300
        spread = scales.repeat_interleave(32, 0).repeat_interleave(32, 1)[:rows, :columns]
        weights[key] = (weights[key] / spread).to(torch.float8_e4m3fn)
        weights[f"{key}_scale_inv"] = scales
        decoded[key] = weights[key].float() * spread
    save_file(decoded, folder / "model.safetensors")
    expected = load_back(folder, MODELS[name])
    results = results_of(expected, folder)
    save_file(weights, folder / "model.safetensors")
    scheme = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [32, 32]}
    edit_json(folder / "config.json", lambda config: config.update(quantization_config=scheme))
    assert cli("convert", folder, file).stderr == ""
    assert_within(ask(file, tokens=PROMPT).logits, results, 0.01)


def test_mxfp4_experts_keep_their_bits(cli, folder, file, tmp_path):
    save_random(folder, MODELS["gpt_oss"])
    weights, decoded = weights_of(folder), {}
    for name in [name for name in weights if ".experts." in name and name.endswith("_proj")]:
        experts, inputs, outputs = weights.pop(name).shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(120, 123, blocks.shape[:-1], dtype=torch.uint8)
        weights |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        decoded[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    save_file(weights, folder / "model.safetensors")
    scheme = {"quant_method": "mxfp4"}
    edit_json(folder / "config.json", lambda config: config.update(quantization_config=scheme))
    said = cli("convert", folder, file)
    assert said.stderr == "" and "Repacked without loss from MXFP4: 36 tensors." in said.stdout
    assert dtypes_of(cli, file)["blk.11.ffn_up_exps.weight"] == "MXFP4"
    both = decoded["model.layers.11.mlp.experts.gate_up_proj"].transpose(1, 2)
    assert np.array_equal(arrays_of(file)["blk.11.ffn_up_exps.weight"], both[:, 1::2])
    assert ask(file, tokens=PROMPT).logits.isfinite().all()

    cli("convert", file, tmp_path / "back", "--dequantize")
    back = weights_of(tmp_path / "back")
    assert all(torch.equal(back[name], values) for name, values in decoded.items())
    cli("convert", folder, tmp_path / "small.gguf", "--quantize", "Q8_0", "--keep", "*_exps.weight")
    assert {"MXFP4", "Q8_0", "F32"} == set(dtypes_of(cli, tmp_path / "small.gguf").values())


def draft_of(weights, stored_as, names):
    """A draft layer that is a copy of the last one, with its own tensors under these names."""
    last = "model.layers.11."
    draft = {stored_as + k.removeprefix(last): t.clone() for k, t in weights.items() if last in k}
    shapes = [(96, 192), (96,), (96,), (96,)]
    return draft | {f"{n}.weight": torch.randn(s) for n, s in zip(names, shapes, strict=True)}


IN_LAYER = [f"model.layers.12.{n}" for n in ("eh_proj", "enorm", "hnorm", "shared_head.norm")]
APART = ["mtp.fc", "mtp.pre_fc_norm_embedding", "mtp.pre_fc_norm_hidden", "mtp.norm"]


@pytest.mark.parametrize(
    ("name", "stored_as", "names", "is_kept"),
    [
        ("glm4_moe", "model.layers.12.", IN_LAYER, True),
        ("qwen3_5_moe", "mtp.layers.0.", APART, True),
        ("deepseek_v3", "model.layers.12.", IN_LAYER, False),
        ("qwen3_next", "mtp.layers.0.", APART, False),
    ],
)
def test_a_draft_layer_is_kept_where_llama_cpp_has_a_place_for_it(
    cli, folder, file, tmp_path, name, stored_as, names, is_kept
):
    loaded = save_random(folder, MODELS[name])
    add_weights(folder, draft_of(weights_of(folder), stored_as, names))
    assert ("draft layers" in cli("convert", folder, file).stderr) != is_kept
    assert ("blk.12.nextn.eh_proj.weight" in dtypes_of(cli, file)) == is_kept
    assert_runs_as(file, loaded, folder)
    if is_kept:
        cli("convert", file, tmp_path / "back")
        cli("diff", folder, tmp_path / "back", "--atol", "1e-6")


def test_keys_that_gemma_4_stores_for_layers_that_share_them_are_left_out(cli, folder, file):
    loaded = save_random(folder, MODELS["gemma4-shared"])
    add_weights(folder, {"model.layers.7.self_attn.k_proj.weight": torch.ones(32, 96)})
    assert "modules that it does not use" in cli("convert", folder, file).stderr
    assert_runs_as(file, loaded, folder)


def test_any_prefix_of_a_trainer_is_seen_through(cli, folder, file):
    loaded = save_random(folder, MODELS["qwen3_moe"])
    weights = {
        "policy.net." + name.replace(".mlp.", "._checkpoint_wrapped_module.mlp."): tensor
        for name, tensor in weights_of(folder).items()
    }
    save_file(weights, folder / "model.safetensors")
    assert cli("convert", folder, file).stderr == ""
    assert_runs_as(file, loaded, folder)


def test_a_look_alike_converts_when_its_family_is_named(
    assert_refused, cli, folder, file, tmp_path
):
    loaded = save_random(folder, MODELS["olmo2"])
    edit_json(folder / "config.json", lambda config: config.update(model_type="novel"))
    said = cli("convert", folder, tmp_path / "plain.gguf", "--dry-run").stderr
    assert '"novel"' in said and "--architecture" in said and "llama.cpp will not load" in said
    assert_refused(["convert", folder, file, "--architecture", "olmo"], '"olmo2"', status=2)
    assert cli("convert", folder, file, "--architecture", "olmo2").stderr == ""
    assert_runs_as(file, loaded, folder)


UNRUNNABLE = {
    "hidden_act": variant("mistral", hidden_act="relu"),
    "norm_topk_prob": variant("qwen2_moe", norm_topk_prob=True),
    "query_pre_attn_scalar": variant("gemma2", query_pre_attn_scalar=20),
    "not tied": variant("gemma2", tie_word_embeddings=False),
    "num_kv_shared_layers": variant("gemma4", num_kv_shared_layers=4),
    "no_rope_layers": variant("smollm3", no_rope_layer_interval=3),
    "use_qk_norm": variant("llama4", use_qk_norm=False),
    "mscale": variant("deepseek_v3", rope_scaling={"rope_type": "yarn", "factor": 4.0}),
    "linear_value_head_dim": variant("qwen3_next", linear_value_head_dim=8),
    "classifier_pooling": variant("modernbert-ranker", classifier_pooling="cls"),
    "time_step_limit": variant("mamba2", time_step_limit=[0.0, 0.1]),
    "scale_attn_weights": variant("gpt2", scale_attn_weights=False),
}


@pytest.mark.parametrize("cause", UNRUNNABLE)
def test_a_model_that_would_not_run_rightly_stays_plain_with_a_warning(cli, folder, file, cause):
    save_random(folder, UNRUNNABLE[cause])
    said = cli("convert", folder, file).stderr
    assert cause in said and "llama.cpp will not load" in said
    cli("diff", folder, file)
    assert cli("convert", folder, file, "--plain", "--force").stderr == ""
    cli("diff", folder, file)


def test_a_lone_adapter_is_said_to_be_no_model(cli, folder, file):
    folder.mkdir()
    save_file({"fc.lora_A.weight": torch.ones(2, 4)}, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "--lora" in cli("convert", folder, file).stderr


def test_a_ramp_of_yarn_that_llama_cpp_lacks_is_warned_of_and_comes_back(
    cli, folder, file, tmp_path
):
    yarn = {**MODELS["gpt_oss"].settings["rope_scaling"], "truncate": False, "beta_fast": 8.0}
    model = variant("gpt_oss", rope_scaling=yarn)
    expected = results_of(save_random(folder, model), folder)
    assert "--yarn-beta-fast" in cli("convert", folder, file).stderr
    cli("convert", file, tmp_path / "back")
    assert_within(results_of(load_back(tmp_path / "back", model), folder), expected, 0.001)


def test_ollamas_keys_are_read_and_unknown_ones_are_named(cli, folder, file, tmp_path):
    save_random(folder, MODELS["gemma3"])
    ollama = {"rope.global.freq_base": 1e6, "rope.local.freq_base": 30.0, "novel_scale": 2.0}
    flags = [f"--drop-metadata=gemma3.rope.freq_base{suffix}" for suffix in ("", "_swa")]
    for key, value in ollama.items():
        flags += [f"--metadata=gemma3.{key}={value}", f"--metadata-type=gemma3.{key}=F32"]
    cli("convert", folder, file, *flags)
    said = cli("convert", file, tmp_path / "back").stderr
    assert "gemma3.novel_scale" in said and "freq_base" not in said
    ropes = load_back(tmp_path / "back", MODELS["gemma3"]).config.rope_parameters
    assert [ropes[f"{kind}_attention"]["rope_theta"] for kind in ("full", "sliding")] == [1e6, 30]


def test_qwen3s_reranker_scores_by_its_two_answers(cli, tmp_path, file):
    folder = tmp_path / "Qwen3-Reranker-tiny"
    logits = results_of(save_random(folder, MODELS["qwen3"]), folder)[-1]
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]

    def add_answers(tokenizer):
        for number, answer in enumerate({"yes", "no"} - set(vocabulary), 610):
            tokenizer["model"]["vocab"][answer] = vocabulary[answer] = number

    edit_json(folder / "tokenizer.json", add_answers)
    expected = logits[[vocabulary["yes"], vocabulary["no"]]].softmax(0)
    cli("convert", folder, file)
    torch.testing.assert_close(
        ask(file, tokens=PROMPT, embeds=True).embeddings, expected, atol=1e-4, rtol=0
    )
    assert "{query}" in metadata_of(cli, file)["tokenizer.chat_template.rerank"]

    cli("convert", file, tmp_path / "back")
    assert_within(
        results_of(load_back(tmp_path / "back", MODELS["qwen3"]), folder)[-1], logits, 0.001
    )
    cli("convert", tmp_path / "back", tmp_path / "again.gguf")
    cli("diff", file, tmp_path / "again.gguf")
    cli(
        "convert",
        folder.rename(tmp_path / "tuned"),
        tmp_path / "named.gguf",
        "--architecture=qwen3_reranker",
    )
    cli("diff", file, tmp_path / "named.gguf")


def test_qwen3s_single_score_becomes_its_sigmoid(cli, folder, file):
    model = dataclasses.replace(variant("qwen3", **ONE_LABEL), auto_class=CLASSIFIER)
    score = results_of(save_random(folder, model), folder)
    cli("convert", folder, file)
    found = ask(file, tokens=PROMPT, embeds=True).embeddings
    torch.testing.assert_close(found[:1], score.sigmoid(), atol=1e-4, rtol=0)


def test_a_dense_layer_that_llama_cpp_cannot_apply_is_warned_of(cli, folder, file):
    save_random(folder, dataclasses.replace(MODELS["bert-mean"], dense_sizes=(32,)))
    assert '"2_Dense"' in cli("convert", folder, file).stderr
    assert gguf.GGUFReader(file).fields["bert.pooling_type"].contents() == gguf.PoolingType.MEAN
