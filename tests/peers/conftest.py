import hashlib
import json
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from prerequisites import missing

pytest.register_assert_rewrite("tokenizer_support")

# The dtypes whose names do not follow from numpy's kind and size.
SPECIAL_DTYPES = {
    np.dtype(bool): "BOOL",
    np.dtype(ml_dtypes.bfloat16): "BF16",
    np.dtype(ml_dtypes.float8_e4m3fn): "F8_E4M3",
    np.dtype(ml_dtypes.float8_e4m3fnuz): "F8_E4M3FNUZ",
    np.dtype(ml_dtypes.float8_e5m2): "F8_E5M2",
    np.dtype(ml_dtypes.float8_e5m2fnuz): "F8_E5M2FNUZ",
    np.dtype(ml_dtypes.float8_e8m0fnu): "F8_E8M0",
}


def described(array):
    """The dtype, shape and hash that `inspect` should give. A tuple is taken to be those three."""
    if isinstance(array, tuple):
        return array
    if array.dtype.byteorder == ">":
        array = array.byteswap().view(array.dtype.newbyteorder())
    dtype = SPECIAL_DTYPES.get(array.dtype, f"{array.dtype.kind.upper()}{array.itemsize * 8}")
    return dtype, list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()


@pytest.fixture(scope="session")
def llama_cpp():
    """The folder in which llama.cpp is installed."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loadstone/llama")
    if not (folder / "lib/libllama.so").exists():
        missing("llama.cpp is absent; `scripts/setup peers` installs it by micromamba")
    return folder


@pytest.fixture(scope="session")
def load_and_save(program):
    """`load_and_save(source, destination, io, dtype)` saves what the library's `load` delivers."""

    def run(*arguments):
        subprocess.run([program.with_name("load_and_save"), *arguments], check=True, timeout=300)

    return run


@pytest.fixture(scope="session")
def assert_holds(cli):
    """`assert_holds(path, arrays, *warned)` checks every value, and returns the metadata.

    The warnings must hold each text of `warned`. If none is given, there must be no warning.
    """

    def check(path, arrays, *warned):
        result = cli("inspect", path, "--json", "--hash")
        listing = json.loads(result.stdout)
        found = {t["name"]: (t["dtype"], t["shape"], t["sha256"]) for t in listing["tensors"]}
        assert found == {name: described(array) for name, array in arrays.items()}
        assert [text for text in warned if text not in result.stderr] == [], result.stderr
        assert warned or not result.stderr
        return listing["metadata"]

    return check


@pytest.fixture
def assert_refused(cli, tmp_path):
    """`assert_refused(arguments, *said)`: the command fails, saying that, and makes no file."""

    def check(arguments, *said, status=1):
        before = set(tmp_path.rglob("*"))
        message = cli(*arguments, status=status).stderr
        assert [text for text in said if text not in message] == [], message
        assert set(tmp_path.rglob("*")) == before

    return check


@pytest.fixture
def random_array():
    """`random_array(dtype, shape)` has random bits, the same in every run.

    With no shape, it gets a random one of a rank in `ranks`, whose axes have lengths in `lengths`.
    """
    generator = np.random.default_rng(0)

    def make(dtype, shape=None, ranks=range(5), lengths=(0, 1, 1, 2, 3, 3, 5, 5, 8, 17)):
        if shape is None:
            shape = generator.choice(lengths, generator.choice(ranks))
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        high = 2 if np.dtype(dtype) == bool else 256
        return generator.integers(high, size=size, dtype=np.uint8).view(dtype).reshape(shape)

    return make
