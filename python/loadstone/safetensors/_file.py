"""An open safetensors file, which a handle and its slices share."""

import contextlib
import math
import os
from collections.abc import Iterator
from typing import Any

from loadstone import _errors, _frameworks, _load, _native, _options
from loadstone.safetensors._errors import SafetensorError
from loadstone.safetensors._placement import Placement

# Mapping takes no memory, so under this limit a load fails where it would fall back to reading.
_MAP_OR_FAIL = _options.Load(io="map", memory_limit=1)
# torch moves a smaller tensor to a GPU in less time than it takes to start a delivery's threads.
_LEAST_STRAIGHT_BYTES = 8 << 20


class File:
    """Delivers tensors. With `io="map"`, those on the cpu of one name are the same memory."""

    def __init__(self, opened: _native.Checkpoint, placement: Placement, io: str = "auto") -> None:
        self.opened = opened
        self.placement = placement
        self._reading = _options.Load(io="auto" if io == "map" else io)
        self._paired_fp4 = placement.framework.PAIRED_FP4
        self._mappings: list[dict[str, Any]] = [] if io == "map" else [{}]

    def mapped(self) -> dict[str, Any]:
        """The arrays that are views of the file.

        They are made together, since a process may have only 65,530 mappings.
        """
        if not self._mappings:
            self._mappings.append(self._map())  # If threads race, all use the first's.
        return self._mappings[0]

    def placed(self, name: str) -> Any:
        """A whole tensor, on the device."""
        options = self.placement.straight_to_device()
        if options is None or self.opened.info(name)[3] < _LEAST_STRAIGHT_BYTES:
            return self.placement.moved(self.tensor(name))
        with _torchs_memory_error():
            return self.placement.adopt(name, self.opened.load_one(name, options, self._paired_fp4))

    def tensor(self, name: str) -> Any:
        """A whole tensor, on the cpu."""
        array = self.mapped().get(name)
        if array is None:
            array = self.opened.load_one(name, self._reading, self._paired_fp4)
        return self.placement.adopt(name, array)

    def read(self, view: _native.Checkpoint, name: str) -> Any:
        """A view's tensor, in memory of its own."""
        return self.placement.adopt(name, view.load_one(name, self._reading, self._paired_fp4))

    def everything(self) -> dict[str, Any]:
        """In the order of the data, and on the device."""
        if (options := self.placement.straight_to_device()) is not None:
            with _torchs_memory_error():
                arrays = self.opened.load(options, self._paired_fp4)
            return _frameworks.adopt_all(self.placement.framework, arrays)
        mapped = self.mapped()
        if not mapped:
            arrays = self.opened.load(self._reading, self._paired_fp4)
        elif len(mapped) == len(self.opened):
            arrays = dict(mapped)
        else:
            names = self.opened.names()
            rest = self.opened.select([name for name in names if name not in mapped])
            arrays = mapped | rest.load(self._reading, self._paired_fp4)
            arrays = {name: arrays[name] for name in names}
        return self.placement.place_all(arrays)

    def _map(self) -> dict[str, Any]:
        try:
            return self.opened.load(_MAP_OR_FAIL, self._paired_fp4)
        except _errors.Error:
            pass
        try:
            return self.opened.filter(_is_aligned).load(_MAP_OR_FAIL, self._paired_fp4)
        except _errors.Error:
            return {}  # If it is more than a file that cannot be mapped, reading will say so.


@contextlib.contextmanager
def _torchs_memory_error() -> Iterator[None]:
    """Callers of this API catch `torch.OutOfMemoryError`, which is the cause of the library's."""
    try:
        yield
    except MemoryError as error:
        raise error.__cause__ or error from None


def _is_aligned(fields: tuple[Any, ...]) -> bool:
    _, _, shape, size, _, offset, _ = fields
    return not size or offset % max(1, size // math.prod(shape)) == 0


def open_path(filename: str | os.PathLike[Any]) -> _native.Checkpoint:
    """Exactly this file. Loadstone would open a folder or an index too."""
    path = os.fsdecode(filename)
    if os.path.isdir(path):
        raise _errors.error("io", f"{path}: this is a folder, not a file", IsADirectoryError)
    if "\0" in path or not path:
        raise _errors.error("file_not_found", f"{path!r}: no file can have this name")
    try:
        opened = _load.open(path, "safetensors")._handle
    except OSError as cause:
        # Callers of this API catch this type for every cause. The text and errno give the real one.
        error: Any = _errors.error("file_not_found", str(cause))
        error.errno, error.strerror = cause.errno, cause.strerror
        raise error from None
    # A file from the Hub may be read from the cache, under another name than `path`.
    if [each.decode(errors="backslashreplace") for each in opened.sources()] != [opened.name()]:
        raise SafetensorError(f"{path}: this is a shard index; open it with loadstone.open")
    return opened


def open_bytes(data: bytes) -> _native.Checkpoint:
    return _load.open(memoryview(data), "safetensors")._handle
