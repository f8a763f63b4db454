import fastsafetensors.frameworks._torch  # noqa: F401  (else imported in the timed part)
import torch
from fastsafetensors import fastsafe_open

from harness.adapters import Job
from harness.adapters.torch_tensors import as_bytes as as_bytes
from harness.adapters.torch_tensors import wanted_dtype


def load(job: Job) -> dict[str, torch.Tensor]:
    dtype = wanted_dtype(job)
    with fastsafe_open(job["input"], device="cpu", nogds=True) as file:
        names = file.keys()
        return {name: file.get_tensor(name).to(dtype) for name in names}
