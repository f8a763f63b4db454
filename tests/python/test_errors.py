import errno
import io
import os
import pickle
import warnings

import numpy as np
import pytest
import safetensors.numpy

import loadstone
from loadstone import Writer, load, save

ONE = {"x": np.ones(2)}


def opened(model):
    return loadstone.open(model)


def load_after_truncating(model):
    checkpoint = opened(model)
    os.truncate(model, 10)
    checkpoint.load()


# The call, its built-in type, its code, and a part of its text.
FAILURES = [
    (lambda m: load(m.with_name("no")), FileNotFoundError, "file_not_found", "/no"),
    (lambda m: save(m, ONE, overwrite=False), FileExistsError, "file_exists", "model.safet"),
    (lambda m: load(m.with_name("n" * 300)), OSError, "io", "too long"),
    (lambda m: load(b"not a checkpoint at all"), ValueError, "unknown_format", "is text"),
    (lambda m: load(m.read_bytes()[:-1]), ValueError, "truncated", "truncated"),
    (lambda m: load(m.read_bytes().replace(b"[10]", b"[11]")), ValueError, "malformed", "ids"),
    (lambda m: load(m, device="cuda:0"), ValueError, "unsupported", "torch"),
    (lambda m: load(m, limits={"tensors": 2}), ValueError, "limit_exceeded", "tensors"),
    (lambda m: load(m, memory_limit="100"), MemoryError, "out_of_memory", "100"),
    (lambda m: opened(m)["nope"], KeyError, "tensor_not_found", "nope"),
    (lambda m: opened(m).slice("no.*", 0), KeyError, "tensor_not_found", "no.*"),
    (lambda m: load([m, m]), ValueError, "duplicate_name", "twice"),
    (lambda m: opened(m).load_into({"ids": np.ones(2)}), ValueError, "shape_mismatch", "[10]"),
    (lambda m: opened(m).load("ids", dtype="U8"), ValueError, "value_out_of_range", "-3"),
    (load_after_truncating, OSError, "file_changed", "model.safetensors"),
    (lambda m: save(io.BytesIO(), {"x": np.array(["a"])}), ValueError, "invalid_argument", "'x'"),
    (lambda m: save(io.BytesIO(), {"x": np.ma.ones(2)}), ValueError, "unsupported", "mask"),
]
WRONG_CALLS = [
    (lambda m: load(3), TypeError, "not int"),
    (lambda m: load(io.StringIO()), TypeError, "'rb'"),
    (lambda m: load(memoryview(m.read_bytes())[::2]), ValueError, "contiguous"),
    (lambda m: load("a\0b"), ValueError, "null byte"),
    (lambda m: load(m, "parquet"), ValueError, "parquet"),
    (lambda m: load(m, True), TypeError, "format"),
    (lambda m: load(m, framework="tf"), ValueError, "numpy, torch, mlx, jax"),
    (lambda m: load(m, io="fast"), ValueError, "fast"),
    (lambda m: load(m, threads=-1), ValueError, "threads"),
    (lambda m: load(m, threads="2"), TypeError, "threads"),
    (lambda m: load(m, progress="yes"), TypeError, "progress"),
    (lambda m: load(m, limits={"size": 1}), ValueError, "header_bytes"),
    (lambda m: load(m, dtype="f4"), ValueError, "float32"),
    (lambda m: load(m, dtype="i8"), ValueError, "int64"),
    (lambda m: load(m, dtype="u8"), ValueError, "uint64"),
    (lambda m: load(m, dtype=3), TypeError, "not a dtype"),
    (lambda m: opened(m).info("\udc80"), ValueError, "Unicode"),
    (lambda m: opened(m).slice("ids", 10), IndexError, "length 10"),
    (lambda m: opened(m).slice("ids", (0, 0)), IndexError, "too many"),
    (lambda m: opened(m).slice("ids", np.s_[::-1]), ValueError, "positive"),
    (lambda m: opened(m).slice("ids", [1, 2]), TypeError, "[1, 2]"),
    (lambda m: opened(m).rename(lambda name: 3), TypeError, "not 3"),
    (lambda m: opened(m).rename({"a": None}), TypeError, "None"),
    (lambda m: opened(m).rename({"(": ""}), ValueError, "("),
    (lambda m: opened(m).concat(["ids"]), TypeError, "mapping"),
    (lambda m: save(3, ONE), TypeError, "not int"),
    (lambda m: save(io.StringIO(), ONE), TypeError, "'wb'"),
    (lambda m: save(m, [1.0, 2.0]), TypeError, "mapping"),
    (lambda m: save(m, {"x": [1]}), TypeError, "not list"),
    (lambda m: save(m, {1: np.ones(2)}), TypeError, "not 1"),
    (lambda m: save(m, ONE, {"k": None}), TypeError, "'k'"),
    (lambda m: save(m.with_suffix(".safetensor"), ONE), ValueError, ".safetensors"),
    (lambda m: Writer(m, {"x": ("F32", [-1])}), ValueError, "-1"),
]


