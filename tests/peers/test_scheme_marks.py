"""Schemes that a file declares by marks or metadata: torchao, ComfyUI, and unknown ones."""

import json

import comfy_kitchen
import gguf
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torchao import quantization as ao
from torchao.prototype.safetensors import safetensors_support as ao_files

import loadstone
from scheme_support import (
    as_bytes,
    assert_refused_as,
    decoded,
    noise,
    opened,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def torchao_layer(config):
    layer = torch.nn.Sequential(torch.nn.Linear(256, 128, bias=False))
    ao.quantize_(layer, config)
    return {"fc.weight": layer[0].weight.detach()}


@pytest.mark.parametrize(
    "config",
    [
        ao.Float8WeightOnlyConfig(),
        ao.Float8WeightOnlyConfig(weight_dtype=torch.float8_e5m2),
        ao.Int8WeightOnlyConfig(granularity=ao.PerTensor()),
        ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), ao.MappingType.ASYMMETRIC),
    ],
)
def test_torchao_in_safetensors_and_in_a_pickle(tmp_path, config):
    state = torchao_layer(config)
    expected = state["fc.weight"].dequantize()
    parts, metadata = ao_files.flatten_tensor_state_dict(state)
    torch.save(state, tmp_path / "model.pt")
    for model in (
        loadstone.open(tmp_path / "model.pt"),
        opened(tmp_path, parts, None, metadata, ""),
    ):
        assert list(decoded(model)) == ["fc.weight"]
        assert torch.equal(decoded(model)["fc.weight"], expected)


def test_torchaos_other_classes_are_refused_by_name(tmp_path):
    parts, metadata = ao_files.flatten_tensor_state_dict(torchao_layer(ao.Int8WeightOnlyConfig()))
    other = {key: text.replace("Int8Tensor", "Int4Tensor") for key, text in metadata.items()}
    assert_refused_as(opened(tmp_path, parts, None, other, ""), "torchao's \"Int4Tensor")
    assert_refused_as(opened(tmp_path, parts, prefix=""), "does not say which of its layouts")


FP8_PAIR = torch.tensor([[256.0, -384.0]]).to(torch.float8_e4m3fn)


def test_fp8_blocks_are_held_against_the_config(tmp_path):
    codes = noise(192, 512).to(torch.float8_e4m3fn)
    older = {"config_groups": {"a": {"weights": {"block_structure": "128x128"}}}}
    model = opened(tmp_path, {"weight": codes, "weight_scale": torch.ones(2, 4)}, older)
    assert model.scaling("l.weight").block == (128, 128)
    transposed = {"weight": codes, "weight_scale_inv": torch.ones(4, 2)}
    assert_refused_as(opened(tmp_path, transposed, {"weight_block_size": [128, 128]}), "block")


def test_torchaos_fp8_needs_no_metadata(cli, tmp_path):
    opened(tmp_path, {"_weight_qdata": FP8_PAIR, "_weight_scale": torch.tensor(2.0**-10)})
    cli("convert", tmp_path / "model.safetensors", tmp_path / "a.safetensors", "--dtype", "BF16")
    found = load_file(tmp_path / "a.safetensors")
    assert {name: each.tolist() for name, each in found.items()} == {"l.weight": [[0.25, -0.375]]}


@pytest.mark.parametrize("codes", [FP8_PAIR, torch.ones(2, 2, dtype=torch.int32)])
def test_codes_of_an_unknown_scheme_are_never_cast_alone(cli, tmp_path, codes):
    parts = {"codes": codes, "steps": torch.ones(1)}
    model = opened(tmp_path, parts, {"quant_method": "tomorrows"})
    assert_refused_as(model, "quant_method in config.json is none that this version knows")
    assert "l.codes" in cli("convert", tmp_path, tmp_path / "b", "--dtype", "F16", status=1).stderr
    cli("convert", tmp_path, tmp_path / "copy")
    cli("diff", tmp_path / "model.safetensors", tmp_path / "copy")


COMFY_LAYERS = {"format_version": "1.0", "layers": {"m.a": "float8_e4m3fn", "m.b": "float8_e4m3fn"}}


