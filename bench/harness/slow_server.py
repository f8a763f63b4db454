"""Serves one file as a distant server would: each request waits, and each connection is capped."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RATE = 25e6  # Bytes a second, on each connection.
LATENCY = 0.030
_PIECE = 512 << 10


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    file: Path


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def do_GET(self) -> None:
        time.sleep(LATENCY)
        if self.path != f"/{self.server.file.name}":
            self.send_error(404)
            return
        size = self.server.file.stat().st_size
        start, stop = 0, size
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)?", self.headers.get("Range", "")):
            start, stop = int(asked[1]), min(size, int(asked[2] or size) + 1)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(stop - start))
        self.send_header("ETag", '"the-only-version"')
        self.end_headers()
        if self.command == "GET":
            self.send_paced(start, stop)

    do_HEAD = do_GET

    def send_paced(self, start: int, stop: int) -> None:
        """A piece goes once its time on the wire has passed, so a short range gets no burst."""
        due = time.monotonic()
        with self.server.file.open("rb") as file:
            for offset in range(start, stop, _PIECE):
                count = min(_PIECE, stop - offset)
                # Time that a slow reader lost is not made up.
                due = max(due + count / RATE, time.monotonic())
                time.sleep(max(0, due - time.monotonic()))
                self.connection.sendfile(file, offset, count)


@contextlib.contextmanager
def serve(file: Path) -> Iterator[str]:
    """Gives the file's URL."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.file = file
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{file.name}"
        finally:
            server.shutdown()
