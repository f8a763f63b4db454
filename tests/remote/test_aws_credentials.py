"""The credential chain. Every address that a test here could lead to is a mock's on 127.0.0.1."""

from pathlib import Path

import pytest

from aws_setup import (  # noqa: F401
    ARN,
    assert_refused,
    aws_fixture,
    configure,
    printing,
    script,
    signers,
    write_home,
)
from samples import MODEL, write_files
from servers import faults, seaweedfs
from servers.aws import Aws, Keys

SSO = "sso_session = work\nsso_account_id = 1\nsso_role_name = reader"


@pytest.fixture
def instance(aws, setenv):
    """A profile's line that puts the metadata service at the mock, and does not ask for a role."""
    setenv(AWS_EC2_METADATA_DISABLED=None)
    return f"ec2_metadata_service_endpoint = {aws.url}"


def test_a_profile_signs_for_seaweedfs(cli, s3, setenv, tmp_path, closed_url):
    s3.put("private/profile/a+b é.safetensors", write_files(tmp_path, {"it": MODEL}) / "it")
    setenv(**dict.fromkeys(s3.environment), AWS_PROFILE="lab")
    setenv(AWS_EC2_METADATA_DISABLED="true", https_proxy=closed_url)
    config = f"[profile lab]\nendpoint_url = {s3.environment['AWS_ENDPOINT_URL']}"
    keys = f"[lab]\naws_access_key_id = {seaweedfs.ACCESS_KEY}\naws_secret_access_key = "
    configure(config, keys + seaweedfs.SECRET_KEY)
    cli("load", "s3://private/profile/")
    configure(config, keys + "Hidden")
    assert_refused(cli, "SignatureDoesNotMatch", '"lab"', url="s3://private/profile/")


def test_the_order_of_the_chain(cli, aws, setenv):
    def expect(name):
        configure(*("\n".join(["[default]", *lines]) for lines in (config, credentials)))
        aws.requests.clear()
        aws.issued.clear()
        assert signers(cli, aws) == {name}

    config = [aws.new_keys("CONFIG").settings, script(printing(aws.new_keys("PROCESS")))]
    config += [f"role_arn = {ARN}\nsource_profile = default"]
    credentials = [aws.new_keys("FILE").settings]
    setenv(**(variables := aws.new_keys("VARIABLE").variables))
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=write_home("token", "HiddenGood"), AWS_ROLE_ARN=ARN)
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{aws.url}/container")
    setenv(AWS_EC2_METADATA_SERVICE_ENDPOINT=aws.url, AWS_EC2_METADATA_DISABLED=None)
    expect("VARIABLE")
    setenv(**dict.fromkeys(variables))
    expect("ROLE1")
    assert aws.issued[0].signer == "FILE"
    config.pop()
    expect("ROLE1")
    assert aws.issued[0].form["Action"] == "AssumeRoleWithWebIdentity"
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=None)
    for name, lines in [("FILE", credentials), ("PROCESS", config), ("CONFIG", config)]:
        expect(name)
        lines.pop()
    expect("CONTAINER1")
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=None)
    expect("INSTANCE1")


@pytest.mark.parametrize(
    ("variable", "heading"),
    [("AWS_CONFIG_FILE", "profile 'my {}'"), ("AWS_SHARED_CREDENTIALS_FILE", "my {}")],
)
def test_a_named_profile_in_a_named_file(cli, aws, setenv, variable, heading):
    name = "Lab" * 30
    keys = aws.new_keys("NAMED").settings.replace("aws_access_key_id =", "AWS_Access_Key_Id:")
    lines = ["\ufeff# A note", "[default]", aws.new_keys("OTHER").settings, "; Another"]
    lines += [f"[{heading.format(name)}]", "s3 =", "  aws_access_key_id = NESTED", "", keys]
    write_home("elsewhere", "\n".join(lines).replace("\n", "\r\n"))
    setenv(**{variable: "~/elsewhere"}, AWS_PROFILE=f"my {name}")
    assert signers(cli, aws) == {"NAMED"}


