"""Processes that read one file object, or save to one place."""

import fcntl
import gzip
import os
import subprocess
import threading

import numpy as np
import pytest
from safetensors.numpy import save_file

import loadstone
from arrays import assert_same

FORKED_READERS = """
    import gzip, io, os, sys
    import loadstone

    path = sys.argv[1]
    checkpoint = loadstone.open(eval(sys.argv[2]))

    def outcome():
        try:
            for number in list(range(64)) * 40:
                if set(checkpoint[str(number)].tolist()) != {number}:
                    return "wrong"
        except loadstone.Error as error:
            return "refused" if "after a fork" in str(error) else "failed"
        return "right"

    for _ in range(4):
        if os.fork() == 0:
            os.write(1, outcome().encode() + b" ")
            os._exit(0)
    assert outcome() == "right"
    for _ in range(4):
        os.wait()
"""


@pytest.mark.parametrize(
    ("opener", "outcome"),
    [
        ("open(path, 'rb')", "right"),
        ("open(path, 'r+b', buffering=0)", "right"),
        ("io.BytesIO(open(path, 'rb').read())", "right"),
        ("gzip.open(path + '.gz')", "refused"),
    ],
)
def test_forked_readers_of_a_file_object_get_no_wrong_value(run_python, tmp_path, opener, outcome):
    path = tmp_path / "numbers"
    save_file({str(number): np.full(600, number) for number in range(64)}, path)
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    assert run_python(FORKED_READERS, path, opener).split() == [outcome] * 4


@pytest.mark.parametrize("name", ["m.gguf", "m.safetensors"])
@pytest.mark.parametrize("sizes", [(8, None), (None, 8), (8, 16), (None, None)])
def test_of_two_saves_that_may_not_overwrite_the_later_fails(tmp_path, name, sizes):
    writers = []
    for value, size in enumerate(sizes):
        declared = dict.fromkeys("abcd", ("F32", (2,)))
        writers.append(
            loadstone.Writer(tmp_path / name, declared, max_shard_size=size, overwrite=False)
        )
        for tensor in declared:
            writers[-1].write(tensor, np.full(2, value, np.float32))
    writers[0].commit()
    first_set = [each for each in sorted(os.listdir(tmp_path)) if not each.startswith(".")]
    with pytest.raises(FileExistsError):
        writers[1].commit()
    assert sorted(os.listdir(tmp_path)) == first_set
    assert_same(loadstone.load(tmp_path / name), dict.fromkeys("abcd", np.zeros(2, np.float32)))


OVERTAKEN_SAVE = """
    import os, sys
    import numpy as np
    import loadstone

    folder, ones = sys.argv[1], np.ones(2, np.float32)
    for age, name in enumerate(["recent", "old"]):
        os.mkdir(staging := f"{folder}/.model.safetensors.saving-{name}")
        os.utime(staging, (0, os.stat(staging).st_mtime - age * 2 * 86400))
    os.mkdir(marker := f"{folder}/.loadstone-publishing")  # A killed save's.
    os.utime(marker, (0, 0))
    with loadstone.Writer(folder, dict.fromkeys("ab", ("F32", (2,))), max_shard_size=8) as slow:
        slow.write("a", ones)
        loadstone.save(folder, {"a": 0 * ones, "b": 0 * ones}, max_shard_size=8)
        slow.write("b", ones)
    assert all(each.all() for each in loadstone.load(folder).values())
    print(*(name for name in os.listdir(folder) if name.startswith(".")))
"""


def test_a_save_spares_anothers_staging_where_every_lock_succeeds(
    run_python, tmp_path, monkeypatch
):
    library, folder = tmp_path / "flock.so", tmp_path / "model"
    compiler = ["cc", "-shared", "-fPIC", "-o", library, "-xc", "-"]
    subprocess.run(compiler, input=b"int flock(int fd, int how) { return 0; }", check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    folder.mkdir()
    assert run_python(OVERTAKEN_SAVE, folder).split() == [".model.safetensors.saving-recent"]


def test_a_wait_for_a_folders_lock_can_be_stopped(tmp_path, tensors):
    stop, held = threading.Event(), os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    unlock = threading.Timer(20, fcntl.flock, [held, fcntl.LOCK_UN])
    unlock.start()
    threading.Timer(0.2, stop.set).start()
    with pytest.raises(loadstone.Error, match="cancelled"):
        loadstone.save(tmp_path, tensors, stop=stop)
    assert unlock.is_alive() and os.listdir(tmp_path) == []
    unlock.cancel()
    os.close(held)


def test_a_save_names_what_loaders_would_prefer_to_it(model, tensors, tmp_path):
    with pytest.warns(loadstone.CheckpointWarning, match="model.safetensors stays, and loaders"):
        loadstone.save(tmp_path, tensors, format="pytorch")

    (other := tmp_path / "other").mkdir()
    (other / "generation_config.json").write_text("{}")
    (tmp_path / "config.json").write_text("{}")
    with pytest.warns(loadstone.CheckpointWarning, match="generation_config.json stays"):
        loadstone.save(other, loadstone.open(model))
