from pathlib import Path

import torch
from safetensors.torch import load_file
from tensorizer import TensorDeserializer, TensorSerializer

from harness.adapters import Job
from harness.adapters.torch_tensors import as_bytes as as_bytes
from harness.adapters.torch_tensors import wanted_dtype


def load(job: Job) -> dict[str, torch.Tensor]:
    with TensorDeserializer(job["input"], device="cpu", dtype=wanted_dtype(job)) as file:
        return dict(file)


def write_own_format(source: Path, path: Path) -> None:
    serializer = TensorSerializer(path)
    serializer.write_state_dict(load_file(source))
    serializer.close()
