from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], lines: Iterable[Sequence[str]], padded: bool = True) -> str:
    """Padding makes it read well in a terminal too."""
    cells = [headings, *lines]
    widths = [max(map(len, column)) if padded else 0 for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * max(width, 3) for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.0f}"
