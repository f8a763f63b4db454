"""S3, STS, and the metadata services of a container and an instance, on one port.

It judges signatures as AWS documents them. As a proxy it answers for any host, and forwards
nothing. Every secret that it knows holds the word `Hidden`.
"""

import hashlib
import hmac
import json
import re
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

from servers.files import Exchange, FileServer

INSTANCE_TOKEN = "HiddenInstanceToken"
ROLES = "/latest/meta-data/iam/security-credentials/"
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
)


def signature(secret, scope, method, target, headers, body=b""):
    """Signature Version 4, over all of `headers`, whose names are in lower case."""
    url = urlsplit(target)
    pairs = parse_qsl(url.query, keep_blank_values=True)
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    lines = [method, quote(unquote(url.path)), "&".join(map("=".join, query))]
    lines += [f"{name}:{headers[name]}" for name in sorted(headers)]
    lines += ["", ";".join(sorted(headers)), hashlib.sha256(body).hexdigest()]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for text in [
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}",
    ]:
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex()


@dataclass(frozen=True)
class Keys:
    id: str
    secret: str
    token: str

    @property
    def variables(self):
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        return dict(zip(names, (self.id, self.secret, self.token), strict=True))

    @property
    def settings(self):
        return "\n".join(f"{name.lower()} = {value}" for name, value in self.variables.items())

    def fields(self, token_name="SessionToken"):
        return {"AccessKeyId": self.id, "SecretAccessKey": self.secret, token_name: self.token}


class _Exchange(Exchange):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    do_PUT = do_POST


class _Refusal(Exception):
    """Its arguments are the status and the code."""


class Aws(FileServer):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Exchange
        self.keys = {}
        self.issued = []
        """The requests for keys. Each has the `form` that it sent, and its `signer` if any."""
        self.lifetime = timedelta(hours=1)
        self.issue_fault = None
        """If set, `issue_fault(exchange, None)` answers each request for keys."""
        self.region = None
        """If set, the only one that a signature may name."""
        self.path_refusal = None
        """If set, the status and the code for a request whose host does not name its bucket."""
        self.rewrites_accept_encoding = False
        self.page_size = 1000
        self._issuing = threading.Lock()

    def new_keys(self, name):
        """The session token is as long as real ones."""
        self.keys[name] = Keys(name, f"Hidden/{name}+secret", f"Hidden{name}{'x/+' * 700}==")
        return self.keys[name]

    @property
    def reads(self):
        """The requests for objects and listings that were let in."""
        return [request for request in self.requests if getattr(request, "is_read", False)]

    def answer(self, exchange, request):
        request.path, request.signer = unquote(urlsplit(request.target).path), None
        try:
            if request.method == "POST":
                return self._answer_as_sts(exchange, request)
            if request.path == "/container":
                return self._issue_as_json(exchange, request, "CONTAINER")
            if request.path.startswith("/latest/"):
                return self._answer_as_instance(exchange, request)
            return self._answer_as_s3(exchange, request)
        except _Refusal as refusal:
            status, code = refusal.args
            echo = escape(repr(request) + repr(getattr(request, "form", "")))  # As AWS's errors do.
            body = f"<Error><Code>{code}</Code><Message>{echo}</Message></Error>"
            if request.method == "POST":
                body = f"<ErrorResponse>{body}</ErrorResponse>"
            return exchange.reply(status, body=body.encode())

    def _verify(self, request, service, body=b""):
        if not (parts := AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))):
            raise _Refusal(403, "AccessDenied")
        name, scope, names, given = parts.groups()
        if not (keys := self.keys.get(name)):
            raise _Refusal(403, "InvalidAccessKeyId")
        headers = {header: request.headers[header] for header in names.split(";")}
        if self.rewrites_accept_encoding and "accept-encoding" in headers:
            headers["accept-encoding"] += ",gzip(gfe)"
        if headers.get("x-amz-security-token") != keys.token:
            raise _Refusal(400, "InvalidToken")
        if not scope.endswith(f"{self.region or ''}/{service}/aws4_request"):
            raise _Refusal(400, "AuthorizationHeaderMalformed")
        if given != signature(keys.secret, scope, request.method, request.target, headers, body):
            raise _Refusal(403, "SignatureDoesNotMatch")
        request.signer = name

    def _answer_as_s3(self, exchange, request):
        bucket, by_host, _ = request.headers["Host"].partition(".localhost")
        if by_host:
            request.path = f"/{bucket}{request.path}"
        elif self.path_refusal:
            raise _Refusal(*self.path_refusal)
        if not request.path.startswith("/public/") or "Authorization" in request.headers:
            self._verify(request, "s3")
        request.is_read = True
        if "list-type=2" in request.query:
            return exchange.reply(200, body=self._listing(request).encode())
        return super().answer(exchange, request)

    def _listing(self, request):
        """Written as few services would, and as XML allows."""
        query = dict(parse_qsl(request.query))
        keys = [path.removeprefix(request.path) for path in sorted(self.files)]
        keys = [key for key in keys if key.startswith(query.get("prefix", ""))]
        start = int(query.get("continuation-token", "a+/=0").removeprefix("a+/="))
        stop = start + self.page_size
        page = ["".join(f"&#x{ord(letter):x};" for letter in key) for key in keys[start:stop]]
        xml = "".join(f"\n<Contents><Key >{key}</Key></Contents>" for key in page)
        if stop < len(keys):
            xml += f"<NextContinuationToken><![CDATA[a+/={stop}]]></NextContinuationToken>"
        return f'<?xml version="1.0"?><ListBucketResult xmlns="s3">{xml}</ListBucketResult>'

    def _issue(self, request, kind, token_name):
        """The keys are called CONTAINER1, ROLE2 and so on, in the order of all requests."""
        with self._issuing:
            self.issued.append(request)
            keys = self.new_keys(f"{kind}{len(self.issued)}")
        expiration = f"{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%SZ}"
        return {**keys.fields(token_name), "Expiration": expiration}

    def _issue_as_json(self, exchange, request, kind):
        fields = self._issue(request, kind, "Token")
        if self.issue_fault:
            return self.issue_fault(exchange, None)
        return exchange.reply(200, body=json.dumps(fields).encode())

    def _answer_as_sts(self, exchange, request):
        request.form = dict(parse_qsl(exchange.body.decode()))
        action = request.form["Action"]
        if action == "AssumeRole":
            self._verify(request, "sts", exchange.body)
        elif not request.form["WebIdentityToken"].startswith("HiddenGood"):
            raise _Refusal(400, "InvalidIdentityToken")
        fields = self._issue(request, "ROLE", "SessionToken")
        if self.issue_fault:
            return self.issue_fault(exchange, None)
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        for name in ("Credentials", f"{action}Result", f"{action}Response"):
            xml = f"<{name}>\n{xml}\n</{name}>"
        return exchange.reply(200, body=xml.encode())

    def _answer_as_instance(self, exchange, request):
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            if "X-aws-ec2-metadata-token-ttl-seconds" not in request.headers:
                return exchange.reply(400)
            return exchange.reply(200, body=INSTANCE_TOKEN.encode())
        if request.headers["X-aws-ec2-metadata-token"] != INSTANCE_TOKEN:
            return exchange.reply(401)
        if request.path == f"{ROLES}the-role":
            return self._issue_as_json(exchange, request, "INSTANCE")
        return exchange.reply(200 if request.path == ROLES else 404, body=b"the-role")
