"""Servers that are crowded, and servers that limit the rate of requests."""

import signal
import subprocess
import threading
import time
import warnings

import numpy as np
import pytest
from safetensors.numpy import save

import loadstone
from samples import (
    LATE,
    MODEL,
    adapter,
    assert_same,
    fails,
    load,
    random_tensors,
    read_files,
    sharded,
)
from servers import faults

SPENT = {"RateLimit": '"resolvers";r=0;t=90'}
LARGE = {"w": np.arange(24 << 20, dtype=np.int32)}


@pytest.fixture(scope="module")
def large():
    """48 ranges."""
    return save(LARGE)


@pytest.mark.parametrize("turn_away", [*map(faults.status, [503, 429]), faults.reset_at_once])
def test_a_server_with_room_for_four(server, large, setenv, turn_away):
    setenv(LOADSTONE_HTTP_RETRIES=2)
    url = server.put("/model.safetensors", large)
    server.inject(crowded := faults.Crowded(4, turn_away))
    checkpoint = loadstone.open(url)
    assert_same(checkpoint.load(), LARGE)
    crowded.turned_away = 0
    assert_same(checkpoint.load(), LARGE)
    assert crowded.turned_away < 16  # Sending 32 at once would have 28 turned away.


def test_setbacks_are_forgiven_while_other_ranges_arrive(server, large):
    waiting, let_through, failures = threading.Semaphore(0), threading.Semaphore(0), []

    def fault(exchange, reply):
        """The second range fails three times, and the other thread gets a range before each."""
        if len(failures) == 3:
            return reply.send(exchange)
        if not exchange.request_seen.covers(3 << 20):
            waiting.release()
            let_through.acquire(timeout=20)
            return reply.send(exchange)
        if not failures:
            waiting.acquire(timeout=20)
        let_through.release()
        waiting.acquire(timeout=20)  # The thread asks again only once its last range has arrived.
        failures.append(500)
        exchange.reply(500)
        return let_through.release() if len(failures) == 3 else None

    checkpoint = loadstone.open(server.put("/model.safetensors", large))
    server.inject(fault)
    assert_same(checkpoint.load(threads=2), LARGE)  # With one retry, as all these tests have.
    assert len(failures) == 3


def test_more_requests_are_sent_again_once_the_server_has_room(server, large):
    url = server.put("/model.safetensors", large)
    server.inject(faults.status(503), times=1)
    checkpoint = loadstone.open(url)  # Nothing else was in flight, so now one request is allowed.
    server.inject(roomy := faults.Crowded(100))
    assert_same(checkpoint.load(), LARGE)
    assert roomy.most_served > 4


@pytest.mark.parametrize("command", ["convert", "pull"])
def test_threads(cli, hub, large, tmp_path, command):
    hub.commit("owner/model", {"model.safetensors": large})
    hub.cdn.inject(roomy := faults.Crowded(100))
    cli(command, "hf://owner/model", tmp_path / "out", "--threads", 3)
    assert 1 < roomy.most_served <= 3
    assert "--threads" in cli(command, "hf://owner/model", "out", "--threads", 0, status=2).stderr


def test_threads_also_limits_the_files_that_a_pull_opens_at_once(hub):
    files = sharded(random_tensors(6, 64))
    hub.commit("owner/model", files)
    hub.cdn.inject(roomy := faults.Crowded(100))
    assert read_files(loadstone.pull("hf://owner/model", threads=1)) == files
    assert roomy.most_served == 1


def close_for(seconds, headers):
    """A fault that answers 429 until that long after its first request."""
    opening = []

    def fault(exchange, reply):
        opening.append(time.monotonic() + seconds)
        return (
            exchange.reply(429, headers) if time.monotonic() < opening[0] else reply.send(exchange)
        )

    return fault


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": 1, "RateLimit": '"api";r=499;t=280'},
        {"RateLimit": '"api";r=499;t=280, "resolvers"; r=0; t=0'},
    ],
    ids=["quota left", "two quotas"],
)
def test_only_a_quota_that_is_spent_is_waited_for(server, headers):
    server.inject(close_for(1, headers))
    assert_same(load(server.put("/model.safetensors", MODEL)))


def test_a_window_is_waited_out_with_one_notice_for_all_threads(server, large):
    checkpoint = loadstone.open(server.put("/model.safetensors", large))
    server.inject(close_for(4, {"RateLimit": '"resolvers";r=0;t=4'}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_same(checkpoint.load(), LARGE)
    [notice] = (each.message for each in caught)
    assert notice.code == "waiting" and "429; waiting 5 s" in str(notice)
    assert checkpoint.warnings == []


CALLS = {
    "load": lambda url, _, stop: loadstone.load(url, stop=stop),
    "convert": lambda url, out, stop: loadstone.convert(url, out, stop=stop),
    "verify": lambda url, _, stop: loadstone.verify(url, stop=stop),
    "diff": lambda url, _, stop: loadstone.diff(MODEL, url, stop=stop),
    "pull": lambda url, _, stop: loadstone.pull(url, stop=stop),
}


@pytest.mark.parametrize("moment", ["listing", "opening shards", "reading"])
@pytest.mark.parametrize("call", CALLS)
def test_a_long_wait_is_announced_and_can_be_stopped(hub, tmp_path, call, moment):
    files = sharded(random_tensors(3, 64)) if "shards" in moment else {"model.safetensors": MODEL}
    hub.commit("owner/model", files)
    hub.cdn.inject(faults.status(429, SPENT), at=LATE if moment == "reading" else None)
    if moment == "listing":
        hub.before = lambda exchange, _: not exchange.reply(429, SPENT)
    stop, heard = threading.Event(), []

    def hear(notice, *_):
        heard.append((notice.code, "waiting 91 s" in str(notice), threading.current_thread()))
        stop.set()

    with warnings.catch_warnings(), fails("cancelled"):
        warnings.simplefilter("always")
        warnings.showwarning = hear
        CALLS[call]("hf://owner/model", tmp_path / "out", stop)
    assert heard == [("waiting", True, threading.current_thread())]


@pytest.mark.filterwarnings("error")
def test_a_notice_that_is_raised_ends_the_wait_for_an_adapter(server):
    for name, content in adapter()[0].items():
        server.put(f"/{name}", content)
    server.inject(faults.status(429, SPENT))
    with pytest.raises(loadstone.CheckpointWarning, match="waiting 91 s"):
        loadstone.open(MODEL).merge_lora(f"{server.url}/")


@pytest.mark.parametrize(
    ("command", "at"),
    [
        ("inspect", None),
        ("inspect --stats", LATE),
        ("load", LATE),
        ("verify", LATE),
        ("pull", LATE),
    ],
)
def test_the_program_shows_a_long_wait_and_ctrl_c_ends_it(program, hub, command, at):
    hub.commit("owner/model", {"model.safetensors": MODEL})
    hub.cdn.inject(faults.status(429, {"RateLimit": '"resolvers";r=0;t=300'}), at=at)
    arguments = [program, *command.split(), "hf://owner/model"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert (
                "rate-limited: the server answered 429; waiting 301 s" in process.stderr.readline()
            )
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == -signal.SIGINT
        finally:
            process.kill()
