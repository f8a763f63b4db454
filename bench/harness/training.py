"""Times consolidating, saving from two ranks and averaging, on a model of 1.2 GB in BF16.

Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import system
from harness.commands import Converter
from harness.markdown import mebibytes, table
from harness.models import pretrained_folder
from harness.trial import TrialError

MEMORY_BOUND = 256 << 20
RANK_ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "DS_ACCELERATOR": "cpu"}
# It appends the seconds of the call alone, without the imports, to a file.
PEER_SCRIPT = """
import sys, time
from {module} import {function}
from harness import system
system.touch_and_free({room})
start = time.perf_counter()
{function}(sys.argv[1], sys.argv[2], {options})
print(time.perf_counter() - start, file=open(sys.argv[3], "a"))
"""


@dataclass
class Row:
    title: str
    seconds: float
    peak_bytes: int | None
    other: str
    other_seconds: float
    least_speed: float

    @property
    def met(self) -> bool:
        is_fast = self.other_seconds / self.seconds >= self.least_speed
        return is_fast and (self.peak_bytes or 0) < MEMORY_BOUND

    def cells(self) -> list[str]:
        return [
            self.title,
            f"{self.seconds:.2f}",
            mebibytes(self.peak_bytes) if self.peak_bytes else "",
            f"{self.other_seconds:.2f}, {self.other}",
            f"{self.other_seconds / self.seconds:.2f}",
            f"{self.least_speed:.2f}",
            "yes" if self.met else "**no**",
        ]


@dataclass
class Bench:
    program: Path
    model: Path
    scratch: Path
    runs: int

    def require_equal(self, first: Path, second: Path) -> None:
        done = subprocess.run(
            [self.program, "diff", first, second], capture_output=True, check=False
        )
        if done.returncode != 0:
            raise TrialError(f"{first} and {second} differ: {done.stdout[-500:]!r}")

    def run_ranks(self, *parts: str) -> None:
        arguments = [str(self.model), str(self.scratch), str(self.runs), *parts]
        ranks = [
            subprocess.Popen(
                [sys.executable, "-m", "harness.training_ranks", str(rank), *arguments],
                env=os.environ | RANK_ENVIRONMENT,
                stdout=sys.stderr,
            )
            for rank in range(2)
        ]
        if [rank.wait() for rank in ranks] != [0, 0]:
            raise TrialError("a rank failed")

    def saving(self) -> Iterator[Row]:
        seconds = json.loads((self.scratch / "saving.json").read_text())
        for cuts, title in {"fsdp": "by rows", "tp": "with o and down by columns"}.items():
            self.require_equal(self.scratch / f"{cuts}-ours", self.model)
            ours, theirs = (
                statistics.median(seconds[f"{cuts}-{each}"]) for each in ("ours", "dcp")
            )
            yield Row(f"Save from 2 ranks, {title}", ours, None, "`dcp.save`", theirs, 1)

    def consolidating(
        self, source: Path, title: str, peer: str, options: str, least_speed: float
    ) -> Row:
        """`peer` is a function's full name."""
        module, _, function = peer.rpartition(".")
        ours, theirs, times = (
            self.scratch / name for name in ("ours", "theirs", f"{function}.txt")
        )
        room = 3 * system.size_of(source)
        script = PEER_SCRIPT.format(module=module, function=function, options=options, room=room)
        own = Converter("Loadstone", [[self.program, "convert", source, ours, "--no-sync"]], [ours])
        other = Converter(
            function, [[sys.executable, "-c", script, source, theirs, times]], [theirs]
        )
        for _ in range(self.runs):
            own.run(source)
            other.run(source)
        self.require_equal(ours, theirs)
        seconds = statistics.median(map(float, times.read_text().split()))
        return Row(title, own.median, own.peak_bytes, f"`{function}`", seconds, least_speed)

    def averaging(self) -> Row:
        """The floor is a copy of the first, and then a read of each of the others."""
        copies = self.scratch / "copies"
        sources = [copies / str(i) for i in range(3)]
        for source in sources:
            shutil.copytree(self.model, source)
        mean, copy = self.scratch / "mean", self.scratch / "copy"
        own = Converter(
            "", [[self.program, "average", *sources, "--output", mean, "--no-sync"]], [mean]
        )
        reads: list[list[str | Path]] = [
            ["dd", f"if={source / 'model.safetensors'}", "of=/dev/null", "bs=256K"]
            for source in sources[1:]
        ]
        floor = Converter(
            "", [[self.program, "convert", sources[0], copy, "--no-sync"], *reads], [copy]
        )
        for _ in range(self.runs):
            own.run(copies)
            floor.run(copies)
        self.require_equal(mean, self.model)
        title = "reading three and writing one"
        return Row("Average three", own.median, own.peak_bytes, title, floor.median, 1 / 1.5)


def measure(bench: Bench, parts: list[str]) -> Iterator[Row]:
    if ranks_parts := [part for part in parts if part != "average"]:
        bench.run_ranks(*ranks_parts)
    if "save" in parts:
        yield from bench.saving()
        peer = "torch.distributed.checkpoint.format_utils.dcp_to_torch_save"
        yield bench.consolidating(bench.scratch / "fsdp-dcp", "Consolidate DCP", peer, "", 3)
    if "zero" in parts:
        peer = "deepspeed.utils.zero_to_fp32.convert_zero_checkpoint_to_fp32_state_dict"
        source = bench.scratch / "zero"
        yield bench.consolidating(source, "Consolidate ZeRO-3", peer, "safe_serialization=True", 5)
    if "average" in parts:
        yield bench.averaging()


def main() -> int:
    parts = ["save", "zero", "average"]
    parser = argparse.ArgumentParser(prog="bench/training", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=3, help="of each program (default: 3)")
    parser.add_argument("--data", type=Path, required=True, help="where the files go")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    arguments.data.mkdir(parents=True, exist_ok=True)
    os.environ["DS_ACCELERATOR"] = "cpu"
    with tempfile.TemporaryDirectory(dir=arguments.data) as scratch:
        model = pretrained_folder(arguments.data)
        bench = Bench(arguments.programs / "loadstone", model, Path(scratch), arguments.runs)
        rows = []
        for row in measure(bench, arguments.parts):
            print(f"Timed: {row}", file=sys.stderr)
            rows.append(row)
    print(f"Median seconds, on {system.describe(arguments.data)['CPU']}. Only the saves sync.\n")
    headings = ["Job", "Loadstone", "Peak MiB", "Beside", "Speed", "Target", "Met"]
    print(table(headings, (row.cells() for row in rows)))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
