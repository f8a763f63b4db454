"""The release's Go tests and its Go program compile and pass with today's Go package."""

import hashlib
import re
import shutil

import pytest

import places
from commands import output_of, using


def released_test_files():
    return sorted((places.released_source() / "go").glob("*_test.go"))


def released_tests():
    text = "".join(file.read_text() for file in released_test_files())
    names = re.findall(r"^func (Test\w+)\(t ", text, re.MULTILINE)
    assert names, "the release has no Go tests"
    return names


def build(sources, folder, *command):
    """Builds them as a module of their own, which imports today's package."""
    folder.mkdir()
    for source in sources:
        shutil.copy(source, folder)
    prefix = places.todays_prefix()
    # Go's cache does not look at headers outside the package.
    header = hashlib.sha256((prefix / "include/loadstone/c.h").read_bytes()).hexdigest()
    variables = using(prefix) | {"CGO_CPPFLAGS": f"-DHEADER_{header}"}
    replacement = f"-replace=loadstone={places.CHECKOUT / 'go'}"
    output_of("go", "mod", "init", "consumer", cwd=folder)
    output_of("go", "mod", "edit", "-require=loadstone@v0.0.0", replacement, cwd=folder)
    output_of("go", *command, "-o", "program", ".", cwd=folder, **variables)
    return folder / "program"


def run(program, *arguments):
    return output_of(program, *arguments, cwd=program.parent, **using(places.todays_prefix()))


@pytest.fixture(scope="module")
def go_tests(tmp_path_factory):
    tree = tmp_path_factory.mktemp("go")
    (tree / "examples").symlink_to(places.released_source() / "examples")
    return build(released_test_files(), tree / "go", "test", "-c", "-vet=off")


@pytest.mark.parametrize("name", released_tests())
def test_a_released_test_passes(go_tests, name):
    assert f"--- PASS: {name} " in run(go_tests, "-test.v", f"-test.run=^{name}$")


def test_the_released_program_runs(tiny_model, tmp_path):
    sources = (places.released_source() / "go/testdata/consumer").glob("*.go")
    assert "BF16 [128 32]" in run(build(sources, tmp_path / "consumer", "build"), tiny_model)
