"""Runs commands in a root that has only Python, manylinux's libraries and some given folders."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Of the libraries that manylinux lets a wheel take from the system, those that need no desktop.
MANYLINUX = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z))\.so.*")


def run(*command, status=0, env=None):
    result = subprocess.run(command, capture_output=True, text=True, env=env or {}, timeout=120)
    assert result.returncode == status, result.stderr
    return result


def libraries_of(program):
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", run("/usr/bin/ldd", program).stdout)}


def bare_root(root, folders, hidden=(), offline=False):
    """Gives a function like `run`. The `hidden` folders are empty there."""
    unshare = ["unshare", "-rmn" if offline else "-rm"]
    probe = subprocess.run([*unshare, "true"], capture_output=True, text=True)
    if probe.returncode != 0:
        pytest.skip(f"this system allows no namespaces: {probe.stderr}")

    python = Path(sys.executable).resolve()
    allowed = list(libraries_of(python))
    folder = next(path.parent for path in allowed if path.name == "libc.so.6")
    allowed += [path for path in folder.glob("*.so.?") if MANYLINUX.fullmatch(path.name)]
    for path in [python, *allowed]:
        (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    (root / "tmp").mkdir(exist_ok=True)

    script = """IFS=:; root=$1; folders=$2; hidden=$3; shift 3
        for f in $folders; do mkdir -p "$root$f" && mount --rbind "$f" "$root$f" || exit; done
        for f in $hidden; do mount -t tmpfs empty "$root$f" || exit; done
        exec chroot "$root" "$@" """
    lists = (":".join(map(str, each)) for each in ([*folders, "/proc", "/dev"], hidden))
    enter = [*unshare, "sh", "-c", script, "sh", root, *lists]
    return lambda *command: run(*enter, *command, env={"PATH": "/usr/sbin:/usr/bin"})
