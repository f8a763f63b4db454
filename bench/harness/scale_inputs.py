"""The ways in which an input grows, and the commands that are timed on each."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
from cli.hostile import makers
from safetensors.numpy import save_file

TENSORS_IN_SHARD = 50
WEIGHTS_IN_SHARD = 288
MEGABYTE = 10**6


@dataclass(frozen=True)
class Growth:
    unit: str
    usual: int
    write: Callable[[Path, int], None]
    commands: list[str]
    bytes_in_unit: int  # Of the memory that a load takes, roughly.
    streams: bool = False  # Then only a load's memory may grow.

    def memory_for(self, size: int) -> int:
        return max(size * self.bytes_in_unit, 1 << 26)


def write_tensors(path: Path, count: int) -> None:
    """Of 64 bytes each. The names are short, so that a million fit the format's header."""
    shapes = {f"layers.{i // 1000}.experts.{i % 1000}.w": [4, 4] for i in range(count)}
    makers.write(path, *makers.zero_tensors(shapes))


def write_megabytes(path: Path, count: int) -> None:
    """Ten tensors of random values."""
    block = np.random.default_rng(0).random(MEGABYTE // 4, np.float32).tobytes()
    shapes = {f"layers.{i}.w": [count, MEGABYTE // 40] for i in range(10)}
    makers.write(path, *makers.zero_tensors(shapes)[:-1], *[block] * count)


def write_experts(path: Path, shards: int) -> None:
    """As DeepSeek-V3 is laid out: 576 tensors to a shard, half FP8 and half their scales."""
    folder = path.with_name("experts")
    weight_map: dict[str, str] = {}
    folder.mkdir()
    for shard in range(shards):
        tensors: dict[str, np.ndarray] = {}
        for i in range(shard * WEIGHTS_IN_SHARD, (shard + 1) * WEIGHTS_IN_SHARD):
            name = f"model.layers.{i // 768}.mlp.experts.{i // 3 % 256}.w{i % 3}.weight"
            tensors[name] = np.ones((8, 8), ml_dtypes.float8_e4m3fn)
            tensors[f"{name}_scale_inv"] = np.ones((2, 2), np.float32)
        file = f"model-{shard + 1:05}-of-{shards:06}.safetensors"
        save_file(tensors, folder / file)
        weight_map |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    scheme = {"quant_method": "fp8", "weight_block_size": [4, 4]}
    (folder / "config.json").write_text(json.dumps({"quantization_config": scheme}))


GROWTHS = {
    "tensors": Growth(
        "tensors",
        100_000,
        write_tensors,
        [
            "inspect source.safetensors",
            "inspect source.safetensors --json",
            "load source.safetensors",
            "convert source.safetensors out/half.safetensors --dtype F16 --rename layers=h",
            "verify source.safetensors",
            "diff source.safetensors source.safetensors",
        ],
        bytes_in_unit=1000,
    ),
    "shards": Growth(
        "shards",
        200,
        lambda path, count: write_tensors(path, count * TENSORS_IN_SHARD),
        [
            f"convert source.safetensors out/shards --max-shard-size {64 * TENSORS_IN_SHARD}",
            "inspect out/shards",
            "load out/shards",
        ],
        bytes_in_unit=1000 * TENSORS_IN_SHARD,
    ),
    "experts": Growth(
        "shards of FP8 experts",
        16,
        write_experts,
        [
            "inspect experts",
            "load experts --dtype BF16",
            "convert experts out/plain --dtype BF16",
            "verify experts",
        ],
        bytes_in_unit=4000 * WEIGHTS_IN_SHARD,
    ),
    # The load comes last and goes around the page cache, which may not hold the file beside it.
    "bytes": Growth(
        "MB",
        1200,
        write_megabytes,
        [
            "inspect source.safetensors",
            "verify source.safetensors",
            "convert source.safetensors out/half.safetensors --dtype F16",
            "load source.safetensors --io direct",
        ],
        bytes_in_unit=MEGABYTE,
        streams=True,
    ),
}
