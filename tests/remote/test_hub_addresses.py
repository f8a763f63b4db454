"""The ways to name something on the Hub, and the redirects that lead to its bytes."""

import numpy as np
import pytest
from safetensors.numpy import save

import loadstone
from samples import (
    MODEL,
    OTHER_MODEL,
    SIDE_FILES,
    TENSORS,
    assert_same,
    fails,
    load,
    read_files,
    sharded,
)
from servers.files import FileServer
from servers.hub import TOKEN, Mirror

URL = "hf://owner/model"
FILES = {"model.safetensors": MODEL, **SIDE_FILES}
LINK = "/owner/model/resolve/main/model.safetensors"


@pytest.fixture(autouse=True)
def no_way_out(setenv, closed_url):
    """These tests name the public Hub, which no mistake may reach."""
    setenv(https_proxy=closed_url)


@pytest.mark.parametrize("host", ["endpoint", "another Hub", "a mirror of another Hub"])
def test_a_pasted_link_costs_one_resolve(hub, setenv, closed_url, host):
    tensors = {"w": np.arange(16 << 20, dtype=np.int32)}
    hub.commit("owner/model", {"model.safetensors": save(tensors)})
    setenv(HF_ENDPOINT=hub.url if host == "endpoint" else closed_url)
    with Mirror(hub.url) as mirror:
        assert_same(
            load(f"{mirror.url if 'mirror' in host else hub.url}{LINK}?download=true"), tensors
        )
    # Where there is no listing, opening also asks whether a config is beside the weights.
    others = [] if host == "endpoint" else ["config.json"]
    assert [file for _, file in hub.resolved()] == ["model.safetensors", *others]
    assert hub.cdn.sent < 65 << 20 and all(request.range for request in hub.cdn.requests)


def test_an_endpoint_that_redirects_to_the_hub(hub, setenv):
    hub.commit("owner/model", FILES)
    with Mirror(hub.url) as mirror:
        setenv(HF_ENDPOINT=mirror.url, HF_TOKEN=TOKEN)
        assert_same(load(URL))
        assert len(hub.resolved()) == 1
        assert read_files(loadstone.pull(URL)) == FILES
    assert TOKEN in repr(mirror.requests) and TOKEN not in repr(hub.requests + hub.cdn.requests)


@pytest.fixture
def release(server, hub):
    """A web server's link that redirects to a signed URL, as GitHub's for a release does."""
    hub.cdn.put("/asset", MODEL)

    def redirect(exchange, _):
        exchange.reply(302, {"Location": hub.cdn.signed_url("/asset", exchange.request_seen)})

    server.inject(redirect)
    return server.put("/download/v1/model.safetensors", b"")


@pytest.mark.parametrize("refusal", [400, 403, 404, 618])
def test_a_link_that_has_expired_is_renewed_once_for_all_ranges(server, hub, release, refusal):
    hub.cdn.refusal = refusal
    checkpoint = loadstone.open(release)
    for _ in range(3):
        hub.cdn.epoch += 1
        server.requests.clear()
        assert_same(checkpoint.load())
        assert len(server.requests) == 1


def test_a_link_that_is_only_given_for_a_range(server):
    with FileServer() as storage:

        def redirect(exchange, _):
            asked = exchange.request_seen.range
            exchange.reply(302, {"Location": storage.put(f"/{asked and asked.start}", MODEL)})

        def check(exchange, reply):
            signed = exchange.request_seen.path == f"/{reply.start}"
            return reply.send(exchange) if signed else exchange.reply(403)

        server.inject(redirect)
        storage.inject(check)
        assert_same(load(server.put("/model.safetensors", b"")))


@pytest.mark.parametrize(
    "address",
    [
        "{}/owner/model",
        "{}/owner/model/?library=transformers#usage",
        "{}/owner/model/tree/main",
        "{}/owner/model/tree/feature%2Fx/a%20folder",
        "{}/owner/model/blob/refs%2Fpr%2F7/other.safetensors",
        "{}/owner/model/resolve/refs/pr/7/other.safetensors?download=true",
        "{}/datasets/owner/data/tree/main/",
        "{}/spaces/owner/demo/blob/main/model.safetensors",
        "https://huggingface.co/owner/model",
        "HTTPS://hf.co/owner/model/blob/main/model.safetensors",
    ],
)
def test_the_address_of_a_page_is_a_source(hub, setenv, address):
    setenv(HF_TOKEN=TOKEN)
    for name in ("owner/model", "datasets/owner/data", "spaces/owner/demo"):
        hub.commit(name, FILES, access="private")
    hub.commit("owner/model", {"a folder/model.safetensors": MODEL}, ref="feature/x")
    hub.commit(
        "owner/model",
        {"other.safetensors": MODEL, "model.safetensors": OTHER_MODEL},
        ref="refs/pr/7",
    )
    assert_same(load(address.format(hub.url)))
    assert_same(load(loadstone.pull(address.format(hub.url))))


