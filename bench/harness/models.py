"""The files that are timed. Each is made once, and kept in the data folder."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from harness.fingerprint import fingerprint, fingerprint_names
from harness.stored import map_tensors
from random_qwen3 import Sizes, write_config, write_weights

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QWEN3_0_6B = Sizes(
    vocab_size=151_936,
    hidden_size=1024,
    intermediate_size=3072,
    num_hidden_layers=28,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=128,
)


def make_once(path: Path, write: Callable[[Path], None]) -> Path:
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"unfinished-{path.name}")
        write(unfinished)
        os.sync()  # Dirty pages could not be evicted from the page cache.
        unfinished.rename(path)
    return path


@dataclass(frozen=True)
class Model:
    name: str
    write: Callable[[Path], None]

    def file(self, folder: Path) -> Path:
        return make_once(folder / f"{self.name}.safetensors", self.write)


def write_small_tensors(path: Path) -> None:
    values = np.random.default_rng(0).standard_normal((100_000, 8, 8), np.float32)
    names = (f"model.layers.{i // 1000}.experts.{i % 1000}.weight" for i in range(len(values)))
    save_file(dict(zip(names, values, strict=True)), path)


LARGE_TENSORS = Model("qwen3-0.6b-shapes", lambda path: write_weights(path, QWEN3_0_6B))
# About 160 MB, for the rows where a byte takes a hundred times as long.
FEW_LAYERS = Model(
    "qwen3-3-layers",
    lambda path: write_weights(path, replace(QWEN3_0_6B, num_hidden_layers=3, vocab_size=32_000)),
)
SMALL_TENSORS = Model("100k-small-tensors", write_small_tensors)


def pretrained_folder(folder: Path) -> Path:
    """`LARGE_TENSORS` as a model for transformers. It is the same file, through a link."""

    def write(path: Path) -> None:
        path.mkdir(exist_ok=True)
        write_config(path / "config.json", QWEN3_0_6B)
        weights = path / "model.safetensors"
        weights.unlink(missing_ok=True)
        weights.symlink_to(Path("..", LARGE_TENSORS.file(folder).name))

    return make_once(folder / LARGE_TENSORS.name, write)


def tokenized_folder(folder: Path) -> Path:
    """`pretrained_folder` with a real tokenizer, which a converter pads to the model's size."""

    def write(path: Path) -> None:
        from huggingface_hub import hf_hub_download  # type: ignore[import-not-found,unused-ignore]

        shutil.copytree(pretrained_folder(folder), path, symlinks=True, dirs_exist_ok=True)
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(hf_hub_download(CHAT_MODEL, name), path / name)

    return make_once(folder / f"{LARGE_TENSORS.name}-with-tokenizer", write)


@dataclass(frozen=True)
class Expected:
    """What a right result comes to."""

    fingerprint: int
    bytes: int


@cache
def expected_tensors(path: Path, dtype: str | None) -> Expected:
    """Of the stored tensors, or of BF16 ones as ml_dtypes and numpy convert them to `dtype`."""
    stored = [tensor.data for tensor in map_tensors(path).values()]
    size = sum(data.size for data in stored)
    if dtype is None:
        return Expected(fingerprint(stored), size)
    wide = (data.view(ml_dtypes.bfloat16).astype(np.float32) for data in stored)
    converted = (values.astype(dtype, copy=False).view(np.uint8) for values in wide)
    return Expected(fingerprint(converted), size // 2 * np.dtype(dtype).itemsize)


@cache
def expected_names(path: Path) -> Expected:
    return Expected(fingerprint_names(map_tensors(path)), 0)
