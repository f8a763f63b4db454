"""One timed run of one contestant, in a fresh process.

The process gets its job as key=value words, and prints three lines. After each of the first two
it waits for an empty line, so that the harness can prepare the machine and read the counters:

    ready           its imports are done, and for a save its tensors are in memory
    SECONDS         the timed part is over, and its result is still held
    FINGERPRINT     of that result; 0 for a save, whose file the harness reads itself
"""

import importlib
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import system
from harness.contestants import Contestant
from harness.fingerprint import fingerprint
from harness.formats import read_saved
from harness.models import Expected, expected_names, expected_tensors, make_once, pretrained_folder
from harness.rows import Row

PATIENCE_SECONDS = 120
SPARE_BYTES = 512 << 20
# Of a saved file's size to that of the input, which the format's own library wrote.
LARGEST_SAVE = 1.02


class TrialError(Exception):
    """The contestant failed, gave a wrong result, or did not do the row's work."""


@dataclass(frozen=True)
class Places:
    programs: Path
    data: Path
    # Where scripts/setup has put llama.cpp and its converter.
    tools: Path

    def output(self, row: Row) -> Path:
        return self.data / f"output{row.format.suffix if row.format else '.safetensors'}"


@dataclass(frozen=True)
class Sample:
    seconds: float
    # The peak resident size in the timed part, mapped files included, above that at its start.
    peak_bytes: int


def input_file(row: Row, contestant: Contestant, places: Places) -> Path:
    source = row.model.file(places.data)
    if row.format and contestant.role != "floor":
        return make_once(source.with_suffix(row.format.suffix), partial(row.format.write, source))
    if "format" not in contestant.options:
        return source

    def write(path: Path) -> None:
        adapter = importlib.import_module(f"harness.adapters.{contestant.adapter}")
        adapter.write_own_format(source, path)

    return make_once(source.with_suffix(f".{contestant.options['format']}"), write)


def expected_result(row: Row, places: Places) -> Expected:
    source = row.model.file(places.data)
    return expected_names(source) if row.task == "names" else expected_tensors(source, row.dtype)


def command_line(row: Row, contestant: Contestant, places: Places) -> list[str]:
    needs_config = row.task == "pretrained" or "bind" in contestant.options
    job = {
        "task": row.task,
        "input": input_file(row, contestant, places),
        "folder": needs_config and pretrained_folder(places.data),
        "output": places.output(row),
        "dtype": row.dtype,
        "uncached": row.cache == "cold",
        "sync": row.sync,
        "compress": row.format and row.format.compressed,
        "adapter": contestant.adapter,
        **contestant.options,
    }
    words = [f"{key}={value}" for key, value in job.items() if value]
    if contestant.program:
        return [str(places.programs / contestant.program), *words]
    return [sys.executable, "-m", "harness.python_runner", *words]


class Trial:
    """Starts the process at once, so that several can do their imports side by side."""

    def __init__(self, row: Row, contestant: Contestant, places: Places) -> None:
        self._row, self._output = row, places.output(row)
        self._input = input_file(row, contestant, places)
        self._input_bytes = system.size_of(self._input)
        self._expected = expected_result(row, places)
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115  (see close)
        self._process = subprocess.Popen(
            command_line(row, contestant, places),
            env=os.environ | dict(contestant.environment),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
        )

    def wait_until_ready(self) -> None:
        if (line := self._read_line()) != "ready":
            raise TrialError(f"printed {line!r}")

    def run(self) -> Sample:
        self._prepare_machine()
        pid = self._process.pid
        system.reset_peak_memory(pid)
        before = system.process_counters(pid)
        seconds = float(self._go_on())
        after = system.process_counters(pid)
        self._check_result(int(self._go_on()))
        self._check_work({name: after[name] - before[name] for name in before})
        return Sample(seconds, after["VmHWM"] - before["VmRSS"])

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._errors.close()
        self._output.unlink(missing_ok=True)

    def _prepare_machine(self) -> None:
        if self._row.task == "save":
            self._output.unlink(missing_ok=True)
            os.sync()
        elif self._row.cache == "cold":
            system.evict(self._input)
        elif self._row.cache == "warm":
            system.bring_into_cache(self._input)
        # Room for the output and one copy of the input, be it a temporary or the page cache's.
        system.touch_and_free(self._expected.bytes + self._input_bytes + SPARE_BYTES)

    def _check_result(self, result: int) -> None:
        if self._row.task == "save":
            result = fingerprint(read_saved(self._output))
            if self._output.stat().st_size > LARGEST_SAVE * self._input_bytes:
                raise TrialError("the file is larger than the reference library's")
        if result != self._expected.fingerprint:
            raise TrialError("wrong result")

    def _check_work(self, growth: dict[str, int]) -> None:
        """Catches what a fingerprint cannot: work left for later, or never needed."""
        most = 0.9 * self._expected.bytes
        if self._row.task == "load" and growth["RssAnon"] + growth["RssShmem"] < most:
            raise TrialError("the tensors are not in memory of their own")
        if self._row.task == "map" and growth["RssFile"] < most:
            raise TrialError("the file's pages are not all mapped")
        if self._row.task == "pretrained" and growth["VmRSS"] < most:
            raise TrialError("the weights are not all in memory")
        if self._row.cache == "cold" and growth["read_bytes"] < 0.9 * self._input_bytes:
            raise TrialError("the file did not come from the disk")

    def _go_on(self) -> str:
        assert self._process.stdin
        self._process.stdin.write(b"\n")
        return self._read_line()

    def _read_line(self) -> str:
        assert self._process.stdout
        deadline = threading.Timer(PATIENCE_SECONDS, self._process.kill)
        deadline.start()
        try:
            line: bytes = self._process.stdout.readline()
        finally:
            timed_out = deadline.finished.is_set()
            deadline.cancel()
        if line:
            return line.decode().strip()
        if timed_out:
            raise TrialError(f"no answer in {PATIENCE_SECONDS} s")
        status = self._process.wait()
        self._errors.seek(0)
        raise TrialError(self._errors.read().strip().rpartition("\n")[2] or f"status {status}")
