"""A stretch of network on loopback, which a test can slow down, cut, or point at another server."""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

_CHUNK_BYTES = 1 << 16


class Relay:
    """Passes each connection to `port` on to the port `target`, with `latency` seconds added each way."""

    def __init__(self, target):
        self.target, self.latency = target, 0.0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self._whole = threading.Event()
        self._whole.set()
        _in_background(self._accept)

    def cut(self):
        """Nothing gets through, not even the news that a connection has closed."""
        self._whole.clear()

    def mend(self, reset=False):
        """What was sent meanwhile arrives late, unless `reset` ends every connection first."""
        if reset:
            for each in list(self._sockets):
                _hang_up(each)
        self._whole.set()

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.mend(reset=True)

    def _accept(self):
        with suppress(OSError):
            while True:
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        self._whole.wait()
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            self._sockets |= {client, server}
            replies = _in_background(self._carry, server, client)
            self._carry(client, server)
            replies.join()
            self._sockets -= {client, server}

    def _carry(self, source, sink):
        in_flight = SimpleQueue()

        def receive():
            with suppress(OSError):
                while chunk := source.recv(_CHUNK_BYTES):
                    in_flight.put((time.monotonic() + self.latency, chunk))
            in_flight.put((0, b""))

        _in_background(receive)
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                due, chunk = in_flight.get()
                time.sleep(max(0, due - time.monotonic()))
                self._whole.wait()
                if not chunk:
                    break
                sink.sendall(chunk)
        _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _in_background(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
