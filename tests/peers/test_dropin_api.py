"""The drop-in has safetensors' names, signatures, exceptions and rules for memory."""

import inspect
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from dropin_support import (
    MODULES,
    OURS,
    REAL,
    described,
    entry,
    is_mapped,
    mappings_of,
    raw_file,
)

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def path(tmp_path):
    REAL.numpy.save_file({"a": VALUES, "b": VALUES + 1}, tmp_path / "file.safetensors")
    return tmp_path / "file.safetensors"


def public_callables(owner):
    """Without what a module only imports."""
    return {
        name: member
        for name, member in vars(owner).items()
        if callable(member) and not name.startswith("_")
        if owner is REAL or inspect.isclass(owner) or member.__module__ == owner.__name__
    }


def parameters(function):
    """The original's native signatures show `...` for two defaults that its stubs give."""
    hidden = {"device": "cpu", "backend": "mmap"}
    return [
        (name, each.kind, hidden[name] if each.default is ... else each.default)
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
    ]


@pytest.mark.parametrize("part", [None, "safe_open", *MODULES])
def test_names_and_signatures(part):
    real, ours = (getattr(package, part) if part else package for package in (REAL, OURS))
    expected = public_callables(real)
    assert len(expected) >= 4
    if part != "safe_open":
        assert sorted(ours.__all__) == sorted(expected)
    for name in expected.keys() - {"SafetensorError"}:
        assert parameters(getattr(ours, name)) == parameters(expected[name]), name


def test_version():
    assert OURS.__version__ == REAL.__version__


def spec(package, **changes):
    fields = {"dtype": "float32", "shape": [3, 4], "data_ptr": VALUES.ctypes.data, "data_len": 48}
    return package.TensorSpec(**fields | changes)


def closed(package, path):
    with package.safe_open(path, "np") as file:
        return file


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])
    return path


def shared():
    whole = torch.zeros(4, 4)
    return {"whole": whole, "row": whole[1]}


OVERLAPPING = raw_file({"a": entry("U8", [1], 0, 1), "b": entry("U8", [1], 0, 1)}, b"x")
FAULTS = {
    "no file": lambda st, path: st.safe_open(path.with_name("absent"), "np"),
    "a file as a folder": lambda st, path: st.safe_open(path / "inside", "np"),
    "no name": lambda st, path: st.safe_open("", "np"),
    "NUL in a path": lambda st, path: st.safe_open("a\0b", "np"),
    "a folder": lambda st, path: st.safe_open(path.parent, "np"),
    "a number as a path": lambda st, path: st.safe_open(3, "np"),
    "an empty file": lambda st, path: st.safe_open(cut(path, 0), "np"),
    "cut in the header": lambda st, path: st.numpy.load_file(cut(path, 20)),
    "cut in the data": lambda st, path: st.torch.load_file(cut(path, -1)),
    "framework": lambda st, path: st.safe_open(path, "PT"),
    "framework's type": lambda st, path: st.safe_open(path, 1),
    "device": lambda st, path: st.safe_open(path, "pt", "meta"),
    "negative device": lambda st, path: st.safe_open(path, "pt", -1),
    "second mps": lambda st, path: st.safe_open(path, "pt", "mps:1"),
    "device for numpy": lambda st, path: st.safe_open(path, "np", "cuda"),
    "backend": lambda st, path: st.safe_open(path, "np", backend="read"),
    "backend's type": lambda st, path: st.safe_open(path, "np", backend=None),
    "no such tensor": lambda st, path: st.safe_open(path, "pt").get_tensor("c"),
    "no such slice": lambda st, path: st.safe_open(path, "np").get_slice("c"),
    "name's type": lambda st, path: st.safe_open(path, "np").get_tensor(0),
    "closed, keys": lambda st, path: closed(st, path).keys(),
    "closed, metadata": lambda st, path: closed(st, path).metadata(),
    "closed, tensor": lambda st, path: closed(st, path).get_tensor("a"),
    "closed, tensors": lambda st, path: closed(st, path).get_tensors(),
    "closed, slice": lambda st, path: closed(st, path).get_slice("a"),
    "no bytes": lambda st, path: st.deserialize(b""),
    "text as bytes": lambda st, path: st.deserialize("text"),
    "overlap": lambda st, path: st.numpy.load(OVERLAPPING),
    "wrong size": lambda st, path: st.torch.load(raw_file({"a": entry("F32", [2], 0, 4)}, b"1234")),
    "spec's dtype": lambda st, path: spec(st, dtype="F32"),
    "spec's dtype's type": lambda st, path: spec(st, dtype=np.float32),
    "spec's negative length": lambda st, path: spec(st, shape=[-1]),
    "spec's length's type": lambda st, path: spec(st, shape=[1.0]),
    "spec is read-only": lambda st, path: setattr(spec(st), "dtype", "F16"),
    "spec's size": lambda st, path: st.serialize({"a": spec(st, data_len=4)}),
    "spec's size overflows": lambda st, path: st.serialize({"a": spec(st, shape=[2**62, 8])}),
    "no spec": lambda st, path: st.serialize({"a": VALUES}),
    "no dict of specs": lambda st, path: st.serialize([]),
    "saved name's type": lambda st, path: st.numpy.save({1: VALUES}),
    "metadata's value": lambda st, path: st.numpy.save({"a": VALUES}, {"step": 1}),
    "no folder to save in": lambda st, path: st.numpy.save_file({}, path.with_name("no") / "file"),
    "saving to a folder": lambda st, path: st.numpy.save_file({}, path.parent),
    "text array": lambda st, path: st.numpy.save({"a": np.array(["x"])}),
    "complex128": lambda st, path: st.numpy.save({"a": np.zeros(1, np.complex128)}),
    "torch, no dict": lambda st, path: st.torch.save([torch.zeros(1)]),
    "torch, no tensor": lambda st, path: st.torch.save({"a": VALUES}),
    "torch, sparse": lambda st, path: st.torch.save({"a": torch.eye(2).to_sparse()}),
    "torch, transposed": lambda st, path: st.torch.save_file({"a": torch.eye(2).T}, path),
    "torch, shared": lambda st, path: st.torch.save_file(shared(), path),
    "torch, meta": lambda st, path: st.torch.save({"a": torch.zeros(1, device="meta")}),
}


