"""Marks for the tests that cannot pass on every system. scripts/cross sets the target."""

import os

import pytest

TARGET = os.environ.get("LOADSTONE_TARGET", "linux")
IS_WINDOWS = TARGET == "windows"
IS_NATIVE_LINUX = TARGET in ("linux", "plain")

needs_unix = pytest.mark.skipif(
    IS_WINDOWS, reason="it needs Unix's signals, limits, links, modes, names or terminals"
)
needs_native_linux = pytest.mark.skipif(
    not IS_NATIVE_LINUX, reason="it limits or measures a process, which only native Linux can"
)
