"""The options of the native module, and the checks that turn a caller's arguments into them."""

import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from loadstone import _dtypes, _errors, _files, _native, _progress


class Load(NamedTuple):
    """The native module reads these by position."""

    dtype: str | None = None
    device: str = "cpu"
    io: str = "auto"
    threads: int = 0
    progress: _progress.Callback | None = None
    memory_limit: int = 0
    allocate: Callable[[Any, list[int], str], tuple[object, int] | None] | None = None
    device_stream: int = 0
    check_stop: Callable[[], None] | None = None
    """Raises once the call should end. It is asked even while there is no progress to report."""

    def updated(
        self,
        *,
        dtype: Any = None,
        device: Any = None,
        io: str | None = None,
        threads: int | None = None,
        progress: _progress.Callback | None = None,
        memory_limit: int | str | None = None,
        check_stop: Callable[[], None] | None = None,
    ) -> "Load":
        """These options, with each that is given in place of its own."""
        return Load(
            self.dtype if dtype is None else _dtypes.name_of(dtype),
            self.device if device is None else device_name(device),
            self.io if io is None else str(io),
            self.threads if threads is None else thread_count(threads),
            progress,
            self.memory_limit if memory_limit is None else size("memory_limit", memory_limit),
            check_stop=check_stop,
        )


class Save(NamedTuple):
    metadata: dict[str, Any] | None = None
    format: str = ""
    max_shard_size: int = 0
    sync: bool = True
    overwrite: bool = True
    write_tied_once: bool = False
    io: str = "auto"
    threads: int = 0
    progress: _progress.Callback | None = None
    compress: bool = False
    check_stop: Callable[[], None] | None = None


class Diff(NamedTuple):
    """The library's `DiffOptions`, less those of a `Job`."""

    atol: float | None
    rtol: float | None
    as_model: bool
    sort: str
    html: bytes | None


class Job(NamedTuple):
    """The options that `convert`, `verify` and `diff` share."""

    format: str
    limits: dict[str, int]
    watching: Load
    """Carries the threads, the progress and the check for a stop."""


class Convert(NamedTuple):
    root: str | None
    include: list[str]
    exclude: list[str]
    lora: list[bytes]
    lora_scale: list[float]
    plain: bool
    dequantize: bool
    dtype: str | None
    quantize: str | None
    group_size: int
    keep: list[str]
    rename: list[tuple[str, str]]
    metadata: dict[str, str]
    metadata_type: dict[str, str]
    metadata_file: dict[str, bytes]
    drop_metadata: list[str]
    architecture: str | None
    tokenizer: bytes | None
    base: bytes | None
    mmproj: bytes | None
    to: str
    compress: bool
    max_shard_size: int
    dry_run: bool
    force: bool
    sync: bool
    imatrix: bytes | None
    tensor_type: list[tuple[str, str]]
    size: int | None


def text(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise _errors.type_error(f"{option} takes a str, not {value!r}")
    try:
        value.encode()
    except UnicodeEncodeError:
        message = f"{option}: {value!r} is not valid Unicode"
        raise _errors.error("invalid_argument", message) from None
    return value


def text_pairs(option: str, given: object) -> list[tuple[str, str]]:
    pairs = given.items() if isinstance(given, Mapping) else given
    checked = []
    for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise _errors.type_error(f"{option} takes a mapping or pairs of str, not {given!r}")
        checked.append((text(option, pair[0]), text(option, pair[1])))
    return checked


def path(option: str, given: object) -> bytes:
    if not isinstance(given, str | os.PathLike):
        raise _errors.type_error(f"{option} is a path, not {given!r}")
    return _files.encoded_path(given)


def device_name(device: Any) -> str:
    """As in torch, a number is a CUDA device."""
    return f"cuda:{device}" if isinstance(device, int) else str(device)


def size(option: str, value: int | str) -> int:
    """Bytes, from a number or from text such as `5GB`."""
    return _whole(option, _native.parse_size(value) if isinstance(value, str) else value, 2**63)


def limits(given: Mapping[str, int | str] | None) -> dict[str, int]:
    return {name: size(name, value) for name, value in (given or {}).items()}


def group(group_size: int | None) -> int:
    return 0 if group_size is None else _whole("group_size", group_size, 2**16)


def thread_count(threads: int) -> int:
    return _whole("threads", threads, 2**16)


def module_index(option: str, index: int | None) -> int | None:
    """A layer or an expert."""
    return None if index is None else _whole(option, index, 2**31)


def _whole(option: str, value: Any, bound: int) -> int:
    if not isinstance(value, numbers.Real):
        raise _errors.type_error(f"{option} is a number, not {value!r}")
    number: Any = value
    if not 0 <= number < bound or number != int(number):
        raise _errors.error(
            "invalid_argument", f"{option} must be a whole number from 0 to {bound - 1}: {value}"
        )
    return int(number)
