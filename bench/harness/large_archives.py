"""The PyTorch and npz files of large_file.py, which torch and numpy write and read back.

Nine tenths of each is one square tensor, so that at 5 GB a single member is past 4 GiB.
"""

import hashlib
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROWS_AT_ONCE = 1000

# For each name: the dtype, the shape and the SHA-256 of the row-major bytes.
Contents = dict[str, tuple[str, list[int], str]]


def _random_arrays(size: int) -> dict[str, NDArray[np.float32]]:
    random = np.random.default_rng(0)
    values = size // 4
    sides = {f"small.{index}": math.isqrt(values // 100) for index in range(10)}
    sides["large"] = math.isqrt(values * 9 // 10)
    return {name: random.random((side, side + 1), np.float32) for name, side in sides.items()}


def _contents(arrays: Iterable[tuple[str, NDArray[Any]]]) -> Contents:
    contents = {}
    for name, array in arrays:
        digest = hashlib.sha256()
        for start in range(0, len(array), ROWS_AT_ONCE):
            digest.update(np.ascontiguousarray(array[start : start + ROWS_AT_ONCE]).data)
        dtype = "F32" if array.dtype == np.float32 else str(array.dtype)
        contents[name] = (dtype, list(array.shape), digest.hexdigest())
    return contents


def write_archive(path: Path, size: int) -> Contents:
    """A `.npz`; or a `.pt`, in which the large tensor is a transposed view of its storage."""
    arrays: dict[str, Any] = _random_arrays(size)
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        import torch

        arrays["large"] = arrays["large"].T
        torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, path)
    return _contents(arrays.items())


def read_archive(path: Path) -> Contents:
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return _contents(archive.items())
    import torch

    tensors = torch.load(path, weights_only=True, mmap=True)
    return _contents((name, tensor.numpy()) for name, tensor in tensors.items())
