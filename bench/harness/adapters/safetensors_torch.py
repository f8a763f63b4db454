import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from harness.adapters import Job
from harness.adapters.torch_tensors import as_bytes as as_bytes
from harness.adapters.torch_tensors import wanted_dtype


def load(job: Job) -> dict[str, torch.Tensor]:
    dtype, mapped = wanted_dtype(job), job["backend"] == "mmap"
    if dtype is None:
        tensors = load_file(job["input"], backend=job["backend"])
        return {name: tensor.clone() for name, tensor in tensors.items()} if mapped else tensors
    with safe_open(job["input"], "pt", backend=job["backend"]) as file:
        return {name: file.get_tensor(name).to(dtype) for name in file.offset_keys()}


def map_file(job: Job) -> dict[str, torch.Tensor]:
    return load_file(job["input"])


def save(tensors: dict[str, torch.Tensor], job: Job) -> None:
    save_file(tensors, job["output"])
