"""The README's examples run as pasted, in order, in a fresh clone and on models from the Hub."""

import os
import subprocess

import ml_dtypes  # noqa: F401  It gives numpy the model's BF16.
import pytest
from safetensors.numpy import load_file

from manual import README, ROOT, examples_in

FIRST, *EXAMPLES = examples_in(README)


def texts(language):
    found = [each.text for each in EXAMPLES if each.language == language]
    assert found
    return found


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1500, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The clone after the shell's examples, of which only a `diff` may end with status 1."""
    folder = tmp_path_factory.mktemp("readme") / "loadstone"
    output_of("git", "clone", "--quiet", ROOT, folder)
    strict = "trap '[[ $? == 1 && $BASH_COMMAND == loadstone\\ diff* ]] || exit 1' ERR\n"
    script = strict + "".join(texts("sh")) + "[[ $(command -v loadstone) == $PWD/* ]]"
    output_of("bash", "-c", script, cwd=folder, env={**os.environ, "CCACHE_BASEDIR": str(folder)})
    return folder


@pytest.fixture(scope="module")
def first_value(clone):
    return float(load_file(clone / "smol/model.safetensors")["model.norm.weight"][0])


def test_ci_runs_the_first_commands_itself():
    commands = [line.partition("#")[0].strip() for line in FIRST.text.splitlines()]
    stages = (ROOT / ".ci/run").read_text().splitlines()
    assert commands and [each for each in commands if f"stage {each}" not in stages] == []


def test_no_example_is_passed_over():
    assert {each.language for each in EXAMPLES} == {"sh", "python", "cpp"}


def test_the_commands(clone):
    assert (clone / "smol.gguf").read_bytes()[:4] == b"GGUF"
    assert "BF16 vs Q4_K" in (clone / "report.html").read_text()


def test_python(clone, first_value):
    said = output_of(clone / ".venv/bin/python", "-c", "".join(texts("python")), cwd=clone)
    assert float(said.strip("[ ").split()[0]) == pytest.approx(first_value)


def test_cpp(clone, first_value, program, tmp_path):
    """It is linked as docs/install.md says."""
    output_of("cmake", "--install", program.parents[1], "--prefix", tmp_path)
    (source,) = texts("cpp")
    (tmp_path / "engine.cpp").write_text(source)
    (package,) = tmp_path.rglob("loadstone.pc")
    line = "c++ -std=c++20 engine.cpp $(pkg-config --cflags --libs loadstone)"
    environment = {**os.environ, "PKG_CONFIG_PATH": str(package.parent)}
    output_of("bash", "-c", line, cwd=tmp_path, env=environment)
    assert float(output_of(tmp_path / "a.out", cwd=clone)) == pytest.approx(first_value, rel=1e-5)
