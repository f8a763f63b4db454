"""Opening from the Hub."""

import json

import pytest

import loadstone
from samples import (
    LATE,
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
from servers import faults
from servers.hub import TOKEN

URL = "hf://owner/model"
FILES = {"model.safetensors": MODEL, **SIDE_FILES}


def test_one_commit_serves_all_the_files_and_each_is_resolved_once(hub, tmp_path):
    sha = hub.commit("owner/model", sharded(TENSORS) | SIDE_FILES)

    def move_the_branch(_, request):
        if "/resolve/" in request.path:
            hub.commit("owner/model", sharded(OTHER_TENSORS))

    hub.before = move_the_branch
    checkpoint = loadstone.open(URL)
    for _ in range(2):
        assert_same(checkpoint.load())
    resolved = hub.resolved()
    assert {revision for revision, _ in resolved} == {sha} and len(set(resolved)) == len(resolved)
    assert sum("/api/models/" in request.path for request in hub.requests) == 1
    # A URL that was resolved with a range can be good for that range alone.
    assert not any(request.range for request in hub.requests if request.path.startswith("/owner"))
    assert sum(map(len, read_files(tmp_path).values())) < 10_000  # No copy of the weights.


def test_one_commit_serves_a_list_of_urls(hub):
    shards = sharded(TENSORS)
    hub.commit("owner/model", shards)

    def move_the_branch(_, request):
        if "/resolve/" in request.path:
            hub.commit("owner/model", sharded(OTHER_TENSORS))

    hub.before = move_the_branch
    assert_same(load([f"{URL}/{name}" for name in shards if name.endswith(".safetensors")]))


def test_revisions_files_and_datasets(hub):
    first = hub.commit("owner/model", FILES, ref="v1.0")
    hub.commit("owner/model", {"a folder/é+#%.safetensors": MODEL}, ref="refs/pr/7")
    hub.commit("owner/model", {"unet/model.safetensors": MODEL, **SIDE_FILES}, ref="feature/x")
    hub.commit("owner/model", {"model.safetensors": OTHER_MODEL})
    hub.commit("datasets/owner/model", FILES)
    assert_same(load(URL), OTHER_TENSORS)
    for url in (
        f"{URL}@v1.0",
        f"{URL}@{first}/model.safetensors",
        f"{URL}@refs/pr/7/a folder/é+#%.safetensors",
        f"{URL}@feature%2Fx/unet",
        "hf://datasets/owner/model/",
    ):
        assert_same(load(url))


@pytest.mark.parametrize("url", ["hf://", "hf://owner/", "hf://owner/..", f"{URL}@", f"{URL}/../x"])
def test_a_bad_url_causes_no_request(hub, url):
    with pytest.raises(ValueError, match="hf://"):
        load(url)
    assert hub.requests == []


@pytest.mark.parametrize(
    "place", ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HOME"]
)
def test_the_token_goes_to_the_hub_and_not_to_its_cdn(hub, setenv, tmp_path, place):
    hub.commit("owner/model", sharded(TENSORS), access="private")
    write_files(tmp_path, {"elsewhere/token": f"{TOKEN}\n".encode()})
    paths = {"HF_TOKEN_PATH": tmp_path / "elsewhere/token", "HF_HOME": tmp_path / "elsewhere"}
    setenv(**{place: paths.get(place, TOKEN)})
    assert_same(load(URL))
    assert hub.cdn.requests and TOKEN not in repr(hub.cdn.requests)


def test_each_refusal_has_its_own_message(hub, setenv):
    hub.commit("owner/model", FILES)
    hub.commit("owner/gated", FILES, access="gated")
    hub.commit("owner/words", {"README.md": b"No weights"})
    setenv(HF_TOKEN="hf_WrongSecret")
    with fails("access_denied", "owner/gated", "is gated"):
        load("hf://owner/gated")
    with fails("file_not_found", "owner/absent", "repository", "private"):
        load("hf://owner/absent")
    with fails("file_not_found", "v9", "revision"):
        load(f"{URL}@v9")
    with fails("file_not_found", "absent.gguf"):
        load(f"{URL}/absent.gguf")
    with pytest.raises(loadstone.Error, match="owner/words"):
        load("hf://owner/words")
    hub.before = lambda exchange, _: not exchange.reply(429, {"RateLimit": '"api";r=0;t=3599'})
    with fails("network", URL, "rate", "3600"):
        load(URL)


def test_no_output_shows_the_token_or_a_signed_url(cli, hub, setenv):
    hub.commit("owner/model", FILES, access="gated")
    setenv(HF_TOKEN=TOKEN)
    results = [cli("inspect", URL), cli("inspect", URL, "--json")]
    for fault in (faults.reset_at_once, faults.status(500), faults.status(404)):
        hub.cdn.inject(fault, at=LATE)
        results.append(cli("load", URL, status=1))
        assert f"{URL}/model.safetensors" in results[-1].stderr
    assert "Secret" not in repr(results)


def test_a_signed_url_that_expires_is_resolved_again(hub):
    hub.commit("owner/model", FILES)
    checkpoint = loadstone.open(URL)
    for _ in range(8):  # A checkpoint can stay open for many hours.
        hub.cdn.epoch += 1
        hub.requests.clear()
        assert_same(checkpoint.load())
        assert len(hub.resolved()) == 1


def test_a_cdn_that_always_refuses(hub):
    hub.commit("owner/model", FILES)
    hub.cdn.refuses = True
    with fails("access_denied", URL, "403"):
        load(URL)
    assert len(hub.resolved()) < 10


def test_a_hub_that_falters(hub, setenv):
    setenv(LOADSTONE_HTTP_RETRIES=2)  # One for a redirect, and one for where it leads.
    hub.commit("owner/model", sharded(TENSORS))
    seen = set()

    def fail_once(exchange, request):
        if (request.method, request.path) not in seen:
            seen.add((request.method, request.path))
            exchange.reply(503)
            return True
        return False

    hub.before = fail_once
    assert_same(load(URL))


def test_a_repository_that_was_renamed(hub, setenv):
    hub.commit("owner/new", sharded(TENSORS), access="private")
    setenv(HF_TOKEN=TOKEN)

    def redirect(exchange, request):
        if moved := "owner/model" in request.target:
            exchange.reply(307, {"Location": request.target.replace("owner/model", "owner/new")})
        return moved

    hub.before = redirect
    assert_same(load(URL))


def test_the_hubs_own_time_out(hub, setenv):
    setenv(HF_HUB_DOWNLOAD_TIMEOUT=1, LOADSTONE_HTTP_RETRIES=0)
    hub.before = lambda exchange, _: not exchange.stall()
    with fails("network", URL, "1 s"):
        load(URL)


@pytest.mark.parametrize(
    "answer",
    [b"<html></html>", b"[]", b'{"sha": 5}', b'{"sha": "../../x", "siblings": []}'],
    ids=len,
)
def test_a_listing_that_makes_no_sense(hub, tmp_path, answer):
    hub.before = lambda exchange, _: not exchange.reply(200, body=answer)
    with pytest.raises(loadstone.Error, match=URL):
        load(URL)
    assert read_files(tmp_path) == {}


def test_a_config_names_the_architecture(cli, hub):
    hub.commit("owner/model", FILES)
    assert json.loads(cli("inspect", URL, "--json").stdout)["architecture"] == "unheard-of"
