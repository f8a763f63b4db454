"""What trainers leave behind today, merged, against the adapted model in PEFT."""

import copy
import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import loadstone
from family_models import assert_within, load_back, results_of, save_random
from peft_support import randomize_trainable, trained
from small_family_models import small

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STACKS = {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}


@pytest.fixture
def base(tmp_path):
    return tmp_path / "base"


@pytest.fixture
def adapter(tmp_path):
    return tmp_path / "adapter"


@pytest.fixture
def merged(tmp_path):
    return tmp_path / "merged"


def assert_computes_as(folder, row, adapted):
    assert_within(results_of(load_back(folder, row), None), results_of(adapted, None), 1e-3)


def edit_config(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


# Each model has its own changes to the sizes, and its own options.
EXPERT_CASES = {
    "usual-targets": ("qwen3_moe", {}, {"target_modules": ["gate_proj", "up_proj", "down_proj"]}),
    "router": ("mixtral", {}, {"target_modules": ["w1", "w2", "w3", "gate", "q_proj"]}),
    "shared-experts": ("deepseek_v3", {}, {"target_modules": "all-linear"}),
    "other-name-on-the-hub": ("granitemoe", {}, STACKS),
    "transposed": ("llama4", {}, STACKS),
    "alternating": ("gpt_oss", {}, STACKS),
    "square": ("qwen3_moe", {"moe_intermediate_size": 96}, {"target_parameters": ["down_proj"]}),
    "square-transposed": (
        "gpt_oss",
        {"intermediate_size": 96},
        {"target_parameters": ["down_proj"]},
    ),
    "square-sibling": ("llama4", {"intermediate_size": 96}, STACKS),
    "one-layer": ("qwen2_moe", {}, {"target_parameters": ["2.mlp.experts.gate_up_proj"], "r": 1}),
}


@pytest.mark.parametrize("is_state_dict", [False, True], ids=["saved", "state-dict"])
@pytest.mark.parametrize("case", EXPERT_CASES)
def test_target_parameters(cli, base, adapter, merged, case, is_state_dict):
    name, sizes, options = EXPERT_CASES[case]
    row = small(name, **sizes)
    model = save_random(base, row)
    if is_state_dict:
        save_file({k: v.clone() for k, v in model.state_dict().items()}, base / "model.safetensors")
    adapted = trained(model, adapter, {"target_modules": [], **options}, 0.1)
    assert json.loads((adapter / "adapter_config.json").read_text())["target_parameters"]
    assert cli("convert", base, merged, "--lora", adapter, "--no-sync").stderr == ""
    assert_computes_as(merged, row, adapted)
    assert loadstone.open(merged).keys() == loadstone.open(base).keys()


def test_the_stacks_of_an_older_peft_are_transposed(cli, base, adapter, merged):
    """PEFT 0.18 adds `einsum("o r e, e r i -> e i o", B, A)`, whatever the module."""
    row = small("qwen3_moe", moe_intermediate_size=96)
    model = save_random(base, row)
    expected = copy.deepcopy(model)
    trained(
        model, adapter, {"target_modules": [], "target_parameters": ["1.mlp.experts.down_proj"]}
    )
    edit_config(adapter / "adapter_config.json", peft_version="0.18.1")
    a, b = (t for _, t in sorted(load_file(adapter / "adapter_model.safetensors").items()))
    product = torch.einsum("ore,eri->eio", b.view(96, 4, -1), a.view(-1, 4, 96))
    expected.model.layers[1].mlp.experts.down_proj.data += 1.5 * product
    cli("convert", base, merged, "--lora", adapter, "--no-sync")
    assert_computes_as(merged, row, expected)


def test_an_adapter_of_single_experts_fits_fused_ones(cli, base, adapter, merged):
    """transformers 4 had a linear layer for each, and PEFT converts such an adapter as it loads."""
    row = small("qwen3_moe")
    model = save_random(base, row)
    factors = {}
    for name, weight in load_file(base / "model.safetensors").items():
        if ".experts." in name:
            module = "base_model.model." + name.removesuffix(".weight")
            factors[f"{module}.lora_A.weight"] = torch.randn(4, weight.shape[1]) / 10
            factors[f"{module}.lora_B.weight"] = torch.randn(weight.shape[0], 4) / 10
    targets = ["gate_proj", "up_proj", "down_proj"]
    peft.LoraConfig(r=4, lora_alpha=6, target_modules=targets).save_pretrained(adapter)
    save_file(factors, adapter / "adapter_model.safetensors")
    save_file(model.state_dict(), base / "model.safetensors")
    cli("convert", base, merged, "--lora", adapter, "--no-sync")
    assert_computes_as(merged, row, peft.PeftModel.from_pretrained(model, adapter))


@pytest.mark.parametrize("saves_embedding", [True, False])
def test_new_tokens_lengthen_the_vocabulary(cli, base, adapter, merged, saves_embedding):
    row = small("qwen3", tie_word_embeddings=True)
    model = save_random(base, row)
    model.resize_token_embeddings(642)
    options = {"trainable_token_indices": [641, 5, 640]}
    adapted = trained(model, adapter, options, save_embedding_layers=saves_embedding)
    cli("convert", base, merged, "--lora", adapter, "--no-sync")
    assert_computes_as(merged, row, adapted)
    assert "lm_head.weight" not in loadstone.open(merged)


def test_new_tokens_that_leave_rows_unknown_are_refused(cli, base, adapter, merged):
    model = save_random(base, small("qwen3", tie_word_embeddings=True))
    model.resize_token_embeddings(648)
    trained(model, adapter, {"trainable_token_indices": [644]}, save_embedding_layers=False)
    said = cli("convert", base, merged, "--lora", adapter, status=1).stderr
    assert "trains token 644" in said
    assert "save_embedding_layers" in said


def test_trainable_tokens_alone(cli, base, adapter, merged):
    row = small("llama")
    options = peft.TrainableTokensConfig(token_indices=[42, 5], target_modules=["embed_tokens"])
    adapted = peft.get_peft_model(save_random(base, row), options)
    randomize_trainable(adapted)
    adapted.save_pretrained(adapter)
    cli("convert", base, merged, "--lora", adapter, "--no-sync")
    assert_computes_as(merged, row, adapted)


PICTURES = {"image_size": 16, "patch_size": 4}
ENCODER = {**PICTURES, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SWIN = {**PICTURES, "embed_dim": 16, "depths": [1, 1], "num_heads": [2, 2], "window_size": 2}
CONVOLUTIONS = {"target_modules": ["convolution"]}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 24], "depths": [1, 1]}
VISION_CASES = {
    "vit": ("vit", {**ENCODER, "intermediate_size": 48}, {"target_modules": "all-linear"}),
    "vit-patches": ("vit", ENCODER, {"target_modules": ["projection"], "use_dora": True}),
    "beit": ("beit", {**ENCODER, "intermediate_size": 48}, {"modules_to_save": ["o_proj"]}),
    "swin": ("swin", SWIN, {"target_modules": "all-linear"}),
    "dinov2": ("dinov2", ENCODER, {"target_modules": "all-linear"}),
    "dinov2-fused": (
        "dinov2",
        {**ENCODER, "use_swiglu_ffn": True},
        {"target_modules": "all-linear"},
    ),
    "resnet": ("resnet", RESNET, CONVOLUTIONS),
    "resnet-dora": ("resnet", RESNET, {**CONVOLUTIONS, "use_dora": True}),
}


