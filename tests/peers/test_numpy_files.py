"""npy and npz files pass between Loadstone, numpy and MLX."""

import io
import json
import struct
import subprocess
import zipfile

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

MLX_CODES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "c8"]
CODES = [*MLX_CODES, "f8", "c16"]
SAVERS = [np.savez, np.savez_compressed]
FLAGS = [[], ["--compress"]]


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npy_with_header(text, data):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + data


def write_zip(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def data_offset(content, member):
    start = member.header_offset + 30
    return start + sum(struct.unpack_from("<HH", content, start - 4))


def to_mlx(array):
    if array.dtype == ml_dtypes.bfloat16:
        return mx.array(array.view(np.uint16)).view(mx.bfloat16)
    return mx.array(array)


def from_mlx(array):
    if array.dtype == mx.bfloat16:
        return np.array(array.view(mx.uint16)).view(ml_dtypes.bfloat16)
    return np.array(array)


def bits(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


@pytest.fixture
def every_layout(random_array):
    arrays = {}
    for code in CODES:
        for byte_order in "<>":
            for order in "CF":
                for ranks in (range(5), range(2, 5)):
                    array = random_array(byte_order + code, ranks=ranks)
                    arrays[f"{byte_order}{code}.{order}.{ranks.start}"] = array.copy(order)
    return arrays


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
def test_npy_versions_and_orders(
    assert_holds, load_and_save, random_array, tmp_path, version, order
):
    for code in ("<f4", ">c16"):
        array = random_array(code, (3, 5, 4)).copy(order)
        (tmp_path / "blob").write_bytes(npy_bytes(array, version))
        assert_holds(tmp_path / "blob", {"arr_0": array})
        load_and_save(tmp_path / "blob", tmp_path / "out.npy", "map")
        assert_holds(tmp_path / "out.npy", {"arr_0": array})


@pytest.mark.parametrize("save", SAVERS)
def test_every_dtype_and_layout_that_numpy_writes(
    assert_holds, load_and_save, every_layout, tmp_path, save
):
    save(tmp_path / "in.npz", np.arange(3), **every_layout)
    arrays = {"arr_0": np.arange(3), **every_layout}
    assert_holds(tmp_path / "in.npz", arrays)
    for mode in ("read", "direct", "map"):
        load_and_save(tmp_path / "in.npz", tmp_path / "out.npz", mode)
        assert_holds(tmp_path / "out.npz", arrays)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        '{"shape":(2,3),"fortran_order":False,"descr":"<i4"}',
        "{u'descr': u'=i4', u'fortran_order': False, u'shape': ( 2, 3, )}  \n",
    ],
)
@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_headers_as_other_writers_spell_them(assert_holds, load_and_save, tmp_path, header):
    path = tmp_path / "in.npy"
    path.write_bytes(npy_with_header(header, np.arange(6, dtype="<i4").tobytes()))
    expected = {"arr_0": np.load(path)}
    assert_holds(path, expected)
    load_and_save(path, tmp_path / "out.npy", "map")
    assert_holds(tmp_path / "out.npy", expected)


def test_our_npy_has_the_bytes_of_numpys(cli, random_array, tmp_path):
    arrays = [random_array(code) for code in [*CODES, ml_dtypes.bfloat16]]
    # These headers end just before, at and just after a multiple of 64 bytes.
    arrays += [random_array("f4", (1,) * rank) for rank in (0, 1, 14, 15, 16, 64)]
    arrays += [np.zeros((0, 10**digits, *(1,) * 9), "u1") for digits in range(10, 16)]
    np.savez(tmp_path / "in.npz", *(array.copy("F") for array in arrays))
    for number, array in enumerate(arrays):
        path = tmp_path / f"{number}.npy"
        cli("convert", tmp_path / "in.npz", path, "--include", f"arr_{number}", "--no-sync")
        assert path.read_bytes() == npy_bytes(array), (array.dtype, array.shape)


@pytest.mark.parametrize("flags", FLAGS)
def test_numpy_reads_our_npz(cli, every_layout, random_array, tmp_path, flags):
    names = ["", "é模型😀", "a/b", "../c", 'd"\\', "e.npy", "n" * 1000]
    arrays = {**every_layout, **{name: random_array("i2") for name in names}}
    arrays["large"] = random_array("u1", (3, 500_000)) // 64
    np.savez(tmp_path / "in.npz", **arrays)
    cli("convert", tmp_path / "in.npz", tmp_path / "out.npz", *flags)

    native = {
        name: array if array.dtype.isnative else array.byteswap().view(array.dtype.newbyteorder())
        for name, array in arrays.items()
    }
    with np.load(tmp_path / "out.npz") as ours:
        assert ours.files == list(arrays)
        assert bits(ours) == bits(native)
        members = ours.zip.infolist()
    content = (tmp_path / "out.npz").read_bytes()
    if flags:
        assert len(content) < (tmp_path / "in.npz").stat().st_size * 0.75
    else:
        assert {data_offset(content, member) % 64 for member in members} == {0}


