"""The wheel, which scripts/test-package has installed for the Python that runs this."""

import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bare_root import MANYLINUX, bare_root, libraries_of, run

MODEL = Path(__file__).parents[2] / "examples/tiny-model"
LOAD = "import sys, loadstone; assert 'model.norm.weight' in loadstone.load(sys.argv[1])"


def mapped_by(venv, code, *arguments):
    code += "; print(open('/proc/self/maps').read())"
    maps = run(venv / "bin/python", "-c", code, *arguments).stdout
    return {Path(path) for path in re.findall(r" (/.*\.so.*)", maps)}


@pytest.fixture(scope="module")
def venv():
    return Path(sys.prefix)


@pytest.fixture(scope="module")
def site(venv):
    return next(venv.glob("lib/python*/site-packages"))


@pytest.fixture
def in_bare_root(venv, tmp_path):
    return bare_root(tmp_path, [venv, MODEL, sys.base_prefix])


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Its key is beside it."""
    path = tmp_path_factory.mktemp("tls") / "server.crt"
    request = "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", *request.split(), *names, "-out", path, "-keyout", path.with_suffix(".key"))
    return path


class Weights(BaseHTTPRequestHandler):
    def do_GET(self):
        content = (MODEL / "model.safetensors").read_bytes()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        part = content[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part)


@pytest.fixture(scope="module")
def url(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Weights) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/model.safetensors"
        server.shutdown()


def test_it_loads_a_model_where_the_build_libraries_are_absent(venv, in_bare_root):
    in_bare_root(venv / "bin/python", "-c", LOAD, MODEL)
    in_bare_root(venv / "bin/loadstone", "verify", MODEL)


def test_it_maps_no_library_of_the_system_beyond_manylinux(venv, site):
    ours = mapped_by(venv, LOAD, MODEL) - mapped_by(venv, "import numpy, ml_dtypes")
    kind = "cpython-311-x86_64-linux-gnu" if sys.version_info < (3, 12) else "abi3"
    assert site / f"loadstone/_native.{kind}.so" in ours
    for path in ours | libraries_of(venv / "bin/loadstone"):
        is_pythons = path.is_relative_to(sys.base_prefix)
        assert path.parent == site / "loadstone" or is_pythons or MANYLINUX.fullmatch(path.name)


def test_it_loads_a_model_on_glibc_2_28(venv):
    (loader,) = Path(os.environ["LOADSTONE_OLD_GLIBC"]).glob("*/sysroot/lib64/ld-2.28.so")
    old = [loader, "--inhibit-cache", "--library-path", f"{loader.parent}:{sys.base_prefix}/lib"]
    code = LOAD + "; import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert run(*old, venv / "bin/python", "-c", code, MODEL).stdout == "glibc 2.28\n"
    run(*old, venv / "bin/loadstone", "verify", MODEL)


def test_each_library_that_is_compiled_in_has_a_licence(site):
    licences = next(site.glob("loadstone-*.dist-info")) / "licenses/bundled"
    for library in ("fmt", "curl", "openssl", "simdjson"):
        assert "Copyright" in next((licences / library).iterdir()).read_text()


def test_the_command_ends_quietly_when_its_reader_has_left(venv):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([venv / "bin/loadstone", "inspect", MODEL], stdout=writer)
    os.close(writer)
    assert result.returncode == -signal.SIGPIPE


def test_https_needs_a_trusted_certificate(venv, url, certificate):
    for command in [(venv / "bin/python", "-c", LOAD), (venv / "bin/loadstone", "verify")]:
        run(*command, url, env={"SSL_CERT_FILE": str(certificate)})
        assert "certificate" in run(*command, url, status=1).stderr


@pytest.mark.parametrize(
    "store", ["etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt"]
)
def test_https_trusts_the_store_of_debian_and_of_fedora(
    venv, url, certificate, in_bare_root, tmp_path, store
):
    (tmp_path / store).parent.mkdir(parents=True)
    shutil.copy(certificate, tmp_path / store)
    in_bare_root(venv / "bin/python", "-c", LOAD, url)
