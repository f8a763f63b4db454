"""Which tensors of a torch state dict are the same memory."""

from collections import defaultdict
from collections.abc import Container, Mapping

import torch


def storage_address(tensor: torch.Tensor) -> int:
    """0 for a tensor that has no memory of its own: meta, sparse, or a wrapper of others."""
    try:
        return int(tensor.untyped_storage().data_ptr())
    except RuntimeError:
        return 0


def _byte_range(tensor: torch.Tensor) -> tuple[int, int]:
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    values = 1 + sum((length - 1) * stride for length, stride in axes)
    return tensor.data_ptr(), tensor.data_ptr() + values * tensor.element_size()


def overlapping_groups(tensors: Mapping[str, torch.Tensor]) -> list[list[str]]:
    """Each group of two or more names, sorted, whose bytes overlap in one storage."""
    by_storage = defaultdict(list)
    for name, tensor in tensors.items():
        if tensor.numel() and (address := storage_address(tensor)):
            by_storage[tensor.device, address, tensor.untyped_storage().nbytes()].append(name)

    groups: list[list[str]] = []
    for names in by_storage.values():
        if len(names) == 1:
            continue
        reached = 0
        for begin, end, name in sorted((*_byte_range(tensors[name]), name) for name in names):
            if begin >= reached:
                groups.append([])
            groups[-1].append(name)
            reached = max(reached, end)
    return [sorted(group) for group in groups if len(group) > 1]


def _is_whole_storage(tensor: torch.Tensor) -> bool:
    storage = tensor.untyped_storage()
    whole = (storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    return _byte_range(tensor) == whole and tensor.nbytes == storage.nbytes()


def aliases(tensors: Mapping[str, torch.Tensor], preferred: Container[str] = ()) -> dict[str, str]:
    """From each name that need not be stored to the name that stands for it.

    That is the first of its group that covers the whole storage, and is `preferred` if any is.
    """
    stands_for: dict[str, str] = {}
    for group in overlapping_groups(tensors):
        candidates = [name for name in group if _is_whole_storage(tensors[name])]
        if not candidates:
            raise RuntimeError(
                f"the tensors {group} share memory, and none of them covers all of its storage, "
                "so none can stand for the others; clone them first"
            )
        kept = min(candidates, key=lambda name: (name not in preferred, name))
        stands_for |= {name: kept for name in group if name != kept}
    return stands_for
