"""The tables that a notebook shows. They have no script, and a file's text stays text."""

import html
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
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


def checkpoint_html(checkpoint: "Checkpoint") -> str:
    """Tensors that differ only in a layer's number share a row, as in `loadstone inspect`."""
    infos = checkpoint.infos()
    kinds = [f"{info.dtype} {info.shape}" for info in infos]
    folded = _native.fold_names([info.name for info in infos], kinds)
    rows = (
        [name, info.dtype, str(list(info.shape)), _native.size_text(info.bytes), f"{count:,}"]
        for name, first, count in folded[:_MOST_ROWS]
        for info in [infos[first]]
    )
    size = _native.size_text(sum(info.bytes for info in infos))
    title = f"<b>{_text(checkpoint.name)}</b>: {checkpoint.format}, {len(infos):,} tensors, {size}"
    left_out = sum(count for _, _, count in folded[_MOST_ROWS:])
    return f"<p>{title}</p>" + _table(["name", "dtype", "shape", "size", "count"], rows, left_out)


def _percent(error: float | None) -> str:
    return "" if error is None else "inf" if math.isinf(error) else f"{100 * error:.3g}%"


def verdict(result: "DiffResult") -> str:
    outcomes = Counter(row.outcome.value for row in result.tensors)
    different = len(result.tensors) - outcomes["equal"] - outcomes["not_compared"]
    text = f"{different:,} of {len(result.tensors):,} tensors differ"
    if outcomes["not_compared"]:
        text += f", {outcomes['not_compared']:,} not compared"
    if result.changed.tensor_count > 0:
        total = result.total
        text += f", relative error {_percent(total.relative_error)} over {total.tensor_count:,}"
    return text


def _heat_map(
    roles: Sequence["DiffSum"], cells: Sequence["DiffSum"], heats: Mapping[float, float]
) -> str:
    """Of one list of layers. Neighbours share a column where there are many, with their worst."""
    step = max(cell.layer or 0 for cell in cells) // _MOST_COLUMNS + 1
    errors: dict[tuple[str | None, int], float] = defaultdict(float)
    for cell in cells:
        place = cell.role, (cell.layer or 0) // step * step
        errors[place] = max(errors[place], cell.relative_error)
    layers = sorted({layer for _, layer in errors})
    name = roles[0].layer_list

    def shaded(role: str | None, layer: int) -> str:
        error = errors.get((role, layer))
        shade = f"rgba(216,73,47,{0.15 + 0.85 * heats[error] if error else 0:.2f})"
        tip = (f"layer {layer}: " if name else "") + (_percent(error) or "absent")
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
    heading = f"<thead><tr><th>{_text(name)}</th>{ticks}<th>all</th></tr></thead>" if name else ""
    return f"<table>{heading}<tbody>{lines}</tbody></table>"


def _heat_maps(result: "DiffResult") -> str:
    worst = set(sorted(result.roles, key=lambda each: -each.relative_error)[:_MOST_ROWS])
    roles = defaultdict(list)
    for each in filter(worst.__contains__, result.roles):
        roles[each.layer_list].append(each)
    shown = {(each.layer_list, each.role) for each in worst}
    # A role outside the layers is its own one cell.
    cells = [each for each in result.layer_roles if (each.layer_list, each.role) in shown]
    cells += roles.get(None, [])
    errors = [each.relative_error for each in cells]
    low, high, heats = _native.heat_scale(errors)
    heat_by_error = dict(zip(errors, heats, strict=True))
    maps = "".join(
        _heat_map(of_list, [each for each in cells if each.layer_list == name], heat_by_error)
        for name, of_list in roles.items()
    )
    legend = f"Shades run from {_percent(low)} to {_percent(high)}. " if high else ""
    if len(worst) < len(result.roles):
        legend += f"Of {len(result.roles):,} roles, these have the greatest errors."
    return f"{maps}<p>{legend}</p>"


def _errors_table(rows: list["TensorDiff"]) -> str:
    def cells(row: "TensorDiff") -> list[str]:
        cosine = "" if row.cosine is None else f"{row.cosine:.6f}"
        types = (side.quantization or side.dtype for side in (row.a, row.b) if side)
        return [row.name, _percent(row.relative_error), cosine, " vs ".join(dict.fromkeys(types))]

    worst = sorted(rows, key=lambda row: -(row.relative_error or 0))[:_MOST_DIFFERENCES]
    headings = ["name", "relative error", "cosine", "type"]
    return _table(headings, map(cells, worst), len(rows) - len(worst))


def _unpaired_table(rows: list["TensorDiff"]) -> str:
    folded = _native.fold_names([row.name for row in rows], [row.outcome.value for row in rows])
    shown = [[name, rows[first].outcome] for name, first, _ in folded[:_MOST_DIFFERENCES]]
    left_out = sum(count for _, _, count in folded[_MOST_DIFFERENCES:])
    return _table(["name", "outcome"], shown, left_out)


def diff_html(result: "DiffResult") -> str:
    """The map of layers against roles, the tensors that differ most, and those with no twin."""
    parts = [f"<p><b>{verdict(result)}</b></p>"]
    if result.note:
        parts.append(f"<p>{_text(result.note)}</p>")
    if result.changed.tensor_count > 0:
        parts.append(_heat_maps(result))
    unequal = [row for row in result.tensors if row.outcome != "equal"]
    if paired := [row for row in unequal if row.relative_error is not None]:
        parts.append(_errors_table(paired))
    if unpaired := [row for row in unequal if row.relative_error is None]:
        parts.append(_unpaired_table(unpaired))
    return "".join(parts)
