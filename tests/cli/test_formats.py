"""The commands on npy, npz and PyTorch files."""

import argparse
import fractions
import pickle
import zipfile

import numpy as np
import pytest

from model_files import names_in, read_raw, rows


@pytest.mark.parametrize(
    ("suffix", "format"), [(".npz", "npz"), (".pt", "pytorch"), (".gguf", "gguf")]
)
def test_every_command_takes_what_convert_wrote(cli, inspect, model, out, suffix, format):
    other = out.with_suffix(suffix)
    cli("convert", model, other)
    assert inspect(other)["format"] == format
    assert "5 tensors" in cli("load", other).stdout
    assert rows(cli("print", other, "steps", "1:3").stdout)[1] == "[1, 2]"
    assert cli("verify", other).stdout.startswith("OK: 5 tensors")
    assert cli("diff", model, other).stdout.endswith("0 tensors different, 5 equal\n")
    cli("convert", other, out)
    assert read_raw(out) == read_raw(model)


def test_npy(cli, model, tensors, tmp_path):
    np.save(tmp_path / "in.npy", np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)))
    printed = cli("print", tmp_path / "in.npy", "arr_0").stdout
    assert rows(printed) == ["arr_0 I16 [2, 3]", "[[0, 1, 2],", "[3, 4, 5]]"]
    cli("convert", model, tmp_path / "out.npy", "--include", "model.norm")
    assert np.array_equal(np.load(tmp_path / "out.npy"), tensors["model.norm"])


@pytest.mark.parametrize(
    ("flags", "method"), [([], zipfile.ZIP_STORED), (["--compress"], zipfile.ZIP_DEFLATED)]
)
def test_compress(cli, model, tensors, tmp_path, flags, method):
    result = cli("convert", model, tmp_path / "out.npz", *flags)
    assert "warning" in result.stderr and "licence" in result.stderr
    with np.load(tmp_path / "out.npz") as archive:
        assert {member.compress_type for member in archive.zip.infolist()} == {method}
        np.testing.assert_equal(dict(archive), tensors)


def test_only_npz_is_compressed(cli, model, out):
    assert "cannot be compressed" in cli("convert", model, out, "--compress", status=2).stderr
    assert names_in(out.parent) == []


def test_to_names_the_format_of_a_folder_or_a_file(cli, inspect, model, tmp_path):
    cli("convert", model, f"{tmp_path}/folder/", "--to", "pytorch")
    assert names_in(tmp_path / "folder") == ["pytorch_model.bin"]
    cli("diff", model, tmp_path / "folder")
    cli("convert", model, tmp_path / "blob", "--to", "gguf")
    assert (tmp_path / "blob").read_bytes().startswith(b"GGUF")
    assert "unknown format" in cli("convert", model, tmp_path / "x", "--to", "hdf", status=2).stderr


def test_verify_checks_the_crc_that_loading_a_pytorch_file_does_not(cli, model, tensors, tmp_path):
    path = tmp_path / "model.pt"
    cli("convert", model, path)
    steps = tensors["steps"]
    path.write_bytes(path.read_bytes().replace(steps.tobytes(), steps[::-1].tobytes()))
    cli("load", path)
    assert "CRC" in cli("verify", path, status=1).stderr


def test_unknown_classes_are_listed_only_if_there_are_any(cli, inspect, model, tmp_path):
    content = {"w": np.ones(2), "rate": fractions.Fraction(1, 3), "args": argparse.Namespace()}
    with zipfile.ZipFile(path := tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(content, 2, fix_imports=False))
        archive.writestr("model/version", "3\n")
    assert inspect(path)["unknown_classes"] == ["argparse.Namespace", "fractions.Fraction"]
    lines = rows(cli("inspect", path).stdout)
    assert "unknown classes argparse.Namespace" in lines and "fractions.Fraction" in lines
    assert "unknown_classes" not in inspect(model)
