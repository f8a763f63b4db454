"""The tables that a notebook shows. They have no script, and a file's text stays text."""

import html
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from loadstone import _native

if TYPE_CHECKING:
    from loadstone._checkpoint import Checkpoint
    from loadstone._job_results import DiffResult, DiffSum, TensorDiff

# A notebook stores what it shows, so the tables stay short whatever the checkpoint.
_MOST_ROWS = 40
_MOST_DIFFERENCES = 15
_MOST_COLUMNS = 64


def _text(text: str) -> str:
    return html.escape(_native.escaped(text.encode(errors="surrogateescape")))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], left_out: int) -> str:
    """The first column is of names, and the cells are plain text."""

    def line(tag: str, cells: Sequence[str]) -> str:
        name, *rest = map(_text, cells)
        others = "".join(f"<{tag}>{cell}</{tag}>" for cell in rest)
        return f'<tr><{tag} style="text-align:left">{name}</{tag}>{others}</tr>'

    body = "".join(line("td", row) for row in rows)
    more = f"<p>and {left_out:,} more</p>" if left_out > 0 else ""
    return f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>{more}"


def _natural_key(name: str) -> list[str]:
    return [piece.zfill(12) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def checkpoint_html(checkpoint: "Checkpoint") -> str:
    """Tensors that differ only in a layer's number share a row, as in `loadstone inspect`."""
    infos = checkpoint.infos()
    kinds = [f"{info.dtype} {info.shape}" for info in infos]
    folded = _native.fold_names([info.name for info in infos], kinds)
    shown = sorted(folded[:_MOST_ROWS], key=lambda row: _natural_key(row[0]))
    rows = (
        [name, info.dtype, str(list(info.shape)), _native.size_text(info.bytes), f"{count:,}"]
        for name, first, count in shown
        for info in [infos[first]]
    )
    size = _native.size_text(sum(info.bytes for info in infos))
    title = f"<b>{_text(checkpoint.name)}</b>: {checkpoint.format}, {len(infos):,} tensors, {size}"
    left_out = sum(count for _, _, count in folded[_MOST_ROWS:])
    return f"<p>{title}</p>" + _table(["name", "dtype", "shape", "size", "count"], rows, left_out)


def _percent(error: float | None) -> str:
    return "" if error is None else "inf" if math.isinf(error) else f"{100 * error:.3g}%"


def verdict(result: "DiffResult") -> str:
    equal = sum(row.outcome == "equal" for row in result.tensors)
    counts = f"{len(result.tensors) - equal:,} of {len(result.tensors):,} tensors differ"
    if result.total.tensor_count == 0:
        return counts
    return f"{counts}, relative error {_percent(result.total.relative_error)}"


def _heat_map(roles: Sequence["DiffSum"], cells: Sequence["DiffSum"], highest: float) -> str:
    """Of one list of layers. Neighbours share a column where there are many, with their worst."""
    step = max(cell.layer or 0 for cell in cells) // _MOST_COLUMNS + 1
    errors: dict[tuple[str | None, int], float] = defaultdict(float)
    for cell in cells:
        place = cell.role, (cell.layer or 0) // step * step
        errors[place] = max(errors[place], cell.relative_error)
    layers = sorted({layer for _, layer in errors})

    def shaded(role: str | None, layer: int) -> str:
        error = errors.get((role, layer))
        shade = f"rgba(216,73,47,{min((error or 0) / highest, 1):.2f})"
        tip = f"layer {layer}: {_percent(error) or 'absent'}"
        return f'<td title="{tip}" style="padding:0 6px;background:{shade}"></td>'

    ticks = "".join(
        f'<th colspan="{len(layers[at : at + 4])}" style="text-align:left;padding:0">{layer}</th>'
        for at, layer in list(enumerate(layers))[::4]
    )
    lines = "".join(
        f"<tr><td>{_text(each.role or '')}</td>{''.join(shaded(each.role, n) for n in layers)}"
        f"<td>{_percent(each.relative_error)}</td></tr>"
        for each in roles
    )
    heading = f"<tr><th>{_text(roles[0].layer_list or '')}</th>{ticks}<th>all</th></tr>"
    return f"<table><thead>{heading}</thead><tbody>{lines}</tbody></table>"


def _heat_maps(result: "DiffResult") -> str:
    finite = (cell.relative_error for cell in result.layer_roles if cell.relative_error < math.inf)
    highest = max(finite, default=0) or 1
    in_layers = [each for each in result.roles if each.layer_list]
    worst = set(sorted(in_layers, key=lambda each: -each.relative_error)[:_MOST_ROWS])
    lists = defaultdict(list)
    for each in in_layers:
        if each in worst:
            lists[each.layer_list].append(each)
    return "".join(
        _heat_map(roles, [cell for cell in result.layer_roles if cell.layer_list == name], highest)
        for name, roles in lists.items()
    )


def _difference_cells(row: "TensorDiff") -> list[str]:
    cosine = "" if row.cosine is None else f"{row.cosine:.6f}"
    dtypes = " vs ".join(dict.fromkeys(side.dtype for side in (row.a, row.b) if side))
    return [row.name, _percent(row.relative_error), cosine, dtypes, row.outcome]


def diff_html(result: "DiffResult") -> str:
    """The map of layers against roles, and the tensors that differ most."""
    parts = [f"<p><b>{verdict(result)}</b></p>"]
    if result.note:
        parts.append(f"<p>{_text(result.note)}</p>")
    if result.total.relative_error > 0:
        parts.append(_heat_maps(result))
    different = [row for row in result.tensors if row.outcome != "equal"]
    # A tensor that is missing or misshapen has no error, and is worse than any.
    different.sort(key=lambda row: -math.inf if row.relative_error is None else -row.relative_error)
    if different:
        headings = ["name", "relative error", "cosine", "dtype", "outcome"]
        rows = map(_difference_cells, different[:_MOST_DIFFERENCES])
        parts.append(_table(headings, rows, len(different) - _MOST_DIFFERENCES))
    return "".join(parts)
