"""Opening from the Hub's cache, with and without the Hub."""

import json
import shutil

import pytest

import loadstone
from samples import (
    MODEL,
    OTHER_MODEL,
    OTHER_TENSORS,
    SIDE_FILES,
    TENSORS,
    assert_same,
    fails,
    load,
    read_files,
    sharded,
    write_files,
)
from servers.hub import etag_of, refuse

URL = "hf://owner/model"
FAILURES = {
    "401": lambda exchange: refuse(exchange, 401, "RepoNotFound"),
    "403": lambda exchange: exchange.reply(403),
    "429": lambda exchange: exchange.reply(429, {"RateLimit": '"api";r=0;t=200'}),
    "503": lambda exchange: exchange.reply(503),
    "portal": lambda exchange: exchange.reply(200, body=b"<html>Please sign in</html>"),
    "silence": lambda exchange: exchange.stall(),
}


@pytest.fixture
def cached(hub, cache):
    """The shards, as huggingface_hub leaves them."""
    files = sharded(TENSORS)
    sha = hub.commit("owner/model", files)
    write_files(cache, {"refs/main": sha.encode()})
    (cache / "snapshots" / sha).mkdir(parents=True)
    for name, content in files.items():
        blob = f"blobs/{etag_of(name, content)}"
        write_files(cache, {blob: content})
        (cache / "snapshots" / sha / name).symlink_to(f"../../{blob}")
    return cache / "snapshots" / sha


def test_only_what_the_cache_lacks_is_fetched(hub, cached):
    assert_same(load(URL))
    assert hub.resolved() == []
    link = cached / "model-00002-of-00003.safetensors"
    link.resolve().unlink()
    assert_same(load(URL))
    assert hub.resolved() == [(cached.name, link.name)]


def test_a_cached_commit_does_not_hide_a_newer_one(hub, cached):
    hub.commit("owner/model", sharded(OTHER_TENSORS))
    assert_same(load(URL), OTHER_TENSORS)


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline(hub, cached, setenv, variable):
    setenv(**{variable: "1"})
    assert_same(load(URL))
    assert_same(load(f"{URL}@{cached.name}/model.safetensors.index.json"))
    with fails("file_not_found", "owner/other", "offline"):
        load("hf://owner/other")
    (cached / "model-00002-of-00003.safetensors").unlink()
    with fails("file_not_found", "model-00002-of-00003.safetensors"):
        load(URL)
    assert hub.requests == []


@pytest.mark.filterwarnings("ignore::loadstone.CheckpointWarning")
def test_the_cache_serves_when_the_hub_cannot_be_reached(cached, setenv, closed_url):
    setenv(HF_ENDPOINT=closed_url)
    assert_same(load(URL))
    with fails("network", "owner/other"):
        load("hf://owner/other")


@pytest.mark.parametrize("failure", FAILURES)
def test_the_cache_serves_after_one_try(hub, cached, setenv, failure):
    setenv(LOADSTONE_HTTP_RETRIES=None, HF_HUB_ETAG_TIMEOUT=1, LOADSTONE_HTTP_TIMEOUT=3600)
    hub.before = lambda exchange, _: not FAILURES[failure](exchange)
    with pytest.warns(loadstone.CheckpointWarning, match=f"using the cached commit {cached.name}"):
        assert_same(load(URL))
    assert len(hub.requests) == 1


def test_the_cache_serves_when_a_gated_repository_has_moved_on(hub, cached):
    hub.commit("owner/model", sharded(TENSORS) | {"README.md": b"New"})
    hub.repositories["owner/model"].access = "gated"
    with pytest.warns(loadstone.CheckpointWarning, match="is gated.*using the cached commit"):
        assert_same(load(URL))


def test_the_cache_does_not_hide_that_a_branch_is_gone(hub, cached):
    del hub.repositories["owner/model"].refs["main"]
    with fails("file_not_found", "no revision"):
        load(URL)


def test_a_cache_that_lacks_a_shard_does_not_stand_in_for_the_hub(hub, cached):
    (cached / "model-00002-of-00003.safetensors").unlink()
    hub.before = lambda exchange, _: not exchange.reply(403)
    with fails("access_denied", URL, "403"):
        load(URL)
    hub.requests.clear()
    hub.before = lambda exchange, _: len(hub.requests) == 1 and not exchange.reply(503)
    assert_same(load(URL))


def test_nothing_is_asked_for_a_cached_commit(hub, cached):
    assert_same(load(f"{URL}@{cached.name}"))
    shard = load(f"{URL}@{cached.name}/model-00001-of-00003.safetensors")
    assert list(shard) == ["layers.0.weight"] and hub.requests == []


def test_nothing_is_asked_for_a_cached_split_gguf(hub, cache, tmp_path):
    (tmp_path / "split").mkdir()
    loadstone.save(tmp_path / "split/m.gguf", TENSORS, max_shard_size="1MiB", sync=False)
    parts = read_files(tmp_path / "split")
    sha = hub.commit("owner/model", parts)
    write_files(cache / "snapshots" / sha, parts)
    assert_same(load(f"{URL}@{sha}/{min(parts)}"))
    assert len(parts) == 3 and hub.requests == []


def test_nothing_is_asked_for_a_pulled_commit(hub, tmp_path):
    sha = hub.commit("owner/model", {"model.safetensors": MODEL, "a.png": b"PNG", **SIDE_FILES})
    snapshot = loadstone.pull(URL)
    hub.requests.clear()
    assert loadstone.pull(f"{URL}@{sha}") == snapshot
    with pytest.warns(loadstone.CheckpointWarning, match="not copied"):
        loadstone.convert(f"{URL}@{sha}", tmp_path / "out", sync=False)
    assert set(SIDE_FILES) < set(read_files(tmp_path / "out")) and hub.requests == []


def test_huggingface_hubs_record_of_a_commits_files_is_used(hub, cache, cached):
    files = {path.name: {"size": 1, "blob_id": ""} for path in cached.iterdir()}
    record = json.dumps({"format_version": 1, "files": files}).encode()
    write_files(cache, {f"trees/{cached.name}.json": record})
    assert loadstone.pull(f"{URL}@{cached.name}") == cached and hub.requests == []


@pytest.mark.parametrize("lacking", ["model-00002-of-00003.safetensors", *SIDE_FILES][:3])
def test_what_a_cached_commit_lacks_still_comes_from_the_hub(hub, cache, tmp_path, lacking):
    files = sharded(TENSORS) | SIDE_FILES
    sha = hub.commit("owner/model", files)
    (write_files(cache / "snapshots" / sha, files) / lacking).unlink()
    loadstone.convert(f"{URL}@{sha}", tmp_path / "out", sync=False)
    assert set(SIDE_FILES) < set(read_files(tmp_path / "out"))
    assert hub.resolved() == [(sha, lacking)]


def test_a_partly_cached_commit_gives_the_repositorys_first_choice(hub):
    files = {"model.safetensors": MODEL, "adapter_model.safetensors": OTHER_MODEL}
    sha = hub.commit("owner/model", files)
    snapshot = loadstone.pull(URL, include="adapter_*")
    shutil.rmtree(snapshot.parents[1] / "listings")  # huggingface_hub records none for one file.
    assert_same(load(f"{URL}@{sha}"))


@pytest.mark.parametrize("status", [429, 503])
def test_a_pull_waits_for_a_busy_hub_rather_than_keep_the_old_commit(hub, cached, status):
    sha = hub.commit("owner/model", sharded(OTHER_TENSORS))
    hub.before = lambda exchange, _: len(hub.requests) == 1 and not exchange.reply(status)
    assert loadstone.pull(URL).name == sha