@pytest.mark.parametrize("case", VISION_CASES)
def test_vision_models(cli, base, adapter, merged, case):
    """Their modules have other names in memory than in files, or are convolutions."""
    kind, sizes, options = VISION_CASES[case]
    classifier = transformers.AutoModelForImageClassification
    model = classifier.from_config(transformers.AutoConfig.for_model(kind, num_labels=7, **sizes))
    randomize_trainable(model)
    model.save_pretrained(base)
    adapted = trained(model, adapter, options)
    assert cli("convert", base, merged, "--lora", adapter, "--no-sync").stderr == ""
    pictures = torch.randn(2, 3, 16, 16)
    assert_within(
        classifier.from_pretrained(merged)(pictures).logits, adapted(pictures).logits, 1e-3
    )


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_any_part_of_a_convolution(adapter, axes):
    model = torch.nn.Sequential(getattr(torch.nn, f"Conv{axes}d")(5, 70, (3, 2, 4)[:axes]))
    base = loadstone.open({name: t.clone() for name, t in model.state_dict().items()})
    expected = trained(model, adapter, {"target_modules": ["0"]}).merge_and_unload()[0].weight.data
    view = base.merge_lora(adapter)
    torch.testing.assert_close(view.load(framework="torch")["0.weight"], expected)
    part = view.slice("0.weight", (slice(3, 60, 7), slice(1, 4), slice(0, 3, 2)))
    torch.testing.assert_close(part.load(framework="torch")["0.weight"], expected[3:60:7, 1:4, ::2])


def test_the_head_of_gpt_neox(cli, base, adapter, merged):
    row = small("gpt_neox")
    adapted = trained(save_random(base, row), adapter, {"target_modules": ["lm_head", "dense"]})
    cli("convert", base, merged, "--lora", adapter, "--no-sync")
    assert_computes_as(merged, row, adapted)


