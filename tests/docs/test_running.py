"""Runs each page's Python and `loadstone` commands in one folder, in order, as a reader would."""

import json
import os
import re
import shutil
import subprocess
from unittest import mock

import huggingface_hub.constants
import pytest

import assumed
import loadstone
import servers.hub
from manual import README, examples
from servers.environment import network_settings
from servers.files import FileServer

# test_readme.py runs the README, on real models.
EXAMPLES = [each for each in examples("python", "sh", "console") if each.page != README]
COMMAND = re.compile(r"^(?:\$ )?((?:\S*/)?loadstone\b.*)", re.MULTILINE)
NEEDS = {'device="cuda': "a GPU", "fully_shard(": "several ranks"}


def need_of(example):
    return next((need for sign, need in NEEDS.items() if sign in example.text), None)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    assumed.write_files(folder)
    return folder


@pytest.fixture(scope="module")
def hub(files):
    with servers.hub.start() as hub:
        for name in (
            "openai-community/gpt2",
            "Qwen/Qwen3-0.6B",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
        ):
            folder = files / name.partition("/")[2]
            hub.commit(name, {file.name: file.read_bytes() for file in folder.iterdir()})
        yield hub


@pytest.fixture(scope="module")
def server(files):
    """It is every web server, and S3."""
    weights = files / "model.safetensors"
    index = {"weight_map": dict.fromkeys(loadstone.open(weights), weights.name)}
    with FileServer() as server:
        server.put("/qwen/model.safetensors", weights.read_bytes())
        server.put("/qwen/model.safetensors.index.json", json.dumps(index).encode())
        server.put("/models/qwen/model.safetensors", weights.read_bytes())
        listing = b"<Contents><Key>qwen/model.safetensors</Key></Contents>"
        server.put("/models/", b"<ListBucketResult>%b</ListBucketResult>" % listing)
        yield server


@pytest.fixture
def reader(files, hub, server, program, tmp_path, monkeypatch):
    """Works in a copy of the files, with the program on PATH, and with only our servers."""
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/dev").symlink_to(program.parents[1])
    monkeypatch.chdir(tmp_path)
    for name in network_settings(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)  # For transformers.
    yield
    loadstone.unpatch_transformers()


def run_python(example, text, names):
    exec(compile("\n" * (example.line - 1) + text, example.page, "exec"), names)


def run_commands(example, text):
    for command in COMMAND.findall(text.replace("\\\n", "")):
        result = subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=60)
        allowed = (0, 1) if command.startswith("loadstone diff") else (0,)  # 1 is a difference.
        assert result.returncode in allowed, f"{example}: {command}\n{result.stderr}"


@pytest.mark.usefixtures("reader", "capsysbinary")  # One example saves to standard output.
@pytest.mark.parametrize("page", sorted({each.page for each in EXAMPLES}), ids=lambda p: p.name)
def test_page(page, server, hub):
    def server_for(origin):
        return hub.url if origin[0] == "https://huggingface.co" else server.url

    for example in EXAMPLES:
        if example.page != page:
            continue
        text = re.sub(r"https?://[^/\s\"']+", server_for, example.text)
        if example.language != "python":
            run_commands(example, text)
        elif not need_of(example):
            run_python(example, text, assumed.names(example))


@pytest.mark.parametrize(
    "example",
    [each for each in examples("python") if need_of(each)],
    ids=lambda each: f"{each} is not run, since it needs {need_of(each)}",
)
def test_calls_fit_the_signatures(example):
    package = mock.create_autospec(loadstone)
    package.open.return_value = mock.create_autospec(loadstone.Checkpoint, instance=True)
    names = {"loadstone": package, "model": mock.Mock(), "fully_shard": mock.Mock()}
    run_python(example, example.text, names)
    assert package.mock_calls
