"""The files that the GPU benchmark loads. Their values are drawn on the device, which is quick."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import save_file

import loadstone
from harness.models import QWEN3_0_6B
from random_qwen3 import tensor_shapes

Shapes = dict[str, tuple[int, ...]]

FP8_BLOCK = 128
FP8_SCALES = "_scale_inv"


@dataclass(frozen=True)
class Models:
    """The shapes of the files, which are kept in `folder`."""

    folder: Path
    device: str
    dense: Shapes
    experts: Shapes

    def file(self, name: str) -> Path:
        """Makes the file at the first call."""
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_name(f"unfinished-{name}")
            _WRITERS[name](self, unfinished)
            unfinished.rename(path)
        return path

    def drawn(self, shapes: Shapes, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        random = torch.Generator(self.device).manual_seed(0)
        return {
            name: torch.randn(shape, generator=random, device=self.device).to(dtype)
            for name, shape in shapes.items()
        }


def _experts(count: int) -> Shapes:
    """Each is 3 MiB in BF16, as Qwen3-30B-A3B's are."""
    return {f"model.layers.{i // 128}.experts.{i % 128}.weight": (768, 2048) for i in range(count)}


def full_size(folder: Path, device: str) -> Models:
    """Half of Qwen3-8B's layers, 7.4 GB, so that the fastest loaders take a tenth of a second."""
    sizes = replace(
        QWEN3_0_6B,
        hidden_size=4096,
        intermediate_size=12288,
        num_attention_heads=32,
        num_hidden_layers=16,
    )
    return Models(folder / "gpu", device, tensor_shapes(sizes), _experts(2048))


def small(folder: Path, device: str) -> Models:
    """Enough to show that the benchmark runs, and too little to time."""
    sizes = replace(QWEN3_0_6B, vocab_size=1024, num_hidden_layers=1)
    return Models(folder / "gpu-small", device, tensor_shapes(sizes), _experts(8))


def _write_dense(models: Models, path: Path) -> None:
    save_file(models.drawn(models.dense, torch.bfloat16), path)


def _write_experts(models: Models, path: Path) -> None:
    save_file(models.drawn(models.experts, torch.bfloat16), path)


def _write_fp8(models: Models, path: Path) -> None:
    """The dense model's matrices, with a scale for each block as in DeepSeek-V3."""
    matrices: Shapes = {name: shape for name, shape in models.dense.items() if len(shape) == 2}
    blocks = {
        name + FP8_SCALES: tuple(length // FP8_BLOCK for length in shape)
        for name, shape in matrices.items()
    }
    tensors = models.drawn(matrices, torch.float8_e4m3fn) | models.drawn(blocks, torch.float32)
    save_file(tensors, path)


def _write_q4_k(models: Models, path: Path) -> None:
    loadstone.save(path, loadstone.open(models.file(DENSE)).quantize("Q4_K"), sync=False)


DENSE, EXPERTS, FP8, Q4_K = (
    "bf16.safetensors",
    "experts.safetensors",
    "fp8.safetensors",
    "q4_k.gguf",
)
_WRITERS: dict[str, Callable[[Models, Path], None]] = {
    DENSE: _write_dense,
    EXPERTS: _write_experts,
    FP8: _write_fp8,
    Q4_K: _write_q4_k,
}
