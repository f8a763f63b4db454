"""DTensors as destinations: which part each rank holds, and how the ranks fail together.

This imports torch, so it is imported only once `torch.distributed.tensor` has been.
"""

import contextlib
import glob
import json
import math
import signal
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Shard

from loadstone import _dtypes, _errors, _native, _sharding, _views

_CAUSE_BYTES = 2000
_REPORT_BYTES = _CAUSE_BYTES + 96


class Cut(NamedTuple):
    """One dimension of a mesh chunks an axis, each of whose `segments` by itself."""

    axis: int
    rank: int
    ranks: int
    segments: tuple[int, ...]


class Part(NamedTuple):
    """What a rank holds of a DTensor."""

    shape: tuple[int, ...]
    """Of the whole."""
    dtype: str
    cuts: tuple[Cut, ...]


def _chunk(length: int, rank: int, ranks: int) -> range:
    size = -(-length // ranks)
    return range(length)[rank * size : (rank + 1) * size]


def _cuts(name: str, tensor: DTensor, coordinate: Iterable[int]) -> tuple[Cut, ...]:
    # For each axis, the (rank, ranks, stride) of its cuts, in the order in which they apply.
    orders: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    dimensions = zip(tensor.placements, coordinate, tensor.device_mesh.shape, strict=True)
    for placement, rank, ranks in reversed(list(dimensions)):
        if placement.is_replicate():
            continue
        kind: Any = placement
        if type(kind) is not Shard and type(kind).__name__ != "_StridedShard":
            raise _errors.error(
                "unsupported",
                f"tensor {name!r}: its placement {placement!r} is no part of the stored values; "
                "redistribute it to Shard or Replicate",
            )
        order = orders[kind.dim % tensor.dim()]
        stride = int(getattr(kind, "split_factor", 1))
        # A stride that later dimensions make up says that those cut first, as in FSDP2 over TP.
        made_up = [math.prod(cut[1] * cut[2] for cut in order[:n]) for n in range(len(order) + 1)]
        after = made_up.index(stride) if stride in made_up else 0
        if any(cut[2] != 1 for cut in order[:after]):
            after = 0
        order.insert(after, (rank, ranks, 1 if after else stride))

    cuts = []
    for axis, order in orders.items():
        length = tensor.shape[axis]
        for rank, ranks, stride in order:
            segments = tuple(n for i in range(stride) if (n := len(_chunk(length, i, stride))))
            cuts.append(Cut(axis, rank, ranks, segments))
            length = sum(len(_chunk(segment, rank, ranks)) for segment in segments)
    return tuple(cuts)


def localized(destinations: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Part]]:
    """The destinations with each DTensor's local tensor in its place, and what those hold."""
    tensors, parts = {}, {}
    for name, tensor in destinations.items():
        if not isinstance(tensor, DTensor):
            tensors[name] = tensor
        elif (coordinate := tensor.device_mesh.get_coordinate()) is not None:
            cuts = _cuts(name, tensor, coordinate)
            parts[name] = Part(tuple(tensor.shape), _dtypes.name_of(tensor.dtype), cuts)
            with torch.no_grad():
                tensors[name] = tensor.to_local()
            if not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)  # So that autograd sees the change.
    return tensors, parts


def _is_packed(shape: tuple[int, ...], size: int) -> bool:
    """No dtype of blocks takes a whole number of bytes for each value."""
    return size != 0 and size % math.prod(shape) != 0


def _decoded(view: _native.Checkpoint, parts: Mapping[str, Part]) -> _native.Checkpoint:
    """Quantised weights are decoded before they are cut, so that a cut may fall anywhere."""
    names_by_dtype = defaultdict(set)
    for name, part in parts.items():
        _, dtype, shape, size, *_, scheme = view.info(name)
        if dtype != part.dtype and (scheme or _is_packed(shape, size)):
            names_by_dtype[part.dtype].add(name)
    for dtype, names in names_by_dtype.items():
        view = view.cast_some(dtype, _views.one_of(names))
    return view


def _cut_once(view: _native.Checkpoint, cuts: Mapping[str, Cut]) -> _native.Checkpoint:
    rules: dict[tuple[int, int], list[_sharding.NativeRule]] = defaultdict(list)
    raw = defaultdict(set)
    for name, (axis, rank, ranks, segments) in cuts.items():
        scheme = view.info(name)[-1]
        if scheme is None:
            rules[rank, ranks].append((glob.escape(name), axis, [(n, 0) for n in segments]))
        elif len(segments) <= 1:
            # The model places a weight and its scales each by itself, so neither follows the other.
            raw[axis, _chunk(sum(segments), rank, ranks)].add(name)
        else:
            raise _errors.error(
                "unsupported",
                f"{view.name()}: tensor {name!r} is part of a quantised weight ({scheme}), which "
                "fills a strided shard only if it is decoded",
            )
    for (rank, ranks), each in rules.items():
        view = view.shard(rank, ranks, each)
    for (axis, chunk), names in raw.items():
        axes = [*[(0, None, 1, False)] * axis, (chunk.start, chunk.stop, 1, False)]
        view = view.slice(_views.one_of(names), axes)
    return view


def local_view(view: _native.Checkpoint, parts: Mapping[str, Part]) -> _native.Checkpoint:
    """A view in which each of these tensors is this rank's part."""
    view = _decoded(view, parts)
    for name, part in parts.items():
        if (stored := view.info(name)[2]) != part.shape:
            raise _errors.error(
                "shape_mismatch",
                f"{view.name()}: tensor {name!r}: its shape is {list(stored)}, "
                f"and the DTensor's is {list(part.shape)}",
            )
    for turn in range(max((len(part.cuts) for part in parts.values()), default=0)):
        cuts = {name: part.cuts[turn] for name, part in parts.items() if turn < len(part.cuts)}
        view = _cut_once(view, cuts)
    return view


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
def _interrupts_deferred() -> Iterator[None]:
    """A rank that left between two collectives would leave the others in the second."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived = []
    signal.signal(signal.SIGINT, lambda *arguments: arrived.append(arguments))
    try:
        yield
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
    with _interrupts_deferred():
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
