"""Between the library's dtype names and the frameworks' dtypes, which share their long names."""

import functools
import importlib
from typing import Any

import numpy as np

from loadstone import _errors, _native

FP4_PAIRS = "float4_e2m1fn_x2"
"""torch's dtype of two FP4 values in a byte. In numpy it is a record with one such field."""

_READ_OTHERWISE_BY_NUMPY = {
    "f4": ("float32", "F4"),
    "i8": ("int64", "I8"),
    "u8": ("uint64", "U8"),
    "float": ("float64", "F32"),
}


@functools.cache
def numpy_dtype(long_name: str) -> np.dtype[Any]:
    if long_name == FP4_PAIRS:
        return np.dtype([(FP4_PAIRS, np.uint8)])
    if long_name not in np.sctypeDict:
        importlib.import_module("ml_dtypes")  # It adds its names to numpy's.
    return np.dtype(long_name)


@functools.cache
def long_name_of(dtype: object) -> str:
    """`bfloat16`, from a dtype of numpy, torch or MLX."""
    if isinstance(dtype, np.dtype):
        return FP4_PAIRS if dtype.names == (FP4_PAIRS,) else dtype.name
    return str(dtype).rpartition(".")[2]


def name_of(dtype: Any) -> str:
    """`BF16`, from any name or object by which a caller gives a dtype."""
    if isinstance(dtype, str):
        if dtype in _READ_OTHERWISE_BY_NUMPY:
            in_numpy, here = _READ_OTHERWISE_BY_NUMPY[dtype]
            raise _errors.error(
                "invalid_argument",
                f"dtype {dtype!r} is ambiguous: write {in_numpy!r} for what numpy means by it, "
                f"or {here!r}",
            )
        return _native.dtype_name(dtype)
    if type(dtype).__module__.partition(".")[0] not in ("torch", "mlx"):
        try:
            dtype = np.dtype(dtype)
        except TypeError:
            raise _errors.type_error(f"{dtype!r} is not a dtype") from None
    return _native.dtype_name(long_name_of(dtype))
