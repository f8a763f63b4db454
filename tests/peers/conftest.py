import subprocess

import pytest


@pytest.fixture(scope="session")
def load_and_save(program):
    """`load_and_save(source, destination, io, dtype)` saves what the library's `load` delivers."""

    def run(*arguments):
        subprocess.run([program.with_name("load_and_save"), *arguments], check=True, timeout=300)

    return run
