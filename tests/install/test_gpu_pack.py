"""The folder of `scripts/test-gpu --pack`, whose path is in LOADSTONE_GPU_PACK."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from bare_root import bare_root

# A Python with torch and safetensors need not have these.
CARRIED = ("numpy", "ml_dtypes", "pytest", "_pytest", "pluggy", "iniconfig", "tqdm")


@pytest.fixture(scope="module")
def pack():
    return Path(os.environ["LOADSTONE_GPU_PACK"])


def test_it_is_under_50_mebibytes(pack):
    assert sum(path.stat().st_size for path in pack.rglob("*")) < 50 << 20


def test_it_runs_in_a_root_with_no_network(pack, tmp_path):
    site = Path(sysconfig.get_path("purelib"))
    folders = [sys.prefix, sysconfig.get_path("stdlib"), pack, "/sys"]
    in_bare_root = bare_root(
        tmp_path, folders, hidden=[site / name for name in CARRIED], offline=True
    )
    output = in_bare_root(sys.executable, pack / "run", "--stand-in").stdout
    for said in ("[  PASSED  ]", " passed, ", "Floor: the link", "Save, no sync", "All passed"):
        assert said in output


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a GPU")
@pytest.mark.parametrize("part", ["c++", "python"])
def test_it_fails_where_there_is_no_gpu(pack, part):
    command = [sys.executable, pack / "run", "--parts", part]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, f"Failed: {part}")
