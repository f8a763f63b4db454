"""Where the trees under comparison are. scripts/test-release sets the variables."""

import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def path_in(variable):
    if not (path := os.environ.get(variable)):
        pytest.fail(f"{variable} is not set; scripts/test-release sets it", pytrace=False)
    return Path(path).resolve()


def released_program():
    return path_in("LOADSTONE_RELEASED_BIN")


def released_source():
    return path_in("LOADSTONE_RELEASED_SOURCE")


def released_prefix():
    return path_in("LOADSTONE_RELEASED_PREFIX")


def todays_prefix():
    return path_in("LOADSTONE_PREFIX")
