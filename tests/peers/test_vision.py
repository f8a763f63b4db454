"""`convert --mmproj` gives llama.cpp a vision tower that computes what transformers' does."""

import copy
import functools
import json
import shutil
from types import SimpleNamespace

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

import loadstone
from family_models import MODELS, assert_within, save_random
from llama_cpp_support import dtypes_of, edit_json, metadata_of, needs_llama_cpp
from tower_models import TOWERS, save_with_tower, seen_by_llama_cpp, seen_by_transformers

pytestmark = needs_llama_cpp


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """`saved(name)` is the folder and the loaded model for a row of `TOWERS`."""

    @functools.cache
    def save(name):
        folder = tmp_path_factory.mktemp(name)
        return SimpleNamespace(folder=folder, loaded=save_with_tower(folder, TOWERS[name]))

    return save


@pytest.fixture
def copied(saved, tmp_path):
    return lambda name: shutil.copytree(saved(name).folder, tmp_path / "model")


@pytest.fixture
def files(tmp_path):
    return tmp_path / "text.gguf", tmp_path / "mmproj.gguf"


@pytest.fixture
def arguments(files):
    return lambda folder, *more: ["convert", folder, files[0], "--mmproj", files[1], *more]


def assert_sees_the_same(files, loaded, tower, share=0.01):
    expected = seen_by_transformers(loaded, tower)
    tiles = seen_by_llama_cpp(*files, tower).view(-1, *expected.shape)
    assert len(tiles) > 0
    for tile in tiles:  # Idefics3's only tile and its overview are the same picture.
        assert_within(tile, expected, share)


def edit_weights(folder, change):
    weights = load_file(folder / "model.safetensors")
    change(weights)
    save_file(weights, folder / "model.safetensors")


def test_each_family_with_a_tower_has_a_model(cli):
    listed = json.loads(cli("architectures", "--json").stdout)["architectures"]
    tested = {MODELS[tower.text].family for tower in TOWERS.values()}
    assert {family["name"] for family in listed if family["has_mmproj"]} == tested


@pytest.mark.parametrize("name", TOWERS)
def test_llama_cpp_sees_what_transformers_does(cli, saved, arguments, files, name):
    said = cli(*arguments(saved(name).folder, "--no-sync")).stderr
    assert TOWERS[name].warns in said
    assert said.count("warning") == bool(TOWERS[name].warns), said
    assert_sees_the_same(files, saved(name).loaded, TOWERS[name])


@pytest.mark.parametrize("name", ["gemma3", "qwen2_5_vl"])
def test_the_names_and_files_of_both_versions_of_transformers(
    cli, saved, copied, arguments, files, name
):
    cli(*arguments(saved(name).folder))
    expected = files[1].read_bytes()
    folder = copied(name)
    in_memory = {key: value.clone() for key, value in saved(name).loaded.state_dict().items()}
    older = {
        key.removeprefix("model.").replace("vision_tower.", "vision_tower.vision_model."): value
        for key, value in in_memory.items()
    }
    processor = {"image_processor": TOWERS[name].preprocessor}
    (folder / "processor_config.json").write_text(json.dumps(processor))
    (folder / "preprocessor_config.json").write_text("{}")
    for weights in (in_memory, older):
        save_file(weights, folder / "model.safetensors")
        cli(*arguments(folder, "--force"))
        assert files[1].read_bytes() == expected


def test_the_text_model_is_the_same_without_it(cli, saved, arguments, files, tmp_path):
    cli(*arguments(saved("qwen3_vl").folder))
    said = cli("convert", saved("qwen3_vl").folder, tmp_path / "alone.gguf").stderr
    assert "--mmproj" in said
    assert (tmp_path / "alone.gguf").read_bytes() == files[0].read_bytes()


