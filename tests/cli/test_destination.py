"""What `convert` does to the file system."""

import json
import resource
import stat

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from model_files import names_in, random_floats, read_metadata, read_raw
from systems import needs_unix

INDEX = "model.safetensors.index.json"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "folder"


def test_an_existing_file_needs_force(cli, model, out):
    out.write_text("precious")
    for flags in [[], ["--dry-run"]]:
        assert "--force" in cli("convert", model, out, *flags, status=1).stderr
    cli("convert", model, out, "--force", "--dry-run")
    assert out.read_text() == "precious"
    cli("convert", model, out, "--force")
    assert read_raw(out) == read_raw(model)


def test_an_existing_model_in_a_folder_needs_force(cli, model, folder):
    cli("convert", model, folder, "--max-shard-size", 600)
    before = names_in(folder)
    assert "--force" in cli("convert", model, folder, status=1).stderr
    assert names_in(folder) == before


def test_extra_arguments_from_a_shell_glob(cli, save, tensors, out):
    first, second = save(tensors), save({})
    before = second.read_bytes()
    cli("convert", first, second, out, "--force", status=2)
    cli("convert", first, out, "--include", "steps", "model.norm", status=2)
    assert second.read_bytes() == before and not out.exists()


@pytest.mark.parametrize("name", ["model.safetensor", "model.onnx"])
def test_a_near_miss_or_unwritable_extension_is_wrong_usage(cli, model, out, name):
    assert name in cli("convert", model, out.with_name(name), status=2).stderr
    assert names_in(out.parent) == []


def test_onto_its_own_source(cli, save):
    values = random_floats(3_000_000)
    source = save({"w": values})
    cli("convert", source, source, "--dtype", "F16", "--force")
    assert np.array_equal(load_file(source)["w"], values.astype(np.float16))


def test_the_same_input_gives_the_same_bytes(cli, model, out):
    cli("convert", model, out)
    first = out.read_bytes()
    cli("convert", model, out, "--force", "--no-sync")
    assert out.read_bytes() == first


@needs_unix
def test_modes(cli, model, out):
    cli("convert", model, out, umask=0o027)
    assert stat.S_IMODE(out.stat().st_mode) == 0o640
    out.chmod(0o604)
    cli("convert", model, out, "--force", umask=0o027)
    assert stat.S_IMODE(out.stat().st_mode) == 0o604


def test_a_linked_blob_is_not_written_through(cli, model, out, tmp_path):
    blob = tmp_path / "blob"
    blob.write_text("shared")
    out.symlink_to(blob)
    cli("convert", model, out, "--force")
    assert blob.read_text() == "shared" and read_raw(out) == read_raw(model)


@needs_unix
def test_a_failed_write_leaves_the_old_file(cli, model, out):
    def allow_small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    out.write_text("precious")
    result = cli("convert", model, out, "--force", status=1, preexec_fn=allow_small_files_only)
    assert "too large" in result.stderr
    assert names_in(out.parent) == [out.name] and out.read_text() == "precious"


def test_shards_and_their_index(cli, model, folder):
    cli("convert", model, folder, "--max-shard-size", "0.6KB")
    shards = {path.name: read_raw(path) for path in folder.glob("model-*-of-00003.safetensors")}
    assert names_in(folder) == [*sorted(shards), INDEX]
    assert all(sum(len(t[2]) for t in shard.values()) <= 600 for shard in shards.values())
    places = json.loads((folder / INDEX).read_text())["weight_map"]
    assert {name: shards[file][name] for name, file in places.items()} == read_raw(model)


def test_exactly_the_replaced_set_is_removed(cli, model, folder):
    cli("convert", model, folder, "--max-shard-size", 600)
    bystander = "model.ema-00001-of-00002.safetensors"
    (folder / bystander).write_text("precious")
    cli("convert", folder, folder, "--max-shard-size", 1100, "--force")
    two = [f"model-0000{i}-of-00002.safetensors" for i in (1, 2)]
    assert names_in(folder) == [*two, bystander, INDEX]
    cli("convert", folder, folder, "--force")
    assert names_in(folder) == [bystander, "model.safetensors"]
    assert read_raw(folder / "model.safetensors") == read_raw(model)


def test_a_folder_gets_a_true_config_and_the_tokenizer(cli, tensors, tmp_path, folder):
    source = tmp_path / "source"
    source.mkdir()
    save_file(tensors, source / "model.safetensors")
    (source / "config.json").write_text('{"hidden_size": 8, "torch_dtype": "float32"}')
    (source / "tokenizer.json").write_text("{}")
    cli("convert", source, folder, "--dtype", "BF16")
    assert names_in(folder) == names_in(source)
    config = json.loads((folder / "config.json").read_text())
    assert config == {"hidden_size": 8, "torch_dtype": "bfloat16"}
    assert read_metadata(folder / "model.safetensors") == {"format": "pt"}


@pytest.fixture
def shards(cli, model, tmp_path):
    cli("convert", model, tmp_path / "set", "--max-shard-size", "600")
    return sorted((tmp_path / "set").glob("*.safetensors"))


def test_one_shard_cannot_destroy_the_rest_of_its_set(cli, shards):
    folder = shards[0].parent
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for destination in (folder, shards[1]):
        assert shards[1].name in cli("convert", shards[0], destination, "--force", status=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    cli("convert", shards[0], shards[0], "--force", "--dtype", "F16")
    cli("verify", folder)


def test_shards_that_another_index_names_stay(cli, shards):
    folder = shards[0].parent
    index = (folder / "model.safetensors.index.json").read_text()
    other = folder / "v2.safetensors.index.json"
    other.write_text(index.replace('"metadata": {', '"metadata": {"best_loss": NaN,'))
    cli("convert", folder, folder, "--force")
    cli("diff", folder, other)


def test_a_lone_shard_is_not_cast_without_its_scales(cli, save, tmp_path):
    weight = np.ones(4, ml_dtypes.float8_e4m3fn)
    source = save({"l.weight": weight, "l.weight_scale_inv": np.ones(1, np.float32)})
    cli("convert", source, tmp_path / "set", "--max-shard-size", "4")
    shard = tmp_path / "set" / "model-00002-of-00002.safetensors"
    assert "scaled FP8" in cli("load", shard, "--dtype", "BF16", status=1).stderr


@pytest.mark.parametrize(
    ("stored", "written"),
    [("adapter_model",) * 2, ("diffusion_pytorch_model",) * 2, ("model.fp16", "model")],
)
def test_a_folder_keeps_its_standard_name_and_says_what_it_left(
    cli, model, tmp_path, stored, written
):
    (tmp_path / "in" / "voices").mkdir(parents=True)
    (tmp_path / "in" / "config.json").write_text('{"dtype": "float32"}')
    source = model.rename(tmp_path / "in" / f"{stored}.safetensors")
    assert 'not copied: "voices"' in cli("convert", source, tmp_path / "to").stderr
    weights, config = tmp_path / "to" / f"{written}.safetensors", tmp_path / "to" / "config.json"
    assert set(weights.parent.iterdir()) == {weights, config}
    cli("convert", weights, weights, "--dtype", "F16", "--force")
    assert config.read_text() == '{"dtype": "float16"}'


def test_old_weights_that_loaders_prefer_are_told(cli, model, tmp_path):
    cli("convert", model, tmp_path / "both")
    result = cli("convert", model, tmp_path / "both", "--to", "pytorch")
    assert "model.safetensors stays, and loaders will open it" in result.stderr
