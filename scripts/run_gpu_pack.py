#!/usr/bin/env python3
"""Runs the CUDA tests and the GPU benchmark from the folder of `scripts/test-gpu --pack`.

It needs no network, installs nothing, and writes about 25 GB of temporary files. Other options go
to the benchmark: --device, --runs, --rows, --file and --json among them.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

PACK = Path(__file__).resolve().parent
PARTS = ("c++", "python", "benchmark")


def require_matching_python() -> None:
    module = next(PACK.glob("python/loadstone/_native.*.so"))
    if not module.name.endswith(sysconfig.get_config_var("EXT_SUFFIX")):
        sys.exit(f"{module} was built for another Python than {sys.executable}")


def prepare_environment(scratch: Path, stand_in: bool) -> dict[str, str]:
    with tarfile.open(PACK / "bin.tar.xz") as programs:
        programs.extractall(scratch, filter="data")
    for folder in ("lib", "stand-in"):  # These are looked for beside the programs' folder.
        (scratch / folder).symlink_to(PACK / folder)
    for wheel in PACK.glob("wheels/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch / "site")
    # An editable install would come before the pack's own package.
    (scratch / "site").mkdir(exist_ok=True)
    (scratch / "site/sitecustomize.py").write_text(
        "import sys\n"
        "sys.meta_path[:] = [f for f in sys.meta_path if 'loadstone' not in type(f).__module__]\n"
    )
    return os.environ | {
        "PYTHONPATH": f"{PACK / 'python'}:{scratch / 'site'}",
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "LOADSTONE_BIN": str(scratch / "bin/loadstone"),
        "LOADSTONE_NEEDS_GPU": "1",  # A test that finds no GPU then fails, and is not skipped.
        **({"LD_LIBRARY_PATH": str(PACK / "stand-in")} if stand_in else {}),
        **({"LOADSTONE_STAND_IN": "1"} if stand_in else {}),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", type=Path, help="make the benchmark's files here, and keep them")
    parser.add_argument("--stand-in", action="store_true", help="rehearse without a GPU")
    arguments, benchmark_options = parser.parse_known_args()
    require_matching_python()

    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        environment = prepare_environment(Path(scratch), arguments.stand_in)
        python = [sys.executable, "-m"]
        commands: dict[str, list[str | Path]] = {
            "c++": [Path(scratch, "bin/cuda_test"), "--gtest_brief=1"],
            "python": [*python, "pytest", "-q", "-rfEs", "-p", "no:cacheprovider", "tests"],
            "benchmark": [
                *python,
                "harness.gpu",
                f"--program={scratch}/bin/bench_gpu",
                f"--data={arguments.data or scratch}",
                *(["--small", "--device=cpu", "--runs=1"] if arguments.stand_in else []),
                *benchmark_options,
            ],
        }
        for part in arguments.parts:
            print(f"\n== {part}", flush=True)
            start = time.monotonic()
            # The tests find their files from the pack. The benchmark's paths are the caller's.
            folder = None if part == "benchmark" else PACK
            if subprocess.call(commands[part], cwd=folder, env=environment) != 0:
                failed.append(part)
            print(f"{part} took {time.monotonic() - start:.0f} s", flush=True)
    print(f"Failed: {', '.join(failed)}" if failed else "All passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