def expect_the_same_error(call):
    with pytest.raises(Exception) as original:
        call(REAL)
    expected = OURS.SafetensorError if original.type is REAL.SafetensorError else original.type
    with pytest.raises(expected) as raised:
        call(OURS)
    assert isinstance(raised.value, OURS.SafetensorError) == (expected is OURS.SafetensorError)


@pytest.mark.parametrize("fault", FAULTS)
def test_same_exception_type(fault, path):
    expect_the_same_error(lambda package: FAULTS[fault](package, path))


WAYS = [("np", "mmap"), ("pt", "mmap"), ("pt", "pread")]
WRONG = [3, -4, (0, 0, 0), slice(None, None, -1), slice(None, None, 0), slice(1.0, 2), 1.0]


@pytest.mark.parametrize(("framework", "backend"), WAYS)
@pytest.mark.parametrize("index", WRONG, ids=repr)
def test_same_exception_type_for_an_index(path, framework, backend, index):
    expect_the_same_error(
        lambda st: st.safe_open(path, framework, backend=backend).get_slice("a")[index]
    )


@pytest.mark.parametrize("index", [None, [0, 2], ([], 1), (..., None, 1)], ids=repr)
def test_only_mapped_torch_takes_further_kinds_of_index(path, index):
    ours, real = (st.safe_open(path, "pt").get_slice("a")[index] for st in (OURS, REAL))
    assert described(ours) == described(real)
    expect_the_same_error(lambda st: st.safe_open(path, "np").get_slice("a")[index])


@pytest.mark.parametrize(("framework", "backend"), WAYS)
@pytest.mark.parametrize("index", [[], True, np.int64(1), slice(np.int8(1), None)], ids=repr)
def test_unusual_index_of_a_slice_that_outlived_its_handle(path, framework, backend, index):
    slices = []
    for package in (OURS, REAL):
        with package.safe_open(path, framework, backend=backend) as file:
            slices.append(file.get_slice("a"))
    assert described(slices[0][index]) == described(slices[1][index])


def test_error_survives_pickling(path):
    with pytest.raises(OURS.SafetensorError) as raised:
        OURS.numpy.load_file(cut(path, -1))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.code) == (raised.type, str(raised.value), "truncated")


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("float32", [3, 4]), ("bfloat16", (24,)), ("float4_e2m1fn_x2", [6, 8]), ("bool", [48])],
)
def test_serialize(dtype, shape, tmp_path):
    ours, real = (spec(package, dtype=dtype, shape=shape) for package in (OURS, REAL))
    for field in ("dtype", "shape", "data_ptr", "data_len"):
        assert getattr(ours, field) == getattr(real, field)
    expected = REAL.serialize({"a": real}, {"k": "v"})
    assert OURS.serialize({"a": ours}, {"k": "v"}) == expected
    assert OURS.serialize_file({"a": ours}, tmp_path / "file", {"k": "v"}) is None
    assert (tmp_path / "file").read_bytes() == expected


