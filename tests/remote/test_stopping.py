"""Stopping, signals, threads and fork, while a server is in use."""

import contextlib
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import loadstone
from samples import LATE, MODEL, TENSORS, assert_same, fails
from servers import faults

MOMENTS = pytest.mark.parametrize("at", [None, LATE], ids=["opening", "loading"])


@pytest.fixture
def url(server, setenv):
    setenv(LOADSTONE_HTTP_TIMEOUT=3600)  # So only stopping ends a stall.
    return server.put("/model.safetensors", MODEL)


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run_stopped(work, stop):
    """On a thread of its own, so that a failure to stop does not hang the tests."""
    errors = []

    def run():
        try:
            work(stop=stop)
        except loadstone.Error as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(20)
    with fails("cancelled"):
        if errors:
            raise errors[0]


@MOMENTS
def test_stop_ends_a_stall(server, url, at):
    server.inject(faults.stall_at_once, at=at)
    run_stopped(lambda stop: loadstone.load(url, stop=stop), server.stalled)


@MOMENTS
@pytest.mark.parametrize("job", ["convert", "verify", "diff"])
def test_stop_ends_a_stalled_job(server, url, tmp_path, job, at):
    server.inject(faults.stall_at_once, at=at)
    second = {"convert": [tmp_path / "out"], "verify": [], "diff": [MODEL]}[job]
    run_stopped(lambda stop: getattr(loadstone, job)(url, *second, stop=stop), server.stalled)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.filterwarnings("ignore::loadstone.CheckpointWarning")
def test_stop_ends_a_wait_to_retry(server, url):
    refused = threading.Event()

    def refuse(exchange, _):
        exchange.reply(503, {"Retry-After": 30})
        refused.set()

    server.inject(refuse, at=LATE)
    run_stopped(lambda stop: loadstone.load(url, stop=stop), refused)


@MOMENTS
def test_stop_ends_a_stalled_pull(hub, url, at):
    hub.commit("owner/model", {"model.safetensors": MODEL})
    hub.cdn.inject(faults.stall_at_once, at=at)
    run_stopped(lambda stop: loadstone.pull("hf://owner/model", stop=stop), hub.cdn.stalled)


def test_a_failure_ends_the_stalls_beside_it(server, url, program):
    def fail_or_stall(exchange, reply):
        if exchange.request_seen.covers(LATE):
            server.stalled.wait(2)
            return exchange.reply(403)
        return exchange.stall() if reply.start else reply.send(exchange)

    server.inject(fail_or_stall)
    with started(program, "load", url) as process:
        assert process.wait(20) == 1 and "403" in process.stderr.read()


@MOMENTS
@pytest.mark.parametrize("command", ["load", "convert"])
def test_ctrl_c_ends_the_program_in_a_stall(program, server, url, tmp_path, command, at):
    server.inject(faults.stall_at_once, at=at)
    destination = [tmp_path / "out.safetensors"] if command == "convert" else []
    with started(program, command, url, *destination) as process:
        assert server.stalled.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_ends_the_copying_of_a_tokenizer(program, server, url, tmp_path):
    server.put("/tokenizer.json", bytes(2 * len(MODEL)))
    server.inject(faults.stall_at_once, at=len(MODEL) + 100_000)
    with started(program, "convert", f"{server.url}/", tmp_path / "out") as process:
        assert server.stalled.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("call", "at"),
    [("open(url)", None), ("load(url)", LATE), ("open(url)['layers.2.weight']", LATE)],
)
def test_ctrl_c_ends_python_in_a_stall(server, url, call, at):
    server.inject(faults.stall_at_once, at=at)
    with started(sys.executable, "-c", f"import loadstone; url = {url!r}; loadstone.{call}") as p:
        assert server.stalled.wait(60)
        p.send_signal(signal.SIGINT)
        assert p.wait(20) == -signal.SIGINT and "KeyboardInterrupt" in p.stderr.read()


def test_threads_share_a_checkpoint(url):
    checkpoint = loadstone.open(url)
    with ThreadPoolExecutor(6) as pool:
        for _ in range(3):
            assert_same(dict(zip(TENSORS, pool.map(checkpoint.load, TENSORS), strict=True)))


def test_a_forked_child_leaves_its_parents_connections_alone(nginx, setenv):
    (nginx.root / "forked.safetensors").write_bytes(MODEL)
    # Under TLS, a connection that two processes use breaks, and nothing is tried again.
    setenv(CURL_CA_BUNDLE=nginx.ca_file, LOADSTONE_HTTP_RETRIES=0)
    code = f"""if True:
        import os, sys, loadstone
        from samples import assert_same

        checkpoint = loadstone.open("{nginx.tls_url}/forked.safetensors")
        assert_same(checkpoint.load())
        child = os.fork()
        for _ in range(5):
            assert_same(checkpoint.load())
        if child:
            assert os.wait()[1] == 0
            assert_same(checkpoint.load())
    """
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True, timeout=60)
