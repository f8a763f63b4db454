"""Every family is quantised for mlx-lm as mlx-lm does it, and comes back from mlx-lm's folders."""

import json
import re
import shutil
import warnings
from types import SimpleNamespace

import mlx.core as mx
import mlx_lm
import numpy as np
import pytest
import torch
from mlx.utils import tree_flatten
from mlx_lm import utils
from safetensors.torch import load_file, save_file

import loadstone
from family_models import MODELS, PROMPT, assert_within, load_back, results_of, save_random
from random_models import YARN
from small_family_models import assert_same_state, small

# mlx-lm writes an index even for one file.
pytestmark = pytest.mark.filterwarnings("ignore:.*model.safetensors.index.json")

TOKENS = PROMPT[:3]
# With the settings of `MODELS`, mlx-lm would compute otherwise than transformers, or not at all.
AS_IN_MLX_LM = {
    "gemma3": {"sliding_window_pattern": 3},  # It needs a full layer.
    "phi4-mini": {"original_max_position_embeddings": 2},  # It always takes the long factors.
    "olmo3": {"rope_scaling": YARN},  # It passes over `attention_factor`.
    "mamba2": {"n_groups": 1},  # It norms all groups as one.
}
REFUSED = {
    "ministral": "no model for Ministral",
    "smolvlm": "no model for SmolVLM",
    "gemma2-uncapped": "attn_logit_softcapping is null",
    "qwen3-embedding": "mlx-lm wants them as in",
    "qwen3-ranker": "no classifiers",
}
LOADED = [name for name, model in MODELS.items() if model.gives_logits and name not in REFUSED]


@pytest.fixture(scope="module", autouse=True)
def uncompiled():
    """On the CPU, compiling takes far longer than these models take to run."""
    mx.disable_compile()
    yield
    mx.enable_compile()


def in_whole_groups(name):
    """The row with sizes that groups of 64 divide, and that mlx-lm's models can have."""
    settings = MODELS[name].settings
    if "n_embd" in settings:
        return small(name, n_embd=192)
    changes = {"hidden_size": 192} | AS_IN_MLX_LM.get(name, {})
    if "kv_lora_rank" in settings:
        changes |= {"kv_lora_rank": 64, "qk_nope_head_dim": 64}
    elif "num_heads" in settings:
        changes["num_heads"] = 24
    elif "head_dim" not in settings:
        changes["num_attention_heads"] = 12
    if MODELS[name].family == "gpt_neox":
        changes["intermediate_size"] = 768
    return small(name, **changes)


def logits_of(model):
    return torch.tensor(np.array(model(mx.array([TOKENS]))[0].astype(mx.float32)))


