"""Each shell, on a terminal, completes what is typed when Tab is pressed."""

import os
import re
import select
import shutil
import subprocess

import pytest
from prerequisites import missing

# How each finds the script, in a file of this name.
SHELLS = {
    "bash": (["--norc"], "loadstone", "source {0}/loadstone"),
    "zsh": (["-f"], "_loadstone", "fpath=({0} $fpath); autoload compinit; compinit -uD"),
    "fish": (["--private"], "loadstone.fish", "set -p fish_complete_path {0}"),
}


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, cli, tmp_path_factory):
    """`complete("lo")` types `loadstone lo`, Tab and Enter, and gives the program's arguments."""
    shell = request.param
    if not shutil.which(shell):
        missing(f"{shell} is not installed")
    flags, name, setup = SHELLS[shell]
    home = tmp_path_factory.mktemp(shell)
    for folder in ["bin", "scripts", "work"]:
        (home / folder).mkdir()
    (home / "scripts" / name).write_text(cli("completion", shell).stdout)
    (home / "bin/loadstone").write_text('#!/bin/sh\nIFS=,\necho "<<$*>>"\n')
    (home / "bin/loadstone").chmod(0o755)
    (home / "work/my model.gguf").touch()
    # fish would fill this from the manual pages, in a process that outlives it.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)

    keyboard, terminal = os.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", shell, *flags, "-i"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=home / "work",
        env={"HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}", "TERM": "dumb"},
    )
    os.close(terminal)

    def enter(line):
        os.write(keyboard, f"{line}\n".encode())
        shown = b""
        while not (match := re.search(rb"<<(.*)>>", shown)):
            assert select.select([keyboard], [], [], 60)[0], shown
            shown += os.read(keyboard, 4096)
        return match[1].decode().split(",")

    try:
        enter(setup.format(home / "scripts") + "; loadstone")
        yield lambda words: enter(f"loadstone {words}\t")
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("ins", "inspect"),
        ("--ver", "--version"),
        ("comp", "comp"),  # It is hidden.
        ("convert a b --dry", "--dry-run"),
        ("inspect a --dry", "--dry"),  # It is another command's.
        ("inspect my", "my model.gguf"),
        ("inspect --json my", "my model.gguf"),
        ("convert a b --lora my", "my model.gguf"),
        ("convert a b --dtype my", "my"),
        ("convert a b --mmproj my", "my model.gguf"),
        ("convert a b --architecture qwen3_m", "qwen3_moe"),
        ("arch", "architectures"),
    ],
)
def test_tab_completes_the_last_word(complete, typed, expected):
    assert complete(typed) == [*typed.split()[:-1], expected]


def test_an_unknown_shell_is_wrong_usage(cli):
    assert "bash, zsh and fish" in cli("completion", "csh", status=2).stderr
