"""What `convert`, `verify` and `diff` give."""

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadstone import _notebook
from loadstone._info import TensorInfo


@dataclass(frozen=True, slots=True)
class QuantizationReport:
    """What quantising made of a model."""

    __module__ = "loadstone"

    @dataclass(frozen=True, slots=True)
    class Share:
        """How much of the model is in one dtype, or in `mlx-4` or the like."""

        type: str
        tensor_count: int
        weight_count: int

    @dataclass(frozen=True, slots=True)
    class Fallback:
        """A matrix whose rows do not divide into the blocks of the dtype that it was to have."""

        name: str
        wanted: str
        dtype: str
        row_length: int

    @dataclass(frozen=True, slots=True)
    class Loss:
        """A matrix's error in a sample of its rows, weighted by its importance if it has any."""

        name: str
        dtype: str
        relative_error: float

    bits_per_weight: float
    """Over all the tensors, with their scales."""
    types: tuple[Share, ...]
    """The type with the most weights comes first."""
    fallbacks: tuple[Fallback, ...]
    losses: tuple[Loss, ...]
    """Of each matrix that was encoded for GGUF, the greatest error first. None in a dry run."""


@dataclass(frozen=True, slots=True)
class ConvertResult:
    """What `convert` wrote, or would write in a dry run."""

    __module__ = "loadstone"

    files: tuple[Path, ...]
    tensors: tuple[TensorInfo, ...]
    """What those files hold. Their `source` and `offset` are `None`."""
    note: str | None
    """Why the result may not be what was expected. It is also issued as a warning."""
    deleted: tuple[Path, ...] = ()
    """The rest of a set that was replaced."""
    quantization: QuantizationReport | None = None
    """Only with `quantize` or `size`."""
    source_bytes: int = 0
    """Of all the source's tensors."""


@dataclass(frozen=True, slots=True)
class NonFinite:
    """How many of one tensor's values are NaN, and how many are infinite."""

    __module__ = "loadstone"

    name: str
    nan: int
    inf: int


@dataclass(frozen=True, slots=True)
class VerifyResult:
    """What `verify` found. The four numbers are totals over the checkpoint."""

    __module__ = "loadstone"

    ok: bool
    """Whether `problems` is empty. NaN and Inf are legal values."""
    problems: tuple[str, ...]
    non_finite: tuple[NonFinite, ...]
    """The tensors that hold any NaN or Inf."""
    nan: int
    inf: int
    tensor_count: int
    bytes: int


class DiffOutcome(enum.StrEnum):
    """How the two sides of a `diff` compare under one name. Each member equals its text."""

    __module__ = "loadstone"

    EQUAL = "equal"
    ONLY_IN_A = "only_in_a"
    ONLY_IN_B = "only_in_b"
    SHAPES_DIFFER = "shapes_differ"
    DTYPES_DIFFER = "dtypes_differ"
    VALUES_DIFFER = "values_differ"
    NOT_COMPARED = "not_compared"


@dataclass(frozen=True, slots=True)
class TensorDiff:
    """What the two sides of a `diff` hold under one name."""

    __module__ = "loadstone"

    name: str
    outcome: DiffOutcome
    a: TensorInfo | None
    """`None` if this side lacks the name. Its `source` and `offset` are `None`."""
    b: TensorInfo | None
    compared: int
    """How many pairs of values were compared."""
    different: int
    """How many of those are beyond the tolerance."""
    first_index: tuple[int, ...] | None
    """Of the first different value in row-major order, if there is one."""
    max_absolute: float
    """The greatest `abs(a - b)`, within the tolerance or not. An unmatched NaN makes it `inf`."""
    max_relative: float
    """The greatest `abs(a - b) / abs(b)`."""
    reason: str | None
    """Why the outcome is `NOT_COMPARED`."""
    relative_error: float | None
    """The norm of `b - a` over the norm of `a`, if the values were compared. It may be `inf`."""
    cosine: float | None
    """`None` too if a side has no direction, as zeros have none."""
    role: str
    """Such as `q_proj`, for a known family. Otherwise it is the module's name within its layer."""
    layer: int | None


@dataclass(frozen=True, slots=True)
class DiffSum:
    """The figures of several floating-point tensors, taken as one long vector on each side."""

    __module__ = "loadstone"

    layer_list: str | None
    """What names have before a layer's number, such as `model.layers`."""
    layer: int | None
    role: str | None
    tensor_count: int
    relative_error: float
    cosine: float | None


@dataclass(frozen=True, slots=True)
class MetadataDiff:
    """A metadata key whose values differ. The value is `None` on a side that lacks the key."""

    __module__ = "loadstone"

    key: str
    a: Any
    b: Any


@dataclass(frozen=True, slots=True, repr=False)
class DiffResult:
    """What `diff` found. A notebook shows it as tables."""

    __module__ = "loadstone"

    equal: bool
    """Whether every tensor's outcome is `EQUAL`. Metadata does not count."""
    tensors: tuple[TensorDiff, ...]
    """A row for each name that either side has."""
    metadata: tuple[MetadataDiff, ...]
    """Sorted by key."""
    total: DiffSum
    changed: DiffSum
    """Of those among them whose error is not 0."""
    layers: tuple[DiffSum, ...]
    roles: tuple[DiffSum, ...]
    layer_roles: tuple[DiffSum, ...]
    """Each role in each layer, role by role."""
    note: str | None
    """Why `as_model` would compare the two better, if it would."""

    def __repr__(self) -> str:
        return f"<loadstone.DiffResult: {_notebook.verdict(self)}>"

    def _repr_html_(self) -> str:
        return _notebook.diff_html(self)
