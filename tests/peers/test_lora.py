"""Adapters that PEFT and mlx-lm make, merged and attached, against what those make of them."""

import json
import shutil
import subprocess

import mlx.core as mx
import mlx_lm.utils
import numpy as np
import peft
import pytest
import torch
import transformers
from mlx.utils import tree_flatten, tree_unflatten
from mlx_lm.tuner.utils import linear_to_lora_layers, load_adapters
from safetensors.torch import load_file, save_file

from peft_support import ATTENTION, trained
from random_models import multimodal_gemma, random_model

pytestmark = pytest.mark.filterwarnings("ignore:::peft.tuners.tuners_utils", "ignore::UserWarning")

PROMPT = [5, 17, 3, 60, 41, 8, 8, 29]
SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}
MODELS = {
    "llama": {"model_type": "llama", **SIZES, "attention_bias": True, "tie_word_embeddings": False},
    "tied": {"model_type": "qwen3", **SIZES, "tie_word_embeddings": True},
    "square": {"model_type": "qwen3", **SIZES, "vocab_size": 64, "tie_word_embeddings": False},
    "gpt2": {"model_type": "gpt2", "vocab_size": 96, "n_embd": 32, "n_layer": 1, "n_head": 2},
    "multimodal": multimodal_gemma({"model_type": "gemma3_text", **SIZES}),
    "experts": {
        "model_type": "qwen3_moe",
        **SIZES,
        "num_experts": 3,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
    },
}
CONV1D = ["c_attn", "c_proj", "c_fc"]
# The model, and what the config has beside a rank of 4 and an alpha of 6.
PEFT_OPTIONS = {
    "plain": ("llama", {"target_modules": "all-linear"}),
    "rslora": ("llama", {"use_rslora": True}),
    "patterns": (
        "llama",
        {
            "use_rslora": True,
            "rank_pattern": {"1.self_attn.q_proj": 2, "q_proj": 7, "proj": 9},
            "alpha_pattern": {r"^model\.layers\.0\..*": 1.5, "^v_proj": 50},
        },
    ),
    "some-layers": ("llama", {"layers_to_transform": [1], "exclude_modules": ["v_proj"]}),
    "embedding": ("square", {"target_modules": ["embed_tokens", "lm_head"]}),
    "dora": ("llama", {"use_dora": True, "target_modules": ["q_proj", "up_proj", "embed_tokens"]}),
    "modules-to-save": ("llama", {"modules_to_save": ["lm_head", "norm", "embed_tokens"]}),
    "biases": ("llama", {"bias": "all", "lora_bias": True}),
    "tokens": ("llama", {"trainable_token_indices": [60, 3, 4, 95]}),
    "tokens-of-both": (
        "llama",
        {"trainable_token_indices": {"embed_tokens": [5], "lm_head": [0, 9]}},
    ),
    "tied-tokens": ("tied", {"trainable_token_indices": [17, 5]}),
    "parameter": ("llama", {"target_parameters": ["mlp.up_proj.weight"]}),
    "orthogonal": ("llama", {"init_lora_weights": "orthogonal"}),
    "fan-in-fan-out": ("gpt2", {"target_modules": CONV1D, "fan_in_fan_out": True}),
    "fan-in-fan-out-dora": ("gpt2", {"target_modules": CONV1D, "use_dora": True}),
    "multimodal": ("multimodal", {}),
    "tied-own-head": ("tied", {"modules_to_save": ["lm_head"]}),
    "tied-own-embedding": ("tied", {"modules_to_save": ["embed_tokens"]}),
}
# PEFT's merge adds these to the one shared weight, and so gives another model than was trained.
TIED_OPTIONS = {
    "embedding": ("tied", {"target_modules": ["embed_tokens"]}),
    "head": ("tied", {"target_modules": ["lm_head"]}),
    "both": ("tied", {"target_modules": ["embed_tokens", "lm_head"]}),
    "other-tokens": ("tied", {"trainable_token_indices": {"embed_tokens": [5], "lm_head": [9]}}),
    "ensured": ("tied", {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    "ensured-copy": ("tied", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "ensured-copies": (
        "tied",
        {"modules_to_save": ["embed_tokens", "lm_head"], "ensure_weight_tying": True},
    ),
    "multimodal": ("multimodal", {"target_modules": ["embed_tokens"]}),
    # The head comes last, and PEFT saves `fan_in_fan_out` as false for its sake.
    "gpt2": ("gpt2", {"target_modules": [*CONV1D, "lm_head"]}),
}


def load(folder, kind=transformers.AutoModelForCausalLM):
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


def logits(model):
    with torch.no_grad():
        return model(input_ids=torch.tensor([PROMPT])).logits[0]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-5)


def assert_same_weights(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=1e-6, rtol=1e-5)


def edit_config(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folders = {}
    for name, settings in MODELS.items():
        model = random_model(transformers.AutoConfig.for_model(**settings), 0.15)
        folders[name] = tmp_path_factory.mktemp(name)
        model.save_pretrained(folders[name])
    return folders


@pytest.fixture
def adapter(tmp_path):
    return tmp_path / "adapter"


@pytest.fixture
def merge(cli, tmp_path, adapter):
    def run(base, *flags, out="merged"):
        cli("convert", base, tmp_path / out, "--lora", adapter, *flags)
        return tmp_path / out

    return run


@pytest.fixture
def decode(program, tmp_path):
    def run(folder, *flags):
        out = tmp_path / "logits.safetensors"
        command = [program.with_name("loadstone-decode"), folder, *flags, "--logits", out]
        subprocess.run([*command, "--tokens", ",".join(map(str, PROMPT))], check=True, timeout=300)
        return load_file(out)["logits"].clone()

    return run


@pytest.mark.parametrize("case", PEFT_OPTIONS)
def test_peft_options(bases, adapter, merge, decode, case):
    name, options = PEFT_OPTIONS[case]
    model = trained(load(bases[name]), adapter, options)
    expected = logits(model)
    assert (expected - logits(load(bases[name]))).abs().max() > 0.01
    merged = merge(bases[name])
    assert_same_weights(load(merged), model.merge_and_unload())
    if name in ("gpt2", "multimodal"):  # A decoder has neither Conv1D layers nor a vision tower.
        return
    assert_close(decode(merged), expected)
    assert_close(decode(bases[name], "--adapter", adapter), expected)


@pytest.mark.parametrize("case", TIED_OPTIONS)
def test_a_tied_model_computes_what_it_did_in_training(bases, adapter, merge, decode, case):
    name, options = TIED_OPTIONS[case]
    expected = logits(trained(load(bases[name]), adapter, options))
    merged = merge(bases[name])
    assert json.loads((merged / "config.json").read_text())["tie_word_embeddings"] is False
    assert_close(logits(load(merged)), expected)
    if name != "gpt2":
        assert_close(decode(merged), expected)
        assert_close(decode(bases[name], "--adapter", adapter), expected)


@pytest.mark.parametrize("kept", [["lm_head"], ["lm_head", "model.embed_tokens"]], ids=len)
def test_a_tied_model_may_store_its_head(bases, tmp_path, adapter, merge, kept):
    base = shutil.copytree(bases["tied"], tmp_path / "base")
    tensors = load_file(bases["tied"] / "model.safetensors")
    embedding = tensors.pop("model.embed_tokens.weight")
    tensors |= {f"{name}.weight": embedding.clone() for name in kept}
    save_file(tensors, base / "model.safetensors", {"format": "pt"})
    options = {"target_modules": ["embed_tokens"]}
    model = trained(load(bases["tied"]), adapter, options, save_embedding_layers=False)
    assert_close(logits(load(merge(base))), logits(model))


@pytest.mark.parametrize("name", ["llama", "tied"])
@pytest.mark.parametrize("targets", [ATTENTION, ["embed_tokens", "lm_head"]], ids=["saved", "lora"])
def test_a_resized_vocabulary(bases, adapter, merge, decode, name, targets):
    model = load(bases[name])
    model.resize_token_embeddings(100, mean_resizing=False)
    expected = logits(trained(model, adapter, {"target_modules": targets}))
    assert_close(logits(load(merge(bases[name]))), expected)
    assert_close(decode(bases[name], "--adapter", adapter), expected)


@pytest.mark.parametrize("form", ["bin", "no-prefix", "state-dict", "compiled"])
def test_other_ways_to_save(bases, adapter, merge, form):
    options = {"modules_to_save": ["norm"], "use_dora": True}
    model = trained(load(bases["tied"]), adapter, options, safe_serialization=form != "bin")
    file = adapter / "adapter_model.safetensors"
    if form == "state-dict":
        save_file({k: v.data for k, v in model.named_parameters() if v.requires_grad}, file)
    elif form != "bin":
        prefix = "_orig_mod.base_model.model." if form == "compiled" else ""
        tensors = load_file(file).items()
        save_file({k.replace("base_model.model.", prefix): v.clone() for k, v in tensors}, file)
    merged = load(merge(bases["tied"]))
    assert merged.config.tie_word_embeddings
    assert_same_weights(merged, model.merge_and_unload())


def test_the_head_may_be_missing_on_either_side(bases, tmp_path, adapter, merge):
    headless = transformers.AutoModel
    load(bases["tied"], headless).save_pretrained(tmp_path / "headless")
    options = {"target_modules": ["embed_tokens", "q_proj"]}
    expected = trained(load(bases["tied"], headless), adapter, options).merge_and_unload()
    assert_same_weights(load(merge(bases["tied"], out="a")).model, expected)
    assert_same_weights(load(merge(tmp_path / "headless", out="b"), headless), expected)

    expected = trained(load(bases["tied"]), adapter, {}).merge_and_unload().model
    assert_same_weights(load(merge(tmp_path / "headless", out="c"), headless), expected)


def test_the_config_is_read_as_peft_reads_it(bases, adapter, merge):
    """The first pattern in the file wins, and a `Linear` overrules `fan_in_fan_out`."""
    trained(load(bases["llama"]), adapter, {})
    patterns = {"q_proj": 1, "0.self_attn.q_proj": 40}
    edit_config(adapter / "adapter_config.json", alpha_pattern=patterns, fan_in_fan_out=True)
    expected = peft.PeftModel.from_pretrained(load(bases["llama"]), adapter).merge_and_unload()
    assert_same_weights(load(merge(bases["llama"])), expected)


def test_half_precision_is_rounded_once(bases, tmp_path, adapter, merge):
    load(bases["llama"]).bfloat16().save_pretrained(tmp_path / "half")
    model = trained(load(tmp_path / "half"), adapter, {}).merge_and_unload()
    for name, actual in load_file(merge(tmp_path / "half") / "model.safetensors").items():
        expected = model.state_dict()[name].bfloat16()
        assert actual.dtype == expected.dtype
        assert (actual != expected).float().mean() < 0.002  # The F32 sums differ in order.


@pytest.mark.parametrize(
    "options",
    [
        {"init_lora_weights": "pissa"},
        {"init_lora_weights": "olora"},
        {"layer_replication": [[0, 2], [1, 2]]},
        {"alora_invocation_tokens": [5], "task_type": "CAUSAL_LM"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_peft_options_are_refused(bases, tmp_path, adapter, assert_refused, options):
    trained(load(bases["llama"]), adapter, options)
    command = ["convert", bases["llama"], tmp_path / "merged", "--lora", adapter]
    assert_refused(command, "adapter_config.json", next(iter(options)))


def test_go_mlx_equals_peft_with_the_same_matrices(bases, adapter, merge):
    expected = trained(load(bases["llama"]), adapter, {}).merge_and_unload()
    tensors = {}
    for name, tensor in load_file(adapter / "adapter_model.safetensors").items():
        module, factor, _ = name.removeprefix("base_model.model.").rsplit(".", 2)
        tensors[f"{module}.{factor.lower()}"] = tensor.clone()
    (adapter / "adapter_model.safetensors").unlink()
    save_file(tensors, adapter / "adapter.safetensors")
    keys = [f"self_attn.{name}" for name in ATTENTION]
    config = {"rank": 4, "alpha": 6, "num_layers": 2, "lora_layers": keys}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    assert_same_weights(load(merge(bases["llama"])), expected)


def load_mlx(folder):
    return mlx_lm.utils.load_model(folder)[0]


def mlx_weights(model):
    model = mlx_lm.utils.dequantize_model(model)
    return {name: torch.tensor(np.array(value)) for name, value in tree_flatten(model.parameters())}


def mlx_logits(model):
    return torch.tensor(np.array(model(mx.array([PROMPT]))[0]))


def mlx_base(source, folder, bits):
    """As `mlx_lm.convert` writes it, with the rope where mlx-lm looks for it."""
    folder.mkdir()
    config = json.loads((source / "config.json").read_text())
    config["rope_theta"] = config["rope_parameters"]["rope_theta"]
    if "num_local_experts" in config:
        config["num_experts"] = config.pop("num_local_experts")
    model, config = mlx_lm.utils.load_model(source, model_config=config)
    if bits:
        model, config = mlx_lm.utils.quantize_model(model, config, 32, bits)
    mlx_lm.utils.save_model(folder, model)
    mlx_lm.utils.save_config(config, folder / "config.json")
    return folder


EMBEDDING = ["model.embed_tokens", "self_attn.q_proj"]
# The model, its bits, the type of fine-tuning, and the keys.
MLX_OPTIONS = {
    "plain": ("llama", None, "lora", None),
    "dora": ("llama", None, "dora", None),
    "embedding": ("square", None, "lora", [*EMBEDDING, "lm_head"]),
    "tied-dora": ("tied", None, "dora", EMBEDDING),
    "quantized": ("llama", 4, "lora", None),
    "quantized-dora": ("llama", 8, "dora", None),
    "quantized-tied": ("tied", 4, "lora", EMBEDDING),
    "full": ("tied", None, "full", None),
    "experts": ("experts", 4, "lora", ["mlp.switch_mlp.up_proj", "mlp.switch_mlp.down_proj"]),
}


@pytest.mark.parametrize("case", MLX_OPTIONS)
def test_mlx_lm_options(bases, tmp_path, adapter, merge, decode, case):
    name, bits, kind, keys = MLX_OPTIONS[case]
    base = mlx_base(bases[name], tmp_path / "base", bits)
    parameters = {"rank": 4, "scale": 1.7, "dropout": 0.0, "keys": keys}
    model = load_mlx(base)
    model.freeze()
    if kind == "full":
        model.layers[-1].unfreeze()
    else:
        linear_to_lora_layers(model, 1, parameters, use_dora=kind == "dora")
    mx.random.seed(0)
    trainable = tree_flatten(model.trainable_parameters())
    adapter.mkdir()
    mx.save_safetensors(
        adapter / "adapters.safetensors", {k: 0.2 * mx.random.normal(v.shape) for k, v in trainable}
    )
    mx.save_safetensors(adapter / "0000100_adapters.safetensors", dict(trainable))  # A snapshot.
    config = {"fine_tune_type": kind, "num_layers": 1, "lora_parameters": parameters, "iters": 200}
    (adapter / "adapter_config.json").write_text(json.dumps(config))

    model = load_adapters(load_mlx(base), adapter)
    expected = mlx_logits(model)
    fused = [(k, m.fuse(dequantize=True)) for k, m in model.named_modules() if hasattr(m, "fuse")]
    if fused:
        model.update_modules(tree_unflatten(fused))
    merged = merge(base)
    assert_close(mlx_logits(load_mlx(merged)), expected)
    torch.testing.assert_close(mlx_weights(load_mlx(merged)), mlx_weights(model))
    if name != "experts":
        assert_close(decode(merged), expected)
        assert_close(decode(base, "--adapter", adapter), expected)
