"""Fixtures for the released program, whose path is in LOADSTONE_RELEASED_BIN."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def released_program(program):
    path = os.environ.get("LOADSTONE_RELEASED_BIN")
    if not path:
        pytest.fail("set LOADSTONE_RELEASED_BIN to a released program, or run scripts/test-release")
    if program.samefile(path):
        pytest.fail("LOADSTONE_RELEASED_BIN and LOADSTONE_BIN are the same program")
    return Path(path).resolve()


@pytest.fixture(scope="session")
def released_cli(released_program):
    """As `cli`, for the released program, which must succeed."""

    def run(*arguments):
        command = [released_program, *map(str, arguments)]
        result = subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=300, check=False
        )
        assert result.returncode == 0, f"the released program failed: {result.stderr}"
        return result

    return run
