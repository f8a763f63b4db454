"""What is inside a checkpoint, its views, and the ways to deliver it."""

import io
import pickle
from collections.abc import Mapping

import numpy as np
import pytest
import safetensors

import loadstone
from arrays import assert_same


@pytest.fixture
def checkpoint(model):
    with loadstone.open(model) as opened:
        yield opened


def test_it_is_a_mapping_in_the_order_of_the_data(checkpoint, model, tensors):
    assert isinstance(checkpoint, Mapping)
    order = safetensors.safe_open(model, "np").offset_keys()
    assert order != sorted(order)
    assert list(checkpoint) == list(checkpoint.keys()) == list(checkpoint.load()) == order
    assert len(checkpoint) == len(tensors)
    assert "ids" in checkpoint and "other" not in checkpoint and 3 not in checkpoint
    assert checkpoint.get("other") is None and checkpoint.get(3) is None
    assert_same(dict(checkpoint.items()), tensors)


def test_what_is_inside(checkpoint, model, tensors):
    info = checkpoint.info("h.0.q")
    assert (info.name, info.dtype, info.shape, info.bytes) == ("h.0.q", "F32", (6, 8), 192)
    assert model.read_bytes()[info.offset :][:192] == tensors["h.0.q"].tobytes()
    assert checkpoint.sources[info.source] == str(model)
    assert info in checkpoint.infos() and pickle.loads(pickle.dumps(info)) == info
    assert (checkpoint.format, checkpoint.metadata) == ("safetensors", {"format": "np"})
    assert checkpoint.transpose("h.0.q").info("h.0.q").offset is None


def test_repr(checkpoint, model):
    assert repr(checkpoint) == (
        f"<loadstone.Checkpoint '{model}': safetensors, 5 tensors (BOOL, F32, I64), 563 bytes>"
    )
    assert repr(loadstone.open({})) == "<loadstone.Checkpoint: memory, 0 tensors, 0 bytes>"
    checkpoint.close()
    assert repr(checkpoint) == "<loadstone.Checkpoint, closed>"


def test_closing_spares_views_and_streams(checkpoint, tensors):
    view, stream = checkpoint.select("ids"), checkpoint.stream()
    checkpoint.close()
    with pytest.raises(ValueError, match="closed"):
        checkpoint["ids"]
    assert_same(view["ids"], tensors["ids"])
    assert_same(dict(stream), tensors)


def test_filter_and_select(checkpoint):
    assert set(checkpoint.filter("*.q")) == {"h.0.q", "h.1.q"}
    assert set(checkpoint.filter(("*.k", "mask"))) == {"h.0.k", "mask"}
    assert set(checkpoint.filter(lambda info: len(info.shape) == 1)) == {"ids", "mask"}
    assert list(checkpoint.select(["mask", "h.0.q", "ids"]).load()) == ["mask", "h.0.q", "ids"]


def test_rename(checkpoint, tensors):
    by_rules = checkpoint.filter("h.*").rename({r"^h\.(\d)": r"layer\1", "layer1": "last"})
    assert set(by_rules) == {"layer0.q", "layer0.k", "last.q"}
    by_function = checkpoint.rename(lambda name: name.upper() if name == "ids" else None)
    assert_same(by_function.load(), {"IDS": tensors["ids"]})


@pytest.mark.parametrize(
    "index",
    [np.s_[1], np.s_[-1, 1:], np.s_[..., ::3], np.s_[1, ..., -2], np.s_[5:2], np.s_[-99 : 2**70]],
)
def test_slice_is_numpy_indexing(checkpoint, tensors, index):
    expected = {
        name: np.asarray(value[index]) if name.endswith("q") else value
        for name, value in tensors.items()
    }
    view = checkpoint.slice("*.q", index)
    assert view.info("h.1.q").shape == expected["h.1.q"].shape
    assert_same(view.load(), expected)


def test_transpose_and_concat(checkpoint, tensors):
    q, k, cube = tensors["h.0.q"], tensors["h.0.k"], tensors["h.1.q"]
    assert_same(checkpoint.transpose("h.*")["h.1.q"], cube.swapaxes(1, 2))
    assert_same(checkpoint.transpose("h.*", 0, 1)["h.1.q"], cube.swapaxes(0, 1))
    groups = {"qk": ["h.0.q", "h.0.k"]}
    assert_same(checkpoint.concat(groups)["qk"], np.concatenate([q, k]))
    assert_same(checkpoint.concat(groups, 1)["qk"], np.concatenate([q, k], 1))
    assert_same(checkpoint.concat(groups, stack=True)["qk"], np.stack([q, k]))


def test_cast(checkpoint, tensors):
    half, narrow = tensors["h.0.k"].astype(np.float16), tensors["ids"].astype(np.int8)
    assert_same(checkpoint.cast(np.float16, ["*.k", "ids"]).load(), tensors | {"h.0.k": half})
    assert_same(checkpoint.cast({"ids": "int8"}).load(), tensors | {"ids": narrow})
    assert_same(checkpoint.load("ids", dtype=np.int8), narrow)


def test_views_compose_and_read_nothing(model, tensors):
    file = io.BytesIO(model.read_bytes())
    checkpoint = loadstone.open(file)
    file.seek(0)
    view = checkpoint.concat({"w": ["h.0.q", "h.0.k"]}).transpose("w").slice("w", np.s_[2:, 4:9])
    view = view.cast("F64")
    assert file.tell() == 0
    joined = np.concatenate([tensors["h.0.q"], tensors["h.0.k"]])
    assert_same(view["w"], joined.T[2:, 4:9].astype(np.float64))


def test_load_into_converts_and_follows_strides(checkpoint, tensors):
    wide, ids = np.zeros((16, 6)), np.zeros(10, np.int16)
    checkpoint.load_into({"h.0.q": wide[::-2].T, "ids": ids})
    assert_same(wide[::-2].T, tensors["h.0.q"].astype(np.float64))
    assert not wide[::2].any()
    assert_same(ids, tensors["ids"].astype(np.int16))


@pytest.mark.parametrize(
    "wrong", [np.zeros((8, 6)), np.zeros((6, 8), ">f4"), np.broadcast_to(0.0, (6, 8))]
)
def test_load_into_checks_before_it_writes(checkpoint, wrong):
    ids = np.zeros(10, np.int64)
    with pytest.raises(ValueError, match=r"h\.0\.q"):
        checkpoint.load_into({"ids": ids, "h.0.q": wrong})
    assert not ids.any()


def test_stream(checkpoint, tensors):
    streamed = dict(checkpoint.stream(dtype="F64"))
    assert list(streamed) == list(checkpoint)
    assert_same(streamed["h.0.q"], tensors["h.0.q"].astype(np.float64))


def test_chunks_make_up_the_tensor(large_model, large_tensors):
    view = loadstone.open(large_model).concat({"all": list(large_tensors)})
    joined = bytearray()
    for name, offset, data in view.chunks():
        assert (name, offset) == ("all", len(joined))
        assert len(data) < view.info("all").bytes
        joined += data
    assert joined == b"".join(large_tensors.values())


@pytest.mark.parametrize(
    "asked", ["model.layers.777.wieght", "layers.777.weight", "m.model.layers.777.weight"]
)
def test_a_large_checkpoint_still_suggests_a_name(asked):
    checkpoint = loadstone.open({f"model.layers.{i}.weight": np.ones(1) for i in range(5000)})
    with pytest.raises(KeyError, match=r'did you mean "model.layers.777.weight"\?'):
        checkpoint[asked]
