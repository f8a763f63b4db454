"""The figures of `diff`, and the tables that a notebook shows of it and of a checkpoint."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest

import loadstone

TAGS = {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
MARKUP = "<img src=x onerror=alert(1)>&'\""


def layers(count, changes=None):
    names = [f"h.{layer}.{role}.weight" for layer in range(count) for role in ("attn", "mlp")]
    return {name: np.full(4, (changes or {}).get(name, 1), np.float32) for name in names}


def tables_of(shown):
    """Fails unless the markup is well formed."""
    root = ElementTree.fromstring(f"<div>{shown._repr_html_()}</div>")
    assert {each.tag for each in root.iter()} <= TAGS
    return [
        [[cell.text for cell in row] for row in table.iter("tr")] for table in root.iter("table")
    ]


def test_diff_gives_errors_sums_and_a_page(tmp_path):
    b = layers(3, {"h.2.mlp.weight": 3, "h.0.attn.weight": 1.5}) | {"new": np.ones(1)}
    result = loadstone.diff(layers(3), b, sort="error", html=tmp_path / "page.html")
    worst, last = result.tensors[0], result.tensors[-1]
    assert (worst.name, worst.role, worst.layer) == ("h.2.mlp.weight", "mlp", 2)
    assert (worst.relative_error, worst.cosine) == pytest.approx((2, 1))
    assert (last.name, last.layer, last.relative_error, last.cosine) == ("new", None, None, None)
    assert result.total.relative_error == pytest.approx(math.sqrt(4.25 / 6))
    assert result.changed.relative_error == pytest.approx(math.sqrt(4.25 / 2))
    assert result.layers[1] == loadstone.DiffSum("h", 1, None, 2, 0, 1)
    assert [(each.role, each.layer) for each in result.roles] == [("attn", None), ("mlp", None)]
    assert result.layer_roles[-1].relative_error == 2
    assert "h.2.mlp.weight" in (tmp_path / "page.html").read_text()
    assert (
        repr(result) == "<loadstone.DiffResult: 3 of 7 tensors differ, relative error 84.2% over 6>"
    )


def test_as_model_and_its_note():
    wrapped = {f"module.{name}": values for name, values in layers(2).items()}
    assert "--as-model" in loadstone.diff(layers(2), wrapped).note
    result = loadstone.diff(layers(2), wrapped, as_model=True)
    assert result.equal and result.note is None
    with pytest.raises(ValueError, match='did you mean "error"'):
        loadstone.diff({}, {}, sort="eror")


def test_a_checkpoint_is_a_table_of_folded_names():
    with loadstone.open(layers(12) | {MARKUP + "\x1b": np.zeros((2, 3))}) as checkpoint:
        assert tables_of(checkpoint) == [
            [
                ["name", "dtype", "shape", "size", "count"],
                [MARKUP + r"\x1b", "F64", "[2, 3]", "48 B", "1"],
                ["h.{0..11}.attn.weight", "F32", "[4]", "16 B", "12"],
                ["h.{0..11}.mlp.weight", "F32", "[4]", "16 B", "12"],
            ]
        ]
    assert checkpoint._repr_html_() is None


def test_a_diff_is_a_map_and_a_table():
    odd = f"{MARKUP}.0.{MARKUP}"
    a = layers(3) | {odd: np.ones(1), "x.0": np.ones(1), "x.1": np.ones(1)}
    result = loadstone.diff(a, layers(3, {"h.1.mlp.weight": 2}) | {odd: np.array([np.nan])})
    odd_map, heat_map, tensors, unpaired = tables_of(result)
    assert odd_map[1] == [MARKUP, None, "inf"]
    assert heat_map[1:] == [["attn", None, None, None, "0%"], ["mlp", None, None, None, "57.7%"]]
    assert 'title="layer 1: 100%"' in result._repr_html_()
    assert unpaired[1:] == [["x.{0..1}", "only_in_a"]]
    assert tensors[1:] == [
        [odd, "inf", None, "F64"],
        ["h.1.mlp.weight", "100%", "1.000000", "F32"],
    ]


def test_the_tables_stay_short():
    a = {f"t{i}": np.ones(1) for i in range(3000)} | layers(1000)
    result = loadstone.diff(a, {name: 2 * values for name, values in a.items()})
    assert len(result._repr_html_()) < 30_000 and "and 4,985 more" in result._repr_html_()
    assert len(loadstone.open(a)._repr_html_()) < 10_000
