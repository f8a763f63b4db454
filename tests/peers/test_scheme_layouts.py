"""Single weights in each scheme: odd shapes, older spellings and what must be refused."""

import json
import re

import bitsandbytes as bnb
import pytest
import torch
import transformers
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.entrypoints.convert.converters.autoawq import AutoAWQConverter
from compressed_tensors.quantization import QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import loadstone
from family_models import MODELS, assert_within, load_back, results_of, save_random
from peft_support import trained
from scheme_support import (
    WRITERS,
    as_bytes,
    assert_refused_as,
    block_extremes,
    decoded,
    edit_config,
    edit_tensors,
    integers,
    logits_of,
    noise,
    opened,
    save_quantized,
)
from small_family_models import small

pytestmark = pytest.mark.filterwarnings("ignore")


# compressed-tensors.


def packed_integers(shape, bits, **weights):
    """A layer's tensors, its config, and its values."""
    group = integers(bits, **weights)
    scheme, weight = QuantizationScheme(**group), noise(*shape)
    scales, zeros = calculate_qparams(*block_extremes(weight, scheme.weights), scheme.weights)
    compressor = BaseCompressor.get_value_from_registry("pack-quantized")
    plain = {"weight": weight, "weight_scale": scales, "weight_zero_point": zeros}
    parts = compressor.compress(plain, scheme)
    settings = {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}
    return parts, settings, compressor.decompress(parts, scheme)["weight"]


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    ("shape", "weights"),
    [
        ((37, 120), {"group_size": 24}),
        ((5, 101), {"strategy": "channel"}),
        ((3, 5), {"strategy": "tensor"}),
        ((1100, 1024), {"group_size": 128}),
    ],
)
@pytest.mark.parametrize("bits", range(1, 9))
def test_packed_integers_of_any_width_and_shape(tmp_path, bits, shape, weights, symmetric):
    parts, settings, expected = packed_integers(shape, bits, symmetric=symmetric, **weights)
    assert torch.equal(decoded(opened(tmp_path, parts, settings))["l.weight"], expected)


