"""One connection's load on a service: `client.py KIND ADDRESS RATE`, at full speed if RATE is 0.

It connects anew four times a second, as a pool does. On SIGUSR1 it prints what it has seen since
the last one. At a set rate, a request's latency counts from the moment when it was due.
"""

import json
import math
import random
import signal
import socket
import struct
import sys
import time
from array import array

CONNECTION_S, TIMEOUT_S = 0.25, 5.0
ROWS, KEYS, PAGES, PAGE_BYTES = 7_000_000, 300_000, 4096, 64 << 10


class RefusedError(Exception):
    pass


def answer_of(connection, complete):
    answer = b""
    while not complete(answer):
        if not (more := connection.recv(1 << 17)):
            raise RefusedError(answer)
        answer += more
    return answer


class PostgresReads:
    SQL = b"SELECT abalance FROM pgbench_accounts WHERE aid = %d\0"

    def greet(self, connection):
        body = b"\0\3\0\0user\0postgres\0\0"
        self._exchange(connection, struct.pack("!i", len(body) + 4) + body)

    def ask(self, connection):
        query = self.SQL % random.randrange(1, ROWS)
        self._exchange(connection, b"Q" + struct.pack("!i", len(query) + 4) + query)

    def _exchange(self, connection, message):
        connection.sendall(message)
        if answer_of(connection, lambda answer: answer.endswith(b"Z\0\0\0\5I"))[:1] == b"E":
            raise RefusedError


class PostgresCommits(PostgresReads):
    SQL = b"INSERT INTO pgbench_history (aid) VALUES (%d)\0"


class Redis:
    def greet(self, connection):
        pass

    def ask(self, connection):
        connection.sendall(b"GET key:%d\r\n" % random.randrange(KEYS))
        if not answer_of(connection, lambda answer: answer.endswith(b"\r\n")).startswith(b"$1000"):
            raise RefusedError


class Nginx(Redis):
    def ask(self, connection):
        connection.sendall(b"GET /%d HTTP/1.1\r\nHost: here\r\n\r\n" % random.randrange(PAGES))
        if not answer_of(connection, lambda a: len(a) > PAGE_BYTES).startswith(b"HTTP/1.1 200"):
            raise RefusedError


class Load:
    def __init__(self, protocol, address, rate):
        self._protocol, self._address, self._rate = protocol, address, rate
        self._latencies_s, self._failed, self._asked = array("f"), 0, False
        self._since_s = self._due_s = time.monotonic()
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_asked", True))

    def run(self):
        while True:
            try:
                with socket.socket(socket.AF_UNIX) as connection:
                    limit = struct.pack("ll", int(TIMEOUT_S), 0)
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)
                    connection.connect(self._address)
                    self._protocol.greet(connection)
                    self._serve(connection)
            except (OSError, RefusedError):
                self._failed += 1
                time.sleep(0.01)
            if self._asked:
                self._report()

    def _serve(self, connection):
        """The first request fills the new session's caches, and is not timed."""
        self._protocol.ask(connection)
        self._due_s = time.monotonic()
        until_s = self._due_s + CONNECTION_S
        while (now_s := time.monotonic()) < until_s and not self._asked:
            self._due_s = self._due_s + 1 / self._rate if self._rate else now_s
            if self._due_s > now_s:
                time.sleep(self._due_s - now_s)
            self._protocol.ask(connection)
            self._latencies_s.append(time.monotonic() - self._due_s)

    def _report(self):
        rate = len(self._latencies_s) / (time.monotonic() - self._since_s)
        ordered = sorted(self._latencies_s) or [math.inf]
        p99_us = 1e6 * ordered[int(0.99 * len(ordered))]
        seen = {"rate": rate, "p99_us": p99_us, "failed": self._failed}
        self._latencies_s, self._failed, self._asked = array("f"), 0, False
        self._since_s = time.monotonic()
        print(json.dumps(seen), flush=True)


if __name__ == "__main__":
    kind, address, rate = sys.argv[1:]
    load = Load(globals()[kind](), address, float(rate))
    print(flush=True)
    load.run()
