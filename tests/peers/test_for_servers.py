"""The compressed-tensors folders that we write, as that library and transformers read them."""

import json

import pytest
import torch
import transformers
from compressed_tensors.utils.match import is_match
from safetensors.torch import load_file, save_file

import loadstone
from family_models import MODELS, assert_within, results_of, save_random
from llama_cpp_support import save_model
from scheme_support import (
    FP8_TENSOR,
    MODEL,
    WRITERS,
    by_compressed_tensors,
    edit_tensors,
    fused_with,
    preset,
    projections,
    save_quantized,
)
from small_family_models import small

pytestmark = pytest.mark.filterwarnings("ignore")

PRESETS = {"fp8": "FP8_DYNAMIC", "fp8-block": "FP8_BLOCK", "nvfp4": "NVFP4A16", "w4a16": "W4A16"}


def decompressed(folder, auto_class=transformers.AutoModelForCausalLM, dtype="auto"):
    model, report = auto_class.from_pretrained(
        folder,
        dtype=dtype,
        quantization_config=transformers.CompressedTensorsConfig(dequantize=True),
        attn_implementation="eager",
        output_loading_info=True,
    )
    assert not any(report.values()), report
    return model


def save_in(folder, dtype):
    model = save_model(folder, MODEL | {"dtype": str(dtype).removeprefix("torch.")}).to(dtype)
    edit_tensors(folder, lambda tensors: tensors.update(model.state_dict()))
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", PRESETS)
def test_it_loses_no_more_than_the_librarys_own_rounding(cli, tmp_path, kind, dtype):
    source, ours = tmp_path / "source", tmp_path / "ours"
    model = save_in(source, dtype)
    original = {name: each.double() for name, each in model.state_dict().items()}
    assert kind in cli("convert", source, ours, "--quantize", kind).stdout
    by_compressed_tensors(source, model, {PRESETS[kind]: ["Linear"]})

    def error_of(folder):
        state = decompressed(folder).state_dict()
        return sum((state[name] - values).square().sum() for name, values in original.items())

    assert 0 < error_of(ours) <= error_of(source) * (1 + 1e-6)
    found, expected = (load_file(folder / "model.safetensors") for folder in (ours, source))
    assert {name: (each.dtype, each.shape) for name, each in found.items()} == {
        name: (each.dtype, each.shape) for name, each in expected.items()
    }
    ours_said, theirs_said = (
        transformers.CompressedTensorsConfig.from_dict(
            json.loads((folder / "config.json").read_text())["quantization_config"]
        ).quantization_config.config_groups.popitem()[1]
        for folder in (ours, source)
    )
    assert ours_said == theirs_said


@pytest.mark.parametrize("kind", PRESETS)
def test_transformers_runs_it_as_it_is_stored(cli, tmp_path, kind):
    original = save_in(tmp_path / "source", torch.bfloat16)
    cli("convert", tmp_path / "source", tmp_path / "ours", "--quantize", kind)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "ours")
    found, expected = (results_of(each, tmp_path).float() for each in (model, original))
    assert (found - expected).std() < (0.2 if kind.startswith("fp8") else 0.5) * expected.std()


@pytest.mark.parametrize("kind", PRESETS)
def test_any_part_of_a_large_weight_is_the_same(kind):
    weight = torch.randn(1100, 2176) * torch.logspace(-4, 2, 1100)[:, None]
    weight[7] = 0
    view = loadstone.open({"l.weight": weight}).quantize(kind)
    whole = view.load(framework="torch")
    for name, tensor in whole.items():
        if tensor.dim() == 2:
            part = (slice(1, None, 3), slice(0, None, 5))
            found = view.slice(name, part).load(name, framework="torch")
            assert torch.equal(found.float(), tensor[part].float()), name
    values = view.dequantize().load(framework="torch")["l.weight"]
    assert (values - weight).norm() < (0.03 if kind.startswith("fp8") else 0.13) * weight.norm()
    assert not values[7].any() and (whole["l.weight_scale"].float() > 0).all()


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("kind", PRESETS)
def test_nan_and_inf_are_errors(kind, bad):
    weight = torch.ones(130, 256)
    weight[129, 200] = bad
    view = loadstone.open({"l.weight": weight}).quantize(kind)
    for name in view:
        if not name.endswith("_shape"):
            with pytest.raises(ValueError, match=r"l\.weight.*NaN or Inf"):
                view.load(name)


def test_layers_that_servers_fuse_share_a_global_scale(cli, tmp_path):
    modules = projections(save_in(tmp_path / "source", torch.bfloat16))
    cli("convert", tmp_path / "source", tmp_path / "ours", "--quantize", "nvfp4")
    found = load_file(tmp_path / "ours/model.safetensors")
    for name, module in modules.items():
        largest = max(each.weight.abs().max() for each in fused_with(name, modules) or [module])
        assert found[f"{name}.weight_global_scale"] == torch.tensor(448 * 6) / largest.float()


