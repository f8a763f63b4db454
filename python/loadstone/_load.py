import io as _io
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np

from loadstone import (
    _destinations,
    _dtypes,
    _errors,
    _files,
    _frameworks,
    _metadata,
    _native,
    _options,
    _recipe,
)
from loadstone._checkpoint import Checkpoint
from loadstone._model_weights import ModelWeights
from loadstone._progress import Progress, Watcher

if TYPE_CHECKING:
    from typing_extensions import Buffer

_OneSource: TypeAlias = "str | os.PathLike[Any] | Buffer | IO[bytes] | _io.IOBase"
Source: TypeAlias = "_OneSource | Mapping[str, Any] | Sequence[Source]"


def native_inputs(source: Any) -> Iterator["_native._Input"]:
    if isinstance(source, str | os.PathLike):
        yield _files.encoded_path(source)
    elif isinstance(source, Checkpoint):
        yield source._handle
    elif isinstance(source, Mapping):
        yield _frameworks.open_arrays(source)
    elif isinstance(source, list | tuple):
        for part in source:
            yield from native_inputs(part)
    elif _is_bytes_like(source):
        if not memoryview(source).c_contiguous:
            raise _errors.error("invalid_argument", "a source's bytes must be contiguous")
        yield _native.Tensor.from_array(np.frombuffer(source, np.uint8), "U8")
    elif _can_seek(source) or isinstance(source, _io.TextIOBase):
        yield _files.Reader(source)
    elif hasattr(source, "read"):
        yield from native_inputs(source.read())
    else:
        raise _errors.type_error(
            "a source is a path, bytes, a binary file, a mapping of arrays or a list of those, "
            f"not {type(source).__name__}"
        )


def _sources_to_reopen(source: Any) -> Iterator[bytes | _recipe.Recipe | _recipe.Unshareable]:
    if isinstance(source, str | os.PathLike):
        yield _recipe.Path(_files.encoded_path(source))
    elif isinstance(source, Checkpoint):
        yield source._recipe
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _sources_to_reopen(part)
    else:
        yield _recipe.Unshareable("a file object" if hasattr(source, "read") else "memory")


def threads_for(inputs: list["_native._Input"], threads: int | None) -> int | None:
    # A file object serves one read at a time, and a compressed one only forwards.
    has_file_object = any(isinstance(each, _files.Reader) for each in inputs)
    return 1 if threads is None and has_file_object else threads


def _is_bytes_like(source: Any) -> bool:
    try:
        memoryview(source).release()
    except TypeError:
        return False
    return True


def _can_seek(file: Any) -> bool:
    return bool(file.seekable()) if hasattr(file, "seekable") else hasattr(file, "seek")


def _open_inputs(
    inputs: list["_native._Input"],
    format: str | None,
    limits: Mapping[str, int | str] | None,
    verify_checksums: bool,
    stop: threading.Event | None,
) -> _native.Checkpoint:
    """The warnings of opening are left for the caller to report."""
    if not isinstance(format, str | None):
        raise _errors.type_error(f"format is a str, not {format!r}")
    raised = _options.limits(limits)
    check_stop = Watcher("Opening", False, stop).check_stop
    return _native.open(inputs, format or "", raised, bool(verify_checksums), check_stop)


def open(
    source: Source,
    format: str | None = None,
    *,
    framework: str = "numpy",
    dtype: Any = None,
    device: Any = "cpu",
    io: str = "auto",
    threads: int | None = None,
    limits: Mapping[str, int | str] | None = None,
    verify_checksums: bool = False,
    stop: threading.Event | None = None,
) -> Checkpoint:
    """Reads and validates a checkpoint's headers, and no tensor.

    The arguments are those of `load`. `dtype` is applied as a `cast`, `stop` ends only the
    opening, and the other options become the defaults of every delivery. Bytes, arrays and file
    objects are borrowed, so keep them open and unchanged while the checkpoint is in use.
    """
    _frameworks.named(framework)
    inputs = list(native_inputs(source))
    opened = _open_inputs(inputs, format, limits, verify_checksums, stop)
    for each in opened.warnings():
        _errors.warn_from_native(*each)
    threads = threads_for(inputs, threads)
    opening = _recipe.Opening(
        tuple(_sources_to_reopen(source)), format or "", _options.limits(limits)
    )
    options = _options.Load().updated(device=device, io=io, threads=threads)
    checkpoint = Checkpoint(opened, framework, options, _recipe.Recipe(opening))
    return checkpoint if dtype is None else checkpoint.cast(_dtypes.name_of(dtype))


