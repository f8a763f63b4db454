"""What `convert` does to tensors and metadata."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file

from model_files import names_in, read_metadata, read_raw, rows

LAYERS = [f"model.layers.{i}.weight" for i in range(3)]


def test_nothing_changes_unless_asked(cli, model, out):
    assert rows(cli("convert", model, out).stdout) == ["wrote 5 tensors, 1.61 kB:", str(out)]
    assert read_raw(out) == read_raw(model)
    assert read_metadata(out) == read_metadata(model)


def test_no_tensors_and_no_metadata(cli, save, out):
    cli("convert", save({}), out)
    assert read_raw(out) == {} and read_metadata(out) is None


def test_dtype_and_keep(cli, model, tensors, out):
    cli("convert", model, out, "--dtype", "bf16", "--keep", "*norm", "--keep", "*.0.*")
    for name in LAYERS[1:]:
        tensors[name] = tensors[name].astype(ml_dtypes.bfloat16)
    assert {name: t[2] for name, t in read_raw(out).items()} == {
        name: values.tobytes() for name, values in tensors.items()
    }


def test_overflow_warns_once(cli, save, out):
    source = save({"huge": np.full(5_000_000, 1e30, np.float32)})
    assert cli("convert", source, out, "--dtype", "F16").stderr.count('"huge"') == 1


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--include *.weight", LAYERS),
        ("--include steps --include *norm", ["model.norm", "steps"]),
        ("--include [ms]*[ms]", ["model.norm", "steps"]),
        ("--exclude model.* --exclude model.norm", ["steps"]),
        ("--include model.* --exclude *.[01].*", [LAYERS[2], "model.norm"]),
        ("--root model.layers", ["0.weight", "1.weight", "2.weight"]),
        ("--root model. --include norm --rename ^=x.", ["x.norm"]),
        (r"--include *.1.* --rename model\.layers\.(\d)=h\1 --rename \.weight=", ["h1"]),
        ("--include steps --rename s=a=b", ["a=btepa=b"]),
    ],
)
def test_choosing_and_naming(cli, model, out, flags, names):
    assert cli("convert", *flags.split(), model, out).stderr == ""
    assert sorted(read_raw(out)) == names


def test_keep_sees_names_before_they_are_renamed(cli, model, tensors, out):
    cli("convert", model, out, "--dtype=F16", "--keep=model.norm", "--rename=norm=scale")
    assert np.array_equal(load_file(out)["model.scale"], tensors["model.norm"])


@pytest.mark.parametrize(
    "flags",
    [
        "--include steps --include typo",
        "--exclude typo",
        "--dtype F16 --keep typo",
        "--rename typo=x",
        "--drop-metadata typo",
    ],
)
def test_a_pattern_that_matches_nothing_warns(cli, model, out, flags):
    (line,) = cli("convert", model, out, *flags.split()).stderr.splitlines()
    assert line.startswith(f'loadstone: warning: {flags.split()[-2]} "typo')


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--include typo", 1, "leave none of the 5 tensors"),
        ("--exclude *", 1, "leave none"),
        ("--root mod", 1, "keys are: model, steps"),
        (r"--rename \d=n", 1, "model.layers.n.weight"),
        ("--rename steps=__metadata__", 1, "__metadata__"),
        ("--rename (=x", 2, "("),
        (r"--rename steps=\1", 2, "steps"),
        ("--dtype I8", 2, "I8"),
    ],
)
def test_refused_before_anything_is_written(cli, model, out, flags, status, words):
    for dry_run in [[], ["--dry-run"]]:
        assert words in cli("convert", model, out, *flags.split(), *dry_run, status=status).stderr
    assert names_in(out.parent) == []


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--metadata author=a=b --metadata new=", {"author": "a=b", "licence": "MIT", "new": ""}),
        ("--drop-metadata author", {"licence": "MIT"}),
        ("--drop-metadata author --drop-metadata licence", {}),
    ],
)
def test_metadata(cli, model, out, flags, expected):
    cli("convert", model, out, *flags.split())
    assert (read_metadata(out) or {}) == expected


def test_dry_run_shows_the_result_and_writes_nothing(cli, model, out):
    folder = out.parent / "new"
    arguments = ["convert", model, folder, "--dtype=F16", "--root=model", "--max-shard-size=600"]
    lines = rows(cli(*arguments, "--dry-run").stdout)
    assert names_in(out.parent) == []
    assert "layers.{0..2}.weight F16 [16, 8] 256 B x 3" in lines
    cli(*arguments)
    promised = lines[lines.index("would write 4 tensors, 784 B:") + 1 :]
    assert sorted(promised) == sorted(map(str, folder.iterdir()))
