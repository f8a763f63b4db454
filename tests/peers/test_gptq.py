"""GPTQ's weights, as auto-round's layers pack them and compute with them."""

import json

import pytest
import torch
import transformers
from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp
from safetensors.torch import load_file, save_file

import loadstone
from llama_cpp_support import QWEN3, ask, needs_llama_cpp, save_byte_level, save_model

pytestmark = pytest.mark.filterwarnings("ignore:To copy construct")  # From the packing of 3 bits.

LAYERS = {"gptq": qlinear_torch_zp.QuantLinear, "gptq_v2": qlinear_torch.QuantLinear}
MODEL = QWEN3 | {"hidden_size": 64}
PROMPT = [5, 17, 3, 60, 41, 8, 8, 29]


def packed(outputs, inputs, bits=4, group=32, version="gptq", reorders=False):
    """A layer's tensors, and the weight that its own forward pass applies.

    That pass fails for a layer that has more outputs than inputs.
    """
    torch.manual_seed(outputs * inputs)
    layer = LAYERS[version](bits, group, inputs, outputs, bias=False, g_idx=True)
    layer.device = "cpu"  # Version 2's `pack` reads it, and nothing sets it.
    groups = layer.scales.shape[0]
    scales = ((torch.rand(outputs, groups) + 0.5) / 2**bits / inputs**0.5 * 3).half().float()
    zeros = torch.randint(1, 2**bits, (outputs, groups))
    layer.pack(torch.nn.Linear(inputs, outputs, bias=False), scales, zeros, device="cpu")
    layer.qweight.random_(-(2**31), 2**31)  # So that every code occurs.
    if reorders:
        layer.g_idx = layer.g_idx[torch.randperm(inputs)]
    tensors = {name: tensor.contiguous().clone() for name, tensor in layer.state_dict().items()}
    layer.scales = layer.scales.float()
    return tensors, layer(torch.eye(inputs)).T.contiguous()


def settings_of(bits=4, group=32, version="gptq", **others):
    usual = {"quant_method": "gptq", "bits": bits, "group_size": group}
    return usual | {"checkpoint_format": version} | others


