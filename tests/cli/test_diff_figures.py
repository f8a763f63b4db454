"""Relative errors and cosines against numpy's, their sums, and `--as-model`."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from model_files import TINY_MODEL, names_in, random_floats, rows

NAN, INF = np.nan, np.inf


@pytest.fixture
def diff(cli):
    def refuse(constant):
        raise AssertionError(f"{constant} is no JSON")

    def run(*arguments, status=1):
        text = cli("diff", "--json", *arguments, status=status).stdout
        return json.loads(text, parse_constant=refuse)

    return run


def expected_figures(pairs):
    a, b = (
        np.concatenate([x.astype(np.complex128).ravel() for x in side])
        for side in zip(*pairs, strict=True)
    )
    norm = np.linalg.norm
    return pytest.approx([norm(b - a) / norm(a), np.vdot(a, b).real / norm(a) / norm(b)], rel=1e-9)


def figures(row):
    return [row["relative_error"], row["cosine"]]


@pytest.mark.parametrize("size", [1, 7, 8, 8193, 100_003])
@pytest.mark.parametrize(
    "dtypes",
    [
        ("f4", "f4"),
        ("f4", ml_dtypes.bfloat16),
        ("f2", "f8"),
        ("i4", "i2"),
        ("c8", "c8"),
        ("f4", "c8"),
    ],
)
def test_a_tensors_figures(diff, save, size, dtypes):
    def values(dtype, seed):
        real = 100 * random_floats(size) + 30 * random_floats(size, seed=seed)
        is_complex = np.dtype(dtype).kind == "c"
        return (real + 1j * real[::-1] if is_complex else real).astype(dtype)

    a, b = values(dtypes[0], 1), values(dtypes[1], 2)
    (row,) = diff(save({"w": a}), save({"w": b}))["tensors"]
    assert figures(row) == expected_figures([(a, b)])
    apart = np.abs(a.astype(np.complex128) - b.astype(np.complex128))
    assert (row["different"], row["first_index"]) == ((apart > 0).sum(), [np.argmax(apart > 0)])
    assert row["max_absolute"] == pytest.approx(apart.max())


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f4", 1), ("f8", 1), ("f8", 2.0**-600), ("f8", 2.0**600), ("i4", 1), ("c8", 1 + 1j)],
)
def test_the_unchanged_part_of_a_tensor_counts(diff, save, dtype, scale):
    a = (100 * random_floats(100_000)).astype(dtype)
    b = a.copy()
    b[50_000] += 1
    (row,) = diff(save({"w": a * scale}), save({"w": b * scale}))["tensors"]
    assert figures(row) == expected_figures([(a, b)])


@pytest.mark.parametrize(
    ("a", "b", "error", "cosine"),
    [
        ([0.0, 0.0], [0.0, 0.0], 0, 1),
        ([], [], 0, 1),
        ([0.0, 0.0], [0.0, 1.0], None, None),
        ([3.0, 4.0], [0.0, 0.0], 1, None),
        ([3.0, 4.0], [-3.0, -4.0], 2, -1),
        ([NAN, -INF, 1.0], [NAN, -INF, 2.0], 1, 1),
        ([1.0, 1.0], [1.0, NAN], None, None),
        ([3e200, 4e200], [6e200, 8e200], 1, 1),
        ([3e-200, 0], [0, 4e-200], 5 / 3, 0),
        (np.float32([3e38, 3e38] * 8), np.float32([-3e38, 3e38] * 8), 2**0.5, 0),
        (np.float32([1] * 15 + [INF]), np.float32([2] * 15 + [INF]), 1, 1),
    ],
)
def test_figures_at_the_edges(diff, save, a, b, error, cosine):
    found = diff(save({"w": np.asarray(a)}), save({"w": np.asarray(b)}), status=int(error != 0))
    assert figures(found["tensors"][0]) == pytest.approx([error, cosine])


@pytest.fixture
def weights():
    return load_file(TINY_MODEL / "model.safetensors")


@pytest.fixture
def folder_with(tmp_path):
    def write(tensors, name="other"):
        folder = shutil.copytree(TINY_MODEL, tmp_path / name)
        save_file(tensors, folder / "model.safetensors")
        return folder

    return write


def test_sums_by_layer_and_role(diff, weights, folder_with):
    tuned = {
        name: (w + 0.002 * random_floats(*w.shape, seed=i)).astype(w.dtype)
        if "q_proj" in name
        else w
        for i, (name, w) in enumerate(weights.items())
    }
    found = diff(TINY_MODEL, folder_with(tuned))

    def of(part):
        return expected_figures([(weights[name], tuned[name]) for name in weights if part in name])

    assert figures(found["total"]) == of("") and figures(found["changed"]) == of("q_proj")
    assert [(row["layer_list"], row["layer"], row["tensor_count"]) for row in found["layers"]] == [
        ("model.layers", 0, 11),
        ("model.layers", 1, 11),
    ]
    assert [figures(row) for row in found["layers"]] == [of("layers.0."), of("layers.1.")]
    roles = {row["role"]: figures(row) for row in found["roles"]}
    assert roles.pop("q_proj") == of("q_proj")
    assert len(roles) == 12 and roles["attention_norm"] == roles["embed_tokens"] == [0, 1]
    cells = {(row["role"], row["layer"]): figures(row) for row in found["layer_roles"]}
    assert len(cells) == 22 and cells["q_proj", 1] == of("1.self_attn.q_proj")


def test_the_roles_of_an_unknown_model_come_from_its_names(diff, save):
    one = np.ones(2, np.float32)
    places = {
        "encoder.block.1.layer.0.q.weight": ("layer.*.q", 1),
        "decoder.block.1.layer.0.q.weight": ("layer.*.q", 1),
        "module.decoder.block.1.norm.bias": ("norm", 1),
        "2.weight": ("weight", 2),
        "shared.weight": ("shared", None),
        "cache.123456": ("cache.*", None),
    }
    a = dict.fromkeys(places, one) | {"steps.0.count": np.array([1])}
    found = diff(save(a), save({name: 2 * values for name, values in a.items()}))
    rows_by_name = {row["name"]: (row["role"], row["layer"]) for row in found["tensors"]}
    assert rows_by_name == places | {"steps.0.count": ("count", 0)}
    layers = [(row["layer_list"], row["layer"], row["tensor_count"]) for row in found["layers"]]
    assert layers == [("decoder.block", 1, 2), ("encoder.block", 1, 1), ("layers", 2, 1)]


def test_json_has_a_row_for_every_name_and_sorts(cli, diff, save):
    one = np.ones(2, np.float32)
    a = save(dict.fromkeys(["gone", "t10", "t9", "same", "shape", "nan"], one), {"k": "1"})
    b = {
        "new": one,
        "t10": 2 * one,
        "t9": 4 * one,
        "same": one,
        "shape": one[None],
        "nan": one * NAN,
    }
    b = save(b)
    found = diff(a, b, "--sort", "error")
    assert [(row["name"], row["outcome"], row["relative_error"]) for row in found["tensors"]] == [
        ("nan", "values_differ", None),
        ("t9", "values_differ", 3),
        ("t10", "values_differ", 1),
        ("same", "equal", 0),
        ("gone", "only_in_a", None),
        ("new", "only_in_b", None),
        ("shape", "shapes_differ", None),
    ]
    assert found["tensors"][-1]["b"] == {"dtype": "F32", "shape": [1, 2]}
    assert not found["equal"] and found["metadata"] == [{"key": "k", "a": "1", "b": None}]
    assert [row["name"] for row in diff(a, b, "--sort", "name")["tensors"]][-2:] == ["t9", "t10"]
    assert rows(cli("diff", a, b, "--sort", "error", status=1).stdout)[:4] == [
        "name error cosine max abs values type",
        "nan inf - inf 2 F32",
        "t9 300% 1.000000 3 2 F32",
        "t10 100% 1.000000 1 2 F32",
    ]


@pytest.fixture
def gguf(cli, tmp_path):
    cli("convert", TINY_MODEL, tmp_path / "tiny.gguf")
    return tmp_path / "tiny.gguf"


def test_a_folder_equals_its_gguf_as_a_model(cli, diff, gguf):
    for pair in [(TINY_MODEL, gguf), (gguf, TINY_MODEL)]:
        result = cli("diff", *pair, "--as-model")
        assert (result.stdout, result.stderr) == ("0 tensors different, 24 equal\n", "")
        result = cli("diff", *pair, status=1)
        assert "--as-model" in result.stderr and "--as-model" not in result.stdout
        assert "--as-model" in diff(*pair)["note"]


def test_as_model_finds_the_one_changed_tensor(diff, gguf, weights, folder_with):
    name = "model.layers.1.self_attn.k_proj.weight"
    found = diff(gguf, folder_with(weights | {name: -weights[name]}), "--as-model")
    different = [row for row in found["tensors"] if row["outcome"] != "equal"]
    assert [(row["name"], row["role"], *figures(row)) for row in different] == [
        (name, "k_proj", 2, pytest.approx(-1))
    ]


def test_as_model_ties_a_head_and_passes_over_buffers(cli, diff, gguf, weights, folder_with):
    embedding = weights["model.embed_tokens.weight"]
    buffers = {f"model.layers.{i}.self_attn.rotary_emb.inv_freq": random_floats(4) for i in (0, 1)}
    same = folder_with(weights | buffers | {"lm_head.weight": embedding.copy()}, "same")
    result = cli("diff", same, gguf, "--as-model")
    assert result.stdout == "0 tensors different, 25 equal\n"
    assert all(name in result.stderr for name in buffers)
    found = diff(gguf, folder_with(weights | {"lm_head.weight": -embedding}), "--as-model")
    assert [row["name"] for row in found["tensors"] if row["different"]] == ["lm_head.weight"]


def test_as_model_looks_through_a_trainers_prefixes(cli, save, weights):
    wrapped = save({f"module._orig_mod.{name}": w for name, w in weights.items()})
    assert "--as-model" in cli("diff", TINY_MODEL, wrapped, status=1).stderr
    assert rows(cli("diff", TINY_MODEL, wrapped, "--as-model").stdout)[-1].endswith(" 24 equal")


def test_as_model_reports_what_one_side_lacks(diff, gguf, weights, folder_with):
    weights["score.weight"] = weights.pop("model.layers.0.mlp.up_proj.weight")
    found = diff(folder_with(weights), gguf, "--as-model")["tensors"]
    assert {row["name"]: row["outcome"] for row in found if row["outcome"] != "equal"} == {
        "score.weight": "only_in_a",
        "model.layers.0.mlp.up_proj.weight": "only_in_b",
    }


def test_undecoded_scales_get_a_hint_and_no_sum(cli, diff, tmp_path):
    cli("convert", TINY_MODEL, tmp_path / "fp8", "--quantize", "fp8")
    stored = diff(TINY_MODEL, tmp_path / "fp8")
    assert "--as-model" in stored["note"] and stored["total"]["relative_error"] == 0
    assert diff(TINY_MODEL, tmp_path / "fp8", "--atol", 0)["note"] is None
    decoded = diff(TINY_MODEL, tmp_path / "fp8", "--as-model", "--sort", "error")
    assert 0.01 < decoded["total"]["relative_error"] < 0.04
    worst = decoded["tensors"][0]
    assert "quantization" not in worst["a"] and worst["b"]["dtype"] == "F32"
    assert worst["b"]["quantization"] == "scaled FP8"


def test_a_gguf_of_another_family_gets_no_hint(cli, gguf, tmp_path):
    for name in ("llama", "unheard-of"):
        other = tmp_path / f"{name}.gguf"
        cli("convert", gguf, other, "--metadata", f"general.architecture={name}")
        assert "--as-model" not in cli("diff", TINY_MODEL, other, status=1).stderr
    assert "unheard-of" in cli("diff", TINY_MODEL, other, "--as-model", status=2).stderr


def test_unrelated_tensors_get_no_hint(cli, save):
    assert cli("diff", save({"a": np.ones(1)}), save({"b": np.ones(1)}), status=1).stderr == ""


@pytest.mark.parametrize("command", ["inspect", "diff"])
def test_html_replaces_only_a_page(cli, model, out, command):
    sources = [model] * (2 if command == "diff" else 1)
    before = model.read_bytes()
    assert "ends in .html" in cli(command, *sources, "--html", model, status=2).stderr
    assert model.read_bytes() == before
    page = out.with_name("page.html")
    page.write_text("old")
    assert cli(command, *sources, "--html", page).stdout == cli(command, *sources).stdout
    assert page.read_text(encoding="utf-8").startswith("<!DOCTYPE html>")


def test_a_failed_diff_leaves_the_old_page(cli, model, out):
    page = out.with_name("page.html")
    page.write_text("old")
    cli("diff", model, "absent", "--html", page, status=2)
    assert names_in(out.parent) == ["page.html"] and page.read_text() == "old"
    assert "nowhere" in cli("diff", model, model, "--html", "nowhere/a.html", status=2).stderr
