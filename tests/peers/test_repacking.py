"""GGUF's Q4_0, Q4_1 and Q8_0 become MLX's affine weights with the same values."""

import json

import gguf
import mlx.core as mx
import mlx_lm
import numpy as np
import pytest
import torch

import loadstone
from family_models import PROMPT, assert_within, load_back, results_of, save_random
from llama_cpp_support import arrays_of, llama_quantize, needs_llama_cpp
from small_family_models import small

TYPES = [("Q4_0", 4), ("Q4_1", 4), ("Q8_0", 8)]


@pytest.mark.parametrize(("kind", "bits"), TYPES)
def test_the_tensors_are_those_that_mlx_loads_from_the_file(tmp_path, kind, bits):
    file, dtype = tmp_path / "a.gguf", gguf.GGMLQuantizationType[kind]
    values = np.random.default_rng(0).normal(size=(1100, 1088)).astype("f4")
    writer = gguf.GGUFWriter(file, "none")
    writer.add_tensor("l.weight", gguf.quantize(values, dtype), raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    view = loadstone.open(file).quantize(f"mlx-{bits}")
    found, expected = view.load(framework="mlx"), mx.load(str(file))
    assert sorted(found) == sorted(expected)
    for name, part in expected.items():
        assert found[name].dtype == part.dtype and mx.array_equal(found[name], part), name
        picked = np.s_[2::5, 1::3]
        np.testing.assert_array_equal(view.slice(name, picked)[name], np.array(part)[picked])
    np.testing.assert_array_equal(view.dequantize()["l.weight"], arrays_of(file)["l.weight"])
    with pytest.warns(loadstone.CheckpointWarning, match="twice"):
        other = loadstone.open(file).quantize(f"mlx-{bits}", group_size=64)
    assert other.scaling("l.weight").block == (1, 64)


@needs_llama_cpp
@pytest.mark.parametrize("name", ["llama", "qwen3_moe"])
@pytest.mark.parametrize(("kind", "bits"), TYPES)
def test_mlx_lm_runs_a_model_of_llama_quantize(cli, tmp_path, name, kind, bits):
    row, file = small(name, hidden_size=192), tmp_path / "small.gguf"
    save_random(tmp_path / "source", row)
    cli("convert", tmp_path / "source", tmp_path / "whole.gguf")
    llama_quantize(tmp_path / "whole.gguf", file, kind)
    said = cli("convert", file, tmp_path / "mlx", "--quantize", f"mlx-{bits}").stdout
    assert f"Repacked without loss from {kind}" in said
    assert json.loads((tmp_path / "mlx/config.json").read_text())["quantization"]["bits"] in (4, 8)

    cli("convert", file, tmp_path / "from-gguf", "--dtype", "F32")
    cli("convert", tmp_path / "mlx", tmp_path / "from-mlx", "--dequantize", "--dtype", "F32")
    found, expected = (load_back(tmp_path / each, row) for each in ("from-mlx", "from-gguf"))
    for key, values in expected.state_dict().items():
        assert "_proj" not in key or torch.equal(found.state_dict()[key], values), key
    model, _ = mlx_lm.load(tmp_path / "mlx")
    logits = torch.tensor(np.array(model(mx.array([PROMPT[:3]]))[0].astype(mx.float32)))
    assert_within(logits, results_of(found, tmp_path, PROMPT[:3]), 0.03)
