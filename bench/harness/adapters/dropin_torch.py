import ml_dtypes  # noqa: F401  (else imported in the timed part)
import torch

import loadstone._frameworks.torch  # noqa: F401  (else imported in the timed part)
from harness.adapters import Job
from harness.adapters.torch_tensors import as_bytes as as_bytes
from loadstone.safetensors.torch import load_file, save_file


def load(job: Job) -> dict[str, torch.Tensor]:
    return load_file(job["input"], backend="pread")


def map_file(job: Job) -> dict[str, torch.Tensor]:
    return load_file(job["input"])


def save(tensors: dict[str, torch.Tensor], job: Job) -> None:
    save_file(tensors, job["output"])
