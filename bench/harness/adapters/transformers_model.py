from pathlib import Path

import torch
from transformers import Qwen3ForCausalLM

import loadstone
import random_qwen3
from harness.adapters import Job
from harness.adapters.torch_tensors import as_bytes as as_bytes


def prepare(job: Job) -> None:
    if "patched_io" in job:
        loadstone.patch_transformers(io=job["patched_io"])
    # The first load imports more of transformers and torch, whatever the model's size.
    from_pretrained({**job, "folder": str(Path(random_qwen3.__file__).with_name("tiny-model"))})


def from_pretrained(job: Job) -> dict[str, torch.Tensor]:
    model = Qwen3ForCausalLM.from_pretrained(job["folder"], dtype=job.get("dtype", "auto"))
    return dict(model.named_parameters())
