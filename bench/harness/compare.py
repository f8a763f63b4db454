"""Times Loadstone, its peers and the floor in one run, and prints Markdown tables.

Exits with 1 if a contestant fails or gives a wrong result. A missed target is only reported.
"""

import argparse
import importlib.metadata
import json
import platform
import sys
from pathlib import Path

from harness import publish, report, system
from harness.contestants import CONTESTANTS, Contestant
from harness.measure import FAR_BEHIND, measure
from harness.rows import ROWS
from harness.trial import Places


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    for flag, names in [
        ("--rows", [row.name for row in ROWS]),
        ("--contestants", [contestant.name for contestant in CONTESTANTS]),
    ]:
        parser.add_argument(
            flag, nargs="+", choices=names, default=names, metavar="NAME", help="of: %(choices)s"
        )
    parser.add_argument("--runs", type=int, default=11, help="for each median (default: 11)")
    parser.add_argument(
        "--thorough",
        action="store_true",
        help=f"do not stop after two runs for peers over {FAR_BEHIND} times slower than the best",
    )
    parser.add_argument("--json", type=Path, help="for every sample (default: DATA/results.json)")
    parser.add_argument(
        "--publish",
        action="store_true",
        help="put these rows into docs/speed.json, and make the docs' tables and chart from that",
    )
    parser.add_argument("--data", type=Path, required=True, help="a folder on the disk to time")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def versions(contestants: list[Contestant], places: Places) -> dict[str, str]:
    packages = sorted({package for contestant in contestants for package in contestant.packages})
    return {
        "loadstone": system.output_of(places.programs / "loadstone", "--version").split()[-1],
        "Python": platform.python_version(),
        **{package: importlib.metadata.version(package) for package in packages},
    }


def main() -> int:
    arguments = parse_arguments()
    places = Places(arguments.programs, arguments.data.resolve(), arguments.tools)
    places.data.mkdir(parents=True, exist_ok=True)
    contestants = [each for each in CONTESTANTS if each.name in arguments.contestants]
    setting = system.describe(places.data) | versions(contestants, places)

    results = []
    for row in ROWS:
        entrants = [contestant for contestant in contestants if row.name in contestant.rows]
        if entrants and row.name in arguments.rows:
            results.append(measure(row, entrants, places, arguments.runs, arguments.thorough))
    if not results:
        sys.exit("none of those contestants is in any of those rows")

    print(report.as_markdown(results, setting))
    json_path = arguments.json or places.data / "results.json"
    figures = report.as_json(results, setting)
    json_path.write_text(json.dumps(figures, indent=2) + "\n")
    print(f"Wrote {json_path}", file=sys.stderr)
    if any(entry.failure for result in results for entry in result.entries):
        return 1
    if arguments.publish:
        publish.update(figures, [row.name for row in ROWS])
    return 0


if __name__ == "__main__":
    sys.exit(main())
