"""Fixtures for the tests that run the program, whose path is in LOADSTONE_BIN."""

import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

# A shell starts a background job with Ctrl-C ignored, which the tests' processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def program():
    path = os.environ.get("LOADSTONE_BIN")
    if not path:
        pytest.fail("set LOADSTONE_BIN to the loadstone program, such as build/dev/bin/loadstone")
    return Path(path).resolve()


@pytest.fixture(scope="session")
def cli(program):
    """`cli("convert", a, b)` runs the program, checks its exit status, and returns the result."""

    def run(*arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [program, *map(str, arguments)]
        result = subprocess.run(command, encoding="utf-8", timeout=300, check=False, **options)
        assert result.returncode == status, f"{result.stdout}\n{result.stderr}"
        return result

    return run


@pytest.fixture
def save(tmp_path):
    """Writes arrays to a new file with the reference writer, and returns its path."""
    from safetensors.numpy import save_file  # Other users of this file may lack the package.

    numbers = itertools.count()

    def write(tensors, metadata=None):
        path = tmp_path / f"source{next(numbers)}.safetensors"
        save_file(tensors, path, metadata)
        return path

    return write
