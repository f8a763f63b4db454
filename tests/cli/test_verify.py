import ml_dtypes
import numpy as np
import pytest

from model_files import rows, write_raw

BYTE = {"a": ("U8", [1], b"x")}


def test_good_file(cli, model):
    assert cli("verify", model).stdout == "OK: 5 tensors, 1.61 kB, 0 NaN, 0 Inf\n"


def test_nan_and_inf_are_counted_and_legal(cli, save):
    mask = np.zeros(3_000_000, ml_dtypes.bfloat16)
    mask[::1000] = -np.inf
    mask[-1] = np.nan
    tensors = {"mask": mask, "z": np.array([complex(1, np.nan)], np.complex64), "ok": np.ones(2)}
    assert rows(cli("verify", save(tensors)).stdout) == [
        "name NaN Inf",
        "mask 1 3,000",
        "z 1 0",
        "",
        "OK: 3 tensors, 6 MB, 2 NaN, 3,000 Inf",
    ]


def test_scaled_weights_are_read_as_stored(cli, tmp_path):
    tensors = {
        "l.weight": ("F8_E4M3", [1, 2], b"\x7f\x00"),
        "l.weight_scale": ("F32", [], np.float32(2).tobytes()),
    }
    assert "1 NaN, 0 Inf" in cli("verify", write_raw(tmp_path / "scaled", tensors)).stdout


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"tensors": BYTE, "extra": b"12"}, "2 extra bytes"),
        ({"tensors": BYTE, "metadata": {"epoch": 3}}, "epoch"),
        ({"tensors": {"new": ("F3", [8], b"abc"), **BYTE}}, "unknown dtype F3"),
        ({"tensors": {"flags": ("BOOL", [4], b"\0\1\2\xff")}}, "2 bytes other than 0 and 1"),
    ],
)
def test_what_opens_but_breaks_a_rule_fails(cli, tmp_path, content, words):
    source = write_raw(tmp_path / "odd", **content)
    cli("inspect", source)
    result = cli("verify", source, status=1)
    assert words in result.stderr
    assert result.stdout.startswith("FAILED with 1 problem:")


def test_every_problem_is_reported(cli, tmp_path):
    tensors = {"new": ("F3", [8], b"abc"), "flags": ("BOOL", [1], b"\2")}
    result = cli("verify", write_raw(tmp_path / "odd", tensors, extra=b"1"), status=1)
    assert result.stderr.count("loadstone: error:") == 3


def test_an_ignored_file_is_only_a_warning(cli, model, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    for name in ["model.safetensors", "model.fp16.safetensors"]:
        (folder / name).write_bytes(model.read_bytes())
    error = cli("verify", folder).stderr
    assert "warning" in error and "model.fp16.safetensors" in error


def test_a_damaged_config_is_told(cli, model):
    (model.parent / "config.json").write_text("{bad")
    assert "config.json: not valid JSON" in cli("verify", model.parent).stderr