def test_roles_in_a_chain(cli, aws):
    configure(
        f"[default]\nrole_arn = {ARN}\nsource_profile = middle\nrole_session_name = me\n"
        "external_id = a&b=c d\nduration_seconds = 900\n"
        f"[profile middle]\nrole_arn = {ARN}-2\nsource_profile = base\n"
        f"[profile base]\n{script(printing(aws.new_keys('BASE')))}"
    )
    assert signers(cli, aws) == {"ROLE2"}
    assert [request.signer for request in aws.issued] == ["BASE", "ROLE1"]
    assert aws.issued[1].form == {
        **{"Action": "AssumeRole", "Version": "2011-06-15", "RoleArn": ARN},
        **{"RoleSessionName": "me", "ExternalId": "a&b=c d", "DurationSeconds": "900"},
    }


@pytest.mark.parametrize(
    ("source", "caller"), [("EcsContainer", "CONTAINER1"), ("Ec2InstanceMetadata", "INSTANCE1")]
)
def test_a_role_with_a_credential_source(cli, aws, instance, setenv, source, caller):
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{aws.url}/container")
    configure(f"[default]\n{instance}\nrole_arn = {ARN}\ncredential_source = {source}")
    assert signers(cli, aws) == {"ROLE2"} and aws.issued[1].signer == caller


def test_a_web_identity_in_a_profile(cli, aws, setenv):
    token = write_home("token", "HiddenGood+/=\n")
    configure(f"[default]\nweb_identity_token_file = {token}\nrole_arn = {ARN}")
    setenv(AWS_ROLE_SESSION_NAME="me")
    assert signers(cli, aws) == {"ROLE1"}
    form = aws.issued[0].form
    assert (form["WebIdentityToken"], form["RoleSessionName"]) == ("HiddenGood+/=", "me")
    token.write_text("HiddenBad")
    assert_refused(cli, ARN, "web identity", "InvalidIdentityToken")
    token.unlink()
    assert_refused(cli, "web identity", token)


def test_a_containers_token_passes_no_proxy(cli, aws, setenv):
    with Aws() as agent:
        agent.keys = aws.keys
        setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{agent.url}/container", http_proxy=aws.url)
        setenv(AWS_CONTAINER_AUTHORIZATION_TOKEN="Hidden 1")
        assert signers(cli, aws) == {"CONTAINER1"}
        setenv(AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=write_home("token", "Hidden 2\n"))
        assert "CONTAINER2" in signers(cli, aws)
    assert [each.headers["Authorization"] for each in agent.issued] == ["Hidden 1", "Hidden 2"]


def test_a_containers_address_must_be_safe(cli, aws, setenv):
    # libcurl takes this name to the mock too, but it is not among those that AWS allows.
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"http://a.localhost:{aws.server_port}/container")
    assert_refused(cli, "must use https", status=2)
    assert aws.requests == []


def test_a_redirect_takes_no_token_to_another_host(cli, aws, other_server, setenv):
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=write_home("token", "HiddenGood"), AWS_ROLE_ARN=ARN)
    aws.issue_fault = faults.redirect(other_server.url, 307)
    assert_refused(cli, "STS", "307")
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=None)
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{aws.url}/container")
    assert_refused(cli, "container", "307")
    assert other_server.requests == []


def test_an_instance_is_asked_only_on_request(cli, aws, instance, setenv):
    def probes():
        return [request for request in aws.requests if request.path.startswith("/latest/")]

    configure(f"[default]\n{instance}")
    assert_refused(cli, "not signed", "AWS_EC2_METADATA_DISABLED=false")
    setenv(AWS_EC2_METADATA_SERVICE_ENDPOINT=aws.url, AWS_EC2_METADATA_DISABLED="true")
    assert_refused(cli, "not signed")
    assert probes() == []
    setenv(AWS_EC2_METADATA_SERVICE_ENDPOINT=None, AWS_EC2_METADATA_DISABLED="False")
    assert signers(cli, aws) == {"INSTANCE1"} and len(probes()) == 3
    setenv(AWS_EC2_METADATA_DISABLED=None)
    configure(f"[default]\n{instance}\ncredential_source = Ec2InstanceMetadata")
    assert signers(cli, aws) == {"INSTANCE1", "INSTANCE2"}


