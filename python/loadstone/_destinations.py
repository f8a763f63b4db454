"""What `load_into` writes to: plain arrays, tied entries, and the local tensors of DTensors."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from loadstone import _dtypes, _errors, _frameworks, _native, _options


def _may_hold_dtensors() -> bool:
    return "torch.distributed.tensor" in sys.modules


def failing_together(destinations: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
    """If the block raises on one rank that holds a part of these, it raises on all."""
    if not isinstance(destinations, Mapping):
        raise _errors.type_error(
            "destinations are a mapping from names to arrays, such as model.state_dict(), "
            f"not {type(destinations).__name__}"
        )
    if not _may_hold_dtensors():
        return contextlib.nullcontext()
    from loadstone import _ranks

    return _ranks.failing_together(destinations)


def _memory_of(array: Any) -> tuple[Hashable, ...]:
    """Equal for the numpy arrays or torch tensors that are the same values."""
    if isinstance(array, np.ndarray):
        return array.__array_interface__["data"][0], array.dtype, array.shape, array.strides
    return array.data_ptr(), array.dtype, array.shape, array.stride(), array.device


def _have_same_bytes(first: _native.ChunkIterator, second: _native.ChunkIterator) -> bool:
    pending = b""
    for _, _, data in first:
        while len(pending) < len(data):
            pending += next(second)[2]
        if not pending.startswith(data):
            return False
        pending = pending[len(data) :]
    return True


def _require_copies(
    view: _native.Checkpoint, names: list[str], dtype: str, options: _options.Load
) -> None:
    """Memory that has several names can hold only one of their tensors."""
    first, *others = (view.select([name]).cast_one(name, dtype) for name in names)
    _, _, shape, _, source, offset, _ = first.info(names[0])
    for name, other in zip(names[1:], others, strict=True):
        fields = other.info(name)
        if fields[2] == shape and (
            (source is not None and fields[4:6] == (source, offset))
            or _have_same_bytes(first.chunks(options), other.chunks(options))
        ):
            continue
        raise _errors.error(
            "invalid_argument",
            f"{view.name()}: tensors {names[0]!r} and {name!r} differ, and their destinations are "
            "the same memory; untie them, or leave one out",
        )


def fill(view: _native.Checkpoint, destinations: Mapping[str, Any], options: _options.Load) -> None:
    """Fills this rank's part of each destination, and memory that has several names once."""
    arrays, parts = destinations, dict[str, Any]()
    if _may_hold_dtensors():
        from loadstone import _distributed

        arrays, parts = _distributed.localized(destinations)
    tensors = _frameworks.destinations(arrays)

    tied = defaultdict(list)
    for name, array in arrays.items():
        # Empty tensors have no memory to tell by. Of an empty shard, the other ranks can tell.
        if tensors[name].bytes != 0 or name in parts:
            tied[_memory_of(array), parts.get(name)].append(name)
    # A checkpoint that lacks only tied entries fits as it is, and its config is not even read.
    filled = {name for names in tied.values() if any(map(view.contains, names)) for name in names}
    if not all(name in filled or view.contains(name) for name in tensors):
        view = view.with_names(list(tensors))
    copies = []
    for names in tied.values():
        present = [name for name in names if view.contains(name)] if len(names) > 1 else []
        if present:
            for name in set(names) - set(present):
                del tensors[name]
            if len(present) > 1 and tensors[present[0]].bytes != 0:
                copies.append(present)

    if parts:
        view = _distributed.local_view(view, {k: v for k, v in parts.items() if k in tensors})
    for names in copies:
        dtype = _dtypes.name_of(arrays[names[0]].dtype)
        _require_copies(view, names, dtype, options._replace(progress=None, device="cpu"))
        for name in names[1:]:
            del tensors[name]
    view.load_into(list(tensors), list(tensors.values()), options)
