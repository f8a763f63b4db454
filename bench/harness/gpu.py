"""Times loading cached files onto one GPU, and saving from it, beside the peers and the floors.

The floors move a file's stored bytes: over the link from pinned memory, and out of the page cache.
The target is 90% of the slower floor's rate.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import ParamSpec, TypeVar

from harness import gpu_models, gpu_trial
from harness.gpu_trial import Contestant, Job
from harness.markdown import table

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_FLOORS = {"Floor: the link": "link", "Floor: the page cache": "page-cache"}
_OPTIONAL = ("fastsafetensors", "InstantTensor")
_LOADERS: dict[str, Contestant | str] = {"Loadstone, C++": "load", "Loadstone": gpu_trial.load}
_SAFETENSORS: dict[str, Contestant | str] = {"safetensors": gpu_trial.with_safetensors}


@dataclass(frozen=True)
class Row:
    title: str
    file: str
    contestants: dict[str, Contestant | str]
    """A text names a task of the program bench_gpu."""
    dtype: str | None = None
    floors: dict[str, str] = field(default_factory=_FLOORS.copy)


ROWS = {
    "dense": Row(
        "BF16 as stored",
        gpu_models.DENSE,
        {
            **_LOADERS,
            "Loadstone, second load": gpu_trial.load_again,
            "Loadstone, stream": gpu_trial.stream,
            "Loadstone, load_into": gpu_trial.load_into,
            "Loadstone, drop-in": gpu_trial.drop_in,
            **_SAFETENSORS,
            "torch, pinned": gpu_trial.with_pinned_torch,
            "fastsafetensors": gpu_trial.with_fastsafetensors,
            "InstantTensor": gpu_trial.with_instanttensor,
        },
    ),
    "experts": Row("Experts of 3 MiB", gpu_models.EXPERTS, _LOADERS | _SAFETENSORS),
    "f32": Row("BF16 to F32", gpu_models.DENSE, _LOADERS | _SAFETENSORS, "float32"),
    "fp8": Row("Scaled FP8 to BF16", gpu_models.FP8, _LOADERS | _SAFETENSORS, "bfloat16"),
    "q4_k": Row(
        "Q4_K to F16",
        gpu_models.Q4_K,
        _LOADERS | {"Decoded on the CPU, moved by torch": gpu_trial.decode_on_cpu},
        "float16",
    ),
    "save": Row(
        "Save, no sync",
        gpu_models.FP8,
        {"Loadstone": gpu_trial.save, "safetensors": gpu_trial.save_with_safetensors},
        floors={},
    ),
}


def in_new_process(
    function: Callable[_Arguments, _Result],
    *arguments: _Arguments.args,
    **keywords: _Arguments.kwargs,
) -> _Result:
    """The process is forked from one that has imported torch and has never started CUDA."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["harness.gpu_trial"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments, **keywords).result()


def run_trial(contestant: Contestant | str, job: Job, program: Path) -> tuple[float, int]:
    if not isinstance(contestant, str):
        return in_new_process(gpu_trial.run, contestant, job)
    # With torch on the cpu, the program still runs its CUDA code, against a stand-in driver.
    device = "cuda:0" if job.device == "cpu" else job.device
    words = [f"task={contestant}", f"input={job.path}", f"device={device}"]
    words += [f"dtype={job.dtype}"] if job.dtype else []
    lines = subprocess.check_output([program, *words], input="\n\n", text=True).split()
    return float(lines[1]), int(lines[2])


def measure(
    contestants: dict[str, Contestant | str], job: Job, program: Path, runs: int, deadline: float
) -> dict[str, list[float]]:
    """The contestants take turns. No round but the first begins after the deadline."""
    times: dict[str, list[float]] = defaultdict(list)
    left_out = set()
    for _ in range(runs):
        fingerprints = {}
        for name in [name for name in contestants if name not in left_out]:
            try:
                seconds, fingerprints[name] = run_trial(contestants[name], job, program)
            except Exception as error:
                if name not in _OPTIONAL:
                    raise
                print(f"{name} is left out: {error!r}", file=sys.stderr)
                left_out.add(name)
            else:
                times[name].append(seconds)
        if len({value for name, value in fingerprints.items() if name not in _FLOORS}) > 1:
            sys.exit(f"the contestants' values differ: {fingerprints}")
        if time.monotonic() > deadline:
            break
    return times


def report(title: str, size: int, times: dict[str, list[float]]) -> str:
    medians = {name: statistics.median(each) for name, each in times.items()}
    floor = max((medians[name] for name in _FLOORS if name in medians), default=None)
    lines = [
        [
            name,
            f"{size / medians[name] / 1e9:.1f}",
            f"{floor / medians[name]:.0%}" if floor else "",
            f"{medians[name]:.3f} ({min(each):.3f} to {max(each):.3f})",
            str(len(each)),
        ]
        for name, each in times.items()
    ]
    return table([f"{title}, {size / 1e9:.1f} GB", "GB/s", "Of floor", "Seconds", "Runs"], lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="where the files are made")
    parser.add_argument("--program", type=Path, required=True, help="the path of bench_gpu")
    parser.add_argument("--file", type=Path, help="time the dense row alone, on this BF16 file")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=360, help="take fewer runs to end by then")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of contestants' names")
    parser.add_argument("--small", action="store_true", help="files that are too small to time")
    parser.add_argument("--json", type=Path, help="write each run's seconds here")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    end = time.monotonic() + arguments.seconds
    sizes = gpu_models.small if arguments.small else gpu_models.full_size
    models = sizes(arguments.data, arguments.device)
    rows = [ROWS[name] for name in (["dense"] if arguments.file else arguments.rows)]
    paths = [arguments.file or in_new_process(models.file, row.file) for row in rows]

    results = {}
    trials_left = sum(len(row.floors | row.contestants) for row in rows)
    for row, path in zip(rows, paths, strict=True):
        settle_in_cache(path)
        entered = row.floors | row.contestants
        deadline = time.monotonic() + (end - time.monotonic()) * len(entered) / trials_left
        trials_left -= len(entered)
        chosen = {k: v for k, v in entered.items() if k.startswith(tuple(arguments.only))}
        job = Job(path, arguments.device, row.dtype)
        results[row.title] = measure(chosen, job, arguments.program, arguments.runs, deadline)
        print(report(row.title, path.stat().st_size, results[row.title]), end="\n\n", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=2))


def settle_in_cache(path: Path) -> None:
    """Leaves the file in the page cache, with no write of it still to come."""
    with path.open("rb", buffering=0) as file:
        os.fsync(file.fileno())
        buffer = bytearray(1 << 24)
        while file.readinto(buffer):
            pass


if __name__ == "__main__":
    main()
