"""Quantised model folders, exchanged with mlx-lm and transformers."""

import json
import subprocess

import mlx.core as mx
import numpy as np
import pytest
import torch
import transformers
from mlx_lm import utils as mlx_lm
from safetensors.torch import load_file, save_file

import loadstone
from random_models import random_model

TOKENS = [5, 17, 3, 60, 41, 8, 8, 29, 1, 52, 33, 12]
SIZES = {
    "vocab_size": 64,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
}
MODELS = {
    "llama": {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0}},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"intermediate_size": 96},  # Its down_proj has no whole groups.
    "gemma3_text": {"sliding_window": 4, "sliding_window_pattern": 2, "query_pre_attn_scalar": 32},
}


def make_model(folder, kind, dtype=torch.float32):
    config = transformers.AutoConfig.for_model(kind, **(SIZES | MODELS[kind]))
    random_model(config, 0.1).to(dtype).save_pretrained(folder)
    return folder


def transformers_logits(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    with torch.no_grad():
        return model(torch.tensor([TOKENS])).logits[0].numpy()


def mlx_logits(folder):
    model, _ = mlx_lm.load_model(folder)
    return np.array(model(mx.array([TOKENS]))[0].astype(mx.float32))


def quantize_with_mlx_lm(source, folder, group=64, bits=4, **options):
    model, config = mlx_lm.quantize_model(*mlx_lm.load_model(source), group, bits, **options)
    mlx_lm.save_model(folder, model)
    mlx_lm.save_config(config, folder / "config.json")
    return folder


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.fixture
def decoder_logits(program, tmp_path):
    def run(folder):
        path = tmp_path / "logits.safetensors"
        tokens = ",".join(map(str, TOKENS))
        command = [program.with_name("loadstone-decode"), folder, "--tokens", tokens]
        subprocess.run([*command, "--logits", path], check=True, capture_output=True, timeout=300)
        return load_file(path)["logits"].numpy()[: len(TOKENS)]

    return run


@pytest.mark.parametrize("kind", MODELS)
def test_mlx_lm_and_transformers_load_the_exported_folders(cli, decoder_logits, tmp_path, kind):
    source = make_model(tmp_path / "source", kind)
    quantized, decoded = tmp_path / "quantized", tmp_path / "decoded"
    assert cli("convert", source, quantized, "--quantize", "mlx-8").stderr == ""
    assert cli("convert", quantized, decoded, "--dequantize").stderr == ""
    assert "quantization_config" not in config_of(decoded)
    expected = transformers_logits(decoded)
    np.testing.assert_allclose(mlx_logits(quantized), expected, atol=1e-3)
    np.testing.assert_allclose(decoder_logits(quantized), expected, atol=1e-3)
    assert 0 < abs(expected - transformers_logits(source)).max() < 0.05 * abs(expected).max()


@pytest.mark.parametrize("kind", MODELS)
def test_the_weights_are_those_that_mlx_lm_makes(cli, tmp_path, kind):
    source = make_model(tmp_path / "source", kind, torch.bfloat16)
    ours = tmp_path / "ours"
    cli("convert", source, ours, "--quantize", "mlx-4")
    config = {key: value for key, value in config_of(ours).items() if "quantization" not in key}
    (source / "config.json").write_text(json.dumps(config))  # With the rope as mlx-lm spells it.
    theirs = quantize_with_mlx_lm(source, tmp_path / "theirs")
    cli("diff", ours, theirs)
    assert config_of(ours)["quantization"] == config_of(theirs)["quantization"]


def test_layers_with_their_own_settings(cli, tmp_path):
    def settings_of(path, _module):
        own = {
            "q_proj": {"bits": 8, "group_size": 32},  # The shapes of the model's 4 and 64.
            "k_proj": {"bits": 3, "group_size": 128},
            "v_proj": False,
            "up_proj": {"mode": "mxfp4", "bits": 4, "group_size": 32},
        }
        return own.get(path.rpartition(".")[2], True)

    source = make_model(tmp_path / "source", "qwen2")
    cli("convert", source, tmp_path / "plain", "--quantize", "mlx-4")
    config = {k: v for k, v in config_of(tmp_path / "plain").items() if "quantization" not in k}
    (source / "config.json").write_text(json.dumps(config))
    mixed = quantize_with_mlx_lm(source, tmp_path / "mixed", quant_predicate=settings_of)
    expected = mlx_logits(mixed)
    cli("convert", mixed, tmp_path / "decoded", "--dequantize")
    np.testing.assert_allclose(transformers_logits(tmp_path / "decoded"), expected, atol=1e-3)
    cli("convert", mixed, tmp_path / "partly", "--dequantize", "--keep", "*.self_attn.*")
    np.testing.assert_allclose(mlx_logits(tmp_path / "partly"), expected, atol=1e-3)


def test_an_fp8_folder_is_decoded_for_transformers(cli, decoder_logits, tmp_path):
    folder = make_model(tmp_path / "fp8", "llama")
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith("proj.weight")]:
        rows, columns = tensors[name].shape
        scales = torch.rand(rows // 64, columns // 64) / 100 + 0.01
        spread = scales.repeat_interleave(64, 0).repeat_interleave(64, 1)
        tensors[name] = (tensors[name] / spread).to(torch.float8_e4m3fn)
        tensors[name + "_scale_inv"] = scales
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    scheme = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [64, 64]}
    config = config_of(folder) | {"quantization_config": scheme}
    (folder / "config.json").write_text(json.dumps(config))

    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        quantization_config=transformers.FineGrainedFP8Config(dequantize=True),
    )
    cli("convert", folder, tmp_path / "decoded", "--dequantize")
    ours = loadstone.load(tmp_path / "decoded", framework="torch")
    torch.testing.assert_close(ours, theirs.state_dict(), rtol=0, atol=0)
    expected = transformers_logits(tmp_path / "decoded")
    np.testing.assert_allclose(decoder_logits(folder), expected, atol=1e-3)


@pytest.mark.parametrize(("change", "said"), [(0, "is left out"), (1, "it is untied")])
def test_a_stored_head_stays_tied_only_if_it_is_a_copy(cli, tmp_path, change, said):
    source = make_model(tmp_path / "source", "qwen2")
    tensors = load_file(source / "model.safetensors")
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].roll(change, 0)
    save_file(tensors, source / "model.safetensors", {"format": "pt"})
    assert said in cli("convert", source, tmp_path / "out", "--quantize", "mlx-8").stderr
    expected = transformers_logits(source)
    assert abs(mlx_logits(tmp_path / "out") - expected).max() < 0.05 * abs(expected).max()