def test_a_denial_says_what_was_tried_or_used(cli, aws, setenv):
    tried = ["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS"]
    assert_refused(cli, "not signed", *tried, '"default"', ".aws/credentials", ".aws/config")
    configure(credentials=f"[default]\n{Keys('UNKNOWN', 'Hidden', 'Hidden').settings}")
    assert_refused(cli, "InvalidAccessKeyId", 'the profile "default" in the credentials file')
    setenv(AWS_SHARED_CREDENTIALS_FILE="/dev/null")
    cli("load", "s3://public/model.safetensors")


def test_a_default_profile_for_sso_leaves_public_buckets_open(cli, aws):
    configure(f"[default]\n{SSO}")
    cli("load", "s3://public/model.safetensors")
    assert_refused(cli, "not signed", "SSO", "aws configure export-credentials")


WRONG = [
    (None, 'did you mean "labs"'),
    ("aws_secret_access_key = Hidden", "needs both"),
    (f"role_arn = {ARN}", "exactly one of source_profile and credential_source"),
    (f"role_arn = {ARN}\nsource_profile = lab", "circle"),
    (f"role_arn = {ARN}\nsource_profile = labs", "has no credentials"),
    (f"role_arn = {ARN}\nsource_profile = absent", '"absent", which is not in'),
    (f"role_arn = {ARN}\ncredential_source = Environment", "AWS_ACCESS_KEY_ID is not set"),
    (f"role_arn = {ARN}\ncredential_source = Other", "must be Environment"),
    ("web_identity_token_file = token", "role_arn"),
]
FRUITLESS = [
    ("region = eu-west-1", "AWS_PROFILE is set, but there are no credentials"),
    (SSO, 'credential_process = aws configure export-credentials --profile "lab"'),
    ("login_session = me", "aws configure export-credentials"),
    (f"role_arn = {ARN}\nsource_profile = labs\nmfa_serial = 1", "MFA"),
    ("region = a\nHidden", "config: line 4 is neither"),
    ("credential_process = sh -c 'echo Hidden; exit 3'", "exited with status 3"),
    ("credential_process = ./absent", "exited with status 127"),
    ("credential_process = yes Hidden", "printed over 1,048,576 bytes"),
    ("""credential_process = echo '{"Hidden'""", "no JSON object"),
    ("""credential_process = echo '{"Version": 2}'""", "Version is not 1"),
    ("""credential_process = echo '{"Version": 1}'""", "lacks AccessKeyId"),
    (f"credential_process = {printing(Keys('A', 'B', 'C'), Expiration='Hidden')}", "no time"),
]


@pytest.mark.parametrize(
    ("settings", "said", "status"), [(*row, 2) for row in WRONG] + [(*row, 1) for row in FRUITLESS]
)
def test_a_profile_that_gives_no_keys_is_an_error(cli, aws, setenv, settings, said, status):
    configure("[profile labs]\n" + (f"[profile lab]\n{settings}" if settings else ""))
    setenv(AWS_PROFILE="lab")
    assert_refused(cli, said, url="s3://public/model.safetensors", status=status)
    assert aws.requests == []


def test_settings_that_are_not_needed_do_no_harm(cli, aws):
    configure("[profile other]\nnote = a long one\n  that goes on\n")
    (Path.home() / ".aws/credentials").unlink()
    (Path.home() / ".aws/credentials").mkdir()
    cli("load", "s3://public/model.safetensors")
