"""Puts the page cache and the free memory into known states, and reads Linux's counters."""

import mmap
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

CPUS = len(os.sched_getaffinity(0))


def files_of(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_of(path))


def evict(path: Path, offset: int = 0) -> None:
    """From `offset` on in a file, or in each of a folder's. Works only while none is mapped."""
    for each in files_of(path):
        with each.open("rb") as file:
            os.posix_fadvise(file.fileno(), offset, 0, os.POSIX_FADV_DONTNEED)


def bring_into_cache(path: Path) -> None:
    """Copies every byte, so that no contestant is the first to use a freshly cached page."""
    buffer = bytearray(1 << 20)
    for each in files_of(path):
        with each.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def touch_and_free(size: int) -> None:
    """Readies `size` bytes for the next run.

    A virtual machine's host takes back pages that have been free for two seconds, and touching
    them again can cost ten times as much. Without this, a run's time would depend on how much
    the run before it happened to free.
    """

    def touch(part: mmap.mmap) -> None:
        if Path("/sys/kernel/mm/transparent_hugepage").exists():
            part.madvise(mmap.MADV_HUGEPAGE)
        np.frombuffer(part, np.uint8)[:: mmap.PAGESIZE].fill(1)

    parts = [mmap.mmap(-1, size // CPUS, mmap.MAP_PRIVATE) for _ in range(CPUS)]
    with ThreadPoolExecutor(CPUS) as pool:
        list(pool.map(touch, parts))
    for part in parts:
        part.close()


def read_counters(path: str) -> dict[str, int]:
    """The `name: number [kB]` lines of a file in /proc, with sizes in bytes."""
    counters = {}
    for line in Path(path).read_text().splitlines():
        match line.split():
            case [name, number, *unit] if number.isdigit():
                counters[name.removesuffix(":")] = int(number) * (1024 if unit == ["kB"] else 1)
    return counters


def process_counters(pid: int) -> dict[str, int]:
    return read_counters(f"/proc/{pid}/status") | read_counters(f"/proc/{pid}/io")


def reset_peak_memory(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def describe(data_folder: Path) -> dict[str, str]:
    cpu_lines = output_of("env", "LC_ALL=C", "lscpu").splitlines()
    cpu = next((line.split(":")[1].strip() for line in cpu_lines if "Model name:" in line), "?")
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return {
        "CPU": f"{CPUS} cores of {cpu}",
        "memory": f"{read_counters('/proc/meminfo')['MemTotal'] / 2**30:.0f} GiB",
        "kernel": os.uname().release,
        "file system": output_of("df", "--output=fstype", data_folder).split()[-1],
        "huge pages": (
            huge_pages.read_text().split("[")[1].split("]")[0] if huge_pages.exists() else "none"
        ),
    }
