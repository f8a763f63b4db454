"""A checkpoint on its way to another process."""

import copy
import io
import json
import multiprocessing
import os
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

import loadstone
from arrays import assert_same

VIEWS = {
    "none": lambda c: c,
    "lambda": lambda c: c.filter(lambda info: len(info.shape) == 2).rename(lambda n: n.upper()),
    "generator": lambda c: c.select(name for name in ["ids", "h.0.k"]).rename({"h": "layer"}),
    "slice": lambda c: c.slice("h.*", np.s_[..., 1:3]).transpose("h.0.*"),
    "concat": lambda c: c.concat({"qk": ["h.0.q", "h.0.k"]}).shard(1, 2, {"qk": 0}),
    "cast": lambda c: c.cast(np.float16, "h.0.q").cast({"ids": "int8"}).dequantize(),
    "list": lambda c: loadstone.open([c.filter("h.*"), c.select("ids")], dtype="bfloat16"),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("twin", [copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))])
def test_a_view_survives(model, view, twin):
    original = VIEWS[view](loadstone.open(model))
    expected, other = original.load(), twin(twin(original))
    original.close()
    assert list(other) == list(expected)
    assert_same(other.load(), expected)


def test_a_spawned_worker_gets_the_values(model, tensors):
    view = loadstone.open(model).filter(lambda info: info.dtype == "F32")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(dict, [view]), {k: tensors[k] for k in tensors if "h." in k})


def test_a_long_chain_of_views_is_pickled(model, tensors):
    view = loadstone.open(model)
    for _ in range(5000):
        view = view.filter("*")
    assert_same(pickle.loads(pickle.dumps(view)).load(), tensors)


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    """A merged model, by relative paths, in a working directory that is then left."""
    monkeypatch.chdir(tmp_path)
    one = np.ones((1, 1), np.float32)
    os.mkdir("base")
    os.mkdir("lora")
    save_file({"m.weight": one}, "base/model.safetensors")
    save_file({"m.lora_A.weight": one, "m.lora_B.weight": one}, "lora/adapter_model.safetensors")
    (tmp_path / "base/config.json").write_text("{}")
    (tmp_path / "lora/adapter_config.json").write_text(json.dumps({"r": 1, "lora_alpha": 2}))
    view = loadstone.open("base").merge_lora("lora")
    monkeypatch.chdir("/")
    return view


def test_relative_paths_hold_in_another_directory(tuned):
    assert pickle.loads(pickle.dumps(tuned))["m.weight"].item() == 3


def test_a_list_keeps_what_its_parts_have_read(tuned, model):
    assert pickle.loads(pickle.dumps(loadstone.open([tuned, model])))["m.weight"].item() == 3


@pytest.mark.parametrize("pickled_first", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "base/model.safetensors",
        "base/config.json",
        "lora/adapter_model.safetensors",
        "lora/adapter_config.json",
    ],
)
def test_a_file_that_changed_in_between_is_noticed(tuned, tmp_path, name, pickled_first):
    early = pickle.dumps(tuned)
    path, twin = tmp_path / name, tmp_path / "twin"
    twin.write_bytes(path.read_bytes())
    os.utime(twin, ns=(0, path.stat().st_mtime_ns))
    twin.replace(path)
    with pytest.raises(loadstone.Error, match=f"{name}: it has changed") as caught:
        pickle.loads(early if pickled_first else pickle.dumps(tuned))
    assert caught.value.code == "file_changed"


def test_what_cannot_be_pickled_says_why(model, tensors):
    content = model.read_bytes()
    mixed = [model, {"other": np.ones(1)}]
    for source, kind in [(content, "memory"), (mixed, "memory"), (io.BytesIO(content), "a file")]:
        view = loadstone.open(source).select(tensors)
        with pytest.raises(TypeError, match=f"cannot be pickled, because it reads from {kind}"):
            pickle.dumps(view)
        assert_same(copy.deepcopy(view).load(), tensors)
    with loadstone.open(model) as closed:
        pass
    with pytest.raises(loadstone.Error, match="closed"):
        pickle.dumps(closed)
