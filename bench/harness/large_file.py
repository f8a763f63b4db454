"""Runs the program on large files of random F32 values, most of each in one tensor.

A safetensors file goes through every command. A PyTorch file, whose large tensor is transposed, and
an npz go to safetensors and back.

Checks each result with hashlib, numpy and torch, and each command's peak resident size against its
bound. Exits with 1 if any check fails.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from harness.large_archives import ROWS_AT_ONCE, Contents, read_archive, write_archive
from harness.markdown import mebibytes, table
from harness.stored import map_tensors

STREAMING_BOUND = 256 << 20
LOAD_BOUND = 64 << 20  # Above the output.
COLUMNS = 5000
ROW_BYTES = 4 * COLUMNS


def write_source(path: Path, size: int) -> tuple[Contents, Contents]:
    """Returns what the file holds, and what it should hold as F16."""
    small = size // 60 // ROW_BYTES
    rows = {f"small.{index}": small for index in range(10)}
    rows["large"] = 50 * small
    header, offset = {}, 0
    for name, count in rows.items():
        offsets = [offset, offset := offset + count * ROW_BYTES]
        header[name] = {"dtype": "F32", "shape": [count, COLUMNS], "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    random = np.random.default_rng(0)
    stored: Contents = {}
    halved: Contents = {}
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, count in rows.items():
            as_f32, as_f16 = hashlib.sha256(), hashlib.sha256()
            for start in range(0, count, ROWS_AT_ONCE):
                values = random.random(min(ROWS_AT_ONCE, count - start) * COLUMNS, np.float32) - 0.5
                file.write(values.data)
                as_f32.update(values.data)
                as_f16.update(values.astype(np.float16).data)
            stored[name] = ("F32", [count, COLUMNS], as_f32.hexdigest())
            halved[name] = ("F16", [count, COLUMNS], as_f16.hexdigest())
    return stored, halved


def read_contents(path: Path) -> Contents:
    return {
        name: (tensor.dtype, tensor.shape, hashlib.sha256(tensor.data.data).hexdigest())
        for name, tensor in map_tensors(path).items()
    }


def listed_contents(inspect_json: str) -> Contents:
    tensors = json.loads(inspect_json)["tensors"]
    return {each["name"]: (each["dtype"], each["shape"], each["sha256"]) for each in tensors}


def change_last_value(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(-4, 2)
        file.write(np.float32(7).tobytes())


@dataclass(frozen=True)
class Outcome:
    command: str
    right: bool
    seconds: float
    peak_bytes: int
    output_bytes: int

    @property
    def bound(self) -> int:
        return LOAD_BOUND if self.output_bytes else STREAMING_BOUND

    @property
    def within_bound(self) -> bool:
        return self.peak_bytes - self.output_bytes <= self.bound

    def cells(self) -> list[str]:
        return [
            f"`{self.command}`",
            "right" if self.right else "**wrong**",
            f"{self.seconds:.1f}",
            mebibytes(self.peak_bytes),
            mebibytes(self.peak_bytes - self.output_bytes) if self.output_bytes else "",
            f"{'output + ' if self.output_bytes else ''}{mebibytes(self.bound)}",
            "yes" if self.within_bound else "**no**",
        ]


@dataclass
class Runner:
    """Runs the program in a folder, and keeps the outcomes."""

    program: Path
    folder: Path
    outcomes: list[Outcome] = field(default_factory=list)

    def run(
        self,
        command: str,
        check: Callable[[str], bool] | None = None,
        status: int = 0,
        output_bytes: int = 0,
    ) -> None:
        print(f"loadstone {command}", file=sys.stderr)
        # Through GNU time: a direct child would inherit this process's own peak.
        timer = ["time", "--quiet", "--format=%e %M", "--output=usage"]
        words = [*timer, str(self.program), *command.split()]
        done = subprocess.run(
            words, cwd=self.folder, stdout=subprocess.PIPE, text=True, check=False
        )
        seconds, peak_kib = (self.folder / "usage").read_text().split()
        right = done.returncode == status and (check is None or check(done.stdout))
        self.outcomes.append(
            Outcome(command, right, float(seconds), int(peak_kib) << 10, output_bytes)
        )


def check_safetensors(runner: Runner, size: int) -> None:
    run, folder = runner.run, runner.folder
    source, copy, half = "source.safetensors", "copy.safetensors", "half.safetensors"
    print(f"Making {folder / source}", file=sys.stderr)
    stored, halved = write_source(folder / source, size)
    tensor_bytes = sum(shape[0] * ROW_BYTES for _, shape, _ in stored.values())

    run(f"convert {source} {half} --dtype F16", lambda _: read_contents(folder / half) == halved)
    run(f"convert {source} {copy}", lambda _: read_contents(folder / copy) == stored)
    run(f"verify {source}")
    run(f"inspect {source} --hash --json", lambda output: listed_contents(output) == stored)
    run(f"diff {source} {copy}")
    if (folder / copy).exists():
        changed = (folder / copy).rename(folder / "changed.safetensors")
        change_last_value(changed)
        run(f"diff {source} {changed.name}", status=1)
    run(f"load {source} --io read", output_bytes=tensor_bytes)
    run(f"load {source} --io read --dtype F16", output_bytes=tensor_bytes // 2)


def check_round_trip(suffix: str, runner: Runner, size: int) -> None:
    run, folder = runner.run, runner.folder
    source, middle, back = f"source{suffix}", "middle.safetensors", f"back{suffix}"
    print(f"Making {folder / source}", file=sys.stderr)
    stored = write_archive(folder / source, size)

    run(f"convert {source} {middle}", lambda _: read_contents(folder / middle) == stored)
    run(f"convert {middle} {back}", lambda _: read_archive(folder / back) == stored)
    run(f"diff {source} {middle}")
    run(f"diff {source} {back}")


# For each format: the checks, and the file's size in gigabytes.
CASES: dict[str, tuple[Callable[[Runner, int], None], float]] = {
    "safetensors": (check_safetensors, 6),
    "pytorch": (partial(check_round_trip, ".pt"), 5),
    "npz": (partial(check_round_trip, ".npz"), 5),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/large_file", description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=CASES, default=CASES, help="default: all")
    parser.add_argument("--gigabytes", type=float, help="of each file (default: 6, 5 and 5)")
    parser.add_argument("--data", type=Path, required=True, help="where the files go for a while")
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.gigabytes is not None and arguments.gigabytes < 0.01:
        parser.error("--gigabytes must be at least 0.01")

    arguments.data.mkdir(parents=True, exist_ok=True)
    headings = ["Command", "Result", "Seconds", "Peak MiB", "Above output", "Bound", "Met"]
    outcomes = []
    for name in arguments.formats:
        check, usual_gigabytes = CASES[name]
        gigabytes = arguments.gigabytes or usual_gigabytes
        with tempfile.TemporaryDirectory(dir=arguments.data) as folder:
            runner = Runner(arguments.program, Path(folder))
            check(runner, int(gigabytes * 1e9))
        print(f"## {name}, {gigabytes:g} GB\n")
        print(table(headings, (outcome.cells() for outcome in runner.outcomes)), end="\n\n")
        outcomes += runner.outcomes
    return 0 if all(outcome.right and outcome.within_bound for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