@pytest.mark.parametrize("backend", ["mmap", "pread"])
def test_weights_with_scales_come_as_they_are_stored(backend, path):
    tensors = {
        "a.weight": torch.tensor(VALUES).to(torch.float8_e4m3fn),
        "a.weight_scale_inv": torch.tensor([[2.0], [3.0], [4.0]]),
        "b.qweight": torch.arange(12, dtype=torch.int32).reshape(3, 4),
        "b.qzeros": torch.ones(2, 1, dtype=torch.int32),
        "b.scales": torch.tensor(VALUES).half(),
    }
    REAL.torch.save_file(tensors, path)
    with OURS.safe_open(path, "pt", backend=backend) as file:
        assert described(file.get_tensors()) == described(tensors)
        for name, tensor in tensors.items():
            assert described(file.get_tensor(name)) == described(tensor)
            assert described(file.get_slice(name)[1:, 0]) == described(tensor[1:, 0])


def test_a_shard_opens_alone_and_its_index_not_at_all(tmp_path):
    shards = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    for name, shard in shards.items():
        REAL.numpy.save_file({name: VALUES}, tmp_path / shard)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": shards}))
    assert list(OURS.numpy.load_file(tmp_path / shards["a"])) == ["a"]
    expect_the_same_error(lambda package: package.numpy.load_file(index))


def test_mlx_narrows_float64_alike():
    data = REAL.numpy.save({"a": np.array([0.1, 1e300, -1e-300])})
    assert described(OURS.mlx.load(data)) == described(REAL.mlx.load(data))


@pytest.mark.parametrize("package", [REAL, OURS], ids=["real", "ours"])
class TestMemory:
    def test_mapped_tensors_of_one_handle_are_the_same_private_memory(self, package, path):
        before = path.read_bytes()
        with package.safe_open(path, "pt") as file:
            tensor = file.get_tensor("a")
            assert is_mapped(tensor, mappings_of(path))
            tensor += 100
            assert file.get_slice("a")[1, 0] == file.get_tensors()["a"][1, 0] == 104
        assert package.torch.load_file(path)["a"][1, 0] == 4
        assert path.read_bytes() == before
        del tensor
        assert not mappings_of(path)

    @pytest.mark.parametrize(("framework", "backend"), [("np", "mmap"), ("pt", "pread")])
    def test_other_tensors_are_copies(self, package, path, framework, backend):
        with package.safe_open(path, framework, backend=backend) as file:
            file.get_tensor("a")[1, 0] = 104
            assert file.get_tensor("a")[1, 0] == 4

    def test_tensors_taken_one_by_one_in_threads_share_a_mapping(self, package, path):
        REAL.numpy.save_file({str(i): VALUES + i for i in range(500)}, path)
        with package.safe_open(path, "pt") as file, ThreadPoolExecutor(4) as pool:
            tensors = list(pool.map(file.get_tensor, map(str, range(500))))
        assert [tensor[0, 0] for tensor in tensors] == list(range(500))
        assert len(mappings_of(path)) == 1

    def test_saving_over_the_file_that_is_mapped(self, package, path):
        tensors = package.torch.load_file(path)
        package.torch.save_file({"a": tensors["b"], "b": tensors["a"]}, path)
        assert np.array_equal(tensors["a"], VALUES)
        assert np.array_equal(REAL.numpy.load_file(path)["b"], VALUES)

    def test_misaligned_tensor_beside_mapped_ones(self, package, path):
        header = {"u": entry("U8", [1], 0, 1), "a": entry("F32", [3, 4], 1, 49)}
        header["v"] = entry("U8", [1], 49, 50)
        path.write_bytes(raw_file(header, b"\1" + VALUES.tobytes() + b"\2"))
        with package.safe_open(path, "pt") as file:
            tensors = file.get_tensors()
            assert list(tensors) == ["u", "a", "v"]
            assert np.array_equal(tensors["a"], VALUES)
            assert is_mapped(tensors["v"], mappings_of(path))
            for index in (1, (slice(1, None), -1), [0, 2], None):
                assert np.array_equal(file.get_slice("a")[index], VALUES[index])
            with pytest.raises(IndexError):
                file.get_slice("a")[3]
