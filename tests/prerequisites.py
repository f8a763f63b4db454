"""What a test does when a peer, a server, a shell or a download that it needs is not there."""

import os

import pytest


def missing(reason):
    """Skips the test. Under CI=true it fails, since a skip would let a change pass unchecked."""
    __tracebackhide__ = True  # The report then names the caller's line.
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason} (under CI=true this is a failure, and not a skip)", pytrace=False)
    pytest.skip(reason)
