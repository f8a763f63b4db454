"""Arrays to test with, and their comparison by bits."""

import ml_dtypes
import numpy as np

DTYPES = {
    "BOOL": np.bool_,
    "U8": np.uint8,
    "I8": np.int8,
    "U16": np.uint16,
    "I16": np.int16,
    "U32": np.uint32,
    "I32": np.int32,
    "U64": np.uint64,
    "I64": np.int64,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F32": np.float32,
    "F64": np.float64,
    "C64": np.complex64,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}
MIB = 2**20


def random_array(dtype, shape):
    """Random bits, so NaNs and subnormals too."""
    dtype = np.dtype(dtype)
    top = 2 if dtype == np.bool_ else 256
    count = int(np.prod(shape)) * dtype.itemsize
    return (
        np.random.default_rng(count)
        .integers(top, size=count, dtype=np.uint8)
        .view(dtype)
        .reshape(shape)
    )


def assert_same(got, expected):
    """Of two arrays, or of two mappings of arrays."""
    if hasattr(expected, "keys"):
        assert sorted(got) == sorted(expected)
        for name in expected:
            assert_same(got[name], expected[name])
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes()
