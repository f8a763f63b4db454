"""DTensors as destinations: which part each rank holds.

This imports torch, so it is imported only once `torch.distributed.tensor` has been.
"""

import glob
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, Shard

from loadstone import _dtypes, _errors, _native, _sharding, _views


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


def mesh_cuts(
    name: str, tensor: DTensor, coordinate: Iterable[int]
) -> list[tuple[int, int, int, int]]:
    """The axis, rank, ranks and split factor of each dimension of the mesh that cuts."""
    cuts = []
    dimensions = zip(tensor.placements, coordinate, tensor.device_mesh.shape, strict=True)
    for placement, rank, ranks in dimensions:
        if placement.is_replicate():
            continue
        kind: Any = placement
        if type(kind) is not Shard and type(kind).__name__ != "_StridedShard":
            raise _errors.error(
                "unsupported",
                f"tensor {name!r}: its placement {placement!r} is no part of the stored values; "
                "redistribute it to Shard or Replicate",
            )
        cuts.append((kind.dim % tensor.dim(), rank, ranks, int(getattr(kind, "split_factor", 1))))
    # Strided shards spell out any other order than the mesh's. A bare `shard_order` does not.
    orders = [list(entry.mesh_dims) for entry in getattr(tensor._spec, "shard_order", None) or ()]
    if all(cut[3] == 1 for cut in cuts) and any(order != sorted(order) for order in orders):
        raise _errors.error(
            "unsupported",
            f"tensor {name!r}: its mesh cuts it in another order than its placements give",
        )
    return cuts


def _cuts(name: str, tensor: DTensor, coordinate: Iterable[int]) -> tuple[Cut, ...]:
    # For each axis, the (rank, ranks, stride) of its cuts, in the order in which they apply.
    orders: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for axis, rank, ranks, stride in reversed(mesh_cuts(name, tensor, coordinate)):
        order = orders[axis]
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
