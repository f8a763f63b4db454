"""What the released program writes opens today, and holds what the release finds in it."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tiny_models import Model, write_model

GGUF_DTYPES = ["f8", "f4", "f2", "i8", "i4", "i2", "i1"]
NUMPY_DTYPES = [*GGUF_DTYPES, "u8", "u4", "u2", "u1", "bool", "c8"]
TORCH_DTYPES = [*NUMPY_DTYPES, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
GGML_TYPES = ["Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "Q4_K_M"]
MLX_TYPES = [f"mlx-{bits}" for bits in (2, 3, 4, 5, 6, 8)]

# The destination's name -> the source, and the flags. These keep the source's tensors as they are.
COPIES = {
    "single.safetensors": ("torch-dtypes", "--metadata note=größe"),
    "sharded": ("torch-dtypes", "--max-shard-size 500"),
    "single.gguf": ("gguf-dtypes", "--metadata note=größe"),
    "split.gguf": ("gguf-dtypes", "--max-shard-size 500"),
    "single.pt": ("torch-dtypes", ""),
    "sharded-pytorch/": ("torch-dtypes", "--to pytorch --max-shard-size 500"),
    "array.npy": ("one-array", ""),
    "stored.npz": ("numpy-dtypes", ""),
    "deflated.npz": ("numpy-dtypes", "--compress"),
    "model-folder": ("model", "--max-shard-size 1MB"),
}
QUANTISED = {
    **{f"{kind}.gguf": ("model", f"--quantize {kind}") for kind in GGML_TYPES},
    **{kind: ("model", f"--quantize {kind}") for kind in MLX_TYPES},
    "split-Q8_0.gguf": ("model", "--quantize Q8_0 --max-shard-size 500kB"),
    "sharded-mlx-4": ("model", "--quantize mlx-4 --group-size 32 --max-shard-size 300kB"),
}
STORED = COPIES | QUANTISED | {"model.gguf": ("model", "")}


def arrays_of(dtypes):
    generator = np.random.default_rng(0)
    arrays = {
        f"of.{np.dtype(dtype).name}": generator.integers(100, size=(3, 5, 7)).astype(dtype)
        for dtype in dtypes
    }
    return arrays | {"größe": generator.standard_normal(11)}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    odd_shapes = {"scalar": np.array(2.5, np.float32), "empty": np.zeros((0, 3), np.float32)}
    for name, arrays in {
        "gguf-dtypes": arrays_of([*GGUF_DTYPES, ml_dtypes.bfloat16]),
        "numpy-dtypes": arrays_of(NUMPY_DTYPES) | odd_shapes,
        "torch-dtypes": arrays_of(TORCH_DTYPES) | odd_shapes,
        "one-array": {"arr_0": np.arange(24, dtype=np.float32).reshape(2, 3, 4)},
    }.items():
        save_file(arrays, folder / name, {"author": "me"})
    write_model(folder / "model", Model("qwen3", tied=False))
    return folder


@pytest.fixture
def store(released_cli, sources, tmp_path):
    """`store(name)` has the release write that row, and gives the path that opens it."""

    def write(name):
        source, flags = STORED[name]
        (folder := tmp_path / "stored").mkdir()
        released_cli("convert", sources / source, f"{folder}/{name}", "--no-sync", *flags.split())
        if "--max-shard-size" in flags:
            assert list(folder.rglob("*-00002-of-*"))
        return min(folder.iterdir())  # The first part of a split file stands for the whole.

    yield write
    shutil.rmtree(tmp_path)


@pytest.fixture
def todays_cli(cli):
    return lambda *arguments: cli(*arguments).stdout


def listing(run, path):
    return json.loads(run("inspect", path, "--json", "--hash"))


def tensors(run, path):
    found = {
        t["name"]: (t["dtype"], t["shape"], t["sha256"]) for t in listing(run, path)["tensors"]
    }
    assert found
    return found


def assert_opens_alike(released_cli, todays_cli, path):
    assert tensors(todays_cli, path) == tensors(released_cli, path)
    released, today = listing(released_cli, path), listing(todays_cli, path)
    for key in ("format", "metadata"):
        assert today[key] == released[key]
    todays_cli("verify", path)


@pytest.mark.parametrize("name", STORED)
def test_it_opens_as_it_did(released_cli, todays_cli, store, name):
    assert_opens_alike(released_cli, todays_cli, store(name))


@pytest.mark.parametrize("name", COPIES)
def test_it_holds_what_was_put_in(released_cli, todays_cli, sources, store, name):
    assert tensors(todays_cli, store(name)) == tensors(released_cli, sources / COPIES[name][0])


@pytest.mark.parametrize("name", QUANTISED)
def test_it_decodes_as_it_did(released_cli, todays_cli, store, name, tmp_path):
    path, flags = store(name), ["--dequantize", "--dtype", "F32", "--no-sync"]
    released_cli("convert", path, tmp_path / "released", *flags)
    todays_cli("convert", path, tmp_path / "today", *flags)
    assert tensors(todays_cli, tmp_path / "today") == tensors(released_cli, tmp_path / "released")


def test_a_pulled_model_opens_offline(released_cli, todays_cli, hub_model, monkeypatch):
    released_cli("pull", hub_model)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_opens_alike(released_cli, todays_cli, hub_model)
