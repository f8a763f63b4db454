"""A Python contestant's side of the protocol that trial.py describes."""

import importlib
import mmap
import os
import sys
import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeVar

from harness.adapters import Job
from harness.fingerprint import fingerprint, fingerprint_names

Result = TypeVar("Result")


def report_and_wait(message: object) -> None:
    print(message, flush=True)
    input()


def timed(work: Callable[[], Result]) -> Result:
    report_and_wait("ready")
    start = time.perf_counter()
    result = work()
    report_and_wait(time.perf_counter() - start)
    return result


def fingerprint_tensors(adapter: ModuleType, tensors: Mapping[str, Any]) -> int:
    return fingerprint(adapter.as_bytes(tensors[name]) for name in sorted(tensors))


def time_load(adapter: ModuleType, job: Job) -> int:
    return fingerprint_tensors(adapter, timed(lambda: adapter.load(job)))


def touched(adapter: ModuleType, tensors: Mapping[str, Any]) -> Mapping[str, Any]:
    for tensor in tensors.values():
        adapter.as_bytes(tensor)[:: mmap.PAGESIZE].max()
    return tensors


def time_map(adapter: ModuleType, job: Job) -> int:
    return fingerprint_tensors(adapter, timed(lambda: touched(adapter, adapter.map_file(job))))


def time_pretrained(adapter: ModuleType, job: Job) -> int:
    weights = timed(lambda: touched(adapter, adapter.from_pretrained(job)))
    return fingerprint_tensors(adapter, weights)


def time_names(adapter: ModuleType, job: Job) -> int:
    return fingerprint_names(timed(lambda: adapter.names(job)))


def time_save(adapter: ModuleType, job: Job) -> int:
    tensors = adapter.load(job)

    def save() -> None:
        if "sync" in job and hasattr(adapter, "save_durably"):
            adapter.save_durably(tensors, job)
            return
        adapter.save(tensors, job)
        if "sync" in job:
            for path in (job["output"], os.path.dirname(job["output"])):
                descriptor = os.open(path, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)

    timed(save)
    return 0


TASKS = {
    "load": time_load,
    "map": time_map,
    "names": time_names,
    "save": time_save,
    "pretrained": time_pretrained,
}


def main() -> None:
    job = dict(word.split("=", 1) for word in sys.argv[1:])
    adapter = importlib.import_module(f"harness.adapters.{job['adapter']}")
    if hasattr(adapter, "prepare"):
        adapter.prepare(job)
    print(TASKS[job["task"]](adapter, job), flush=True)
    os._exit(0)  # Tearing torch down would take as long as the load.


if __name__ == "__main__":
    main()
