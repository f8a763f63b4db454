"""Compares every mix with llama-quantize's, by KL divergence, size, time and memory.

The whole run takes hours. Each row is saved as it ends, and a later run measures only the
rows that are missing or failed. Exits with 1 if a target is missed.
"""

import argparse
import json
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from harness import quality_publish, system
from harness import quality_steps as steps
from harness.commands import Converter
from harness.markdown import mebibytes, table
from harness.quality_figures import (
    MIXES,
    MODELS,
    OURS,
    PEER,
    SIZED,
    Comparison,
    Json,
    compare,
    measured_row,
    setting_text,
    wanted_rows,
)
from harness.trial import TrialError

MATRIX_TEXTS = ["science", "literature", "computers", "law", "politics", "medicine"]
JUDGING_TEXTS = ["wisdom", "people", "work", "education", "art"]
MATRIX_CHUNKS = 16
OUR_RUNS = 3
AGAIN = {"ours": [OURS, SIZED], "mixes": [OURS], "size": [SIZED], "all": [PEER, OURS, SIZED]}
HEADINGS = [
    "Mix",
    *["MB", "Bytes over the peer's"],
    *["Divergence", "Peer", "Ratio"],
    *["Seconds", "Peer", "Speed"],
    *["Peak MiB", "Peer"],
    "Met",
]


@dataclass(frozen=True)
class Inputs:
    source: Path
    matrix: Path
    logits: Path


def prepare(programs: steps.Programs, model: str, chunks: int, data: Path) -> Inputs:
    """The files stay, so that the rows of a later run have the same matrix and the same logits."""
    seen = steps.make_text(MATRIX_TEXTS, data / "matrix.txt")
    unseen = steps.make_text(JUDGING_TEXTS, data / "judging.txt")
    folder = data / model
    source = steps.make_unquantised(programs, MODELS[model].repository, folder / "source.gguf")
    return Inputs(
        source,
        steps.make_matrix(programs, source, seen, MATRIX_CHUNKS, folder / "imatrix.gguf"),
        steps.make_logits(programs, source, unseen, chunks, folder / f"logits-{chunks}.bin"),
    )


def measure(
    programs: steps.Programs, inputs: Inputs, series: str, mix: str, peers: Json | None
) -> Json:
    """One row. `peers` is the peer's row for the mix, whose size `SIZED` needs."""
    output = inputs.source.with_name("output.gguf")
    files = inputs.source, output, inputs.matrix
    if series == PEER:
        command = steps.peers_command(programs, *files, mix)
    elif series == OURS:
        command = steps.our_command(programs, *files, "--quantize", mix)
    elif peers:
        command = steps.our_command(programs, *files, "--size", str(peers["bytes"]))
    else:
        return {"error": f"{PEER} made no {mix} whose size could be taken"}
    converter = Converter(series, [command], [output])
    try:
        for _ in range(1 if series == PEER else OUR_RUNS):
            converter.run(inputs.source)
        return {
            "seconds": round(converter.median, 3),
            "peak_bytes": converter.peak_bytes,
            "bytes": output.stat().st_size,
            "divergence": steps.divergence(programs, output, inputs.logits),
        }
    except TrialError as error:
        return {"error": str(error)}
    finally:
        output.unlink(missing_ok=True)


def resume(file: Path, setting: Json) -> Json:
    figures: Json = (
        json.loads(file.read_text()) if file.exists() else {"setting": setting, "rows": {}}
    )
    if figures["setting"] != setting:
        sys.exit(f"{file} is of another setting ({setting_text(figures)}); give another --json")
    return figures


def save(figures: Json, file: Path) -> None:
    with steps.staged(file) as partial:
        partial.write_text(json.dumps(figures, indent=1) + "\n")


def cells(row: Comparison) -> list[str]:
    both = row.ours, row.peers
    return [
        f"{row.ours['bytes'] / 1e6:,.1f}",
        f"{row.ours['bytes'] - row.peers['bytes']:+,}",
        *(f"{each['divergence']:.5f}" for each in both),
        f"{row.ratio:.3f}",
        *(f"{each['seconds']:.2f}" for each in both),
        f"{row.speed:.1f}",
        *(mebibytes(each["peak_bytes"]) for each in both),
        f"**no: {', '.join(row.misses)}**" if row.misses else "yes",
    ]


