"""The workloads."""

from dataclasses import dataclass
from typing import Literal

from harness.formats import DEFLATED_NPZ, GGUF, NPY, NPZ, PYTORCH, Format
from harness.models import FEW_LAYERS, LARGE_TENSORS, SMALL_TENSORS, Model

Task = Literal["load", "map", "names", "save", "pretrained"]

# A time within this factor of the floor's meets any target.
NEAR_FLOOR = 1.15


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    task: Task
    # Times the fastest peer's speed.
    target: float | None = None
    model: Model = LARGE_TENSORS
    # What to convert to, as numpy spells it.
    dtype: str | None = None
    # "second" is whatever the same contestant's cold load left in the page cache.
    cache: Literal["warm", "cold", "second"] = "warm"
    sync: bool = False
    # Of the file that is loaded, and of the one that is saved, unless that is safetensors.
    format: Format | None = None


ROWS = [
    Row("cached", "Cached file into memory of its own", "load", 2.2),
    Row("f32", "Cached, BF16 to F32", "load", 2.7, dtype="float32"),
    Row("f16", "Cached, BF16 to F16", "load", 4, dtype="float16"),
    Row("uncached", "File not in the page cache", "load", 1.3, cache="cold"),
    Row("second", "A second load, right after an uncached one", "load", cache="second"),
    Row("mapped", "Mapped, every page touched", "map", 1),
    Row("names", "Names of 100,000 tensors", "names", 2.5, model=SMALL_TENSORS),
    Row("small", "100,000 small tensors", "load", 2.5, model=SMALL_TENSORS),
    Row("save", "Save, no sync", "save", 1),
    Row("durable", "Save, durable", "save", 1.1, sync=True),
    Row("pretrained", "`from_pretrained`, as stored, every weight touched", "pretrained"),
    Row("pretrained-f32", "`from_pretrained`, BF16 to F32", "pretrained", dtype="float32"),
    Row("pt", "Cached `.pt` into memory of its own", "load", 4, format=PYTORCH),
    Row("npy", "npy, load", "load", 1, format=NPY),
    Row("npy-save", "npy, save", "save", 1, format=NPY),
    Row("npz", "Stored npz, load", "load", 1, format=NPZ),
    Row("npz-save", "Stored npz, save", "save", 1, format=NPZ),
    Row("deflated", "Deflated npz, load", "load", 1, FEW_LAYERS, format=DEFLATED_NPZ),
    Row("deflated-save", "Deflated npz, save", "save", 1, FEW_LAYERS, format=DEFLATED_NPZ),
    Row("gguf", "Opening a GGUF with 150,000 tokens", "names", 1, FEW_LAYERS, format=GGUF),
]
