"""npy and npz against numpy, and the calls that are spelled as numpy and MLX spell them."""

import fractions
import io
import pickle
import zipfile

import numpy as np
import pytest

import loadstone
from arrays import assert_same
from loadstone.safetensors import SafetensorError, deserialize, safe_open

ARRAY = np.arange(12, dtype=np.int16).reshape(3, 4)


@pytest.mark.parametrize("array", [ARRAY, ARRAY.T, np.array(1.5), np.zeros((0, 2), bool)])
def test_an_npy_loads_as_its_array(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    for source in (path, path.read_bytes(), io.BytesIO(path.read_bytes())):
        assert_same({"a": loadstone.load(source)}, {"a": array})
    assert loadstone.load(path, return_metadata=True)[1] == {}


def test_a_list_or_a_checkpoint_of_npy_loads_as_a_dict(tmp_path):
    np.save(path := tmp_path / "a.npy", ARRAY)
    for source in ([path], loadstone.open(path)):
        assert_same(loadstone.load(source), {"arr_0": ARRAY})


@pytest.mark.parametrize(("name", "made"), [("a", "a.npy"), ("a.npy",) * 2, ("a.npz", "a.npz.npy")])
def test_one_array_is_saved_as_npy(tmp_path, name, made):
    loadstone.save(file=tmp_path / name, arr=ARRAY.T)
    assert [path.name for path in tmp_path.iterdir()] == [made]
    assert_same({"a": np.load(tmp_path / made)}, {"a": ARRAY.T})


def test_one_array_goes_to_a_file_object_or_a_named_format(tmp_path):
    loadstone.save(file := io.BytesIO(), ARRAY)
    assert np.array_equal(np.load(io.BytesIO(file.getvalue())), ARRAY)
    loadstone.save(tmp_path / "a.npz", ARRAY, format="npz")
    assert_same(dict(np.load(tmp_path / "a.npz")), {"arr_0": ARRAY})


def test_save_takes_each_argument_once(tmp_path):
    with pytest.raises(TypeError, match="tensors and arr"):
        loadstone.save(tmp_path / "a", ARRAY, arr=ARRAY)
    with pytest.raises(TypeError, match="destination and file"):
        loadstone.save(arr=ARRAY)


@pytest.mark.parametrize("saver", ["savez", "savez_compressed"])
def test_savez_writes_what_numpy_does(tmp_path, saver):
    arguments, named = (ARRAY, ARRAY.T), {"format": np.ones(3), "compress": np.float32(2)}
    getattr(np, saver)(tmp_path / "numpy", *arguments, **named)
    getattr(loadstone, saver)(tmp_path / "ours", *arguments, **named)
    getattr(loadstone, saver)(file := io.BytesIO(), *arguments, **named)
    expected = np.load(tmp_path / "numpy.npz")
    for ours in (np.load(tmp_path / "ours.npz"), np.load(io.BytesIO(file.getvalue()))):
        assert ours.files == expected.files
        assert ours.zip.infolist()[0].compress_type == expected.zip.infolist()[0].compress_type
        assert_same(dict(ours), dict(expected))
    assert_same(loadstone.load(tmp_path / "numpy.npz"), dict(expected))


def test_a_keyword_may_not_clash_with_a_positional_array(tmp_path):
    with pytest.raises(ValueError, match="arr_1"):
        loadstone.savez(tmp_path / "a", ARRAY, ARRAY, arr_1=ARRAY)
    assert not list(tmp_path.iterdir())


def test_a_writer_compresses(tmp_path):
    with loadstone.Writer(tmp_path / "a.npz", {"z": ("float64", [9999])}, compress=True) as writer:
        writer.write("z", np.ones(9999))
    assert (tmp_path / "a.npz").stat().st_size < 999
    assert_same(dict(np.load(tmp_path / "a.npz")), {"z": np.ones(9999)})


@pytest.mark.parametrize("read", [loadstone.open, loadstone.load])
def test_checksums_are_verified_on_request(tmp_path, read):
    loadstone.save(path := tmp_path / "a.pt", {"a": ARRAY})
    damaged = path.read_bytes().replace(ARRAY.tobytes(), ARRAY[::-1].tobytes())
    assert np.array_equal(read(damaged)["a"], ARRAY[::-1])
    with pytest.raises(ValueError, match="CRC"):
        read(damaged, verify_checksums=True)


def test_checksums_are_verified_in_direct_reads_and_in_saves(tmp_path):
    array = np.arange(1 << 20, dtype=np.int32)
    loadstone.save(path := tmp_path / "a.pt", {"a": array})
    path.write_bytes(path.read_bytes().replace(array.tobytes(), array[::-1].tobytes()))
    with pytest.raises(ValueError, match="CRC"):
        loadstone.load(path, verify_checksums=True, io="direct")
    with pytest.raises(ValueError, match="CRC"):
        loadstone.save(tmp_path / "a.safetensors", loadstone.open(path, verify_checksums=True))


@pytest.mark.filterwarnings("ignore::loadstone.CheckpointWarning")
def test_unknown_classes(model):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("m/data.pkl", pickle.dumps({"w": ARRAY, "r": fractions.Fraction(1, 3)}))
        archive.writestr("m/version", "3\n")
    assert loadstone.open(file.getvalue()).unknown_classes == ["fractions.Fraction"]
    assert loadstone.open(model).unknown_classes == []


@pytest.mark.parametrize("format", ["npy", "npz", "pytorch", "gguf"])
def test_the_safetensors_api_refuses_other_formats(tmp_path, format):
    loadstone.save(path := tmp_path / "a.safetensors", {"a": ARRAY}, format=format)
    assert loadstone.open(path).format == format
    with pytest.raises(SafetensorError):
        safe_open(path, "np")
    with pytest.raises(SafetensorError):
        deserialize(path.read_bytes())
