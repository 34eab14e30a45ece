"""The two that watch while a round runs: the receiver, and a count of what the store runs."""

import asyncio
import collections
import contextlib
import functools
import sys
import threading
import time

import asyncpg

from tests.chaos.history import Delivery
from tests.chaos.limits import NARROW_HOLD_S
from tests.support.deployment import unix
from tests.support.receiver import Receiver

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


class LoggingReceiver(Receiver):
    # Seconds to hold a first attempt and a later one. A slow run's second attempt takes long, so
    # that a thawed worker's stale result finds it still running.
    _HOLDS = (
        *(("quick", 0, 0), ("flaky", 0, 0), ("brief", 0.15, 0.15), ("slow", 1.5, 3)),
        *(("begun", 0, 0), ("paced", 0, 0), ("narrow", NARROW_HOLD_S, NARROW_HOLD_S)),
        *(("crowding", NARROW_HOLD_S, NARROW_HOLD_S), ("flooding", 0, 0)),
    )

    def __init__(self, deliveries):
        super().__init__()
        self.requests = collections.deque(maxlen=0)
        self.reporting_url = None
        self._deliveries = deliveries
        for manner, *holds in self._HOLDS:
            self.routes[f"/{manner}"] = functools.partial(self._answer, *holds)

    def target(self, manner):
        if manner == "command":
            command = [sys.executable, "-IS", "-c", _CALL_BACK, str(self.port)]
            return {"type": "command", "command": command}
        if manner == "reporting":
            return {"type": "http", "url": self.reporting_url, "reports_back": True}
        return self.url(f"/{manner}")

    def _answer(self, first_hold_s, later_hold_s, request, _):
        facts = request.json
        attempt, token = int(facts["attempt"]), int(facts["fence_token"])
        accepted = attempt > 1 if request.path == "/flaky" else request.path != "/begun"
        run = (facts["args"], facts["run_id"], unix(facts["due_at"]))
        delivery = Delivery(request.at, *run, attempt, token, accepted)
        self._deliveries.append(delivery)
        time.sleep(first_hold_s if attempt == 1 else later_hold_s)
        return 200 if accepted else 500, delivery.reply.encode(), {}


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
