"""`loadstone convert --dtype` against ml_dtypes and torch, bit for bit.

docs/dtypes.md lists where those two disagree. Loadstone follows ml_dtypes there, so only the
comparison with torch leaves any input out.
"""

import json
import struct

import ml_dtypes
import numpy as np
import pytest
import torch

DTYPES = {
    "F64": np.dtype(np.float64),
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
}
PACKED = {
    "F4": (np.dtype(ml_dtypes.float4_e2m1fn), 4),
    "F6_E2M3": (np.dtype(ml_dtypes.float6_e2m3fn), 6),
    "F6_E3M2": (np.dtype(ml_dtypes.float6_e3m2fn), 6),
}

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in (cast|isnan):RuntimeWarning")


def bits(values):
    return values.view(f"u{values.itemsize}")


def every_value(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def edges_and_random(dtype):
    """Each value of each narrower dtype, the ties between them, their neighbours, and noise."""
    random = np.random.default_rng(0)
    grids = [every_value(d).astype(np.float64) for d in DTYPES.values() if d.itemsize <= 2]
    if dtype == np.float64:
        codes = random.integers(0, 2**32 - 1, 50_000, dtype=np.uint32)
        codes = np.concatenate([codes, codes + 1, np.uint32([0, 1, 2, 0x7F7FFFFE, 0x7F7FFFFF])])
        grids.append(codes.view(np.float32).astype(np.float64))
    points = [np.array([np.inf, np.nan])]
    for grid in grids:
        grid = np.unique(grid[np.isfinite(grid)])
        grid = np.append(grid, 2 * grid[-1] - grid[-2])  # The step past the largest value.
        points += [grid, (grid[:-1] + grid[1:]) / 2]
    exact = bits(np.abs(np.concatenate(points)).astype(dtype))
    near = np.unique(np.concatenate([exact - 1, exact, exact + 1])).view(dtype)
    noise = np.frombuffer(random.bytes(50_000 * dtype.itemsize), dtype)
    return np.concatenate([near, -near, noise])


def pack(codes, width):
    stream = np.unpackbits(codes[:, None], axis=1, count=width, bitorder="little")
    return np.packbits(stream.ravel(), bitorder="little").tobytes()


def write_file(path, tensors):
    """`tensors` maps a name to (dtype, count, bytes). No peer's writer takes all the dtypes."""
    header, offset = {}, 0
    for name, (dtype, count, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": [count]}
        header[name]["data_offsets"] = [offset, offset + len(data)]
        offset += len(data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    body = b"".join(data for _, _, data in tensors.values())
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def read_file(path):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            tensors[name] = np.frombuffer(data[start + begin : start + end], DTYPES[entry["dtype"]])
    return tensors


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A file with one tensor of each dtype, named after it, and the values of each."""
    values, stored = {}, {}
    for name, dtype in DTYPES.items():
        values[name] = every_value(dtype) if dtype.itemsize <= 2 else edges_and_random(dtype)
        stored[name] = (name, values[name].size, values[name].tobytes())
    for name, (dtype, width) in PACKED.items():
        # Every code at every place in a block.
        codes = np.concatenate([np.roll(np.arange(2**width, dtype=np.uint8), i) for i in range(4)])
        values[name] = codes.view(dtype)
        stored[name] = (name, codes.size, pack(codes, width))
    path = tmp_path_factory.mktemp("casts") / "inputs.safetensors"
    write_file(path, stored)
    return path, values


def cast_with_ml_dtypes(values, target):
    # Every value is exact as F64, and ml_dtypes lacks some casts among its own dtypes.
    return values.astype(np.float64).astype(DTYPES[target])


def cast_with_torch(values, target):
    source = torch.frombuffer(bytearray(values.tobytes()), dtype=getattr(torch, values.dtype.name))
    result = source.to(getattr(torch, DTYPES[target].name))
    return result.view(torch.uint8).numpy().view(DTYPES[target])


def torch_differs(values, target):
    wide = values.astype(np.float64)
    differs = np.zeros(values.size, bool)
    if target not in ("F32", "F64"):
        differs |= np.isfinite(wide) & (wide.astype(np.float32) != wide)  # It rounds twice.
    if target == "F8_E4M3":
        differs |= np.abs(wide) > 464  # It saturates.
    if target == "F8_E8M0":
        differs |= wide < 1.5 * 2.0**-127  # It drops the sign, and rounds subnormals up.
    return differs


def assert_same(values, got, expected):
    assert got.dtype == expected.dtype
    wrong = (bits(got) != bits(expected)) & ~(np.isnan(got) & np.isnan(expected))
    assert not wrong.any(), (
        f"{wrong.sum()} values of {values.dtype} differ: {values[wrong][:5].tolist()} "
        f"gave {got[wrong][:5]}, not {expected[wrong][:5]}"
    )


@pytest.mark.parametrize("target", DTYPES)
def test_casts_equal_the_peers(cli, inputs, tmp_path, target):
    source, originals = inputs
    cli("convert", source, tmp_path / "out.safetensors", "--dtype", target)
    results = read_file(tmp_path / "out.safetensors")

    for name, values in originals.items():
        assert_same(values, results[name], cast_with_ml_dtypes(values, target))
        if name not in PACKED:  # torch cannot convert those.
            agreed = ~torch_differs(values, target)
            expected = cast_with_torch(values, target)
            assert_same(values[agreed], results[name][agreed], expected[agreed])


@pytest.mark.parametrize("target", [name for name in DTYPES if name != "F64"])
def test_warns_only_where_a_finite_value_is_lost(cli, tmp_path, target):
    largest = float(ml_dtypes.finfo(DTYPES[target]).max)
    tensors = {"fits": [1, largest, np.inf, np.nan], "too_large": [1, 2 * largest]}
    stored = {name: ("F64", len(v), np.float64(v).tobytes()) for name, v in tensors.items()}
    write_file(tmp_path / "in.safetensors", stored)

    result = cli(
        "convert", tmp_path / "in.safetensors", tmp_path / "out.safetensors", "--dtype", target
    )

    assert "too_large" in result.stderr
    assert "fits" not in result.stderr
