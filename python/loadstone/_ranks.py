"""How the ranks of a mesh fail together. It imports torch, as `_distributed` does."""

import contextlib
import json
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor

from loadstone import _errors

_CAUSE_BYTES = 2000
_REPORT_BYTES = _CAUSE_BYTES + 96


def _groups(destinations: Mapping[str, Any]) -> dict[dist.ProcessGroup, str]:
    """The groups of the DTensors' meshes, in the order of the destinations, with their devices."""
    meshes = [each.device_mesh for each in destinations.values() if isinstance(each, DTensor)]
    return {
        group: mesh.device_type
        for mesh in {id(each): each for each in meshes}.values()
        if mesh.get_coordinate() is not None
        for group in mesh.get_all_groups()
    }


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[Callable[[], None]]:
    """A rank that left between two collectives would leave the others in the second.

    It gives a function that raises `cancelled` once an interrupt has arrived.
    """
    arrived: list[Any] = []

    def check() -> None:
        if arrived:
            raise _errors.error("cancelled", "cancelled")

    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield check
        return
    signal.signal(signal.SIGINT, lambda *arguments: arrived.append(arguments))
    try:
        yield check
    finally:
        signal.signal(signal.SIGINT, handler)
        if arrived:
            handler(*arrived[0])


def _report_of(failure: BaseException) -> bytes:
    if isinstance(failure, _errors.Error):
        code, cause = failure.code, str(failure)
    else:
        code, cause = "cancelled", f"{type(failure).__name__}: {failure}".removesuffix(": ")
    head = json.dumps([f"{dist.get_rank():010}", code]).encode()
    return head + b"\n" + cause.encode(errors="replace")[:_CAUSE_BYTES]


def _first_report(groups: Mapping[dist.ProcessGroup, str], report: bytes) -> bytes:
    """The lowest rank's, or nothing. It spreads over a mesh one dimension at a time."""
    with interrupts_deferred():
        for group, device in groups.items():
            padded = list(report.ljust(_REPORT_BYTES, b"\0"))
            own = torch.tensor(padded, dtype=torch.uint8, device=device)
            gathered = [torch.empty_like(own) for _ in range(group.size())]
            dist.all_gather(gathered, own, group)
            reports = (row.tobytes().rstrip(b"\0") for row in torch.stack(gathered).cpu().numpy())
            report = min(filter(None, reports), default=b"")
    return report


@contextlib.contextmanager
def failing_together(destinations: Mapping[str, Any]) -> Iterator[None]:
    """If the block raises on any rank of the DTensors' meshes, it raises on all of them."""
    groups = _groups(destinations)
    try:
        yield
    except BaseException as failure:
        if not groups:
            raise
        place = f"rank {dist.get_rank()} failed to load"
        try:
            _first_report(groups, _report_of(failure))
        except RuntimeError as lost:
            failure.add_note(f"the other ranks could not be told: {lost}")
        if isinstance(failure, _errors.Error):
            failure.args = (f"{place}: {failure}",)
        else:
            failure.add_note(place)
        raise
    if report := _first_report(groups, b""):
        head, _, cause = report.decode(errors="replace").partition("\n")
        rank, code = json.loads(head)
        raise _errors.error(code, f"rank {int(rank)} failed to load: {cause}")
