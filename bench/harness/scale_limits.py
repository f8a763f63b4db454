"""Inputs that are over a limit, costly in memory, or larger than the memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cli.hostile import makers
from cli.hostile.cases import CASES, limit_address_space

from harness.scale_runs import COSTS, Bench, Row, checked, limit_open_files, quickest, report
from harness.system import touch_and_free


def hostile_rows(bench: Bench, over_a_limit: bool) -> Iterator[Row]:
    cases = [case for case in CASES if (case.limit is not None) == over_a_limit]
    for case in sorted(cases, key=lambda case: case.limit or ""):
        with bench.folders() as name:
            folder = Path(name)
            words = case.make(folder)
            touch_and_free(1 << 30 if case.is_costly else 1 << 26)
            run = quickest(partial(bench.run, folder, words, limit_address_space))
        is_right = checked(case.is_met_by(run.result, folder), run)
        if over_a_limit:
            yield Row([f"`{case.limit}`", case.name, *run.cells()], is_right and run.seconds < 1)
        else:
            outcome = "opened" if run.result.returncode == 0 else "refused"
            yield Row([case.name, outcome, *run.cells()], is_right)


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


def report_limits(bench: Bench) -> bool:
    title = "Over a limit, with 1 GB of address space"
    return report(title, ["Limit", "Input", *COSTS], hostile_rows(bench, over_a_limit=True))


def report_memory(bench: Bench) -> bool:
    title = "Costly in memory, with 1 GB of address space"
    return report(title, ["Input", "Outcome", *COSTS], hostile_rows(bench, over_a_limit=False))


def report_sparse(bench: Bench) -> bool:
    title = "A sparse file larger than the memory"
    return report(title, ["Command", "GB", "Outcome", *COSTS], sparse_rows(bench))
