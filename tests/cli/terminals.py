"""Runs the program on a pseudo-terminal."""

import contextlib
import os
import re
import subprocess
import termios

COLOUR = re.compile(r"\x1b\[[\d;]*m")


def shown_on_terminal(program, *arguments, columns=80, status=0, streams=("stdout",), **variables):
    """What the named streams show, with its colours. `variables` are set in the environment."""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    environment = {**os.environ, "NO_COLOR": "", "TERM": "xterm-256color", **variables}
    ends = {
        name: terminal if name in streams else subprocess.DEVNULL for name in ("stdout", "stderr")
    }
    shown = b""
    with subprocess.Popen([program, *map(str, arguments)], env=environment, **ends) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux's way to say that the other end is closed.
            while piece := os.read(screen, 65536):
                shown += piece
    os.close(screen)
    assert process.returncode == status, shown
    return shown.decode().replace("\r\n", "\n")


def plain_lines(shown):
    return COLOUR.sub("", shown).splitlines()
