import os
import shutil
import socket

import pytest
from prerequisites import missing

import servers.hub
import servers.nginx
import servers.seaweedfs
from servers.environment import network_settings
from servers.files import FileServer
from servers.process import find_program


@pytest.fixture(scope="session")
def closed_url():
    """A port that is held, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def setenv(monkeypatch, tmp_path, closed_url):
    """Leaves no way out of this machine. `setenv(NAME=value)` sets more, and None removes one."""

    def change(**variables):
        for name, value in variables.items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, str(value))

    change(**dict.fromkeys(network_settings(os.environ)))
    change(HOME=tmp_path / "home", HF_HOME=tmp_path / "hf", XDG_CACHE_HOME=None)
    change(HF_ENDPOINT=closed_url, AWS_ENDPOINT_URL=closed_url, AWS_EC2_METADATA_DISABLED="true")
    change(LOADSTONE_HTTP_RETRIES=1)
    return change


def real_server(module, name, tmp_path_factory):
    if not (program := find_program(name)):
        missing(f"there is no {name}: scripts/setup installs it where there is micromamba")
    folder = tmp_path_factory.mktemp(name)
    with module.start(program, folder) as server:
        yield server
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def nginx(tmp_path_factory):
    yield from real_server(servers.nginx, "nginx", tmp_path_factory)


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    yield from real_server(servers.seaweedfs, "weed", tmp_path_factory)


@pytest.fixture
def s3(seaweedfs, setenv):
    setenv(**seaweedfs.environment)
    return seaweedfs


@pytest.fixture
def server():
    with FileServer() as server:
        yield server


@pytest.fixture
def other_server():
    with FileServer() as server:
        yield server


@pytest.fixture
def hub(setenv):
    with servers.hub.start() as hub:
        setenv(HF_ENDPOINT=hub.url)
        yield hub


@pytest.fixture
def cache(tmp_path):
    """Where the files of hf://owner/model go."""
    return tmp_path / "hf/hub/models--owner--model"
