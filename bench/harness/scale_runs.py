"""Runs the program under a restriction, and reports what that cost."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.markdown import mebibytes, table

OPEN_FILES = 1024
COSTS = ["Seconds", "Peak MiB"]  # The headings of a run's cells.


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


def quickest(run: Callable[[], Run]) -> Run:
    """Of three, or one that ended otherwise. A virtual machine's host can slow any run tenfold."""
    return min((run() for _ in range(3)), key=lambda r: (-abs(r.result.returncode), r.seconds))


def limit_open_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))


def checked(is_right: bool, run: Run) -> bool:
    if not is_right:
        print(f"Wrong: {run.result}", file=sys.stderr)
    return is_right


def report(title: str, headings: list[str], rows: Iterator[Row]) -> bool:
    done = list(rows)
    lines = ([*row.cells, "yes" if row.is_met else "**no**"] for row in done)
    print(f"## {title}\n\n{table([*headings, 'Met'], lines)}\n", flush=True)
    return all(row.is_met for row in done)
