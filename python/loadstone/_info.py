from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from loadstone import _errors


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """What is known of a tensor without reading it. A view reports what it will deliver."""

    __module__ = "loadstone"

    name: str
    dtype: str
    """As safetensors spells it: `BF16`."""
    shape: tuple[int, ...]
    bytes: int
    source: int | None
    """An index into `Checkpoint.sources`, unless a view computes the tensor."""
    offset: int | None
    """Of its bytes, from the start of that source."""
    quantization: str | None
    """The scheme, if this is a weight with scales beside it, or one of those."""


@dataclass(frozen=True, slots=True)
class Scaling:
    """How a weight with scales beside it stands for its values."""

    __module__ = "loadstone"

    mode: str
    """The layout of the codes and their parts, such as `affine`, `fp8` or `awq`."""
    bits: int
    shape: tuple[int, ...]
    """Of the values."""
    block: tuple[int, ...]
    """For each axis, how many values share a scale. The last block may be cut short."""
    scales: str
    """The name of that tensor."""
    biases: str | None
    others: tuple[str, ...]
    """Zero points, a global scale, `g_idx`, the scales of activations, and the like."""


Selector: TypeAlias = str | Iterable[str] | Callable[[TensorInfo], object]
"""A name or shell glob, several of them, or a predicate."""


def checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise _errors.type_error(f"a tensor's name is a str, not {name!r}")
    try:
        name.encode()
    except UnicodeEncodeError:
        raise _errors.error("invalid_argument", f"the name {name!r} is not valid Unicode") from None
    return name


def name_list(names: str | Iterable[str]) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [checked_name(names)]
    return [checked_name(name) for name in names]


def native_selector(which: Selector) -> list[str] | Callable[[tuple[Any, ...]], bool]:
    if callable(which):
        return lambda fields: bool(which(TensorInfo(*fields)))
    return name_list(which)
