"""Times loads from a slow mount, an overlay on it and the disk, and counts what they read."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import system
from harness.markdown import table
from harness.models import LARGE_TENSORS, expected_tensors

RANKS = 4


@dataclass(frozen=True)
class Place:
    name: str
    file: Path
    # The process that serves the file. Without one, the loads' own counters say what they read.
    server: int | None = None


@dataclass(frozen=True)
class Loader:
    program: Path
    fingerprint: int

    def load(self, place: Place, ranks: int) -> tuple[float, int]:
        """The slowest rank's seconds, and the bytes that all of them got from the disk."""
        system.touch_and_free((ranks + 1) * system.size_of(place.file))
        command = [str(self.program), "task=load", f"input={place.file}"]
        with ExitStack() as stack:
            pipe = subprocess.PIPE
            loads = [
                stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0))
                for _ in range(ranks)
            ]

            def disk_bytes() -> int:
                if place.server:
                    return system.process_counters(place.server)["rchar"]
                return sum(system.process_counters(each.pid)["read_bytes"] for each in loads)

            exchange(loads, b"")
            before = disk_bytes()
            seconds = max(map(float, exchange(loads, b"\n")))
            read = disk_bytes() - before
            if set(map(int, exchange(loads, b"\n"))) != {self.fingerprint}:
                sys.exit(f"wrong result from {place.file}")
        return seconds, read


def exchange(processes: list[subprocess.Popen[bytes]], sent: bytes) -> list[bytes]:
    """One step of the protocol in trial.py, with all of them at once."""
    for process in processes:
        assert process.stdin
        process.stdin.write(sent)
    return [process.stdout.readline() for process in processes if process.stdout]


@contextmanager
def mounted(source: Path, arguments: argparse.Namespace) -> Iterator[list[Place]]:
    with tempfile.TemporaryDirectory() as scratch:
        slow, overlay, empty = (Path(scratch, name) for name in ("slow", "overlay", "empty"))
        for folder in (slow, overlay, empty):
            folder.mkdir()
        program = arguments.programs / "bench_slow_mount"
        speed = [str(arguments.rate), str(arguments.latency)]
        options = ["-f", "-o", arguments.fuse_options]
        with subprocess.Popen([program, source.parent, *speed, slow, *options]) as server:
            try:
                while not (slow / source.name).exists():
                    if server.poll() is not None:
                        sys.exit("the FUSE mount failed")
                    time.sleep(0.05)
                layers = f"lowerdir={slow}:{empty}"
                system.output_of("mount", "-t", "overlay", "-o", layers, "overlay", overlay)
                yield [
                    Place("FUSE", slow / source.name, server.pid),
                    Place("An overlay on it", overlay / source.name, server.pid),
                    Place("The disk itself", source),
                ]
            finally:
                subprocess.run(["umount", "--quiet", overlay], check=False)
                server.terminate()


def cache_half(file: Path) -> None:
    system.bring_into_cache(file)
    system.evict(file, system.size_of(file) // 2)


# In this order: a second load finds what the first has left.
CASES: list[tuple[str, Callable[[Path], None], int]] = [
    ("First load", system.evict, 1),
    ("Second load", lambda _: None, 1),
    ("Half cached", cache_half, 1),
    (f"{RANKS} ranks at once", system.evict, RANKS),
]


def measure(place: Place, loader: Loader, runs: int) -> list[str]:
    samples: list[list[tuple[float, int]]] = [[] for _ in CASES]
    for _ in range(runs):
        for (_, prepare, ranks), taken in zip(CASES, samples, strict=True):
            prepare(place.file)
            taken.append(loader.load(place, ranks))
    size = system.size_of(place.file)
    medians = ([statistics.median(each) for each in zip(*taken, strict=True)] for taken in samples)
    return [place.name, *(f"{seconds:.2f} s, {read / size:.0%}" for seconds, read in medians)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/slow_disk", description=__doc__)
    parser.add_argument("--rate", type=float, default=400, help="in MB/s (default: %(default)s)")
    parser.add_argument("--latency", type=float, default=5, help="in ms (default: %(default)s)")
    parser.add_argument(
        "--fuse-options", default="kernel_cache,max_threads=64", help="(default: %(default)s)"
    )
    parser.add_argument("--runs", type=int, default=3, help="for each median (default: 3)")
    parser.add_argument("--data", type=Path, required=True, help="a folder on the disk")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    source = LARGE_TENSORS.file(arguments.data.resolve())
    loader = Loader(arguments.programs / "bench_runner", expected_tensors(source, None).fingerprint)
    with mounted(source, arguments) as places:
        lines = [measure(place, loader, arguments.runs) for place in places]
    print(
        f"The time, and how much of the file came from the disk. The mount needs "
        f"{system.size_of(source) / arguments.rate / 1e6:.2f} s for all of it.\n"
    )
    print(table(["File system", *(title for title, _, _ in CASES)], lines))


if __name__ == "__main__":
    main()
