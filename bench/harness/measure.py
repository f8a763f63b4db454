"""Measures a row: in rounds, in each of which every contestant runs, in a new order."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from harness import folder_to_gguf, system
from harness.contestants import Contestant
from harness.results import Entry, RowResult
from harness.rows import Row
from harness.trial import Places, Trial, TrialError, expected_result, input_file

# A peer whose best time is this many times the fastest peer's cannot decide a target, so it sits
# out the later rounds. It gets two runs first, since one can be unlucky.
FAR_BEHIND = 1.5
# In each round of a load. A few percent from the floor takes many runs to see, and these are quick.
PROGRAM_RUNS = 3


@contextmanager
def recording_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except TrialError as error:
        entry.failure = str(error)
        entry.samples.clear()
        print(f"  {entry.contestant.name} failed: {error}", file=sys.stderr)


def load_cold(row: Row, contestant: Contestant, places: Places) -> None:
    with closing(Trial(replace(row, cache="cold"), contestant, places)) as trial:
        trial.wait_until_ready()
        trial.run()


def run_batch(row: Row, entries: list[Entry], places: Places) -> None:
    """The processes start together to save time. While one is timed, the others are blocked."""
    with ExitStack() as stack:
        trials = [stack.enter_context(closing(Trial(row, e.contestant, places))) for e in entries]
        for entry, trial in zip(entries, trials, strict=True):
            with recording_failure(entry):
                trial.wait_until_ready()
        for entry, trial in zip(entries, trials, strict=True):
            if entry.failure:
                continue
            with recording_failure(entry), closing(trial):
                if row.cache == "second":
                    load_cold(row, entry.contestant, places)
                entry.samples.append(trial.run())


def run_round(row: Row, entries: list[Entry], places: Places) -> None:
    if row.task == "quantize":
        for entry in entries:
            with recording_failure(entry):
                entry.samples.append(folder_to_gguf.run(entry.contestant, places))
    elif row.task == "save":
        # A process that is ready to save holds a whole model, so those start one at a time.
        for entry in entries:
            run_batch(row, [entry], places)
    else:
        run_batch(row, entries, places)


def is_judged_program(entry: Entry) -> bool:
    return entry.contestant.program is not None and entry.contestant.role != "extra"


def is_far_behind(result: RowResult, entry: Entry) -> bool:
    fastest = result.fastest("peer")
    if entry.contestant.role != "peer" or len(entry.samples) < 2 or fastest is None:
        return False
    return min(sample.seconds for sample in entry.samples) > FAR_BEHIND * fastest.seconds


def measure(
    row: Row, contestants: list[Contestant], places: Places, runs: int, thorough: bool
) -> RowResult:
    entries = [Entry(contestant) for contestant in contestants]
    result = RowResult(row, expected_result(row, places).bytes, entries)
    # How a file got into the page cache decides the size of its pages there, so start afresh.
    for path in {input_file(row, contestant, places) for contestant in contestants}:
        system.evict(path)

    for done in range(runs):
        print(f"{row.title}: round {done + 1} of {runs}", file=sys.stderr)
        playing = [
            e for e in entries if not e.failure and (thorough or not is_far_behind(result, e))
        ]
        if row.task == "load":
            playing += [e for e in playing if is_judged_program(e)] * (PROGRAM_RUNS - 1)
        random.shuffle(playing)  # A run is slowed by what the one before it has left to clean up.
        run_round(row, playing, places)
    return result
