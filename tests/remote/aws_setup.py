"""What the tests of AWS's settings share. conftest.py has emptied HOME and the AWS_* variables."""

import json
import shlex
from pathlib import Path

import pytest

from samples import MODEL, write_files
from servers.aws import Aws

URL = "s3://bucket/model.safetensors"
ARN = "arn:aws:iam::123456789012:role/reader"


@pytest.fixture(name="aws")
def aws_fixture(setenv, closed_url):
    with Aws() as aws:
        aws.put("/bucket/model.safetensors", MODEL)
        aws.put("/public/model.safetensors", MODEL)
        # The proxy keeps a test that loses its endpoint from reaching Amazon's.
        setenv(AWS_ENDPOINT_URL=aws.url, https_proxy=closed_url)
        yield aws


def write_home(name, text):
    return write_files(Path.home(), {name: text.encode()}) / name


def configure(config="", credentials=""):
    write_home(".aws/config", config)
    write_home(".aws/credentials", credentials)


def script(text):
    """A `credential_process` setting, whose path needs its quotes."""
    return f"credential_process = sh {shlex.quote(str(write_home('get keys', text)))}"


def printing(keys, **more):
    return f"echo '{json.dumps({'Version': 1, **keys.fields(), **more})}'"


def signers(cli, aws):
    """Loads the model, and gives the names of the keys that read it."""
    cli("load", URL)
    return {request.signer for request in aws.reads}


def assert_refused(cli, *said, url=URL, status=1):
    """The status is 2 where settings contradict each other or are incomplete."""
    result = cli("load", url, status=status)
    message = " ".join(result.stderr.split())
    assert [text for text in said if str(text) not in message] == [], message
    assert "Hidden" not in message + result.stdout