def test_an_endpoint_with_a_path_leaves_its_servers_other_files_alone(hub, server, setenv):
    hub.commit("owner/model", FILES)

    def strip_the_prefix(_, request):
        request.target = request.target.removeprefix("/hf")

    hub.before = strip_the_prefix
    setenv(HF_ENDPOINT=f"{hub.url}/hf/")
    assert_same(load(f"{hub.url}/hf/owner/model"))
    setenv(HF_ENDPOINT=f"{server.url}/hf")
    assert_same(load(server.put("/files/model.safetensors", MODEL)))


@pytest.mark.parametrize(
    "url",
    ["hf://gpt2", "hf://gpt2@main/model.safetensors", "{}/gpt2/resolve/main/model.safetensors"],
)
def test_a_repository_by_its_old_name_without_an_owner(hub, tmp_path, url):
    hub.commit("openai-community/gpt2", FILES)

    def redirect(exchange, request):
        if moved := "/gpt2/" in request.path and "community" not in request.path:
            target = request.target.replace("/gpt2/", "/openai-community/gpt2/")
            exchange.reply(307, {"Location": target})
        return moved

    hub.before = redirect
    assert_same(load(url.format(hub.url)))
    assert loadstone.pull(url.format(hub.url)).is_relative_to(tmp_path / "hf/hub/models--gpt2")


@pytest.mark.parametrize(
    "url",
    [
        "hf://datasets",
        "hf://datasets/owner/n!me",
        "hf://hf_Secret@owner/model",
        "hf://buckets/owner",
        "hf://buckets/owner/store@main",
    ],
)
def test_a_url_that_names_no_repository(hub, url):
    with fails("invalid_argument", "write hf://"):
        load(url)
    assert hub.requests == []


def test_a_repository_of_over_a_thousand_files(hub):
    notes = {f"notes/{number}.txt": b"" for number in range(2100)}
    hub.commit("owner/model", {"first.safetensors": OTHER_MODEL} | notes | sharded(TENSORS))
    load(f"{URL}/first.safetensors")
    assert not any("/tree/" in request.path for request in hub.requests)
    with pytest.warns(loadstone.CheckpointWarning, match="ignored"):
        assert_same(load(URL))
    assert_same(load(f"{URL}/model.safetensors.index.json"))
    assert list(read_files(loadstone.pull(URL, include="notes/2099.*"))) == ["notes/2099.txt"]


@pytest.mark.parametrize("target", ["", "?recursive=true", "file:///next"])
def test_a_listing_whose_next_page_leads_nowhere(hub, target):
    hub.commit("owner/model", {})
    page = {"Link": f'<{target or "http://["}>; rel="next"'}
    hub.before = lambda exchange, request: (
        "/tree/" in request.path and not exchange.reply(200, page, b"[]")
    )
    with fails("network", URL):
        load(URL)
    assert len(hub.requests) < 5


def test_a_bucket(cli, hub):
    files = {f"runs/1/{name}": content for name, content in sharded(TENSORS).items()}
    hub.buckets["owner/store"] = files | {
        "runs/10/model.safetensors": OTHER_MODEL,
        "model.safetensors": MODEL,
    }
    bucket = "hf://buckets/owner/store"
    for url in (
        bucket,
        f"{bucket}/runs/1",
        f"{bucket}/model.safetensors",
        f"{hub.url}/buckets/owner/store/tree/runs/1",
    ):
        assert_same(load(url))
    with fails("file_not_found", "absent.gguf"):
        load(f"{bucket}/absent.gguf")
    with fails("file_not_found", "no such bucket"):
        load("hf://buckets/owner/absent")
    assert "convert it" in cli("pull", bucket, status=2).stderr


def test_a_file_that_changes_in_a_bucket_is_never_mixed(hub):
    hub.buckets["owner/store"] = {"model.safetensors": MODEL}
    checkpoint = loadstone.open("hf://buckets/owner/store/model.safetensors")
    hub.buckets["owner/store"] = {"model.safetensors": OTHER_MODEL}
    hub.cdn.epoch += 1
    with fails("file_changed", "model.safetensors"):
        checkpoint.load()


def test_a_plain_file_on_a_mirrors_host_is_no_repository(server, setenv):
    setenv(HF_ENDPOINT=server.url)
    assert_same(load(server.put("/files/m.safetensors", MODEL)))
