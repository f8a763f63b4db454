"""The archives of scripts/package, which are in LOADSTONE_DIST."""

import hashlib
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from bare_root import MANYLINUX

EMULATE = Path(__file__).parents[2] / "scripts/emulate"
LAUNCHERS = {
    "linux-x86_64": [],
    "linux-arm64": [EMULATE, "arm64"],
    "windows-x86_64": [EMULATE, "windows"],
}
MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    found = {}
    for system in [*LAUNCHERS, "macos-arm64"]:
        folder = tmp_path_factory.mktemp(system)
        (archive,) = Path(os.environ["LOADSTONE_DIST"]).glob(f"*-{system}.*")
        shutil.unpack_archive(archive, folder)
        (found[system],) = folder.glob("*/loadstone*")
    return found


def test_each_has_the_licences(programs):
    for program in programs.values():
        for library in ("fmt", "curl", "openssl", "highway", "re2"):
            assert any((program.parent / "licences" / library).iterdir())


def test_each_needs_only_what_its_system_has(programs):
    for system in ("linux-x86_64", "linux-arm64"):
        needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", programs[system]))
        assert needed and all(map(MANYLINUX.fullmatch, needed))
        assert not any("c++" in name for name in needed)

    headers = output_of("x86_64-w64-mingw32-objdump", "-p", programs["windows-x86_64"])
    needed = re.findall(r"DLL Name: (\w+)", headers.replace("KERNEL32", "kernel32"))
    assert "kernel32" in needed and not any(name.startswith("lib") for name in needed)

    mach_o = programs["macos-arm64"].read_bytes()
    magic, processor, _, _, _, commands_size = struct.unpack_from("<6I", mach_o)
    assert (magic, processor) == (0xFEEDFACF, 0x0100000C)
    commands = mach_o[32 : 32 + commands_size]
    assert re.findall(rb"/[\w/.]+dylib", commands) == [b"/usr/lib/libSystem.B.dylib"]


def test_a_real_model_gives_the_same_bytes_on_each(programs, tmp_path):
    source = output_of(programs["linux-x86_64"], "pull", MODEL).strip()
    hashes = {}
    for system, launcher in LAUNCHERS.items():
        result = tmp_path / "model.gguf"
        output_of(*launcher, programs[system], "convert", source, result, "--quantize", "Q4_K_M")
        hashes[system] = hashlib.sha256(result.read_bytes()).hexdigest()
        result.unlink()
    assert len(set(hashes.values())) == 1, hashes
