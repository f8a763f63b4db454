"""`save` for DTensors: it lends the library the ranks' connections. It imports torch."""

import contextlib
import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor

from loadstone import _distributed, _errors, _files, _frameworks, _native, _options, _ranks
from loadstone._progress import Watcher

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
    destination: Any,
    tensors: Mapping[str, Any],
    prepare: Callable[[], tuple[Watcher, _options.Save]],
) -> None:
    """`prepare` checks the caller's options. If it raises, that too is shared with the ranks."""
    refusal = None
    try:
        if not isinstance(destination, str | os.PathLike):
            raise _errors.type_error("DTensors are saved to a path that all ranks share")
        path, (watcher, options) = _files.encoded_path(destination), prepare()
    except Exception as error:
        path, watcher, options = b"", Watcher("Saving", False, None), _options.Save()
        refusal = error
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

    with _ranks.interrupts_deferred() as check_interrupt, contextlib.closing(watcher):

        def check() -> None:
            watcher.check_stop()
            check_interrupt()

        def report(done: int, total: int) -> None:
            """`check` is polled only now and then, and a short write could end before that."""
            if options.progress is not None:
                options.progress(done, total)
            check()

        def get_tensors() -> tuple[_native.Checkpoint, dict[str, Any]]:
            if refusal is not None:
                raise refusal
            check()
            return _local_tensors(tensors)

        ranks = dist.get_rank(), dist.get_world_size(), send, receive
        watched = options._replace(progress=report, check_stop=check)
        _native.save_from_ranks(path, get_tensors, ranks, watched)
