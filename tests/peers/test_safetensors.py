"""Files pass between Loadstone, the safetensors package and MLX."""

import ast
import hashlib
import json
import struct

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
import safetensors
import torch
from safetensors.torch import load_file, save_file

# With FP6, which no peer writes, these are the format's 22 dtypes.
TORCH_DTYPES = {
    "BOOL": torch.bool,
    "F4": torch.float4_e2m1fn_x2,
    "U8": torch.uint8,
    "I8": torch.int8,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E8M0": torch.float8_e8m0fnu,
    "F8_E4M3FNUZ": torch.float8_e4m3fnuz,
    "F8_E5M2FNUZ": torch.float8_e5m2fnuz,
    "I16": torch.int16,
    "U16": torch.uint16,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I32": torch.int32,
    "U32": torch.uint32,
    "F32": torch.float32,
    "C64": torch.complex64,
    "F64": torch.float64,
    "I64": torch.int64,
    "U64": torch.uint64,
}
PACKED_DTYPES = {
    "F4": (4, ml_dtypes.float4_e2m1fn),
    "F6_E2M3": (6, ml_dtypes.float6_e2m3fn),
    "F6_E3M2": (6, ml_dtypes.float6_e3m2fn),
}
MLX_DTYPES = [
    *(mx.bool_, mx.uint8, mx.uint16, mx.uint32, mx.uint64, mx.int8, mx.int16, mx.int32, mx.int64),
    *(mx.float16, mx.bfloat16, mx.float32, mx.complex64),
]
ODD_NAMES = ["", " ", "é模型😀", 'a"b\\c/d', "\n\t\b\f\r\0\x1f\x7f", "\u2028", "Z", "a.10", "a.9"]


def random_tensor(dtype):
    generator = torch.Generator().manual_seed(0)
    high = 2 if dtype == torch.bool else 256
    return torch.randint(high, (3, 256), dtype=torch.uint8, generator=generator).view(dtype)


def every_dtype():
    return {name: random_tensor(dtype) for name, dtype in TORCH_DTYPES.items()}


def reference_read(path):
    tensors = safetensors.deserialize(path.read_bytes())
    return {name: (t["dtype"], t["shape"], bytes(t["data"])) for name, t in tensors}


def write_in_reverse(path, tensors, metadata=None):
    """Writes a layout that is unlike the reference writer's, so that copying it cannot pass."""
    header = {"__metadata__": metadata} if metadata else {}
    data = b""
    for name, (dtype, shape, content) in sorted(tensors.items(), reverse=True):
        offsets = [len(data), len(data) + len(content)]
        header[name] = {"shape": shape, "data_offsets": offsets, "dtype": dtype}
        data += content
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.fixture
def theirs(tmp_path):
    return tmp_path / "theirs.safetensors"


@pytest.fixture
def ours(tmp_path):
    return tmp_path / "ours.safetensors"


def test_we_read_every_dtype_that_safetensors_writes(cli, theirs):
    save_file(every_dtype(), theirs)
    listed = json.loads(cli("inspect", theirs, "--json", "--hash").stdout)["tensors"]
    assert {t["name"]: (t["dtype"], t["shape"], t["sha256"]) for t in listed} == {
        name: (name, shape, hashlib.sha256(content).hexdigest())
        for name, (_, shape, content) in reference_read(theirs).items()
    }


@pytest.mark.parametrize("io", ["auto", "read", "direct", "map"])
def test_safetensors_reads_all_22_dtypes_from_us(load_and_save, theirs, ours, io):
    save_file(every_dtype(), theirs)
    six_bit = {name: (name, [2, 4], b"abcdef") for name in ["F6_E2M3", "F6_E3M2"]}
    tensors = reference_read(theirs) | six_bit
    assert len({dtype for dtype, _, _ in tensors.values()}) == 22
    write_in_reverse(theirs, tensors)
    load_and_save(theirs, ours, io)
    assert reference_read(ours) == tensors


def test_floats_mean_what_they_mean_to_torch(cli, theirs, ours):
    tensors = {n: t for n, t in every_dtype().items() if t.is_floating_point() and n != "F4"}
    save_file(tensors, theirs)
    cli("convert", theirs, ours, "--dtype", "F64")
    expected = {name: tensor.double() for name, tensor in tensors.items()}
    torch.testing.assert_close(load_file(ours), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", PACKED_DTYPES)
def test_packed_floats_mean_what_they_mean_to_ml_dtypes(cli, theirs, name):
    bits, dtype = PACKED_DTYPES[name]
    codes = np.arange(2**bits, dtype=np.uint8)
    low_bits = np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little")
    packed = np.packbits(low_bits, bitorder="little").tobytes()
    write_in_reverse(theirs, {"w": (name, [len(codes)], packed)})
    printed = ast.literal_eval(cli("print", theirs, "w").stdout.split("\n", 1)[1])
    assert printed == codes.view(dtype).astype(np.float64).tolist()


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}, {'é"\n': "\\\x01😀"}], ids=ascii)
@pytest.mark.parametrize(
    "tensors",
    [
        pytest.param(every_dtype(), id="dtypes"),
        pytest.param({name: torch.ones(2) for name in ODD_NAMES}, id="names"),
        pytest.param({"a": torch.tensor(1.5), "b": torch.tensor(True)}, id="scalars"),
        pytest.param({"a": torch.ones(0), "b": torch.ones(1), "c": torch.ones(2, 0)}, id="empty"),
        *(pytest.param({"x" * n: torch.ones(1)}, id=f"padding{n}") for n in range(1, 9)),
    ],
)
def test_our_file_has_the_reference_writers_bytes(cli, tmp_path, theirs, ours, tensors, metadata):
    save_file(tensors, theirs, metadata)
    write_in_reverse(tmp_path / "source", reference_read(theirs), metadata)
    cli("convert", tmp_path / "source", ours, "--no-sync")
    assert ours.read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("metadata", [None, {"format": "mlx"}], ids=ascii)
@pytest.mark.parametrize("io", ["read", "map"])
def test_files_pass_from_mlx_and_back(cli, load_and_save, theirs, ours, io, metadata):
    # Odd lengths leave MLX's tensors unaligned.
    arrays = {str(dtype): (mx.arange(15) * 7).reshape(3, 5).astype(dtype) for dtype in MLX_DTYPES}
    mx.save_safetensors(theirs, arrays, metadata)
    cli("verify", theirs)
    load_and_save(theirs, ours, io)
    converted = ours.with_name("converted.safetensors")
    cli("convert", theirs, converted)

    assert mx.load(converted, return_metadata=True)[1] == (metadata or {})
    for path in [ours, converted]:
        assert reference_read(path) == reference_read(theirs)
        back = mx.load(path)
        assert {name: (a.dtype, a.tolist()) for name, a in back.items()} == {
            name: (a.dtype, a.tolist()) for name, a in arrays.items()
        }
