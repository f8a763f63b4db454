"""The program as a process: signals, terminals and peak memory."""

import contextlib
import fcntl
import os
import pty
import signal
import struct
import subprocess
import sys
import termios

import numpy as np
import pytest
from safetensors.numpy import save_file

from model_files import names_in, random_floats, read_raw, write_zeros
from systems import IS_WINDOWS, needs_native_linux, needs_unix

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@contextlib.contextmanager
def on_terminal(command, columns=80, **options):
    """Runs with standard error on a terminal, and gives the process and the terminal's far end."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with (
        open(screen, "rb", buffering=0) as far_end,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, **options) as process,
    ):
        os.close(terminal)
        try:
            yield process, far_end
        finally:
            process.kill()


def read_all(screen):
    shown = b""
    with contextlib.suppress(OSError):  # How Linux ends a terminal whose program has gone.
        while part := screen.read(4096):
            shown += part
    return shown.decode()


def last_line(shown):
    line = ""
    for drawn in shown.split("\n")[-1].split("\r"):
        line = drawn + line[len(drawn) :]
    return line.strip()


@pytest.mark.parametrize("command", ["inspect --hash", "load", "verify", "diff", "convert"])
@needs_unix
def test_progress_bar_is_drawn_and_erased(program, save, out, command):
    source = save({"w": random_floats(5_000_000)})
    second = {"diff": [source], "convert": [out]}.get(command, [])
    with on_terminal([program, *command.split(), source, *second]) as (process, screen):
        shown = read_all(screen)
        assert process.wait() == 0
        assert b"\r" not in process.stdout.read()
    assert "#] 100%" in shown and "of 20 MB" in shown
    assert last_line(shown) == ""


@needs_unix
def test_progress_bar_fits_a_narrow_terminal(program, model):
    with on_terminal([program, "verify", model], columns=20) as (_, screen):
        assert max(map(len, read_all(screen).split("\r"))) == 19


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
@pytest.mark.parametrize("destination", ["out.safetensors", "new-folder"])
@needs_unix
def test_a_signal_leaves_nothing_behind(program, tmp_path, out, number, destination):
    source = write_zeros(tmp_path / "long", [2**30])
    out.write_text("precious")
    command = [program, "convert", source, out.with_name(destination), "--dtype=F16", "--force"]
    options = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with on_terminal(command, **options) as (process, screen):
        shown = screen.read(1).decode()  # The bar is there once the writing has begun.
        process.send_signal(number)
        shown += read_all(screen)
        assert process.wait() == -number
    assert "100%" not in shown and last_line(shown) == ""
    assert names_in(out.parent) == [out.name] and out.read_text() == "precious"


@needs_unix
def test_nohup_is_respected(program, tmp_path, out):
    source = write_zeros(tmp_path / "long", [2**26])
    command = [program, "convert", source, out, "--dtype=F16", "--no-sync"]
    options = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with on_terminal(command, **options) as (process, screen):
        screen.read(1)
        process.send_signal(signal.SIGHUP)
        read_all(screen)
        assert process.wait() == 0
    assert read_raw(out)["w"][:2] == ("F16", [2**26])
    out.unlink()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """One tensor of 512 MiB."""
    path = tmp_path_factory.mktemp("large") / "large.safetensors"
    save_file({"w": np.tile(random_floats(2**20), (128, 1))}, path)
    yield path
    path.unlink()


def peak_mebibytes(command):
    # A child's peak starts from its parent's size, so a small process launches it.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-S", "-c", launcher, *command])) / 1024


@pytest.mark.parametrize(
    "command",
    [
        "inspect {source} --hash --stats",
        "verify {source}",
        "diff {source} {source}",
        "print {source} w",
        "convert {source} {out} --no-sync",
        "convert {source} {out} --no-sync --dtype BF16",
    ],
)
@needs_native_linux
def test_memory_stays_far_below_the_tensor(program, large, out, command):
    arguments = [word.format(source=large, out=out) for word in command.split()]
    assert peak_mebibytes([program, *arguments]) < 192
    out.unlink(missing_ok=True)


@needs_native_linux
def test_the_memory_gauge_sees_a_load(program, large):
    assert 512 < peak_mebibytes([program, "load", large, "--io", "read"]) < 512 + 64


@pytest.mark.skipif(not IS_WINDOWS, reason="elsewhere the tests above send each signal")
def test_ctrl_c_leaves_nothing_behind_on_windows(program, tmp_path, out):
    source = write_zeros(tmp_path / "long", [2**30])
    process = subprocess.Popen([program, "convert", source, out, "--dtype", "F16"])
    while not names_in(out.parent):
        assert process.poll() is None
    process.send_signal(signal.SIGINT)  # Wine makes Ctrl-C of it.
    assert process.wait(60) == 0xC000013A & 0xFF
    assert names_in(out.parent) == []