def parameters_of(model):
    return {name: torch.tensor(np.array(x)) for name, x in tree_flatten(model.parameters())}


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def unquantized_in_mlx_lm(source, ours, folder):
    """mlx-lm reads the source's tensors, but only a config that is spelled out for it."""
    config = {key: value for key, value in config_of(ours).items() if "quantization" not in key}
    tensors = load_file(source / "model.safetensors")
    kind = config["model_type"]
    if kind == "qwen3_5_moe":  # It takes only fused experts, as transformers has them in memory.
        tensors = load_back(source, MODELS[kind]).state_dict()
    if kind == "llama4":
        tensors = {f"language_model.{name}": x for name, x in tensors.items()}
    if kind == "gpt2":
        tensors = {name.removeprefix("transformer."): x for name, x in tensors.items()}
    if kind == "gpt_oss":  # It takes only a row for each output, as MXFP4 has them.
        tensors = {
            name + ".weight" * (x.dim() == 3): x.mT if x.dim() == 3 else x
            for name, x in tensors.items()
        }
    folder.mkdir()
    save_file({k: x.contiguous().clone() for k, x in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return utils.load_model(folder)


def save_with_mlx_lm(folder, model, config, source):
    utils.save_model(folder, model)
    utils.save_config(config, folder / "config.json")
    for file in source.glob("tokenizer*"):
        shutil.copy(file, folder)


@pytest.fixture(scope="module", params=LOADED)
def exchanged(request, cli, tmp_path_factory):
    """A source, our folder of it, and the model that mlx-lm makes of it with its folder."""
    row, root = in_whole_groups(request.param), tmp_path_factory.mktemp("mlx")
    source, ours, theirs = root / "source", root / "ours", root / "theirs"
    original = save_random(source, row)
    said = cli("convert", source, ours, "--quantize", "mlx-4", "--no-sync").stderr
    model, config = unquantized_in_mlx_lm(source, ours, root / "plain")
    unquantized = logits_of(model)
    model, config = utils.quantize_model(model, config, 64, 4)
    save_with_mlx_lm(theirs, model, config, source)
    yield SimpleNamespace(
        row=row,
        original=original,
        ours=ours,
        said=said,
        unquantized=unquantized,
        theirs=theirs,
        model=model,
        logits=logits_of(model),
    )
    shutil.rmtree(root)


def test_mlx_lm_gets_the_model_that_it_makes_itself(exchanged):
    assert exchanged.said.count("warning") == bool(exchanged.row.tower), exchanged.said
    loaded, _ = mlx_lm.load(exchanged.ours)
    assert_same_state(parameters_of(loaded), parameters_of(exchanged.model))
    assert_within(logits_of(loaded), exchanged.logits, 1e-5)


def test_diff_takes_mlx_lms_folder_for_the_source(exchanged):
    with warnings.catch_warnings(action="ignore"):
        result = loadstone.diff(exchanged.ours.with_name("source"), exchanged.theirs, as_model=True)
    unpaired = [row.name for row in result.tensors if row.relative_error is None]
    assert [name for name in unpaired if not re.search("vision_|visual|projector", name)] == []
    # Four bits lose about a tenth. A matrix in another layout would lose all.
    assert 0.05 < max(row.relative_error or 0 for row in result.tensors) < 0.15


def test_mlx_lm_reads_the_config_as_transformers_does(exchanged):
    assert_within(exchanged.unquantized, results_of(exchanged.original, None, TOKENS), 0.02)


@pytest.mark.parametrize("name", ["llama", "qwen2", "gemma3"])
def test_mlx_lm_gets_the_rope_that_transformers_5_saved(cli, tmp_path, name):
    original = save_random(tmp_path / "source", small(name, rope_theta=5.0))
    assert "rope_theta" not in config_of(tmp_path / "source")
    cli("convert", tmp_path / "source", tmp_path / "ours", "--quantize", "mlx-8", "--keep", "*")
    found = logits_of(mlx_lm.load(tmp_path / "ours")[0])
    assert_within(found, results_of(original, None, TOKENS), 0.01)


def test_mlx_lms_folder_comes_back(cli, exchanged, tmp_path):
    """Through GGUF, whose way back to transformers has tests of its own."""
    cli("convert", exchanged.theirs, tmp_path / "model.gguf", "--dequantize", "--no-sync")
    cli("convert", tmp_path / "model.gguf", tmp_path / "back", "--no-sync")
    back = load_back(tmp_path / "back", exchanged.row)
    assert_within(results_of(back, None, TOKENS), exchanged.logits, 0.02)
    state = {name: x.clone() for name, x in back.state_dict().items()}
    if exchanged.row.family == "mamba2":  # No name differs, so nothing asks for another layout.
        with pytest.raises(ValueError, match=r"conv1d\.weight"):
            loadstone.load_into(exchanged.theirs, state)
        return
    loadstone.load_into(exchanged.theirs, state)
    assert_same_state(state, back.state_dict(), 1e-5)


def test_decoding_gives_a_folder_for_transformers(cli, exchanged, tmp_path):
    cli("convert", exchanged.ours, tmp_path, "--dequantize", "--no-sync")
    if exchanged.row.tower:  # transformers' class would need the tower, which mlx-lm has dropped.
        decoded = utils.load_model(tmp_path)[0]
        assert_within(logits_of(decoded), exchanged.logits, 1e-3)
        return
    assert_within(
        results_of(load_back(tmp_path, exchanged.row), None, TOKENS), exchanged.logits, 0.02
    )


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_that_mlx_lm_cannot_run_gets_a_warning(cli, tmp_path, name):
    save_random(tmp_path / "source", in_whole_groups(name))
    said = cli("convert", tmp_path / "source", tmp_path / "out", "--quantize", "mlx-4").stderr
    assert REFUSED[name] in said
    assert "mlx-lm will not load them" in said
    with pytest.raises((ValueError, TypeError)):
        logits_of(utils.load_model(tmp_path / "out")[0])


def test_a_size_that_mlx_lm_assumes_gets_a_warning(cli, tmp_path):
    save_random(tmp_path / "source", small("mixtral"))
    said = cli("convert", tmp_path / "source", tmp_path / "out", "--quantize", "mlx-4").stderr
    assert "head_dim is 32, and mlx-lm takes it to be" in said
    with pytest.raises(ValueError, match="shape"):
        utils.load_model(tmp_path / "out")


@pytest.fixture(scope="module")
def hybrid(cli, tmp_path_factory):
    """A folder that mlx-lm saved, with shifted norms and stacked experts."""
    root = tmp_path_factory.mktemp("hybrid")
    save_random(root / "source", in_whole_groups("qwen3_next"))
    cli("convert", root / "source", root / "ours", "--quantize", "mlx-4", "--no-sync")
    model, config = unquantized_in_mlx_lm(root / "source", root / "ours", root / "plain")
    save_with_mlx_lm(root / "theirs", *utils.quantize_model(model, config, 64, 4), root / "source")
    return root


def test_load_model_keeps_each_expert_quantised(hybrid):
    stored = mx.load(str(hybrid / "theirs" / "model.safetensors"))
    with loadstone.load_model(hybrid / "theirs", framework="mlx") as weights:
        tensors = weights.tensors()
        for part in "weight", "scales", "biases":
            stack = stored[f"model.layers.2.mlp.switch_mlp.down_proj.{part}"]
            for expert in range(11):
                name = f"model.layers.2.mlp.experts.{expert}.down_proj.{part}"
                assert mx.array_equal(tensors[name], stack[expert])
        norm = load_file(hybrid / "source" / "model.safetensors")["model.norm.weight"]
        np.testing.assert_allclose(np.array(tensors["model.norm.weight"]), norm, atol=1e-6)


def test_quantising_again_shifts_no_norm_twice(cli, hybrid, tmp_path):
    assert "twice" not in cli("convert", hybrid / "theirs", tmp_path, "--quantize", "mlx-4").stderr
    again, theirs = (utils.load_model(each)[0] for each in (tmp_path, hybrid / "theirs"))
    assert_same_state(parameters_of(again), parameters_of(theirs), 1e-6)


def test_convolutions_that_disagree_are_refused(hybrid, tmp_path):
    shutil.copy(hybrid / "theirs" / "config.json", tmp_path)
    tensors = load_file(hybrid / "theirs" / "model.safetensors")
    name = "model.layers.1.linear_attn.conv1d.weight"
    save_file(tensors | {name: tensors[name].mT.contiguous()}, tmp_path / "model.safetensors")
    with pytest.raises(loadstone.Error, match=f'"{name}" as the Hub has'):
        loadstone.load_model(tmp_path)


@pytest.mark.parametrize("glob", ["*.experts.3.*", "*.switch_mlp.*"])
def test_keep_takes_the_names_of_the_source_or_of_the_result(cli, hybrid, tmp_path, glob):
    cli("convert", hybrid / "source", tmp_path, "--quantize", "mlx-4", "--keep", glob)
    found = parameters_of(utils.load_model(tmp_path)[0])
    plain = parameters_of(utils.load_model(hybrid / "plain")[0])
    stacks = [name for name in found if ".switch_mlp." in name]
    assert stacks
    assert all(torch.equal(found[name], plain[name]) for name in stacks)


def test_experts_that_were_quantised_one_by_one_are_stacked(cli, hybrid, tmp_path):
    loadstone.save(tmp_path / "apart", loadstone.open(hybrid / "source").quantize("mlx-4"))
    assert cli("convert", tmp_path / "apart", tmp_path / "out", "--quantize", "mlx-4").stderr == ""
    found, theirs = (utils.load_model(each)[0] for each in (tmp_path / "out", hybrid / "theirs"))
    assert_same_state(parameters_of(found), parameters_of(theirs))


def test_bfloat16_with_a_draft_layer(cli, hybrid, tmp_path):
    source, ours = tmp_path / "source", tmp_path / "ours"
    cli("convert", hybrid / "source", tmp_path / "half", "--dtype", "BF16", "--no-sync")
    shutil.copytree(tmp_path / "half", source)
    tensors = load_file(tmp_path / "half" / "model.safetensors")
    save_file(tensors | {"mtp.fc.weight": torch.ones(2, 64)}, source / "model.safetensors")
    assert "its draft layers" in cli("convert", source, ours, "--quantize", "mlx-4").stderr
    theirs, _ = utils.quantize_model(*unquantized_in_mlx_lm(source, ours, tmp_path / "p"), 64, 4)
    found = dict(tree_flatten(utils.load_model(ours)[0].parameters()))
    for name, x in tree_flatten(theirs.parameters()):
        assert found[name].dtype == x.dtype, name
        assert mx.array_equal(found[name], x), name


def test_gpt_oss_keeps_its_mxfp4(cli, tmp_path):
    source = tmp_path / "source"
    save_random(source, in_whole_groups("gpt_oss"))
    tensors = load_file(source / "model.safetensors")
    for name in [name for name, x in tensors.items() if x.dim() == 3]:
        words, scales = mx.quantize(mx.array(tensors.pop(name).mT.numpy()), mode="mxfp4")
        tensors[name + "_scales"] = torch.tensor(np.array(scales))
        codes = np.array(words.view(mx.uint8)).reshape(*scales.shape, 16)
        tensors[name + "_blocks"] = torch.tensor(codes)
    save_file(tensors, source / "mxfp4.safetensors", {"format": "pt"})
    (source / "mxfp4.safetensors").replace(source / "model.safetensors")
    config = config_of(source) | {"quantization_config": {"quant_method": "mxfp4"}}
    config |= {"rope_theta": 5000.0, "rope_scaling": config["rope_parameters"]}
    (source / "config.json").write_text(json.dumps(config))

    assert cli("convert", source, tmp_path / "ours", "--quantize", "mlx-4").stderr == ""
    theirs, _ = utils.quantize_model(*utils.load_model(source), 64, 4)
    ours, _ = utils.load_model(tmp_path / "ours")
    assert_same_state(parameters_of(ours), parameters_of(theirs))
    assert_within(logits_of(ours), logits_of(theirs), 1e-5)

    name = "model.layers.1.mlp.experts.down_proj"
    down = theirs.layers[1].mlp.experts.down_proj
    decoded = mx.dequantize(down.weight, down.scales, mode="mxfp4").astype(mx.float32)
    for folder in source, tmp_path / "ours":
        loadstone.load_into(folder, state := {name: torch.empty(11, 64, 192)})
        assert torch.equal(state[name].mT, torch.tensor(np.array(decoded)))
