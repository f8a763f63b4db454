"""GGUF files pass between Loadstone, the gguf package, MLX and llama.cpp's tools."""

import argparse
import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import gguf
import mlx.core as mx
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Ggml
from gguf import GGUFValueType as Kind
from gguf.scripts.gguf_convert_endian import convert_byteorder
from prerequisites import missing
from safetensors.numpy import save_file

CODES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8"]
# The package still has Q8_1's size from when its two scales were F32. ggml's is tested below.
BLOCKS = {**gguf.GGML_QUANT_SIZES, Ggml.Q8_1: (32, 36)}
SCALARS = {
    Kind.UINT8: 255,
    Kind.INT8: -128,
    Kind.UINT16: 65_534,
    Kind.INT16: -32_767,
    Kind.UINT32: 2**32 - 2,
    Kind.INT32: -(2**31),
    Kind.UINT64: 2**64 - 2,
    Kind.INT64: -(2**63),
    Kind.FLOAT32: 0.375,
    Kind.FLOAT64: 0.1,
    Kind.BOOL: True,
    Kind.STRING: 'é模型\n"\0',
}
ARCHITECTURE = {"general.architecture": "test"}


def write(path, arrays, prepare=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "test", **options)
    prepare(writer)
    for name, array in arrays.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def add_typed_metadata(writer):
    for kind, value in SCALARS.items():
        writer.add_key_value(f"one.{kind.name}", value, kind)
        writer.add_key_value(f"list.{kind.name}", [value] * 3, Kind.ARRAY, kind)


def typed_metadata():
    scalars = {f"one.{kind.name}": value for kind, value in SCALARS.items()}
    lists = {f"list.{kind.name}": [value] * 3 for kind, value in SCALARS.items()}
    return ARCHITECTURE | scalars | lists


def fields_of(path):
    """Each key's types and bytes, as the package reads them."""
    fields = gguf.GGUFReader(path).fields
    return {key: (f.types, [part.tobytes() for part in f.parts]) for key, f in fields.items()}


def tensors_of(*paths):
    """What `inspect` should say of the tensors, as the package reads them."""
    return {
        t.name: (t.tensor_type.name, t.shape.tolist()[::-1], sha256(t.data))
        for path in paths
        for t in gguf.GGUFReader(path).tensors
    }


def sha256(array):
    return hashlib.sha256(array.tobytes()).hexdigest()


@pytest.fixture
def arrays(random_array):
    shapes = {"ranks": range(1, 5), "lengths": (1, 2, 3, 7)}
    return {f"t.{code}.{n}": random_array(code, **shapes) for code in CODES for n in range(2)}


@pytest.fixture
def write_blocks(random_array):
    """Writes a tensor of random blocks for each type, and returns what `inspect` should say."""

    def run(path, types):
        blocks = {ggml: random_array("i1", (3, 2 * BLOCKS[ggml][1])) for ggml in types}
        shapes = {ggml: [3, 2 * BLOCKS[ggml][0]] for ggml in types}

        def prepare(writer):
            for ggml in types:
                writer.add_tensor(ggml.name, blocks[ggml], shapes[ggml], ggml)

        write(path, {}, prepare)
        return {ggml.name: (ggml.name, shapes[ggml], sha256(blocks[ggml])) for ggml in types}

    return run


