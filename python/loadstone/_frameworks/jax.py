from typing import Any

import jax
import numpy as np
import numpy.typing as npt

from loadstone import _dtypes, _errors, _native
from loadstone._frameworks import Borrowed, numpy

PAIRED_FP4 = False

_DLPACK_CODES = {
    "bfloat16": 4,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}


def _narrowed(name: str, array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Unless 64 bits are enabled JAX narrows, and would wrap an integer without a word."""
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(array.dtype))
    if dtype == array.dtype:
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    fault = f"tensor {name!r}: JAX holds {array.dtype} as {dtype} unless jax_enable_x64 is set"
    if dtype.kind not in "iu":
        _errors.warn(_errors.warning("ignored", fault))
    elif not np.array_equal(narrow, array):
        raise _errors.error("value_out_of_range", f"{fault}, and its values do not fit")
    return narrow


def adopt(name: str, array: npt.NDArray[Any]) -> jax.Array:
    # Through DLPack, JAX lets the memory go with its last array, and not at some later call.
    array = _narrowed(name, array)
    long_name = _dtypes.long_name_of(array.dtype)
    result: jax.Array
    if array.dtype.isbuiltin == 1:
        result = jax.dlpack.from_dlpack(array)
    elif long_name in _DLPACK_CODES:
        result = jax.dlpack.from_dlpack(_native.to_dlpack(array, _DLPACK_CODES[long_name]))
    elif long_name == "float4_e2m1fn":
        result = jax.device_put(array, jax.devices("cpu")[0])
    else:
        raise _errors.error(
            "unsupported", f"tensor {name!r}: JAX has no {long_name}; ask for another dtype"
        )
    return result


def borrow(array: jax.Array) -> Borrowed:
    return numpy.borrow(np.asarray(array))


def borrow_writable(array: jax.Array) -> _native.Tensor:
    raise _errors.error("unsupported", "JAX arrays are immutable")