def report(figures: Json, model: str, mixes: Collection[str]) -> bool:
    """Prints a model's table, and tells whether every row met its targets."""
    lines = []
    for series, mix in wanted_rows(model, mixes):
        if series == PEER:
            continue
        title = mix if series == OURS else f"`--size` of {mix}"
        if row := compare(figures, model, series, mix):
            lines.append([title, *cells(row)])
        else:
            failed = series if measured_row(figures, model, PEER, mix) else PEER
            lines.append([title, *[""] * (len(HEADINGS) - 2), f"**no: {failed} failed**"])
    print(f"\n{MODELS[model].title}\n\n{table(HEADINGS, lines)}")
    return all(line[-1] == "yes" for line in lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/quality", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--mixes", nargs="+", choices=MIXES, default=MIXES, metavar="MIX")
    parser.add_argument(
        "--chunks",
        type=int,
        default=8,
        help=f"of {steps.CHUNK_TOKENS} tokens, for the divergence (default: 8)",
    )
    parser.add_argument(
        "--json",
        type=Path,
        metavar="FILE",
        help="the rows so far (default: quality.json in --data)",
    )
    parser.add_argument(
        "--again", choices=AGAIN, help="measure these rows anew; ours is mixes and size"
    )
    parser.add_argument(
        "--publish", action="store_true", help="measure nothing, and put a whole run in the docs"
    )
    parser.add_argument("--data", type=Path, required=True, help="where the files go")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--llama", type=Path, required=True, help="where llama.cpp is installed")
    parser.add_argument(
        "--evaluators",
        type=Path,
        required=True,
        help="where llama-imatrix and llama-perplexity are",
    )
    arguments = parser.parse_args()
    arguments.json = arguments.json or arguments.data / "quality.json"
    if arguments.chunks < 1:
        parser.error("--chunks must be at least 1")
    if arguments.publish and not arguments.json.exists():
        parser.error(f"there is no {arguments.json} to publish")
    if not (arguments.llama / "bin/llama-quantize").exists():
        parser.error(
            f"there is no llama.cpp in {arguments.llama}: give --llama, or see scripts/setup"
        )
    if not any(any(wanted_rows(model, arguments.mixes)) for model in arguments.models):
        parser.error("those mixes need a model with experts")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.publish:
        quality_publish.update(json.loads(arguments.json.read_text()))
        return 0
    programs = steps.Programs(
        arguments.programs / "loadstone", arguments.llama, arguments.evaluators
    )
    data = arguments.data / "quality"
    data.mkdir(parents=True, exist_ok=True)
    setting = {
        "CPU": system.describe(data)["CPU"],
        "threads": programs.threads,
        "llama.cpp": steps.llama_commit(programs),
        f"chunks of {steps.CHUNK_TOKENS} tokens": arguments.chunks,
    }
    figures = resume(arguments.json, setting)
    wanted = [
        (model, *row) for model in arguments.models for row in wanted_rows(model, arguments.mixes)
    ]
    # The old rows go first, so that a run without --again finishes an interrupted one.
    for model, series, mix in wanted:
        rows = figures["rows"].setdefault(model, {}).setdefault(series, {})
        if series in AGAIN.get(arguments.again, []):
            rows.pop(mix, None)
    save(figures, arguments.json)

    for model, series, mix in wanted:
        if measured_row(figures, model, series, mix):
            continue
        print(f"Measuring {model}, {mix}, {series}", file=sys.stderr)
        inputs = prepare(programs, model, arguments.chunks, data)
        row = measure(programs, inputs, series, mix, measured_row(figures, model, PEER, mix))
        print(row.get("error", row), file=sys.stderr)
        figures["rows"][model][series][mix] = row
        save(figures, arguments.json)

    print(f"{setting_text(figures)}. From a cached source, with no sync.")
    met = [report(figures, model, arguments.mixes) for model in arguments.models]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
