"""What the adapters of Loadstone's own Python API share."""

from typing import Any

import ml_dtypes  # noqa: F401  (else imported in the timed part)

import loadstone
from harness.adapters import Job


def load(job: Job) -> dict[str, Any]:
    loaded = loadstone.load(job["input"], framework=job["framework"], dtype=job.get("dtype"))
    return loaded if isinstance(loaded, dict) else {"arr_0": loaded}


def map_file(job: Job) -> Any:
    return loadstone.load(job["input"], framework=job["framework"], io="map")


def names(job: Job) -> list[str]:
    with loadstone.open(job["input"], framework=job["framework"]) as checkpoint:
        return list(checkpoint)


def save(tensors: dict[str, Any], job: Job) -> None:
    loadstone.save(job["output"], tensors, sync=False, compress="compress" in job)


def save_durably(tensors: dict[str, Any], job: Job) -> None:
    loadstone.save(job["output"], tensors)