def test_activation_order_is_that_of_gptq(tmp_path):
    """Older versions stored `weight_g_idx`. The library decodes the inputs in sorted order."""
    parts, settings, in_order = packed_integers((16, 128), 8, group_size=32)
    order = torch.randperm(128)
    codes = parts["weight_packed"].view(torch.uint8)[:, order].contiguous().view(torch.int32)
    parts |= {"weight_packed": codes, "weight_g_idx": (order // 32).int()}
    settings["config_groups"]["group_0"]["weights"]["actorder"] = "group"
    model = opened(tmp_path, parts, settings)
    assert torch.equal(decoded(model)["l.weight"], in_order[:, order])
    right = model.shard(1, 2, {"l.weight_packed": 1})
    assert torch.equal(decoded(right)["l.weight"], in_order[:, order[64:]])
    assert_refused_as(opened(tmp_path, parts | {"weight_g_idx": None}), "without group indices")


HADAMARD = {
    "config_groups": {"u": {"apply": [{"location": "weight_input"}, {"location": "input"}]}}
}


@pytest.mark.parametrize(
    ("changed", "settings", "weights", "said"),
    [
        ({"weight_shape": torch.tensor([16, 2**62])}, {}, {}, "do not tell how many bits"),
        ({"weight_shape": torch.tensor([16, -128])}, {}, {}, "weight_shape is"),
        ({"weight_shape": torch.tensor([17, 128])}, {}, {}, "weight_shape is"),
        ({"weight_shape": torch.tensor([16, 128, 1])}, {}, {}, "weight_shape do not fit"),
        ({"weight_shape": None}, {}, {}, "no weight_shape"),
        ({"weight_scale": torch.ones(16, 3)}, {}, {}, "size of a block"),
        ({"weight_zero_point": torch.ones(1, 4).int()}, {}, {}, "zero points do not fit"),
        ({"weight_codebook": torch.ones(4)}, {}, {}, "further part"),
        ({}, {}, {"num_bits": 8}, "none of the config_groups"),
        ({}, {}, {"group_size": 64}, "none of the config_groups"),
        ({}, {}, {"symmetric": False}, "without zero points"),
        ({}, {"transform_config": HADAMARD}, {}, "transforms its activations"),
    ],
)
def test_compressed_tensors_that_do_not_add_up(tmp_path, changed, settings, weights, said):
    parts, usual, _ = packed_integers((16, 128), 4, group_size=32)
    usual["config_groups"]["group_0"]["weights"] |= weights
    assert_refused_as(opened(tmp_path, parts | changed, usual | settings), said)


def test_a_lone_shard_is_not_decoded_without_the_zero_points_of_another(tmp_path):
    parts, _, expected = packed_integers((16, 128), 4, group_size=32, symmetric=False)
    files = [tmp_path / f"model-0000{i}-of-00002.safetensors" for i in (1, 2)]
    places = {f"l.{name}": files[name == "weight_zero_point"] for name in parts}
    for file in files:
        save_file({name: parts[name[2:]] for name in places if places[name] == file}, file)
    index = {"weight_map": {name: file.name for name, file in places.items()}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ValueError, match="other parts are not there"):
        decoded(loadstone.open(files[0]))
    assert torch.equal(decoded(loadstone.open(files))["l.weight"], expected)


# bitsandbytes.


def four_bits(shape, **options):
    codes, state = bnb.functional.quantize_4bit(noise(*shape), **options)
    parts = {f"weight.{name}": each for name, each in state.as_dict(packed=True).items()}
    return parts | {"weight": codes}, bnb.functional.dequantize_4bit(codes, state)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize(
    ("shape", "block"), [((37, 101), 64), ((8, 96), 128), ((4, 3, 64), 32), ((1100, 1024), 64)]
)
def test_blocks_of_4_bits_run_through_the_rows(tmp_path, shape, block, kind, nested):
    parts, expected = four_bits(shape, blocksize=block, quant_type=kind, compress_statistics=nested)
    assert torch.equal(decoded(opened(tmp_path, parts))["l.weight"], expected.view(shape))


@pytest.mark.parametrize(
    ("state", "changed", "said"),
    [
        ({"shape": [2**31, 2**31]}, {}, "too large"),
        ({"shape": [8, 64]}, {}, r"shape is \[8,64\], and the weight is"),
        ({"shape": [-8, -128]}, {}, "shape"),
        ({"blocksize": 0}, {}, "blocksize"),
        ({"blocksize": 128}, {}, "absmax do not fit"),
        ({"quant_type": "af4"}, {}, "only nf4 and fp4"),
        ({"nested_offset": None}, {}, "nested_offset"),
        ({"padding": "x" * 2000}, {}, "settings do not fit"),
        ({}, {"weight.nested_absmax": None}, "no nested_absmax"),
        ({}, {"weight.quant_map": torch.ones(15)}, "quant_map do not fit"),
        ({}, {"weight.quant_state.bitsandbytes__nf4": as_bytes([1])[:-1]}, "quant_state"),
        ({}, {"weight.quant_state.bitsandbytes__nf4": None}, "no quant_state"),
    ],
)
def test_a_quant_state_that_does_not_add_up(tmp_path, state, changed, said):
    parts, _ = four_bits((8, 128), quant_type="nf4", compress_statistics=True)
    name = "weight.quant_state.bitsandbytes__nf4"
    parts[name] = as_bytes(json.loads(bytes(parts[name].tolist())) | state)
    assert_refused_as(opened(tmp_path, parts | changed), said)


def test_8_bits_in_a_kernels_order_are_refused(tmp_path):
    codes, scales, _ = bnb.functional.int8_vectorwise_quant(noise(8, 32).half())
    parts = {"weight": codes, "SCB": scales, "weight_format": torch.tensor(2, dtype=torch.uint8)}
    assert_refused_as(opened(tmp_path, parts), "one GPU kernel")


def test_gpt2s_conv1d_gets_its_shape_back(cli, tmp_path):
    save_random(tmp_path / "plain", small("gpt2", n_embd=192))
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "plain",
        quantization_config=transformers.BitsAndBytesConfig(load_in_4bit=True),
        device_map="cpu",
    )
    model.save_pretrained(tmp_path / "bnb")
    cli("convert", tmp_path / "bnb", tmp_path / "back", "--dequantize")
    back = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "back")
    assert_within(logits_of(back), logits_of(model), 0.05)  # The library multiplies in BF16.
    state = {name: torch.zeros_like(each) for name, each in back.state_dict().items()}
    loadstone.load_into(tmp_path / "bnb", state)
    torch.testing.assert_close(state, dict(back.state_dict()), rtol=0, atol=0)
    bound = loadstone.load_model(tmp_path / "bnb", framework="torch", dtype="float32")
    assert torch.equal(bound.at("o_proj", 0).weight, back.transformer.h[0].attn.c_proj.weight.T)


