"""Folders with models in subfolders, and weights in a model's side folders."""

import json
import resource
import signal

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from model_files import names_in, random_floats, read_metadata, rows, write_raw
from systems import needs_unix

UNET = {"conv.weight": random_floats(4, 64), "mid.weight": random_floats(64, 64, seed=1)}
ENCODER = {"embed.weight": random_floats(8, 64, seed=2), "ids": np.arange(3)}
UNET_FILE = "unet/diffusion_pytorch_model.safetensors"
ENCODER_FILE = "text_encoder/model.safetensors"
OTHER_FILES = {
    "model_index.json": b'{"unet": ["a", "b"], "text_encoder": ["a", "c"], "tokenizer": []}',
    "sample.png": b"PNG",
    "scheduler/scheduler_config.json": b"{}",
    "tokenizer/extra/vocab.txt": b"a\n",
    "unet/config.json": b'{"sample_size": 8}',
}


def put(folder, name, content, metadata=None):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        save_file(content, path, metadata)
    return path


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def prefixed(prefix, tensors):
    return {f"{prefix}.{name}": array for name, array in tensors.items()}


def halved(tensors):
    return {n: a.astype(np.float16) if a.dtype.kind == "f" else a for n, a in tensors.items()}


def assert_file_holds(path, expected):
    found = load_file(path)
    assert sorted(found) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def names_of(listing):
    return sorted(tensor["name"] for tensor in listing["tensors"])


WHOLE = prefixed("text_encoder", ENCODER) | prefixed("unet", UNET)


@pytest.fixture
def pipeline(tmp_path):
    folder = tmp_path / "pipeline"
    put(folder, UNET_FILE, UNET, {"format": "pt", "steps": "7"})
    put(folder, ENCODER_FILE, ENCODER, {"format": "pt"})
    put(folder, "text_encoder/config.json", b'{"dtype": "float32"}')
    for name, content in OTHER_FILES.items():
        put(folder, name, content)
    return folder


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "new" / "dest"


def test_the_commands_see_one_checkpoint(cli, inspect, pipeline, save):
    listing = inspect(pipeline)
    assert names_of(listing) == sorted(WHOLE)
    assert listing["components"] == ["text_encoder", "unet"]
    assert listing["metadata"] == {"format": "pt", "unet.steps": "7"}
    shown = cli("inspect", pipeline)
    assert "unet: 2 tensors, 4,352 values, 17.4 kB" in rows(shown.stdout) and not shown.stderr
    cli("diff", pipeline, save(WHOLE))
    put(pipeline, "unet/config.json", b"{broken")
    assert "unet/config.json" in cli("verify", pipeline).stderr


def test_a_cast_keeps_the_layout_and_the_other_files(cli, pipeline, dest):
    assert cli("convert", pipeline, dest, "--dtype", "F16").stderr == ""
    files = files_in(dest)
    assert sorted(files) == sorted(files_in(pipeline))
    assert {name: files[name] for name in OTHER_FILES} == OTHER_FILES
    assert json.loads(files["text_encoder/config.json"]) == {"dtype": "float16"}
    assert_file_holds(dest / UNET_FILE, halved(UNET))
    assert_file_holds(dest / ENCODER_FILE, halved(ENCODER))
    assert read_metadata(dest / UNET_FILE) == {"format": "pt", "steps": "7"}
    assert read_metadata(dest / ENCODER_FILE) == {"format": "pt"}
    assert list(dest.rglob(".*")) == []


def test_options_see_the_names_of_the_whole(cli, pipeline, dest):
    options = ["--dtype", "F16", "--keep", "text_*", "--rename", r"^unet\.mid=unet.middle"]
    options += ["--metadata", "unet.note=a", "--metadata", "by=me", "--drop-metadata", "unet.steps"]
    assert cli("convert", pipeline, dest, *options).stderr == ""
    assert_file_holds(dest / ENCODER_FILE, ENCODER)
    renamed = {name.replace("mid", "middle"): array for name, array in UNET.items()}
    assert_file_holds(dest / UNET_FILE, halved(renamed))
    assert json.loads((dest / "text_encoder/config.json").read_text()) == {"dtype": "float32"}
    assert read_metadata(dest / UNET_FILE) == {"format": "pt", "note": "a", "by": "me"}
    assert read_metadata(dest / ENCODER_FILE) == {"format": "pt", "by": "me"}


def test_one_file_gets_the_prefixed_names(cli, pipeline, out):
    cli("convert", pipeline, out)
    assert_file_holds(out, WHOLE)
    assert names_in(out.parent) == [out.name]
    assert "--root" in cli("convert", pipeline, out.with_suffix(".gguf")).stdout