def load(
    source: Source,
    format: str | None = None,
    return_metadata: bool = False,
    *,
    framework: str = "numpy",
    dtype: Any = None,
    device: Any = "cpu",
    io: str = "auto",
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
    memory_limit: int | str | None = None,
    limits: Mapping[str, int | str] | None = None,
    verify_checksums: bool = False,
    stream: object = None,
) -> Any:
    """Loads every tensor of a checkpoint, into a dict in the order of the data.

    An npy file gives its one array instead. A tensor of GGUF's quantised blocks comes as uint8,
    with its last axis in bytes.

    Args:
        source: The path or URL (`hf`, `http`, `https`, `s3`) of a file, a model folder or a shard
            index; a file's bytes; a binary file object; a mapping of arrays; or a list of these.
        format: `safetensors`, `gguf`, `pytorch`, `npy`, `npz` or `onnx`. By default the content
            decides.
        return_metadata: Gives `(tensors, metadata)`. Its numbers are numpy's, or with `mlx`, MLX's.
        framework: `numpy`, `torch`, `mlx` or `jax`.
        dtype: Converts the floating-point tensors as they are read, and decodes the quantised
            ones. A name, or a framework's dtype.
        device: `cpu`, or with torch `cuda`, `cuda:N`, a number or a `torch.device`.
        io: `read` gives memory with no tie to the file. `direct` does so around the page cache.
            `auto` is `read`, but `direct` where filling the cache would slow the load, or not fit.
            `map` copies nothing where the bytes allow, but the process dies if another program
            truncates the file.
        threads: By default, as many as the process may use.
        progress: `True` shows a bar. A function gets the bytes done and the total.
        stop: Setting this event ends the load with an error whose code is `cancelled`.
        memory_limit: A load that needs more is refused. By default, what is available.
        limits: Raises limits on what a file may claim: `{"header_bytes": "200MB"}`.
        verify_checksums: Checks the CRC of every member of an npz or PyTorch archive, on opening.
        stream: Accepted for MLX's callers, and not used: the arrays are complete on return.
    """
    if hasattr(stream, "cuda_stream"):
        raise _errors.type_error("stream is MLX's; for torch's, load in `with torch.cuda.stream()`")
    with open(
        source,
        format,
        framework=framework,
        device=device,
        io=io,
        threads=threads,
        limits=limits,
        verify_checksums=verify_checksums,
        stop=stop,
    ) as checkpoint:
        tensors = checkpoint.load(
            dtype=dtype, progress=progress, stop=stop, memory_limit=memory_limit
        )
        is_one_array = checkpoint.format == "npy" and not isinstance(source, Mapping | list | tuple)
        result = tensors.popitem()[1] if is_one_array else tensors
        if not return_metadata:
            return result
        metadata = checkpoint.metadata
        return result, _metadata.for_mlx(metadata) if framework == "mlx" else metadata


def load_into(
    source: Source,
    destinations: Mapping[str, Any],
    format: str | None = None,
    *,
    io: str = "auto",
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
    limits: Mapping[str, int | str] | None = None,
    verify_checksums: bool = False,
) -> None:
    """Opens `source`, and fills `destinations` as `Checkpoint.load_into` does.

    With DTensors, a rank that cannot open the source makes every rank of their mesh raise too.
    The other arguments are those of `load`.
    """
    with (
        _destinations.failing_together(destinations),
        open(
            source,
            format,
            io=io,
            threads=threads,
            limits=limits,
            verify_checksums=verify_checksums,
            stop=stop,
        ) as checkpoint,
    ):
        checkpoint._fill(destinations, progress, stop)


def load_model(
    source: Source,
    format: str | None = None,
    *,
    framework: str = "numpy",
    dtype: Any = None,
    device: Any = "cpu",
    io: str = "auto",
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
    memory_limit: int | str | None = None,
    limits: Mapping[str, int | str] | None = None,
    verify_checksums: bool = False,
) -> ModelWeights:
    """Loads a model of any known family, from its folder or a GGUF file, as weights by role.

    Every tensor is checked against the config first, and one error lists all that are missing,
    misshapen or unused. They then load in one parallel pass. The arguments are those of `load`.
    """
    target = _frameworks.named(framework)
    inputs = list(native_inputs(source))
    with Watcher("Loading", progress, stop) as watcher:
        options = _options.Load().updated(
            dtype=dtype,
            device=device,
            io=io,
            threads=threads_for(inputs, threads),
            progress=watcher.callback,
            check_stop=watcher.check_stop,
            memory_limit=memory_limit,
        )
        options = _frameworks.placed(target, options)
        # The library's `load_model` reports the warnings of opening too.
        opened = _open_inputs(inputs, format, limits, verify_checksums, stop)
        return ModelWeights(target, *_native.load_model(opened, options, target.PAIRED_FP4))
