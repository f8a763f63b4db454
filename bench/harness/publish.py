"""Makes the tables of speed in the README and the docs, and the chart, from docs/speed.json."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from harness import chart
from harness.markdown import table

ROOT = Path(__file__).parents[2]
FIGURES = ROOT / "docs/speed.json"
HEADLINE_ROWS = ["uncached", "cached", "f32", "f16", "pt", "small", "durable", "quantize"]
WAYS = {
    "C++": "loadstone",
    "numpy": "loadstone-numpy",
    "torch": "loadstone-torch",
    "Drop-in, numpy": "loadstone-dropin-numpy",
    "Drop-in, torch": "loadstone-dropin-torch",
}
# What a page has between these two lines is made here.
GENERATED = re.compile(r"(<!-- From docs/speed.json: ([a-z ]+) -->\n).*?(<!-- End -->)", re.DOTALL)

Json = dict[str, Any]


def seconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:#.3g}"


def with_spread(entry: Json | None) -> str:
    if entry is None:
        return ""
    low, high = map(seconds, entry["quartiles"])
    return f"{seconds(entry['seconds'])} ({low} to {high})"


def fastest(row: Json, role: str) -> tuple[str, Json | None]:
    entries = [(name, each) for name, each in row["contestants"].items() if each["role"] == role]
    return min(entries, key=lambda pair: pair[1]["seconds"]) if entries else ("", None)


def ours(row: Json) -> Json:
    """From C++, unless the row is one of `from_pretrained`."""
    entry: Json = row["contestants"].get("loadstone") or row["contestants"]["transformers-patched"]
    return entry


def headline(row: Json) -> list[str]:
    name, peer = fastest(row, "peer")
    return [
        row["title"],
        with_spread(ours(row)),
        f"{with_spread(peer)}, {name}" if peer else "",
        with_spread(fastest(row, "floor")[1]),
        f"{peer['seconds'] / ours(row)['seconds']:.1f}\N{MULTIPLICATION SIGN}" if peer else "",
    ]


def standing(row: Json) -> list[str]:
    """Of each way to call Loadstone, with those that miss the target in bold."""

    def cell(name: str) -> str:
        entry = row["contestants"].get(name)
        if entry is None:
            return ""
        time = seconds(entry["seconds"])
        return f"**{time}**" if entry["meets_target"] is False else time

    return [row["title"], *map(cell, WAYS.values()), row["target"]]


def blocks(figures: Json) -> dict[str, str]:
    rows = figures["rows"]
    headings = ["Workload", "Loadstone", "Fastest peer", "Floor", "Speed"]
    with_targets = (row for row in rows.values() if row["target"])
    return {
        "headline": table(headings, (headline(rows[name]) for name in HEADLINE_ROWS), padded=False),
        "all rows": table(headings, map(headline, rows.values()), padded=False),
        "targets": table(["Workload", *WAYS, "Target"], map(standing, with_targets), padded=False),
        "setting": "; ".join(f"{name}: {value}" for name, value in figures["setting"].items()),
    }


def pages(figures: Json) -> dict[Path, str]:
    """What each generated file should hold."""
    made = blocks(figures)
    texts = {
        page: GENERATED.sub(lambda at: f"{at[1]}{made[at[2]]}\n{at[3]}", page.read_text())
        for page in (ROOT / "README.md", ROOT / "docs/performance.md")
    }
    rows = [figures["rows"][name] for name in HEADLINE_ROWS]
    return texts | {ROOT / "docs/speed.svg": chart.as_svg(rows, figures["setting"]["CPU"])}


def update(measured: Json, row_names: list[str]) -> None:
    """Other rows keep their figures, unless the machine or a version has changed."""
    known = json.loads(FIGURES.read_text())
    if any(
        known["setting"].get(name, value) != value for name, value in measured["setting"].items()
    ):
        known = {"setting": {}, "rows": {}}
    rows = known["rows"] | measured["rows"]
    if missing := [name for name in HEADLINE_ROWS if name not in rows]:
        sys.exit(f"to publish in this setting, run these rows too: {' '.join(missing)}")
    figures = {
        "setting": known["setting"] | measured["setting"],
        "rows": {name: rows[name] for name in row_names if name in rows},
    }
    # Each list of numbers stays on one line.
    text = re.sub(r"\[[^]]*]", lambda at: " ".join(at[0].split()), json.dumps(figures, indent=1))
    FIGURES.write_text(text + "\n")
    for path, content in pages(figures).items():
        path.write_text(content)