@pytest.mark.parametrize("kind", ["mamba", "mamba2"])
def test_the_embedding_of_mamba_is_untied(cli, base, adapter, merged, kind):
    sizes = {
        "vocab_size": 640,
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "tie_word_embeddings": True,
    }
    config = transformers.AutoConfig.for_model(kind, num_heads=8, head_dim=8, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained(base)
    adapted = trained(model, adapter, {"target_modules": ["embeddings"]})
    cli("convert", base, merged, "--lora", adapter, "--no-sync")
    assert_computes_as(merged, small("mamba2"), adapted)


UNMERGED_CASES = {
    "plain": ("llama", {}),
    "everything": ("llama", {"use_dora": True, "modules_to_save": ["lm_head", "norm"]}),
    "tokens": ("gemma3", {"trainable_token_indices": [5, 42]}),
    "experts": ("qwen3_moe", STACKS),
}


def save_unmerged(base, adapter, name, options):
    adapted = trained(save_random(base, small(name)), adapter, options, 0.1)
    save_file({k: v.clone() for k, v in adapted.state_dict().items()}, base / "model.safetensors")
    return adapted


@pytest.mark.parametrize("case", UNMERGED_CASES)
def test_a_model_that_holds_its_adapter(cli, base, adapter, merged, tmp_path, case):
    name, options = UNMERGED_CASES[case]
    adapted = save_unmerged(base, adapter, name, options)
    cli("convert", base, tmp_path / "given", "--lora", adapter, "--no-sync")
    assert_computes_as(tmp_path / "given", small(name), adapted)
    (adapter / "adapter_config.json").rename(base / "adapter_config.json")
    assert "which is merged" in cli("convert", base, merged, "--no-sync").stderr
    assert_computes_as(merged, small(name), adapted)
    cli("convert", base, tmp_path / "model.gguf", "--no-sync")
    cli("convert", tmp_path / "model.gguf", tmp_path / "back", "--no-sync")
    assert_computes_as(tmp_path / "back", small(name), adapted)


def test_an_unmerged_adapter_with_no_config_needs_its_scale(cli, base, adapter, merged, tmp_path):
    adapted = save_unmerged(base, adapter, "llama", {})
    assert "--lora-scale" in cli("convert", base, tmp_path / "model.gguf", status=1).stderr
    assert "--lora-scale" in cli("convert", base, tmp_path / "as-it-is").stderr
    cli("diff", base, tmp_path / "as-it-is")
    cli("convert", base, merged, "--lora-scale", 6 / 4)
    assert_computes_as(merged, small("llama"), adapted)


@pytest.mark.parametrize("is_dora", [False, True])
def test_several_adapters_each_at_its_strength(cli, base, merged, tmp_path, is_dora):
    row = small("gemma3")
    model = save_random(base, row)
    kinds = {
        "first": {"target_modules": ["q_proj", "up_proj"]},
        "second": {"target_modules": ["q_proj", "embed_tokens"], "r": 3, "use_dora": is_dora},
    }
    for name, options in kinds.items():
        trained(copy.deepcopy(model), tmp_path / name, options, save_embedding_layers=False)
    adapted = peft.PeftModel.from_pretrained(model, tmp_path / "first", "first")
    adapted.load_adapter(tmp_path / "second", "second")
    adapted.base_model.set_adapter(list(kinds))
    for layer in adapted.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.set_scale("first", -0.5)
            layer.set_scale("second", 0.75)
    flags = ["--lora", tmp_path / "first", "--lora", tmp_path / "second"]
    cli("convert", base, merged, *flags, "--lora-scale", -0.5, "--lora-scale", 0.75)
    assert_computes_as(merged, row, adapted.eval())
    assert (
        "one for each" in cli("convert", base, merged, *flags, "--lora-scale", 1, status=2).stderr
    )
    loadstone.convert(base, tmp_path / "same", lora=flags[1::2], lora_scale=[-0.5, 0.75])
    cli("diff", merged, tmp_path / "same")


def test_two_halves_of_an_adapter_are_rounded_once(cli, base, adapter, merged, tmp_path):
    model = save_random(base, small("llama")).bfloat16()
    model.save_pretrained(base)
    expected = trained(model.float(), adapter, {}, 0.01).merge_and_unload().bfloat16().state_dict()
    cli("convert", base, merged, *["--lora", adapter, "--lora-scale", 0.5] * 2)
    found = load_file(merged / "model.safetensors")
    name = "model.layers.0.self_attn.q_proj.weight"
    assert (found[name] != expected[name]).float().mean() < 0.002
    halved = loadstone.open(base).merge_lora(adapter, scale=0.5).merge_lora(adapter, scale=0.5)
    assert (halved.load(framework="torch")[name] != expected[name]).float().mean() > 0.02


@pytest.mark.parametrize("flags", [[], ["--quantize", "Q8_0"]], ids=["plain", "quantized"])
def test_nan_is_blamed_on_the_adapter(cli, base, adapter, tmp_path, flags):
    trained(save_random(base, small("llama")), adapter, {})
    factors = {k: v.clone() for k, v in load_file(adapter / "adapter_model.safetensors").items()}
    name = "base_model.model.model.layers.2.self_attn.v_proj.lora_B.weight"
    factors[name][7, 1] = torch.nan
    save_file(factors, adapter / "adapter_model.safetensors")
    said = cli("convert", base, tmp_path / "m.gguf", "--lora", adapter, *flags, status=1).stderr
    assert f'adapter_model.safetensors: tensor "{name}": it holds NaN' in said
    assert not (tmp_path / "m.gguf").exists()


def test_an_fp8_base(cli, base, adapter, merged):
    """On a CPU, transformers decodes such a model as it loads it."""
    row = small("qwen3")
    save_random(base, row)
    weights = {k: v.clone() for k, v in load_file(base / "model.safetensors").items()}
    for name in [name for name in weights if "_proj" in name]:
        scales = (1 + torch.rand([length // 32 for length in weights[name].shape])) / 300
        weights[name] = (weights[name] / scales.kron(torch.ones(32, 32))).to(torch.float8_e4m3fn)
        weights[f"{name}_scale_inv"] = scales
    save_file(weights, base / "model.safetensors")
    scheme = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32]}
    edit_config(base / "config.json", quantization_config=scheme)
    decoded = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    adapted = trained(decoded, adapter, {})
    cli("convert", base, merged, "--lora", adapter, "--dequantize", "--no-sync")
    assert_computes_as(merged, row, adapted)


@pytest.mark.parametrize("name", ["qwen3", "llama", "bert", "gpt2"])
def test_a_classifier_is_trained_on_a_model_without_one(cli, base, adapter, merged, name):
    save_random(base, small(name))
    classifier = transformers.AutoModelForSequenceClassification
    model = classifier.from_pretrained(base, num_labels=3, pad_token_id=1)
    adapted = trained(model, adapter, {"task_type": "SEQ_CLS", "target_modules": "all-linear"})
    cli("convert", base, merged, "--lora", adapter, "--no-sync")
    loaded, report = classifier.from_pretrained(merged, pad_token_id=1, output_loading_info=True)
    assert not any(report.values()), report
    assert loaded.config.architectures == [type(model).__name__]
    assert_within(results_of(loaded, None), results_of(adapted, None), 1e-3)


def test_a_named_adapter_has_its_tokenizer_in_the_folder_above(
    cli, base, adapter, merged, tmp_path
):
    options = peft.LoraConfig(target_modules=["q_proj"])
    peft.get_peft_model(save_random(base, small("llama")), options, "sft").save_pretrained(adapter)
    (adapter / "chat_template.jinja").write_text("{{ messages }}")
    for given in (adapter, adapter / "sft"):
        assert "chat template" in cli("convert", base, merged, "--lora", given, "--force").stderr
    cli("convert", adapter / "sft", tmp_path / "mlx", "--base", base, "--to", "mlx-lm")
    for folder in (merged, tmp_path / "mlx"):
        assert (folder / "chat_template.jinja").read_text() == "{{ messages }}"
    assert (
        "--tokenizer" in cli("convert", adapter / "sft", tmp_path / "a.gguf", "--base", base).stderr
    )


def test_a_model_that_holds_two_adapters_is_refused(cli, base, adapter, merged):
    adapted = save_unmerged(base, adapter, "llama", {})
    adapted.add_adapter("other", peft.LoraConfig(r=4, target_modules=["k_proj"]))
    save_file(adapted.state_dict(), base / "model.safetensors")
    assert '"default", "other"' in cli("convert", base, merged, "--lora-scale", 1, status=1).stderr


def test_tensors_that_the_config_promises_are_missed(cli, base, adapter, merged):
    trained(save_random(base, small("llama")), adapter, {})
    edit_config(adapter / "adapter_config.json", modules_to_save=["lm_head"])
    assert "modules_to_save" in cli("convert", base, merged, "--lora", adapter).stderr
    edit_config(adapter / "adapter_config.json", trainable_token_indices=[5])
    assert "no trained rows" in cli("convert", base, merged, "--lora", adapter, status=1).stderr
