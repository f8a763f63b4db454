"""`average` gives torch's weighted sums in F32, rounded once."""

import json
import pickle

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import loadstone
from llama_cpp_support import LLAMA, ask, needs_llama_cpp, save_byte_level, save_model


def weighted(states, weights, name):
    total = torch.tensor(weights[0], dtype=torch.float32) * states[0][name].float()
    for state, weight in zip(states[1:], weights[1:], strict=True):
        total = total + torch.tensor(weight, dtype=torch.float32) * state[name].float()
    return total


@pytest.fixture
def states():
    torch.manual_seed(0)
    return [
        {
            "large": torch.randn(700, 1030).to(dtype),
            "scalar": torch.randn(()),
            "empty": torch.zeros(0, 2),
            "ids": torch.arange(5),
            "mask": torch.tensor([True, False]),
        }
        for dtype in (torch.bfloat16, torch.float32, torch.float16)
    ]


@pytest.fixture
def files(states, tmp_path):
    paths = [tmp_path / name for name in ("a.safetensors", "b.pt", "c.npz")]
    save_file(states[0], paths[0])
    torch.save(states[1], paths[1])
    np.savez(paths[2], **{name: x.numpy() for name, x in states[2].items()})
    return paths


def expected_sum(states, weights, dtype=None):
    return {
        name: weighted(states, weights, name).to(dtype or x.dtype) if x.is_floating_point() else x
        for name, x in states[0].items()
    }


def assert_same(found, expected):
    torch.testing.assert_close(dict(found), expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [None, torch.float32, torch.float16])
@pytest.mark.parametrize("weights", [None, [1, 0.5, -0.5], [-1, 0, 3]])
def test_any_formats_weights_and_dtype(cli, states, files, tmp_path, weights, dtype):
    expected = expected_sum(states, weights or [1 / 3] * 3, dtype)
    view = loadstone.average(files, weights, dtype=dtype, framework="torch")
    assert_same(view.load(), expected)
    assert_same(pickle.loads(pickle.dumps(view)).load(), expected)
    assert torch.equal(view.slice("large", np.s_[3::7, 5:9])["large"], expected["large"][3::7, 5:9])

    flags = ["--weights", ",".join(map(str, weights))] if weights else []
    flags += ["--dtype", str(dtype).removeprefix("torch.")] if dtype else []
    said = cli("average", *files, "--output", tmp_path / "out.safetensors", *flags).stderr
    assert said == ""
    assert_same(load_file(tmp_path / "out.safetensors"), expected)


def test_keeping_one_tensor_does_not_round_the_others_twice(cli, states, files, tmp_path):
    out = tmp_path / "out.safetensors"
    for kept, dtype in (("scalar", torch.float32), ("large", None)):
        cli("average", *files, "--output", out, "--dtype", "F32", "--keep", kept, "--force")
        assert_same(load_file(out), expected_sum(states, [1 / 3] * 3, dtype))


def test_the_view_is_lazy(states):
    view = loadstone.average(states[:2], framework="torch")
    states[1]["large"] += 1
    assert_same(view.load(), expected_sum(states[:2], [0.5, 0.5]))


def test_integers_that_differ_are_the_firsts_with_a_warning(states):
    states[2] |= {"ids": torch.arange(5) + 1}
    with pytest.warns(loadstone.CheckpointWarning, match='kept: "ids"$'):
        view = loadstone.average(states, framework="torch")
    assert torch.equal(view["ids"], states[0]["ids"])


def test_all_mismatches_come_in_one_error(assert_refused, cli, states, files, tmp_path):
    del states[1]["scalar"]
    torch.save(states[1] | {"extra": torch.ones(1), "ids": torch.ones(5)}, files[1])
    np.savez(files[2], **{name: np.ones(3) for name in states[2]})
    arguments = ["average", *files, "--output", tmp_path / "out.safetensors"]
    said = ['b.pt lacks "scalar"', 'b.pt also has "extra"', '"ids" is F32 [5], not I64 [5]']
    assert_refused(arguments, *said, 'c.npz, "large" is F64 [3], not BF16 [700, 1030]')
    without = [f"--exclude={name}" for name in ("scalar", "extra", "ids")]
    cli("average", *files[:2], "--output", tmp_path / "out.safetensors", *without)


@pytest.mark.parametrize("weights", ["1,2", "1,2,x", "1,2,3,", "1,2,nan", "1,2,1e99", ""])
def test_wrong_weights_are_wrong_usage(assert_refused, files, tmp_path, weights):
    arguments = ["average", *files, "--output", tmp_path / "out", "--weights", weights]
    assert_refused(arguments, "weight", status=2)


def test_it_may_replace_one_of_its_sources(cli, states, files):
    cli("average", *files, "--output", files[0], status=1)
    cli("average", *files, "--output", files[0], "--force")
    assert_same(load_file(files[0]), expected_sum(states, [1 / 3] * 3))


@pytest.fixture
def models(tmp_path):
    folders = [tmp_path / "base", tmp_path / "tuned"]
    for folder in folders:
        save_model(folder, LLAMA)
        save_byte_level(folder)
    weights = load_file(folders[1] / "model.safetensors")
    tuned = {name: x + 0.1 * torch.randn_like(x) for name, x in weights.items()}
    save_file(tuned, folders[1] / "model.safetensors", {"format": "pt"})
    return folders


@needs_llama_cpp
def test_a_folder_and_a_quantised_gguf_in_either_order(cli, models, tmp_path):
    base, tuned = models
    quantized, decoded = tmp_path / "tuned.gguf", tmp_path / "decoded"
    cli("convert", tuned, quantized, "--quantize", "Q8_0")
    cli("convert", quantized, decoded, "--dequantize")
    states = [load_file(folder / "model.safetensors") for folder in (base, decoded)]
    cli("average", base, quantized, "--output", tmp_path / "mean", "--dtype", "F32")
    expected = expected_sum(states, [0.5, 0.5], torch.float32)
    assert_same(load_file(tmp_path / "mean/model.safetensors"), expected)
    assert json.loads((tmp_path / "mean/config.json").read_text())["model_type"] == "llama"

    cli("convert", tmp_path / "mean", tmp_path / "expected.gguf")
    cli("average", quantized, base, "--output", tmp_path / "mean.gguf")
    cli("diff", tmp_path / "mean.gguf", tmp_path / "expected.gguf")
    assert gguf.GGUFReader(tmp_path / "mean.gguf").fields["general.file_type"].contents() == 0
    cli("average", base, tuned, "--output", tmp_path / "small.gguf", "--quantize", "Q8_0")
    exact, found = (ask(tmp_path / f, tokens=[5, 80]).logits for f in ("mean.gguf", "small.gguf"))
    assert (found - exact).norm() < 0.05 * exact.norm()


def test_scaled_weights_are_decoded_and_the_config_says_so(cli, models, tmp_path):
    cli("convert", models[0], tmp_path / "fp8", "--quantize", "fp8")
    cli("average", tmp_path / "fp8", models[1], "--output", tmp_path / "mean")
    cli("average", *models, "--output", tmp_path / "exact")
    cli("diff", tmp_path / "mean", tmp_path / "exact", "--atol", "0.05")
    assert "quantization_config" not in json.loads((tmp_path / "mean/config.json").read_text())