def test_root_takes_a_component_with_its_own_files(cli, pipeline, dest, out):
    cli("convert", pipeline, dest, "--root", "unet")
    assert names_in(dest) == ["config.json", "diffusion_pytorch_model.safetensors"]
    assert_file_holds(dest / "diffusion_pytorch_model.safetensors", UNET)
    cli("convert", pipeline, out, "--root", "unet.mid")
    assert_file_holds(out, {"weight": UNET["mid.weight"]})


def test_a_tensor_that_is_renamed_out_of_every_component_is_refused(cli, pipeline, dest):
    result = cli("convert", pipeline, dest, "--rename", r"^unet\.mid=mid", status=2)
    assert '"mid.weight"' in result.stderr and not dest.parent.exists()


def test_a_component_that_is_filtered_away_is_named(cli, pipeline, dest):
    assert '"unet"' in cli("convert", pipeline, dest, "--exclude", "unet.*").stderr
    assert not (dest / "unet").exists()
    assert_file_holds(dest / ENCODER_FILE, ENCODER)


def test_resharding_in_place_replaces_each_set(cli, pipeline, save):
    cli("convert", pipeline, pipeline, "--force", "--max-shard-size", "2kB")
    index = json.loads((pipeline / f"{UNET_FILE}.index.json").read_text())
    assert sorted(index["weight_map"]) == sorted(UNET) and not (pipeline / UNET_FILE).exists()
    for name, shard in index["weight_map"].items():
        assert_file_holds(pipeline / "unet" / shard, {name: UNET[name]})
    cli("diff", pipeline, save(WHOLE))


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    "name", [UNET_FILE, "scheduler/scheduler_config.json", "unet", "tokenizer"]
)
def test_anything_in_the_way_is_found_before_any_write(cli, pipeline, dest, name, flags):
    put(dest, name, b"old")
    assert name in cli("convert", pipeline, dest, *flags, status=1).stderr
    assert files_in(dest) == {name: b"old"} and len(names_in(dest)) == 1


def test_a_dry_run_lists_every_file(cli, pipeline, dest):
    listed = rows(cli("convert", pipeline, dest, "--dry-run").stdout)
    assert [name for name in files_in(pipeline) if str(dest / name) not in listed] == []
    assert not dest.parent.exists()


@pytest.mark.parametrize("large", ["unet", "side file"])
@needs_unix
def test_a_late_failure_publishes_nothing(cli, pipeline, dest, large):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000 if large == "unet" else 50_000,) * 2)

    put(pipeline, "sample.png", bytes(100_000))
    before = files_in(pipeline)
    for target in [dest, pipeline] if large == "unet" else [dest]:
        arguments = ["convert", pipeline, target, "--dtype", "F16", "--force"]
        assert "too large" in cli(*arguments, status=1, preexec_fn=limit_file_size).stderr
    assert files_in(pipeline) == before and list(pipeline.rglob(".*")) == []
    assert not dest.parent.exists()


def test_old_files_that_loaders_would_use_are_warned_of(cli, pipeline, dest):
    old = [put(dest, "model.safetensors", UNET), put(dest, "scheduler/config.json", b"{}")]
    warned = cli("convert", pipeline, dest).stderr
    assert [path for path in old if f"{path} stays" not in warned] == []


def test_each_component_chooses_its_own_set(cli, pipeline, dest):
    (pipeline / UNET_FILE).unlink()
    put(pipeline, "unet/diffusion_pytorch_model.fp16.safetensors", halved(UNET))
    put(pipeline, "text_encoder/model.fp16.safetensors", halved(ENCODER))
    assert '"model.fp16.safetensors"' in cli("convert", pipeline, dest).stderr
    assert_file_holds(dest / UNET_FILE, halved(UNET))
    assert_file_holds(dest / ENCODER_FILE, ENCODER)


def test_weights_beside_a_pipeline(cli, inspect, pipeline, dest):
    put(pipeline, "lora.safetensors", {"up": random_floats(2)})
    assert str(pipeline / "model_index.json") in cli("inspect", pipeline).stderr
    assert names_of(inspect(pipeline)) == ["up"]
    assert names_of(inspect(pipeline / "model_index.json")) == sorted(WHOLE)

    others = ["whole.safetensors", "vae_decoder/model.onnx", "checkpoint-5/unet/model.safetensors"]
    for name in others:
        put(pipeline, name, b"never read")
    warned = cli("convert", pipeline, dest).stderr
    assert '"lora.safetensors", "whole.safetensors", "checkpoint-5", "vae_decoder"' in warned
    assert sorted(files_in(dest)) == sorted({*files_in(pipeline)} - {*others, "lora.safetensors"})


