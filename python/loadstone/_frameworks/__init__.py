"""The array libraries. The native module speaks numpy, and one module here translates for each."""

import functools
import importlib
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import numpy.typing as npt

from loadstone import _errors, _info, _native, _options


class Borrowed(NamedTuple):
    """A framework's array, as the library sees it."""

    tensor: _native.Tensor
    big_endian: bool = False


class OnDevice(NamedTuple):
    """What the native module gives for a tensor on a device that torch did not allocate.

    Such a tensor is empty, or has a dtype that torch lacks.
    """

    dtype: np.dtype[Any]
    shape: list[int]
    device: str


class Framework(Protocol):
    PAIRED_FP4: bool
    """Whether it keeps two FP4 values in a byte."""

    def adopt(self, name: str, array: npt.NDArray[Any]) -> Any:
        """The framework's array for one that was just loaded, over the same memory if it can be."""

    def borrow(self, array: Any) -> Borrowed:
        """The array's values, for reading."""

    def borrow_writable(self, array: Any) -> _native.Tensor:
        """The array's own memory, for writing."""


# For each framework, the module and the name of its array type.
_ARRAY_TYPES = {
    "numpy": ("numpy", "ndarray"),
    "torch": ("torch", "Tensor"),
    "mlx": ("mlx.core", "array"),
    "jax": ("jax", "Array"),
}


@functools.cache
def named(name: str) -> Framework:
    """Imports the framework."""
    if name not in _ARRAY_TYPES:
        raise _errors.error(
            "invalid_argument",
            f"unknown framework {name!r}; the frameworks are {', '.join(_ARRAY_TYPES)}",
        )
    return cast(Framework, importlib.import_module(f"{__name__}.{name}"))


def device_for(framework: Framework, device: str) -> str:
    """The device's name as the library takes it, if the framework's arrays can be there."""
    if not device.lower().startswith("cuda"):
        return device
    if not hasattr(framework, "cuda_device"):
        raise _errors.error("unsupported", f'only framework="torch" delivers to {device}')
    return str(framework.cuda_device(device))


def placed(framework: Framework, options: _options.Load, lasting: bool = False) -> _options.Load:
    """The options, with the framework's own allocator for memory that is not the cpu's.

    Options that are `lasting` serve many deliveries, each on any device.
    """
    device = device_for(framework, options.device)
    if not hasattr(framework, "Allocator") or (device == "cpu" and not lasting):
        return options
    allocator = framework.Allocator(device, lasting)
    return options._replace(device=device, allocate=allocator, device_stream=allocator.stream)


def owner_of(array: object) -> Framework | None:
    if isinstance(array, np.generic):
        return named("numpy")
    for name, (module, array_type) in _ARRAY_TYPES.items():
        if module in sys.modules and isinstance(array, getattr(sys.modules[module], array_type)):
            return named(name)
    return None


def _each(arrays: Mapping[str, Any], method: str) -> dict[str, Any]:
    borrowed = {}
    for name, array in arrays.items():
        _info.checked_name(name)
        framework = owner_of(array)
        if framework is None:
            raise _errors.type_error(
                f"tensor {name!r}: expected an array of numpy, torch, MLX or JAX, "
                f"not {type(array).__name__}"
            )
        try:
            borrowed[name] = getattr(framework, method)(array)
        except _errors.Error as error:
            raise _errors.error(error.code, f"tensor {name!r}: {error}") from None
    return borrowed


def open_arrays(arrays: Mapping[str, Any]) -> _native.Checkpoint:
    """A checkpoint over the arrays' own memory, in the mapping's order."""
    borrowed: dict[str, Borrowed] = _each(arrays, "borrow")
    checkpoint = _native.open_tensors(list(borrowed), [each.tensor for each in borrowed.values()])
    if any(each.big_endian for each in borrowed.values()):
        return checkpoint.byteswap(lambda fields: borrowed[fields[0]].big_endian)
    return checkpoint


def destinations(arrays: Mapping[str, Any]) -> dict[str, _native.Tensor]:
    """The arrays' memory, once no work that their framework has queued can still use it."""
    tensors = _each(arrays, "borrow_writable")
    if (torch := sys.modules.get("torch")) is not None:
        from loadstone._frameworks.torch import await_streams

        await_streams(array for array in arrays.values() if isinstance(array, torch.Tensor))
    return tensors


def adopt_all(framework: Framework, arrays: dict[str, npt.NDArray[Any]]) -> dict[str, Any]:
    """In place, so that where a framework copies, each original goes as its copy is made."""
    if framework is not named("numpy"):
        for name in arrays:
            arrays[name] = framework.adopt(name, arrays[name])
    return arrays
