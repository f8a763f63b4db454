"""`safetensors.mlx`, through Loadstone."""

import os
from typing import Any

import mlx.core as mx

from loadstone.safetensors import _reading, _writing

__all__ = ["load", "load_file", "save", "save_file"]


def save(tensors: dict[str, mx.array], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes of a safetensors file that holds these arrays."""
    return _writing.save_bytes(tensors, metadata)


def save_file(
    tensors: dict[str, mx.array],
    filename: str | os.PathLike[Any],
    metadata: dict[str, str] | None = None,
) -> None:
    """Writes these arrays to a safetensors file, atomically and without syncing it."""
    _writing.save_path(tensors, filename, metadata)


def load(data: bytes) -> dict[str, mx.array]:
    """The arrays in a safetensors file's bytes."""
    return _reading.load_bytes(data, "mlx")


def load_file(filename: str | os.PathLike[Any], *, backend: str = "mmap") -> dict[str, mx.array]:
    """The arrays in a safetensors file, in memory of their own with either backend."""
    return _reading.load_path(filename, "mlx", "cpu", backend)
