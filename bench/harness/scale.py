"""Runs the program at its limits, and at ten times the usual sizes.

Exits with 1 if an outcome is wrong, if a refusal takes a second, or if time or memory grows
clearly faster than the input.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cli.hostile import makers
from cli.hostile.cases import CASES, limit_address_space

from harness.markdown import mebibytes, table
from harness.scale_inputs import GROWTHS, Growth
from harness.system import touch_and_free

# At ten times the size. Sorting, and data that has outgrown the processor's caches, add a little
# time; anything quadratic would take a hundred times as long.
MOST_TIME_RATIO = 20
MOST_MEMORY_RATIO = 11
OPEN_FILES = 1024


@dataclass(frozen=True)
class Run:
    result: subprocess.CompletedProcess[str]
    seconds: float
    peak_bytes: int

    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f}", mebibytes(self.peak_bytes)]


@dataclass(frozen=True)
class Row:
    cells: list[str]
    is_met: bool


@dataclass(frozen=True)
class Bench:
    program: Path
    data: Path

    def folders(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.data)

    def run(self, folder: Path, words: Sequence[str | Path], restrict: Callable[[], None]) -> Run:
        # Through GNU time: a direct child would inherit this process's own peak.
        timer = ["time", "--quiet", "--format=%M", "--output=usage"]
        start = time.perf_counter()
        result = subprocess.run(
            [*timer, self.program, *words],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=restrict,
            check=False,
        )
        seconds = time.perf_counter() - start
        return Run(result, seconds, int((folder / "usage").read_text()) << 10)


def limit_open_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))


def checked(is_right: bool, run: Run) -> bool:
    if not is_right:
        print(f"Wrong: {run.result}", file=sys.stderr)
    return is_right


def hostile_rows(bench: Bench, over_a_limit: bool) -> Iterator[Row]:
    cases = [case for case in CASES if (case.limit is not None) == over_a_limit]
    for case in sorted(cases, key=lambda case: case.limit or ""):
        with bench.folders() as name:
            folder = Path(name)
            words = case.make(folder)
            touch_and_free(1 << 30 if case.is_costly else 1 << 26)
            run = bench.run(folder, words, limit_address_space)
        is_right = checked(case.is_met_by(run.result, folder), run)
        if over_a_limit:
            yield Row([f"`{case.limit}`", case.name, *run.cells()], is_right and run.seconds < 1)
        else:
            outcome = "opened" if run.result.returncode == 0 else "refused"
            yield Row([case.name, outcome, *run.cells()], is_right)


def runs_at(bench: Bench, growth: Growth, size: int, repeats: int) -> list[Run]:
    """The quickest run of each command, or one that failed."""
    with bench.folders() as name:
        folder = Path(name)
        growth.write(folder / "source.safetensors", size)

        def run(command: str) -> Run:
            touch_and_free(growth.memory_for(size) if command.startswith("load") else 1 << 30)
            return bench.run(folder, command.split(), limit_open_files)

        return [
            min(map(run, [command] * repeats), key=lambda r: (r.result.returncode == 0, r.seconds))
            for command in growth.commands
        ]


def growth_rows(bench: Bench, growth: Growth, fraction: float) -> Iterator[Row]:
    size = int(growth.usual * fraction)
    usual, tenfold = runs_at(bench, growth, size, 3), runs_at(bench, growth, 10 * size, 1)
    for command, small, large in zip(growth.commands, usual, tenfold, strict=True):
        is_right = all(checked(run.result.returncode == 0, run) for run in (small, large))
        slower, larger = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
        shown = command.replace(" source.safetensors", "").replace(" --force", "")
        yield Row(
            [f"`{shown}`", *small.cells(), *large.cells(), f"{slower:.1f}", f"{larger:.1f}"],
            is_right and slower <= MOST_TIME_RATIO and larger <= MOST_MEMORY_RATIO,
        )


def sparse_rows(bench: Bench) -> Iterator[Row]:
    with bench.folders() as name:
        folder = Path(name)
        size = makers.larger_than_memory(folder / "huge")
        for command in ("inspect huge", "load huge --io map", "load huge --io read"):
            run = bench.run(folder, command.split(), limit_open_files)
            if command.endswith("read"):
                outcome, is_right = "refused", f"need {size:,} bytes" in run.result.stderr
            else:
                outcome, is_right = "done", run.result.returncode == 0
            cells = [f"`{command}`", f"{size / 1e9:.0f}", outcome, *run.cells()]
            yield Row(cells, checked(is_right, run) and run.seconds < 1)


def report(title: str, headings: list[str], rows: Iterator[Row]) -> bool:
    done = list(rows)
    lines = ([*row.cells, "yes" if row.is_met else "**no**"] for row in done)
    print(f"## {title}\n\n{table([*headings, 'Met'], lines)}\n", flush=True)
    return all(row.is_met for row in done)


def report_part(bench: Bench, fraction: float, part: str) -> bool:
    costs = ["Seconds", "Peak MiB"]
    if part == "limits":
        title = "Over a limit, with 1 GB of address space"
        return report(title, ["Limit", "Input", *costs], hostile_rows(bench, over_a_limit=True))
    if part == "memory":
        title = "Costly in memory, with 1 GB of address space"
        return report(title, ["Input", "Outcome", *costs], hostile_rows(bench, over_a_limit=False))
    if part == "sparse":
        title = "A sparse file larger than the memory"
        return report(title, ["Command", "GB", "Outcome", *costs], sparse_rows(bench))
    growth = GROWTHS[part]
    size = int(growth.usual * fraction)
    title = f"{size:,} and {10 * size:,} {growth.unit}, with {OPEN_FILES:,} open files at most"
    headings = ["Command", *costs, "Seconds at 10x", "MiB at 10x", "Time ratio", "Memory ratio"]
    return report(title, headings, growth_rows(bench, growth, fraction))


def main() -> int:
    parts = ["limits", "memory", *GROWTHS, "sparse"]
    parser = argparse.ArgumentParser(prog="bench/scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--fraction", type=float, default=1, help="of the sizes that are compared")
    parser.add_argument("--data", type=Path, required=True, help="where the files go for a while")
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fraction < 0.01:
        parser.error("--fraction must be at least 0.01")

    arguments.data.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.program.resolve(), arguments.data.resolve())
    met = list(map(partial(report_part, bench, arguments.fraction), arguments.parts))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
