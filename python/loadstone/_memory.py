from dataclasses import dataclass

from loadstone import _native


@dataclass(frozen=True, slots=True)
class MemoryStats:
    """Bytes of the tensors that Loadstone made, in the whole process."""

    __module__ = "loadstone"

    active: int
    """In memory of their own."""
    mapped: int
    """Mapped from files."""
    peak: int
    """The most that `active` has been since `reset_peak`."""


def memory() -> MemoryStats:
    """Counts the bytes of the tensors that are alive now."""
    return MemoryStats(*_native.memory())


def reset_peak() -> None:
    """Lowers `memory().peak` to `memory().active`."""
    _native.reset_peak()
