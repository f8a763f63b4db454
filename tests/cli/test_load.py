import re
import resource

import numpy as np
import pytest

from model_files import random_floats, rows, write_raw, write_zeros


@pytest.fixture
def source(save):
    return save({"w": random_floats(1000, 2000)})


@pytest.mark.parametrize("io", ["auto", "read", "direct", "map"])
def test_reports_time_rate_and_memory(cli, source, io):
    read, loaded, time, rate, memory = rows(cli("load", source, "--io", io, "--threads", 3).stdout)
    assert read == f"read 1 tensor, 8 MB, io {io}"
    assert loaded == "loaded 8 MB on cpu"
    assert re.fullmatch(r"time \d+\.\d+ s", time)
    assert re.fullmatch(r"rate [\d.]+ \w?B/s read", rate)
    held = "0 B active, 8 MB mapped" if io == "map" else "8 MB active, 0 B mapped"
    assert memory.startswith(f"memory {held}")


@pytest.mark.parametrize("dtype", ["F16", "fp16", "bfloat16"])
def test_dtype(cli, source, dtype):
    assert "loaded 4 MB on cpu" in rows(cli("load", source, "--dtype", dtype).stdout)


def test_map_touches_the_pages(cli, tmp_path):
    def page_faults(values):
        source = write_zeros(tmp_path / f"zeros{values}", [values])
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        cli("load", source, "--io", "map")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt

    # 512 MiB takes 256 faults even in huge pages.
    assert page_faults(2**27) > page_faults(1) + 128


def test_overflow_warns_with_the_name(cli, save):
    source = save({"huge": np.array([1e30], np.float32)})
    assert re.fullmatch(
        r"loadstone: warning: .*huge.*\n", cli("load", source, "--dtype=F16").stderr
    )


def test_device(cli, source):
    cli("load", source, "--device", "cpu")
    assert "cuda:99" in cli("load", source, "--device", "cuda:99", status=1).stderr


def test_unknown_dtype_fails(cli, tmp_path):
    source = write_raw(tmp_path / "new", {"a": ("F3", [8], b"abc")})
    assert "F3" in cli("load", source, status=1).stderr
