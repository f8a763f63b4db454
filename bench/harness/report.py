"""Results as Markdown and as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict

from harness.markdown import mebibytes, table
from harness.results import Entry, RowResult
from harness.rows import NEAR_FLOOR

LEGEND = f"""\
Times are medians, in seconds. Speed is in times the fastest peer's, so more is better. Time / floor
is better when less, and up to {NEAR_FLOOR} it also meets a target. Peak is the most that the
resident size grew in the timed part, mapped files included. A peer with fewer runs than the others
was far behind after two. The target for small tensors is for numpy arrays, so torch's have none."""


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def seconds(entry: Entry | None) -> str:
    return f"{entry.seconds:.3f}" if entry else ""


def summary_line(result: RowResult, entry: Entry) -> list[str]:
    peer = result.fastest("peer")
    return [
        result.row.title,
        entry.contestant.name,
        seconds(entry),
        f"{seconds(peer)} ({peer.contestant.name})" if peer else "",
        seconds(result.fastest("floor")),
        ratio(result.speed_over_peer(entry)),
        ratio(result.time_over_floor(entry)),
        f"{result.target(entry):g}" if result.target(entry) else "",
        {True: "yes", False: "**no**", None: ""}[result.meets_target(entry)],
    ]


def summary(results: list[RowResult]) -> str:
    headings = ["Workload", "Contestant", "Time", "Fastest peer", "Floor", "Speed", "Time / floor"]
    lines = [
        summary_line(result, entry)
        for result in results
        for entry in result.ranking()
        if entry.contestant.role == "loadstone"
    ]
    return table([*headings, "Target speed", "Met"], lines)


def detail_line(result: RowResult, entry: Entry) -> list[str]:
    times = [sample.seconds for sample in entry.samples]
    return [
        entry.contestant.name,
        seconds(entry),
        f"{min(times):.3f} to {max(times):.3f}",
        str(len(times)),
        ratio(result.speed_over_peer(entry)),
        ratio(result.time_over_floor(entry)),
        mebibytes(entry.peak_bytes),
    ]


def details(result: RowResult) -> list[str]:
    size = f" ({mebibytes(result.tensor_bytes)} MiB of tensors)" if result.tensor_bytes else ""
    headings = ["Contestant", "Time", "Range", "Runs", "Speed", "Time / floor", "Peak MiB"]
    return [
        f"### {result.row.title}{size}",
        table(headings, (detail_line(result, entry) for entry in result.ranking())),
        *(f"**{e.contestant.name} failed:** {e.failure}" for e in result.entries if e.failure),
    ]


def as_markdown(results: list[RowResult], setting: Mapping[str, str]) -> str:
    notes = {e.contestant.name: e.contestant.note for result in results for e in result.entries}
    paragraphs = [
        "## Loading and saving",
        summary(results),
        LEGEND,
        *(paragraph for result in results for paragraph in details(result)),
        "### Contestants",
        "\n".join(f"- **{name}**: {note}" for name, note in notes.items()),
        "### Machine and versions",
        "\n".join(f"- {name}: {value}" for name, value in setting.items()),
    ]
    return "\n\n".join(paragraphs)


def entry_fields(result: RowResult, entry: Entry) -> dict[str, object]:
    if entry.failure:
        return {"role": entry.contestant.role, "failure": entry.failure}
    return {
        "role": entry.contestant.role,
        "seconds": entry.seconds,
        "peak_bytes": entry.peak_bytes,
        "speed_over_peer": result.speed_over_peer(entry),
        "time_over_floor": result.time_over_floor(entry),
        "meets_target": result.meets_target(entry),
        "samples": [asdict(sample) for sample in entry.samples],
    }


def as_json(results: list[RowResult], setting: Mapping[str, str]) -> str:
    rows = {
        result.row.name: {
            "title": result.row.title,
            "target": result.row.target,
            "tensor_bytes": result.tensor_bytes,
            "contestants": {e.contestant.name: entry_fields(result, e) for e in result.entries},
        }
        for result in results
    }
    return json.dumps({"setting": setting, "rows": rows}, indent=2) + "\n"
