"""What `FileServer.inject` takes: each answers a request in its own bad way."""

import threading
import time


def reset_at_once(exchange, _):
    exchange.reset()


def reset_in_the_body(exchange, reply):
    reply.send(exchange, len(reply.body) // 2)
    exchange.reset()


def no_answer(exchange, _):
    exchange.hang_up()


def short_body(exchange, reply):
    reply.send(exchange, len(reply.body) // 2)
    exchange.hang_up()


def no_body(exchange, reply):
    reply.send(exchange, 0)
    exchange.hang_up()


def short_body_of_no_length(exchange, reply):
    """To HTTP it is complete. Only the range shows that it is not."""
    exchange.begin(reply.status, {**reply.headers, "Connection": "close"})
    exchange.write(reply.body[: len(reply.body) // 2])


def long_body(exchange, reply):
    reply.body = bytes(reply.body) + b"\xff" * 100_000
    reply.send(exchange)


def stall_at_once(exchange, _):
    exchange.stall()


def stall_in_the_body(exchange, reply):
    reply.send(exchange, len(reply.body) // 2)
    exchange.stall()


def trickle(exchange, reply):
    """Never silent for long, but it would take hours."""
    reply.send(exchange, 0)
    for index in range(len(reply.body)):
        exchange.write(reply.body[index : index + 1])
        time.sleep(0.1)


def a_byte_for_each_request(exchange, reply):
    reply.send(exchange, 1)
    exchange.hang_up()


def slow(exchange, reply):
    """Steady, and done in a second and a half."""
    reply.send(exchange, 0)
    step = len(reply.body) // 15 + 1
    for start in range(0, len(reply.body), step):
        time.sleep(0.1)
        exchange.write(reply.body[start : start + step])


def not_http(exchange, _):
    exchange.wfile.write(b"SSH-2.0-server\r\n")
    exchange.hang_up()


def status(code, headers=None):
    def fault(exchange, _):
        exchange.reply(code, headers, b"<html>Something went wrong</html>")

    fault.__name__ = f"status_{code}"
    return fault


class Crowded:
    """Serves `places` requests at a time, each for a moment, and turns the others away."""

    def __init__(self, places, turn_away=None):
        self.places, self.turn_away = places, turn_away or status(503)
        self.lock = threading.Lock()
        self.serving = self.most_served = self.turned_away = 0

    def __call__(self, exchange, reply):
        with self.lock:
            has_room = self.serving < self.places
            self.serving += has_room
            self.turned_away += not has_room
            self.most_served = max(self.most_served, self.serving)
        if not has_room:
            return self.turn_away(exchange, reply)
        time.sleep(0.05)
        with self.lock:  # Before the client can have its answer, and ask again.
            self.serving -= 1
        return reply.send(exchange)


def later_range(exchange, reply):
    reply.give_range(reply.start + 4, min(reply.start + 4 + len(reply.body), len(reply.content)))
    reply.send(exchange)


def range_from_the_start(exchange, reply):
    reply.give_range(0, len(reply.body))
    reply.send(exchange)


def half_the_range(exchange, reply):
    """Legal: a server may give less than was asked for, and say so."""
    reply.give_range(reply.start, reply.start + (len(reply.body) + 1) // 2)
    reply.send(exchange)


def unnamed_range(exchange, reply):
    reply.give_range(0, len(reply.body))
    del reply.headers["Content-Range"]
    reply.send(exchange)


def compressed(exchange, reply):
    """A range of an encoded file is not that range of the file."""
    reply.headers["Content-Encoding"] = "gzip"
    reply.body = bytes(len(reply.body))
    reply.send(exchange)


def web_page(exchange, _):
    exchange.reply(200, {"Content-Type": "text/html"}, b"<html>Please sign in</html>")


def ignore_range(exchange, reply):
    exchange.reply(200, {"ETag": reply.headers["ETag"]}, reply.content)


def ignore_range_in_chunks(exchange, reply):
    exchange.begin(200, {"Transfer-Encoding": "chunked"})
    exchange.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(reply.content), reply.content))


def ignore_range_until_closing(exchange, reply):
    exchange.begin(200, {"Connection": "close"})
    exchange.write(reply.content)


def redirect(location, code=302):
    return lambda exchange, _: exchange.reply(code, {"Location": location})
