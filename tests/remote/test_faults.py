"""Each fault ends in the right bytes or a clear error, after a bounded number of requests."""

import time

import numpy as np
import pytest
from safetensors.numpy import save

import loadstone
from samples import LATE, MODEL, OTHER_MODEL, assert_same, fails, load
from servers import faults

PASSING = [
    faults.reset_at_once,
    faults.reset_in_the_body,
    faults.no_answer,
    faults.no_body,
    faults.short_body,
    faults.short_body_of_no_length,
    faults.stall_at_once,
    faults.stall_in_the_body,
    *map(faults.status, [408, 429, 500, 502, 503, 504]),
]
LASTING = [
    faults.reset_at_once,
    faults.no_body,
    faults.stall_at_once,
    faults.trickle,
    faults.a_byte_for_each_request,
    faults.not_http,
]
WRONG = [
    faults.later_range,
    faults.range_from_the_start,
    faults.unnamed_range,
    faults.long_body,
    faults.compressed,
    faults.web_page,
    faults.status(204),
    faults.status(304),
    faults.status(416),
]


@pytest.fixture
def url(server):
    return server.put("/model.safetensors", MODEL)


@pytest.fixture
def inject(server, setenv):
    """As the server's own, with a short time-out for the faults that need one."""

    def inject(fault, **when):
        if fault.__name__.startswith(("stall", "trickle", "slow")):
            setenv(LOADSTONE_HTTP_TIMEOUT=1)
        server.inject(fault, **when)

    return inject


@pytest.mark.parametrize("at", [None, LATE], ids=["opening", "loading"])
@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_that_passes_is_ridden_out(server, url, inject, setenv, fault, at):
    setenv(LOADSTONE_HTTP_RETRIES=None)
    inject(fault, times=1, at=at)
    assert_same(load(url))
    assert server.injected == 1


@pytest.mark.parametrize("fault", LASTING)
def test_a_fault_that_lasts_is_an_error(server, url, inject, fault):
    inject(fault, at=LATE)
    with fails("network", url) as caught:
        load(url)
    assert isinstance(caught.value, ConnectionError) and server.injected < 20


@pytest.mark.parametrize("at", [None, LATE], ids=["opening", "loading"])
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_answer_gives_no_wrong_value(server, url, fault, at):
    server.inject(fault, at=at)
    try:
        assert_same(load(url))
    except loadstone.Error as error:
        assert error.code != "cancelled" and url in str(error)
    assert 0 < server.injected < 20


@pytest.mark.parametrize(
    "fault",
    [faults.ignore_range, faults.ignore_range_in_chunks, faults.ignore_range_until_closing],
)
def test_a_server_that_ignores_ranges_is_not_asked_again_and_again(server, url, fault):
    server.inject(fault)
    checkpoint = loadstone.open(url)
    for _ in range(3):
        assert_same(dict(checkpoint))
    assert len(server.requests) <= 5


def test_a_range_that_is_refused_for_passing_the_end_is_no_empty_file(server):
    def refuse(exchange, reply):
        if (asked := exchange.request_seen.range) and asked.stop > len(reply.content):
            reply.give_range(0, 0)
        reply.send(exchange)

    server.inject(refuse)
    small = {"w": np.arange(6, dtype=np.float32)}
    assert_same(load(server.put("/small.safetensors", save(small))), small)


def test_a_server_that_ignores_one_range(server, url):
    server.inject(faults.ignore_range, times=1, at=LATE)
    assert_same(load(url))


@pytest.mark.parametrize("fault", [faults.half_the_range, faults.short_body])
def test_a_range_resumes_where_it_broke(server, url, fault):
    checkpoint = loadstone.open(url)
    server.requests.clear()
    server.inject(fault, times=3, at=len(MODEL) - 1)  # More than the retries, but each gains.
    assert_same(checkpoint.load())
    assert server.injected == 3 and server.sent <= len(MODEL)


def test_a_slow_answer_is_no_stall(server, url, inject, setenv):
    setenv(LOADSTONE_HTTP_RETRIES=0)
    inject(faults.slow, times=1, at=LATE)
    assert_same(load(url))


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_are_counted(server, url, setenv, retries):
    setenv(LOADSTONE_HTTP_RETRIES=retries)
    server.inject(faults.status(503))
    with fails("network", url, "503"):
        load(url)
    assert len(server.requests) == 1 + retries


@pytest.mark.parametrize(
    ("status", "code"), [(400, "network"), (401, "access_denied"), (403, "access_denied")]
)
def test_a_refusal_is_not_retried(server, url, status, code):
    server.inject(faults.status(status))
    with fails(code, url, str(status)) as caught:
        load(url)
    assert isinstance(caught.value, PermissionError) == (code == "access_denied")
    assert [request.path for request in server.requests].count("/model.safetensors") == 1


def test_retry_after_is_obeyed(server, url):
    opens = []

    def closed_for_a_second(exchange, reply):
        opens.append(time.monotonic() + 1)
        if time.monotonic() < opens[0]:
            return exchange.reply(429, {"Retry-After": 1})
        return reply.send(exchange)

    server.inject(closed_for_a_second)
    assert_same(load(url))


@pytest.mark.parametrize("value", ["86400", "Fri, 31 Dec 2100 23:59:59 GMT", "9" * 30, "-1", "x"])
def test_no_retry_after_holds_a_load_for_long(server, url, value):
    server.inject(faults.status(429, {"Retry-After": value}))
    with fails("network", url, "429"):
        load(url)


def test_a_refused_connection(closed_url):
    with fails("network", f"{closed_url}/model.safetensors", "connect"):
        load(f"{closed_url}/model.safetensors?key=Secret")


@pytest.mark.parametrize("content", [OTHER_MODEL, MODEL + b" ", MODEL[:1000]], ids=len)
@pytest.mark.parametrize("heeds_conditions", [True, False])
def test_a_file_that_changes_inside_a_range(server, url, content, heeds_conditions):
    def change(exchange, reply):
        server.put("/model.safetensors", content)
        faults.short_body(exchange, reply)

    def heedless(exchange, request, answer=server.answer):
        for name in ("If-Match", "If-Range"):
            del request.headers[name]
        answer(exchange, request)

    if not heeds_conditions:
        server.answer = heedless
    server.inject(change, times=1, at=LATE)
    with fails("file_changed", url):
        load(url)


def test_a_checkpoint_works_again_after_a_failure(server, url):
    checkpoint = loadstone.open(url)
    server.inject(faults.status(500))
    with fails("network", "500"):
        checkpoint.load()
    server.inject(None, times=0)
    assert_same(checkpoint.load())


def test_a_failed_conversion_leaves_no_file(cli, server, url, tmp_path):
    server.inject(faults.no_body, at=LATE)
    assert url in cli("convert", url, tmp_path / "out.safetensors", status=1).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("variable", ["LOADSTONE_HTTP_TIMEOUT", "LOADSTONE_HTTP_RETRIES"])
@pytest.mark.parametrize("value", ["soon", "-1"])
def test_a_bad_setting_is_named(url, setenv, variable, value):
    setenv(**{variable: value})
    with fails("invalid_argument", variable):
        load(url)
