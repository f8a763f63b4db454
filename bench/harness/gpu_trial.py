"""The Python contestants of the GPU benchmark, and one timed run of any of them."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

import loadstone
import loadstone.safetensors.torch
from harness.gpu_models import FP8_BLOCK, FP8_SCALES

Tensors = dict[str, torch.Tensor]
Work = Callable[[], Tensors]


@dataclass(frozen=True)
class Job:
    path: Path
    device: str
    dtype: str | None = None

    @property
    def output(self) -> Path:
        return self.path.with_name("saved.safetensors")


# A contestant prepares, which is not timed, and returns the work, which is.
Contestant = Callable[[Job], Work]


def load(job: Job) -> Work:
    return lambda: loadstone.load(job.path, framework="torch", device=job.device, dtype=job.dtype)


def load_again(job: Job) -> Work:
    """The process has pinned its slabs, and torch has the memory in its cache."""
    load(job)()
    return load(job)


def stream(job: Job) -> Work:
    return lambda: dict(loadstone.open(job.path, framework="torch", device=job.device).stream())


def load_into(job: Job) -> Work:
    """Into a model's parameters, which exist already."""
    parameters = {
        info.name: torch.empty(info.shape, dtype=torch.bfloat16, device=job.device)
        for info in loadstone.open(job.path).infos()
    }

    def fill() -> Tensors:
        loadstone.load_into(job.path, parameters)
        return parameters

    return fill


def drop_in(job: Job) -> Work:
    return lambda: loadstone.safetensors.torch.load_file(job.path, job.device)


def decode_on_cpu(job: Job) -> Work:
    def decode() -> Tensors:
        decoded = loadstone.open(job.path, framework="torch", dtype=job.dtype).stream()
        return {name: tensor.to(job.device) for name, tensor in decoded}

    return decode


def _converted(tensors: Tensors, dtype: str) -> Tensors:
    """As torch casts, and as it multiplies FP8 by the scales of its blocks."""
    converted = {}
    for name in [name for name in tensors if not name.endswith(FP8_SCALES)]:
        values = tensors.pop(name)
        if (scales := tensors.get(name + FP8_SCALES)) is not None:
            blocks = values.float().view(len(scales), FP8_BLOCK, -1, FP8_BLOCK)
            values = blocks.mul_(scales[:, None, :, None]).view(values.shape)
        converted[name] = values.to(getattr(torch, dtype))
    return converted


def with_safetensors(job: Job) -> Work:
    def work() -> Tensors:
        tensors = safetensors.torch.load_file(job.path, job.device)
        return tensors if job.dtype is None else _converted(tensors, job.dtype)

    return work


def with_pinned_torch(job: Job) -> Work:
    def moved(tensor: torch.Tensor) -> torch.Tensor:
        staged = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=job.device != "cpu")
        return staged.copy_(tensor).to(job.device, non_blocking=True)

    return lambda: {
        name: moved(tensor) for name, tensor in safetensors.torch.load_file(job.path).items()
    }


def with_fastsafetensors(job: Job) -> Work:
    from fastsafetensors import fastsafe_open

    importlib.import_module("fastsafetensors.frameworks._torch")

    def work() -> Tensors:
        with fastsafe_open(str(job.path), device=job.device, nogds=True) as file:
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}  # Closing frees them.

    return work


def with_instanttensor(job: Job) -> Work:
    safe_open = importlib.import_module("instanttensor").safe_open

    def work() -> Tensors:
        with safe_open(str(job.path), framework="pt", device=torch.device(job.device)) as file:
            return dict(file.tensors())

    return work


def _saving(job: Job, save: Callable[[Tensors], None]) -> Work:
    tensors = load(job)()

    def work() -> Tensors:
        save(tensors)
        return {}

    return work


def save(job: Job) -> Work:
    return _saving(job, lambda tensors: loadstone.save(job.output, tensors, sync=False))


def save_with_safetensors(job: Job) -> Work:
    return _saving(job, lambda tensors: safetensors.torch.save_file(tensors, job.output))


def _fingerprint(tensors: Tensors) -> int:
    """As harness/fingerprint.py defines it, computed where the tensors are."""
    step = 1 << 26
    total = position = 0
    for name in sorted(tensors):
        data = tensors[name].flatten().view(torch.uint8)
        if padding := -len(data) % 8:
            data = torch.nn.functional.pad(data, (0, padding))
        for words in data.view(torch.int64).split(step):
            end = position + len(words)
            odd_numbers = torch.arange(2 * position + 1, 2 * end + 1, 2, device=words.device)
            total += int(odd_numbers.mul_(words).sum())
            position = end
    return total % 2**64


def run(contestant: Contestant, job: Job) -> tuple[float, int]:
    """The seconds that the work took, and the fingerprint of what it loaded or saved."""
    # Starting CUDA and importing modules are no part of a load.
    torch.zeros(1, device=job.device).item()
    loadstone.load({"warm": torch.zeros(1)}, framework="torch")
    job.output.unlink(missing_ok=True)
    work = contestant(job)

    start = time.perf_counter()
    tensors = work()
    if job.device != "cpu":
        torch.cuda.synchronize(job.device)
    seconds = time.perf_counter() - start

    if job.output.exists():
        tensors = safetensors.torch.load_file(job.output, job.device)
        job.output.unlink()
    return seconds, _fingerprint(tensors)
