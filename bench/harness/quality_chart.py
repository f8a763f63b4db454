"""Draws KL divergence against file size, with a panel for each model."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from harness.chart import COLOURS, WIDTH, document, text
from harness.quality_figures import MODELS, OURS, PEER, SIZED, Json

LEFT, RIGHT, TOP, PANEL_HEIGHT, PANEL_GAP = 70, WIDTH - 20, 70, 300, 70
LETTER_WIDTH, LETTER_HEIGHT, MARK_RADIUS = 6.2, 10, 5
SIZED_COLOUR, GRID_COLOUR = "#1a7f37", "#e4e8ec"
# The series differ in shape too, and our dot fits inside the peer's ring, where it often falls.
MARKS = {
    PEER: f'<circle r="{MARK_RADIUS}" fill="none" stroke="{COLOURS["peer"]}" stroke-width="1.5"',
    OURS: f'<circle r="3" fill="{COLOURS["loadstone"]}"',
    SIZED: f'<path d="M0 -6L6 0L0 6L-6 0Z" fill="{SIZED_COLOUR}"',
}
CENTRED, ENDING = ' text-anchor="middle"', ' text-anchor="end"'


class Point(NamedTuple):
    x: float
    y: float


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def overlaps(self, other: "Box") -> bool:
        return (
            -self.width < self.left - other.left < other.width
            and -self.height < self.top - other.top < other.height
        )


class Axis(NamedTuple):
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)


def axis_around(values: list[float], start: float, end: float) -> Axis:
    margin = (max(values) - min(values)) * 0.07
    return Axis(min(values) - margin, max(values) + margin, start, end)


def round_numbers(low: float, high: float) -> list[float]:
    """Those among 1, 2 and 5 times a power of ten that lie in the range."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    numbers = (digit * 10.0**power for power in powers for digit in (1, 2, 5))
    return [number for number in numbers if low <= number <= high]


def line(points: list[Point], colour: str) -> str:
    path = "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
    return f'<path d="M{path}" fill="none" stroke="{colour}"/>'


def mark(series: str, point: Point) -> str:
    return f'{MARKS[series]} transform="translate({point.x:.1f} {point.y:.1f})"/>'


def draw_grid(across: Axis, up: Axis) -> Iterator[str]:
    span = across.high - across.low
    step = round_numbers(span / 10, span)[0]
    for count in range(math.ceil(across.low / step), math.floor(across.high / step) + 1):
        x = across.at(count * step)
        yield line([Point(x, up.start), Point(x, up.end)], GRID_COLOUR)
        yield text(x, up.start + 16, f"{count * step:,g} MB", CENTRED)
    for value in round_numbers(10**up.low, 10**up.high):
        y = up.at(math.log10(value))
        yield line([Point(LEFT, y), Point(RIGHT, y)], GRID_COLOUR)
        yield text(LEFT - 6, y + 4, f"{value:g}", ENDING)


def places_around(point: Point, width: float) -> Iterator[Box]:
    """Where a label might go, nearest first."""
    for distance in range(MARK_RADIUS + 3, 80, LETTER_HEIGHT):
        for rise in (0, distance, -distance):
            for left in (point.x + distance, point.x - distance - width):
                if left >= LEFT and left + width <= RIGHT:
                    yield Box(left, point.y - rise - LETTER_HEIGHT / 2, width, LETTER_HEIGHT)


def draw_labels(named: dict[str, Point], marks: list[Point], up: Axis) -> Iterator[str]:
    """A label that finds no room is left out. A line leads to each from its point."""
    taken = [
        Box(x - MARK_RADIUS, y - MARK_RADIUS, 2 * MARK_RADIUS, 2 * MARK_RADIUS) for x, y in marks
    ]
    for name, point in sorted(named.items(), key=lambda each: each[1].y):
        for box in places_around(point, len(name) * LETTER_WIDTH):
            if up.end <= box.top <= up.start - box.height and not any(map(box.overlaps, taken)):
                taken.append(box)
                edge = box.left - 1 if box.left > point.x else box.left + box.width
                yield line([point, Point(edge, box.top + box.height / 2)], "#c5ccd3")
                yield text(box.left, box.top + 8.5, name, ' font-size="10" fill="#57606a"')
                break


def draw_panel(title: str, rows: Json, top: int) -> Iterator[str]:
    every_row = [row for series in MARKS for row in rows[series].values()]
    across = axis_around([row["bytes"] / 1e6 for row in every_row], LEFT, RIGHT)
    up = axis_around([math.log10(row["divergence"]) for row in every_row], top + PANEL_HEIGHT, top)
    points = {
        series: {
            mix: Point(across.at(row["bytes"] / 1e6), up.at(math.log10(row["divergence"])))
            for mix, row in sorted(rows[series].items())
        }
        for series in MARKS
    }
    marks = [(series, point) for series in MARKS for point in points[series].values()]
    yield text(LEFT, top - 10, title, ' font-size="14" font-weight="bold"')
    middle = top + PANEL_HEIGHT // 2
    yield text(18, middle, "KL divergence", f'{CENTRED} transform="rotate(-90 18 {middle})"')
    yield from draw_grid(across, up)
    yield from draw_labels(points[PEER], [point for _, point in marks], up)
    for mix, point in points[OURS].items():
        yield line([points[PEER][mix], point], COLOURS["loadstone"])
    yield from (mark(*each) for each in marks)


def as_svg(figures: Json) -> str:
    shapes = [text(RIGHT, 28, "Lower and further left is better", ENDING)]
    for index, series in enumerate(MARKS):
        x = LEFT + MARK_RADIUS + 150 * index
        shapes += [mark(series, Point(x, 24)), text(x + 12, 28, series)]
    top = TOP
    for name, model in MODELS.items():
        shapes += draw_panel(model.title, figures["rows"][name], top)
        top += PANEL_HEIGHT + PANEL_GAP
    return document(shapes, top - PANEL_GAP // 2)
