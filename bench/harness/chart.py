"""Draws the README's chart."""

from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

COLOURS = {"loadstone": "#1f6feb", "peer": "#d9822b", "floor": "#9aa4af"}
WIDTH, LEFT, LONGEST_BAR, LINE, TOP = 860, 250, 370, 15, 44


class Bar(NamedTuple):
    seconds: float
    name: str
    role: str
    quartiles: list[float]


def bars_of(row: dict[str, Any]) -> list[Bar]:
    """Loadstone from C++, the fastest peer, and the floor if the row has one."""
    timed = sorted(
        Bar(entry["seconds"], name, entry["role"], entry["quartiles"])
        for name, entry in row["contestants"].items()
    )
    ours = [bar for bar in timed if bar.name == "loadstone"]
    peers = [bar for bar in timed if bar.role == "peer"]
    return [*ours, *peers[:1], *(bar for bar in timed if bar.role == "floor")]


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def draw_row(title: str, bars: list[Bar], top: int) -> Iterator[str]:
    yield text(LEFT - 10, top + LINE * len(bars) / 2 + 3, title, ' text-anchor="end"')
    scale = LONGEST_BAR / max(bar.quartiles[1] for bar in bars)
    for line, bar in enumerate(bars):
        y, length = top + line * LINE, scale * bar.seconds
        low, high = (LEFT + scale * each for each in bar.quartiles)
        yield (
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{LINE - 3}" '
            f'fill="{COLOURS[bar.role]}"/>'
        )
        yield f'<path d="M{low:.0f} {y + 6}H{high:.0f}" stroke="#1f2328" stroke-width="2"/>'
        yield text(high + 6, y + 10, f"{bar.seconds:.3f} s, {bar.name}", ' font-size="11"')


def as_svg(rows: list[dict[str, Any]], cpu: str) -> str:
    heading = f"Each row has its own scale. A line spans the middle half of the runs. {cpu}."
    shapes, top = [text(WIDTH / 2, 24, heading, ' text-anchor="middle"')], TOP
    for row in rows:
        bars = bars_of(row)
        shapes += draw_row(row["title"].replace("`", ""), bars, top)
        top += LINE * (len(bars) + 1)
    return document(shapes, top)


def document(shapes: list[str], height: int) -> str:
    """It has its own white ground, so that it reads the same on a dark page."""
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
