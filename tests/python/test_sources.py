import array
import gzip
import io
import mmap
import os
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import loadstone
from arrays import DTYPES, assert_same, random_array


class OnlyRead:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


class ShortReads(io.RawIOBase):
    """Seeks, has no `readinto` of its own, and gives a few bytes at a time."""

    def __init__(self, data):
        self._file = io.BytesIO(data)
        self.seek, self.tell, self.seekable = self._file.seek, self._file.tell, self._file.seekable

    def read(self, count):
        return self._file.read(min(count, 7))


class CountedReads(io.BytesIO):
    count = 0

    def readinto(self, into):
        self.count += len(into)
        return super().readinto(into)


def zip_member(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("member", data)
    return zipfile.ZipFile(archive).open("member")


def after_a_prefix(data):
    file = io.BytesIO(b"prefix" + data)
    file.seek(6)
    return file


def pipe(data):
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    return os.fdopen(reading, "rb")


def anonymous_map(data):
    memory = mmap.mmap(-1, len(data))
    memory[:] = data
    return memory


@pytest.mark.parametrize(
    "make",
    [
        bytes,
        bytearray,
        memoryview,
        anonymous_map,
        io.BytesIO,
        OnlyRead,
        ShortReads,
        zip_member,
        after_a_prefix,
        pipe,
        lambda data: array.array("B", data),
        lambda data: memoryview(b"x" + data)[1:],
        lambda data: gzip.open(io.BytesIO(gzip.compress(data))),  # noqa: SIM115
    ],
)
def test_bytes_and_file_objects(model, tensors, make):
    assert_same(loadstone.load(make(model.read_bytes())), tensors)


@pytest.mark.parametrize("mode", ["auto", "read", "direct", "map"])
def test_paths(model, tensors, mode):
    for source in (model, str(model), model.parent, [model]):
        assert_same(loadstone.load(source, io=mode), tensors)


def test_a_path_that_is_not_utf8(model, tensors):
    path = model.rename(model.with_name(os.fsdecode(b"caf\xe9.safetensors")))
    checkpoint = loadstone.open(path)
    assert checkpoint.sources == [str(path)]
    assert_same(checkpoint.load(), tensors)


@pytest.mark.parametrize("threads", [None, 4])
@pytest.mark.parametrize("buffering", [0, -1])
def test_a_large_open_file(large_model, large_tensors, threads, buffering):
    with open(large_model, "rb", buffering=buffering) as file:
        assert_same(loadstone.load(file, threads=threads), large_tensors)
        assert not file.closed


def test_only_what_is_asked_for_is_read(large_model, large_tensors):
    file = CountedReads(large_model.read_bytes())
    view = loadstone.open(file).slice("t07", slice(1000, 2000))
    assert_same(view["t07"], large_tensors["t07"][1000:2000])
    assert 4000 < file.count < 200_000


def test_a_list_of_every_kind(model, tensors):
    a, b, c, d = ({name: np.full(3, ord(name), np.int32)} for name in "abcd")
    save = safetensors.numpy.save
    checkpoint = loadstone.open([model, save(a), io.BytesIO(save(b)), c, loadstone.open(d)])
    assert checkpoint.format == "mixed"
    assert_same(checkpoint.load(), tensors | a | b | c | d)


def test_a_checkpoint_keeps_its_bytes_alive_and_in_place(model, tensors):
    data = bytearray(model.read_bytes())
    checkpoint = loadstone.open(data)
    with pytest.raises(BufferError):
        data.clear()
    loaded = checkpoint.load()
    checkpoint.close()
    data.clear()
    assert_same(loaded, tensors)


def test_metadata_and_format_by_position(model, tensors):
    loaded, metadata = loadstone.load(model, "safetensors", True)
    assert metadata == {"format": "np"}
    assert_same(loaded, tensors)


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_and_rank(name):
    shapes = [(), (0,), (5,), (2, 0, 3), (2, 3, 4)]
    stored = {str(shape): random_array(DTYPES[name], shape) for shape in shapes}
    checkpoint = loadstone.open(safetensors.numpy.save(stored))
    assert {info.dtype for info in checkpoint.infos()} == {name}
    assert_same(checkpoint.load(), stored)


@pytest.mark.parametrize(
    ("dtype", "bits"),
    [(ml_dtypes.float4_e2m1fn, 4), (ml_dtypes.float6_e2m3fn, 6), (ml_dtypes.float6_e3m2fn, 6)],
)
def test_packed_dtypes_have_a_byte_for_each_value(dtype, bits):
    values = np.arange(2**bits, dtype=np.uint8).view(dtype).reshape(4, -1).T
    file = io.BytesIO()
    loadstone.save(file, {"x": values})
    [(_, stored)] = safetensors.deserialize(file.getvalue())
    assert len(stored["data"]) == values.size * bits // 8
    assert_same(loadstone.load(file.getvalue())["x"], values)
    # The library's decoder reads the packed bytes on its own.
    assert_same(loadstone.load(file.getvalue(), dtype="F32")["x"], values.astype(np.float32))


@pytest.mark.parametrize(
    "dtype", ["BF16", "bf16", "bfloat16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)]
)
def test_dtype_converts_floats_only(model, tensors, dtype):
    expected = {
        name: value.astype(ml_dtypes.bfloat16) if value.dtype.kind == "f" else value
        for name, value in tensors.items()
    }
    assert_same(loadstone.load(model, dtype=dtype), expected)
    assert_same(dict(loadstone.open(model, dtype=dtype)), expected)
