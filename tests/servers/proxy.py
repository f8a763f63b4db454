"""An HTTP proxy that reaches only the ports of 127.0.0.1 that it is given."""

import select
import socket
from urllib.parse import urlsplit

from servers.files import Server


class Proxy(Server):
    def __init__(self, *ports):
        super().__init__()
        self._ports = ports

    def answer(self, exchange, request):
        tunnel = request.method == "CONNECT"
        url = urlsplit(f"//{request.target}" if tunnel else request.target)
        if url.hostname != "127.0.0.1" or url.port not in self._ports:
            return exchange.reply(403)
        exchange.hang_up()
        client = exchange.connection
        with socket.create_connection(("127.0.0.1", url.port)) as server:
            if tunnel:
                exchange.begin(200, {})
            else:  # A server must take a whole URL too, so the requests pass as they are.
                lines = [exchange.requestline, *map(": ".join, request.headers.items()), "", ""]
                server.sendall("\r\n".join(lines).encode())
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return None
                    (server if source is client else client).sendall(data)
