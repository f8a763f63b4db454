"""`safetensors.numpy`, through Loadstone."""

import os
from typing import Any

import numpy.typing as npt

from loadstone.safetensors import _reading, _writing

__all__ = ["load", "load_file", "save", "save_file"]


def save(tensor_dict: dict[str, npt.NDArray[Any]], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes of a safetensors file that holds these arrays."""
    return _writing.save_bytes(tensor_dict, metadata)


def save_file(
    tensor_dict: dict[str, npt.NDArray[Any]],
    filename: str | os.PathLike[Any],
    metadata: dict[str, str] | None = None,
) -> None:
    """Writes these arrays to a safetensors file, atomically and without syncing it."""
    _writing.save_path(tensor_dict, filename, metadata)


def load(data: bytes) -> dict[str, npt.NDArray[Any]]:
    """The arrays in a safetensors file's bytes."""
    return _reading.load_bytes(data, "numpy")


def load_file(
    filename: str | os.PathLike[Any], *, backend: str = "mmap"
) -> dict[str, npt.NDArray[Any]]:
    """The arrays in a safetensors file, in memory of their own with either backend."""
    return _reading.load_path(filename, "numpy", "cpu", backend)
