"""Every format and every command, from nginx, S3 and the Hub."""

import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import load_file

import loadstone
from loadstone import safetensors as drop_in
from loadstone.safetensors.numpy import load_file as drop_in_load_file
from samples import (
    MODEL,
    OTHER_MODEL,
    SIDE_FILES,
    TENSORS,
    adapter,
    assert_same,
    fails,
    read_files,
    sharded,
    write_files,
)

SOURCES = [
    "single/model.safetensors",
    "single/",
    "shards/model.safetensors.index.json",
    "shards/",
    "torch-shards/",
    "files/model.pt",
    "files/model.gguf",
    "split/model-00002-of-00003.gguf",
    "files/array.npy",
    "files/stored.npz",
    "files/deflated.npz",
    "files/model.onnx",
    "files/external.onnx",
]
TOKENIZER = {
    "tokenizer.json": b'{"model": {"type": "WordLevel", "vocab": {"a": 0, "</s>": 1}}}',
    "tokenizer_config.json": b'{"eos_token": "</s>"}',
    "chat_template.jinja": b"{{ messages }}",
}


def proto(number, value):
    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def onnx(data_file=None):
    """TENSORS as initializers, whose values are inside, or end to end in `data_file`."""
    graph = b""
    for index, (name, array) in enumerate(TENSORS.items()):
        fields = [*((1, length) for length in array.shape), (2, 1), (8, name.encode())]
        if data_file:
            place = {"location": data_file, "offset": index * array.nbytes, "length": array.nbytes}
            pairs = (proto(1, k.encode()) + proto(2, str(v).encode()) for k, v in place.items())
            fields += [*((13, pair) for pair in pairs), (14, 1)]
        else:
            fields.append((9, array.tobytes()))
        graph += proto(5, b"".join(proto(*field) for field in fields))
    return proto(1, 8) + proto(7, graph) + proto(8, proto(2, 17))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("formats")
    write_files(root / "single", {"model.safetensors": MODEL, **SIDE_FILES})
    write_files(root / "shards", sharded(TENSORS) | SIDE_FILES)
    write_files(root / "adapter", adapter()[0])
    write_files(root / "tuned", adapter()[0] | TOKENIZER)
    write_files(root / "tokenizer", TOKENIZER)
    data = b"".join(array.tobytes() for array in TENSORS.values())
    files = {"model.onnx": onnx(), "external.onnx": onnx("values.data"), "values.data": data}
    folder = write_files(root / "files", files)
    np.save(folder / "array.npy", np.asfortranarray(TENSORS["layers.0.weight"]))
    np.savez(folder / "stored.npz", **TENSORS)
    np.savez_compressed(folder / "deflated.npz", **TENSORS)
    for name in ("model.pt", "model.gguf"):
        loadstone.save(folder / name, TENSORS, sync=False)
    (root / "split").mkdir()
    shards = {"max_shard_size": "1.5MB", "sync": False}
    loadstone.save(root / "split/model.gguf", TENSORS, **shards)
    loadstone.save(f"{root}/torch-shards/", TENSORS, format="pytorch", **shards)
    return root


@pytest.fixture(scope="module")
def on_nginx(nginx, local):
    (nginx.root / "formats").symlink_to(local)


@pytest.fixture(scope="module")
def on_s3(seaweedfs, local):
    for name in read_files(local):
        seaweedfs.put(f"private/formats/{name}", local / name)


@pytest.fixture(params=["https", "s3", "hf"])
def remote(request, local, setenv):
    """Gives the URL of a path in `local`. On the Hub, each folder is a repository."""
    if request.param == "hf":
        hub = request.getfixturevalue("hub")

        def url(path):
            folder = path.partition("/")[0]
            hub.commit(f"owner/{folder}", read_files(local / folder))
            return f"hf://owner/{path}".removesuffix("/")

        return url
    if request.param == "s3":
        request.getfixturevalue("s3")
        request.getfixturevalue("on_s3")
        return "s3://private/formats/{}".format
    nginx = request.getfixturevalue("nginx")
    request.getfixturevalue("on_nginx")
    setenv(CURL_CA_BUNDLE=nginx.ca_file)
    return f"{nginx.tls_url}/formats/{{}}".format


@pytest.mark.parametrize("path", SOURCES)
def test_a_remote_checkpoint_equals_the_local_one(cli, local, remote, path):
    count = 1 if path.endswith(".npy") else 3
    result = cli("diff", remote(path), local / path)
    assert result.stdout.endswith(f"0 tensors different, {count} equal\n")


