"""A stand-in for the Hugging Face Hub. tests/peers checks it against huggingface_hub."""

import contextlib
import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, quote, unquote

from servers.files import FileServer, Reply, Server

TOKEN = "hf_SecretThrowAwayToken"
SIGNATURE = "SecretSignature"
KINDS = "datasets/|spaces/"
API = re.compile(rf"/api/(?:models/|({KINDS}))([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?")
RESOLVE = re.compile(rf"(/api/resolve-cache)?/((?:{KINDS})?[^/]+/[^/]+)/resolve/([^/]+)/(.+)")
BUCKET = re.compile(r"(?:/api)?/buckets/([^/]+/[^/]+)/(tree|resolve)(?:/([^/]+))?")
PAGE_ENTRIES = 1000


def is_large(name):
    return name.endswith((".safetensors", ".bin", ".gguf", ".npz", ".onnx"))


def git_hash(content):
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def etag_of(name, content):
    return hashlib.sha256(content).hexdigest() if is_large(name) else git_hash(content)


@dataclass
class Repository:
    refs: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)
    access: str = "public"  # Or `private` or `gated`, which need TOKEN.


def range_term(request):
    return f"&Range={request.range.start}-{request.range.stop}" if request.range else ""


class Cdn(FileServer):
    """Another host, with the large files. Raising `epoch` ends the URLs that it has signed."""

    epoch = 0
    refuses = False
    refusal = 403

    @property
    def query(self):
        # Out of order and oddly escaped, as a signature that must pass unchanged may be.
        return f"Signature={SIGNATURE}%2b~&Expires={self.epoch}"

    def signed_url(self, path, request):
        """One that was asked for with a range is good for that range alone."""
        return f"{self.url}{path}?{self.query}{range_term(request)}"

    def answer(self, exchange, request):
        is_signed = request.query in (self.query, self.query + range_term(request))
        if self.refuses or not is_signed or request.method != "GET":
            denial = f"<Error>Denied: {request.target}</Error>".encode()
            return exchange.reply(self.refusal, body=denial)
        return super().answer(exchange, request)


class Hub(Server):
    def __init__(self, cdn):
        super().__init__()
        self.cdn = cdn
        self.repositories = {}
        self.buckets = {}  # name -> path -> content
        self.before = lambda exchange, request: False  # True if it has answered.

    def commit(self, name, files, ref="main", access="public"):
        repository = self.repositories.setdefault(name, Repository(access=access))
        sha = git_hash(f"{name} {len(repository.commits)}".encode())
        repository.refs[ref] = sha
        repository.commits[sha] = {
            path: (content, etag_of(path, content)) for path, content in files.items()
        }
        for path, (content, etag) in repository.commits[sha].items():
            if is_large(path):
                self.cdn.put(f"/{etag}", content)
        return sha

    def answer(self, exchange, request):
        if self.before(exchange, request):
            return None
        path = request.target.partition("?")[0]  # A revision's slashes are still escaped.
        if found := BUCKET.fullmatch(path):
            return self.answer_for_bucket(exchange, request, *found.groups(""))
        if found := API.fullmatch(path):
            name, revision = (found[1] or "") + found[2], found[4] or "main"
        elif found := RESOLVE.fullmatch(path):
            name, revision = found[2], found[3]
        else:
            return exchange.reply(404)

        repository = self.repositories.get(name)
        known = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if not repository or (repository.access == "private" and not known):
            return refuse(exchange, 404 if known else 401, "RepoNotFound")
        sha = repository.refs.get(unquote(revision), revision)
        if sha not in repository.commits:
            return refuse(exchange, 404, "RevisionNotFound")
        files = repository.commits[sha]
        if found.re is API and found[3] == "tree":
            return self.send_page(exchange, request, tree(files))
        if found.re is API:
            return exchange.reply(200, body=json.dumps(summary(found[2], sha, files)).encode())
        if repository.access == "gated" and not known:
            return refuse(exchange, 401, "GatedRepo")

        file = unquote(found[4])
        headers = {"X-Repo-Commit": sha}
        if file not in files:
            return refuse(exchange, 404, "EntryNotFound", headers)
        content, etag = files[file]
        if found[1]:
            reply = Reply(request, content, f'"{etag}"')
            reply.headers |= headers
            return reply.send(exchange)
        headers["X-Linked-Etag"] = f'"{etag}"'
        if is_large(file):
            location = self.cdn.signed_url(f"/{etag}", request)
            return exchange.reply(
                302, {**headers, "X-Linked-Size": len(content), "Location": location}
            )
        location = f"/api/resolve-cache/{name}/resolve/{sha}/{quote(file)}"
        return exchange.reply(307, {**headers, "Location": location}, b"Temporary Redirect")

    def answer_for_bucket(self, exchange, request, name, action, path):
        if name not in self.buckets:
            return refuse(exchange, 404, "RepoNotFound")
        files, path = self.buckets[name], unquote(path)
        if action == "tree":
            entries = [{"type": "file", "path": each} for each in files if each.startswith(path)]
            return self.send_page(exchange, request, entries)
        if path not in files:
            return refuse(exchange, 404, "EntryNotFound")
        stored = f"/{git_hash(files[path])}"
        self.cdn.put(stored, files[path])
        location = self.cdn.signed_url(stored, request)
        return exchange.reply(302, {"X-Linked-Size": len(files[path]), "Location": location})

    def send_page(self, exchange, request, entries):
        start = int(parse_qs(request.query).get("cursor", [0])[0])
        end = start + PAGE_ENTRIES
        following = f"{self.url}{request.target.partition('?')[0]}?recursive=true&cursor={end}"
        headers = {"Link": f'<{following}>; rel="next"'} if end < len(entries) else {}
        exchange.reply(200, headers, json.dumps(entries[start:end]).encode())

    def resolved(self):
        """The revision and the file of each request that counts toward the rate limit."""
        matches = (RESOLVE.fullmatch(request.path) for request in self.requests)
        return [(found[3], found[4]) for found in matches if found and not found[1]]


class Mirror(Server):
    """Sends every request on to another server, as some mirrors do for users abroad."""

    def __init__(self, target):
        super().__init__()
        self.target = target

    def answer(self, exchange, request):
        exchange.reply(308, {"Location": self.target + request.target})


def refuse(exchange, status, code, headers=None):
    exchange.reply(status, {"X-Error-Code": code, **(headers or {})}, b'{"error": "No"}')


def summary(name, sha, files):
    """Of a large repository, only the tree has every file."""
    siblings = [{"rfilename": path} for path in list(files)[:PAGE_ENTRIES]]
    return {"id": name, "sha": sha, "siblings": siblings}


def tree(files):
    def entry(path, content, etag):
        plain = {"type": "file", "path": path, "size": len(content), "oid": git_hash(content)}
        large = {"lfs": {"oid": etag, "size": len(content), "pointerSize": 130}}
        return plain | large if is_large(path) else plain

    return [entry(path, *file) for path, file in files.items()]


@contextlib.contextmanager
def start():
    with Cdn() as cdn, Hub(cdn) as hub:
        yield hub
