"""The two that watch while a round runs: the receiver, and a count of what the store runs."""

import asyncio
import collections
import contextlib
import json
import sys
import threading
import time

import asyncpg
import httptools
import uvloop

from tests.chaos.history import Delivery
from tests.chaos.limits import NARROW_HOLD_S
from tests.support.deployment import unix

# A command job: it prints, so that it needs the log store, and then calls as a callback would.
_CALL_BACK = """
import json, os, socket, sys
print("calling", flush=True)
facts = {name[9:].lower(): value for name, value in os.environ.items() if name[:9] == "TICKWELL_"}
body = json.dumps(facts | {"args": json.loads(facts["args"])})
request = f"POST /quick HTTP/1.0\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n{body}"
with socket.create_connection(("127.0.0.1", sys.argv[1])) as receiver:
    receiver.sendall(request.encode())
    sys.exit(b" 200 " not in receiver.recv(100))
"""


# Seconds to hold a first attempt and a later one. A slow run's second attempt takes long, so that
# a thawed worker's stale result finds it still running.
_HOLDS = {
    **dict.fromkeys(["narrow", "crowding"], (NARROW_HOLD_S, NARROW_HOLD_S)),
    "brief": (0.15, 0.15),
    "slow": (1.5, 3),
}


class LoggingReceiver:
    """A request's path is its job's manner. One thread serves all, to keep up with a flood."""

    def __init__(self, deliveries):
        self.reporting_url = None
        self._loop = uvloop.new_event_loop()
        serve = self._loop.create_server(lambda: _Caller(deliveries), "127.0.0.1", 0, backlog=4096)
        self._server = self._loop.run_until_complete(serve)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        self._loop.close()

    def target(self, manner):
        if manner == "command":
            command = [sys.executable, "-IS", "-c", _CALL_BACK, str(self.port)]
            return {"type": "command", "command": command}
        if manner == "reporting":
            return {"type": "http", "url": self.reporting_url, "reports_back": True}
        return f"http://127.0.0.1:{self.port}/{manner}"


class _Caller(asyncio.Protocol):
    def __init__(self, deliveries):
        self._deliveries = deliveries
        self._path = self._body = b""
        self.data_received = httptools.HttpRequestParser(self).feed_data

    def connection_made(self, transport):
        self._transport = transport

    def on_url(self, part):
        self._path += part

    def on_body(self, part):
        self._body += part

    def on_message_complete(self):
        manner, facts = self._path[1:].decode(), json.loads(self._body)
        self._path = self._body = b""
        attempt, token = int(facts["attempt"]), int(facts["fence_token"])
        accepted = attempt > 1 if manner == "flaky" else manner != "begun"
        run = (facts["args"], facts["run_id"], unix(facts["due_at"]))
        self._deliveries.append(delivery := Delivery(time.time(), *run, attempt, token, accepted))
        self._answer(delivery, delivery.at + _HOLDS.get(manner, (0, 0))[attempt > 1])

    def _answer(self, delivery, not_before):
        if (left_s := not_before - time.time()) > 0:  # a busy loop's timers can be early
            asyncio.get_running_loop().call_later(left_s, self._answer, delivery, not_before)
        elif not self._transport.is_closing():
            status, body = "200 OK" if delivery.accepted else "500 Flaky", delivery.reply
            reply = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            self._transport.write(reply.encode())


class RunningCounts:
    """The most runs that each team was seen to have running at once, on all shards together."""

    def __init__(self, urls):
        self.peaks = collections.Counter()
        """By team id."""
        self._seen = {}
        """By fence token: its team, and two times between which it was surely running."""
        self._done = threading.Event()
        self._threads = [
            threading.Thread(target=asyncio.run, args=(self._watch(url),)) for url in urls
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()
        # No snapshot spans databases, but attempts whose sure times overlap did run at once.
        spans = [span for span in self._seen.values() if span[1] < span[2]]
        starts = [(since, 1, team_id) for team_id, since, _ in spans]
        ends = [(until, -1, team_id) for team_id, _, until in spans]
        running = collections.Counter()
        for _, change, team_id in sorted(starts + ends):
            running[team_id] += change
            self.peaks[team_id] = max(self.peaks[team_id], running[team_id])

    async def _watch(self, url):
        while not self._done.is_set():
            with contextlib.suppress(Exception):  # the database is often away
                connection = await asyncpg.connect(url, timeout=2, target_session_attrs="primary")
                try:
                    while not self._done.is_set():
                        await asyncio.wait_for(self._count(connection), 2)
                        await asyncio.sleep(0.04)
                finally:
                    connection.terminate()
            await asyncio.sleep(0.2)

    async def _count(self, connection):
        asked_at = time.monotonic()
        rows = await connection.fetch(
            "SELECT team_id, fence_token FROM tickwell.queue WHERE state = 'running'"
        )
        answered_at = time.monotonic()
        self.peaks |= collections.Counter(team_id for team_id, _ in rows)
        for team_id, token in rows:
            self._seen.setdefault(token, [team_id, answered_at, 0])[2] = asked_at
