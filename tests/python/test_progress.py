import io
import threading

import pytest

import loadstone


def write_one_by_one(checkpoint, **options):
    declared = {info.name: (info.dtype, info.shape) for info in checkpoint.infos()}
    with loadstone.Writer(io.BytesIO(), declared, **options) as writer:
        for name in writer.order:
            writer.write(name, checkpoint[name])


@pytest.fixture(
    params=[
        lambda checkpoint, **options: loadstone.load(checkpoint, **options),
        lambda checkpoint, **options: checkpoint.load_into(checkpoint.load(), **options),
        lambda checkpoint, **options: all(checkpoint.stream(**options)),
        lambda checkpoint, **options: all(checkpoint.chunks(**options)),
        lambda checkpoint, **options: loadstone.save(io.BytesIO(), checkpoint, **options),
        write_one_by_one,
    ],
    ids=["load", "load_into", "stream", "chunks", "save", "Writer"],
)
def work(request, large_model):
    checkpoint = loadstone.open(large_model).filter("t0[0-3]")
    return lambda **options: request.param(checkpoint, **options)


def test_a_function_gets_the_counts_on_the_calling_thread(work, large_tensors):
    reports = []
    work(progress=lambda *counts: reports.append((*counts, threading.current_thread())))
    total = 4 * large_tensors["t00"].nbytes
    done = [report[0] for report in reports]
    assert done == sorted(done) and done[0] < done[-1] == total
    assert {report[1:] for report in reports} == {(total, threading.current_thread())}


def test_a_bar_only_when_asked_for(work, capfd):
    work()
    assert capfd.readouterr() == ("", "")
    work(progress=True)
    output, bar = capfd.readouterr()
    assert output == "" and "100%" in bar and "12.6M/12.6M" in bar


def test_an_event_stops_the_work(work):
    stop = threading.Event()
    with pytest.raises(loadstone.Error) as raised:
        work(stop=stop, progress=lambda *_: stop.set())
    assert raised.value.code == "cancelled"
