"""Results as Markdown and as JSON."""

from collections.abc import Mapping
from typing import Any

from harness.markdown import mebibytes, table
from harness.results import Entry, RowResult

DIGITS = 4
LEGEND = """\
Times are medians, in seconds. Speed is in times the fastest peer's, so more is better. Time / floor
is better when less. Peak is the most that the resident size grew in the timed part, mapped files
included. A peer with fewer runs than the others was far behind after two. The target for small
tensors is for numpy arrays, so torch's have none."""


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
        str(result.target(entry) or ""),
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
    return table([*headings, "Target", "Met"], lines)


def detail_line(result: RowResult, entry: Entry) -> list[str]:
    times = [sample.seconds for sample in entry.samples]
    return [
        entry.contestant.name,
        seconds(entry),
        "{:.3f} to {:.3f}".format(*entry.quartiles),
        f"{min(times):.3f} to {max(times):.3f}",
        str(len(times)),
        ratio(result.speed_over_peer(entry)),
        ratio(result.time_over_floor(entry)),
        mebibytes(entry.peak_bytes),
    ]


def details(result: RowResult) -> list[str]:
    size = f" ({mebibytes(result.tensor_bytes)} MiB of tensors)" if result.tensor_bytes else ""
    headings = [
        "Contestant",
        "Time",
        "Middle half",
        "Range",
        "Runs",
        "Speed",
        "Time / floor",
        "Peak MiB",
    ]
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
        "seconds": round(entry.seconds, DIGITS),
        "quartiles": [round(each, DIGITS) for each in entry.quartiles],
        "peak_bytes": entry.peak_bytes,
        "meets_target": result.meets_target(entry),
        "samples": [round(sample.seconds, DIGITS) for sample in entry.samples],
    }


def as_json(results: list[RowResult], setting: Mapping[str, str]) -> dict[str, Any]:
    rows = {
        result.row.name: {
            "title": result.row.title,
            "target": str(result.row.target or ""),
            "tensor_bytes": result.tensor_bytes,
            "contestants": {e.contestant.name: entry_fields(result, e) for e in result.entries},
        }
        for result in results
    }
    return {"setting": dict(setting), "rows": rows}
