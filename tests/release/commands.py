"""Runs compilers and programs for the tests."""

import os
import subprocess


def output_of(*command, cwd=None, **variables):
    """The standard output of a command that must succeed, with these variables added."""
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def using(prefix):
    """The variables with which tools and programs find the library installed there."""
    return {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "LD_LIBRARY_PATH": prefix / "lib"}