@pytest.mark.parametrize("kind", ["fp8", "w4a16"])
@pytest.mark.parametrize("name", [name for name in MODELS if "n_embd" not in MODELS[name].settings])
def test_every_family_loads_with_the_values_that_were_written(cli, tmp_path, name, kind):
    row, source, ours = small(name), tmp_path / "source", tmp_path / "ours"
    save_random(source, row)
    flags = ["--quantize", kind, "--no-sync"] + ["--group-size", 32] * (kind == "w4a16")
    cli("convert", source, ours, *flags)
    quantized = [info.name for info in loadstone.open(ours).infos() if info.quantization]
    kept = ("lm_head", "embed", "vision", "visual", "router", ".gate.", "projector", "score")
    assert quantized and not [each for each in quantized if any(part in each for part in kept)]

    cli("convert", ours, tmp_path / "plain", "--dequantize", "--no-sync")
    expected = row.auto_class.from_pretrained(tmp_path / "plain", attn_implementation="eager")
    found = decompressed(ours, row.auto_class)
    assert_within(results_of(found, source), results_of(expected, source), 0.001)


def test_what_a_runtime_will_not_load_is_said(cli, tmp_path):
    def said(row, *flags):
        save_random(tmp_path / "source", row)
        return cli("convert", tmp_path / "source", tmp_path / "out", "--force", *flags).stderr

    assert "experts in stacks" in said(small("gpt_oss"), "--quantize", "fp8")
    assert "transformers 5 fuses experts" in said(small("qwen3_moe"), "--quantize", "nvfp4")
    assert "outputs divide by 128" in said(small("llama"), "--quantize", "fp8-block")
    assert "quantised alike" in said(small("llama"), "--quantize", "fp8", "--keep", "*.k_proj.*")
    assert "nothing is quantised" in said(small("gpt2"), "--quantize", "fp8")


def test_a_weight_that_has_the_type_is_copied_and_one_of_another_is_not_kept(cli, tmp_path):
    save_in(tmp_path / "source", torch.bfloat16)
    cli("convert", tmp_path / "source", tmp_path / "a", "--quantize", "w4a16")
    assert cli("convert", tmp_path / "a", tmp_path / "b", "--quantize", "w4a16").stderr == ""
    cli("diff", tmp_path / "a", tmp_path / "b")
    flags = ["--quantize", "fp8", "--keep", "*.mlp.*"]
    assert (
        "no config describes"
        in cli("convert", tmp_path / "a", tmp_path / "c", *flags, status=1).stderr
    )


def test_what_is_ignored_is_what_is_plain_in_any_model(cli, tmp_path):
    linear = ["h.0.attn.qkv", "h.0.mlp.c_fc"]
    plain = ["visual.blocks.0.qkv", "h.0.mlp.shared_expert_gate", "h.0.mlp.router.classifier"]
    tensors = {f"{module}.weight": torch.ones(4, 4) for module in linear + plain}
    save_file(tensors | {"h.0.attn.bias": torch.ones(1, 1, 4, 4)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"model_type": "unheard_of"}')
    cli("convert", tmp_path, tmp_path / "out", "--quantize", "fp8")
    stored = load_file(tmp_path / "out/model.safetensors")
    config = json.loads((tmp_path / "out/config.json").read_text())["quantization_config"]
    for module in linear + plain:
        for name in (module, f"model.{module}"):
            assert is_match(name, torch.nn.Linear(1, 1), config["ignore"]) == (module in plain), (
                name
            )
        assert (f"{module}.weight_scale" in stored) == (module in linear)


def test_a_gptq_model_leaves_nothing_of_gptq_behind(cli, tmp_path):
    def as_autogptq_has_it(tensors):
        for name, tensor in list(tensors.items()):
            tensors[name] = tensor.half() if tensor.is_floating_point() else tensor
            if name.endswith(".qweight"):
                tensors[name.replace("qweight", "bias")] = torch.zeros(tensor.shape[1]).half()

    saved = save_quantized(tmp_path / "gptq", WRITERS["gptq"])
    edit_tensors(saved.folder, as_autogptq_has_it)
    flags = ["--quantize", "fp8", "--keep", "*down_proj.weight"]
    said = cli("convert", saved.folder, tmp_path / "out", *flags).stderr
    assert "14 biases" in said and "matches no tensor" not in said
    stored = load_file(tmp_path / "out/model.safetensors")
    assert stored["model.layers.0.mlp.down_proj.weight"].dtype == torch.float16
    assert not [name for name in stored if name.endswith("bias")]


def test_a_quantised_cache_stays_with_weights_that_are_copied(cli, tmp_path):
    saved = save_quantized(tmp_path / "source", preset("FP8_DYNAMIC", kv_cache_scheme=FP8_TENSOR))
    for kind, stays in (("fp8", True), ("w4a16", False)):
        cli("convert", saved.folder, tmp_path / kind, "--quantize", kind)
        config = json.loads((tmp_path / kind / "config.json").read_text())["quantization_config"]
        assert bool(config["kv_cache_scheme"]) == stays
        assert ("model.layers.0.self_attn.k_scale" in loadstone.open(tmp_path / kind)) == stays
