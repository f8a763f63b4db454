"""The commands on GGUF's quantised blocks and typed metadata."""

import hashlib
import struct

import numpy as np
import pytest

from model_files import gguf_text, names_in, read_raw, rows, write_gguf

F32, Q8_0, Q1_0 = 0, 8, 41
U8, U32, FLOAT, BOOL, TEXT, LIST = 0, 4, 6, 7, 8, 9
# 1,000 blocks, which are several of the pieces that the program reads. A set bit stands for the
# block's scale, and a clear one for its negative.
BITS = np.random.default_rng(0).integers(0, 256, (1000, 16), np.uint8)
BLOCKS = b"".join(np.float16(0.5).tobytes() + bits.tobytes() for bits in BITS)
SHAPE = [500, 256]
VALUES = np.unpackbits(BITS, bitorder="little").reshape(SHAPE) - np.float32(0.5)
NORM = (F32, [2], np.float32([1, 3]).tobytes())


def text_list(items):
    return LIST, struct.pack("<IQ", TEXT, len(items)) + b"".join(map(gguf_text, items))


@pytest.fixture
def quantised(tmp_path):
    return write_gguf(tmp_path / "q.gguf", {"w": (Q1_0, SHAPE, BLOCKS), "norm": NORM})


@pytest.fixture
def typed(tmp_path):
    metadata = {
        "small": (U8, b"\1"),
        "count": (U32, struct.pack("<I", 7)),
        "eps": (FLOAT, struct.pack("<f", 1)),
        "flag": (BOOL, b"\0"),
        "name": (TEXT, gguf_text("x")),
        "tokens": text_list(["a", "b"]),
    }
    return write_gguf(tmp_path / "typed.gguf", {"norm": NORM}, metadata)


def test_blocks_have_the_statistics_of_their_values(inspect, quantised):
    w, norm = inspect(quantised, "--stats")["tensors"]
    assert (w["dtype"], w["shape"], norm["stats"]["mean"]) == ("Q1_0", SHAPE, 2)
    assert (w["stats"]["min"], w["stats"]["max"]) == (-0.5, 0.5)
    assert w["stats"]["mean"] == pytest.approx(VALUES.mean())


def test_blocks_are_hashed_and_copied_as_bytes(cli, inspect, quantised, tmp_path):
    cli("convert", quantised, copy := tmp_path / "copy.gguf")
    assert BLOCKS in copy.read_bytes()
    w, _ = inspect(copy, "--hash", "--stats")["tensors"]
    assert w["sha256"] == hashlib.sha256(BLOCKS).hexdigest()
    result = cli("verify", copy)
    assert result.stdout.startswith("OK: 2 tensors") and result.stderr == ""


def test_diff_counts_the_values_of_blocks(cli, quantised, tmp_path):
    changed = bytearray(BLOCKS)
    for block in (601, 999):
        changed[18 * block + 17] ^= 1
    other = write_gguf(tmp_path / "other.gguf", {"w": (Q1_0, SHAPE, changed), "norm": NORM})
    assert (
        "2 of 128,000 values, first at [300, 248]" in cli("diff", quantised, other, status=1).stdout
    )
    cli("diff", quantised, other, "--atol", "1")


def test_diff_of_blocks_and_floats(cli, quantised, save):
    floats = save({"w": VALUES, "norm": np.float32([1, 3])})
    assert "w dtype F32 vs Q1_0; equal values" in rows(
        cli("diff", floats, quantised, status=1).stdout
    )
    cli("diff", floats, quantised, "--atol", "0")


def test_a_vocabulary_is_brief_except_on_request(cli, inspect, typed, tmp_path):
    tokens = [f"t{index}" for index in range(5000)]
    path = write_gguf(tmp_path / "v.gguf", {"norm": NORM}, {"tokens": text_list(tokens)})
    for output in (cli("inspect", path).stdout, cli("diff", path, typed).stdout):
        assert '["t0","t1",' in output and "... (5,000 items)" in output and len(output) < 1500
    assert 'tokens = ["a","b"]' in rows(cli("inspect", typed).stdout)
    assert '"t4999"]' in cli("inspect", path, "--all").stdout
    assert inspect(path)["metadata"] == {"tokens": tokens}


@pytest.mark.parametrize(
    ("flags", "key", "kind", "value"),
    [
        (["count=4096"], "count", U32, struct.pack("<I", 4096)),
        (["small=255"], "small", U8, b"\xff"),
        (["eps=1e-5"], "eps", FLOAT, struct.pack("<f", 1e-5)),
        (["flag=true"], "flag", BOOL, b"\1"),
        (["name=12"], "name", TEXT, gguf_text("12")),
        (["new=12"], "new", TEXT, gguf_text("12")),
        (["count=12", "--drop-metadata", "count"], "count", TEXT, gguf_text("12")),
    ],
)
def test_a_key_keeps_its_type(cli, typed, tmp_path, flags, key, kind, value):
    cli("convert", typed, tmp_path / "out.gguf", "--metadata", *flags)
    assert gguf_text(key) + struct.pack("<I", kind) + value in (tmp_path / "out.gguf").read_bytes()


@pytest.mark.parametrize(
    "setting", ["small=256", "count=-1", "count=1.5", "count=", "eps=1e99", "flag=2", "tokens=a"]
)
def test_a_value_must_fit_the_type_of_its_key(cli, typed, out, setting):
    result = cli("convert", typed, out.with_suffix(".gguf"), "--metadata", setting, status=2)
    assert f'"{setting.partition("=")[0]}" holds' in result.stderr
    assert names_in(out.parent) == []


def dtypes_in(listing):
    return {tensor["name"]: tensor["dtype"] for tensor in listing["tensors"]}


def test_what_ggml_needs_in_f32_stays_so_in_a_model_of_any_family(cli, inspect, tmp_path):
    matrix = (F32, [4, 32], np.ones(128, np.float32).tobytes())
    kept = ["blk.0.ssm_conv1d.weight", "blk.0.ssm_a", "blk.0.ffn_gate_inp.weight"]
    tensors = dict.fromkeys(["token_embd.weight", "blk.0.ssm_in.weight", *kept], matrix)
    metadata = {
        "general.architecture": (TEXT, gguf_text("mamba")),
        "mamba.block_count": (U32, struct.pack("<I", 1)),
    }
    source = write_gguf(tmp_path / "mamba.gguf", tensors, metadata)
    cli("convert", source, tmp_path / "half.gguf", "--dtype", "F16")
    expected = {name: "F32" if name in kept else "F16" for name in tensors}
    assert dtypes_in(inspect(tmp_path / "half.gguf")) == expected


def test_blocks_beside_a_scale_are_blocks_all_the_same(cli, inspect, tmp_path):
    weight, scale = "blk.0.ffn_down_exps.weight", "blk.0.ffn_down_exps.scale"
    block = np.float16(0.5).tobytes() + bytes(range(32))
    source = write_gguf(tmp_path / "q.gguf", {weight: (Q8_0, [2, 1, 32], block * 2), scale: NORM})
    cli("convert", source, tmp_path / "plain.safetensors", "--dequantize", "--dtype", "F32")
    decoded = read_raw(tmp_path / "plain.safetensors")
    assert decoded[weight][2] == np.tile(np.arange(32, dtype=np.float32) / 2, 2).tobytes()
    assert decoded[scale][2] == NORM[2]
    cli("convert", source, tmp_path / "small.gguf", "--quantize", "Q4_0")
    assert dtypes_in(inspect(tmp_path / "small.gguf")) == {weight: "Q4_0", scale: "F32"}