@pytest.mark.parametrize(
    ("flags", "dtype", "file_type"),
    [
        (["--dtype", "BF16"], "BF16", 32),
        (["--quantize", "Q8_0"], "F32", 0),
        (["--quantize", "Q8_0", "--dtype", "F16"], "F16", 1),
    ],
)
def test_dtypes(cli, saved, arguments, files, flags, dtype, file_type):
    cli(*arguments(saved("gemma3").folder, *flags))
    for name, found in dtypes_of(cli, files[1]).items():
        is_matrix = name.endswith("weight") and ("attn_" in name or "ffn_" in name)
        assert found == (dtype if is_matrix else "F32"), name
    assert metadata_of(cli, files[1])["general.file_type"] == file_type
    assert ("Q8_0" in dtypes_of(cli, files[0]).values()) == ("--quantize" in flags)
    assert_sees_the_same(files, saved("gemma3").loaded, TOWERS["gemma3"], 0.1)


def test_an_adapter_changes_the_tower(cli, saved, arguments, files, tmp_path):
    model = saved("qwen2_5_vl")
    config = peft.LoraConfig(r=2, target_modules=["qkv", "up_proj"], init_lora_weights=False)
    tuned = peft.get_peft_model(copy.deepcopy(model.loaded), config)
    tuned.save_pretrained(tmp_path / "adapter")
    cli(*arguments(model.folder, "--lora", tmp_path / "adapter"))
    assert_sees_the_same(files, tuned.merge_and_unload(), TOWERS["qwen2_5_vl"])


def test_a_tokenizer_from_elsewhere_goes_to_the_text_model(cli, saved, copied, arguments, files):
    folder = copied("qwen3_vl")
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    cli(*arguments(saved("qwen3_vl").folder, "--tokenizer", folder))
    assert metadata_of(cli, files[0])["tokenizer.chat_template"] == "{{ messages }}"
    assert_sees_the_same(files, saved("qwen3_vl").loaded, TOWERS["qwen3_vl"])


def test_fp8_is_decoded(cli, saved, copied, arguments, files):
    folder, loaded = copied("qwen3_vl"), copy.deepcopy(saved("qwen3_vl").loaded)
    name = "model.visual.blocks.1.attn.qkv.weight"
    codes = (loaded.state_dict()[name] * 64).to(torch.float8_e4m3fn)
    scale = torch.full((1, 1), 1 / 32)
    loaded.state_dict()[name].copy_(codes.float() * scale)
    edit_weights(folder, lambda weights: weights.update({name: codes, f"{name}_scale_inv": scale}))
    scheme = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    edit_json(folder / "config.json", lambda config: config.update(quantization_config=scheme))
    cli(*arguments(folder))
    assert_sees_the_same(files, loaded, TOWERS["qwen3_vl"])


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("gemma3", {"hidden_act": "relu"}, "vision_config.hidden_act"),
        ("gemma3", {"intermediate_size": 32}, "swaps"),
        ("gemma3", {"image_size": 35}, "mm_tokens_per_image"),
        ("gemma3", {"num_attention_heads": 3}, "no multiple of 3"),
        ("gemma3", {"num_hidden_layers": 10}, "16 unused"),
        ("gemma3", {"num_hidden_layers": 12}, "16 missing"),
        ("idefics3", {"intermediate_size": 57}, "33 misshapen"),
        ("idefics3", {"image_size": 35}, "scale_factor"),
        ("qwen2_5_vl", {"fullatt_block_indexes": [2, 5]}, "fullatt_block_indexes"),
        ("qwen2_5_vl", {"window_size": 56}, "window_size"),
        ("qwen2_5_vl", {"rope_parameters": {"rope_theta": 100}}, "rope_theta"),
        ("qwen3_vl", {"deepstack_visual_indexes": [3, 11]}, "deepstack_visual_indexes"),
        ("qwen3_vl", {"num_position_embeddings": 60}, "num_position_embeddings"),
        ("qwen3_vl", {"out_hidden_size": 64}, "out_hidden_size"),
        ("qwen3_vl", {"spatial_merge_size": 3}, "spatial_merge_size"),
    ],
)
def test_a_config_that_does_not_fit(assert_refused, copied, arguments, name, change, said):
    folder = copied(name)
    edit_json(folder / "config.json", lambda config: config["vision_config"].update(change))
    assert_refused(arguments(folder), str(folder), said)


