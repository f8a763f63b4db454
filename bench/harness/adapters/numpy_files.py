import zipfile  # noqa: F401  (else imported in the timed part)

import numpy as np

from harness.adapters import Job
from harness.adapters.numpy_arrays import Arrays
from harness.adapters.numpy_arrays import as_bytes as as_bytes


def load(job: Job) -> Arrays:
    loaded = np.load(job["input"])
    return {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def save(tensors: Arrays, job: Job) -> None:
    if job["output"].endswith(".npy"):
        np.save(job["output"], tensors["arr_0"])
    else:
        savez = np.savez_compressed if "compress" in job else np.savez
        savez(job["output"], allow_pickle=False, **tensors)
