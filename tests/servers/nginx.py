"""nginx over a folder: in the clear, and with TLS under a throw-away CA."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from servers.process import free_ports, running

CONFIG = """
{user}
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 512; }}
http {{
    log_format brief '$connection $bytes_sent';
    access_log access.log brief;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    sendfile on;
    # For a client that does not refuse it, which would then get no ranges.
    gzip on;
    gzip_types *;
    server {{
        listen 127.0.0.1:{port};
        listen 127.0.0.1:{tls_port} ssl http2;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        root www;
        location = /probe {{ access_log off; return 204; }}
        location /no-ranges/ {{ alias www/; max_ranges 0; }}
        location /no-etag/ {{ alias www/; etag off; }}
    }}
}}
"""


@dataclass(frozen=True)
class Traffic:
    requests: int
    connections: int
    bytes: int


class Nginx:
    def __init__(self, folder):
        self.port, self.tls_port = free_ports(2)
        self.url = f"http://127.0.0.1:{self.port}"
        self.tls_url = f"https://127.0.0.1:{self.tls_port}"
        self.root = folder / "www"
        self.ca_file = folder / "ca" / "ca.pem"
        self._log = folder / "access.log"

    def probe(self):
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, 60)) as connection:
            connection.request("GET", "/probe")
            connection.getresponse()

    def traffic(self):
        """Since the last call, with the headers."""
        self.probe()  # Its one thread has then logged what came before.
        lines = [line.split() for line in self._log.read_text().splitlines()]
        os.truncate(self._log, 0)
        return Traffic(len(lines), len({line[0] for line in lines}), sum(int(n) for _, n in lines))


def make_certificates(folder):
    """A CA, in a folder that suits SSL_CERT_DIR, and its certificate for 127.0.0.1 alone."""
    new = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    (folder / "ca").mkdir()
    for words in (
        f"{new} -subj /CN=throw-away -keyout ca.key -out ca/ca.pem",
        f"{new} -subj /CN=server -keyout server.key -out server.pem -CA ca/ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        "rehash ca",
    ):
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)


@contextlib.contextmanager
def start(program, folder: Path):
    server = Nginx(folder)
    server.root.mkdir()
    make_certificates(folder)
    user = "user root root;" if os.geteuid() == 0 else ""
    config = folder / "nginx.conf"
    config.write_text(CONFIG.format(user=user, port=server.port, tls_port=server.tls_port))
    with running([program, "-p", folder, "-c", config, "-e", "stderr"], folder, server.probe):
        yield server
