"""The pages of `inspect --html` and `diff --html`, in Chromium."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401  It gives numpy the BF16 of the tiny model.
import numpy as np
import pytest
from safetensors.numpy import load_file

TINY_MODEL = Path(__file__).parents[2] / "examples/tiny-model"


def normal(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count, dtype=np.float32)


def table_of(page):
    return page.evaluate(
        "[...document.querySelectorAll('tr.tensor')].map(r => [...r.cells].map(c => c.textContent))"
    )


def names_of(page):
    return [row[0] for row in table_of(page)]


def data_of(page):
    return json.loads(page.text_content("#data"))


def colour_of(page, title):
    return page.locator(f'.cell[title^="{title}:"]').evaluate("cell => cell.style.background")


@pytest.fixture
def base():
    names = [f"h.{layer}.{role}.weight" for layer in range(12) for role in ("attn", "mlp")]
    return {name: normal(3000, seed) for seed, name in enumerate(names)}


@pytest.fixture
def tuned(base):
    factors = {"h.3.attn.weight": 1.5, "h.10.attn.weight": 1.01, "h.2.mlp.weight": 1.1}
    return base | {name: base[name] * np.float32(factor) for name, factor in factors.items()}


def test_the_map_of_a_diff_leads_to_its_tensors(show, page, save, base, tuned):
    show("diff", save(base), save(tuned), status=1)
    assert page.locator(".cell").count() == 3 * 12
    assert page.locator('.cell[title="attn, layer 3: 50%"]').count() == 1
    colours = [colour_of(page, f"attn, layer {layer}") for layer in (3, 10, 0, 1)]
    assert len(set(colours)) == 3 and colours[2] == colours[3]
    page.click('.cell[title^="mlp, layer 2:"]')
    assert [row[:3] for row in table_of(page)] == [["h.2.mlp.weight", "10%", "1.000000"]]
    page.click('.cell[title^="whole layer, layer 3:"]')
    assert names_of(page) == ["h.3.attn.weight", "h.3.mlp.weight"]
    page.get_by_role("button", name="whole layer").click()
    assert len(names_of(page)) == 24


def test_the_table_sorts_and_searches(show, page, save, base, tuned):
    show("diff", save(base), save(tuned | {"extra": normal(1)}), status=1)
    assert names_of(page)[:3] == ["h.3.attn.weight", "h.2.mlp.weight", "h.10.attn.weight"]
    page.get_by_role("button", name="relative error").click()
    assert names_of(page)[-2:] == ["h.3.attn.weight", "extra"]
    page.get_by_role("button", name="name").click()
    assert names_of(page) == ["extra", *base]
    for words, found in [
        ("H.1*MLP", ["h.1.mlp.weight", "h.10.mlp.weight", "h.11.mlp.weight"]),
        ("mlp differ", ["h.2.mlp.weight"]),
        ("only in b", ["extra"]),
        ("(", []),
    ]:
        page.get_by_label("Search").fill(words)
        assert names_of(page) == found


def assert_counts(chart, *series):
    for counts, values in zip(chart["counts"], series, strict=True):
        edges = chart["low"] + chart["width"] * np.arange(len(counts) + 1)
        assert counts == np.histogram(values.astype(np.float64), edges)[0].tolist()
        assert sum(counts) == values.size
    assert len(chart["counts"][0]) >= 24


def test_histograms_are_numpys(show, page, save):
    # The range grows many times, within a tensor and from one to the next.
    growing = normal(50_000) * np.geomspace(1e-6, 30, 50_000, dtype=np.float32)
    a = {"h.0.w": 0.01 * normal(999), "h.1.w": growing}
    b = {name: values + 0.1 * normal(values.size, 1) for name, values in a.items()}
    show("diff", save(a), save(b), status=1)
    data = data_of(page)
    all_a, all_b = (np.concatenate(list(side.values())) for side in (a, b))
    ((_, (values, differences)),) = data["histograms"]
    assert_counts(values, all_a, all_b)
    assert_counts(differences, all_b.astype(np.float64) - all_a)
    assert_counts(data["rows"][0][2][0], a["h.0.w"], b["h.0.w"])

    assert page.locator("#histograms path").count() == 2
    page.get_by_label("Values").select_option(index=1)
    assert page.locator("#histograms path").count() == 1
    page.locator("tr.tensor").first.click()
    assert page.locator("tr.opened figure").count() == 2


def test_inspect_shows_values_components_and_types(cli, show, page, tmp_path):
    file = tmp_path / "tiny.gguf"
    cli("convert", TINY_MODEL, file, "--quantize", "Q8_0", "--tensor-type", "blk.1.ffn_up*=F16")
    show("inspect", file)
    assert "Qwen3" in page.text_content("header") and "Q8_0" in page.text_content("header")
    assert page.locator("#components .label").all_text_contents() == [
        "mlp",
        "self_attn",
        "embed_tokens",
        "norms",
    ]
    assert page.locator('#types [title="layer 1: 4.1 kB of F16"]').count() == 1
    assert page.locator('#types [title^="layer 0"][title$="F16"]').count() == 0
    page.get_by_label("Measure").select_option("bits per value")
    assert page.locator('.cell[title="up_proj, layer 0: 8.5"]').count() == 1
    assert page.locator('.cell[title="up_proj, layer 1: 16"]').count() == 1

    norm = load_file(TINY_MODEL / "model.safetensors")["model.norm.weight"].astype(np.float64)
    (row,) = (row for row in table_of(page) if row[0] == "output_norm.weight")
    expected = [norm.min(), norm.max(), norm.mean(), norm.std()]
    assert list(map(float, row[4:8])) == pytest.approx(expected, rel=0.005)


def test_inspect_shows_the_values_that_scaled_codes_stand_for(cli, show, page, tmp_path):
    cli("convert", TINY_MODEL, tmp_path / "mlx", "--quantize", "mlx-8", "--group-size", 32)
    show("inspect", tmp_path / "mlx", "--include", "*.0.mlp.up_proj.*")
    weight = load_file(TINY_MODEL / "model.safetensors")["model.layers.0.mlp.up_proj.weight"]
    deviations = {row[0].rpartition(".")[2]: row[7] for row in table_of(page)}
    assert float(deviations.pop("weight")) == pytest.approx(weight.astype(float).std(), rel=0.02)
    assert deviations == {"biases": "", "scales": ""}
    show("inspect", tmp_path / "mlx", "--include", "*.0.mlp.up_proj.weight")
    assert float(table_of(page)[0][7]) == pytest.approx(weight.astype(float).std(), rel=0.02)


def test_the_headline_says_which_tensors_it_is_of(cli, show, page, tmp_path):
    cli("convert", TINY_MODEL, tmp_path / "fp8", "--quantize", "fp8")
    show("diff", TINY_MODEL, tmp_path / "fp8", status=1)
    assert "%" not in page.inner_text(".facts") and "--as-model" in page.inner_text(".note")
    show("diff", TINY_MODEL, tmp_path / "fp8", "--as-model", status=1)
    assert "of 24 tensors" in page.inner_text(".facts")
    assert "of the 14 that changed" in page.inner_text(".facts")


@pytest.mark.parametrize("command", ["inspect", "diff"])
def test_a_files_text_stays_text(show, page, save, command):
    markup = "</script><!--<script><img src=x onerror=alert(1)>/*DATA*/&amp;'\""
    names = [f"{markup}.0.{markup}", "__proto__", "a\u202e\x1bb"]
    sources = [
        save({name: normal(4, seed) for name in names}, {markup: markup * seed}) for seed in (1, 2)
    ]
    show(command, *sources[: 1 + (command == "diff")], status=int(command == "diff"))
    assert sorted(names_of(page)) == [names[0], "__proto__", r"a\u202e\x1bb"]
    assert page.locator("#metadata td").all_text_contents()[:2] == [markup, markup]
    assert markup in page.text_content("#map")
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2


@pytest.mark.parametrize("command", ["inspect", "diff"])
def test_odd_tensors_draw(show, page, save, command):
    def run(a, b, status):
        sources = [save(a), save(b)] if command == "diff" else [save(a)]
        show(command, *sources, status=status if command == "diff" else 0)
        assert sorted(names_of(page)) == sorted(a)
        assert "undefined" not in page.inner_text("body") and "NaN%" not in page.inner_text("body")

    odd = {
        "h.0.nan": np.float32([np.nan, 1, -np.inf]),
        "h.1.empty": np.zeros((0, 3)),
        "h.4000.zeros": np.zeros(5),
        "huge": np.array([-1.7e308, 1.7e308]),
        "flags": np.array([True, False]),
        "complex": np.complex64([1j]),
    }
    run(odd, {name: np.ones_like(values) for name, values in odd.items()}, 1)
    run(odd, odd, 0)
    run({}, {}, 0)


@pytest.mark.parametrize("command", ["inspect", "diff"])
def test_a_hundred_thousand_tensors_make_few_elements(show, page, save, tmp_path, command):
    names = [f"layers.{i // 1000}.experts.{i % 1000}.weight" for i in range(50_000)]
    names += [f"flat{i}" for i in range(50_000)]
    sources = [save(dict(zip(names, normal((100_000, 4), seed), strict=True))) for seed in (0, 1)]
    show(command, *sources[: 1 + (command == "diff")], status=int(command == "diff"))
    assert (tmp_path / "page.html").stat().st_size < 15_000_000
    assert page.evaluate("document.querySelectorAll('*').length") < 5000
    assert "1 to 100 of 100,000" in page.inner_text("#tensors")
    page.get_by_role("button", name="Next").click()
    assert "101 to 200 of 100,000" in page.inner_text("#tensors")
    page.get_by_label("Search").fill("layers.49.experts.999.")
    assert names_of(page) == ["layers.49.experts.999.weight"]
    page.locator("tr.tensor").click()
    assert "of its whole role:\nexperts.*" in page.inner_text("tr.opened")
