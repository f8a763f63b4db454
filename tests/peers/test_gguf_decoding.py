"""ggml's blocks decode to the values that the gguf package gives."""

import json

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Ggml
from safetensors.numpy import load_file, save_file

DECODED = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4".split()  # noqa: SIM905


def write_blocks(path, blocks, kind):
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random_blocks(kind, rows, columns):
    """Any bytes are blocks, and these have every kind of scale: subnormal, infinite and NaN."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    return np.random.default_rng(kind.value).integers(
        0, 256, (rows, columns // values * size), "u1"
    )


def bits(array):
    return np.where(np.isnan(array), array.dtype.type("nan"), array).view(f"u{array.itemsize}")


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", DECODED)
def test_values_are_the_packages_bit_for_bit(cli, tmp_path, name, dtype):
    blocks = random_blocks(Ggml[name], 700, 1024)
    source = write_blocks(tmp_path / "w.gguf", blocks, Ggml[name])
    cli("convert", source, tmp_path / "w.safetensors", "--dtype", dtype.__name__, "--no-sync")
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, Ggml[name]).astype(dtype)
        assert np.isfinite(expected).mean() > 0.8
        np.testing.assert_array_equal(
            bits(load_file(tmp_path / "w.safetensors")["w"]), bits(expected)
        )


def test_the_commands_see_the_values(cli, tmp_path):
    blocks = gguf.quantize(np.random.default_rng(0).standard_normal((900, 320), "f4"), Ggml.Q8_0)
    values = gguf.dequantize(blocks, Ggml.Q8_0)
    source = write_blocks(tmp_path / "w.gguf", blocks, Ggml.Q8_0)
    save_file({"w": values}, tmp_path / "w.safetensors")
    cli("diff", source, tmp_path / "w.safetensors", "--atol", "0")
    stats = json.loads(cli("inspect", source, "--json", "--stats").stdout)["tensors"][0]["stats"]
    assert (stats["min"], stats["max"]) == (values.min(), values.max())
    assert np.float32(cli("print", source, "w", "7,33").stdout.split()[-1]) == values[7, 33]


def test_another_scheme_is_refused_by_name(cli, tmp_path):
    source = write_blocks(tmp_path / "w.gguf", random_blocks(Ggml.IQ2_XS, 2, 256), Ggml.IQ2_XS)
    assert "does not decode IQ2_XS" in cli("load", source, "--dtype", "F16", status=1).stderr
