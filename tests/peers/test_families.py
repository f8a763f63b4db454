"""Every family goes to llama.cpp and back, and all that its tables give it works."""

import copy
import json
import re
import shutil
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import loadstone
from family_models import (
    CLASSIFIER,
    MODELS,
    PROMPT,
    assert_within,
    load_back,
    results_of,
    save_random,
)
from llama_cpp_support import ask, dtypes_of, llama_quantize, needs_llama_cpp
from mix_support import planned_by_llama_quantize, run_llama, write_imatrix

pytestmark = needs_llama_cpp

ROLES_PAGE = (Path(__file__).parents[2] / "docs/families.md").read_text()


@pytest.fixture(scope="module", params=MODELS)
def saved(request, cli, tmp_path_factory):
    """A model's folder, its file for llama.cpp, and what transformers computes with it."""
    model, root = MODELS[request.param], tmp_path_factory.mktemp("family")
    folder, file = root / "model", root / "model.gguf"
    loaded = save_random(folder, model)
    said = cli("convert", folder, file, "--no-sync").stderr
    expected = results_of(loaded, folder)
    yield SimpleNamespace(
        model=model, loaded=loaded, folder=folder, file=file, said=said, expected=expected
    )
    shutil.rmtree(root)


def test_each_family_has_a_model(cli):
    listed = {
        each["name"] for each in json.loads(cli("architectures", "--json").stdout)["architectures"]
    }
    assert listed - {model.family for model in MODELS.values()} == {"qwen3_reranker"}


def test_llama_cpp_computes_what_transformers_does(saved):
    assert saved.model.warns in saved.said
    assert saved.said.count("warning") == bool(saved.model.warns), saved.said
    if saved.model.gives_logits:
        assert_within(ask(saved.file, tokens=PROMPT).logits, saved.expected, 0.01)
        return
    takes_softmax = saved.model.auto_class is CLASSIFIER and saved.model.family == "qwen3"
    expected = saved.expected.softmax(0) if takes_softmax else saved.expected
    assert_within(ask(saved.file, tokens=PROMPT, embeds=True).embeddings, expected, 0.01)


def test_the_way_back_gives_the_same_model(cli, saved, tmp_path):
    assert cli("convert", saved.file, tmp_path, "--no-sync").stderr == ""
    assert_within(results_of(load_back(tmp_path, saved.model), tmp_path), saved.expected, 0.001)


def test_diff_takes_the_folder_and_the_file_for_one_model(saved):
    for sides in [(saved.folder, saved.file), (saved.file, saved.folder)]:
        with warnings.catch_warnings(action="always", record=True) as warned:
            result = loadstone.diff(*sides, as_model=True)
        drops_rows = any("first 2 rows are not compared" in str(each.message) for each in warned)
        assert drops_rows == (saved.model.family == "xlm-roberta")
        # GGUF has the text model alone.
        lacking = re.compile("vision_|visual|connector|projector")
        unequal = [row.name for row in result.tensors if row.outcome != "equal"]
        assert [name for name in unequal if not lacking.search(name)] == []
        assert result.total.relative_error == 0
        assert [each.role for each in result.roles if f"`{each.role}`" not in ROLES_PAGE] == []


def copy_of(saved, tmp_path):
    return shutil.copytree(saved.folder, tmp_path / saved.folder.name)


def assert_gives_the_same_file(cli, saved, folder):
    cli("convert", folder, folder / "same.gguf", "--no-sync")
    cli("diff", saved.file, folder / "same.gguf")


def test_a_config_with_older_spellings_and_no_defaults_gives_the_same_file(cli, saved, tmp_path):
    folder = copy_of(saved, tmp_path)
    config = {**saved.model.config, "architectures": [type(saved.loaded).__name__]}
    (folder / "config.json").write_text(json.dumps(config))
    assert_gives_the_same_file(cli, saved, folder)


@pytest.mark.parametrize("wrapper", ["", "module._orig_mod."])
def test_a_trainers_state_dict_gives_the_same_file(cli, saved, tmp_path, wrapper):
    """It has the names of transformers' memory, fused experts, and both of two tied names."""
    folder = copy_of(saved, tmp_path)
    state = {wrapper + name: tensor.clone() for name, tensor in saved.loaded.state_dict().items()}
    save_file(state, folder / "model.safetensors")
    assert_gives_the_same_file(cli, saved, folder)
    cli("diff", saved.folder, folder, "--as-model")


def test_roles_bind_alike_from_the_folder_and_the_file(saved):
    from_folder = loadstone.load_model(saved.folder, framework="torch")
    from_file = loadstone.load_model(saved.file, framework="torch")
    for module in from_folder.modules:
        other = from_file.at(module.role, module.layer, module.expert)
        first = 2 if saved.model.family == "xlm-roberta" else 0  # GGUF lacks two positions.
        torch.testing.assert_close(other.weight[first:], module.weight[first:], atol=1e-6, rtol=0)
        assert f"`{module.role}`" in ROLES_PAGE
    text = saved.loaded.state_dict().items()
    towers = ("vision_", "visual", "connector", "projector")
    distinct = {t.data_ptr(): t for name, t in text if not any(part in name for part in towers)}
    total = sum(tensor.double().square().sum() for tensor in from_folder.tensors().values())
    torch.testing.assert_close(total, sum(t.double().square().sum() for t in distinct.values()))


