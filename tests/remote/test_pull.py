"""Filling the Hub's cache."""

import os
import queue
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import loadstone
from samples import (
    LATE,
    MODEL,
    OTHER_MODEL,
    SIDE_FILES,
    TENSORS,
    assert_same,
    fails,
    load,
    read_files,
    sharded,
    write_files,
)
from servers import faults
from servers.hub import etag_of

URL = "hf://owner/model"
FILES = {"model.safetensors": MODEL, **SIDE_FILES}
EXTRAS = {"pytorch_model.bin": b"PK", "onnx/model.onnx": b"\x08", "sample.png": b"PNG"}
ETAG = etag_of("model.safetensors", MODEL)


def pull(url=URL, **options):
    return read_files(Path(loadstone.pull(url, **options)))


@pytest.mark.parametrize("weights", [{"model.safetensors": MODEL}, sharded(TENSORS)], ids=len)
def test_pull_fetches_one_set_of_weights_and_its_side_files(cli, hub, cache, setenv, weights):
    wanted = weights | SIDE_FILES
    sha = hub.commit("owner/model", wanted | EXTRAS)
    snapshot = cache / "snapshots" / sha
    assert cli("pull", URL).stdout == f"{snapshot}\n"
    assert read_files(snapshot) == wanted
    assert (cache / "refs/main").read_text() == sha
    links = {name: f"../../blobs/{etag_of(name, content)}" for name, content in wanted.items()}
    assert {path.name: os.readlink(path) for path in snapshot.iterdir()} == links
    assert len(read_files(cache / "blobs")) == len(wanted)

    hub.cdn.requests.clear()
    cli("pull", URL)
    assert hub.cdn.requests == []
    hub.requests.clear()
    setenv(HF_HUB_OFFLINE=1)
    assert_same(load(URL))
    assert cli("pull", URL).stdout == f"{snapshot}\n"
    assert hub.requests == []


def test_include(cli, hub):
    hub.commit("owner/model", FILES | EXTRAS)
    printed = cli("pull", URL, "--include", "onnx/*", "--include", "*.png").stdout
    assert sorted(read_files(Path(printed.strip()))) == ["onnx/model.onnx", "sample.png"]
    assert pull(include=["*"]) == FILES | EXTRAS
    assert "*.absent" in cli("pull", URL, "--include", "*.absent", status=1).stderr


def test_one_file(hub):
    hub.commit("owner/model", FILES | {"other.safetensors": OTHER_MODEL}, ref="refs/pr/1")
    loadstone.pull(f"{URL}@refs/pr/1/other.safetensors")
    assert {request.path for request in hub.cdn.requests} == {
        f"/{etag_of('other.safetensors', OTHER_MODEL)}"
    }


def test_only_the_hub_can_be_pulled(cli, server):
    for source in (f"{server.url}/model.safetensors", "owner/model"):
        assert "hf://" in cli("pull", source, status=2).stderr


def test_where_the_cache_is(hub, setenv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A path that is not expanded is a relative one.
    hub.commit("datasets/owner/model", FILES)
    for variables, root in (
        ({"HF_HOME": None}, "home/.cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": tmp_path / "xdg"}, "xdg/huggingface/hub"),
        ({"HF_HOME": "~/mine"}, "home/mine/hub"),
        ({"HF_HOME": "~"}, "home/hub"),
        (
            {"HF_HOME": "$HOME/${PLACE}s/$UNSET", "PLACE": "model", "UNSET": None},
            "home/models/$UNSET/hub",
        ),
        ({"HF_HUB_CACHE": tmp_path / "own"}, "own"),
        ({"HF_HUB_CACHE": "~/$PLACE"}, "home/model"),
    ):
        setenv(**variables)
        snapshot = Path(loadstone.pull("hf://datasets/owner/model", include="config.json"))
        assert snapshot.parent == tmp_path / root / "datasets--owner--model/snapshots"


def test_progress(hub):
    hub.commit("owner/model", FILES)
    reports = []
    pull(progress=lambda *report: reports.append(report))
    total = sum(map(len, FILES.values()))
    assert reports == sorted(reports) and reports[-1] == (total, total)


def test_a_new_commit_shares_the_blobs_that_did_not_change(hub):
    hub.commit("owner/model", FILES)
    pull()
    hub.cdn.requests.clear()
    changed = FILES | {"config.json": b'{"new": true}'}
    hub.commit("owner/model", changed)
    assert pull() == changed and hub.cdn.requests == []


def test_pull_resumes_what_another_client_left(hub, cache):
    hub.commit("owner/model", FILES)
    write_files(cache, {f"blobs/{ETAG}.incomplete": MODEL[:LATE]})
    assert pull() == FILES
    assert hub.cdn.sent < len(MODEL) / 2 and list(cache.rglob("*.incomplete")) == []


