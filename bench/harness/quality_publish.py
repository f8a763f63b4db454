"""Makes the docs' tables of quality, and their chart, from docs/quality.json."""

import json
import re
import sys
from pathlib import Path

from harness import quality_chart
from harness.markdown import mebibytes, table
from harness.publish import ROOT
from harness.quality_figures import (
    MIXES,
    MODELS,
    OURS,
    PEER,
    SIZED,
    SIZED_MIXES,
    Comparison,
    Json,
    compare,
    measured_row,
    setting_text,
    wanted_rows,
)

FIGURES = ROOT / "docs/quality.json"
CHART = ROOT / "docs/quality.svg"
PAGE = ROOT / "docs/performance.md"
# What the page has between these two lines is made here.
GENERATED = re.compile(r"(<!-- From docs/quality.json -->\n)(.*?)(<!-- End -->)", re.DOTALL)


def marked(text: str, row: Comparison, *targets: str) -> str:
    """In bold, if the row misses one of those targets."""
    return f"**{text}**" if set(targets) & set(row.misses) else text


def mix_cells(row: Comparison | None) -> list[str]:
    if row is None:
        return ["", ""]
    ratio = f"{row.ratio:.2f}" + (", larger" if "size" in row.misses else "")
    speed = f"{row.speed:.1f}\N{MULTIPLICATION SIGN}"
    return [marked(ratio, row, "divergence", "size"), marked(speed, row, "speed")]


def mixes_table(figures: Json) -> str:
    headings = [each for model in MODELS.values() for each in (f"{model.title}: ratio", "Speed")]
    lines = (
        [
            f"`{mix}`",
            *(cell for model in MODELS for cell in mix_cells(compare(figures, model, OURS, mix))),
        ]
        for mix in MIXES
    )
    return table(["Mix", *headings], lines, padded=False)


def sizes_table(figures: Json) -> str:
    lines = [
        [
            MODELS[model].title,
            f"`{mix}`",
            marked(f"{row.ours['bytes'] / 1e6:,.1f}", row, "size"),
            *(f"{each['divergence']:.4f}" for each in (row.ours, row.peers)),
            marked(f"{row.ratio:.2f}", row, "divergence"),
            f"{row.ours['seconds']:.1f}",
        ]
        for model in MODELS
        for mix in SIZED_MIXES
        if (row := compare(figures, model, SIZED, mix))
    ]
    headings = ["Model", "`--size` of the peer's", "MB", "Divergence", "Peer", "Ratio", "Seconds"]
    return table(headings, lines, padded=False)


def peak_mebibytes(figures: Json, *series: str) -> str:
    models = figures["rows"].values()
    return mebibytes(
        max(row["peak_bytes"] for rows in models for each in series for row in rows[each].values())
    )


def section(figures: Json) -> str:
    paragraphs = [
        f"![KL divergence against file size, for both programs]({CHART.name})",
        "A ratio is our divergence over the peer's, and a speed is its time over ours.\n"
        "Bold misses a target.",
        mixes_table(figures),
        sizes_table(figures),
        f"Loadstone's highest peak is {peak_mebibytes(figures, OURS, SIZED)} MiB, and the peer's "
        f"{peak_mebibytes(figures, PEER)} MiB. [{FIGURES.name}]({FIGURES.name}) has every row.\n"
        f"{setting_text(figures)}.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def pages(figures: Json) -> dict[Path, str]:
    """What each generated file should hold."""
    page = GENERATED.sub(lambda at: f"{at[1]}\n{section(figures)}{at[3]}", PAGE.read_text())
    return {PAGE: page, CHART: quality_chart.as_svg(figures)}


def update(figures: Json) -> None:
    """Refuses figures that are not those of a whole run."""
    wanted = ((model, *row) for model in MODELS for row in wanted_rows(model))
    if missing := [row for row in wanted if not measured_row(figures, *row)]:
        sys.exit(
            f"{len(missing)} rows are missing or failed, the first of them {', '.join(missing[0])}"
        )
    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
    for path, content in pages(figures).items():
        path.write_text(content)
