"""`save_model` and `load_model` treat shared tensors as safetensors does."""

import numpy as np
import pytest
import torch

from dropin_support import OURS, REAL, described


def module_of(tensors):
    module = torch.nn.Module()
    for name, tensor in tensors.items():
        module.register_buffer(name, tensor)
    return module


LAYOUTS = {
    "separate": lambda x: {"a": x, "b": x + 1},
    "tied": lambda x: {"lm_head": x, "embedding": x, "other": x + 1},
    "three names": lambda x: {"c": x, "a": x.view(-1), "b": x},
    "a part comes first": lambda x: {"a": x[1], "b": x},
    "two groups": lambda x: {"a": x, "b": (y := x + 1), "c": x, "d": y},
    "transposed": lambda x: {"a": x.T, "b": x + 1},
    "empty": lambda x: {"a": x, "b": torch.zeros(0), "c": torch.zeros(0, 2)},
}


def model(layout, seed):
    values = torch.randn(4, 3, generator=torch.Generator().manual_seed(seed))
    return module_of(LAYOUTS[layout](values))


def contents(path):
    with REAL.safe_open(path, "pt") as file:
        return described(file.get_tensors()), file.metadata()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("metadata", [None, {"note": "x", "c": "mine"}])
def test_same_file_and_each_loads_the_other(layout, metadata, tmp_path):
    saved = model(layout, 1)
    OURS.torch.save_model(saved, tmp_path / "ours", metadata and dict(metadata))
    REAL.torch.save_model(saved, tmp_path / "real", metadata and dict(metadata))
    assert contents(tmp_path / "ours") == contents(tmp_path / "real")
    for package, path in ((OURS, tmp_path / "real"), (REAL, tmp_path / "ours")):
        loaded = model(layout, 2)
        assert package.torch.load_model(loaded, path) == (set(), [])
        assert described(loaded.state_dict()) == described(saved.state_dict())


@pytest.mark.parametrize("backend", ["mmap", "pread"])
@pytest.mark.parametrize(
    "names",
    [
        ["lm_head", "other"],
        ["embedding", "other"],
        ["embedding", "lm_head", "other"],
        ["other"],
        ["lm_head", "extra"],
    ],
    ids=" ".join,
)
def test_same_missing_and_unexpected_names(names, backend, tmp_path):
    path = tmp_path / "file"
    REAL.torch.save_file({name: torch.full((4, 3), float(len(name))) for name in names}, path)
    ours, real = model("tied", 1), model("tied", 1)
    expected = REAL.torch.load_model(real, path, strict=False)
    assert OURS.torch.load_model(ours, path, strict=False, backend=backend) == expected
    assert described(ours.state_dict()) == described(real.state_dict())
    if any(expected):
        with pytest.raises(RuntimeError) as raised:
            OURS.torch.load_model(ours, path)
        assert all(name in str(raised.value) for name in [*expected[0], *expected[1]])


@pytest.mark.parametrize("package", [REAL, OURS], ids=["real", "ours"])
def test_refusals(package, tmp_path):
    x = torch.zeros(4, 3)
    with pytest.raises(RuntimeError):
        package.torch.save_model(module_of({"a": x[:3], "b": x[1:]}), tmp_path / "file")
    with pytest.raises(ValueError):
        package.torch.save_model(module_of({"a": x.T}), tmp_path / "file", force_contiguous=False)
    assert not list(tmp_path.iterdir())


def test_what_does_not_count_as_shared():
    x, array = torch.arange(8.0), np.arange(8.0)
    tensors = {
        "a": x[:4],
        "b": x[4:],
        "c": torch.from_numpy(array),
        "d": torch.from_numpy(array[2:]),
    }
    assert OURS.torch.save(tensors) == REAL.torch.save(tensors)


@pytest.mark.parametrize("tensor", [torch.zeros(8)[2:], torch.zeros(3, device="meta")])
def test_storage_helpers(tensor):
    assert OURS.torch.storage_ptr(tensor) == REAL.torch.storage_ptr(tensor)
    assert OURS.torch.storage_size(tensor) == REAL.torch.storage_size(tensor)
