import functools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from loadstone import _dtypes, _errors, _native
from loadstone._frameworks import Borrowed, OnDevice

PAIRED_FP4 = True


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> torch.dtype | None:
    found: torch.dtype | None = getattr(torch, _dtypes.long_name_of(dtype), None)
    return found


def cuda_device(name: str) -> str:
    """In torch, `cuda` alone is the current device."""
    # ROCm's torch calls its devices the same, and their addresses mean nothing to NVIDIA's driver.
    if torch.version.cuda is None:
        raise _errors.error("device", f"{name}: this torch was built without CUDA")
    is_current = name.lower() == "cuda" and torch.cuda.is_available()
    return f"cuda:{torch.cuda.current_device()}" if is_current else name


def reaches(device: str) -> bool:
    """Whether the name is that of a CUDA device on which both torch and the library work."""
    numbered = re.fullmatch(r"cuda:([0-9]{1,4})", device)
    if numbered is None or torch.version.cuda is None or not _native.has_cuda():
        return False
    return bool(torch.cuda.is_available() and int(numbered[1]) < torch.cuda.device_count())


class Allocator:
    """Makes the tensors that the library fills on a device.

    torch reuses memory that work on its current stream may still be using. The library's copies
    follow one stream, so only a tensor that is made under another has to be waited for.
    """

    def __init__(self, device: str, lasting: bool) -> None:
        """A `lasting` allocator may outlive the current stream, and so follows the default one."""
        choose = torch.cuda.default_stream if lasting else torch.cuda.current_stream
        self._followed = choose(device) if reaches(device) else None
        self.stream = 0 if self._followed is None else int(self._followed.cuda_stream)

    def __call__(
        self, dtype: np.dtype[Any], shape: list[int], device: str
    ) -> tuple[torch.Tensor, int] | None:
        """A tensor and its address. None if torch lacks the dtype, which `adopt` then reports."""
        wanted = _torch_dtype(dtype)
        if wanted is None:
            return None
        try:
            if dtype.itemsize == 1:  # In its deterministic mode, torch cannot make an empty FP4.
                tensor = torch.empty(shape, dtype=torch.uint8, device=device).view(wanted)
            else:
                tensor = torch.empty(shape, dtype=wanted, device=device)
        except torch.OutOfMemoryError as cause:
            raise _errors.error("out_of_memory", f"{device}: {cause}") from cause
        if (current := torch.cuda.current_stream(tensor.device)) != self._followed:
            current.synchronize()
        return tensor, tensor.data_ptr()


def await_streams(arrays: Iterable[torch.Tensor]) -> None:
    """Waits for the current streams, whose work may still use memory that is to be written."""
    for device in {array.device for array in arrays}:
        if device.type == "cuda":
            torch.cuda.current_stream(device).synchronize()


def adopt(name: str, array: npt.NDArray[Any] | torch.Tensor | OnDevice) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    dtype = _torch_dtype(array.dtype)
    if dtype is None:
        raise _errors.error(
            "unsupported",
            f"tensor {name!r}: torch cannot hold {_dtypes.long_name_of(array.dtype)} "
            f"of shape {list(array.shape)}; ask for another dtype",
        )
    if isinstance(array, OnDevice):
        return torch.empty(array.shape, dtype=dtype, device=array.device)
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def _require_plain(tensor: torch.Tensor) -> None:
    if tensor.is_meta:
        raise _errors.error("invalid_argument", "it is on the meta device, and has no values")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise _errors.error("unsupported", "it is sparse, nested or quantised; make it dense first")
    # Such a subclass (DTensor, torchao's) computes its values; its own memory does not hold them.
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise _errors.error("unsupported", f"a {type(tensor).__name__} has no memory of its own")


def _by_address(tensor: torch.Tensor) -> _native.Tensor:
    # Not by `numpy()`, which would forbid resizing the caller's storage ever after.
    dtype = _dtypes.long_name_of(tensor.dtype)
    shape, strides = list(tensor.shape), list(tensor.stride())
    storage = tensor.untyped_storage()
    reach = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    needed = (int(tensor.storage_offset()) + reach + 1) * tensor.element_size()
    if 0 not in shape and needed > storage.nbytes():
        raise _errors.error("invalid_argument", "its storage has been freed or shrunk")
    if dtype == _dtypes.FP4_PAIRS:
        shape = [*shape[:-1], 2 * (shape[-1] if shape else 1)]
        strides = [*(2 * stride for stride in strides[:-1]), 1]
    device = "cpu" if tensor.device.type == "cpu" else str(tensor.device)
    return _native.Tensor.from_address(storage, tensor.data_ptr(), dtype, shape, strides, device)


def _is_in_reach(tensor: torch.Tensor) -> bool:
    kind = tensor.device.type
    return kind == "cpu" or (
        kind == "cuda" and torch.version.cuda is not None and _native.has_cuda()
    )


def _splits_fp4_rows(tensor: torch.Tensor) -> bool:
    is_fp4 = _dtypes.long_name_of(tensor.dtype) == _dtypes.FP4_PAIRS
    return is_fp4 and tensor.dim() > 0 and tensor.shape[-1] > 1 and tensor.stride(-1) != 1


def borrow(array: torch.Tensor) -> Borrowed:
    _require_plain(array)
    tensor = (array if _is_in_reach(array) else array.cpu()).detach().resolve_conj().resolve_neg()
    if _splits_fp4_rows(tensor):
        tensor = tensor.view(torch.uint8).contiguous().view(tensor.dtype)
    return Borrowed(_by_address(tensor))


def borrow_writable(array: torch.Tensor) -> _native.Tensor:
    if array.is_meta:
        raise _errors.error(
            "invalid_argument", "it is on the meta device; give it memory first, with to_empty"
        )
    _require_plain(array)
    if array.device.type == "cuda":
        cuda_device(str(array.device))
    elif array.device.type != "cpu":
        raise _errors.error("unsupported", f"it is on {array.device}, not on the cpu or CUDA")
    if array.is_conj() or array.is_neg() or _splits_fp4_rows(array):
        raise _errors.error("unsupported", "its memory does not hold its values as they read")
    if not array.is_inference():
        torch.autograd.graph.increment_version(array)  # So that autograd sees the change.
    return _by_address(array)
