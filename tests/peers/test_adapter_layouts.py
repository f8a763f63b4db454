"""An adapter of every family goes among the layouts of PEFT, llama.cpp and mlx-lm."""

import copy
import shutil
from types import SimpleNamespace

import mlx.core as mx
import mlx_lm
import numpy as np
import peft
import pytest
import torch
import transformers
from mlx_lm.tuner.utils import load_adapters

from family_models import MODELS, PROMPT, assert_within, load_back, results_of, save_random
from llama_cpp_support import ask, needs_llama_cpp
from peft_support import trained
from small_family_models import small

pytestmark = [needs_llama_cpp, pytest.mark.filterwarnings("ignore::UserWarning")]

# One row of each family, and the rows whose adapters take another path.
FIRST_ROWS = {model.family: name for name, model in reversed(MODELS.items())}
ROWS = sorted({*FIRST_ROWS.values(), "gemma4-shared", "gemma4-experts"})
LATENT_ATTENTION = ("q_proj", "q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj")
UNADAPTED = {
    "deep": LATENT_ATTENTION,
    "glm4": ("o_proj", "down_proj"),
    "gemm": ("per_layer_model_projection",),
}
NOT_OF_THE_TEXT = ("vision_", "visual", "connector", "projector", "pooler")


def everything_in(model, row):
    """The options for every matrix of the layers that llama.cpp adapts, at several ranks."""
    modules, parameters = [], []
    for name, module in model.named_modules():
        last = name.rpartition(".")[2]
        is_unadapted = last in UNADAPTED.get(row.family[:4], ())
        # PEFT refuses the projection that Mamba2's kernels read past it.
        if is_unadapted or "mixer.out_proj" in name or any(map(name.__contains__, NOT_OF_THE_TEXT)):
            continue
        if type(module) in (torch.nn.Linear, transformers.Conv1D) and last != "lm_head":
            modules.append(name)
        elif last == "experts":
            parameters += [f"{name}.gate_up_proj", f"{name}.down_proj"]
        elif last in ("gate", "router") and hasattr(module, "weight"):
            parameters.append(f"{name}.weight")
    return {
        "target_modules": modules,
        "target_parameters": parameters or None,
        "rank_pattern": {modules[1]: 7},
        "alpha_pattern": {modules[2]: 11},
    }


@pytest.fixture(scope="module", params=ROWS)
def tuned(request, cli, tmp_path_factory):
    row, root = small(request.param), tmp_path_factory.mktemp("adapter")
    base, adapter = root / "base", root / "adapter"
    model = save_random(base, row)
    adapted = trained(copy.deepcopy(model), adapter, everything_in(model, row), 0.1)
    expected = results_of(adapted, base)
    assert (expected - results_of(model, base)).abs().max() > 0.2 * expected.std()
    cli("convert", base, root / "base.gguf", "--no-sync")
    said = cli("convert", adapter, root / "adapter.gguf", "--base", base, "--no-sync").stderr
    yield SimpleNamespace(row=row, root=root, base=base, model=model, expected=expected, said=said)
    shutil.rmtree(root)


def computed_by_llama_cpp(row, model, adapter=""):
    answer = ask(model, tokens=PROMPT, embeds=not row.gives_logits, adapter=adapter)
    return answer.logits if row.gives_logits else answer.embeddings


def test_llama_cpp_computes_the_adapted_model(tuned):
    assert tuned.said == ""
    found = computed_by_llama_cpp(tuned.row, tuned.root / "base.gguf", tuned.root / "adapter.gguf")
    assert_within(found, tuned.expected, 0.01)


def test_a_gguf_adapter_merges_into_either_form(cli, tuned, tmp_path):
    adapter = ["--lora", tuned.root / "adapter.gguf", "--no-sync"]
    cli("convert", tuned.base, tmp_path / "folder", *adapter)
    merged = tuned.row.auto_class.from_pretrained(tmp_path / "folder", attn_implementation="eager")
    assert_within(results_of(merged, tuned.base), tuned.expected, 0.001)
    assert cli("convert", tuned.root / "base.gguf", tmp_path / "m.gguf", *adapter).stderr == ""
    cli("convert", tmp_path / "m.gguf", tmp_path / "back", "--no-sync")
    assert_within(
        results_of(load_back(tmp_path / "back", tuned.row), tuned.base), tuned.expected, 0.001
    )


def test_peft_loads_what_comes_back(cli, tuned, tmp_path):
    cli("convert", tuned.root / "adapter.gguf", tmp_path, "--base", tuned.base, "--no-sync")
    adapted = peft.PeftModel.from_pretrained(copy.deepcopy(tuned.model), tmp_path)
    assert_within(results_of(adapted, tuned.base), tuned.expected, 0.001)


@pytest.fixture
def base(tmp_path):
    return tmp_path / "base"


@pytest.fixture
def adapter(tmp_path):
    return tmp_path / "adapter"


