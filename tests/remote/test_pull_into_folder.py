"""`pull SOURCE DIR`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import loadstone
from samples import MODEL, OTHER_MODEL, SIDE_FILES, TENSORS, fails, read_files, sharded, write_files
from servers import faults
from servers.hub import etag_of

URL = "hf://owner/model"
FILES = {"model.safetensors": MODEL, **SIDE_FILES}
ETAG = etag_of("model.safetensors", MODEL)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "models/mine"


def assert_ordinary(folder, files):
    assert read_files(folder) == files
    paths = [path for path in folder.rglob("*") if not path.is_dir()]
    assert [path for path in paths if path.is_symlink() or path.stat().st_nlink > 1] == []


def test_the_folder_gets_ordinary_files_and_the_cache_gets_none(cli, hub, folder, tmp_path):
    wanted = sharded(TENSORS) | SIDE_FILES
    hub.commit("owner/model", wanted | {"pytorch_model.bin": b"PK"})
    assert cli("pull", f"{hub.url}/owner/model", folder).stdout == f"{folder}\n"
    assert_ordinary(folder, wanted)
    assert not (tmp_path / "hf").exists()


def test_files_keep_their_paths_in_the_repository(hub, folder):
    hub.commit("owner/model", {"unet/model.safetensors": MODEL, "a.json": b"{}", "b.json": b"{}"})
    assert loadstone.pull(f"{URL}/unet", folder) == folder / "unet"
    assert loadstone.pull(URL, directory=str(folder), include="*.json") == folder
    assert_ordinary(folder, {"unet/model.safetensors": MODEL, "a.json": b"{}", "b.json": b"{}"})


def test_what_is_there_already_is_not_fetched_and_other_files_stay(hub, folder):
    hub.commit("owner/model", FILES)
    write_files(folder, {"model.safetensors": MODEL, "notes.txt": b"Mine"})
    before = (folder / "model.safetensors").stat().st_ino
    loadstone.pull(URL, folder)
    assert_ordinary(folder, FILES | {"notes.txt": b"Mine"})
    assert hub.cdn.requests == [] and (folder / "model.safetensors").stat().st_ino == before


@pytest.mark.parametrize("offline", [None, 1])
def test_cached_files_are_copied(hub, folder, setenv, offline):
    hub.commit("owner/model", FILES)
    snapshot = loadstone.pull(URL)
    folder.mkdir(parents=True)
    (folder / "config.json").symlink_to(snapshot / "config.json")
    hub.requests.clear()
    setenv(HF_HUB_OFFLINE=offline)
    loadstone.pull(URL, folder)
    assert_ordinary(folder, FILES)
    assert hub.resolved() == [] and read_files(snapshot) == FILES


def test_a_damaged_file_in_the_cache_is_not_copied(hub, folder, cache):
    hub.commit("owner/model", FILES)
    loadstone.pull(URL)
    write_files(cache, {f"blobs/{ETAG}": OTHER_MODEL})
    loadstone.pull(URL, folder)
    assert_ordinary(folder, FILES)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json/inside"])
def test_nothing_of_the_users_is_replaced(hub, folder, name):
    hub.commit("owner/model", FILES)
    write_files(folder, {name: b"Mine"})
    with fails("file_exists", str(folder / name.removesuffix("/inside")), "move it away"):
        loadstone.pull(URL, folder)
    assert read_files(folder) == {name: b"Mine"}


def test_a_file_that_appears_during_the_pull_is_not_replaced(hub, folder):
    hub.commit("owner/model", {"model.safetensors": MODEL})

    def write_meanwhile(exchange, reply):
        write_files(folder, {"model.safetensors": b"Mine"})
        reply.send(exchange)

    hub.cdn.inject(write_meanwhile, at=len(MODEL) - 1)
    with fails("file_exists", "model.safetensors"):
        loadstone.pull(URL, folder)
    assert (folder / "model.safetensors").read_bytes() == b"Mine"


def test_a_wrong_hash_leaves_no_file(hub, folder):
    hub.commit("owner/model", {"model.safetensors": MODEL})
    hub.cdn.put(f"/{ETAG}", OTHER_MODEL)
    with fails("malformed", "model.safetensors", "checksum"):
        loadstone.pull(URL, folder)
    assert read_files(folder) == {}


@pytest.mark.parametrize("changes", [False, True])
def test_a_pull_that_failed_goes_on_and_leaves_nothing_behind(hub, folder, changes):
    files = {"model.safetensors": MODEL * 16}
    hub.commit("owner/model", files)
    hub.cdn.inject(faults.status(500), at=16 * len(MODEL) - 1)
    with fails("network", "500"):
        loadstone.pull(URL, folder, threads=1)
    assert [name.startswith(".") for name in read_files(folder)] == [True]
    if changes:
        hub.commit("owner/model", files := FILES)
    hub.cdn.inject(None, times=0)
    hub.cdn.requests.clear()
    loadstone.pull(URL, folder)
    assert_ordinary(folder, files)
    assert hub.cdn.sent < 12 * len(MODEL)


def test_pulls_at_once(cli, hub, folder):
    hub.commit("owner/model", FILES)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cli("pull", URL, folder), range(4)))
    assert_ordinary(folder, FILES)


def test_what_is_no_folder(hub, tmp_path):
    hub.commit("owner/model", FILES)
    with fails("invalid_argument", "URL"):
        loadstone.pull(URL, "s3://bucket/folder")
    with fails("invalid_argument", "directory"):
        loadstone.pull(URL, 5)
    with pytest.raises(loadstone.Error, match="file: cannot make the folder"):
        loadstone.pull(URL, write_files(tmp_path, {"file": b"Mine"}) / "file")


def test_another_models_files_in_the_folder_are_named(cli, hub, folder):
    hub.commit("owner/model", {"pytorch_model.bin": MODEL, "config.json": b"{}"})
    write_files(folder, {"model.safetensors": OTHER_MODEL, "chat_template.jinja": b"old"})
    said = cli("pull", URL, folder).stderr
    assert "model.safetensors stays, and" in said and "chat_template.jinja stays, though" in said
    assert "config.json" not in said
