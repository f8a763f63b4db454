"""ggml's blocks decode to the values that the gguf package gives."""

import ctypes
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Ggml
from prerequisites import missing
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).parents[2]
# The package has no decoder for these, so each has a test of its own.
BEYOND_THE_PACKAGE = {Ggml.Q8_1, Ggml.Q8_K, Ggml.Q1_0}
DECODED = [
    kind.name
    for kind, (values, _) in gguf.GGML_QUANT_SIZES.items()
    if values > 1 and kind not in BEYOND_THE_PACKAGE
]
NEWER_PACKAGE = """
import sys, gguf, numpy
blocks = numpy.frombuffer(sys.stdin.buffer.read(), "u1")
sys.stdout.buffer.write(gguf.dequantize(blocks, gguf.GGMLQuantizationType(int(sys.argv[1]))).data)
"""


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


@pytest.fixture
def assert_decodes(cli, tmp_path):
    """`assert_decodes(number, blocks, expected)`, for a type that the package need not know."""

    def check(number, blocks, expected):
        source, shape = tmp_path / "w.gguf", expected.shape[::-1]
        header = struct.pack("<4sIQQQc", b"GGUF", 3, 1, 0, 1, b"w")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, number, 0)
        source.write_bytes(header + bytes(-len(header) % 32) + blocks.tobytes())
        cli("convert", source, tmp_path / "w.safetensors", "--dtype", "F32", "--no-sync")
        assert np.isfinite(expected).mean() > 0.8
        np.testing.assert_array_equal(
            bits(load_file(tmp_path / "w.safetensors")["w"]), bits(expected)
        )

    return check


@pytest.fixture(scope="module")
def ggml_row(llama_cpp):
    """`ggml_row(function, source, result, count)` fills `result` and returns it."""
    library = ctypes.CDLL(str(llama_cpp / "lib/libggml-base.so"))

    def call(function, source, result, count):
        library[function](source.ctypes, result.ctypes, ctypes.c_int64(count))
        return result

    return call


@pytest.mark.parametrize(("kind", "suffix"), [(Ggml.Q8_K, "q8_K"), (Ggml.Q1_0, "q1_0")])
def test_values_are_ggmls_bit_for_bit(assert_decodes, ggml_row, kind, suffix):
    blocks, values = random_blocks(kind, 700, 1024), np.empty((700, 1024), "f4")
    assert_decodes(kind, blocks, ggml_row(f"dequantize_row_{suffix}", blocks, values, values.size))


def test_q8_1_has_the_values_of_q8_0(assert_decodes, ggml_row):
    """Nothing decodes Q8_1, but ggml encodes it with the scale and the codes of Q8_0."""
    values = np.random.default_rng(0).standard_normal((900, 32), "f4")
    with_sums = ggml_row("quantize_row_q8_1_ref", values, np.empty((900, 36), "u1"), values.size)
    without = ggml_row("quantize_row_q8_0_ref", values, np.empty((900, 34), "u1"), values.size)
    assert_decodes(Ggml.Q8_1, with_sums, gguf.dequantize(without, Ggml.Q8_0))


@pytest.mark.parametrize("number", [pytest.param(43, id="F8_E4M3")])
def test_values_are_those_of_the_converters_newer_package(assert_decodes, llama_cpp, number):
    package = llama_cpp.with_name("llama-converter") / "gguf-py"
    if not package.exists():
        missing("llama.cpp's converter is absent; `scripts/setup peers` unpacks it")
    blocks = np.random.default_rng(number).integers(0, 256, 18 * 5000, "u1")
    done = subprocess.run(
        [sys.executable, "-c", NEWER_PACKAGE, str(number)],
        input=blocks.tobytes(),
        env=os.environ | {"PYTHONPATH": str(package)},
        capture_output=True,
        check=True,
    )
    assert_decodes(number, blocks, np.frombuffer(done.stdout, "f4"))


def test_the_codebooks_are_what_their_script_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/ggml_grids.py"], text=True)
    assert printed == (ROOT / "src/kernels/ggml/grids.h").read_text()
