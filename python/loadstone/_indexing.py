"""Python's indexing, as the library's slices."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from loadstone import _errors

Axis: TypeAlias = tuple[int, int | None, int, bool]
"""Start, stop, step, and whether the axis goes."""


def resolve(index: Any, shape: Sequence[int], name: str) -> tuple[Axis, ...]:
    """One axis for each item of `index`, with an ellipsis spelt out."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise _index_error(name, "an index can have only one ellipsis")
    if len(items) - len(ellipses) > len(shape):
        raise _index_error(name, f"too many indices for shape {list(shape)}")
    if ellipses:
        items[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (len(shape) - len(items) + 1)
    return tuple(_axis(item, length, name) for item, length in zip(items, shape, strict=False))


def _axis(item: Any, length: int, name: str) -> Axis:
    try:
        if not isinstance(item, slice):
            position = operator.index(item)
            if -length <= position < length:
                return position, None, 1, True
            raise _index_error(name, f"index {position} is outside an axis of length {length}")
        if item.step is None or operator.index(item.step) > 0:
            start, stop, step = item.indices(length)
            return start, stop, min(step, length + 1), False
    except TypeError:
        raise _errors.type_error(
            f"tensor {name!r}: an index is an int, a slice of ints or an ellipsis, not {item!r}"
        ) from None
    raise _errors.error(
        "invalid_argument", f"tensor {name!r}: a slice's step must be positive, not {item.step}"
    )


def _index_error(name: str, fault: str) -> _errors.Error:
    return _errors.error("invalid_argument", f"tensor {name!r}: {fault}", IndexError)
