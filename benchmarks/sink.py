"""The receiver at which runs are timed: a process of its own that does as little as it can.

A request's `webhook-id` ends in its due time, as a run id does. Its path says how to answer:
/slow after 200 ms, /never not at all, and any other at once.
"""

import asyncio
import gc
import multiprocessing
import resource
import ssl
import time
from collections import defaultdict
from dataclasses import dataclass

import uvloop

SLOW_S = 0.2

_OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@dataclass
class Arrivals:
    """First deliveries to one path: their due times and delays, in order of arrival."""

    due: list[float]
    delays: list[float]
    repeats: int

    def percentile(self, percent):
        return sorted(self.delays)[min(len(self.delays) * percent // 100, len(self.delays) - 1)]

    def between(self, start, end):
        kept = [pair for pair in zip(self.due, self.delays, strict=True) if start <= pair[0] < end]
        return Arrivals([due for due, _ in kept], [delay for _, delay in kept], 0)

    def __str__(self):
        p50, p99, last = (self.percentile(percent) * 1000 for percent in (50, 99, 100))
        return (
            f"{len(self.delays):,} runs, {self.repeats} repeated; start delay in ms: "
            f"least {min(self.delays) * 1000:.1f}, p50 {p50:,.0f}, p99 {p99:,.0f}, most {last:,.0f}"
        )


class Sink:
    def __init__(self, certificate=None, clients_ca=None):
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(far_end, certificate, clients_ca), daemon=True
        )
        self._scheme = "https" if certificate else "http"

    def __enter__(self):
        self._process.start()
        self.port = self._pipe.recv()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    @property
    def pid(self):
        return self._process.pid

    def url(self, path):
        return f"{self._scheme}://127.0.0.1:{self.port}{path}"

    def count(self, path):
        return self._ask("count", path)

    def connections(self):
        """How many there have been."""
        return self.count("connections")

    def arrivals(self, path):
        return self._ask("arrivals", path)

    def wait_for(self, path, count, patience_s=60):
        """The arrivals, once there are so many or none has come for a while."""
        seen, moved_at = 0, time.monotonic()
        while seen < count and time.monotonic() < moved_at + patience_s:
            time.sleep(0.5)
            if (now_seen := self.count(path)) > seen:
                seen, moved_at = now_seen, time.monotonic()
        time.sleep(1)  # a repeat would come about now
        return self.arrivals(path)

    def _ask(self, question, path):
        self._pipe.send((question, path.encode()))
        return self._pipe.recv()


class _Connection(asyncio.BufferedProtocol):
    """A plain Protocol has each read of TLS allocate 256 kB, which doubles this process's work."""

    _buffer = memoryview(bytearray(2**16))

    def __init__(self, records):
        self._records = records
        self._partial = b""

    def connection_made(self, transport):
        self._records[b"connections"].append(time.time())
        self._transport = transport

    def get_buffer(self, _):
        return self._buffer

    def buffer_updated(self, size):
        data, self._partial = self._partial + self._buffer[:size], b""
        head, blank, body = data.partition(b"\r\n\r\n")
        if not blank or len(body) < int(_header(head, b"Content-Length: ")):
            self._partial = data
            return
        path = head.split(b" ", 2)[1]
        self._records[path].append((_header(head, b"webhook-id: "), time.time()))
        if path == b"/slow":
            asyncio.get_running_loop().call_later(SLOW_S, self._answer)
        elif path != b"/never":
            self._transport.write(_OK)

    def _answer(self):
        if not self._transport.is_closing():
            self._transport.write(_OK)


def _header(head, name):
    return head.partition(name)[2].partition(b"\r")[0]


def _arrivals(records):
    first, records = {}, records[:]  # more may arrive meanwhile
    for run_id, at in records:
        first.setdefault(run_id, at)
    due = [int(run_id[-14:], 16) / 1e6 for run_id in first]
    delays = [at - due_at for at, due_at in zip(first.values(), due, strict=True)]
    return Arrivals(due, delays, len(records) - len(first))


def _serve(pipe, certificate, clients_ca):
    gc.disable()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    records = defaultdict(list)
    tls = None
    if certificate:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate)
        if clients_ca:
            tls.load_verify_locations(clients_ca)
            tls.verify_mode = ssl.CERT_REQUIRED

    def answer():
        while True:
            question, path = pipe.recv()
            pipe.send((len if question == "count" else _arrivals)(records[path]))

    async def main():
        loop = asyncio.get_running_loop()
        server = await loop.create_server(
            lambda: _Connection(records), "127.0.0.1", 0, backlog=4096, ssl=tls
        )
        pipe.send(server.sockets[0].getsockname()[1])
        await asyncio.to_thread(answer)  # ends, and the process with it, when the pipe closes

    uvloop.run(main())
