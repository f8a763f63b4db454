import gc
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from safetensors.numpy import save_file

from arrays import MIB, random_array


@pytest.fixture
def tensors():
    normal = np.random.default_rng(0).standard_normal
    return {
        "h.0.q": normal((6, 8), np.float32),
        "h.0.k": normal((6, 8), np.float32),
        "h.1.q": normal((2, 3, 4), np.float32),
        "ids": np.arange(-3, 7, dtype=np.int64),
        "mask": np.array([True, False, True]),
    }


@pytest.fixture
def model(tmp_path, tensors):
    """A file of `tensors`, written by safetensors."""
    path = tmp_path / "model.safetensors"
    save_file(tensors, path, {"format": "np"})
    return path


@pytest.fixture(scope="session")
def large_tensors():
    """96 MiB, in tensors that straddle huge pages."""
    values = random_array(np.float32, (32, 3 * MIB // 4 + 16))
    return {f"t{index:02}": row for index, row in enumerate(values)}


@pytest.fixture(scope="session")
def large_model(tmp_path_factory, large_tensors):
    path = tmp_path_factory.mktemp("large") / "large.safetensors"
    save_file(large_tensors, path)
    yield path
    path.unlink()


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def run_python():
    """Runs code in a new interpreter, which must end cleanly and silently. Gives its output."""

    def run(code, *arguments):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
