from pathlib import Path

import torch
from runai_model_streamer import SafetensorsStreamer

from harness.adapters import Job
from harness.adapters.torch_tensors import as_bytes as as_bytes
from harness.adapters.torch_tensors import wanted_dtype


def load(job: Job) -> dict[str, torch.Tensor]:
    dtype = wanted_dtype(job)
    source = job["input"]  # It may be a URL, whose two slashes a Path would make one.
    files = sorted(Path(source).glob("*.safetensors")) if Path(source).is_dir() else [source]
    with SafetensorsStreamer() as streamer:
        # A tensor that is converted at once can come in a buffer that the streamer reuses.
        streamer.stream_files([str(file) for file in files], owned=dtype is None)
        return {name: tensor.to(dtype) for name, tensor in streamer.get_tensors()}
