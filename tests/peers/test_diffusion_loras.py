"""LoRAs in one file, in each tool's spelling, against diffusers' own `fuse_lora`."""

import copy
import re

import diffusers
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

import tiny_pipelines
from peft_support import randomize_trainable

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

TARGETS = {
    "unet": ["to_q", "to_k", "to_out.0", "net.2", "conv1", "conv_shortcut", "proj_in"],
    "transformer": ["to_q", "add_v_proj", "to_out.0", "proj_mlp", "norm1.linear"],
    "text_encoder": ["fc1", "fc2"],  # In kohya's spelling, diffusers drops its attention.
}
ALPHA = 6


def factors_of(pipeline, parts, targets=TARGETS, **options):
    """By part, the state of a random adapter, as diffusers' training scripts take it."""
    factors, configs = {}, {}
    for name in parts:
        config = peft.LoraConfig(r=4, lora_alpha=ALPHA, target_modules=targets[name], **options)
        part = copy.deepcopy(getattr(pipeline, name)).requires_grad_(False)
        part.add_adapter(config)
        randomize_trainable(part)
        factors[name], configs[name] = peft.get_peft_model_state_dict(part), config.to_dict()
    return factors, configs


def as_diffusers(pipeline, file, parts, has_config=True, **options):
    # diffusers knows its own spelling of a text encoder's factors by those of the attention.
    targets = TARGETS | {"text_encoder": ["q_proj", "out_proj", "fc1"]}
    factors, configs = factors_of(pipeline, parts, targets, **options)
    layers = {f"{name}_lora_layers": factors[name] for name in parts}
    if has_config:
        layers |= {f"{name}_lora_adapter_metadata": configs[name] for name in parts}
    pipeline.save_lora_weights(file.parent, weight_name=file.name, **layers)


def respelled(factors, spell_module):
    tensors = {}
    for part, state in factors.items():
        for name, tensor in state.items():
            module, factor = re.fullmatch(r"(.*)\.lora_([AB])\.weight", name).groups()
            module = spell_module(part, module)
            tensors[f"{module}.lora_{'down' if factor == 'A' else 'up'}.weight"] = tensor
            tensors[f"{module}.alpha"] = torch.tensor(float(ALPHA))
    return tensors


def in_kohyas_spelling(part, module):
    prefix = "lora_unet_" if part != "text_encoder" else "lora_te_text_model_"
    return prefix + module.removeprefix("text_model.").replace(".", "_")


def fused_by_diffusers(pipeline, file, scale=1.0):
    pipeline.load_lora_weights(file.parent, weight_name=file.name)
    pipeline.fuse_lora(lora_scale=scale)
    pipeline.unload_lora_weights()
    return tiny_pipelines.models_of(pipeline)


def assert_same_models(found, expected):
    for name, model in expected.items():
        torch.testing.assert_close(found[name].state_dict(), model.state_dict(), msg=name)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "style.safetensors"


@pytest.mark.parametrize(
    ("make", "parts", "options"),
    [
        (tiny_pipelines.stable_diffusion, ["unet", "text_encoder"], {}),
        (tiny_pipelines.stable_diffusion, ["unet"], {"has_config": False}),
        (tiny_pipelines.stable_diffusion, ["unet"], {"use_dora": True}),
        (tiny_pipelines.flux, ["transformer"], {"alpha_pattern": {"to_q": 1}}),
    ],
    ids=["unet", "no-alpha", "dora", "transformer"],
)
def test_diffusers_spelling(cli, tmp_path, file, make, parts, options):
    pipeline = make()
    pipeline.save_pretrained(tmp_path / "base")
    as_diffusers(pipeline, file, parts, **options)
    cli("convert", tmp_path / "base", tmp_path / "merged", "--lora", file, "--lora-scale", 0.7)
    merged = diffusers.DiffusionPipeline.from_pretrained(tmp_path / "merged", safety_checker=None)
    assert_same_models(tiny_pipelines.models_of(merged), fused_by_diffusers(pipeline, file, 0.7))


def test_kohyas_spelling(cli, tmp_path, file):
    pipeline = tiny_pipelines.stable_diffusion()
    pipeline.save_pretrained(tmp_path / "base")
    factors, _ = factors_of(pipeline, ["unet", "text_encoder"])
    save_file(respelled(factors, in_kohyas_spelling), file)
    assert cli("convert", tmp_path / "base", tmp_path / "merged", "--lora", file).stderr == ""
    merged = diffusers.DiffusionPipeline.from_pretrained(tmp_path / "merged", safety_checker=None)
    assert_same_models(tiny_pipelines.models_of(merged), fused_by_diffusers(pipeline, file))


@pytest.mark.parametrize("prefix", ["", "model.diffusion_model."])
def test_comfyuis_spelling(cli, tmp_path, file, prefix):
    """diffusers reads the same factors in kohya's spelling, and the differences are plain sums."""
    pipeline = tiny_pipelines.stable_diffusion()
    base, merged = tmp_path / "base.safetensors", tmp_path / "merged.safetensors"
    save_file({prefix + name: t for name, t in pipeline.unet.state_dict().items()}, base)
    factors, _ = factors_of(pipeline, ["unet"])
    in_kohyas = respelled(factors, in_kohyas_spelling)
    save_file(in_kohyas, tmp_path / "kohya.safetensors")
    expected = fused_by_diffusers(pipeline, tmp_path / "kohya.safetensors", 0.5)[
        "unet"
    ].state_dict()
    names = respelled(factors, lambda _, module: f"diffusion_model.{module}")
    tensors = dict(zip(names, in_kohyas.values(), strict=True))
    for name, suffix in [("conv_out.weight", "diff"), ("conv_out.bias", "diff_b")]:
        tensors[f"diffusion_model.conv_out.{suffix}"] = difference = torch.randn_like(
            expected[name]
        )
        expected[name] += 0.5 * difference
    save_file(tensors, file)
    cli("convert", base, merged, "--lora", file, "--lora-scale", 0.5)
    torch.testing.assert_close(load_file(merged), {prefix + k: v for k, v in expected.items()})


@pytest.mark.parametrize(
    ("module", "suffixes", "said"),
    [
        (
            "lora_unet_input_blocks_1_1_proj_in",
            ["lora_down.weight", "lora_up.weight"],
            "kohya's spelling of the modules of Stability's original UNet, and the checkpoint has "
            "those of diffusers' UNet",
        ),
        (
            "diffusion_model.double_blocks.0.img_attn.qkv",
            ["lora_A.weight", "lora_B.weight"],
            "ComfyUI's spelling of the modules of Black Forest Labs' original Flux",
        ),
        (
            "lora_te_text_model_encoder_layers_0_mlp_fc1",
            ["lora_down.weight", "lora_up.weight"],
            "a text encoder; merge it into the whole pipeline",
        ),
        ("lora_unet_conv_in", ["hada_w1_a", "hada_w1_b"], "LoHa"),
        ("lora_unet_conv_in", ["lora_down.weight"], "its matrix B is missing"),
    ],
    ids=["original-unet", "flux", "text-encoder", "loha", "half"],
)
def test_a_key_that_matches_nothing_names_its_layout(cli, tmp_path, file, module, suffixes, said):
    tiny_pipelines.stable_diffusion().unet.save_pretrained(tmp_path / "unet")
    save_file({f"{module}.{suffix}": torch.ones(4, 4) for suffix in suffixes}, file)
    result = cli("convert", tmp_path / "unet", tmp_path / "merged", "--lora", file, status=1)
    assert module in result.stderr
    assert said in result.stderr
