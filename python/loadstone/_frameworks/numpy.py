from typing import Any

import numpy as np
import numpy.typing as npt

from loadstone import _dtypes, _errors, _native
from loadstone._frameworks import Borrowed

PAIRED_FP4 = False


def adopt(name: str, array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    return array


def _has_whole_strides(array: npt.NDArray[Any]) -> bool:
    """False for one field of an array of records."""
    return array.flags.c_contiguous or not any(step % array.itemsize for step in array.strides)


def borrow(array: Any) -> Borrowed:
    if hasattr(array, "mask"):
        raise _errors.error("unsupported", "a masked array would lose its mask; use `filled()`")
    array = np.asarray(array)
    dtype = _native.dtype_name(_dtypes.long_name_of(array.dtype))
    if not _has_whole_strides(array):
        array = array.copy()
    return Borrowed(_native.Tensor.from_array(array, dtype), not array.dtype.isnative)


def borrow_writable(array: Any) -> _native.Tensor:
    if not (isinstance(array, np.ndarray) and array.flags.writeable):
        raise _errors.error("invalid_argument", "the array is read-only")
    borrowed = borrow(array)
    if (
        borrowed.big_endian
        or not _has_whole_strides(array)
        or borrowed.tensor.bytes != array.nbytes
    ):
        raise _errors.error(
            "unsupported", f"cannot load into {array.dtype} with strides {array.strides}"
        )
    return borrowed.tensor