def test_any_folder_of_models_opens_unless_its_names_clash(cli, inspect, tmp_path):
    put(tmp_path, "v1/weights.safetensors", {"w": random_floats(2)})
    put(tmp_path, "v1.5/model.safetensors", {"w": random_floats(2)})
    put(tmp_path, "checkpoint/.hidden.safetensors", b"")
    assert names_of(inspect(tmp_path)) == ["v1.5.w", "v1.w"]
    put(tmp_path, "v1/weights.safetensors", {"5.x": random_floats(2)})
    assert 'subfolder "v1.5"' in cli("inspect", tmp_path, status=1).stderr


def test_a_broken_component_is_named(cli, pipeline):
    put(pipeline, UNET_FILE, b"")
    assert UNET_FILE in cli("inspect", pipeline, status=1).stderr


def test_a_quantised_component_is_decoded_by_its_own_config(cli, pipeline, dest):
    codes = random_floats(6, 6).astype(ml_dtypes.float8_e4m3fn)
    scales = np.array([[1, 2], [4, 8]], np.float32)
    stored = {"fc.weight": ("F8_E4M3", (6, 6), codes.tobytes())}
    stored["fc.weight_scale_inv"] = ("F32", (2, 2), scales.tobytes())
    write_raw(pipeline / UNET_FILE, stored)
    settings = {"quant_method": "fp8", "weight_block_size": [4, 4]}
    put(pipeline, "unet/config.json", json.dumps({"quantization_config": settings}).encode())
    foreign = b'{"quantization_config": {"quant_method": "unheard-of"}}'
    put(pipeline, "text_encoder/config.json", foreign)

    cli("convert", pipeline, dest, "--dequantize")
    expected = codes.astype(np.float32) * scales.repeat(4, 0).repeat(4, 1)[:6, :6]
    assert_file_holds(dest / UNET_FILE, {"fc.weight": expected})
    assert json.loads((dest / "unet/config.json").read_text()) == {}
    assert (dest / "text_encoder/config.json").read_bytes() == foreign


def test_a_component_is_quantised_as_it_is_alone(cli, pipeline, dest, tmp_path):
    result = cli("convert", pipeline, dest, "--quantize", "mlx-4", "--keep", "text_encoder.*")
    assert result.stderr == ""
    cli("convert", pipeline / "unet", tmp_path / "alone", "--quantize", "mlx-4")
    assert "mid.scales" in load_file(dest / UNET_FILE)
    assert files_in(dest / "unet") == files_in(tmp_path / "alone")
    assert_file_holds(dest / ENCODER_FILE, ENCODER)
    assert (dest / "text_encoder/config.json").read_bytes() == b'{"dtype": "float32"}'


DENSE = {"linear.weight": random_floats(4, 64), "linear.bias": random_floats(4)}


@pytest.fixture
def embedder(tmp_path):
    """As sentence-transformers saves a model."""
    folder = tmp_path / "embedder"
    put(folder, "model.safetensors", ENCODER)
    put(folder, "1_Pooling/config.json", b"{}")
    put(folder, "2_Dense/config.json", b'{"in_features": 64}')
    put(folder, "2_Dense/model.safetensors", DENSE)
    return folder


def test_dtype_converts_the_weights_in_side_folders(cli, inspect, embedder, dest):
    assert names_of(inspect(embedder)) == sorted(ENCODER)
    for target in dest, embedder:
        assert cli("convert", embedder, target, "--dtype", "F16", "--force").stderr == ""
        assert_file_holds(target / "model.safetensors", halved(ENCODER))
        assert_file_holds(target / "2_Dense/model.safetensors", halved(DENSE))
    assert sorted(files_in(dest)) == sorted(files_in(embedder))


def test_keep_reaches_into_side_folders(cli, embedder, dest):
    assert cli("convert", embedder, dest, "--dtype", "F16", "--keep", "2_Dense.*.bias").stderr == ""
    expected = halved(DENSE) | {"linear.bias": DENSE["linear.bias"]}
    assert_file_holds(dest / "2_Dense/model.safetensors", expected)


def test_broken_weights_in_a_side_folder_stop_a_cast(cli, embedder, dest):
    broken = put(embedder, "2_Dense/model.safetensors", b"")
    assert str(broken) in cli("convert", embedder, dest, "--dtype", "F16", status=1).stderr
    assert not dest.parent.exists()
