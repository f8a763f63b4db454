"""An HTTP server of bytes in memory, which records its requests and takes faults."""

import contextlib
import hashlib
import re
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Exchange(BaseHTTPRequestHandler):
    """One connection, and its present request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # A client may leave at any time.
            super().handle()

    def do_GET(self):
        self.request_seen = Request(self)
        self.server.requests.append(self.request_seen)
        self.server.answer(self, self.request_seen)

    do_HEAD = do_CONNECT = do_GET

    def log_message(self, *_):
        pass

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def write(self, data):
        if self.command != "HEAD":
            self.request_seen.sent += len(data)
            self.wfile.write(data)

    def reply(self, status, headers=None, body=b""):
        self.begin(status, {"Content-Length": len(body), **(headers or {})})
        self.write(body)

    def hang_up(self):
        self.close_connection = True

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.hang_up()

    def stall(self):
        """Says no more until the client leaves."""
        self.server.stalled.set()
        self.rfile.read()
        self.hang_up()


class Request:
    def __init__(self, exchange):
        self.method, self.target, self.headers = exchange.command, exchange.path, exchange.headers
        path, _, self.query = self.target.partition("?")
        self.path = unquote(path)
        self.connection = exchange.client_address
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)?", self.headers.get("Range", ""))
        self.range = asked and slice(int(asked[1]), asked[2] and int(asked[2]) + 1)
        self.sent = 0

    def covers(self, offset):
        asked = self.range or slice(0, None)
        return self.method == "GET" and asked.start <= offset < (asked.stop or offset + 1)

    def __repr__(self):
        return f"{self.method} {self.target}\n{self.headers}"


class Server(ThreadingHTTPServer):
    """Serves while its `with` lasts. A subclass has `answer(exchange, request)`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.stalled = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def sent(self):
        return sum(request.sent for request in self.requests)


class Reply:
    """The right answer to a request for a file, which a fault may spoil."""

    def __init__(self, request, content, etag):
        self.content, self.status, self.body = content, 200, memoryview(content)
        self.headers = {"ETag": etag, "Accept-Ranges": "bytes"}
        if request.headers.get("If-Match", etag) != etag:
            self.status, self.body = 412, b""
        elif request.range and request.headers.get("If-Range", etag) == etag:
            self.give_range(*request.range.indices(len(content))[:2])

    def give_range(self, start, stop):
        self.start, self.body = start, memoryview(self.content)[start:stop]
        self.status, span = (206, f"{start}-{stop - 1}") if start < stop else (416, "*")
        self.headers["Content-Range"] = f"bytes {span}/{len(self.content)}"

    def send(self, exchange, length=None):
        """With a `length`, the headers still promise the whole body."""
        exchange.begin(self.status, {"Content-Length": len(self.body), **self.headers})
        exchange.write(self.body[:length])


class FileServer(Server):
    def __init__(self):
        super().__init__()
        self.files = {}
        self._lock = threading.Lock()
        self.inject(None, times=0)

    def put(self, path, content):
        self.files[path] = content, f'"{hashlib.md5(content).hexdigest()}"'
        return self.url + path

    def inject(self, fault, times=float("inf"), at=None):
        """`fault(exchange, reply)` answers the next requests for a file, or for its byte `at`."""
        self._fault, self._times, self._at, self.injected = fault, times, at, 0

    def answer(self, exchange, request):
        if request.path not in self.files:
            return exchange.reply(404, body=b"<html>Not here</html>")
        reply = Reply(request, *self.files[request.path])
        with self._lock:
            due = self.injected < self._times and (self._at is None or request.covers(self._at))
            self.injected += due
        return self._fault(exchange, reply) if due else reply.send(exchange)
