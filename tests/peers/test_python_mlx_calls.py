"""The same calls, made to MLX and to Loadstone, give the same files and the same results."""

import functools
import os

import mlx.core as mx
import numpy as np
import pytest

import loadstone

A = mx.arange(6, dtype=mx.float32).reshape(2, 3)
B = mx.array([1.5, -2], mx.bfloat16)
METADATA = {
    "text": "x",
    "texts": ["a", "b"],
    "count": mx.array(3, mx.uint32),
    "flag": mx.array(True),
    "scores": mx.array([0.5, 2.0]),
}

# For each: the extension, and a call of a module's saver.
CALLS = {
    "save": ("npy", lambda m, file: m.save(file, A.T)),
    "save by name": ("npy", lambda m, file: m.save(file=file, arr=B)),
    "savez": ("npz", lambda m, file: m.savez(file, A, B, named=A.T)),
    "savez_compressed": ("npz", lambda m, file: m.savez_compressed(file, B, arr_1=A)),
    "save_safetensors": (
        "safetensors",
        lambda m, file: m.save_safetensors(file=file, arrays={"a": A, "b": B}, metadata={"k": "v"}),
    ),
    "save_gguf": (
        "gguf",
        lambda m, file: m.save_gguf(file=file, arrays={"a": A}, metadata=METADATA),
    ),
}

load = functools.partial(loadstone.load, framework="mlx")


def plain(value):
    """Comparable with `==`, types included."""
    if isinstance(value, mx.array):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    assert not isinstance(value, np.ndarray | np.generic)
    return [plain(item) for item in value] if isinstance(value, tuple) else value


@pytest.mark.parametrize(("extension", "call"), CALLS.values(), ids=CALLS)
def test_paths(tmp_path, extension, call):
    call(mx, str(tmp_path / "theirs"))
    call(loadstone, str(tmp_path / "ours"))
    ours, theirs = f"ours.{extension}", f"theirs.{extension}"
    assert sorted(os.listdir(tmp_path)) == [ours, theirs]

    options = {"return_metadata": extension in ("safetensors", "gguf"), "stream": mx.cpu}
    expected = plain(mx.load(tmp_path / theirs, **options))
    assert plain(mx.load(tmp_path / ours, **options)) == expected
    assert plain(load(tmp_path / theirs, format=extension, **options)) == expected


@pytest.mark.parametrize("name", [name for name in CALLS if name != "save_gguf"])
def test_file_objects(tmp_path, name):
    extension, call = CALLS[name]
    ours, theirs = tmp_path / f"ours.{extension}", tmp_path / f"theirs.{extension}"
    for module, path in ((mx, theirs), (loadstone, ours)):
        with path.open("wb") as file:
            call(module, file)
    expected = plain(mx.load(theirs))
    for reader, path in ((mx.load, ours), (load, theirs)):
        with path.open("rb") as file:
            assert plain(reader(file)) == expected


@pytest.mark.parametrize("module", [mx, loadstone])
def test_the_clash_is_a_value_error(tmp_path, module):
    with pytest.raises(ValueError, match="arr_0"):
        module.savez(str(tmp_path / "a"), A, arr_0=B)
