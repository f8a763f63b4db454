import loadstone._frameworks.numpy  # noqa: F401  (else imported in the timed part)
from harness.adapters import Job
from harness.adapters.numpy_arrays import Arrays
from harness.adapters.numpy_arrays import as_bytes as as_bytes
from loadstone.safetensors import safe_open
from loadstone.safetensors.numpy import load_file, save_file


def load(job: Job) -> Arrays:
    return load_file(job["input"])


def names(job: Job) -> list[str]:
    with safe_open(job["input"], "np") as file:
        return file.keys()


def save(tensors: Arrays, job: Job) -> None:
    save_file(tensors, job["output"])
