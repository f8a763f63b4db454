from collections.abc import Mapping, Sequence
from typing import Any

from loadstone import _dtypes, _errors, _frameworks, _load, _native, _recipe
from loadstone._checkpoint import Checkpoint


def average(
    sources: Sequence["_load.Source"],
    weights: Sequence[float] | None = None,
    *,
    dtype: Any = None,
    framework: str | None = None,
    limits: Mapping[str, int | str] | None = None,
) -> Checkpoint:
    """A lazy view of the weighted sum of checkpoints, worked out in float32 and rounded once.

    It has the names, the metadata and the side files of the first. Quantised weights are decoded.
    Tensors that are no floats are the first's, with a warning if the others' differ.

    Args:
        sources: Each is anything that `open` takes, or a `Checkpoint`.
        weights: One for each source; they may be negative. By default, the mean.
        dtype: What the sums are rounded to. By default, each tensor's dtype in the first source.
        framework, limits: As for `open`. A `Checkpoint` that comes first gives the defaults.
    """
    if not isinstance(sources, list | tuple):
        raise _errors.type_error(f"sources are a list, not {type(sources).__name__}")
    if weights is not None and len(weights) == 0:
        raise _errors.error("invalid_argument", "weights is empty; give None for the mean")
    terms = [
        each if isinstance(each, Checkpoint) else _load.open(each, limits=limits)
        for each in sources
    ]
    summing = _recipe.Average(
        tuple(map(float, () if weights is None else weights)),
        None if dtype is None else _dtypes.name_of(dtype),
    )
    earlier = {warning for term in terms for warning in term._handle.warnings()}
    result = _native.average([term._handle for term in terms], *summing)
    for warning in result.warnings():
        if warning not in earlier:
            _errors.warn_from_native(*warning)
    opening = _recipe.Opening(tuple(term._recipe for term in terms), "", {}, summing)
    framework = framework or terms[0]._framework
    _frameworks.named(framework)
    return Checkpoint(result, framework, terms[0]._options, _recipe.Recipe(opening))
