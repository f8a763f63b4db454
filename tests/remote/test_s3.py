"""Signatures are SeaweedFS's to judge. A plain server shows what is sent."""

import json

import pytest

import loadstone
from samples import MODEL, OTHER_MODEL, TENSORS, assert_same, fails, load, sharded, write_files
from servers import faults


@pytest.fixture
def put(s3, tmp_path):
    def put(place, content=MODEL):
        return s3.put(place, write_files(tmp_path, {"upload": content}) / "upload")

    return put


@pytest.fixture
def plain(server, setenv):
    server.put("/bucket/model.safetensors", MODEL)
    setenv(AWS_ENDPOINT_URL=server.url, AWS_ACCESS_KEY_ID="id", AWS_SECRET_ACCESS_KEY="SecretKey")
    return "s3://bucket/model.safetensors"


@pytest.mark.parametrize("name", ["a b", "a+b=c&d", "100%20", "é 模型", "a?b#c", "~!$'()*,;:@[]"])
def test_odd_keys(put, name):
    assert_same(load(put(f"private/odd/{name}/{name}.safetensors")))
    assert_same(load(f"s3://private/odd/{name}/"))


@pytest.mark.parametrize("end", ["", "/"])
def test_a_prefix_is_a_folder(put, end):
    for name, content in sharded(TENSORS).items():
        put(f"private/run/{name}", content)
    put("private/run-2/model.safetensors", OTHER_MODEL)
    put("private/run/older/model.safetensors", OTHER_MODEL)
    assert_same(load(f"s3://private/run{end}"))


def test_a_bucket_is_a_folder(put):
    put("whole/model.safetensors")
    assert_same(load("s3://whole"))


def test_anonymous(put, setenv):
    setenv(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None)
    assert_same(load(put("public/model.safetensors")))
    with fails("access_denied", "s3://private/model.safetensors", "AWS_ACCESS_KEY_ID"):
        load(put("private/model.safetensors"))


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_credentials(put, setenv, variable):
    setenv(**{variable: "WrongSecret"})
    with fails("access_denied", "s3://private/model.safetensors"):
        load(put("private/model.safetensors"))


@pytest.mark.parametrize("url", ["s3://private/absent", "s3://private/absent/", "s3://absent/key"])
def test_what_is_missing_is_named(put, url):
    put("private/model.safetensors")
    with fails("file_not_found", url.removesuffix("/")):
        load(url)


def test_an_object_that_is_replaced(put):
    checkpoint = loadstone.open(put("private/changing.safetensors"))
    with fails("file_changed", put("private/changing.safetensors", OTHER_MODEL)):
        checkpoint.load()


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({}, "us-east-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1"}, "eu-west-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1", "AWS_REGION": "ap-south-1"}, "ap-south-1"),
    ],
)
def test_the_region_and_the_session_token_are_signed(server, plain, setenv, variables, region):
    setenv(AWS_SESSION_TOKEN="SecretSession", **variables)
    assert_same(load(plain))
    for request in server.requests[-3:]:  # The first may only ask for the bucket's region.
        assert request.headers["x-amz-security-token"] == "SecretSession"
        signed = request.headers["Authorization"]
        assert f"/{region}/s3/aws4_request" in signed and "x-amz-security-token" in signed
        assert "SecretKey" not in repr(request)


def test_the_endpoint_for_s3_wins(server, plain, setenv, closed_url):
    setenv(AWS_ENDPOINT_URL=closed_url, AWS_ENDPOINT_URL_S3=f"{server.url}/")
    assert_same(load(plain))


def test_a_redirect_takes_no_credential_to_another_host(server, other_server, plain, setenv):
    setenv(AWS_SESSION_TOKEN="SecretSession")
    server.inject(faults.redirect(other_server.put("/moved", MODEL), 307))
    assert_same(load(plain))
    for request in other_server.requests:
        assert "Authorization" not in request.headers and "Secret" not in repr(request)


def test_an_error_that_echoes_the_request_is_not_shown(server, plain, setenv):
    def echo(exchange, _):
        sent = json.dumps(dict(exchange.headers))
        body = f"<Error><Code>SignatureDoesNotMatch</Code><Request>{sent}</Request></Error>"
        exchange.reply(403, body=body.encode())

    setenv(AWS_SESSION_TOKEN="SecretSession")
    server.inject(echo)
    with fails("access_denied", plain, "SignatureDoesNotMatch"):
        load(plain)


def test_a_url_with_no_bucket():
    with fails("invalid_argument", "bucket"):
        load("s3:///key")
