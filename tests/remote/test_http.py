"""What crosses the wire, TLS, proxies and redirects."""

import base64
import json
import os
import struct

import numpy as np
import pytest

import loadstone
from samples import MODEL, OTHER_MODEL, TENSORS, assert_same, fails, load, sharded, write_files
from servers import faults
from servers.proxy import Proxy

SIZE = 8 << 20


@pytest.fixture(scope="module")
def gigabyte(nginx):
    """A sparse file of 128 tensors. Only t77 is not zero: it counts up."""
    header = {
        f"t{i}": {"dtype": "I32", "shape": [2048, 1024], "data_offsets": [i * SIZE, (i + 1) * SIZE]}
        for i in range(128)
    }
    text = json.dumps(header).encode()
    with (nginx.root / "gigabyte.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + 128 * SIZE)
        file.seek(77 * SIZE, os.SEEK_CUR)
        file.write(np.arange(SIZE // 4, dtype="<i4").data)
    return f"{nginx.url}/gigabyte.safetensors"


@pytest.fixture(scope="module")
def model(nginx):
    write_files(nginx.root, {"model.safetensors": MODEL})
    return "model.safetensors"


def test_inspect_reads_little_of_a_gigabyte(cli, nginx, gigabyte):
    nginx.traffic()
    assert len(json.loads(cli("inspect", gigabyte, "--json").stdout)["tensors"]) == 128
    traffic = nginx.traffic()
    assert 0 < traffic.bytes < 1e6 and traffic.requests <= 4


def test_one_tensor_costs_little_more_than_its_bytes(nginx, gigabyte):
    nginx.traffic()
    assert np.array_equal(loadstone.open(gigabyte)["t77"].ravel(), np.arange(SIZE // 4))
    assert SIZE < nginx.traffic().bytes < SIZE + 1e6


def test_some_rows_cost_little_more_than_their_bytes(nginx, gigabyte):
    rows = loadstone.open(gigabyte).slice("t77", np.s_[512:1024])
    nginx.traffic()
    assert np.array_equal(rows["t77"].ravel(), np.arange(512 << 10, 1024 << 10))
    assert nginx.traffic().bytes < 1.1 * SIZE / 4


@pytest.mark.parametrize("order", ["C", "F"])
def test_reordered_values_are_fetched_once(nginx, order):
    rows = np.arange(SIZE // 4, dtype=np.float32).reshape(256, -1)
    np.save(nginx.root / f"{order}.npy", rows if order == "C" else rows.T)
    checkpoint = loadstone.open(f"{nginx.url}/{order}.npy")
    nginx.traffic()
    [loaded] = (checkpoint.transpose("*") if order == "C" else checkpoint).load().values()
    assert np.array_equal(loaded, rows.T)
    assert nginx.traffic().bytes < 1.1 * SIZE


def test_some_columns_do_not_cost_a_request_for_each_row(nginx, gigabyte):
    columns = loadstone.open(gigabyte).slice("t77", np.s_[:, 256:512])
    nginx.traffic()
    assert np.array_equal(columns["t77"], np.arange(SIZE // 4).reshape(2048, 1024)[:, 256:512])
    assert nginx.traffic().requests <= 64


@pytest.mark.parametrize("name", ["many.gguf", "many.pt", "many.npz"])
def test_opening_many_tensors_reads_little(nginx, name):
    tensors = {f"t{index}": np.full(1 << 15, index, np.float32) for index in range(200)}
    metadata = {"tokens": [f"token {n}" for n in range(20_000)]} if "gguf" in name else None
    loadstone.save(nginx.root / name, tensors, metadata, sync=False)
    nginx.traffic()
    checkpoint = loadstone.open(f"{nginx.url}/{name}")
    traffic = nginx.traffic()
    # A zip archive says only beside each member where its data begins.
    assert traffic.bytes < 3e6 and traffic.requests < (20 if metadata else 220)
    assert_same(checkpoint.load(), tensors)


def test_connections_are_parallel_and_reused(nginx, gigabyte):
    checkpoint = loadstone.open(gigabyte).filter("t1?")
    nginx.traffic()
    for _ in range(4):
        checkpoint.load()
    traffic = nginx.traffic()
    assert 2 <= traffic.connections <= traffic.requests / 3
    assert traffic.bytes < 1.01 * 4 * 10 * SIZE


@pytest.mark.parametrize("prefix", ["", "no-etag/", "no-ranges/"])
def test_a_file_that_is_replaced_is_never_mixed(nginx, prefix):
    path = write_files(nginx.root, {"changing.safetensors": MODEL}) / "changing.safetensors"
    checkpoint = loadstone.open(f"{nginx.url}/{prefix}{path.name}")
    path.write_bytes(OTHER_MODEL)
    os.utime(path, (1e9, 1e9))  # nginx tells files apart by the second.
    try:
        assert_same(checkpoint.load())
    except loadstone.Error as error:
        assert error.code == "file_changed" and path.name in str(error)


@pytest.mark.parametrize("content", [b"", b"<html></html>", MODEL[:-1]], ids=len)
def test_a_bad_file_gets_the_error_of_a_local_one(nginx, content):
    write_files(nginx.root, {"bad.safetensors": content})
    with pytest.raises(loadstone.Error) as local:
        load(nginx.root / "bad.safetensors")
    with fails(local.value.code, f"{nginx.url}/bad.safetensors"):
        load(f"{nginx.url}/bad.safetensors")


def test_what_is_missing_is_named(server):
    for path in ("/absent.safetensors", "/empty/"):
        with fails("file_not_found", server.url + path) as caught:
            load(server.url + path)
        assert isinstance(caught.value, FileNotFoundError)
    for name, content in list(sharded(TENSORS).items())[:-1]:
        server.put(f"/{name}", content)
    with fails("file_not_found", "model-00003-of-00003.safetensors"):
        load(f"{server.url}/")


def test_a_folder_that_does_not_open_says_what_to_write(server):
    server.put("/Model-0.6B/weights.safetensors", MODEL)
    server.put("/Model-0.6B/config.json", b"{}")
    with fails("file_not_found", "end the URL with /"):
        load(f"{server.url}/Model-0.6B")
    with fails("file_not_found", "cannot be listed; name the file"):
        load(f"{server.url}/Model-0.6B/")


def test_shards_with_odd_names(server):
    odd = "a b+c%20#?é.safetensors"
    server.put(f"/my model/{odd}", MODEL)
    index = {"weight_map": dict.fromkeys(TENSORS, odd)}
    server.put("/my model/model.safetensors.index.json", json.dumps(index).encode())
    assert_same(load(f"{server.url}/my%20model/"))


@pytest.mark.parametrize("shard", ["../model.safetensors", "/model.safetensors", "{}"])
def test_an_index_cannot_lead_out_of_its_folder(server, shard):
    outside = server.put("/model.safetensors", MODEL)
    index = {"weight_map": dict.fromkeys(TENSORS, shard.format(outside))}
    url = server.put("/folder/model.safetensors.index.json", json.dumps(index).encode())
    with pytest.raises(loadstone.Error):
        load(url)
    assert all(request.path.startswith("/folder/") for request in server.requests)


def test_a_local_path_causes_no_request(cli, server, setenv, tmp_path, monkeypatch):
    setenv(HF_ENDPOINT=server.url, AWS_ENDPOINT_URL=server.url)
    monkeypatch.chdir(tmp_path)
    url = server.put("/model.safetensors", MODEL)
    index = json.dumps({"weight_map": dict.fromkeys(TENSORS, url)}).encode()
    write_files(tmp_path, {"owner/here/model.safetensors": MODEL})
    write_files(tmp_path, {"model.safetensors.index.json": index})
    cli("load", "owner/here")
    for source in ("owner/absent", url.removeprefix("http://"), "model.safetensors.index.json"):
        cli("load", source, status=1)
    assert server.requests == []


def test_a_url_is_no_destination(cli, server, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"model.safetensors": MODEL}))
    for url in (f"{server.url}/out.safetensors", "s3://bucket/out", "hf://owner/model"):
        assert "saved" in cli("convert", "model.safetensors", url, status=2).stderr
        with fails("invalid_argument", "saved"):
            loadstone.save(url, TENSORS)
    assert os.listdir() == ["model.safetensors"] and server.requests == []


@pytest.mark.parametrize(
    "variable", ["CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"]
)
def test_a_ca_is_trusted_only_when_it_is_named(nginx, model, setenv, variable):
    url = f"{nginx.tls_url}/{model}"
    setenv(**{variable: nginx.ca_file.parent if variable.endswith("DIR") else nginx.ca_file})
    assert_same(load(url))
    setenv(**{variable: None})
    with fails("network", url, "certificate"):
        load(url)


def test_aws_ca_bundle_is_for_s3_alone(nginx, setenv):
    write_files(nginx.root, {"bucket/model.safetensors": MODEL})
    setenv(AWS_CA_BUNDLE=nginx.ca_file, AWS_ENDPOINT_URL=nginx.tls_url)
    assert_same(load("s3://bucket/model.safetensors"))
    with fails("network", "certificate"):
        load(f"{nginx.tls_url}/bucket/model.safetensors")


def test_a_certificate_for_another_name_is_refused(nginx, model, setenv):
    setenv(CURL_CA_BUNDLE=nginx.ca_file)
    with fails("network", "certificate"):
        load(f"https://localhost:{nginx.tls_port}/{model}")


def test_a_kept_connection_does_not_outlive_the_trust_in_it(nginx, model, setenv):
    setenv(CURL_CA_BUNDLE=nginx.ca_file)
    with loadstone.open(f"{nginx.tls_url}/{model}"):
        setenv(CURL_CA_BUNDLE=None)
        with fails("network", "certificate"):
            load(f"{nginx.tls_url}/{model}")


def test_many_urls_share_their_connections(nginx, model):
    before = len(os.listdir("/proc/self/fd"))
    opened = [loadstone.open(f"{nginx.url}/{model}") for _ in range(300)]
    assert_same(opened[-1].load())
    assert len(os.listdir("/proc/self/fd")) - before < 150


def test_proxies(nginx, model, setenv):
    with Proxy(nginx.port, nginx.tls_port) as proxy:
        setenv(http_proxy=proxy.url, HTTPS_PROXY=proxy.url, CURL_CA_BUNDLE=nginx.ca_file)
        for url, method in ((nginx.url, "GET"), (nginx.tls_url, "CONNECT")):
            assert_same(load(f"{url}/{model}"))
            assert method in {request.method for request in proxy.requests}
        proxy.requests.clear()
        setenv(NO_PROXY="127.0.0.1")
        assert_same(load(f"{nginx.tls_url}/{model}"))
        assert proxy.requests == []


def test_a_proxy_that_refuses(nginx, model, setenv):
    with Proxy() as proxy:
        setenv(https_proxy=proxy.url.replace("//", "//me:Secret@"))
        with fails("network", model):
            load(f"{nginx.tls_url}/{model}")


@pytest.mark.parametrize("start", ["http://me:Secret#1@", "ftp://me:Secret@"])
def test_a_proxy_that_is_misspelt_is_not_shown(server, setenv, closed_url, start):
    setenv(http_proxy=closed_url.replace("http://", start))
    with fails("invalid_argument", "http_proxy"):
        load(server.put("/model.safetensors", MODEL))


@pytest.mark.parametrize("code", [301, 302, 303, 307, 308])
def test_a_redirect_takes_no_credential_to_another_host(server, other_server, setenv, code):
    setenv(HF_TOKEN="hf_Secret", AWS_ACCESS_KEY_ID="id", AWS_SECRET_ACCESS_KEY="Secret")
    url = server.put("/model.safetensors", b"").replace("//", "//me:Secret@")
    server.inject(faults.redirect(other_server.put("/moved", MODEL), code))
    assert_same(load(f"{url}?token=Secret"))
    basic = f"Basic {base64.b64encode(b'me:Secret').decode()}"
    assert {request.headers["Authorization"] for request in server.requests} == {basic}
    for request in other_server.requests:
        assert "Authorization" not in request.headers and "Secret" not in repr(request)


def test_a_redirect_cannot_lead_to_a_local_file(server, tmp_path):
    write_files(tmp_path, {"model.safetensors": MODEL})
    server.inject(faults.redirect((tmp_path / "model.safetensors").as_uri()))
    with fails("network", "redirect"):
        load(server.put("/model.safetensors", MODEL))


def test_a_redirect_loop_ends(server):
    server.inject(faults.redirect("model.safetensors?again=Secret"))
    with fails("network", "model.safetensors", "redirect"):
        load(server.put("/model.safetensors", MODEL))
    assert len(server.requests) < 100


def test_no_output_shows_a_password_or_a_query(cli, server, tmp_path):
    def secret(url):
        return url.replace("//", "//me:Secret@") + "?b=Secret%2b&a=1"

    good = secret(server.put("/model.safetensors", MODEL + b"extra bytes, for a warning"))
    bad = secret(server.put("/bad.safetensors", MODEL[:100]))
    runs = [
        (0, "inspect", good),
        (0, "inspect", good, "--json"),
        (0, "load", good),
        (0, "convert", good, tmp_path / "out", "--dry-run"),
        (0, "convert", good, tmp_path / "out", "--no-sync"),
        (1, "verify", good),
        (1, "print", good, "absent"),
        (1, "convert", good, tmp_path / "x", "--lora", good),
        (1, "convert", good, tmp_path / "x", "--root", "absent"),
        (2, "convert", good, good),
        (1, "inspect", bad),
        (1, "inspect", secret(f"{server.url}/absent")),
        (2, "inspect", secret("http://127.0.0.1:port/model")),
        (2, "diff", good, bad),
    ]
    for status, *arguments in runs:
        result = cli(*arguments, status=status)
        assert "Secret" not in result.stdout + result.stderr, arguments
    assert {r.query for r in server.requests if r.path in server.files} == {"b=Secret%2b&a=1"}
    with pytest.warns(loadstone.CheckpointWarning):
        checkpoint = loadstone.open(good)
    assert "Secret" not in repr([checkpoint, checkpoint.sources, checkpoint.warnings])