@pytest.mark.parametrize(
    ("call", "builtin", "code", "text"),
    FAILURES + [(call, builtin, "invalid_argument", text) for call, builtin, text in WRONG_CALLS],
)
def test_errors_are_ours_and_built_in_and_survive_pickling(model, call, builtin, code, text):
    with pytest.raises(loadstone.Error) as raised:
        call(model)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, builtin) and isinstance(error, loadstone.Error)
        assert error.code == code
        assert str(error) == error.args[0] and text in str(error)


def test_a_pickled_error_opens_in_another_process(tmp_path, run_python):
    with pytest.raises(FileNotFoundError) as raised:
        load(tmp_path / "missing")
    code = """
        import pickle, sys
        error = pickle.loads(bytes.fromhex(sys.argv[1]))
        print(isinstance(error, FileNotFoundError), error.errno, error)
    """
    output = run_python(code, pickle.dumps(raised.value).hex())
    assert output == f"True {errno.ENOENT} {raised.value}\n"


@pytest.mark.parametrize("threads", [1, 4])
def test_the_callers_exceptions_pass_through(large_model, threads):
    mine = ZeroDivisionError()

    def fail(*_):
        raise mine

    file = io.BytesIO(large_model.read_bytes())
    checkpoint = loadstone.open(file, threads=threads)
    broken = type("Broken", (io.BytesIO,), {"write": fail})()
    calls = [
        lambda: checkpoint.filter(fail),
        lambda: checkpoint.rename(fail),
        lambda: checkpoint.load(progress=fail),
        lambda: save(broken, checkpoint),
        lambda: setattr(file, "readinto", fail) or checkpoint.load(),
        lambda: list(checkpoint.stream()),
    ]
    for call in calls:
        with pytest.raises(ZeroDivisionError) as raised:
            call()
        assert raised.value is mine


def test_a_file_object_that_shrinks(model):
    file = io.BytesIO(model.read_bytes())
    checkpoint = loadstone.open(file)
    file.truncate(len(file.getvalue()) - 1)
    with pytest.raises(ValueError, match="<BytesIO>: truncated"):
        checkpoint.load()


def test_a_warning_from_opening_points_at_the_caller(model):
    with pytest.warns(loadstone.CheckpointWarning) as caught:
        checkpoint = loadstone.open(model.read_bytes() + b"extra")
    assert [(each.filename, each.message.code) for each in caught] == [(__file__, "nonstandard")]
    assert [str(each) for each in checkpoint.warnings] == [str(caught[0].message)]


def test_overflow_warns_once_and_can_be_made_an_error(tmp_path):
    data = safetensors.numpy.save({"big": np.array([1e30], np.float32)})
    with pytest.warns(loadstone.CheckpointWarning, match="big") as caught:
        assert np.isinf(load(data, dtype="F16")["big"]).all()
    assert [(each.filename, each.message.code) for each in caught] == [(__file__, "overflow")]
    with warnings.catch_warnings(action="error"), pytest.raises(loadstone.CheckpointWarning):
        save(tmp_path / "out.safetensors", loadstone.open(data, dtype="F16"))
    assert list(tmp_path.iterdir()) == []
