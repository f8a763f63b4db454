import numpy as np
import ztensor

from harness.adapters import Job
from harness.adapters.numpy_arrays import Arrays
from harness.adapters.numpy_arrays import as_bytes as as_bytes

# Through the buffer protocol, since numpy's DLPack import has no BF16.
DTYPES = {"bf16": "bfloat16", "f32": "float32"}


def map_file(job: Job) -> Arrays:
    with ztensor.open(job["input"]) as source:
        return {
            tensor.name: np.frombuffer(tensor, DTYPES[tensor.dtype]).reshape(tensor.shape)
            for tensor in source.values()
        }


def load(job: Job) -> Arrays:
    views = map_file(job)
    return {name: view.astype(job.get("dtype", view.dtype)) for name, view in views.items()}


def names(job: Job) -> list[str]:
    return list(ztensor.index(job["input"]))
