"""Runs the program at its limits, and at ten times the usual sizes.

Exits with 1 if an outcome is wrong, if a refusal takes a second, or if time or memory grows
clearly faster than the input.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.scale_growth import report_growth
from harness.scale_inputs import GROWTHS
from harness.scale_limits import report_limits, report_memory, report_sparse
from harness.scale_runs import Bench
from harness.scale_views import report_views


def reports(fraction: float) -> dict[str, Callable[[Bench], bool]]:
    growths = {name: partial(report_growth, growth, fraction) for name, growth in GROWTHS.items()}
    return {
        "limits": report_limits,
        "memory": report_memory,
        **growths,
        "views": partial(report_views, fraction),
        "sparse": report_sparse,
    }


def main() -> int:
    parts = list(reports(1))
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
    met = [reports(arguments.fraction)[part](bench) for part in arguments.parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