@pytest.mark.parametrize("left", [OTHER_MODEL[:LATE], MODEL + b"more"], ids=["wrong", "long"])
def test_a_bad_partial_file_does_not_block_the_pull(hub, cache, left):
    hub.commit("owner/model", FILES)
    write_files(cache, {f"blobs/{ETAG}.incomplete": left})
    assert pull() == FILES


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_pull_resumes_after_a_signal(program, hub, cache, setenv, how):
    setenv(LOADSTONE_HTTP_TIMEOUT=3600)
    files = {"model.safetensors": MODEL * 16}
    size = len(files["model.safetensors"])
    hub.commit("owner/model", files)
    hub.cdn.inject(faults.stall_at_once, at=size - 1)
    with subprocess.Popen([program, "pull", URL]) as process:
        try:
            while not any(p.stat().st_blocks * 512 > size / 2 for p in cache.glob("blobs/*")):
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.02)
            process.send_signal(how)
            assert process.wait(20) == -how
        finally:
            process.kill()
    assert list(cache.glob("snapshots/*/*")) == []
    hub.cdn.inject(None, times=0)
    hub.cdn.requests.clear()
    assert pull() == files
    assert hub.cdn.sent < size * 0.75 and list(cache.rglob("*.incomplete")) == []


def test_a_wrong_sha256_leaves_nothing_that_would_be_used(hub, cache):
    hub.commit("owner/model", FILES)
    hub.cdn.put(f"/{ETAG}", OTHER_MODEL)
    with pytest.raises(loadstone.Error, match=r"model\.safetensors.*checksum"):
        pull()
    assert [*cache.glob(f"blobs/{ETAG}*"), *cache.glob("snapshots/*/*.safetensors")] == []
    hub.cdn.put(f"/{ETAG}", MODEL)
    assert pull() == FILES


def test_a_small_file_is_checked_too(hub, cache):
    sha = hub.commit("owner/model", FILES)
    commit = hub.repositories["owner/model"].commits[sha]
    content, etag = commit["config.json"]
    commit["config.json"] = content.upper(), etag
    with pytest.raises(loadstone.Error, match=r"config\.json.*checksum"):
        pull()
    assert list(cache.glob("snapshots/*/config.json")) == []


def test_a_failed_pull_leaves_the_last_commit_usable_offline(hub, setenv):
    hub.commit("owner/model", FILES)
    pull()
    hub.commit("owner/model", FILES | {"model.safetensors": OTHER_MODEL})
    hub.cdn.inject(faults.status(500))
    with fails("network", "500"):
        pull()
    setenv(HF_HUB_OFFLINE=1)
    assert_same(load(URL))


def test_pulls_at_once(cli, hub):
    hub.commit("owner/model", FILES)
    with ThreadPoolExecutor(4) as pool:
        printed = set(pool.map(lambda _: cli("pull", URL).stdout, range(4)))
    assert [read_files(Path(line.strip())) for line in printed] == [FILES]


@pytest.mark.parametrize("finishes_first", ["earlier", "later"])
def test_two_pulls_where_everybody_gets_the_lock(cli, hub, cache, setenv, finishes_first):
    setenv(LOADSTONE_HTTP_TIMEOUT=3600)
    files = {"model.safetensors": MODEL * 4}
    hub.commit("owner/model", files)
    arrivals, gates = queue.Queue(), {}

    def hold(exchange, reply):
        arrivals.put(gate := threading.Event())
        gate.wait(60)
        reply.send(exchange)

    hub.cdn.inject(hold, times=2, at=4 * len(MODEL) - 1)
    with ThreadPoolExecutor(2) as pool:
        pulls = {}
        for name in ("earlier", "later"):
            pulls[name] = pool.submit(cli, "pull", URL)
            gates[name] = arrivals.get(timeout=60)
            for lock in cache.parent.glob(".locks/*/*.lock"):
                lock.unlink()  # So the next pull locks another file, and succeeds.
        for name in sorted(pulls, key=lambda name: name != finishes_first):
            gates[name].set()
            wait([pulls[name]])
    for result in pulls.values():
        assert read_files(Path(result.result().stdout.strip())) == files
    assert list(cache.rglob("*.incomplete")) == []


def test_a_running_huggingface_hub_keeps_its_partial_file(hub, cache):
    hub.commit("owner/model", FILES)
    running, dead = f"blobs/{ETAG}.0123abcd.incomplete", f"blobs/{ETAG}.4567abcd.incomplete"
    write_files(cache, {running: MODEL[:LATE], dead: MODEL[:100]})
    os.utime(cache / dead, (1e9, 1e9))
    assert pull() == FILES and hub.cdn.sent < len(MODEL) / 2
    assert list(cache.rglob("*.incomplete")) == [cache / running]
    assert (cache / running).read_bytes() == MODEL[:LATE]


@pytest.mark.parametrize("name", ["../../../../outside.json", "{}/outside.json"])
def test_a_listed_name_cannot_lead_out_of_the_cache(program, hub, tmp_path, name):
    hub.commit("owner/model", FILES | {name.format(tmp_path): b"{}"})
    subprocess.run([program, "pull", URL, "--include", "*"], check=False, timeout=60)
    assert list(tmp_path.rglob("outside.json")) == []


def test_an_etag_cannot_lead_out_of_the_cache(hub, tmp_path):
    sha = hub.commit("owner/model", FILES)
    hub.repositories["owner/model"].commits[sha]["config.json"] = b"{}", "../../../outside"
    with pytest.raises(loadstone.Error, match=r"config\.json"):
        pull()
    assert list(tmp_path.rglob("outside*")) == []


def test_a_repository_with_its_weights_in_folders_says_how_to_pull_it(hub):
    hub.commit("owner/model", {"unet/model.safetensors": MODEL, "model_index.json": b"{}"})
    with fails("file_not_found", "include '*'"):
        loadstone.pull(URL)
    assert (loadstone.pull(URL, include="*") / "unet/model.safetensors").read_bytes() == MODEL
