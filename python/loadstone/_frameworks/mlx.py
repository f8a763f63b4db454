from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from loadstone import _dtypes, _errors, _native
from loadstone._frameworks import Borrowed, numpy

PAIRED_FP4 = False


def adopt(name: str, array: npt.NDArray[Any]) -> mx.array:
    """A copy: MLX takes no one else's memory on the CPU."""
    long_name = _dtypes.long_name_of(array.dtype)
    if long_name.startswith("float8"):
        message = f"tensor {name!r}: MLX has no {long_name}, so it holds the raw bytes as uint8"
        _errors.warn(_errors.warning("ignored", message))
        return mx.array(array.view(np.uint8))
    dtype = getattr(mx, "bool_" if long_name == "bool" else long_name, None)
    if dtype is None:
        raise _errors.error(
            "unsupported", f"tensor {name!r}: MLX has no {long_name}; ask for another dtype"
        )
    if dtype == mx.bfloat16:
        result = mx.array(array.view(np.uint16)).view(dtype)
        mx.eval(result)  # An array that is still to be computed belongs to this thread.
        return result
    return mx.array(array, dtype=dtype)


def borrow(array: mx.array) -> Borrowed:
    dtype = _dtypes.numpy_dtype(_dtypes.long_name_of(array.dtype))
    if array.dtype == mx.bfloat16:
        array = array.view(mx.uint16)
    return numpy.borrow(np.asarray(array).view(dtype))


def borrow_writable(array: mx.array) -> _native.Tensor:
    raise _errors.error("unsupported", "MLX arrays share their memory, so none is filled in place")
