"""Loadstone and huggingface_hub share one cache, on the stand-in Hub and on the real one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import HfApi, close_session, hf_hub_download, scan_cache_dir, snapshot_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from prerequisites import missing
from safetensors.numpy import save

import loadstone
import servers.hub
from servers.environment import network_settings

VALUES = np.arange(100_000, dtype=np.float32)
FILES = {"model.safetensors": save({"w": VALUES}), "config.json": b"{}"}
GPT2 = "openai-community/gpt2"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    for name in network_settings(os.environ):
        monkeypatch.delenv(name)
    with servers.hub.start() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        hub.commit("owner/model", FILES)
        yield hub
    close_session()  # Later tests would get a client that was made without the user's settings.


@pytest.fixture
def client(hub, tmp_path):
    """huggingface_hub read its variables when it was imported, so it gets these as arguments."""
    return {"endpoint": hub.url, "cache_dir": tmp_path / "hub", "token": False}


def layout(repository):
    paths = (
        path for part in ("blobs", "refs", "snapshots") for path in repository.glob(f"{part}/**/*")
    )
    return {
        path.relative_to(repository): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in paths
        if not path.is_dir()
    }


def test_huggingface_hub_takes_the_stand_in_for_the_hub(hub, client):
    hub.commit("owner/gated", FILES, access="gated")
    for repository, file, revision, error in (
        ("owner/absent", "config.json", None, RepositoryNotFoundError),
        ("owner/model", "config.json", "v9", RevisionNotFoundError),
        ("owner/model", "absent.json", None, EntryNotFoundError),
        ("owner/gated", "config.json", None, GatedRepoError),
    ):
        with pytest.raises(error):
            hf_hub_download(repository, file, revision=revision, **client)
    snapshot = Path(snapshot_download("owner/gated", **client | {"token": servers.hub.TOKEN}))
    assert {path.name: path.read_bytes() for path in snapshot.iterdir()} == FILES
    listed = HfApi(hub.url, token=False).model_info("owner/model", revision="main").siblings
    assert [file.rfilename for file in listed] == list(FILES)


def test_loadstone_uses_what_huggingface_hub_cached(hub, client):
    snapshot = snapshot_download("owner/model", **client)
    hub.cdn.requests.clear()
    assert np.array_equal(loadstone.load("hf://owner/model")["w"], VALUES)
    assert str(loadstone.pull("hf://owner/model")) == snapshot
    assert hub.cdn.requests == []


def test_huggingface_hub_uses_what_loadstone_pulled(hub, client, tmp_path):
    hub.commit("owner/model", FILES | {"sub/notes.txt": b"Deeper"})
    ours = loadstone.pull("hf://owner/model", include="*")
    hub.cdn.requests.clear()
    assert snapshot_download("owner/model", local_files_only=True, **client) == str(ours)
    assert snapshot_download("owner/model", **client) == str(ours)
    assert hub.cdn.requests == [] and scan_cache_dir(client["cache_dir"]).warnings == []
    theirs = snapshot_download("owner/model", **client | {"cache_dir": tmp_path / "theirs"})
    assert layout(Path(ours).parents[1]) == layout(Path(theirs).parents[1])


def test_transformers_loads_gpt2_offline_after_a_pull(cli, monkeypatch, tmp_path):
    try:
        config = hf_hub_download(GPT2, "config.json", cache_dir=tmp_path, force_download=True)
    except (HfHubHTTPError, LocalEntryNotFoundError, ValueError) as error:
        missing(f"cannot reach {GPT2} on the Hub: {error}")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    code = f"""if True:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained("{GPT2}")
        model = AutoModelForCausalLM.from_pretrained("{GPT2}")
        logits = model(**tokenizer("1, 2, 3, 4,", return_tensors="pt")).logits
        print(tokenizer.decode(logits[0, -1].argmax()))
    """
    try:
        remote = loadstone.open(f"hf://{GPT2}")["h.11.mlp.c_fc.weight"]
        snapshot = Path(cli("pull", f"hf://{GPT2}").stdout.strip())
        assert (snapshot / "config.json").read_bytes() == Path(config).read_bytes()
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        assert np.array_equal(remote, loadstone.open(f"hf://{GPT2}")["h.11.mlp.c_fc.weight"])
        assert subprocess.check_output([sys.executable, "-c", code], timeout=300) == b" 5\n"
    finally:
        shutil.rmtree(tmp_path)  # pytest would keep it.
