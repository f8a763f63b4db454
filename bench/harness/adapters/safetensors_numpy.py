from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness.adapters import Job
from harness.adapters.numpy_arrays import Arrays
from harness.adapters.numpy_arrays import as_bytes as as_bytes


def load(job: Job) -> Arrays:
    if "dtype" not in job:
        return load_file(job["input"], backend=job["backend"])
    with safe_open(job["input"], "np", backend=job["backend"]) as file:
        return {name: file.get_tensor(name).astype(job["dtype"]) for name in file.offset_keys()}


def names(job: Job) -> list[str]:
    with safe_open(job["input"], "np", backend=job["backend"]) as file:
        return list(file.keys())


def save(tensors: Arrays, job: Job) -> None:
    save_file(tensors, job["output"])