@pytest.mark.parametrize("name", ["bnb-nf4-nested", "ct-w4a16", "torchao-int8"])
def test_a_folder_that_is_decoded_in_part_loads(cli, tmp_path, name):
    saved = save_quantized(tmp_path / "model", WRITERS[name])
    cli("convert", saved.folder, tmp_path / "part", "--dequantize", "--keep", "*.mlp.*")
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "part", device_map="cpu", output_loading_info=True
    )
    assert not any(report.values()), report
    assert_within(logits_of(model), logits_of(saved.model()), 0.03)


def test_modelopts_own_file_lists_what_is_decoded(cli, tmp_path):
    saved = save_quantized(tmp_path / "model", WRITERS["modelopt-fp8"])
    edit_config(saved.folder, quantization_config=None)  # As older versions leave it.
    cli("convert", saved.folder, tmp_path / "part", "--dequantize", "--keep", "*.mlp.*")
    settings = json.loads((tmp_path / "part/hf_quant_config.json").read_text())["quantization"]
    assert "model.layers.1.self_attn.o_proj" in settings["exclude_modules"]
    said = cli("convert", tmp_path / "part", tmp_path / "all", "--dequantize").stderr
    assert "_scale" in said and "hf_quant_config.json" in said
    assert sorted(load_file(tmp_path / "all/model.safetensors")) == sorted(saved.values)


def test_modelopts_input_factors_are_folded_into_the_weight(tmp_path):
    saved = save_quantized(tmp_path, WRITERS["modelopt-nvfp4"])
    module, factors = "model.layers.0.mlp.down_proj", noise(384).abs()
    edit_tensors(tmp_path, lambda tensors: tensors.update({f"{module}.pre_quant_scale": factors}))
    expected = saved.values[f"{module}.weight"] * factors
    assert torch.equal(decoded(loadstone.open(tmp_path))[f"{module}.weight"], expected)
    right = loadstone.open(tmp_path).shard(1, 2)
    assert torch.equal(decoded(right)[f"{module}.weight"], expected[:, 192:])


# AWQ and GPTQ.

AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"}


