import torch
import torch.utils.serialization  # (else imported in the timed part)

from harness.adapters import Job
from harness.adapters.torch_tensors import as_bytes as as_bytes


def load(job: Job) -> dict[str, torch.Tensor]:
    tensors: dict[str, torch.Tensor] = torch.load(job["input"], weights_only=True)
    return tensors