@pytest.mark.parametrize(
    ("name", "change", "status"),
    [
        ("gemma3", {"do_pan_and_scan": True}, 0),
        ("idefics3", {"do_image_splitting": False}, 0),
        ("idefics3", {"max_image_size": {"longest_edge": 20}}, 0),
        ("qwen2_5_vl", {"max_pixels": 200_704}, 0),
        ("qwen2_5_vl", {"image_mean": [0.5, 0.5]}, 1),
        ("qwen2_5_vl", {"image_std": 0}, 1),
    ],
)
def test_other_preprocessing_is_named(cli, copied, arguments, name, change, status):
    folder = copied(name)
    edit_json(folder / "preprocessor_config.json", lambda config: config.update(change))
    said = cli(*arguments(folder, "--dry-run"), status=status).stderr
    assert f"preprocessor_config.json: {next(iter(change))}" in said


def test_models_that_give_no_mmproj(assert_refused, copied, arguments, tmp_path):
    for name, said in (("gemma3", "no vision tower"), ("mistral3", 'not that of "mistral3"')):
        save_random(tmp_path / name, MODELS[name])
        assert_refused(arguments(tmp_path / name), said)
    folder = copied("qwen3_vl")
    (folder / "preprocessor_config.json").unlink()
    assert_refused(arguments(folder), "no preprocessor_config.json")
    edit_json(
        folder / "config.json", lambda config: config["text_config"].update(hidden_act="relu")
    )
    assert_refused(arguments(folder), "hidden_act")


def test_wrong_usage(assert_refused, saved, arguments, files, tmp_path):
    folder = saved("qwen3_vl").folder
    assert_refused(arguments(folder, "--plain"), "--mmproj excludes --plain", status=2)
    for destination, mmproj, said in (
        (tmp_path / "out", files[1], "goes with a GGUF model"),
        (files[0], tmp_path / "tower.safetensors", "no .gguf file"),
        (files[0], tmp_path / ".." / tmp_path.name / files[0].name, "the text model goes"),
    ):
        assert_refused(["convert", folder, destination, "--mmproj", mmproj], said, status=2)


def test_dry_run_and_force_cover_both(cli, assert_refused, saved, arguments, files, tmp_path):
    folder = saved("qwen3_vl").folder
    listed = cli(*arguments(folder, "--dry-run")).stdout
    assert all(str(file) in listed for file in files)
    assert list(tmp_path.iterdir()) == []
    files[1].write_text("old")
    assert_refused(arguments(folder), str(files[1]), "exists")
    assert_refused(arguments(folder, "--dry-run"), str(files[1]), "exists")
    cli(*arguments(folder, "--force"))
    assert metadata_of(cli, files[1])["general.architecture"] == "clip"
    assert set(tmp_path.iterdir()) == set(files)


def test_progress_and_the_result_cover_both(saved, files):
    reports = []
    result = loadstone.convert(
        saved("qwen3_vl").folder,
        files[0],
        mmproj=files[1],
        progress=lambda done, total: reports.append((done, total)),
    )
    total = sum(info.bytes for file in files for info in loadstone.open(file).infos())
    assert tuple(result.files) == files
    assert reports == sorted(reports)
    assert (reports[0], reports[-1]) == ((0, total), (total, total))


@pytest.mark.parametrize("replaces", [False, True])
def test_a_late_failure_takes_the_tower_back(saved, files, tmp_path, replaces):
    def block_the_text_model(done, total):
        if done == total:
            (files[0] / "inside").mkdir(parents=True, exist_ok=True)

    if replaces:
        files[1].write_text("old")
    with pytest.raises(loadstone.Error, match=files[0].name):
        loadstone.convert(
            saved("qwen3_vl").folder,
            files[0],
            mmproj=files[1],
            force=True,
            progress=block_the_text_model,
        )
    left = {file.name: file.read_text() for file in tmp_path.iterdir() if file.is_file()}
    assert left == ({files[1].name: "old"} if replaces else {})
