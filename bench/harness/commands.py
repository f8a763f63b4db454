"""Times command lines that turn one file or folder into another."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import system
from harness.markdown import mebibytes
from harness.trial import SPARE_BYTES, Sample, TrialError

Command = Sequence[str | Path]


def time_commands(
    commands: Sequence[Command], source: Path, outputs: Sequence[Path], room: int = 0
) -> Sample:
    """Runs them in turn, on a cached source. The peak is that of the hungriest.

    `room` is the memory that they touch, if that is more than the source's size.
    """
    for output in outputs:
        shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
    os.sync()  # Or the last run's output would be written back during this one.
    system.bring_into_cache(source)
    system.touch_and_free(max(room, system.size_of(source)) + SPARE_BYTES)
    seconds, peak_bytes = 0.0, 0
    for command in commands:
        with tempfile.NamedTemporaryFile("r") as usage:
            # Through GNU time: a direct child would inherit this process's own peak.
            timed = ["time", "--format=%M", f"--output={usage.name}", *command]
            start = time.perf_counter()
            done = subprocess.run(
                timed, capture_output=True, text=True, errors="replace", check=False
            )
            seconds += time.perf_counter() - start
            if done.returncode != 0:
                raise TrialError(done.stderr[-2000:])
            peak_bytes = max(peak_bytes, int(usage.read()) << 10)
    return Sample(seconds, peak_bytes)


@dataclass
class Converter:
    """Commands that make one result, which is the last of `outputs`, and their runs so far."""

    name: str
    commands: list[Command]
    outputs: list[Path]
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    def run(self, source: Path, room: int = 0) -> None:
        sample = time_commands(self.commands, source, self.outputs, room)
        self.seconds.append(sample.seconds)
        self.peak_bytes = max(self.peak_bytes, sample.peak_bytes)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def cells(self) -> list[str]:
        sizes = map(mebibytes, [system.size_of(self.outputs[-1]), self.peak_bytes])
        return [f"`{self.name}`", f"{self.median:.3f}", *sizes]
