"""What the adapters that deliver torch tensors share."""

import torch

from harness.adapters import Job
from harness.fingerprint import Bytes


def wanted_dtype(job: Job) -> torch.dtype | None:
    return getattr(torch, job["dtype"]) if "dtype" in job else None


def as_bytes(tensor: torch.Tensor) -> Bytes:
    view: Bytes = tensor.detach().reshape(-1).view(torch.uint8).numpy()
    return view
