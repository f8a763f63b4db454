"""The GIL, signals, threads, fork and exit."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import loadstone
from arrays import assert_same


@pytest.mark.parametrize("work", ["load", "one", "into", "stream", "chunks", "save"])
def test_other_threads_run_during_work(large_model, large_tensors, tmp_path, work):
    checkpoint = loadstone.open(large_model).concat({"all": list(large_tensors)})
    destination = checkpoint.load()
    call = {
        "load": checkpoint.load,
        "one": lambda: checkpoint["all"],
        "into": lambda: checkpoint.load_into(destination),
        "stream": lambda: all(checkpoint.stream()),
        "chunks": lambda: all(checkpoint.chunks()),
        "save": lambda: loadstone.save(tmp_path / "out.safetensors", checkpoint, sync=False),
    }[work]
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only if this one gives the GIL up.
    try:
        other.start()
        go.set()
        for _ in range(20):
            if not ran:
                call()
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()
    (tmp_path / "out.safetensors").unlink(missing_ok=True)


# Works on 2 GiB that take no memory. The signal is sent once the library's own threads exist, when
# no Python code is running that could notice it. Prints what is left, and how far the work got.
INTERRUPT = """
    import os, re, signal, sys, threading, time
    from pathlib import Path
    import numpy as np
    import loadstone

    def thread_count():
        return len(os.listdir("/proc/self/task"))

    def counter(file, name):
        return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self", file).read_text())[1])

    def interrupt():
        while thread_count() <= at_rest + 1:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    huge = loadstone.open({"x": np.broadcast_to(1.0, (2**15, 2**15))}, dtype="F16", threads=2)
    at_rest = thread_count()
    threading.Thread(target=interrupt).start()
    try:
        loadstone.save(sys.argv[1], huge) if sys.argv[1:] else huge.load(memory_limit="3GB")
    except KeyboardInterrupt:
        while thread_count() > at_rest:
            time.sleep(0.001)
        print(loadstone.memory().active, 1024 * counter("status", "VmHWM"), counter("io", "wchar"))
"""


def test_ctrl_c_stops_a_load_and_frees_its_memory(run_python):
    active, touched, _ = map(int, run_python(INTERRUPT).split())
    assert active == 0 and touched < 2**30


def test_ctrl_c_stops_a_save_and_leaves_the_old_file(run_python, model):
    before = model.read_bytes()
    active, _, written = map(int, run_python(INTERRUPT, model).split())
    assert active == 0 and written < 2**30
    assert os.listdir(model.parent) == [model.name]
    assert model.read_bytes() == before


@pytest.mark.parametrize("view", ["filter(globs)", "rename([(g[1:], '') for g in globs])"])
def test_ctrl_c_stops_a_view_that_would_take_many_minutes(run_python, view):
    code = f"""
        import signal
        import numpy as np
        import loadstone

        names = [f"{{'layers.' * 20}}{{i}}" for i in range(100_000)]
        checkpoint = loadstone.open(dict.fromkeys(names, np.ones(1)))
        globs = [f"*s.*x{{i}}" for i in range(10_000)]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            checkpoint.{view}
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(code) == "stopped\n"


def test_no_call_needs_a_second_thread(run_python, large_model, tmp_path):
    code = """
        import ctypes, sys, threading
        import loadstone

        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**50))
        assert libc.pthread_setattr_default_np(attributes) == 0
        try:
            threading.Thread().start()
        except RuntimeError:
            loadstone.convert(*sys.argv[1:], sync=False)
            print(loadstone.verify(sys.argv[2]).ok, loadstone.diff(*sys.argv[1:]).equal)
    """
    assert run_python(code, large_model, tmp_path / "copy.safetensors") == "True True\n"


@pytest.mark.parametrize("as_file", [False, True])
def test_threads_share_a_checkpoint(large_model, large_tensors, as_file):
    with open(large_model, "rb") as file, ThreadPoolExecutor(4) as pool:
        checkpoint = loadstone.open(file if as_file else large_model, threads=2)
        arrays = pool.map(checkpoint.__getitem__, checkpoint)
        assert_same(dict(zip(checkpoint, arrays, strict=True)), large_tensors)


def test_a_forked_child_uses_what_the_parent_opened(run_python, large_model, tmp_path):
    code = """
        import os, sys, warnings
        import loadstone
        from safetensors.numpy import load_file

        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.
        expected = load_file(sys.argv[1])
        same = lambda got: all(got[name].tobytes() == expected[name].tobytes() for name in got)
        checkpoint = loadstone.open(sys.argv[1], threads=4)
        loaded, stream = checkpoint.load(), checkpoint.stream()
        next(stream)
        if os.fork() == 0:
            assert same(loaded) and same(checkpoint.load(io="direct"))
            loaded["t00"][:] = 0
            loadstone.save(sys.argv[2], checkpoint.select("t05"), sync=False)
            try:
                list(stream)
            except loadstone.Error as error:
                print(error)
            sys.exit()
        assert os.wait()[1] == 0
        assert same(loaded) and same(dict(stream)) and same(load_file(sys.argv[2]))
    """
    assert "fork" in run_python(code, large_model, tmp_path / "child.safetensors")


@pytest.mark.parametrize(
    "work",
    [
        "loadstone.load(path)",
        "loadstone.load(path, progress=lambda *_: time.sleep(0.001))",
        "loadstone.load(open(path, 'rb'), threads=4)",
        "all(loadstone.open(open(path, 'rb'), threads=4).stream())",
        "loadstone.save(open(os.devnull, 'wb'), loadstone.open(path))",
        "loadstone.open(path).filter(lambda _: time.sleep(0.001))",
    ],
)
def test_exit_while_a_daemon_thread_works(run_python, large_model, work):
    code = f"""
        import os, sys, threading, time
        import loadstone

        path, working = sys.argv[1], threading.Event()

        def work():
            while True:
                {work}
                working.set()

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # Gives the thread time to want the GIL of a dying interpreter.

        sys.modules["slow_exit"] = SlowExit()
        threading.Thread(target=work, daemon=True).start()
        working.wait()
        time.sleep(0.01)
    """
    run_python(code, large_model)


def test_exit_with_things_left_open(run_python, large_model, tmp_path):
    code = """
        import sys, time
        import loadstone

        class SlowFile:
            def __init__(self, file):
                self.file, self.seek, self.tell = file, file.seek, file.tell

            def read(self, count):
                time.sleep(0.01)
                return self.file.read(count)

        checkpoint = loadstone.open(SlowFile(open(sys.argv[1], "rb")), threads=4)
        sys.stream = checkpoint.stream()
        name, array = next(sys.stream)
        sys.writer = loadstone.Writer(sys.argv[2], {name: (array.dtype, array.shape)})
        sys.writer.write(name, array)
    """
    run_python(code, large_model, tmp_path / "out.safetensors")
    assert list(tmp_path.iterdir()) == []