@pytest.mark.parametrize(("name", "is_tied"), [("llama", False), ("olmo2", True)])
def test_the_embedding_and_the_head(cli, base, adapter, tmp_path, name, is_tied):
    """llama.cpp has a head of its own for every OLMo. The base may be a GGUF file too."""
    row = small(name, tie_word_embeddings=is_tied)
    adapted = trained(
        save_random(base, row), adapter, {"target_modules": ["embed_tokens", "lm_head"]}
    )
    model, converted = tmp_path / "base.gguf", tmp_path / "adapter.gguf"
    cli("convert", base, model)
    assert "frozen copy" in cli("convert", adapter, converted, "--base", model).stderr
    assert_within(computed_by_llama_cpp(row, model, converted), results_of(adapted, base), 0.01)
    cli("convert", base, tmp_path / "merged", "--lora", converted)
    assert_within(
        results_of(load_back(tmp_path / "merged", row), base), results_of(adapted, base), 0.001
    )


@pytest.mark.parametrize(
    ("name", "options", "to", "cause"),
    [
        ("llama", {"use_dora": True}, "gguf", "DoRA's magnitudes"),
        ("llama", {"modules_to_save": ["norm"]}, "gguf", "the whole tensor"),
        ("llama", {"trainable_token_indices": [1]}, "mlx-lm", "the trained tokens"),
        ("gemma3", {"target_modules": ["embed_tokens"]}, "gguf", "a model that ties the two"),
        ("gemma3", {"target_modules": ["lm_head"]}, "mlx-lm", "a model that ties the two"),
        ("deepseek_v3", {"target_modules": ["kv_b_proj"]}, "gguf", "kv_b_proj"),
        ("llama", {"use_dora": True, "target_modules": ["embed_tokens"]}, "mlx-lm", "the columns"),
    ],
)
def test_what_a_layout_cannot_hold_is_named(cli, base, adapter, tmp_path, name, options, to, cause):
    trained(save_random(base, small(name)), adapter, options)
    said = cli("convert", adapter, tmp_path / "out", "--base", base, "--to", to, status=1).stderr
    assert "cannot hold" in said
    assert cause in said
    assert not (tmp_path / "out").exists()


def test_an_adapter_that_llama_cpp_passes_over_causes_a_warning(cli, base, adapter, tmp_path):
    row = small("deepseek_v3")
    model = save_random(base, row)
    unadapted = results_of(model, base)
    trained(model, adapter, {"target_modules": [*LATENT_ATTENTION[:-1], "lm_head"]})
    said = cli("convert", adapter, tmp_path / "adapter.gguf", "--base", base).stderr
    assert 'an adapter to "kv_a_proj", "lm_head", "q_a_proj"' in said
    cli("convert", base, tmp_path / "base.gguf")
    found = computed_by_llama_cpp(row, tmp_path / "base.gguf", tmp_path / "adapter.gguf")
    assert_within(found, unadapted, 0.01)


def test_an_adapter_of_another_architecture_is_refused(cli, base, adapter, tmp_path):
    """Its shapes fit, and its rows are in another order."""
    trained(save_random(base, small("llama")), adapter, {})
    cli("convert", adapter, tmp_path / "adapter.gguf", "--base", base)
    save_random(tmp_path / "other", small("qwen3"))
    command = ["convert", tmp_path / "other", tmp_path / "out", "--lora", tmp_path / "adapter.gguf"]
    assert 'llama.cpp\'s "llama"' in cli(*command, status=1).stderr


MLX_LM_CASES = {
    "llama": ("llama", {}),
    "dora": ("qwen3", {"use_dora": True}),
    "experts": ("qwen3_moe", {}),
    "other-names": ("gpt_neox", {}),
    "tied": ("qwen3", {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
}


@pytest.mark.parametrize("case", MLX_LM_CASES)
def test_mlx_lm_both_ways(cli, base, adapter, tmp_path, case):
    name, options = MLX_LM_CASES[case]
    sizes = {"intermediate_size": 384} if name == "gpt_neox" else {}
    row = small(name, tie_word_embeddings=case == "tied", **sizes)
    model = save_random(base, row)
    options = options if case == "tied" else everything_in(model, row) | options
    adapted = trained(copy.deepcopy(model), adapter, options, 0.1)
    expected = results_of(adapted, base, PROMPT[:4])
    cli("convert", adapter, tmp_path / "mlx", "--base", base, "--to", "mlx-lm")
    # mlx-lm reads only a config that is spelled out for it.
    cli("convert", base, tmp_path / "for-mlx", "--quantize", "mlx-8", "--keep", "*")
    theirs = load_adapters(mlx_lm.load(tmp_path / "for-mlx")[0], tmp_path / "mlx")
    assert_within(torch.tensor(np.array(theirs(mx.array([PROMPT[:4]]))[0])), expected, 0.01)
    cli("convert", tmp_path / "mlx", tmp_path / "back", "--base", base)
    again = peft.PeftModel.from_pretrained(model, tmp_path / "back")
    assert_within(results_of(again, base, PROMPT[:4]), expected, 0.001)


@pytest.mark.parametrize("name", ["qwen2_5_vl", "mistral3"])
def test_peft_finds_the_modules_of_a_vision_tower(cli, base, adapter, tmp_path, name):
    model = save_random(base, small(name))
    adapted = trained(copy.deepcopy(model), adapter, {"target_modules": "all-linear"})
    cli("convert", adapter, tmp_path / "again", "--base", base)
    again = peft.PeftModel.from_pretrained(model, tmp_path / "again")
    torch.testing.assert_close(again.state_dict(), adapted.state_dict())
