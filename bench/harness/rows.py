"""The workloads, and their targets."""

from dataclasses import dataclass
from typing import Literal

from harness.formats import DEFLATED_NPZ, GGUF, NPY, NPZ, PYTORCH, SHARDS, Format
from harness.models import FEW_LAYERS, LARGE_TENSORS, SMALL_TENSORS, Model

Task = Literal["load", "map", "names", "save", "pretrained", "quantize"]


@dataclass(frozen=True)
class Target:
    """Each bound that is given must hold."""

    # At least this many times the fastest peer's speed.
    speed: float | None = None
    # At most this many times the floor's time.
    floor: float | None = None

    def __str__(self) -> str:
        bounds = [
            self.floor and f"floor + {self.floor - 1:.0%}",
            self.speed and f"{self.speed:g} x peer",
        ]
        return ", ".join(bound for bound in bounds if bound)


AT_FLOOR = Target(floor=1.05)
AS_FAST = Target(speed=1)
COLD = Target(speed=1, floor=1.1)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    task: Task
    target: Target | None = None
    model: Model = LARGE_TENSORS
    # What to convert to, as numpy spells it.
    dtype: str | None = None
    # "second" is whatever the same contestant's cold load left in the page cache.
    cache: Literal["warm", "cold", "second"] = "warm"
    sync: bool = False
    # Of the file that is loaded, and of the one that is saved, unless that is safetensors.
    format: Format | None = None


ROWS = [
    Row("uncached", "Load from a cold disk", "load", COLD, cache="cold"),
    Row("uncached-f32", "Cold, BF16 to F32", "load", COLD, dtype="float32", cache="cold"),
    Row("uncached-shards", "Cold, from 160 shards", "load", COLD, cache="cold", format=SHARDS),
    Row("second", "A second load, right after a cold one", "load", cache="second"),
    Row("cached", "Load from the page cache", "load", AT_FLOOR),
    Row("f32", "Cached, BF16 to F32", "load", AT_FLOOR, dtype="float32"),
    Row("f16", "Cached, BF16 to F16", "load", Target(floor=1.15), dtype="float16"),
    Row("pt", "Cached, from a `.pt`", "load", AT_FLOOR, format=PYTORCH),
    Row("mapped", "Mapped, every page touched", "map", AS_FAST),
    Row("names", "Names of 100,000 tensors", "names", Target(speed=5), SMALL_TENSORS),
    Row("small", "100,000 small tensors", "load", Target(speed=4), SMALL_TENSORS),
    Row("save", "Save, no sync", "save", AT_FLOOR),
    Row("durable", "Save, durable", "save", AT_FLOOR, sync=True),
    Row("quantize", "Folder to a Q4_K_M GGUF", "quantize", Target(speed=25)),
    Row("pretrained", "`from_pretrained`, as stored, every weight touched", "pretrained"),
    Row("pretrained-f32", "`from_pretrained`, BF16 to F32", "pretrained", dtype="float32"),
    Row("npy", "npy, load", "load", AS_FAST, format=NPY),
    Row("npy-save", "npy, save", "save", AS_FAST, format=NPY),
    Row("npz", "Stored npz, load", "load", AS_FAST, format=NPZ),
    Row("npz-save", "Stored npz, save", "save", AS_FAST, format=NPZ),
    Row("deflated", "Deflated npz, load", "load", AS_FAST, FEW_LAYERS, format=DEFLATED_NPZ),
    Row("deflated-save", "Deflated npz, save", "save", AS_FAST, FEW_LAYERS, format=DEFLATED_NPZ),
    Row("gguf", "Opening a GGUF with 150,000 tokens", "names", AS_FAST, FEW_LAYERS, format=GGUF),
]
