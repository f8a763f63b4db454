"""A pytest plugin that refuses to test any Python package but this checkout's."""

from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[3] / "python" / "loadstone"


def pytest_collection_finish():
    import loadstone  # Only now have the tests' folders joined sys.path.

    found = Path(loadstone.__file__).resolve().parent
    if found != PACKAGE:
        raise pytest.UsageError(f"the tests import loadstone from {found}, and not from {PACKAGE}")
