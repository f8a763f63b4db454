"""Runs clang-tidy on C++ sources, in parallel: tidy.py BUILD_FOLDER SOURCE...

clang-tidy spends most of its time on the standard library's and GoogleTest's headers, again for
every source. So sources that share a layer and flags are checked as one joined file. Only if that
does not compile, as when two private names clash, is each checked on its own.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = [
    "clang-tidy-22",
    "--quiet",
    f"--config-file={ROOT / '.clang-tidy'}",
    # The flags are g++'s, and warnings are the build's business.
    "--extra-arg=-w",
]


@dataclass(frozen=True)
class Group:
    sources: list[Path]
    flags: tuple[str, ...]


def compiler_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    """Each source's flags: CMake writes them between the compiler and `-o`."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"]).resolve()] = tuple(words[1 : words.index("-o")])
    return flags


def layer_of(source: Path) -> Path:
    """`src/formats` for `src/formats/gguf/parse.cpp`."""
    return Path(*source.parent.relative_to(ROOT).parts[:2])


def find_groups(build: Path, sources: list[Path]) -> tuple[list[Group], list[Path]]:
    """The groups to join, largest first, and the sources to check alone."""
    flags = compiler_flags(build)
    alike = defaultdict(list)
    for source in sources:
        # Highway's sources include themselves, once for each instruction set.
        if source in flags and "foreach_target.h" not in source.read_text():
            alike[layer_of(source), flags[source]].append(source)
    groups = [Group(members, key[1]) for key, members in alike.items() if len(members) > 1]
    groups.sort(key=lambda group: -sum(source.stat().st_size for source in group.sources))
    joined = {source for group in groups for source in group.sources}
    return groups, [source for source in sources if source not in joined]


def run_clang_tidy(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*CLANG_TIDY, *arguments], capture_output=True, text=True, check=False)


def passes_joined(group: Group) -> bool | None:
    """None if the joined file does not compile."""
    folders = sorted({f"-iquote{source.parent}" for source in group.sources})
    texts = [source.read_text() for source in group.sources]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        # Pasted, not included: some checks look at the main file only.
        joined.writelines(texts)
        joined.flush()
        result = run_clang_tidy(joined.name, "--", *group.flags, *folders)
    if clash := re.search(r"error:(.*)\[clang-diagnostic-error", result.stdout):
        print(f"{layer_of(group.sources[0])}: checking each file, after{clash[1]}", flush=True)
        return None
    if result.returncode != 0:
        places = [
            f"{source}:{line + 1}"
            for source, text in zip(group.sources, texts, strict=True)
            for line in range(text.count("\n"))
        ]
        report = result.stdout or result.stderr
        pattern = re.escape(joined.name) + r":(\d+)"
        print(re.sub(pattern, lambda place: places[int(place[1]) - 1], report), end="", flush=True)
    return result.returncode == 0


def flags_of_other_system(source: Path) -> list[str]:
    """A source for Windows or macOS is read with that system's headers."""
    if source.parent.name == "windows":
        gcc = max(Path("/usr/lib/gcc/x86_64-w64-mingw32").glob("*-posix")) / "include/c++"
        folders = [gcc, gcc / "x86_64-w64-mingw32", Path("/usr/x86_64-w64-mingw32/include")]
        flags = ["--target=x86_64-w64-mingw32", "-DNOMINMAX", "-DWIN32_LEAN_AND_MEAN"]
        # RE2's headers are the same for every system.
        return [*flags, *(f"-isystem{folder}" for folder in folders), "-idirafter/usr/include"]
    if source.parent.name == "macos":
        zig = Path(os.environ["LOADSTONE_MACOS_COMPILER"])
        command = [str(zig), "-###", "-E", str(source)]
        printed = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        found = re.findall(r'"(-isystem|-D)" "([^"]+)"', printed)
        return ["--target=arm64-apple-macos13", "-nostdinc", *map("".join, found)]
    return []


def passes_alone(build: Path, source: Path) -> bool:
    other = [f"--extra-arg={flag}" for flag in flags_of_other_system(source)]
    result = run_clang_tidy("-p", build, *other, source)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    build, *sources = (Path(argument).resolve() for argument in sys.argv[1:])
    groups, alone = find_groups(build, sources)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        joined = [pool.submit(passes_joined, group) for group in groups]
        verdicts = [pool.submit(passes_alone, build, source) for source in alone]
        for group, verdict in zip(groups, joined, strict=True):
            if verdict.result() is None:
                verdicts += [pool.submit(passes_alone, build, source) for source in group.sources]
    failures = sum(verdict.result() is False for verdict in joined)
    failures += sum(not verdict.result() for verdict in verdicts)
    print(f"clang-tidy: {len(sources)} sources, {failures} failed checks")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