@pytest.fixture(scope="session")
def llama():
    """`llama("gguf-split", ...)` runs one of llama.cpp's tools, and returns its output."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")

    def run(tool, *arguments):
        found = shutil.which(f"llama-{tool}", path=cache / "loadstone/llama/bin")
        if not found:
            missing(f"llama-{tool} is absent; `scripts/setup peers` installs it by micromamba")
        result = subprocess.run([found, *arguments], capture_output=True, timeout=300, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode(errors="replace")

    return run


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_what_the_package_writes(assert_holds, load_and_save, arrays, tmp_path, order):
    arrays |= {"é" * 100: np.ones(1, "f4"), "none": np.ones((2, 0), "f4")}
    arrays["scalar"] = np.array(7, "i4")
    path = write(tmp_path / "blob", arrays, add_typed_metadata, endianess=order)
    assert assert_holds(path, arrays) == typed_metadata()
    for mode in ("read", "map"):
        load_and_save(path, tmp_path / "out.npz", mode)
        assert_holds(tmp_path / "out.npz", arrays)


def test_the_package_reads_what_we_write(cli, arrays, tmp_path):
    save_file(arrays, tmp_path / "in.safetensors", {"note": "é"})
    cli("convert", tmp_path / "in.safetensors", tmp_path / "out.gguf")
    assert tensors_of(tmp_path / "out.gguf") == tensors_of(write(tmp_path / "theirs.gguf", arrays))
    assert gguf.GGUFReader(tmp_path / "out.gguf").fields["note"].contents() == "é"


@pytest.mark.parametrize("alignment", [1, 8, 32, 4096])
def test_a_copy_has_the_packages_bytes(assert_holds, cli, arrays, tmp_path, alignment):
    def prepare(writer):
        writer.add_custom_alignment(alignment)
        writer.kv_data[0] = dict(sorted(writer.kv_data[0].items()))

    path = write(tmp_path / "in.gguf", arrays, prepare)
    assert_holds(path, arrays)
    cli("convert", path, tmp_path / "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == path.read_bytes()


def test_an_alignment_that_llama_cpp_refuses_is_read_and_not_written(
    assert_holds, cli, arrays, tmp_path
):
    def prepare(writer):
        writer.data_alignment = 24
        writer.add_uint32("general.alignment", 24)

    assert_holds(write(tmp_path / "in.gguf", arrays, prepare), arrays)
    result = cli("convert", tmp_path / "in.gguf", tmp_path / "out.gguf")
    assert "general.alignment" in result.stderr
    assert assert_holds(tmp_path / "out.gguf", arrays) == ARCHITECTURE


def test_version_2_with_no_final_padding(assert_holds, assert_refused, tmp_path):
    arrays = {"a": np.ones(3, "f4"), "b": np.ones(5, "i1")}
    path = write(tmp_path / "in.gguf", arrays)
    content = path.read_bytes()[:-27]
    path.write_bytes(b"GGUF\2" + content[5:])
    assert_holds(path, arrays)
    path.write_bytes(content[:-1])
    assert_refused(["inspect", path], "truncated", str(len(content)), str(len(content) - 1))
    path.write_bytes(b"GGUF\1" + content[5:])
    assert_refused(["inspect", path], "version 1")


# 123 is a brace, where a safetensors header has its own.
@pytest.mark.parametrize("count", [0, 123])
def test_any_number_of_tensors(assert_holds, cli, tmp_path, count):
    arrays = {f"t{n}": np.full(2, n, "i2") for n in range(count)}
    path = write(tmp_path / "in.gguf", arrays)
    assert assert_holds(path, arrays) == ARCHITECTURE
    cli("convert", path, tmp_path / "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == path.read_bytes()


def test_typed_nested_and_empty_metadata_survives(assert_holds, cli, tmp_path):
    def prepare(writer):
        add_typed_metadata(writer)
        writer.add_array("nested", [[1, 2], ["a"], [[0.5]]])
        writer.add_key_value("blank", "", Kind.STRING)
        writer.add_key_value("empty", [0x0123_4567_89AB_CDEF], Kind.ARRAY, Kind.UINT64)

    # The package writes no empty list, so one is emptied. Nothing follows it but padding.
    path = write(tmp_path / "in.gguf", {}, prepare)
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<QQ", 1, 0x0123_4567_89AB_CDEF), bytes(8))
    )
    expected = typed_metadata() | {"nested": [[1, 2], ["a"], [[0.5]]], "blank": "", "empty": []}
    assert assert_holds(path, {}) == expected

    assert cli("convert", path, tmp_path / "out.gguf").stderr == ""
    assert fields_of(tmp_path / "out.gguf") == fields_of(path)
    cli("convert", path, tmp_path / "out.safetensors")
    texts = assert_holds(tmp_path / "out.safetensors", {})
    for key, value in expected.items():
        assert (texts[key] if isinstance(value, str) else json.loads(texts[key])) == value


def test_a_token_that_is_not_utf8_is_kept_where_it_can_be(cli, tmp_path):
    def prepare(writer):
        writer.add_key_value("tokens", [b"a", b"\xff"], Kind.ARRAY, Kind.STRING)

    path = write(tmp_path / "in.gguf", {"a": np.ones(1, "f4")}, prepare)
    cli("convert", path, tmp_path / "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == path.read_bytes()
    assert '"tokens"' in cli("convert", path, tmp_path / "out.safetensors").stderr


def test_every_ggml_type_is_copied_raw(assert_holds, cli, load_and_save, write_blocks, tmp_path):
    expected = write_blocks(tmp_path / "in.gguf", list(Ggml))
    assert_holds(tmp_path / "in.gguf", expected)
    cli("convert", tmp_path / "in.gguf", tmp_path / "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == (tmp_path / "in.gguf").read_bytes()
    load_and_save(tmp_path / "in.gguf", tmp_path / "loaded.gguf", "map")
    assert_holds(tmp_path / "loaded.gguf", expected)


def test_blocks_that_the_package_made_big_endian(assert_holds, write_blocks, monkeypatch, tmp_path):
    types = [Ggml[name] for name in ("Q4_0", "Q8_0", "Q4_K", "Q6_K", "MXFP4", "NVFP4", "BF16")]
    path = tmp_path / "in.gguf"
    expected = write_blocks(path, types)
    monkeypatch.setattr("builtins.input", lambda _: "YES")
    convert_byteorder(gguf.GGUFReader(path, "r+"), argparse.Namespace(order="big", dry_run=False))
    assert path.read_bytes()[4:8] == b"\0\0\0\3"
    assert_holds(path, expected)


@pytest.mark.parametrize(
    ("number", "order", "dtype"),
    [
        (999, gguf.GGUFEndian.LITTLE, "ggml type 999"),
        (16, gguf.GGUFEndian.BIG, "big-endian IQ2_XXS"),
    ],
)
def test_an_unknown_type_lists_and_only_it_fails(
    assert_holds, assert_refused, cli, tmp_path, number, order, dtype
):
    def prepare(writer):
        writer.add_tensor("odd", np.ones(66, "i1"), [256], number)

    path = write(tmp_path / "in.gguf", {"a": np.ones(3, "f4")}, prepare, endianess=order)
    assert dtype in cli("inspect", path).stdout
    assert_refused(["convert", path, tmp_path / "out.gguf"], '"odd"', dtype)
    cli("convert", path, tmp_path / "out.gguf", "--exclude", "odd")
    assert_holds(tmp_path / "out.gguf", {"a": np.ones(3, "f4")})


def test_mlx_both_ways(assert_holds, cli, arrays, tmp_path):
    arrays = {name: array for name, array in arrays.items() if array.itemsize < 8}
    metadata = {"text": "é", "texts": ["a", "b"], "one": mx.array(3), "many": mx.array([0.5, 2])}
    mx.save_gguf(tmp_path / "in.gguf", {k: mx.array(v) for k, v in arrays.items()}, metadata)
    expected = {"text": "é", "texts": ["a", "b"], "one": 3, "many": [0.5, 2]}
    assert assert_holds(tmp_path / "in.gguf", arrays) == expected

    cli("convert", tmp_path / "in.gguf", tmp_path / "out.gguf")
    theirs, metadata = mx.load(tmp_path / "out.gguf", return_metadata=True)
    assert_holds(tmp_path / "in.gguf", {name: np.array(array) for name, array in theirs.items()})
    assert {
        k: v.tolist() if isinstance(v, mx.array) else v for k, v in metadata.items()
    } == expected


@pytest.mark.parametrize(
    ("name", "array", "said"),
    [
        ("n" * 64, np.ones(1, "f4"), "63 bytes"),
        ("a", np.ones((1,) * 5, "f4"), "5 axes"),
        ("a", np.ones(1, "u1"), "U8"),
        ("a", np.ones(1, bool), "BOOL"),
    ],
)
def test_what_gguf_cannot_hold(assert_refused, tmp_path, name, array, said):
    np.savez(tmp_path / "in.npz", first=np.ones(9, "f4"), **{name: array})
    command = ["convert", tmp_path / "in.npz", tmp_path / "out.gguf", "--max-shard-size", "8"]
    assert_refused(command, "out.gguf", name, said)


def test_blocks_do_not_go_where_they_would_be_taken_for_bytes(
    assert_refused, write_blocks, tmp_path
):
    write_blocks(tmp_path / "in.gguf", [Ggml.Q4_K])
    for extension in ("safetensors", "npy", "npz", "pt"):
        assert_refused(["convert", tmp_path / "in.gguf", tmp_path / f"out.{extension}"], "Q4_K")


@pytest.fixture
def parts(arrays, tmp_path):
    """A split by the package, whose first part has no tensors."""
    (tmp_path / "split").mkdir()
    write(tmp_path / "split/m.gguf", arrays, split_max_tensors=7, small_first_shard=True)
    return sorted((tmp_path / "split").iterdir())


def test_a_split_opens_from_any_part_and_merges(assert_holds, cli, arrays, parts, tmp_path):
    assert len(parts) == 3
    for path in [*parts, tmp_path / "split", tmp_path / "split/m.gguf"]:
        assert assert_holds(path, arrays) == ARCHITECTURE
    cli("convert", parts[1].name, "../merged.gguf", cwd=tmp_path / "split")
    whole = write(tmp_path / "whole.gguf", arrays)
    assert (tmp_path / "merged.gguf").read_bytes() == whole.read_bytes()


def test_a_split_that_is_not_whole_says_so(assert_holds, assert_refused, arrays, parts, tmp_path):
    alone = parts[2].rename(tmp_path / "alone.gguf")
    assert_refused(["inspect", parts[0]], parts[2].name, "missing")
    assert_holds(alone, dict(list(arrays.items())[7:]), "1 of the model's 3 parts")
    shutil.copy(parts[0], parts[2])
    assert_refused(["inspect", parts[0]], "do not belong together")


def test_our_splits_replace_each_other(assert_holds, cli, random_array, tmp_path):
    arrays = {f"t{n}": random_array("f4", (5, 5)) for n in range(6)}
    source = write(tmp_path / "in.gguf", arrays, lambda writer: writer.add_custom_alignment(128))
    (tmp_path / "out").mkdir()
    for count in (3, 2, 1, 6):
        cli("convert", source, tmp_path / "out/m.gguf", "--max-shard-size", 600 // count, "--force")
        parts = sorted((tmp_path / "out").iterdir())
        assert len(parts) == count
        assert tensors_of(*parts) == tensors_of(source)
        assert assert_holds(parts[-1], arrays) == ARCHITECTURE | {"general.alignment": 128}


def test_llama_cpp_reads_every_type_that_we_write(cli, llama, write_blocks, tmp_path):
    expected = write_blocks(tmp_path / "in.gguf", list(Ggml))
    cli("convert", tmp_path / "in.gguf", tmp_path / "out.gguf", "--metadata", "note=ours")
    listing = llama("gguf-hash", "--sha256", tmp_path / "out.gguf")
    hashes = {name: digest for digest, name in re.findall(r"(\w{64}) +\S+\.gguf:(\w+)", listing)}
    assert hashes == {name: digest for name, (_, _, digest) in expected.items()}
    assert "key = note" in llama("gguf", tmp_path / "out.gguf", "r", "n")


def test_llama_cpp_merges_our_split_and_we_open_its(assert_holds, cli, llama, arrays, tmp_path):
    # llama.cpp drops leading axes of length 1.
    arrays = {name: np.atleast_1d(array.squeeze()) for name, array in arrays.items()}
    source = write(tmp_path / "in.gguf", arrays, add_typed_metadata)
    cli("convert", source, tmp_path / "ours.gguf", "--max-shard-size", "300")
    first, _, *_ = sorted(tmp_path.glob("ours-*"))
    llama("gguf-split", "--merge", first, tmp_path / "merged.gguf")
    assert tensors_of(tmp_path / "merged.gguf") == tensors_of(source)
    assert_holds(tmp_path / "merged.gguf", arrays)

    options = ["--split-max-tensors", "5", "--no-tensor-first-split"]
    llama("gguf-split", *options, tmp_path / "merged.gguf", tmp_path / "theirs")
    parts = sorted(tmp_path.glob("theirs-*"))
    assert len(parts) == 4
    for part in parts:
        assert assert_holds(part, arrays).keys() == typed_metadata().keys()