def save_layer(folder, tensors, settings):
    save_file({f"l.{name}": each for name, each in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return loadstone.open(folder)


@pytest.mark.parametrize("reorders", [False, True], ids=["in-order", "act-order"])
@pytest.mark.parametrize(("inputs", "group"), [(256, 32), (192, 128), (128, -1)])
@pytest.mark.parametrize("version", LAYERS)
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_values_are_those_of_the_layer(tmp_path, bits, version, inputs, group, reorders):
    tensors, expected = packed(96, inputs, bits, group, version, reorders)
    model = save_layer(tmp_path, tensors, settings_of(bits, group, version))
    scaling = model.scaling("l.qweight")
    assert (scaling.mode, scaling.bits, scaling.shape) == (version, bits, (96, inputs))
    assert scaling.block == (1, inputs if group == -1 else group)
    decoded = model.dequantize().load(framework="torch")
    assert list(decoded) == ["l.weight"]
    assert torch.equal(decoded["l.weight"], expected)


def test_a_large_weight_in_any_part_and_dtype(tmp_path):
    tensors, expected = packed(1056, 2048, bits=3, group=128, reorders=True)
    model = save_layer(tmp_path, tensors, settings_of(3, 128))
    half = model.load(framework="torch", dtype="float16")["l.weight"]
    assert torch.equal(half, expected.half())
    part = model.dequantize().slice("l.weight", (slice(3, 1000, 7), slice(5, 2000, 33)))
    assert torch.equal(part.load(framework="torch")["l.weight"], expected[3:1000:7, 5:2000:33])


def test_a_zero_point_of_version_1_wraps_around(tmp_path):
    """GPTQModel stores a zero point of 0 as the largest code."""
    tensors, _ = packed(32, 32, version="gptq_v2")
    layer = LAYERS["gptq_v2"](4, 32, 32, 32, bias=False, g_idx=True)
    layer.load_state_dict(tensors | {"qzeros": torch.zeros_like(tensors["qzeros"])})
    layer.scales = layer.scales.float()
    tensors["qzeros"].fill_(-1)
    decoded = save_layer(tmp_path, tensors, settings_of()).dequantize().load(framework="torch")
    assert torch.equal(decoded["l.weight"], layer(torch.eye(32)).T)


@pytest.mark.parametrize(
    ("changed", "settings", "said"),
    [
        ({}, None, "needs a config.json"),
        ({}, settings_of(quant_method="awq"), "needs a config.json"),
        ({}, settings_of(version="marlin"), "checkpoint_format.*marlin"),
        ({}, settings_of(is_marlin_format=True), "is_marlin_format"),
        ({"g_idx": torch.full((64,), 2, dtype=torch.int32)}, settings_of(), "names group 2"),
        ({"g_idx": torch.full((64,), -1, dtype=torch.int32)}, settings_of(), "names group -1"),
        ({"g_idx": torch.zeros(96, dtype=torch.int32)}, settings_of(), "group indices"),
        ({"scales": torch.ones(2, 31)}, settings_of(), "scales"),
        ({"qzeros": torch.ones(1, 4, dtype=torch.int32)}, settings_of(), "zero points"),
    ],
)
def test_what_cannot_be_told_is_refused(tmp_path, changed, settings, said):
    model = save_layer(tmp_path, packed(32, 64)[0] | changed, settings)
    with pytest.raises(ValueError, match=said) as caught:
        model.dequantize().load()
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize("in_config", [None, {"quant_method": "gptq"}])
def test_autogptqs_own_file_gives_the_version_and_goes_with_the_codes(cli, tmp_path, in_config):
    tensors, expected = packed(32, 64, version="gptq_v2")
    (tmp_path / "quantize_config.json").write_text('{"bits": 4, "checkpoint_format": "gptq_v2"}')
    save_layer(tmp_path, tensors, in_config)
    cli("convert", tmp_path, tmp_path / "copy")
    assert (tmp_path / "copy/quantize_config.json").exists()
    said = cli("convert", tmp_path / "copy", tmp_path / "plain", "--dtype", "F32").stderr
    assert "not copied: " in said and not (tmp_path / "plain/quantize_config.json").exists()
    assert torch.equal(load_file(tmp_path / "plain/model.safetensors")["l.weight"], expected)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "gptq"


@pytest.fixture
def expected(folder):
    """Leaves a GPTQ model in the folder, and gives the logits of its values."""
    model = save_model(folder, MODEL)
    save_byte_level(folder)
    state = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    for name, module in model.named_modules():
        if name.endswith("_proj"):
            tensors, module.weight.data = packed(*module.weight.shape, reorders=True)
            del state[f"{name}.weight"]
            state |= {f"{name}.{part}": tensor for part, tensor in tensors.items()}
    save_file(state, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(MODEL | {"quantization_config": settings_of()}))
    with torch.no_grad():
        return model(torch.tensor([PROMPT])).logits[0]


def test_transformers_runs_the_decoded_folder(cli, folder, expected, tmp_path):
    cli("convert", folder, tmp_path / "plain", "--dequantize", "--dtype", "F32")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "plain")
    with torch.no_grad():
        torch.testing.assert_close(model(torch.tensor([PROMPT])).logits[0], expected)


@needs_llama_cpp
def test_llama_cpp_runs_it(cli, folder, expected, tmp_path):
    cli("convert", folder, tmp_path / "model.gguf", "--dtype", "F32")
    logits = ask(tmp_path / "model.gguf", tokens=PROMPT).logits
    torch.testing.assert_close(logits, expected, atol=2e-4, rtol=0)


@pytest.mark.usefixtures("expected")
def test_a_model_is_bound_as_it_is_stored_or_decoded(folder):
    stored = load_file(folder / "model.safetensors")
    module = loadstone.load_model(folder, framework="torch").at("up_proj", 1)
    assert torch.equal(module.weight, stored[f"{module.name}.qweight"])
    assert sorted(module.other_scales) == ["g_idx", "qzeros"]
    decoded = loadstone.load_model(folder, framework="torch", dtype="float32").at("up_proj", 1)
    assert torch.equal(decoded.weight, packed(64, 64, reorders=True)[1])


@pytest.mark.usefixtures("expected")
def test_a_partly_decoded_folder_is_not_written(assert_refused, folder, tmp_path):
    arguments = ["convert", folder, tmp_path / "part", "--dequantize", "--keep", "*.q_proj.*"]
    assert_refused(arguments, "only some of its GPTQ weights")


@needs_llama_cpp
def test_autogptqs_biases_are_left_out_only_if_they_are_zeros(cli, folder, expected, tmp_path):
    state = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    for name in [name for name in state if name.endswith(".qweight")]:
        state[name.replace("qweight", "bias")] = torch.zeros(state[name].shape[1]).half()
    save_file(state, folder / "model.safetensors")
    assert "14 biases" in cli("convert", folder, tmp_path / "a.gguf", "--dtype", "F32").stderr
    logits = ask(tmp_path / "a.gguf", tokens=PROMPT).logits
    torch.testing.assert_close(logits, expected, atol=2e-4, rtol=0)
    with pytest.warns(loadstone.CheckpointWarning, match="14 biases"):
        assert loadstone.load_model(folder).at("q_proj", 0).bias is None

    state["model.layers.1.mlp.up_proj.bias"][3] = 1
    save_file(state, folder / "model.safetensors")
    with pytest.raises(ValueError, match=r"layers\.1\.mlp\.up_proj\.bias"):
        loadstone.open(folder).dequantize().to_gguf()
