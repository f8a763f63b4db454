"""`safetensors.torch`, through Loadstone."""

import os
from typing import Any

import torch

from loadstone.safetensors import _reading, _sharing, _writing

__all__ = [
    "load",
    "load_file",
    "load_model",
    "save",
    "save_file",
    "save_model",
    "storage_ptr",
    "storage_size",
]


def storage_ptr(tensor: torch.Tensor) -> int:
    """The address of the tensor's storage, or 0 if it has none."""
    return _sharing.storage_address(tensor)


def storage_size(tensor: torch.Tensor) -> int:
    """The bytes of the tensor's whole storage."""
    return int(tensor.untyped_storage().nbytes())


def _check(tensors: dict[str, torch.Tensor], contiguous_only: bool = True) -> None:
    """Loadstone could write most of these, but callers of this API count on the errors."""
    if not isinstance(tensors, dict):
        raise ValueError(f"expected a dict of torch tensors, not {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"{name!r} is a {type(tensor).__name__}, not a torch tensor")
        if tensor.layout != torch.strided:
            raise ValueError(f"{name!r} is a sparse tensor; save its `to_dense()`")
        if tensor.is_meta:
            raise NotImplementedError(f"{name!r} is on the meta device, and has no values to save")
    if shared := _sharing.overlapping_groups(tensors):
        raise RuntimeError(
            f"Some tensors share memory, and would load as separate copies: {shared}; "
            "use `save_model`, or clone them"
        )
    for name, tensor in tensors.items():
        if contiguous_only and not tensor.is_contiguous():
            raise ValueError(f"{name!r} is a non contiguous tensor; save its `contiguous()`")


def save(tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes of a safetensors file. The tensors are dense, contiguous and share no memory."""
    _check(tensors)
    return _writing.save_bytes(tensors, metadata)


def save_file(
    tensors: dict[str, torch.Tensor],
    filename: str | os.PathLike[Any],
    metadata: dict[str, str] | None = None,
) -> None:
    """Writes what `save` gives to a file, atomically and without syncing it."""
    _check(tensors)
    _writing.save_path(tensors, filename, metadata)


def load(data: bytes) -> dict[str, torch.Tensor]:
    """The tensors in a safetensors file's bytes."""
    return _reading.load_bytes(data, "pt")


def load_file(
    filename: str | os.PathLike[Any], device: str | int = "cpu", *, backend: str = "mmap"
) -> dict[str, torch.Tensor]:
    """The tensors in a safetensors file: mapped, or with `pread` in memory of their own."""
    return _reading.load_path(filename, "pt", device, backend)


def save_model(
    model: torch.nn.Module,
    filename: str | os.PathLike[Any],
    metadata: dict[str, str] | None = None,
    force_contiguous: bool = True,
) -> None:
    """Saves a model's state dict, with shared tensors once and `metadata[dropped] = kept`."""
    state = model.state_dict()
    dropped = _sharing.aliases(state)
    kept = {name: tensor for name, tensor in state.items() if name not in dropped}
    _check(kept, contiguous_only=not force_contiguous)
    _writing.save_path(kept, filename, dropped | (metadata or {}) if dropped else metadata)


def load_model(
    model: torch.nn.Module,
    filename: str | os.PathLike[Any],
    strict: bool = True,
    device: str | int = "cpu",
    *,
    backend: str = "mmap",
) -> tuple[set[str], list[str]]:
    """Loads a file into a model whose tensors may be shared.

    Gives the missing and the unexpected names. With `strict`, any such name raises `RuntimeError`,
    after the rest has been loaded.
    """
    stored = load_file(filename, device, backend=backend)
    aliases = _sharing.aliases(model.state_dict(), preferred=stored)
    result = model.load_state_dict(stored, strict=False)
    absent = set(result.missing_keys)
    missing = absent - aliases.keys()
    unexpected = [*result.unexpected_keys, *(name for name in aliases if name not in absent)]
    if strict and (missing or unexpected):
        faults = (("Missing", missing), ("Unexpected", unexpected))
        raise RuntimeError(
            f"{os.fspath(filename)} does not fit {type(model).__name__}:"
            + "".join(f"\n  {kind} key(s): {sorted(names)}" for kind, names in faults if names)
        )
    return missing, unexpected