def awq_parts(outputs=24, inputs=96):
    def words(rows):
        return torch.randint(-(2**31), 2**31, (rows, outputs // 8)).int()

    return {
        "qweight": words(inputs),
        "qzeros": words(inputs // 32),
        "scales": noise(inputs // 32, outputs),
    }


@pytest.mark.parametrize("shape", [(24, 96), (1096, 1056)])
def test_awq_agrees_with_a_second_reader(tmp_path, shape):
    parts = awq_parts(*shape)
    unpacked = AutoAWQConverter.unpack_awq(parts["qweight"], parts["qzeros"], 4)
    codes, zeros = (each & 15 for each in AutoAWQConverter.reverse_awq_order(*unpacked, 4))
    expected = (codes - zeros.repeat_interleave(32, 0)) * parts["scales"].repeat_interleave(32, 0)
    own_file = {"w_bit": 4, "q_group_size": 32, "version": "GEMM"}
    (tmp_path / "quant_config.json").write_text(json.dumps(own_file))
    assert torch.equal(decoded(opened(tmp_path, parts))["l.weight"], expected.T)


def test_a_broken_file_of_settings_is_named(tmp_path):
    (tmp_path / "quant_config.json").write_text('{"w_bit": 4,}')
    assert_refused_as(opened(tmp_path, awq_parts()), r"quant_config\.json")


def test_awqs_scaled_activation_is_folded_into_the_next_layer(tmp_path):
    """The config is nested as InternVL's is."""
    (tmp_path / "config.json").write_text(json.dumps({"llm_config": {"quantization_config": AWQ}}))
    parts = {f"dense_4h_to_h.{name}": each for name, each in awq_parts().items()}
    (unfolded,) = decoded(opened(tmp_path, parts)).values()
    divisors = noise(96).abs() + 0.5
    model = opened(tmp_path, parts | {"act.scales": divisors})
    (folded,) = decoded(model).values()
    assert torch.equal(folded, unfolded / divisors)  # AutoAWQ computes act(x) / scales.
    loadstone.save(tmp_path / "plain", model.dequantize())
    assert "quant" not in (tmp_path / "plain/config.json").read_text()


@pytest.mark.parametrize(
    ("changed", "settings", "said"),
    [
        ({}, None, 'quant_method "awq" or "gptq"'),
        ({}, AWQ | {"version": "gemv"}, "gemv.*one GPU kernel"),
        ({}, AWQ | {"version": "marlin"}, "marlin.*one GPU kernel"),
        ({}, AWQ | {"group_size": 128}, "group_size is 128"),
        ({}, AWQ | {"bits": 3}, "only at 4 bits"),
        ({}, AWQ | {"quant_method": "gptq"}, "scales do not fit"),
        ({"qzeros": None}, AWQ, "no qzeros"),
        ({"scales": torch.ones(5, 24)}, AWQ, "scales do not fit"),
    ],
)
def test_awq_that_does_not_add_up(tmp_path, changed, settings, said):
    assert_refused_as(opened(tmp_path, awq_parts() | changed, settings), said)


@pytest.mark.parametrize(
    ("parts", "settings", "said"),
    [
        ({"B": torch.ones(4, 32).int(), "s": torch.ones(1, 16)}, None, "Marlin"),
        (awq_parts(), AWQ | {"version": "gemv"}, "gemv"),
        ({"W_q": torch.ones(4, 32).byte(), "scale": torch.ones(4, 1)}, None, "HQQ"),
    ],
)
def test_no_error_advises_a_flag_that_would_fail_too(cli, tmp_path, parts, settings, said):
    opened(tmp_path, parts, settings)
    for flags in ([], ["--dequantize"], ["--quantize", "Q8_0"], ["--dtype", "F16"]):
        message = cli("convert", tmp_path, tmp_path / "out.gguf", *flags, status=1).stderr
        error = message[message.index("error") :]
        assert said in error and not re.search("(give|--)dequantize|dequantize it", error), error


# gpt-oss.


@pytest.fixture
def gpt_oss(tmp_path):
    """A folder whose experts are in MXFP4, and transformers' model of its values."""
    row = small("gpt_oss", hidden_size=128)
    save_random(tmp_path / "model", row)

    def quantize(tensors):
        for name in [name for name in tensors if ".experts." in name and name.endswith("_proj")]:
            experts, inputs, outputs = tensors.pop(name).shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            tensors[f"{name}_blocks"] = blocks
            tensors[f"{name}_scales"] = torch.randint(120, 123, blocks.shape[:-1]).byte()

    edit_tensors(tmp_path / "model", quantize)
    edit_config(tmp_path / "model", quantization_config={"quant_method": "mxfp4"})
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "model",
        quantization_config=transformers.Mxfp4Config(dequantize=True),
        attn_implementation="eager",
    )
    return tmp_path / "model", model.float()


def test_gpt_oss_decodes_to_the_unquantised_model(cli, gpt_oss, tmp_path):
    folder, model = gpt_oss
    cli("convert", folder, tmp_path / "plain", "--dequantize")
    found = load_back(tmp_path / "plain", MODELS["gpt_oss"]).state_dict()
    for name, values in model.state_dict().items():
        if name.endswith("_proj"):
            assert torch.equal(found[name].view(torch.int32), values.contiguous().view(torch.int32))


def test_gpt_oss_is_cut_for_tensor_parallelism(gpt_oss):
    stored = loadstone.open(gpt_oss[0])
    found, expected = decoded(stored.shard(1, 2)), decoded(stored.dequantize().shard(1, 2))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_gpt_oss_takes_an_adapter_of_its_experts(cli, gpt_oss, tmp_path):
    folder, _ = gpt_oss
    cli("convert", folder, tmp_path / "plain", "--dequantize")
    experts = {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}
    model = trained(load_back(tmp_path / "plain", MODELS["gpt_oss"]), tmp_path / "lora", experts)
    cli("convert", folder, tmp_path / "merged", "--lora", tmp_path / "lora")
    merged = load_back(tmp_path / "merged", MODELS["gpt_oss"])
    assert_within(results_of(merged, folder), results_of(model, folder), 0.001)


def test_openais_own_names_are_not_transposed(tmp_path):
    blocks = torch.randint(256, (3, 40, 5, 16), dtype=torch.uint8)
    scales = torch.randint(100, 140, (3, 40, 5), dtype=torch.uint8)
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).mT
    model = opened(tmp_path, {"blocks": blocks, "scales": scales})
    assert torch.equal(decoded(model)["l"], expected)
    assert_refused_as(opened(tmp_path, {"blocks": blocks, "scales": scales[:2]}), "MXFP4 is U8")
