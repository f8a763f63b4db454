import mlx.core as mx
import numpy as np

from harness.adapters import Job
from harness.fingerprint import Bytes


def load(job: Job) -> dict[str, mx.array]:
    arrays: dict[str, mx.array] = mx.load(job["input"])
    if "dtype" in job:
        dtype = getattr(mx, job["dtype"])
        arrays = {name: array.astype(dtype) for name, array in arrays.items()}
    mx.eval(arrays)
    return arrays


def names(job: Job) -> list[str]:
    return list(mx.load(job["input"]))


def save(tensors: dict[str, mx.array], job: Job) -> None:
    mx.save_safetensors(job["output"], tensors)


def as_bytes(array: mx.array) -> Bytes:
    return np.frombuffer(array, np.uint8)
