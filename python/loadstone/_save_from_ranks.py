"""`save` for DTensors: it lends the library the ranks' connections. It imports torch."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor

from loadstone import _distributed, _frameworks, _native, _options, _ranks

# Keeps these messages apart from any that the caller's own sends have under way.
_TAG = 0x4C53

_gloo_groups: "weakref.WeakKeyDictionary[dist.ProcessGroup, Any]" = weakref.WeakKeyDictionary()


def _gloo_group() -> Any:
    """All the ranks, over gloo. That notices at once that a peer has died, which NCCL does not."""
    world = dist.group.WORLD
    if world is None or "cpu:gloo" in dist.get_backend_config(world):
        return world
    if world not in _gloo_groups:
        _gloo_groups[world] = dist.new_group(backend="gloo")
    return _gloo_groups[world]


def _local_tensors(tensors: Mapping[str, Any]) -> tuple[_native.Checkpoint, dict[str, Any]]:
    """This rank's tensors, and the whole shape and the cuts of each that is a DTensor's."""
    local, distributed = {}, {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, DTensor):
            local[name] = tensor
        elif (coordinate := tensor.device_mesh.get_coordinate()) is not None:
            distributed[name] = (
                tuple(tensor.shape),
                _distributed.mesh_cuts(name, tensor, coordinate),
            )
            with torch.no_grad():
                part = tensor.to_local()
            # After a redistribution, the values may still be on their way.
            local[name] = part.wait() if hasattr(part, "wait") else part
    return _frameworks.open_arrays(local), distributed


def save(
    path: bytes, tensors: Mapping[str, Any], options: _options.Save, check_stop: Callable[[], None]
) -> None:
    group = _gloo_group()

    def send(rank: int, message: bytes) -> None:
        dist.send(torch.tensor([len(message)], device="cpu"), rank, group, _TAG)
        dist.send(torch.frombuffer(bytearray(message), dtype=torch.uint8), rank, group, _TAG)

    def receive(rank: int) -> bytes:
        size = torch.zeros(1, dtype=torch.int64, device="cpu")
        dist.recv(size, rank, group, _TAG)
        message = bytearray(int(size))
        dist.recv(torch.frombuffer(message, dtype=torch.uint8), rank, group, _TAG)
        return bytes(message)

    with _ranks.interrupts_deferred() as check_interrupt:

        def check() -> None:
            check_stop()
            check_interrupt()

        def get_tensors() -> tuple[_native.Checkpoint, dict[str, Any]]:
            check()
            return _local_tensors(tensors)

        ranks = dist.get_rank(), dist.get_world_size(), send, receive
        _native.save_from_ranks(path, get_tensors, ranks, options._replace(check_stop=check))