def test_mlx_writes_what_we_read(assert_holds, random_array, tmp_path):
    codes = [*MLX_CODES, ml_dtypes.bfloat16]
    arrays = {f"a{n}": random_array(code, lengths=(1, 2, 7)) for n, code in enumerate(codes)}
    theirs = {name: to_mlx(array) for name, array in arrays.items()}
    arrays["fortran"] = random_array(ml_dtypes.bfloat16, (3, 5)).T
    theirs["fortran"] = to_mlx(arrays["fortran"].T).T
    for save in (mx.savez, mx.savez_compressed):
        save(tmp_path / "in.npz", **theirs)
        assert_holds(tmp_path / "in.npz", arrays)
    mx.save(tmp_path / "in.npy", theirs["fortran"])
    assert_holds(tmp_path / "in.npy", {"arr_0": arrays["fortran"]})


@pytest.mark.parametrize("flags", FLAGS)
def test_mlx_reads_what_we_write(cli, random_array, tmp_path, flags):
    codes = [*MLX_CODES, ml_dtypes.bfloat16]
    arrays = {f"a{n}": random_array(code, lengths=(1, 2, 7)) for n, code in enumerate(codes)}
    arrays["half"] = random_array(ml_dtypes.bfloat16, (3, 5))
    save_file(arrays, tmp_path / "in.safetensors")
    cli("convert", tmp_path / "in.safetensors", tmp_path / "out.npz", *flags)
    cli("convert", tmp_path / "in.safetensors", tmp_path / "out.npy", "--include", "half")
    theirs = {**mx.load(tmp_path / "out.npz"), "half": mx.load(tmp_path / "out.npy")}
    assert bits({name: from_mlx(array) for name, array in theirs.items()}) == bits(arrays)


def test_zip64_markers_in_a_tiny_archive(assert_holds, monkeypatch, tmp_path):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    arrays = {"a": np.arange(3), "b": np.eye(2)}
    for save in SAVERS:
        save(tmp_path / "in.npz", **arrays)
        assert b"PK\x06\x06" in (tmp_path / "in.npz").read_bytes()
        assert_holds(tmp_path / "in.npz", arrays)


