"""Checks that includes point one way, as docs/architecture.md says: layers.py SOURCE...

It is run from the repository's root, and the paths are relative to that.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "include/loadstone"
# Each may include itself and those before it.
LIBRARY = [
    PUBLIC,
    "src/core",
    "src/io",
    "src/kernels",
    "src/device",
    "src/formats",
    "src/remote",
    "src/engine",
    "src/schemes",
    "src/bind",
    "src/models",
    "src/ops",
]
# The folders and files that each part of the project may include.
ALLOWED = {
    **{layer: LIBRARY[: index + 1] for index, layer in enumerate(LIBRARY)},
    **{client: [client, PUBLIC] for client in ("python", "capi", "examples")},
    "cli": ["cli", PUBLIC, "src/io/system/console.h"],
    "go": ["go", f"{PUBLIC}/c.h"],
}

# Go has its C in comments, and Highway includes the file that a macro names.
INCLUDE = re.compile(r'\s*#\s*(?:include|define HWY_TARGET_INCLUDE)\s*["<]([^">]+)')
STANDARD_HEADER = re.compile(r"[a-z_]+|std(bool|def|int)\.h")


def includes(source: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if found := INCLUDE.match(line.removeprefix("//") if source.suffix == ".go" else line):
            yield number, found[1]


def own_header(name: str, source: Path, part: str) -> Path | None:
    """The project's file that the name means, if there is one."""
    for folder in (source.parent, part, "include", "src", "."):
        if (header := Path(os.path.normpath(Path(folder, name)))).is_file():
            return header
    return None


def faults(source: Path) -> Iterator[str]:
    part = next(filter(source.is_relative_to, ALLOWED), None)
    if part is None:
        yield f"{source}: it is in no layer; add its folder to layers.py and architecture.md"
        return
    for number, name in includes(source):
        if header := own_header(name, source, part):
            if not any(map(header.is_relative_to, ALLOWED[part])):
                yield f"{source}:{number}: {part} may not include {header}"
        elif part == PUBLIC and not STANDARD_HEADER.fullmatch(name):
            yield f"{source}:{number}: a public header may not include {name}"


def main() -> int:
    sources = [Path(argument) for argument in sys.argv[1:]]
    found = [fault for source in sources for fault in faults(source)]
    print(*found, f"layers: {len(sources)} sources, {len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
