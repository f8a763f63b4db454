"""MLX's quantised weights and scaled FP8, tensor by tensor, against MLX and transformers."""

import json

import mlx.core as mx
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize

import loadstone

AFFINE = [("affine", bits, group) for bits in (2, 3, 4, 5, 6, 8) for group in (32, 64, 128)]
FLOAT_MODES = [("mxfp4", 4, 32), ("nvfp4", 4, 16), ("mxfp8", 8, 32)]


def weights(*shape):
    """Rows of very different sizes, one of them all zero and one all positive."""
    generator = np.random.default_rng(0)
    values = generator.normal(size=shape) * 10 ** generator.uniform(-3, 1, (*shape[:-1], 1))
    values[..., 1, :] = 0
    values[..., 2, :] = abs(values[..., 2, :]) + 1
    return values.astype(np.float32)


def write_config(folder, **config):
    (folder / "config.json").write_text(json.dumps(config))


def assert_decodes(folder, name, expected, **tolerance):
    """The whole weight, and a part that cuts through its groups."""
    decoded = loadstone.open(folder).dequantize()
    whole = decoded[name]
    np.testing.assert_allclose(whole, expected, **{"rtol": 0, **tolerance})
    part = np.s_[..., 1::3, 5:-9:7]
    np.testing.assert_array_equal(decoded.slice(name, part)[name], whole[part])
    return decoded


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16, mx.float16])
@pytest.mark.parametrize(("mode", "bits", "group"), AFFINE + FLOAT_MODES)
def test_mlx_weights_decode_as_in_mlx(tmp_path, mode, bits, group, dtype):
    settings = {"mode": mode, "bits": bits, "group_size": group}
    words, *parts = mx.quantize(mx.array(weights(2, 9, 384)).astype(dtype), **settings)
    tensors = dict(zip(["l.weight", "l.scales", "l.biases"], [words, *parts], strict=False))
    mx.save_safetensors(str(tmp_path / "model.safetensors"), tensors)
    write_config(tmp_path, quantization={"bits": 2, "group_size": 32, "l": settings})

    if mode == "affine":  # In F32, MLX rounds only the product and the sum.
        parts = [part.astype(mx.float32) for part in parts]
    expected = np.array(mx.dequantize(words, *parts, **settings, dtype=mx.float32))
    scale = abs(expected).max(axis=-1, keepdims=True) + 1e-30
    found = loadstone.open(tmp_path).dequantize()["l.weight"]
    assert abs((found - expected) / scale).max() <= (2**-22 if mode == "affine" else 0)
    assert list(assert_decodes(tmp_path, "l.weight", found)) == ["l.weight"]


def test_the_global_scale_of_nvfp4_is_applied_as_in_mlx(tmp_path):
    values = mx.array(weights(9, 384))
    settings = {"mode": "nvfp4", "global_scale": abs(values).max()}
    words, scales = mx.quantize(values, **settings)
    tensors = {"l.weight": words, "l.scales": scales, "l.global_scale": settings["global_scale"]}
    mx.save_safetensors(str(tmp_path / "model.safetensors"), tensors)
    expected = np.array(mx.dequantize(words, scales, **settings, dtype=mx.float32))
    assert abs(expected - np.array(values)).max() < 0.2 * abs(expected).max()
    assert_decodes(tmp_path, "l.weight", expected, rtol=2**-22)


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16, mx.float16])
@pytest.mark.parametrize(("mode", "bits", "group"), AFFINE)
def test_affine_weights_encode_to_mlx_bytes(mode, bits, group, dtype):
    values = mx.array(weights(40, 384)).astype(dtype)
    view = loadstone.open({"l.weight": values}).quantize(f"mlx-{bits}", group_size=group)
    found = view.load(framework="mlx")
    expected = mx.quantize(values, mode=mode, bits=bits, group_size=group)
    for name, part in zip(["l.weight", "l.scales", "l.biases"], expected, strict=True):
        assert found[name].dtype == part.dtype
        assert mx.array_equal(found[name], part), name


def save_fp8(folder, shape, scales, name="weight_scale_inv", dtype=torch.float8_e4m3fn):
    weight = torch.from_numpy(weights(*shape)).to(dtype)
    save_file({"l.weight": weight, f"l.{name}": scales}, folder / "model.safetensors")
    return weight


def transformers_decoding(weight, scales):
    return Fp8Dequantize(None)._dequantize_one(weight, scales, torch.float32).numpy()


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("scale_dtype", [torch.float32, torch.bfloat16, torch.float8_e8m0fnu])
@pytest.mark.parametrize(
    ("shape", "counts"),
    [
        ((256, 384), ()),
        ((256, 384), (1,)),
        ((256, 384), (256, 1)),
        ((256, 384), (2, 3)),
        ((64, 96), (64, 3)),
        ((3, 256, 128), (3, 2, 1)),
    ],
)
def test_fp8_decodes_as_in_transformers(tmp_path, shape, counts, scale_dtype, dtype):
    torch.manual_seed(0)
    scales = (torch.rand(counts) + 0.01).to(scale_dtype)
    weight = save_fp8(tmp_path, shape, scales, dtype=dtype)
    assert_decodes(tmp_path, "l.weight", transformers_decoding(weight, scales))


def test_fp8_with_a_flat_scale_for_each_channel(tmp_path):
    scales = torch.linspace(0.1, 2, 24)
    weight = save_fp8(tmp_path, (24, 24), scales, "weight_scale")
    assert_decodes(tmp_path, "l.weight", transformers_decoding(weight, scales[:, None]))


def test_fp8_whose_last_blocks_are_cut_short(tmp_path):
    scales = torch.linspace(0.1, 2, 6).reshape(2, 3)
    weight = save_fp8(tmp_path, (192, 300), scales)
    write_config(tmp_path, quantization_config={"weight_block_size": [128, 128]})
    padded = torch.nn.functional.pad(weight.float(), (0, 84, 0, 64))
    assert_decodes(tmp_path, "l.weight", transformers_decoding(padded, scales)[:192, :300])
