import gzip
import io
import json
import subprocess

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import loadstone
from arrays import DTYPES, assert_same, random_array


class OnlyWrite:
    """Cannot seek, and keeps what it is given."""

    def __init__(self):
        self.pieces = []
        self.write = self.pieces.append

    def getvalue(self):
        return b"".join(self.pieces)


class ShortWrites(io.RawIOBase):
    def __init__(self):
        self._file = io.BytesIO()
        self.getvalue = self._file.getvalue

    def write(self, data):
        return self._file.write(data[:5])


def saved(tensors, *arguments, **options):
    file = io.BytesIO()
    loadstone.save(file, tensors, *arguments, **options)
    return file.getvalue()


def test_a_file_is_what_safetensors_writes(tmp_path, model, tensors):
    for path in (tmp_path / "a.safetensors", str(tmp_path / "b.safetensors")):
        loadstone.save(path, tensors, {"format": "np"}, sync=isinstance(path, str))
        with open(path, "rb") as file:
            assert file.read() == model.read_bytes()


@pytest.mark.parametrize("make", [io.BytesIO, OnlyWrite, ShortWrites])
def test_file_objects(model, tensors, make):
    file = make()
    loadstone.save(file, tensors, {"format": "np"})
    assert file.getvalue() == model.read_bytes()


def test_a_pipe(large_model, large_tensors):
    with subprocess.Popen(["cmp", "-", large_model], stdin=subprocess.PIPE) as compare:
        loadstone.save(compare.stdin, large_tensors)
    assert compare.returncode == 0


def test_a_compressed_file_and_one_that_appends(tmp_path, tensors):
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        loadstone.save(file, tensors)
    assert_same(safetensors.numpy.load(gzip.decompress((tmp_path / "a.gz").read_bytes())), tensors)
    (tmp_path / "b").write_bytes(b"prefix")
    with open(tmp_path / "b", "ab") as file:
        loadstone.save(file, tensors)
        assert (tmp_path / "b").read_bytes() == b"prefix" + safetensors.numpy.save(tensors)


def test_shards(tmp_path, tensors):
    folder = tmp_path / "out"
    loadstone.save(folder, tensors, max_shard_size="0.2KB")
    index = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
    assert len(set(index.values())) > 2
    found = {name: safetensors.numpy.load_file(folder / file)[name] for name, file in index.items()}
    assert_same(found, tensors)
    assert_same(loadstone.load(folder), tensors)


def test_save_safetensors_adds_its_extension(tmp_path, tensors):
    loadstone.save_safetensors(tmp_path / "a", tensors)
    loadstone.save_safetensors(str(tmp_path / "b.safetensors"), tensors, {"k": "v"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.safetensors", "b.safetensors"]
    assert safetensors.safe_open(tmp_path / "b.safetensors", "np").metadata() == {"k": "v"}


def test_a_view_is_saved_over_its_own_file(model, tensors):
    loadstone.save(model, loadstone.open(model).select("h.0.q").cast("F16"), io="map", threads=2)
    assert_same(safetensors.numpy.load_file(model), {"h.0.q": tensors["h.0.q"].astype(np.float16)})
    assert safetensors.safe_open(model, "np").metadata() == {"format": "np"}


def test_metadata_that_is_not_text_is_json(tmp_path):
    given = {"a": 2**63, "b": -1, "c": True, "d": np.float32(0.5), "e": [1, ("x",)]}
    loadstone.save(tmp_path / "m.safetensors", {}, given)
    stored = safetensors.safe_open(tmp_path / "m.safetensors", "np").metadata()
    assert {key: json.loads(text) for key, text in stored.items()} == given | {"e": [1, ["x"]]}


def test_tied_arrays():
    weight = np.arange(6.0)
    tied = {"b": weight, "a": weight[:], "c": weight.copy()}
    assert set(safetensors.numpy.load(saved(tied))) == {"a", "b", "c"}
    loaded, metadata = loadstone.load(saved(tied, write_tied_once=True), return_metadata=True)
    assert (set(loaded), metadata) == ({"a", "c"}, {"b": "a"})


@pytest.mark.parametrize("dtype", DTYPES.values())
def test_any_strides_and_byte_order(dtype):
    base = random_array(dtype, (5, 6, 7))
    records = np.zeros((5, 6, 7), [("pad", np.uint8), ("value", dtype)])
    records["value"] = base
    layouts = {
        "transposed": base.transpose(2, 0, 1),
        "reversed": base[::-1, :, ::-2],
        "gaps": base[1::2, 2:4, 3],
        "broadcast": np.broadcast_to(base[0, 0], (3, 7)),
        "overlapping": np.ndarray((5, 3), dtype, base.tobytes(), strides=[base.itemsize] * 2),
        "misaligned": np.frombuffer(b"x" + base.tobytes(), dtype, offset=1),
        "field": records["value"],
        "scalar": base[1, 2, 3, ...],
        "empty": base[::-1, :0],
    }
    expected = safetensors.numpy.save({name: value.copy() for name, value in layouts.items()})
    assert saved(layouts) == expected
    if base.dtype.isbuiltin == 1:
        big_endian = base.dtype.newbyteorder(">")
        swapped = {
            name: value.byteswap().view(big_endian)
            for name, value in layouts.items()
            if name in ("transposed", "scalar")
        }
        swapped["reversed"] = base.byteswap().view(big_endian)[::-1, :, ::-2]
        assert saved(layouts | swapped) == expected


def test_a_numpy_scalar():
    assert_same(safetensors.numpy.load(saved({"x": np.float32(2)}))["x"], np.array(2, np.float32))


def test_a_writer_takes_any_order_and_shows_nothing_until_it_commits(tmp_path, model, tensors):
    path = tmp_path / "written.safetensors"
    declared = {name: (value.dtype, value.shape) for name, value in tensors.items()}
    with loadstone.Writer(path, declared, {"format": "np"}) as writer:
        assert (writer.files, writer.needs_order) == ([path], False)
        assert repr(writer) == "<loadstone.Writer of 5 tensors>"
        for name in reversed(writer.order):
            writer.write(name, tensors[name])
        assert not path.exists()
    assert path.read_bytes() == model.read_bytes()
    with pytest.raises(loadstone.Error):
        writer.write("ids", tensors["ids"])


def test_a_writer_to_a_file_object_needs_its_order(tensors):
    file = OnlyWrite()
    declared = {name: (value.dtype, value.shape) for name, value in tensors.items()}
    with loadstone.Writer(file, declared) as writer:
        assert writer.needs_order
        for name in writer.order:
            writer.write(name, tensors[name])
    assert file.getvalue() == safetensors.numpy.save(tensors)


def test_a_writer_that_does_not_finish_leaves_nothing(tmp_path):
    path, declared = tmp_path / "out.safetensors", {"a": ("F64", [2]), "b": ("F64", [2])}
    with pytest.raises(ValueError, match='"b"'), loadstone.Writer(path, declared) as writer:
        writer.write("a", np.ones(2))
    with pytest.raises(ZeroDivisionError), loadstone.Writer(path, declared) as writer:
        writer.write("a", np.ones(2))
        writer.write("b", np.ones(2))
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == []
