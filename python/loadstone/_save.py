import os
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias

from loadstone import _dtypes, _errors, _files, _frameworks, _info, _metadata, _native, _options
from loadstone._checkpoint import Checkpoint
from loadstone._progress import Progress, Watcher


class _Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


Destination: TypeAlias = str | os.PathLike[Any] | _Writable


def _output(destination: Destination) -> bytes | _files.Writer:
    if isinstance(destination, str | os.PathLike):
        return _files.encoded_path(destination)
    if not hasattr(destination, "write"):
        raise _errors.type_error(
            f"a destination is a path or a binary file, not {type(destination).__name__}"
        )
    return _files.Writer(destination)


def with_extension(destination: Destination, extension: str) -> Destination:
    if not isinstance(destination, str | os.PathLike):
        return destination
    path = os.fsdecode(destination)
    return path if path.lower().endswith(extension) else path + extension


def _checkpoint_of(tensors: Mapping[str, Any]) -> _native.Checkpoint:
    if isinstance(tensors, Checkpoint):
        return tensors._handle
    if not isinstance(tensors, Mapping):
        raise _errors.type_error(
            f"expected an array or a mapping from names to arrays, not {type(tensors).__name__}"
        )
    return _frameworks.open_arrays(tensors)


def _has_dtensors(tensors: Any) -> bool:
    # A checkpoint's values are never DTensors, and looking would load them.
    if isinstance(tensors, Checkpoint) or not isinstance(tensors, Mapping):
        return False
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and any(isinstance(each, module.DTensor) for each in tensors.values())


def _either(names: str, ours: Any, in_mlx: Any) -> Any:
    if (ours is None) == (in_mlx is None):
        raise _errors.type_error(f"save takes exactly one of {names}")
    return in_mlx if ours is None else ours


def _file_options(
    metadata: Mapping[str, Any] | None,
    format: str | None,
    max_shard_size: int | str | None,
    sync: bool,
    overwrite: bool,
    compress: bool,
    watcher: Watcher,
) -> _options.Save:
    return _options.Save(
        metadata=_metadata.checked(metadata),
        format=str(format or ""),
        max_shard_size=_options.size("max_shard_size", max_shard_size or 0),
        sync=bool(sync),
        overwrite=bool(overwrite),
        progress=watcher.callback,
        check_stop=watcher.check_stop,
        compress=bool(compress),
    )


def save(
    destination: Destination | None = None,
    tensors: Any = None,
    metadata: Mapping[str, Any] | None = None,
    *,
    format: str | None = None,
    max_shard_size: int | str | None = None,
    sync: bool = True,
    overwrite: bool = True,
    compress: bool = False,
    write_tied_once: bool = False,
    io: str | None = None,
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
    file: Destination | None = None,
    arr: Any = None,
) -> None:
    """Saves arrays, or streams a `Checkpoint`, with no second copy of the model.

    A path is replaced atomically: after an error or Ctrl-C, what was there is still there.

    With DTensors it is a collective: every rank of torch.distributed calls it with the same path,
    and writes its own bytes into one ordinary checkpoint. If one rank fails, it raises on all.

    Args:
        destination: A file's path; any other path, for a model folder; or a binary file object,
            which need not seek.
        tensors: Arrays of numpy, torch, MLX or JAX, with any strides and byte order, by name.
            One array alone is saved as npy, and a path gets that extension if it lacks it.
        metadata: Replaces a checkpoint's own. GGUF keeps the types of numbers and arrays;
            safetensors stores what is not text as JSON.
        format: `safetensors`, `gguf`, `pytorch`, `npy` or `npz`. By default the path's extension
            decides.
        max_shard_size: Makes shards and their index, if the tensors are larger: `"5GB"`.
        sync: Whether a path is on the disk when the call returns.
        overwrite: If false, a path that would replace anything is refused.
        compress: Deflates an npz.
        write_tied_once: Of arrays that are the same memory, writes the first name in sorted order
            only, and records each other as `metadata[dropped] = kept`.
        io, threads: How a checkpoint is read, as for `load`.
        progress, stop: As for `load`.
        file, arr: MLX's and numpy's names for the first two arguments.
    """
    target = _either("destination and file", destination, file)
    tensors = _either("tensors and arr", tensors, arr)
    if _frameworks.owner_of(tensors) is not None:
        tensors, format = {"arr_0": tensors}, format or "npy"
        if format == "npy":
            target = with_extension(target, ".npy")

    def prepare() -> tuple[Watcher, _options.Save]:
        defaults = tensors._options if isinstance(tensors, Checkpoint) else _options.Load()
        reading = defaults.updated(io=io, threads=threads)
        watcher = Watcher("Saving", progress, stop)
        return watcher, _file_options(
            metadata, format, max_shard_size, sync, overwrite, compress, watcher
        )._replace(write_tied_once=bool(write_tied_once), io=reading.io, threads=reading.threads)

    if _has_dtensors(tensors):
        from loadstone import _save_from_ranks

        _save_from_ranks.save(target, tensors, prepare)
        return
    checkpoint = _checkpoint_of(tensors)
    watcher, options = prepare()
    with watcher:
        _native.save(_output(target), checkpoint, options)


