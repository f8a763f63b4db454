"""The default limits, with 1 GB of address space. bench/scale times them, and has costlier ones."""

import re

import pytest

from hostile import makers
from hostile.cases import CASES, METADATA, limit_address_space
from model_files import rows
from systems import IS_NATIVE_LINUX, IS_WINDOWS, needs_native_linux


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if not case.is_costly],
    ids=lambda case: f"{case.limit or 'memory'}: {case.name}",
)
def test_is_refused_by_name(cli, tmp_path, case):
    if case.limit is None and not IS_NATIVE_LINUX:
        pytest.skip("it needs a limit on memory, under which an emulator would not start")
    limit = limit_address_space if IS_NATIVE_LINUX else None
    result = cli(*case.make(tmp_path), status=1, preexec_fn=limit)
    result.stderr = result.stderr.replace("Z:/", "/")  # Wine's drive for the root.
    assert case.is_met_by(result, tmp_path), result.stderr


@needs_native_linux
def test_a_listing_that_memory_cannot_hold_names_its_file(cli, tmp_path):
    """The file opens, and `inspect` then runs out."""
    (case,) = (case for case in CASES if case.name == "safetensors, 50 MB of metadata")
    error = cli(*case.make(tmp_path), status=1, preexec_fn=limit_address_space).stderr
    assert f"{tmp_path / 'input'}: there is no memory to" in error


def test_a_raised_limit_holds_while_an_archive_is_recognised(cli, tmp_path):
    source = makers.write(tmp_path / "a", *makers.archive(b"a/data.pkl", [], more=METADATA))
    error = cli("inspect", source, "--limit", "metadata_bytes=600MB", status=1).stderr
    assert "no zip entry" in error


def test_what_strings_hold_is_not_counted(cli, tmp_path):
    """Long enough to be read in pieces, with escapes on both sides of each seam."""
    makers.write(tmp_path / "shard", *makers.zero_tensors({"w": [1]}))
    note = b'[,\\"{\\\\' * 2_500_000
    text = b'{"note": "%b", "more": [1, 2], "weight_map": {"w": "shard"}}' % note
    cli("inspect", makers.write(tmp_path / "index", text), "--limit", "tensors=1")


@pytest.mark.skipif(IS_WINDOWS, reason="Windows counts a mapping as memory in use")
def test_a_file_larger_than_memory_is_inspected_and_mapped(cli, inspect, tmp_path):
    size = makers.larger_than_memory(source := tmp_path / "huge")
    with source.open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"\0\0\xe0\x40")
    assert inspect(source)["tensors"][0]["bytes"] == size
    assert "7" in cli("print", source, "w", f"{size // 4 - 1}:").stdout.splitlines()[-1]
    _, loaded, _, rate, memory = rows(cli("load", source, "--io", "map").stdout)
    assert memory.startswith(f"memory 0 B active, {loaded[7:-7]} mapped") and "not touched" in rate


@pytest.mark.parametrize(
    "restrict", [None, pytest.param(limit_address_space, marks=needs_native_linux)]
)
def test_a_load_larger_than_memory_is_refused_with_both_sizes(cli, tmp_path, restrict):
    size = makers.larger_than_memory(source := tmp_path / "huge")
    error = cli("load", source, "--io", "read", status=1, preexec_fn=restrict).stderr
    assert re.search(f"need {size:,} bytes of memory, and [0-9,]+ are available", error)
