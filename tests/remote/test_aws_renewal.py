"""Keys that expire, and waits for keys. Keys that have expired are kept for a second."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

import loadstone
from aws_setup import ARN, URL, aws_fixture, configure, printing, script, write_home  # noqa: F401
from samples import LATE, assert_same, fails, load
from servers import faults


@pytest.fixture
def container(aws, setenv):
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{aws.url}/container", LOADSTONE_HTTP_TIMEOUT=3600)
    aws.lifetime = timedelta(0)


def until_renewal():
    time.sleep(1.1)


def test_a_second_attempt_is_signed_with_renewed_keys(cli, aws, setenv):
    token = write_home("token", "HiddenGood1")
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=token, AWS_ROLE_ARN=ARN)
    aws.lifetime = timedelta(0)

    def revoke(exchange, _):
        token.write_text("HiddenGood2")
        del aws.keys[exchange.request_seen.signer]
        exchange.reply(503, {"Retry-After": 1})

    aws.inject(revoke, times=1, at=LATE)
    cli("load", URL, "--threads", 1)
    assert aws.injected == 1 and aws.issued[-1].form["WebIdentityToken"] == "HiddenGood2"


@pytest.mark.parametrize(("hours", "is_renewed"), [(1, False), (-1, True)])
def test_an_expiration_counts_with_its_offset(aws, hours, is_renewed):
    zone = timezone(timedelta(hours=-5.5 * hours))  # Without it, the time is on the other side.
    expiration = (datetime.now(UTC) + timedelta(hours=hours)).astimezone(zone).isoformat()
    keys = printing(aws.new_keys("PROCESS"), Expiration=expiration)
    configure(f"[default]\n{script(f'echo >> ~/runs; {keys}')}")
    checkpoint = loadstone.open(URL)
    until_renewal()
    assert_same(checkpoint.load())
    assert (len((Path.home() / "runs").read_text()) > 1) == is_renewed


@pytest.mark.usefixtures("container")
def test_many_threads_renew_once(aws):
    checkpoint = loadstone.open(URL)
    before, aws.lifetime = len(aws.issued), timedelta(hours=1)
    until_renewal()
    aws.requests.clear()
    assert_same(checkpoint.load(threads=8))
    assert len(aws.issued) == before + 1 and len(aws.reads) > 1
    assert {request.signer for request in aws.reads} == {f"CONTAINER{before + 1}"}


@pytest.mark.usefixtures("container")
def test_renewal_begins_while_the_keys_are_good_and_may_then_fail(aws):
    aws.lifetime = timedelta(seconds=8)
    checkpoint = loadstone.open(URL)
    aws.issue_fault = faults.status(403)
    while len(aws.issued) == 1:
        assert_same(checkpoint.load(threads=1))
        time.sleep(0.1)
    assert {request.signer for request in aws.reads} == {"CONTAINER1"}


@pytest.mark.usefixtures("container")
def test_expired_keys_that_cannot_be_renewed_are_an_error(aws):
    checkpoint = loadstone.open(URL)
    aws.issue_fault = faults.status(403)
    until_renewal()
    with fails("access_denied", "s3://bucket", "the container's role", "403"):
        checkpoint.load()
    aws.issue_fault = None
    assert_same(checkpoint.load())


@pytest.mark.usefixtures("container")
def test_a_stalled_renewal_holds_up_neither_a_stop_nor_a_forked_child(aws):
    code = f"""if True:
        import os, signal, threading, loadstone
        from samples import assert_same, fails

        checkpoint = loadstone.open("{URL}")
        print(flush=True), input()
        threading.Thread(target=checkpoint.load, daemon=True).start()
        input()
        stop = threading.Event()
        threading.Timer(0.2, stop.set).start()
        with fails("cancelled"):
            checkpoint.load(stop=stop)
        if not os.fork():
            signal.alarm(60)
            assert_same(checkpoint.load())
            os._exit(0)
        os._exit(bool(os.wait()[1]))
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent, **pipes) as user:
        try:
            assert user.stdout.readline()
            aws.issue_fault = faults.stall_at_once
            until_renewal()
            user.stdin.write(b"\n")
            assert aws.stalled.wait(60)
            aws.issue_fault = None
            user.stdin.write(b"\n")
            assert user.wait(90) == 0
        finally:
            user.kill()


def test_stop_ends_a_credential_process(aws):
    configure(f"[default]\n{script('echo $$ > ~/new; mv ~/new ~/pid; exec sleep 60')}")
    stop, pid = threading.Event(), Path.home() / "pid"
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(loadstone.load, URL, stop=stop)
        while not (pid.exists() or opening.done()):
            time.sleep(0.01)
        stop.set()
        with fails("cancelled"):
            opening.result(30)
    assert not Path("/proc", pid.read_text().strip()).exists()


def test_an_agent_that_a_credential_process_leaves_is_not_waited_for(aws):
    agent = "sleep 600 2>&- & echo $! > ~/agent"
    configure(f"[default]\n{script(f'{agent}; ' + printing(aws.new_keys('PROCESS')))}")
    try:
        assert_same(load(URL))
    finally:
        os.kill(int((Path.home() / "agent").read_text()), signal.SIGKILL)