class Writer:
    """Saves tensors that are declared first and supplied one at a time.

    >>> with loadstone.Writer("big.safetensors", {"w": ("float32", (4096, 4096))}) as writer:
    ...     for name in writer.order:
    ...         writer.write(name, compute(name))

    Leaving the block commits, or after an exception discards. A path is untouched until the commit.
    `tensors` gives each name's dtype and shape. The other arguments are those of `save`.
    """

    __module__ = "loadstone"

    def __init__(
        self,
        destination: Destination,
        tensors: Mapping[str, tuple[Any, Sequence[int]]],
        metadata: Mapping[str, Any] | None = None,
        *,
        format: str | None = None,
        max_shard_size: int | str | None = None,
        sync: bool = True,
        overwrite: bool = True,
        compress: bool = False,
        progress: Progress = False,
        stop: threading.Event | None = None,
    ) -> None:
        declared = [
            (_info.checked_name(name), _dtypes.name_of(dtype), tuple(shape))
            for name, (dtype, shape) in tensors.items()
        ]
        self._watcher = Watcher("Saving", progress, stop)
        options = _file_options(
            metadata, format, max_shard_size, sync, overwrite, compress, self._watcher
        )
        self._writer = _native.Writer.declare(_output(destination), declared, options)
        self._lock = threading.RLock()
        self._ended = False
        self._order = self._writer.order()
        self._needs_order = self._writer.needs_order()
        self._files = self._writer.files()

    @property
    def order(self) -> list[str]:
        """The names in the order of their data."""
        return list(self._order)

    @property
    def needs_order(self) -> bool:
        """Whether tensors must be supplied in `order`, as for a file object."""
        return self._needs_order

    @property
    def files(self) -> list[Path]:
        """The files that the commit will create or replace."""
        return [Path(os.fsdecode(path)) for path in self._files]

    def write(self, name: str, array: Any) -> None:
        """Supplies one tensor, in its declared dtype and shape."""
        checkpoint = _frameworks.open_arrays({name: array})
        with self._lock:
            self._writer.write(checkpoint)

    def commit(self) -> None:
        """Completes the save. Raises, naming them, if tensors have not been supplied."""
        with self._lock:
            self._writer.commit()
            self.discard()

    def discard(self) -> None:
        """Gives up what has not been committed, and leaves nothing behind."""
        with self._lock:
            self._ended = True
            self._writer.discard()
            self._watcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_details: object) -> None:
        try:
            if exception_type is None and not self._ended:
                self.commit()
        finally:
            self.discard()

    def __repr__(self) -> str:
        state = ", ended" if self._ended else ""
        return f"<loadstone.Writer of {len(self.order):,} tensors{state}>"