def test_a_member_that_lies_past_4_gib(assert_holds, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        archive.writestr("near.npy", npy_bytes(np.eye(2)))
        archive.start_dir = 5 << 30  # The gap takes no room on the disk.
        archive.writestr("far.npy", npy_bytes(np.eye(3)))
    assert (tmp_path / "in.npz").stat().st_size > 5 << 30
    assert_holds(tmp_path / "in.npz", {"near": np.eye(2), "far": np.eye(3)})


def test_an_archive_that_was_streamed_and_has_a_comment(assert_holds, tmp_path):
    path = tmp_path / "in.npz"
    with (
        path.open("wb") as file,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as pipe,
        zipfile.ZipFile(pipe.stdin, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.comment = b"c" * 60_000
        archive.writestr("folder/", b"")
        archive.writestr("folder/a.npy", npy_bytes(np.arange(3)))
        archive.writestr("__MACOSX/folder/._a.npy", b"\0\5\x16\7")
    assert b"PK\x07\x08" in path.read_bytes()
    assert_holds(path, {"folder/a": np.arange(3)})


def test_an_archive_of_nothing(assert_holds, cli, tmp_path):
    np.savez(tmp_path / "in.npz")
    assert_holds(tmp_path / "in.npz", {})
    cli("convert", tmp_path / "in.npz", tmp_path / "out.npz")
    assert (tmp_path / "out.npz").read_bytes() == (tmp_path / "in.npz").read_bytes()


def test_more_members_than_16_bits_count(cli, tmp_path):
    header = npy_bytes(np.array(0, "<u4"))[:-4]
    members = {f"{n}.npy": header + struct.pack("<I", n) for n in range(65_540)}
    cli("convert", write_zip(tmp_path / "in.npz", members), tmp_path / "out.npz")
    with zipfile.ZipFile(tmp_path / "out.npz") as ours:
        assert ours.namelist() == list(members)
        assert all(ours.read(name) == members[name] for name in list(members)[::-1000])


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(("code", "order"), [("<f4", "C"), (">f4", "F")])
def test_a_damaged_member_fails_its_crc(
    assert_refused, cli, load_and_save, capfd, random_array, tmp_path, method, code, order
):
    array = random_array(code, (700, 800)).copy(order)
    members = {"good.npy": npy_bytes(np.eye(2)), "bad.npy": npy_bytes(array)}
    path = write_zip(tmp_path / "in.npz", members, method)
    content = bytearray(path.read_bytes())
    # Deflate stores random bytes as they are, so only the CRC can tell.
    content[content.index(members["bad.npy"][1_000_000:][:16])] ^= 1
    path.write_bytes(content)
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        np.load(path)["bad"]

    said = ("in.npz", '"bad.npy"', "CRC")
    assert_refused(["convert", path, tmp_path / "out.safetensors"], *said)
    assert_refused(["load", path, "--dtype", "F16"], *said)
    assert_refused(["verify", path])
    with pytest.raises(subprocess.CalledProcessError):
        load_and_save(path, tmp_path / "out.npz", "read")
    assert "CRC" in capfd.readouterr().err
    cli("convert", path, tmp_path / "out.safetensors", "--include", "good")


def test_a_fortran_member_that_is_streamed_in_bands_is_checked(assert_refused, cli, tmp_path):
    path = tmp_path / "in.npz"
    array = np.arange(9_000_000, dtype="i4").reshape(3000, 3000).T
    np.savez(path, a=array)
    cli("convert", path, tmp_path / "out.npy", "--no-sync")
    assert np.array_equal(np.load(tmp_path / "out.npy"), array)
    with path.open("r+b") as file:
        file.seek(array.nbytes // 2)
        file.write(b"damage")
    assert_refused(["convert", path, tmp_path / "damaged.npy"], '"a.npy"', "CRC")


@pytest.mark.parametrize(
    ("array", "kind"),
    [
        (np.array(["a", "bc"]), "text"),
        (np.array([b"a"]), "text"),
        (np.array([{}], object), "object"),
        (np.zeros(2, [("shape", "f4"), ("descr", "i2", (2,))]), "structured"),
        (np.array(["2020"], "M8[Y]"), "dates"),
        (np.zeros(2, np.longdouble), "unsupported dtype"),
    ],
)
def test_what_is_no_numeric_tensor_is_named(assert_holds, assert_refused, tmp_path, array, kind):
    np.save(tmp_path / "in.npy", array)
    assert_refused(["inspect", tmp_path / "in.npy"], "in.npy", kind)
    np.savez(tmp_path / "alone.npz", odd=array)
    assert_refused(["inspect", tmp_path / "alone.npz"], "alone.npz", '"odd"', kind)
    members = {"odd.npy": npy_bytes(array), "a.npy": npy_bytes(np.eye(2)), "notes.txt": "hello"}
    path = write_zip(tmp_path / "in.npz", members)
    assert_holds(path, {"a": np.eye(2)}, '"odd"', kind, '"notes.txt"')


def test_accidents_are_named(assert_holds, assert_refused, tmp_path):
    content = npy_bytes(np.arange(100))
    path = tmp_path / "in"
    path.write_bytes(content[:-1])
    assert_refused(["inspect", path], "truncated", "928", "927")
    path.write_bytes(content * 2)
    assert_holds(path, {"arr_0": np.arange(100)}, "928 extra bytes")
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**40}, {2**40})}}"
    path.write_bytes(npy_with_header(header, b""))
    assert_refused(["inspect", path], "overflows")

    path.write_bytes(write_zip(path, {"a.npy": content}).read_bytes()[:-30])
    assert_refused(["inspect", path], "truncated")
    assert_refused(["inspect", write_zip(path, {"a.npy": content[:-8]})], '"a.npy"', "800", "792")
    assert_refused(["inspect", write_zip(path, {"a.npy": content, "a": content})], '"a"', "twice")
    assert_refused(["inspect", write_zip(path, {"a.npy": content}, zipfile.ZIP_BZIP2)], "method 12")


def test_what_the_destination_cannot_hold(assert_refused, cli, tmp_path):
    source = tmp_path / "in.safetensors"
    arrays = {"a": np.eye(2), "b": np.ones(2)}
    save_file(arrays, source, {"author": "me", "format": "pt"})
    npz = ["convert", source, tmp_path / "out.npz"]
    assert_refused(["convert", source, tmp_path / "out.npy"], "one tensor", "npz")
    assert_refused([*npz, "--dtype", "F8_E4M3"], '"a"', "F8_E4M3")
    assert_refused([*npz, "--rename", "b=" + "n" * 65_532], "rename it")
    assert_refused([*npz, "--max-shard-size", "16"], "shards", status=2)

    warnings = cli(*npz).stderr
    assert "author" in warnings
    assert '"format"' not in warnings
    cli("convert", tmp_path / "out.npz", tmp_path / "back.safetensors")
    assert bits(load_file(tmp_path / "back.safetensors")) == bits(arrays)
    listing = json.loads(cli("inspect", tmp_path / "back.safetensors", "--json").stdout)
    assert listing["metadata"] == {"format": "pt"}
