import functools
import os

import pytest

import places
import servers.hub
from commands import output_of
from servers.environment import network_settings


@pytest.fixture(scope="session")
def released_program(program):
    if program.samefile(places.released_program()):
        pytest.fail("LOADSTONE_RELEASED_BIN and LOADSTONE_BIN are the same program")
    return places.released_program()


@pytest.fixture(scope="session")
def released_cli(released_program):
    """`released_cli("inspect", a)` is the output of the released program, which must succeed."""
    return functools.partial(output_of, released_program)


@pytest.fixture(scope="session")
def tiny_model():
    return places.released_source() / "examples/tiny-model"


@pytest.fixture
def hub_model(tiny_model, monkeypatch, tmp_path):
    """The URL of the tiny model, on a stand-in for the Hub, with an empty cache of its own."""
    for name in network_settings(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    with servers.hub.start() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.commit("owner/model", {file.name: file.read_bytes() for file in tiny_model.iterdir()})
        yield "hf://owner/model"
