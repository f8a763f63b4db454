"""Who owns an array's memory, and when it goes. Sizes are this process's own, as Linux counts."""

import io
import re
import weakref
from pathlib import Path

import numpy as np
import pytest

import loadstone
from arrays import MIB, assert_same, random_array

pytestmark = pytest.mark.usefixtures("no_collector")


def status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def resident():
    # The counters in `status` lag; these are from the page tables.
    return 1024 * int(
        re.search(r"Anonymous:\s*(\d+)", Path("/proc/self/smaps_rollup").read_text())[1]
    )


def open_files():
    return {path.resolve() for path in Path("/proc/self/fd").iterdir()}


@pytest.mark.parametrize("mode", ["auto", "read", "direct", "map"])
def test_writing_changes_neither_the_file_nor_a_later_load(large_model, large_tensors, mode):
    with loadstone.open(large_model, io=mode) as checkpoint:
        arrays = [checkpoint["t03"], checkpoint.load()["t03"], dict(checkpoint.stream())["t03"]]
        for value, array in enumerate(arrays):
            assert_same(array, large_tensors["t03"])
            array[:] = value
        assert_same(checkpoint["t03"], large_tensors["t03"])
    assert all((array == value).all() for value, array in enumerate(arrays))
    assert_same(loadstone.open(large_model)["t03"], large_tensors["t03"])


@pytest.mark.parametrize("mode", ["auto", "map"])
@pytest.mark.filterwarnings("ignore:.*read and not mapped")
def test_writing_changes_no_source_in_memory(model, tensors, mode):
    data, before = model.read_bytes(), tensors["ids"].copy()
    for source in (data, tensors):
        loadstone.load(source, io=mode)["ids"][:] = 0
    assert data == model.read_bytes()
    assert_same(tensors["ids"], before)


@pytest.mark.parametrize(("mode", "counter"), [("read", "active"), ("map", "mapped")])
def test_the_last_array_frees_its_memory_at_once(large_model, large_tensors, mode, counter):
    start = getattr(loadstone.memory(), counter)
    loaded = loadstone.load(large_model, io=mode, progress=lambda *_: None)
    each = loaded["t00"].nbytes
    assert getattr(loadstone.memory(), counter) == start + len(loaded) * each
    view = loaded["t09"][5:]
    del loaded
    assert getattr(loadstone.memory(), counter) == start + each
    assert_same(view, large_tensors["t09"][5:])
    del view
    assert getattr(loadstone.memory(), counter) == start


def test_peak(large_model):
    loadstone.load(large_model)
    assert loadstone.memory().peak >= loadstone.memory().active + 96 * MIB
    loadstone.reset_peak()
    assert loadstone.memory().peak == loadstone.memory().active


def test_a_stream_keeps_nothing_that_it_gave_and_can_be_left(large_model):
    start = loadstone.memory().active
    stream = loadstone.open(large_model).stream()
    first = weakref.ref(next(stream)[1])
    assert first() is None
    del stream
    assert loadstone.memory().active == start
    assert large_model not in open_files()


def test_closing_or_dropping_lets_the_source_go(model):
    with loadstone.open(model) as checkpoint:
        kept = checkpoint["ids"]
        assert model in open_files()
    assert model not in open_files()
    file = io.BytesIO(model.read_bytes())
    references = [weakref.ref(file), weakref.ref(kept)]
    loadstone.save(io.BytesIO(), loadstone.open([file, {"kept": kept}]))
    del file, kept
    assert [reference() for reference in references] == [None, None]


def test_rounds_of_loading_leave_memory_flat(large_model):
    def load_rounds(count):
        for _ in range(count):
            loadstone.load(large_model, io="read")
        return resident()

    settled = load_rounds(3)
    assert load_rounds(20) - settled < 2 * MIB


def test_a_kept_tensor_keeps_little_else(large_model):
    loadstone.load(large_model, io="read")
    for name in ("t00", "t14", "t31"):
        before = resident()
        kept = loadstone.load(large_model, io="read")[name]
        assert kept.nbytes - MIB < resident() - before <= kept.nbytes + 4 * MIB
        del kept


@pytest.mark.parametrize(
    "layout", [np.asarray, np.transpose, np.flip, lambda array: array.view(">f4")]
)
def test_saving_makes_no_second_copy(layout):
    class Discard(io.RawIOBase):
        def write(self, data):
            return len(data)

    array = layout(np.tile(random_array(np.float32, (8192,)), (8192, 1)))
    Path("/proc/self/clear_refs").write_text("5")  # Lowers the peak to the present size.
    before = status("VmHWM")
    loadstone.save(Discard(), {"x": array}, threads=2)
    assert status("VmHWM") - before < array.nbytes // 2
