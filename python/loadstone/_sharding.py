"""The arguments of `Checkpoint.shard`."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from loadstone import _errors, _info


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of an axis that is shared out by itself, such as the keys of a fused `qkv_proj`."""

    length: int = 0
    """In values. If 0, what the other segments leave of the axis."""
    heads: int = 0
    """Keeps this many equal parts whole. If there are fewer than ranks, their number must divide
    the ranks', and neighbouring ranks get the same part. If 0, any position is a place to cut."""


Segment.__module__ = "loadstone"

Rules: TypeAlias = Mapping[str, int | tuple[int, Sequence[int | Segment]]]
NativeRule: TypeAlias = tuple[str, int, list[tuple[int, int]]]


def integer(what: str, value: Any, bits: int = 32) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise _errors.type_error(f"{what} is an int, not {value!r}") from None
    if number.bit_length() >= bits:
        raise _errors.error("invalid_argument", f"{what} is out of range: {number}")
    return number


def _native_segment(given: Any) -> tuple[int, int]:
    segment = given if isinstance(given, Segment) else Segment(given)
    return integer("a segment's length", segment.length, 64), integer("heads", segment.heads, 64)


def _native_rule(glob: str, how: Any) -> NativeRule:
    match how:
        case (axis, [*segments]):
            pass
        case [*_]:
            raise _errors.type_error(f"a rule is an axis or (axis, [segments]), not {how!r}")
        case _:
            axis, segments = how, []
    return _info.checked_name(glob), integer("an axis", axis), [*map(_native_segment, segments)]


def native_rules(rules: Rules) -> list[NativeRule]:
    if not isinstance(rules, Mapping):
        raise _errors.type_error(f"rules are a mapping from globs to axes, not {rules!r}")
    return [_native_rule(glob, how) for glob, how in rules.items()]
