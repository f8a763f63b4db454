"""How time and memory grow when an input grows tenfold."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.scale_inputs import Growth
from harness.scale_runs import (
    COSTS,
    OPEN_FILES,
    Bench,
    Row,
    Run,
    checked,
    limit_open_files,
    quickest,
    report,
)
from harness.system import touch_and_free

# At ten times the size. Sorting, and data that has outgrown the processor's caches, add a little
# time; anything quadratic would take a hundred times as long.
MOST_TIME_RATIO = 20
MOST_MEMORY_RATIO = 11
MOST_STREAMING_BYTES = 128 << 20


def runs_at(bench: Bench, growth: Growth, size: int) -> list[Run]:
    with bench.folders() as name:
        folder = Path(name)
        growth.write(folder / "source.safetensors", size)
        os.sync()

        def run(command: str) -> Run:
            if command.startswith("convert"):  # The old output would crowd the page cache.
                shutil.rmtree(folder / "out", ignore_errors=True)
                (folder / "out").mkdir()
            touch_and_free(growth.memory_for(size) if command.startswith("load") else 1 << 30)
            return bench.run(folder, command.split(), limit_open_files)

        return [quickest(partial(run, command)) for command in growth.commands]


def growth_rows(bench: Bench, growth: Growth, fraction: float) -> Iterator[Row]:
    size = int(growth.usual * fraction)
    usual, tenfold = runs_at(bench, growth, size), runs_at(bench, growth, 10 * size)
    for command, small, large in zip(growth.commands, usual, tenfold, strict=True):
        is_right = all(checked(run.result.returncode == 0, run) for run in (small, large))
        slower, larger = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
        shown = command.replace(" source.safetensors", "")
        streams = growth.streams and not command.startswith("load")
        fits = large.peak_bytes <= MOST_STREAMING_BYTES if streams else larger <= MOST_MEMORY_RATIO
        yield Row(
            [f"`{shown}`", *small.cells(), *large.cells(), f"{slower:.1f}", f"{larger:.1f}"],
            is_right and slower <= MOST_TIME_RATIO and fits,
        )


def report_growth(growth: Growth, fraction: float, bench: Bench) -> bool:
    size = int(growth.usual * fraction)
    title = f"{size:,} and {10 * size:,} {growth.unit}, with {OPEN_FILES:,} open files at most"
    headings = ["Command", *COSTS, "Seconds at 10x", "MiB at 10x", "Time ratio", "Memory ratio"]
    return report(title, headings, growth_rows(bench, growth, fraction))