@pytest.mark.parametrize(
    ("scale", "marks", "metadata"),
    [
        ("scale_weight", {"scaled_fp8": torch.zeros(2, dtype=torch.float8_e4m3fn)}, {}),
        ("weight_scale", {"a.comfy_quant": as_bytes({"format": "float8_e4m3fn"})}, {}),
        ("weight_scale", {}, {"_quantization_metadata": json.dumps(COMFY_LAYERS)}),
    ],
)
def test_comfyuis_marks_go_with_its_weights(cli, tmp_path, scale, marks, metadata):
    parts, expected = dict(marks), {}
    with comfy_kitchen.use_backend("eager"):
        for name, step in (("a", torch.tensor(0.01)), ("b", torch.tensor(0.03))):
            codes = comfy_kitchen.quantize_per_tensor_fp8(noise(8, 16), step)
            parts |= {f"{name}.weight": codes, f"{name}.{scale}": step}
            values = comfy_kitchen.dequantize_per_tensor_fp8(codes, step, torch.float32)
            expected[f"m.{name}.weight"] = values
    opened(tmp_path, parts, None, metadata | {"author": "me"}, "m.")
    part, whole = tmp_path / "part.safetensors", tmp_path / "whole.safetensors"
    cli("convert", tmp_path / "model.safetensors", part, "--dequantize", "--keep", "m.b.*")
    with safe_open(part, "pt") as file:
        assert ("m.scaled_fp8" in set(file.keys())) == ("scaled_fp8" in marks)
        layers = file.metadata().get("_quantization_metadata")
        assert not metadata or list(json.loads(layers)["layers"]) == ["m.b"]
    cli("convert", part, whole, "--dtype", "F32")
    torch.testing.assert_close(load_file(whole), expected, rtol=0, atol=0)
    with safe_open(whole, "pt") as file:
        assert set(file.metadata()) - {"format"} == {"author"}


def test_comfyuis_layouts_for_kernels_are_refused(tmp_path):
    exponents = torch.full((128, 4), 127, dtype=torch.uint8)
    mxfp8 = {"weight": noise(128, 128).to(torch.float8_e4m3fn), "weight_scale": exponents}
    mxfp8["comfy_quant"] = as_bytes({"format": "mxfp8"})
    assert_refused_as(opened(tmp_path, mxfp8), "mxfp8.*only scaled FP8")
    with comfy_kitchen.use_backend("eager"):
        codes, scales = comfy_kitchen.quantize_nvfp4(noise(128, 64), torch.tensor(0.01))
    nvfp4 = {"weight": codes, "weight_scale": scales, "weight_scale_2": torch.tensor(0.01)}
    assert_refused_as(opened(tmp_path, nvfp4), "declares compressed-tensors or ModelOpt")


def test_comfyuis_gguf_tensors_get_their_true_shapes(cli, tmp_path):
    kind, values = gguf.GGMLQuantizationType.Q8_0, noise(9, 256).numpy()
    writer = gguf.GGUFWriter(tmp_path / "unet.gguf", "sdxl")
    for name in ("conv.weight", "half.weight"):
        writer.add_array(f"comfy.gguf.orig_shape.{name}", [8, 32, 3, 3])
    writer.add_tensor("conv.weight", gguf.quantize(values, kind), raw_dtype=kind)
    writer.add_tensor("half.weight", values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    cli("convert", tmp_path / "unet.gguf", tmp_path / "unet.safetensors", "--dequantize")
    found = loadstone.open(tmp_path / "unet.safetensors")
    expected = gguf.dequantize(gguf.quantize(values, kind), kind)
    np.testing.assert_array_equal(found["conv.weight"], expected.reshape(8, 32, 3, 3))
    np.testing.assert_array_equal(found["half.weight"], values.astype("f2").reshape(8, 32, 3, 3))
    assert not [key for key in found.metadata if "orig_shape" in key]

    cli("convert", tmp_path / "unet.gguf", tmp_path / "small.gguf", "--quantize", "Q4_0")
    again = loadstone.open(tmp_path / "small.gguf")
    assert again.info("conv.weight").shape == (9, 256)
    assert again.dequantize().info("conv.weight").shape == (8, 32, 3, 3)