@pytest.mark.parametrize("path", ["shards/", "files/model.pt", "files/deflated.npz"])
def test_a_server_with_no_ranges_serves_them_too(cli, local, nginx, on_nginx, path):
    cli("diff", f"{nginx.url}/no-ranges/formats/{path}", local / path)


def test_every_command(cli, local, remote):
    url, path = remote("shards/"), local / "shards"
    for command, *rest in (["inspect", "--json", "--hash"], ["print", "layers.2.weight", "-1,:3"]):
        assert cli(command, url, *rest).stdout == cli(command, path, *rest).stdout
    assert cli("verify", url).stdout.startswith("OK: 3 tensors")
    assert "3 tensors" in cli("load", url, "--dtype", "F16").stdout


@pytest.mark.parametrize("io", ["auto", "read", "direct", "map"])
@pytest.mark.filterwarnings("ignore:.*read and not mapped")
def test_python_loads_in_every_io_mode(remote, io):
    assert_same(loadstone.load(remote("shards/"), io=io))


def test_views(remote):
    name = "layers.1.weight"
    with loadstone.open(remote("single/")) as checkpoint:
        part = checkpoint.slice(name, np.s_[5::7, 3:9]).transpose(name)[name]
        assert np.array_equal(part, TENSORS[name][5::7, 3:9].T)
        assert_same(dict(checkpoint.stream()))


def test_a_converted_folder_gets_the_config_and_the_tokenizer(cli, remote, tmp_path):
    cli("convert", remote("shards/"), tmp_path / "out", "--dtype", "F16", "--no-sync")
    written = read_files(tmp_path / "out")
    assert json.loads(written.pop("config.json"))["dtype"] == "float16"
    del written["model.safetensors"]
    assert written == {name: SIDE_FILES[name] for name in SIDE_FILES if name != "config.json"}
    halves = {name: array.astype(np.float16) for name, array in TENSORS.items()}
    assert_same(load_file(tmp_path / "out/model.safetensors"), halves)


def test_an_adapter(cli, local, remote, tmp_path):
    expected = TENSORS | {"layers.0.weight": TENSORS["layers.0.weight"] + adapter()[1]}
    out = tmp_path / "out.safetensors"
    cli("convert", local / "single", out, "--lora", remote("adapter/"), "--no-sync")
    assert_same(load_file(out), expected)
    merged = loadstone.open(remote("single/")).merge_lora(remote("adapter/"))
    assert_same(merged.load(), expected)


@pytest.mark.parametrize(("flag", "path"), [("--lora", "tuned/"), ("--tokenizer", "tokenizer/")])
def test_another_tokenizer(cli, local, remote, tmp_path, flag, path):
    cli("convert", local / "single", tmp_path / "out", flag, remote(path), "--no-sync")
    written = read_files(tmp_path / "out")
    assert json.loads(written.pop("config.json"))["eos_token_id"] == 1
    assert written == {**TOKENIZER, "model.safetensors": written["model.safetensors"]}


def test_a_pickled_url_notices_another_version(server):
    url = server.put("/model.safetensors", MODEL)
    pickled = pickle.dumps(loadstone.open(url).select(TENSORS))
    assert_same(pickle.loads(pickled).load())
    server.put("/model.safetensors", OTHER_MODEL)
    with fails("file_changed", url):
        pickle.loads(pickled)


def test_a_pickled_repository_notices_only_its_own_files(hub):
    hub.commit("owner/model", {"model.safetensors": MODEL})
    pickled = pickle.dumps(loadstone.open("hf://owner/model"))
    hub.commit("owner/model", {"model.safetensors": MODEL, "README.md": b"new"})
    loadstone.pull("hf://owner/model")
    assert_same(pickle.loads(pickled).load())
    hub.commit("owner/model", {"model.safetensors": OTHER_MODEL})
    with fails("file_changed", "model.safetensors"):
        pickle.loads(pickled)


def test_the_drop_in_loads_a_url_under_any_name(hub, server):
    hub.commit("owner/model", {"model.safetensors": MODEL, **sharded(TENSORS)})
    loadstone.pull("hf://owner/model", include="*")
    assert_same(drop_in_load_file("hf://owner/model/model.safetensors"))
    assert_same(drop_in_load_file(server.put("/model.safetensors", MODEL) + "?download=true"))
    with pytest.raises(drop_in.SafetensorError, match="shard index"):
        drop_in_load_file("hf://owner/model/model.safetensors.index.json")
