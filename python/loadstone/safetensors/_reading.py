import os
from typing import Any, Self

import numpy as np

from loadstone import _errors, _info, _native, _options
from loadstone.safetensors._errors import SafetensorError, translating
from loadstone.safetensors._file import File, open_bytes, open_path
from loadstone.safetensors._placement import Placement
from loadstone.safetensors._slice import SafeSlice


class safe_open:
    """Opens a safetensors file lazily.

    Args:
        filename: The file's path.
        framework: `pt`, `np`, `mlx` or `flax`, or another of their spellings.
        device: Anything but `cpu` needs torch.
        backend: With `mmap`, torch tensors are views of a private mapping of the file. With
            `pread`, and in every other framework, tensors have memory of their own.
    """

    __module__ = "loadstone.safetensors"
    _io_of_mmap = "map"

    @translating(OSError)
    def __init__(
        self,
        filename: str | os.PathLike[Any],
        framework: str,
        device: Any = "cpu",
        *,
        backend: str = "mmap",
    ) -> None:
        placement = Placement(framework, device)
        if not isinstance(backend, str):
            raise _errors.type_error(f"backend is a str, not {backend!r}")
        if backend not in ("mmap", "pread"):
            raise SafetensorError(f"unknown backend {backend!r}; the backends are mmap, pread")
        self._torch_indexes = backend == "mmap" and placement.name == "torch"
        io = self._io_of_mmap if self._torch_indexes else "auto"
        self._open: File | None = File(open_path(filename), placement, io)

    @property
    def _file(self) -> File:
        file = self._open
        if file is None:
            raise SafetensorError("the file is closed")
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _exc_type: object, _exc_value: object, _traceback: object) -> None:
        self._open = None

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        names = self.offset_keys()
        names.sort()
        return names

    def offset_keys(self) -> list[str]:
        """The tensors' names, in the order of their data."""
        return self._file.opened.names()

    def metadata(self) -> dict[str, str] | None:
        """The file's metadata, or `None` if it has none."""
        return self._file.opened.metadata() or None

    @translating()
    def get_tensor(self, name: str) -> Any:
        """One whole tensor."""
        return self._file.placed(_info.checked_name(name))

    @translating()
    def get_tensors(self) -> dict[str, Any]:
        """Every tensor, in the order of their data, loaded in one parallel pass."""
        return self._file.everything()

    @translating()
    def get_slice(self, name: str) -> SafeSlice:
        """An object to index for a part of the tensor. It stays valid after the file is closed."""
        return SafeSlice(self._file, _info.checked_name(name), self._torch_indexes)


@translating()
def load_bytes(data: bytes, framework: str) -> dict[str, Any]:
    return File(open_bytes(data), Placement(framework)).everything()


def load_path(
    filename: str | os.PathLike[Any], framework: str, device: Any, backend: str
) -> dict[str, Any]:
    with safe_open(filename, framework, device, backend=backend) as file:
        return file.get_tensors()


@translating()
def deserialize(bytes: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Each tensor of a file's bytes, as its name and a dict of `shape`, `dtype` and `data`."""
    opened = open_bytes(bytes)
    tensors, destinations = [], []
    for name, dtype, shape, size, *_ in opened.infos():
        data = bytearray(size)
        address = np.frombuffer(data, np.uint8).ctypes.data
        destinations.append(_native.Tensor.from_address(data, address, dtype, shape, [], "cpu"))
        tensors.append((name, {"shape": list(shape), "dtype": dtype, "data": data}))
    opened.load_into([name for name, _ in tensors], destinations, _options.Load())
    return tensors