def test_the_mix_is_that_of_llama_quantize(cli, saved, tmp_path):
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    cli("convert", saved.folder, ours, "--quantize", "Q4_K_M", "--no-sync")
    llama_quantize(saved.file, theirs, "Q4_K_M")
    assert dtypes_of(cli, ours) == dtypes_of(cli, theirs)
    found, expected = (
        loadstone.open(file).from_gguf().load(dtype="float32") for file in (ours, saved.file)
    )
    for name, values in expected.items():
        assert ((found[name] - values) ** 2).sum() <= 0.01 * (values**2).sum(), name


def test_each_matrix_has_its_class_in_llama_quantize(saved, tmp_path):
    """With rows of 256, where these mixes tell every class from the others."""
    source, file = loadstone.open(saved.file), tmp_path / "wide.gguf"
    tensors = {
        info.name: np.zeros(info.shape, "f4")
        if info.name.endswith("bias") or len(info.shape) < 2
        else np.zeros((*info.shape[:-2], min(info.shape[-2], 2), 256), "f4")
        for info in source.infos()
    }
    loadstone.save(file, tensors, metadata=source.metadata, sync=False)
    means = {
        name: np.ones((values[..., 0, 0].size, values.shape[-1]))
        for name, values in tensors.items()
        if values.ndim > 1
    }
    imatrix = write_imatrix(tmp_path / "imatrix.dat", means)
    for mix in ("IQ3_XS", "IQ3_XXS", "IQ2_S", "Q3_K_M", "MXFP4_MOE"):
        view = loadstone.open(file).quantize(mix, imatrix=imatrix)
        expected, _ = planned_by_llama_quantize(file, mix, imatrix)
        assert {info.name: info.dtype for info in view.infos()} == expected, mix


def test_a_matrix_from_llama_imatrix_fits_the_folder(cli, saved, tmp_path):
    if not saved.model.gives_logits:
        pytest.skip("llama-imatrix measures only models that give logits")
    text, imatrix = tmp_path / "text.txt", tmp_path / "imatrix.gguf"
    text.write_text(ROLES_PAGE[:600])
    flags = "-c", "32", "--chunks", "1", "-t", "1", "--no-ppl", "--process-output"
    run_llama("llama-imatrix", "-m", saved.file, "-f", text, "-o", imatrix, *flags)
    flags = "--quantize", "Q4_0", "--imatrix", imatrix, "--dry-run"
    assert "importance" not in cli("convert", saved.folder, tmp_path / "out.gguf", *flags).stderr


def test_an_adapter_is_merged(cli, saved, tmp_path):
    linear = (torch.nn.Linear, transformers.Conv1D)
    modules = saved.loaded.named_modules()
    targets = [name for name, each in modules if type(each) in linear and ".1." in name]
    # PEFT refuses the projections that Mamba2's kernels read past it.
    targets = [name for name in targets if "mixer.out_proj" not in name and "visual" not in name]
    torch.manual_seed(1)
    options = peft.LoraConfig(target_modules=targets, lora_alpha=16, init_lora_weights=False)
    adapted = peft.get_peft_model(copy.deepcopy(saved.loaded), options)
    adapted.save_pretrained(tmp_path / "adapter")
    expected = results_of(adapted.merge_and_unload(), saved.folder)
    assert (expected - saved.expected).abs().max() > 0.004 * saved.expected.abs().mean()
    for base in (saved.folder, saved.file):
        merged, back = tmp_path / f"{base.is_dir()}.gguf", tmp_path / f"{base.is_dir()}"
        cli("convert", base, merged, "--lora", tmp_path / "adapter", "--no-sync")
        cli("convert", merged, back, "--no-sync")
        assert_within(results_of(load_back(back, saved.model), back), expected, 0.001)


OUTPUT_MATRIX = re.compile(
    r"(o_proj|out_proj|down_proj|w2|Wo|c_proj|output_linear|(output|attention)\.dense|4h_to_h)(\.weight)?$"
)


def test_a_rank_computes_its_share_from_its_own_part_alone(saved, tmp_path):
    """With the other rank's outputs gone, nothing else that the other rank holds may count."""
    if saved.model.family.startswith("olmo"):
        pytest.skip("OLMo norms all its heads together, which takes a sum over the ranks")
    folder = copy_of(saved, tmp_path)
    weights = {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}
    places = {name: torch.arange(t.numel()).view(t.shape).float() for name, t in weights.items()}
    save_file(places, folder / "model.safetensors")
    foreign = loadstone.open(folder).shard(1, 2).load(framework="torch")
    cut = [n for n in weights if re.search(r"\.\d+\.", n) and foreign[n].shape != weights[n].shape]
    assert sum(weights[name].numel() for name in cut) > 0.7 * sum(
        t.numel() for t in weights.values()
    )

    results = []
    for names in (filter(OUTPUT_MATRIX.search, cut), cut):
        for name in names:
            weights[name].view(-1)[foreign[name].long().flatten()] = 0
        save_file(weights, folder / "model.safetensors")
        rank = saved.model.auto_class.from_pretrained(folder, attn_implementation="eager")
        results.append(results_of(rank, folder))
    assert (results[0] - saved.expected).abs().max() > 0.02 * saved.expected.abs().mean()
    assert_within(results[1], results[0], 1e-4)
