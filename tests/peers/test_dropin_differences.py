"""Both sides of each difference that docs/safetensors.md lists."""

import importlib.util
import os
import stat
from types import MappingProxyType

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
import torch

import loadstone
from dropin_support import OURS, REAL, described, entry, raw_file

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def stored(tmp_path):
    def store(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return store


def module_of(**tensors):
    module = torch.nn.Module()
    for name, tensor in tensors.items():
        module.register_buffer(name, tensor)
    return module


@pytest.mark.parametrize(
    ("framework", "array", "values"),
    [
        ("numpy", VALUES.T, VALUES.T),
        ("mlx", mx.array(VALUES).T, VALUES.T),
        ("torch", torch.tensor([1j]).conj(), [-1j]),
    ],
    ids=["numpy", "mlx", "torch"],
)
def test_views_are_saved_with_their_values(framework, array, values):
    ours, real = (getattr(package, framework).save({"a": array}) for package in (OURS, REAL))
    assert np.array_equal(REAL.numpy.load(ours)["a"], values)
    assert not np.array_equal(REAL.numpy.load(real)["a"], values)


def test_file_mode_follows_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        for package, mode in ((OURS, 0o640), (REAL, 0o600)):
            package.numpy.save_file({"a": VALUES}, tmp_path / package.__name__)
            assert stat.S_IMODE((tmp_path / package.__name__).stat().st_mode) == mode
    finally:
        os.umask(before)


def test_tensor_named_metadata_is_refused():
    unreadable = REAL.numpy.save({"__metadata__": VALUES})
    with pytest.raises(REAL.SafetensorError):
        REAL.numpy.load(unreadable)
    with pytest.raises(OURS.SafetensorError, match="__metadata__"):
        OURS.numpy.save({"__metadata__": VALUES})


def test_no_tensors_and_empty_metadata_make_a_valid_file():
    assert REAL.numpy.load(OURS.numpy.save({}, {})) == {}
    unreadable = REAL.numpy.save({}, {})
    with pytest.raises(REAL.SafetensorError):
        REAL.numpy.load(unreadable)


def test_metadata_is_written_in_one_order():
    metadata = dict.fromkeys("zyxwvuts", "")
    assert len({OURS.numpy.save({"a": VALUES}, metadata) for _ in range(10)}) == 1
    assert len({REAL.numpy.save({"a": VALUES}, metadata) for _ in range(10)}) > 1


@pytest.mark.parametrize(
    ("framework", "array", "error"),
    [("numpy", np.ma.array([1, 2], mask=[0, 1]), OURS.SafetensorError), ("mlx", [1, 2], TypeError)],
)
def test_masked_arrays_and_lists_are_refused(framework, array, error):
    getattr(REAL, framework).save({"a": array})
    with pytest.raises(error):
        getattr(OURS, framework).save({"a": array})


def test_save_model_leaves_the_callers_metadata_alone(tmp_path):
    x, ours, real = torch.zeros(2), {}, {}
    OURS.torch.save_model(module_of(a=x, b=x), tmp_path / "file", ours)
    REAL.torch.save_model(module_of(a=x, b=x), tmp_path / "file", real)
    assert (ours, real) == ({}, {"b": "a"})


@pytest.mark.parametrize(
    ("views", "kept"),
    [
        (lambda x: {"a": x[:2], "b": x[2:]}, ["a", "b"]),
        (lambda x: {"a": x, "b": x[1], "c": x[3]}, ["a"]),
        (lambda x: {"a": x, "b": x.T}, ["a"]),
    ],
    ids=["disjoint parts", "whole and two parts", "tied and transposed"],
)
def test_save_model_takes_more_kinds_of_view(views, kept, tmp_path):
    saved, path = module_of(**views(torch.arange(12.0).reshape(4, 3))), tmp_path / "file"
    with pytest.raises(RuntimeError):
        REAL.torch.save_model(saved, path)
    OURS.torch.save_model(saved, path)
    assert sorted(REAL.torch.load_file(path)) == kept
    loaded = module_of(**views(torch.zeros(4, 3)))
    OURS.torch.load_model(loaded, path)
    assert described(loaded.state_dict()) == described(saved.state_dict())


def test_empty_metadata_reads_as_none(stored):
    path = stored(raw_file({"__metadata__": {}}))
    assert REAL.safe_open(path, "np").metadata() == {}
    assert OURS.safe_open(path, "np").metadata() is None


@pytest.mark.parametrize(
    "data",
    [
        raw_file({"a": entry("U8", [1], 0, 1)}, b"\7extra"),
        raw_file({"a": entry("U8", [1], 1, 2)}, b"\0\7"),
        raw_file({"__metadata__": {"step": 1}, "a": entry("U8", [1], 0, 1)}, b"\7"),
    ],
    ids=["trailing bytes", "a gap", "a number in metadata"],
)
def test_harmless_faults_load_with_a_warning(data, stored):
    with pytest.raises(REAL.SafetensorError):
        REAL.numpy.load_file(stored(data))
    with pytest.warns(loadstone.CheckpointWarning):
        assert OURS.numpy.load_file(stored(data))["a"].tolist() == [7]


@pytest.mark.filterwarnings("ignore::loadstone.CheckpointWarning")
def test_unknown_dtype_fails_only_its_own_tensor(stored):
    path = stored(raw_file({"a": entry("U8", [1], 0, 1), "b": entry("X9", [1], 1, 2)}, b"\7\0"))
    with pytest.raises(REAL.SafetensorError):
        REAL.safe_open(path, "pt")
    with OURS.safe_open(path, "pt") as file:
        assert file.get_tensor("a").tolist() == [7]
        with pytest.raises(OURS.SafetensorError, match="X9"):
            file.get_tensor("b")


def test_name_that_occurs_twice_is_refused():
    twice = raw_file({"a": entry("U8", [1], 0, 1), "b": entry("I8", [1], 0, 1)}, b"\7")
    twice = twice.replace(b'"b"', b'"a"')
    assert list(REAL.numpy.load(twice)) == ["a"]
    with pytest.raises(OURS.SafetensorError):
        OURS.numpy.load(twice)


@pytest.mark.parametrize(
    ("array", "index"),
    [(VALUES, np.s_[:-1]), (VALUES, np.s_[:9]), (VALUES, np.s_[3:]), (VALUES[:0], ...)],
    ids=["negative", "overlong", "at the end", "of nothing"],
)
def test_slice_bounds_are_pythons(array, index, stored):
    path = stored(REAL.numpy.save({"a": array}))
    with pytest.raises((REAL.SafetensorError, OverflowError)):
        REAL.safe_open(path, "np").get_slice("a")[index]
    assert described(OURS.safe_open(path, "np").get_slice("a")[index]) == described(array[index])


@pytest.mark.parametrize("backend", ["mmap", "pread"])
def test_fp4_is_sliced_by_values(backend, stored):
    pairs = torch.arange(8, dtype=torch.uint8).reshape(2, 4)
    path = stored(REAL.torch.save({"a": pairs.view(torch.float4_e2m1fn_x2)}))
    with pytest.raises(RuntimeError):
        REAL.safe_open(path, "pt", backend=backend).get_slice("a")[:, 2:6]
    part = OURS.safe_open(path, "pt", backend=backend).get_slice("a")[:, 2:6]
    assert described(part) == described(pairs[:, 1:3].view(torch.float4_e2m1fn_x2))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float6_e2m3fn", "float4_e2m1fn"])
def test_numpy_has_every_dtype(dtype):
    array = np.array([0.5, 1, -2, 3], getattr(ml_dtypes, dtype))
    data = OURS.numpy.save({"a": array})
    with pytest.raises(KeyError):
        REAL.numpy.load(data)
    assert described(OURS.numpy.load(data)["a"]) == described(array)


@pytest.mark.parametrize("dtype", [torch.float8_e8m0fnu, torch.float4_e2m1fn_x2])
def test_torch_loads_from_bytes_what_it_loads_from_files(dtype):
    tensor = torch.arange(4, dtype=torch.uint8).view(dtype)
    data = REAL.torch.save({"a": tensor})
    with pytest.raises(KeyError):
        REAL.torch.load(data)
    assert described(OURS.torch.load(data)["a"]) == described(tensor)


def test_torch_loads_fp4_with_pread(stored):
    tensor = torch.arange(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    path = stored(REAL.torch.save({"a": tensor}))
    with pytest.raises(RuntimeError):
        REAL.torch.load_file(path, backend="pread")
    assert described(OURS.torch.load_file(path, backend="pread")["a"]) == described(tensor)


def test_mlx_saves_bfloat16_and_loads_fp8_as_bytes(stored):
    arrays = {"a": mx.array([1.5, -2], mx.bfloat16)}
    with pytest.raises((ValueError, RuntimeError)):
        REAL.mlx.save(arrays)
    assert REAL.torch.load(OURS.mlx.save(arrays))["a"].tolist() == [1.5, -2]

    path = stored(raw_file({"a": entry("F8_E4M3", [1], 0, 1)}, b"\7"))
    with pytest.raises(AttributeError):
        REAL.mlx.load_file(path)
    with pytest.warns(loadstone.CheckpointWarning):
        assert described(OURS.mlx.load_file(path)["a"]) == described(mx.array([7], mx.uint8))


def test_jax_does_not_narrow_in_silence():
    data = REAL.numpy.save({"a": np.array([2**32 + 1])})
    assert REAL.flax.load(data)["a"].tolist() == [1]
    with pytest.raises(OURS.SafetensorError, match="jax_enable_x64"):
        OURS.flax.load(data)

    data = REAL.numpy.save({"a": np.array([0.1]), "b": np.array([5])})
    with pytest.warns(loadstone.CheckpointWarning):
        assert described(OURS.flax.load(data)) == described(REAL.flax.load(data))


@pytest.mark.parametrize(
    "call",
    [
        lambda st, path: st.torch.load_file(path, torch.device("cpu")),
        lambda st, path: st.numpy.load_file(bytes(path)),
        lambda st, path: st.numpy.load(bytearray(path.read_bytes())),
        lambda st, path: st.numpy.load(st.numpy.save({"a": VALUES}, MappingProxyType({}))),
    ],
    ids=["torch.device", "bytes as a path", "bytearray", "mapping"],
)
def test_more_types_of_argument(call, stored):
    path = stored(REAL.numpy.save({"a": VALUES}))
    with pytest.raises((TypeError, REAL.SafetensorError)):
        call(REAL, path)
    assert np.array_equal(call(OURS, path)["a"], VALUES)


@pytest.mark.parametrize(
    ("call", "real_error", "our_error"),
    [
        (lambda st: st.numpy.save({"a": [1]}), AttributeError, TypeError),
        (lambda st: st.torch.save({"a": torch.zeros(1).cdouble()}), KeyError, OURS.SafetensorError),
        (lambda st: st.numpy.save({"\ud800": VALUES}), UnicodeEncodeError, OURS.SafetensorError),
        (lambda st: st.safe_open("file", "pt", "cuda:x"), ValueError, OURS.SafetensorError),
    ],
    ids=["no array", "complex128", "not Unicode", "device's index"],
)
def test_incidental_exceptions_are_proper_ones(call, real_error, our_error):
    with pytest.raises(real_error):
        call(REAL)
    with pytest.raises(our_error):
        call(OURS)


@pytest.mark.parametrize("framework", ["tensorflow", "paddle"])
def test_absent_frameworks(framework, stored):
    assert importlib.util.find_spec(f"safetensors.{framework}")
    assert not importlib.util.find_spec(f"loadstone.safetensors.{framework}")
    with pytest.raises(OURS.SafetensorError, match=framework):
        OURS.safe_open(stored(raw_file({})), framework)
