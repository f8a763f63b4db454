import hashlib
import json

import ml_dtypes
import numpy as np
import pytest

from model_files import random_floats, rows, write_raw


def table(result):
    return rows(result.stdout.split("\n\n")[0])[1:]


def test_table_and_summary(cli, model):
    assert rows(cli("inspect", model).stdout) == [
        "name dtype shape size count",
        "model.layers.{0..2}.weight F32 [16, 8] 512 B x 3",
        "model.norm F32 [8] 32 B",
        "steps I64 [5] 40 B",
        "",
        "format safetensors",
        f"files {model}",
        "metadata author = me",
        "licence = MIT",
        "dtypes F32: 4 tensors, 392 values, 1.57 kB",
        "I64: 1 tensor, 5 values, 40 B",
        "total 5 tensors, 397 values, 1.61 kB",
    ]


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        ([f"h.{i}.w" for i in range(12)], ["h.{0..11}.w"]),
        (["0.w", "2.w", "3.w", "4.w"], ["{0,2..4}.w"]),
        (["l.0.e.0", "l.0.e.1", "l.1.e.0", "l.1.e.1"], ["l.{0..1}.e.{0..1}"]),
        (["l.0.e.0", "l.0.e.1", "l.1.e.0"], ["l.0.e.{0..1}", "l.1.e.0"]),
        (["a.1", "a.01", "fc1", "fc2", "x." + "9" * 30], None),
        ([".", ".1", "1.", "a..2"], None),
    ],
)
def test_folded_names_stand_for_exactly_the_tensors(cli, save, names, folded):
    source = save({name: np.zeros(1) for name in names})
    assert [row.split()[0] for row in table(cli("inspect", source))] == (folded or names)


def test_another_shape_or_dtype_does_not_fold(cli, save):
    source = save({"h.0": np.zeros(1), "h.1": np.zeros(2), "h.2": np.zeros(1, np.int64)})
    assert len(table(cli("inspect", source))) == 3


def test_tables_sort_numbers_by_value(cli, save):
    names = ["h", "h.1", "h.1.w", "h.2.w", "h.10.w", "h.19", "h.100", "h.a", "h2", "h11"]
    source = save({name: np.zeros(1) for name in names})
    assert [row.split()[0] for row in table(cli("inspect", source, "--all"))] == names


def test_all_lists_everything(cli, save, tmp_path):
    source = save({f"h.{i}": np.zeros(4) for i in range(6)}, {"card": "é" * 500})
    cli("convert", source, tmp_path / "shards", "--max-shard-size", "32")
    short = cli("inspect", tmp_path / "shards").stdout
    assert "4 more" in short and "é" * 100 not in short
    full = cli("inspect", tmp_path / "shards", "--all")
    assert len(table(full)) == full.stdout.count("-of-00006") == 6
    assert "é" * 500 in full.stdout


def test_100000_tensors(cli, save, inspect):
    names = [f"layers.{i}.experts.{j}.w" for i in range(100) for j in range(1000)]
    source = save(dict.fromkeys(names, np.ones(2, np.float32)))
    assert table(cli("inspect", source)) == [
        "layers.{0..99}.experts.{0..999}.w F32 [2] 8 B x 100,000"
    ]
    assert [t["name"] for t in inspect(source, "--hash")["tensors"]] == sorted(names)


def test_json(inspect, save):
    assert inspect(save({"a": np.zeros((2, 3), np.float16)}, {"k": "v", "l": ""})) == {
        "format": "safetensors",
        "metadata": {"k": "v", "l": ""},
        "tensors": [{"name": "a", "dtype": "F16", "shape": [2, 3], "bytes": 12}],
    }


def test_no_tensors(cli, inspect, save):
    source = save({})
    assert inspect(source, "--hash") == {"format": "safetensors", "metadata": {}, "tensors": []}
    assert "total 0 tensors, 0 values, 0 B" in rows(cli("inspect", source).stdout)


def test_json_keeps_odd_names_in_ascii(cli, save):
    name = 'é"\\\x1b\x7f\x9b\0😀'
    text = cli("inspect", save({name: np.zeros(1)}, {name: name}), "--json").stdout
    assert text.isascii() and text.replace("\n", "").isprintable()
    assert json.loads(text)["tensors"][0]["name"] == json.loads(text)["metadata"][name] == name


