"""Endpoints, regions, addressing, and the ways in which services differ."""

import pytest

from aws_setup import (  # noqa: F401
    ARN,
    URL,
    assert_refused,
    aws_fixture,
    configure,
    signers,
)
from samples import MODEL, TENSORS, sharded, write_files
from servers.aws import signature


@pytest.fixture
def keys(aws, setenv):
    setenv(**aws.new_keys("KEY").variables)


@pytest.fixture
def named(aws, keys, setenv):
    """The endpoint has a name. The mock is the proxy too, so no name is looked up."""
    setenv(AWS_ENDPOINT_URL=f"http://localhost:{aws.server_port}", http_proxy=aws.url)


def hosts(aws):
    return {request.headers["Host"].partition(":")[0] for request in aws.reads}


@pytest.mark.parametrize(
    ("target", "more", "published"),
    [
        (
            "/test.txt",
            {"range": "bytes=0-9"},
            "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41",
        ),
        (
            "/?prefix=J&max-keys=2",
            {},
            "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7",
        ),
    ],
)
def test_the_mocks_judge_gives_the_signatures_that_aws_publishes(target, more, published):
    headers = {
        "host": "examplebucket.s3.amazonaws.com",
        "x-amz-content-sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "x-amz-date": "20130524T000000Z",
    }
    secret, scope = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "20130524/us-east-1/s3/aws4_request"
    assert signature(secret, scope, "GET", target, headers | more) == published


@pytest.mark.usefixtures("keys")
def test_google_rewrites_accept_encoding(cli, aws):
    aws.rewrites_accept_encoding = True
    assert signers(cli, aws) == {"KEY"}


@pytest.mark.usefixtures("named")
@pytest.mark.parametrize(
    "refusal", [(400, "PathStyleRequestNotAllowed"), (403, "SecondLevelDomainForbidden")]
)
def test_a_service_that_refuses_the_path_is_addressed_by_host(cli, aws, refusal):
    aws.path_refusal = refusal
    cli("load", "s3://bucket/")
    assert hosts(aws) == {"bucket.localhost"}
    configure("[default]\ns3 =\n  addressing_style = path")
    assert_refused(cli, refusal[1], "addressing_style")


@pytest.mark.usefixtures("named")
def test_the_addressing_style(cli, aws, setenv):
    def hosts_for(url):
        aws.requests.clear()
        cli("load", url)
        return hosts(aws)

    assert hosts_for(URL) == {"localhost"}
    configure("[default]\n  s3 =\n    addressing_style = virtual\n  region = eu-west-1")
    assert hosts_for(URL) == {"bucket.localhost"}
    aws.put("/No_Label/model.safetensors", MODEL)
    assert hosts_for("s3://No_Label/model.safetensors") == {"localhost"}
    setenv(AWS_ENDPOINT_URL=aws.url)
    assert hosts_for(URL) == {"127.0.0.1"}
    configure("[default]\ns3 =\n  addressing_style = host")
    assert_refused(cli, '"host", not auto, path or virtual', status=2)


@pytest.mark.usefixtures("keys")
def test_a_profiles_region_yields_to_a_variable(cli, aws, setenv):
    configure("[default]\nregion = US-EAST-04A")
    aws.region = "US-EAST-04A"
    cli("load", URL)
    setenv(AWS_DEFAULT_REGION="eu-west-1")
    assert_refused(cli, "AuthorizationHeaderMalformed", "region")


def test_a_services_section_comes_between_the_variables_and_the_profile(
    cli, aws, setenv, closed_url
):
    def configure_endpoints(url):
        configure(
            f"[default]\nendpoint_url = {closed_url}\nservices = lab\nrole_arn = {ARN}\n"
            f"source_profile = default\n{aws.new_keys('KEY').settings}\n"
            f"[services lab]\ns3 =\n  endpoint_url = {url}\nsts =\n  endpoint_url = {url}/sts"
        )

    configure_endpoints(closed_url)
    assert signers(cli, aws) == {"ROLE1"}
    setenv(AWS_ENDPOINT_URL=None)
    configure_endpoints(aws.url)
    cli("load", URL)
    setenv(AWS_ENDPOINT_URL_STS=f"{aws.url}/other/")
    cli("load", URL)
    assert [request.path for request in aws.issued] == ["/", "/sts/", "/other/"]


def test_a_profiles_ca_bundle(cli, nginx, setenv):
    write_files(nginx.root, {"bucket/model.safetensors": MODEL})
    setenv(AWS_ENDPOINT_URL=nginx.tls_url)
    assert_refused(cli, "certificate")
    configure(f"[default]\nca_bundle = {nginx.ca_file}")
    cli("load", URL)


@pytest.mark.usefixtures("keys")
def test_a_listing_is_read_as_xml_page_by_page(cli, aws):
    for name, content in sharded(TENSORS).items():
        aws.put(f"/bucket/a<é>&b/{name}", content)
    aws.page_size = 1
    cli("load", "s3://bucket/a<é>&b")
    assert sum("continuation-token" in request.query for request in aws.reads) >= len(TENSORS)


@pytest.mark.parametrize("page", ["<html>Sign in</html>", "<ListBucketResult><Contents><Key>a"])
def test_a_page_that_is_no_listing(cli, server, setenv, page):
    setenv(AWS_ENDPOINT_URL=server.url)
    server.put("/bucket/", page.encode())
    assert_refused(cli, "s3://bucket", "no listing", url="s3://bucket/")
