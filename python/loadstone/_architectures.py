"""The families of models that the library knows."""

from dataclasses import dataclass

from loadstone import _native


@dataclass(frozen=True, slots=True)
class Architecture:
    """A family of models, and what can be done with it beyond what every family allows."""

    __module__ = "loadstone"

    name: str
    """What `convert` takes as its `architecture`."""
    title: str
    kind: str
    """`dense`, `experts`, `hybrid`, `embedding` or `vision`."""
    model_types: tuple[str, ...]
    """The values of `model_type` in its `config.json`."""
    gguf: str
    """Its `general.architecture` in llama.cpp."""
    has_mmproj: bool
    """Whether `convert` can write its vision tower to `mmproj`."""
    loads_as_decoder: bool
    """Whether C++'s `load_decoder` takes it."""
    tensor_parallel: bool
    """Whether it has built-in rules for tensor parallelism."""


def architectures() -> list[Architecture]:
    """The families that `loadstone architectures` lists, sorted by name.

    Every family converts to and from GGUF, binds by role, takes a LoRA adapter and can be
    quantised.
    """
    return [Architecture(*fields) for fields in _native.architectures()]