def test_hash(cli, inspect, save):
    tensors = {
        "large": random_floats(3001, 1009),
        "empty": np.zeros((0, 3), np.float32),
        "scalar": np.array(7, np.float32),
        "bytes": np.arange(251, dtype=np.uint8),
    }
    source = save(tensors)
    expected = {name: hashlib.sha256(t.tobytes()).hexdigest() for name, t in tensors.items()}
    assert {t["name"]: t["sha256"] for t in inspect(source, "--hash")["tensors"]} == expected
    listed = map(str.split, table(cli("inspect", source, "--hash")))
    assert {words[0]: words[-1] for words in listed} == expected


@pytest.mark.parametrize(
    "values",
    [
        random_floats(2_000_003),
        random_floats(100_000) + 1e6,
        np.linspace(-1e300, 1e300, 50_000) + 1e299,
        np.geomspace(1e-300, 1e308, 600_000) * np.resize([1, -1], 600_000),
        np.array([1e17, -1e17, 3, 3]),
        np.linspace(1e-310, 3e-308, 1000),
        np.array([np.nan] * 20_000 + [np.inf, 1, -np.inf, 2, 6], np.float16),
        random_floats(999).astype(ml_dtypes.bfloat16),
        np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e5m2)[:200],
        np.array([3 + 4j, 1j, complex(np.nan, 0), complex(0, np.inf)], np.complex64),
        np.array([-128, 5, 127], np.int8),
        np.array([True, False, True]),
    ],
    ids=lambda values: values.dtype.name,
)
def test_stats_agree_with_numpy(inspect, save, values):
    wide = np.abs(values) if np.iscomplexobj(values) else values
    wide = wide.astype(np.float64).astype(np.longdouble)
    finite = wide[np.isfinite(wide)]
    assert inspect(save({"a": values}), "--stats")["tensors"][0]["stats"] == {
        "min": finite.min(),
        "max": finite.max(),
        "mean": pytest.approx(float(finite.mean()), rel=1e-9, abs=0),
        "std": pytest.approx(float(finite.std()), rel=1e-9, abs=0),
        "nan": np.isnan(wide).sum(),
        "inf": np.isinf(wide).sum(),
    }


def test_stats_table(cli, save):
    tensors = {
        "u": np.array([2**64 - 3, 2**64 - 1], np.uint64),
        "e": np.zeros(0, np.float32),
        "n": np.array([np.nan, np.inf, np.inf], np.float32),
    }
    assert table(cli("inspect", save(tensors), "--stats")) == [
        "e F32 [0] 0 B - - - - 0 0",
        "n F32 [3] 12 B - - - - 1 2",
        f"u U64 [2] 16 B {2**64 - 3} {2**64 - 1} 1.8447e+19 1 0 0",
    ]


def test_stats_of_packed_and_scaled_weights_are_of_the_stored_values(cli, inspect, tmp_path):
    tensors = {
        "packed": ("F4", [2], b"\x7a"),  # -1 and 6
        "l.weight": ("F8_E4M3", [1, 2], np.array([2, 4], ml_dtypes.float8_e4m3fn).tobytes()),
        "l.weight_scale": ("F32", [], np.float32(100).tobytes()),
    }
    source = write_raw(tmp_path / "scaled", tensors)
    stats = [t["stats"] for t in inspect(source, "--stats")["tensors"]]
    assert [(s["min"], s["max"]) for s in stats] == [(-1, 6), (2, 4), (100, 100)]
    assert "quantised scaled FP8: 2 tensors, 3 values, 6 B" in rows(cli("inspect", source).stdout)


def test_unknown_dtype_lists_and_is_not_read(cli, tmp_path):
    source = write_raw(tmp_path / "new", {"a": ("F3", [8], b"abc"), "b": ("U8", [1], b"x")})
    assert table(cli("inspect", source))[0] == "a F3 [8] 3 B"
    result = cli("inspect", source, "--json", "--hash", "--stats")
    a, b = json.loads(result.stdout)["tensors"]
    assert (a["dtype"], a["sha256"], a["stats"]) == ("F3", None, None)
    assert b["sha256"] == hashlib.sha256(b"x").hexdigest()
    assert "F3 are not read" in result.stderr


def test_include(cli, inspect, model):
    names = [
        tensor["name"]
        for tensor in inspect(model, "--include", "*.1.*", "--include", "steps")["tensors"]
    ]
    assert sorted(names) == ["model.layers.1.weight", "steps"]
    result = cli("inspect", model, "--include", "steps", "--include", "nothing*")
    assert rows(result.stdout)[-1] == "total 1 tensor, 5 values, 40 B"
    assert 'warning: --include "nothing*" matches no tensor' in result.stderr
    assert "matches no tensor" in cli("inspect", model, "--include", "nothing*", status=1).stderr
