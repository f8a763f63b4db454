"""Draws the README's chart: chart.py RESULTS.json > docs/speed.svg"""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

HEADLINE_ROWS = ["cached", "f32", "f16", "pt", "uncached", "mapped", "small", "save", "durable"]
COLOURS = {"loadstone": "#1f6feb", "peer": "#d9822b", "floor": "#9aa4af"}
WIDTH, LEFT, LONGEST_BAR, LINE, TOP = 860, 250, 370, 15, 44


class Bar(NamedTuple):
    seconds: float
    name: str
    role: str


def bars_of(row: dict[str, Any]) -> list[Bar]:
    """Loadstone from C++, the fastest peer, and the floor if the row has one."""
    timed = sorted(
        Bar(entry["seconds"], name, entry["role"])
        for name, entry in row["contestants"].items()
        if "seconds" in entry
    )
    ours = [bar for bar in timed if bar.name == "loadstone"]
    peers = [bar for bar in timed if bar.role == "peer"]
    if not ours or not peers:
        sys.exit(f"the row {row['title']!r} needs a time of loadstone's and of a peer's")
    return [*ours, *peers[:1], *(bar for bar in timed if bar.role == "floor")]


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def draw_row(title: str, bars: list[Bar], top: int) -> Iterator[str]:
    yield text(LEFT - 10, top + LINE * len(bars) / 2 + 3, title, ' text-anchor="end"')
    slowest = max(bar.seconds for bar in bars)
    for line, bar in enumerate(bars):
        y, length = top + line * LINE, LONGEST_BAR * bar.seconds / slowest
        yield (
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{LINE - 3}" '
            f'fill="{COLOURS[bar.role]}"/>'
        )
        yield text(LEFT + length + 6, y + 10, f"{bar.seconds:.3f} s, {bar.name}", ' font-size="11"')


def as_svg(results: dict[str, Any]) -> str:
    if missing := [name for name in HEADLINE_ROWS if name not in results["rows"]]:
        sys.exit(f"the results lack the rows {', '.join(missing)}")
    heading = f"Shorter is better; each row has its own scale. {results['setting']['CPU']}."
    shapes, top = [text(WIDTH / 2, 24, heading, ' text-anchor="middle"')], TOP
    for name in HEADLINE_ROWS:
        row = results["rows"][name]
        bars = bars_of(row)
        shapes += draw_row(row["title"].replace("`", ""), bars, top)
        top += LINE * (len(bars) + 1)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(as_svg(json.loads(Path(sys.argv[1]).read_text())))
