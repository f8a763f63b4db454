"""One timed load, in a process of its own: `remote_trial ADAPTER URL FILE` prints JSON."""

import importlib
import json
import sys
import time
from pathlib import Path

from harness.fingerprint import fingerprint
from harness.stored import map_tensors


def main() -> None:
    name, url, file = sys.argv[1:]
    adapter = importlib.import_module(f"harness.adapters.{name}")
    if name == "runai_torch":  # Else imported in the timed part.
        importlib.import_module("runai_model_streamer_s3.files.files")
    start, start_cpu = time.perf_counter(), time.process_time()
    tensors = adapter.load({"input": url, "framework": "torch"})
    seconds, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    found = fingerprint(adapter.as_bytes(tensors[key]) for key in map_tensors(Path(file)))
    print(json.dumps({"seconds": seconds, "cpu": cpu, "fingerprint": found}))


if __name__ == "__main__":
    main()
