"""Draws the README's picture: draw_terminal.py PROGRAM > docs/terminal.svg

It runs the commands on a terminal, in the working directory, which must hold the README's `smol`.
"""

import contextlib
import os
import re
import subprocess
import sys
import termios
from collections.abc import Iterator
from html import escape

SHOWN_COLUMNS = 88
# Each with its terminal's width. On a wide one, a line that is left out has no second half.
COMMANDS = {
    "convert smol smol.gguf --quantize Q4_K_M": 250,
    "diff smol smol.gguf --as-model": SHOWN_COLUMNS,
}
# The picture leaves these out, to fit a first screen.
LEFT_OUT = re.compile(r"model\.layers\.\d|name |and \d+ more|\d+ tensors fell|lost most|$")
CELL_WIDTH, LINE_HEIGHT, MARGIN = 8, 17, 16
STYLES = {
    "": 'fill="#d7dce5"',
    "1": 'fill="#fff" font-weight="bold"',
    "2": 'fill="#8590a3"',
    "1;32": 'fill="#6fd08c" font-weight="bold"',
}
RUN = re.compile(r"\x1b\[([\d;]+)m(.*?)\x1b\[0m|([^\x1b]+)")


def lines_on_terminal(program: str, command: str, columns: int) -> list[str]:
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    environment = {**os.environ, "NO_COLOR": "", "TERM": "xterm-256color"}
    words = [program, *command.split()]
    shown = b""
    with subprocess.Popen(words, stdout=terminal, stderr=subprocess.DEVNULL, env=environment):
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux's way to say that the other end is closed.
            while piece := os.read(screen, 65536):
                shown += piece
    if not shown:
        sys.exit(f"`{command}` has failed")
    return shown.decode().splitlines()


def colour_of(index: int) -> str:
    """Of the cube within a terminal's 256 colours."""
    steps = ((index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6)
    return "#" + "".join(f"{step and 55 + 40 * step:02x}" for step in steps)


def shapes_of(line: str, row: int) -> Iterator[str]:
    """Each word has its own place, and blocks are rectangles, so that any font keeps the grid."""
    column, top = 0, MARGIN + row * LINE_HEIGHT
    for codes, styled, plain in RUN.findall(line):
        text, left = styled or plain, MARGIN + column * CELL_WIDTH
        column += len(text)
        if codes.startswith("38;5;"):
            size = f'width="{len(text) * CELL_WIDTH}" height="{LINE_HEIGHT - 2}"'
            yield f'<rect x="{left}" y="{top}" {size} fill="{colour_of(int(codes[5:]))}"/>'
            continue
        for word in re.finditer(r"\S+", text):
            place = f'x="{left + word.start() * CELL_WIDTH}" y="{top + 12}"'
            yield f"<text {place} {STYLES[codes]}>{escape(word[0])}</text>"


def main() -> None:
    lines = []
    for command, columns in COMMANDS.items():
        shown = lines_on_terminal(sys.argv[1], command, columns)
        lines += ["", f"\x1b[2m$ \x1b[0m\x1b[1mloadstone {command}\x1b[0m"]
        lines += [line for line in shown if not LEFT_OUT.match(re.sub(r"\x1b\[.*?m", "", line))]
    del lines[0]
    width, height = 2 * MARGIN + SHOWN_COLUMNS * CELL_WIDTH, 2 * MARGIN + len(lines) * LINE_HEIGHT
    font = 'font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="13.3"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {font}>')
    print(f'<rect width="{width}" height="{height}" rx="8" fill="#161b24"/>')
    for row, line in enumerate(lines):
        print("".join(shapes_of(line, row)))
    print("</svg>")


if __name__ == "__main__":
    main()
